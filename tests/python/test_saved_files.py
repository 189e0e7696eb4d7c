"""A table gives the same numbers however it was saved."""

import json
import random
import subprocess
from datetime import date, datetime, timedelta

import pytest

DAYS = [date(2020, 12, 20) + timedelta(n) for n in range(30)]
A = [round(random.Random(n).uniform(-2000, 2000), 2) for n in range(30)]
B = [round(random.Random(-n - 50).uniform(0, 9), 1) for n in range(30)]
ROWS = list(zip(DAYS, A, B, strict=True))
CLEAN = "date,a,b\n" + "".join(f"{day},{a},{b}\n" for day, a, b in ROWS)


@pytest.fixture
def inspect(command, tmp_path):
    def run(text, options="--window 5"):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return json.loads(command(f"inspect table.csv --json {options}"))

    return run


@pytest.fixture
def refusal(inspect):
    def run(*arguments):
        with pytest.raises(subprocess.CalledProcessError) as failure:
            inspect(*arguments)
        assert failure.value.returncode == 1
        return failure.value.stderr

    return run


def lines(header, row, rows=ROWS):
    return header + "\n" + "".join(row(*cells) + "\n" for cells in rows)


def assert_holds(found, **columns):
    assert [channel["name"] for channel in found["channels"]] == list(columns)
    for channel, values in zip(found["channels"], columns.values(), strict=True):
        known = [value for value in values if value is not None]
        assert found["rows"] == len(values) and channel["missing"] == len(values) - len(known)
        assert (channel["first"], channel["last"]) == (known[0], known[-1])
        assert channel["mean"] == pytest.approx(sum(known) / len(known))


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


AMOUNTS = {
    "sign after the currency": lambda a: f"${a:,.2f}",
    "sign before it": lambda a: f"{'-' * (a < 0)}£{abs(a):,.2f}",
    "brackets": lambda a: f"({-a:,.2f})" if a < 0 else f"{a:,.2f} ",
    "brackets around the currency": lambda a: f"(${-a})" if a < 0 else f"${a}",
    "accounting format": lambda a: f" $ ({-a:,.2f})" if a < 0 else f" $ {a:,.2f} ",
    "trailing minus": lambda a: f"{abs(a)}{'-' * (a < 0)}",
    "euros": lambda a: f"{european(a)}\u00a0€",
    "code": lambda a: f"CHF {a:,.2f}".replace(",", "’"),
    "percent": lambda a: f"{a:+}%",
    "degrees": lambda a: f"{a}°C",
    "metres": lambda a: f"{a} m",
    "kelvin": lambda a: f"{a} K",
    "compound unit": lambda a: f"{a} m3/s",
    "thousands": lambda a: f"{a / 1000:.5f}K" if abs(a) > 1000 else str(a),
    "millions": lambda a: f"${a / 1e6:.8f}m",
}


@pytest.mark.parametrize("name", AMOUNTS)
def test_amounts_are_numbers(inspect, name):
    assert_holds(inspect(lines("date,a,b", lambda day, a, b: f'{day},"{AMOUNTS[name](a)}",{b}')), a=A, b=B)


def test_a_long_column_reads_as_a_short_one_does(inspect):
    draw = random.Random(1)
    values = [None if draw.random() < 0.1 else draw.randrange(-40000, 40000) / 4 for _ in range(3000)]
    spellings = [str, str, str, *(AMOUNTS[name] for name in ("brackets", "sign before it", "trailing minus"))]
    cells = [draw.choice(["", "NA", "***"]) if value is None else draw.choice(spellings)(value) for value in values]
    late = [None] * 1500 + values[1500:]
    text = lines("a,b", lambda a, b: f'"{a}",{"off" if b is None else b}', zip(cells, late, strict=True))
    assert_holds(inspect(text, "--window 5 --missing off"), a=values, b=late)


