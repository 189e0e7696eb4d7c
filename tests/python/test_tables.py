"""Python converts dtypes and the library does the rest, so a frame reads as its CSV file does."""

import json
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


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_other_libraries_tables_keep_their_dates_out_of_the_channels(library):
    module = pytest.importorskip(library)
    frame = pd.DataFrame({"date": HOURS, "x": X})
    table = module.table(frame) if library == "pyarrow" else module.from_pandas(frame)
    assert fusde.prepare(table, window=12).channels == ["x"]
    assert fusde.prepare(frame.convert_dtypes(dtype_backend="pyarrow"), window=12).channels == ["x"]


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
