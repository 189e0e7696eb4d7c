"""Gives a DataFrame's columns their roles. It is imported only once pandas has been."""

import re
from typing import Any

import numpy as np
import pandas as pd

from fusde import _core

_TIME_NAMES = {"time", "t", "timestamp", "date", "datetime", "epoch"}
_DATE = re.compile(r"\s*(\d{4}[-/.Q]\d|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d|[A-Za-z]{3,9} \d\d?, \d{4})")
_DATE_PARTS = ["year", "month", "day", "hour", "minute", "second"]


def _plain(name: Any) -> str:
    return str(name).strip().lower()


def _flat(frame: Any) -> Any:
    """With the index among the columns, unless it only numbers the rows."""
    if frame.columns.nlevels > 1:
        raise ValueError("the columns have several levels; select or drop one")
    keeps = any(name is not None for name in frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    return frame.reset_index(drop=not keeps or all(name in frame.columns for name in frame.index.names))


def _find(frame: Any, name: Any) -> Any:
    for matches in ([c for c in frame.columns if c == name], [c for c in frame.columns if _plain(c) == _plain(name)]):
        if len(matches) == 1:
            return matches[0]
    raise ValueError(f"there is no single column '{name}'; the columns are {', '.join(map(str, frame.columns))}")


def _is_number(column: Any) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def _holds_dates(column: Any) -> bool:
    first = column.dropna().iloc[:1]
    return not _is_number(column) and len(first) == 1 and _DATE.match(str(first.iloc[0])) is not None


def _time_columns(frame: Any, time: Any, taken: list[Any]) -> list[Any]:
    if time is not None:
        return [] if time is False else [_find(frame, name) for name in ([time] if np.ndim(time) == 0 else time)]
    free = [name for name in frame.columns if name not in taken]
    parts = [name for name in free if _plain(name) in _DATE_PARTS and _is_number(frame[name])]
    dated = [name for name in free if _holds_dates(frame[name])]
    named = [name for name in free if _plain(name) in _TIME_NAMES and _is_number(frame[name])]
    return dated[:1] or (parts if {"year", "month", "day"} <= set(map(_plain, parts)) else named[:1])


def _times(frame: Any, names: list[Any]) -> Any:
    """Numbers as they are, and dates as seconds since 1970."""
    column = frame[names[0]] if len(names) == 1 else pd.to_datetime(frame[names].rename(columns=_plain))
    if column.isna().any():
        raise ValueError(f"the time in '{names[0]}' is missing in row {column.isna().argmax()}")
    if _is_number(column):
        return column.to_numpy(np.float64)
    if pd.api.types.is_timedelta64_dtype(column):
        return column.dt.total_seconds().to_numpy()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if not re.match(r"\s*\d{4}", str(column.iloc[0])):
        raise ValueError(f"'{names[0]}' holds dates as text; convert it with pandas.to_datetime, or pass time=False")
    return (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def moment(value: Any) -> float:
    return float(_times(pd.DataFrame({"split_at": [value]}), ["split_at"])[0])


def _numbers(frame: Any, name: Any) -> Any:
    try:
        return frame[name].to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the column '{name}' does not hold numbers: {error}") from None


def _counts_rows(values: Any) -> bool:
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _groups(frame: Any, name: Any) -> Any:
    if name is None:
        return None
    codes, values = pd.factorize(frame[name])
    names = [str(value) for value in values]
    if (codes < 0).any() or "" in names:
        raise ValueError(f"the column '{name}' has an empty cell, so that row belongs to no series")
    return names, codes.astype(np.int64)


def records(
    frame: Any, channels: list[Any], time: Any, label: Any, id: Any, conditions: list[Any], notes: list[str]
) -> _core.Records:
    """`conditions` are respelt as the frame spells them, and what is guessed goes into `notes`."""
    own = list(frame.columns)
    frame = _flat(frame)
    label, id = (None if name is None else _find(frame, name) for name in (label, id))
    conditions[:] = [_find(frame, name) for name in conditions]
    chosen = [_find(frame, name) for name in channels]
    times = _time_columns(frame, time, [label, id, *conditions, *chosen])
    notes.append(
        f"the time is in {', '.join(map(str, times))}"
        if times
        else "there is no time column, so rows are taken as oldest first"
    )
    if not chosen:
        free = [name for name in own if name not in [label, id, *times, *conditions]]
        chosen = [name for name in free if _is_number(frame[name]) and frame[name].notna().any()]
        if len(chosen) > 1 and chosen[0] == own[0] and _counts_rows(_numbers(frame, own[0])):
            del chosen[0]
        if len(chosen) < len(free):
            notes.append(
                f"left out as text, empty or row numbers: {', '.join(str(n) for n in free if n not in chosen)}"
            )
    if not chosen:
        raise ValueError("no column of numbers is left to be a channel")
    return _core.Records.from_table(
        [str(name) for name in chosen + conditions],
        [_numbers(frame, name) for name in chosen + conditions],
        _times(frame, times) if times else None,
        _groups(frame, label),
        _groups(frame, id),
    )


def in_time_order(frame: Any, channels: list[str]) -> Any:
    lone = list(frame.columns) if len(channels) == 1 == frame.shape[1] else None
    frame = _flat(frame)
    chosen = lone or [_find(frame, name) for name in channels]
    values = np.column_stack([_numbers(frame, name) for name in chosen])
    names = _time_columns(frame, None, chosen)
    return _core.Records.from_table(
        channels, list(values.T), _times(frame, names) if names else None, None, None
    ).series()