def test_a_column_of_numbers_is_read_or_refused_but_never_dropped(inspect, refusal):
    def table(cell):
        return lines("date,a,b", lambda day, a, b: f"{day},{cell(DAYS.index(day), a)},{b}")

    marked = table(lambda n, a: "offline" if n % 3 else a)
    assert "line 3, column 'a'" in refusal(marked) and "--missing 'offline'" in refusal(marked)
    assert_holds(
        inspect(marked, "--window 1 --context 1 --missing offline"), a=[None if n % 3 else A[n] for n in range(30)], b=B
    )
    assert "'<0.5' is not a number" in refusal(table(lambda n, a: "<0.5" if n > 4 else a))
    assert "another unit" in refusal(table(lambda n, a: f"{a} {'kg' if n else 'g'}"))
    assert "another unit" in refusal(table(lambda n, a: f"{a}%" if n == 9 else a))
    assert "is not in $" in refusal(table(lambda n, a: f"{'€' if n else '$'}{a}"))
    assert_holds(inspect(table(lambda n, a: ["3M", "6M", "10Y"][n % 3])), b=B)


YEARLY = "date,a,b\n" + "".join(f"{1950 + n},1.5,2.5\n" for n in range(70))
LAYOUTS = {
    "row names": lines('"date","a","b"', lambda day, a, b: f'"{DAYS.index(day) ** 2}","{day}",{a},{b}'),
    "dates as row names": lines("a,b", lambda day, a, b: f"{day},{a},{b}", ROWS[::-1]),
    "index with holes": lines(",a,b", lambda day, a, b: f"{DAYS.index(day) * 7 % 31},{a},{b}"),
    "write.table": lines('"date" "a" "b"', lambda day, a, b: f'"row {day}" "{day}" {a} {b}'),
    "aligned": lines("Daily river flow\n\n      date         a    b", lambda day, a, b: f"{day} {a:9} {b:4}"),
    "aligned left": lines(
        "date        a         b\n----------  --------  ----", lambda day, a, b: f"{day}  {a:<8}  {b}"
    ),
    "aligned under a comment": lines("# made by a model, twice\n# date a b", lambda day, a, b: f"  {day} {a:9} {b:4}"),
    "aligned names": lines(
        "site          a    b", lambda day, a, b: f"{'San Jose' if b > 4 else 'Rome':8} {a:8} {b:4}"
    ),
    "aligned clock": lines("               time        a    b", lambda day, a, b: f"{day} 12:00:00 {a:8} {b:4}"),
    "spaces and a clock": lines("when a b", lambda day, a, b: f"{day} 12:00 {a} {b}"),
    "second table": CLEAN + "\nYearly figures\n" + YEARLY,
    "second table without a title": CLEAN + "\n" + CLEAN,
    "wider second table": CLEAN + "\nw,x,y,z\n" + "1,2,3,4\n" * 99,
    "table of facts above": "latitude,longitude\n52.5,13.4\n\n" + CLEAN,
    "notes": CLEAN + ',,\nNotes:,,\n1) The 5" gauge was moved,,\nSource: a survey, 2021\nExported,2021-05-01,\n',
    "statistics": CLEAN + "Mean,1,2\nMax,3,4\n",
    "joined exports": CLEAN.replace("2021-01-01", "date,a,b\n2021-01-01"),
    "pages": CLEAN.replace("2021-01-01", "\nPage 2\ndate,a,b\n2021-01-01"),
    "remark": CLEAN.replace("2021-01-01", "\nNew year, new sensor\n2021-01-01"),
    "units that look like gaps": CLEAN.replace("a,b\n", "a,b\n,-,-\n"),
    "aligned under a sentence": lines(
        "Made from the first draft of the survey of rivers\n                  a    b",
        lambda day, a, b: f"{day} {a:8} {b:4}",
    ),
    "note under names": lines("site,a,b", lambda day, a, b: f"Rome,{a},{b}") + "Data are provisional,,\n",
    "second table without a header": CLEAN.replace("-12-", "12").replace("-01-", "01") + "\nYearly\n2020,1,2\n",
    "one ticker": lines("Price,a,b\nTicker,X,X\nDate,,", lambda day, a, b: f"{day},{a},{b}"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_of_one_table(inspect, name):
    found = inspect(LAYOUTS[name])
    assert_holds(found, a=A, b=B)
    assert ("another table begins on line 33" in str(found["notes"])) == ("second" in name)


def test_aligned_columns_may_have_gaps_and_spaces_in_their_names(inspect):
    text = lines("      date  Wind speed  Rain mm", lambda day, a, b: f"{day}  {a if b > 2 else '':>10}  {b:7}")
    assert_holds(inspect(text), **{"Wind speed": [a if b > 2 else None for _, a, b in ROWS], "Rain mm": B})


@pytest.mark.parametrize("header", ["Price,Low,Low,Top,Top\nTicker,X,Y,X,Y\nDate,,,,", "Date,Low,,Top,\n,X,Y,X,Y"])
def test_levels_of_a_header_are_joined(inspect, header):
    found = inspect(lines(header, lambda day, a, b: f"{day},{a},{b},{b},{a}"))
    assert_holds(found, Low_X=A, Low_Y=B, Top_X=B, Top_Y=A)
    assert "the time is in Date" in found["notes"]


@pytest.mark.parametrize(
    "name",
    [str, lambda day: f"{day:%m/%d/%y}", lambda day: f"X{day:%Y.%m.%d}", lambda day: str(1960 + DAYS.index(day))],
)
def test_a_wide_table_has_a_series_in_each_row(inspect, name):
    header = "Place,Lat," + ",".join(map(name, DAYS[::-1]))
    rows = [("North", A), ("Empty", [""] * 30), ("South", B)]
    text = lines(header, lambda place, values: f"{place},1.5," + ",".join(map(str, values[::-1])), rows)
    for options in ("", "--id place", "--label place --condition lat"):
        found = inspect(text, options)
        assert (found["paths"], found["points"], found["rows"]) == (2, 30, 60)
        assert (found["channels"][0]["first"], found["channels"][0]["last"]) == (A[0], B[-1])
    assert inspect(text, "--time none --window 2")["rows"] == 3
    assert_holds(inspect(text, "--channels South,North --window 5"), South=B, North=A)


def test_a_row_for_each_day_under_times_of_day(inspect, refusal):
    header = "date," + ",".join(f"{hour:02}:30" for hour in range(24))
    text = lines(header, lambda day, a, b: f"{day}," + ",".join(map(str, A[:24])))
    found = inspect(text, "")
    assert (found["paths"], found["points"], found["channels"][0]["last"]) == (30, 24, A[23])
    assert "one row for each of load" in refusal(text, "--channels load")


MOMENTS = [datetime(2020, 12, 31, 9) + timedelta(minutes=90 * n) for n in range(30)]


def elapsed(moment):
    return divmod(int((moment - MOMENTS[0]).total_seconds()) // 60, 60)


def zoned(moment):
    hours = moment.hour % 5
    return f"{moment + timedelta(hours=hours, minutes=30):%Y-%m-%dT%H:%M:%S},000+{hours:02}:30"


TIMES = {
    "basic": ("when", lambda t: f"{t:%Y%m%dT%H%M%SZ}"),
    "week": ("when", lambda t: f"{t:%G-W%V-%uT%H:%M}"),
    "basic week": ("when", lambda t: f"{t:%GW%V%uT%H%M}"),
    "ordinal": ("when", lambda t: f"{t:%Y-%jT%H:%M}"),
    "fraction of an hour": ("when", lambda t: f"{t:%Y-%m-%dT%H}.{t.minute // 6}"),
    "zones": ("when", lambda t: f'"{zoned(t)}"'),
    "named zone": ("when", lambda t: f"{t:%Y-%m-%dT%H:%M}+01:00[Europe/Paris]"),
    "packed": ("stamp", lambda t: f"{t:%Y%m%d%H%M}"),
    "hour and minute": ("Date,Hour,Minute", lambda t: f"{t:%Y-%m-%d},{t.hour},{t.minute}"),
    "packed date and hour": ("Date,HR", lambda t: f"{t:%Y%m%d},{t.hour + t.minute / 60}"),
    "serial date": ("Date,Hour", lambda t: f"{(t - datetime(1899, 12, 30)).days},{t.hour + t.minute / 60}"),
    "packed clock": ("Date,Time", lambda t: f"{t:%Y-%m-%d},{t.hour * 100 + t.minute}"),
    "day of the year": ("YEAR,DOY,HR,MN", lambda t: f"{t:%Y,%j,%H,%M}"),
    "elapsed": ("Time", lambda t: "{:02}:{:02}".format(*elapsed(t))),
    "days": ("Time", lambda t: "{} days {:02}:{:02}:00".format(*divmod(elapsed(t)[0], 24), elapsed(t)[1])),
    "duration": ("Time", lambda t: "PT{}H{}M".format(*elapsed(t))),
}


@pytest.mark.parametrize("name", TIMES)
def test_spellings_of_a_time(inspect, name):
    header, spell = TIMES[name]
    rows = random.Random(2).sample(list(zip(MOMENTS, A, strict=True)), 30)
    found = inspect(lines(header + ",a", lambda t, a: f"{spell(t)},{a}", rows), "--window 5 --clock exact")
    assert_holds(found, a=A)
    assert found["paths"] == 6
    assert any(note.endswith(("steps of 90 minutes", "steps of 1.5 hours", "steps of 5400")) for note in found["notes"])


@pytest.mark.parametrize("header", [",a", "Month,a", "ym,a"])
def test_months_written_as_numbers(inspect, header):
    text = lines(header, lambda n, a: f"{2001 + n // 12}{1 + n % 12:02},{a}", list(enumerate(A))[::-1])
    found = inspect(text, "--window 5 --clock time")
    assert_holds(found, a=A)
    assert found["paths"] == 6


@pytest.mark.parametrize("names", [("3 Mo", "1 Yr"), ("10%", "90%"), ("3M", "10Y"), ("0.5", "2")])
def test_names_may_look_like_amounts(inspect, names):
    assert_holds(inspect(CLEAN.replace("a,b", ",".join(names))), **dict(zip(names, (A, B), strict=True)))


def test_a_heart_rate_is_no_hour(inspect):
    rates = [60 + n * 7 % 50 for n in range(30)]
    text = lines("year,month,day,HR", lambda day, rate: f"{day:%Y,%m,%d},{rate}", zip(DAYS, rates, strict=True))
    assert_holds(inspect(text), HR=rates)


def test_years_as_row_names_are_the_time(inspect):
    assert_holds(inspect(lines(",a", lambda n, a: f"{1960 + n},{a}", list(enumerate(A))[::-1])), a=A)


def test_a_lower_level_may_be_years(inspect):
    found = inspect(lines(",Low,Low,Top\n,2019,2020,2019", lambda day, a, b: f"{day},{a},{b},{b}"))
    assert_holds(found, Low_2019=A, Low_2020=B, Top_2019=B)


def test_a_column_named_as_an_id_is_one_if_the_times_start_again(inspect):
    panel = inspect(lines("patient_id,day,a", lambda n, a: f"{n // 6},{n % 6},{a}", enumerate(A)), "")
    assert (panel["paths"], panel["points"]) == (5, 6)
    assert_holds(panel, a=A)
    assert inspect(lines("shift_id,day,a", lambda n, a: f"{n // 6},{n},{a}", enumerate(A)), "")["paths"] == 1


def test_hours_beside_dates_that_do_not_repeat_are_a_channel(inspect):
    assert_holds(inspect(CLEAN.replace(",b", ",hour")), a=A, hour=B)


@pytest.mark.parametrize(("start", "remedy"), [(b"PAR1\x15\x04", "Polars"), (b"PK\3\4", "CSV UTF-8")])
def test_other_formats_are_refused_with_a_remedy(refusal, start, remedy):
    assert remedy in refusal(start + bytes(40))
