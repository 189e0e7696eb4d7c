"""Converts a DataFrame's columns for the library, which gives them their roles. It is imported only once pandas is."""

from typing import Any

import numpy as np
import pandas as pd

from fusde import _core


def _column_names(columns: Any) -> list[str]:
    levels = [[str(name).strip() for name in columns.get_level_values(level)] for level in range(columns.nlevels)]
    return list(_core._joined_names(levels))


def _named_columns(frame: Any) -> list[tuple[str, Any, bool]]:
    """Each column's name, its cells, and whether it is a level of the index. Bare row numbers are left out."""
    names = _column_names(frame.columns)
    columns = []
    for level, name in enumerate(frame.index.names):
        cells = frame.index.get_level_values(level)
        if name is None and not pd.api.types.is_integer_dtype(cells):
            columns.append(("index" if frame.index.nlevels == 1 else f"level_{level}", pd.Series(cells), True))
        elif name is not None and str(name) not in names:
            columns.append((str(name), pd.Series(cells), True))
    return columns + [(name, frame.iloc[:, i], False) for i, name in enumerate(names)]


def _kind(column: Any) -> str:
    if isinstance(column.dtype, pd.PeriodDtype) or column.dtype.kind == "M":
        return "date"
    if column.dtype.kind == "m":
        return "duration"
    return "number" if column.dtype.kind in "biuf" else "text"


def _values(column: Any) -> Any:
    """Numbers as they are; dates since 1970, and durations, in seconds."""
    if isinstance(column.dtype, pd.PeriodDtype):
        # Unlike timestamps, periods of seconds reach any year.
        return np.where(column.isna(), np.nan, column.dt.asfreq("s", how="start").array.asi8)
    if column.dtype.kind == "M":
        moments = pd.DatetimeIndex(column)
        moments = moments if moments.tz is None else moments.tz_convert(None)
        return (moments.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if column.dtype.kind == "m":
        return pd.TimedeltaIndex(column).to_numpy() / np.timedelta64(1, "s")
    return np.ascontiguousarray(column.to_numpy(np.float64, na_value=np.nan))


def _text(column: Any) -> bytes:
    """Each cell as a CSV file would have it, with a zero byte after it."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # cells, such as lists, that have no hash
        codes, distinct = pd.factorize(column.map(str))
    texts = np.array([str(cell).strip().replace("\0", " ") + "\0" for cell in distinct] + ["\0"], dtype=object)
    return "".join(texts[codes]).encode(errors="replace")


def add_frame(reader: _core.Reader, frame: Any) -> None:
    columns = _named_columns(frame)

    def cells(position: int, as_text: bool) -> Any:
        column = columns[position][1]
        return _text(column) if as_text else _values(column)

    reader.add_table([(name, _kind(column), is_index) for name, column, is_index in columns], len(frame), cells)
