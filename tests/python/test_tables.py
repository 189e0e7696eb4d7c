"""Python converts dtypes and the library does the rest, so a frame reads as its CSV file does."""

import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import fusde

ROWS = 240
STEPS = np.arange(ROWS)
HOURS = pd.date_range("2020-03-01", periods=ROWS, freq="h")
X, Y = (20 + np.random.default_rng(0).normal(size=(2, ROWS))).round(3)
BRIEF = {"steps": 2, "device": "cpu", "progress": False}

# The columns beside x, the channels to be found, and a part of the notes.
FRAMES = {
    "date and clock": ({"Date": HOURS.date, "Time": HOURS.time}, ["x"], "time is in Date, Time"),
    "dates as text": ({"when": pd.date_range("2020", periods=ROWS).strftime("%b %d %Y")}, ["x"], "time is in when"),
    "zone": ({"at": HOURS.tz_localize("UTC").tz_convert("America/New_York")}, ["x"], "time is in at"),
    "months": ({"month": pd.period_range("1500-01", periods=ROWS, freq="M")[::-1]}, ["x"], "reversed 1"),
    "parts": ({"year": 1900 + STEPS // 12, "month": 1 + STEPS % 12}, ["x"], "time is in year, month"),
    "two dates": ({"loaded": HOURS[STEPS * 7 % ROWS], "timestamp": HOURS}, ["x"], "time is in timestamp"),
    "temperature": ({"T": Y}, ["T", "x"], "no time column"),
    "counter": ({"y": Y, "n": STEPS + 5}, ["y", "x"], "copies of the time: n"),
    "flags": ({"on": Y > 20}, ["on", "x"], "no time column"),
    "decimals": ({"price": [Decimal(str(y)) for y in Y]}, ["price", "x"], "no time column"),
    "text": ({"kind": pd.Categorical(np.where(Y > 20, "hi", "lo"))}, ["x"], "or empty: kind"),
    "money": ({"price": [f"(${y * 100:,.2f})" for y in Y]}, ["price", "x"], "price ($)"),
    "sentinel": ({"y": np.where(STEPS % 9 == 0, -999, Y)}, ["y", "x"], "27 values of -999"),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_reads_as_its_file_does(command, tmp_path, name):
    columns, channels, note = FRAMES[name]
    frame = pd.DataFrame(columns | {"x": X})
    frame.to_csv(tmp_path / "table.csv", index=False)
    file = json.loads(command("inspect table.csv --window 12 --json"))
    data = fusde.prepare(frame, window=12)
    assert data.channels == [channel["name"] for channel in file["channels"]] == channels
    assert (data.shape[0], data.notes) == (file["paths"], file["notes"])
    assert note in " ".join(data.notes)


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("1820", periods=ROWS, freq="Y"),
        pd.period_range("2000", periods=ROWS, freq="W"),
        pd.to_timedelta(STEPS, unit="h"),
        HOURS.as_unit("s"),
        STEPS / 4,
    ],
)
def test_an_index_of_times_orders_the_rows(index):
    data = fusde.prepare(pd.Series(X, index, name="x")[::-1], window=12)
    assert data.channels == ["x"] and "reversed 1 series that ran newest first" in data.notes


def test_levels_of_columns_and_dates_across_the_top():
    def prices(tickers):
        columns = pd.MultiIndex.from_product([["Close", "Open"], tickers])
        return pd.DataFrame(np.random.default_rng(1).normal(size=(ROWS, len(columns))), HOURS, columns)

    assert fusde.prepare(prices(["A"]), window=12).channels == ["Close", "Open"]
    assert fusde.prepare(prices(["A", "B"]), window=12).channels == ["Close_A", "Close_B", "Open_A", "Open_B"]
    wide = pd.DataFrame(X.reshape(20, 12), pd.Index(list("ab" * 10), name="kind"), HOURS[:12])
    data = fusde.prepare(wide, label="kind")
    assert (data.shape, data.labels) == ((20, 12, 1), ["a", "b"])


def test_a_model_remembers_the_texts_of_gaps(tmp_path):
    frame = pd.DataFrame({"x": np.where(STEPS % 9 == 0, "off", X.astype(str))})
    fusde.train(frame, window=4, missing="off", **BRIEF).save(tmp_path / "model.safetensors")
    assert fusde.prepare(frame, like=fusde.load(tmp_path / "model.safetensors")).shape == (60, 4, 1)


def test_arrow_columns_hold_what_pandas_columns_do():
    pa = pytest.importorskip("pyarrow")
    whole = (X * 4).astype(int) - 80
    numbers = {str(kind): pa.array(whole, kind) for kind in (pa.int8(), pa.int64(), pa.float32())} | {
        "half": pa.array(whole.astype(np.float16)),
        "decimal": pa.array([Decimal(int(n)) for n in whole], pa.decimal256(40, 2)),
        "coded": pa.array(whole).dictionary_encode(),
        "strings": pa.array([f"${n}" for n in whole], pa.large_string()).dictionary_encode(),
        "views": pa.array([f"{n:.{n % 20}f}" for n in whole], pa.string_view()),
    }
    gaps = STEPS % 7 == 3
    model = fusde.train(pd.DataFrame({"x": whole}), window=3, context=8, **BRIEF)

    def forecast(history):
        return model.sample(2, history=history)

    times = [pa.array(HOURS.to_numpy().astype(f"datetime64[{unit}]")) for unit in ("s", "ns")]
    times += [
        pa.array(STEPS.astype("datetime64[D]")),
        pa.array(STEPS * 60, pa.duration("ms")),
        pa.array(STEPS.astype(np.int32), pa.time32("s")),
    ]
    for name, column in numbers.items():
        for time in times:
            table = pa.table({"time": time[::-1], "x": column, "lists": [[1]] * ROWS})
            chunked = pa.concat_tables([table[3:6], table[6:99]])
            np.testing.assert_array_equal(forecast(chunked), forecast(whole[3:99][::-1]), name)
    np.testing.assert_array_equal(
        forecast(pa.chunked_array([pa.array(whole, mask=gaps)[5:]])), forecast(np.where(gaps, np.nan, whole))
    )
    assert fusde.prepare(pa.table({"id": 2**60 + STEPS // 12, "on": X > 20}), id="id").shape == (20, 12, 1)
    with pytest.raises(ValueError, match="holds no numbers"):
        fusde.prepare(table, condition="lists", window=12)
    frame = pd.DataFrame({"date": HOURS, "x": X})
    assert fusde.prepare(frame.convert_dtypes(dtype_backend="pyarrow"), window=12).channels == ["x"]


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_parquet_and_arrow_files_read_as_csv_does(command, tmp_path, suffix):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(
        {"date": HOURS, "site": pd.Categorical(np.where(STEPS % 2, "a", "b")), "x": X, "n": [f"${y}" for y in Y]}
    )[::-1]
    frame.to_csv(tmp_path / "table.csv", index=False)
    getattr(frame.reset_index(drop=True), f"to_{suffix}")(tmp_path / f"table.{suffix}")
    options = "--label site --window 12 --json"
    try:
        found = command(f"inspect table.{suffix} {options}")
    except subprocess.CalledProcessError as failure:
        assert "-DFUSDE_PARQUET=ON" in failure.stderr
        pytest.skip("the command was built without FUSDE_PARQUET")
    assert found == command(f"inspect table.csv {options}")


def test_polars_needs_neither_pandas_nor_pyarrow():
    pytest.importorskip("polars")
    program = """
import sys
sys.modules["pandas"] = sys.modules["pyarrow"] = None
import datetime, fusde, polars
days = [datetime.date(2020, 1, 1) + datetime.timedelta(n // 2) for n in range(80)]
frame = polars.DataFrame({"day": days, "site": ["a", "b"] * 40, "x": [n % 7 / 2 for n in range(80)], "none": None})
data = fusde.prepare(frame.cast({"site": polars.Categorical}), label="site", window=10)
print(data.shape, data.channels, data.labels, fusde.prepare(frame["x"], window=10).shape)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout == "(8, 10, 1) ['x'] ['a', 'b'] (8, 10, 1)\n", printed.stderr


def test_options_and_refusals():
    assert fusde.prepare([np.ones((3 + k % 4, 2)) for k in range(9)]).shape == (9, 6, 2)
    marked = pd.DataFrame({"x": np.where(STEPS % 9 == 0, -999, X)})
    assert "-999" not in str(fusde.prepare(marked, window=12, missing=[]).notes)
    unclear = pd.DataFrame({"date": [f"01/{month:02}/2020" for month in range(1, 13)], "x": X[:12]})
    assert fusde.prepare(unclear, window=4, date_order="day-first").shape == (3, 4, 1)
    with pytest.raises(ValueError, match="day or the month"):
        fusde.prepare(unclear, window=4)
    with pytest.raises(ValueError, match="row 5, column 'x': 'high' is not a number"):
        fusde.prepare(pd.DataFrame({"x": [*X[:5], "high"]}), window=2)


def test_a_model_reads_later_tables_as_it_read_its_own():
    frame = pd.DataFrame(
        {"site": "a", "kind": STEPS % 2, "n": STEPS, "x": np.where(STEPS % 9 == 5, -1, X), "rate": Y, "vol": Y[::-1]}
    )
    options = {"label": ["site", "kind"], "time": "n", "condition": ["rate", "vol"], "missing": -1}
    options |= {"window": 3, "context": 2}
    model = fusde.train(frame, **options, **BRIEF)
    assert model.labels == ["a,0", "a,1"]
    quick = {"learning_paths": 0, "device": "cpu", "progress": False}
    assert any("values of -1 as gaps, as in training" in note for note in fusde.prepare(frame, like=model).notes)
    full = fusde.evaluate(model, frame, **options, **quick)
    for other in ({}, {"condition": ["vol", "rate"]}):
        assert str(fusde.evaluate(model, frame, **other, **quick)) == str(full)

    expected = model.sample(3, history=[X[-3], np.nan], label="a,1", condition=[Y[-1], Y[0]])
    by_name = pd.Series({"vol": Y[0], "rate": Y[-1]})
    for given in (
        {"history": frame[::-1], "label": ("a", 1)},
        {"history": frame[frame.kind == 1]},
        {"history": [X[-3], -1], "label": "a,1", "condition": by_name},
        {"history": frame.x[1::2], "label": "a,1", "condition": dict(by_name)},
    ):
        np.testing.assert_array_equal(model.sample(3, **given), expected)
    with pytest.raises(ValueError, match="conditions are rate, vol"):
        model.sample(3, history=X, condition={"rate": 1, "other": 2})
