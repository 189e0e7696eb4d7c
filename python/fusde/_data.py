"""Hands arrays and tables to the library, which cuts and splits them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusde import _core


def _is_pandas(source: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, (pandas.DataFrame, pandas.Series))


def _as_frame(source: Any) -> Any:
    """A pandas DataFrame or an Arrow stream's source, or None if the source is not a table."""
    # Only pandas can restore the index and the periods of a table that came from it.
    from_pandas = "pandas" in sys.modules and getattr(getattr(source, "schema", None), "pandas_metadata", None)
    if not _is_pandas(source):
        if hasattr(source, "__arrow_c_stream__") and not (from_pandas and hasattr(source, "to_pandas")):
            return source
        if hasattr(source, "to_pandas"):
            source = source.to_pandas()
    if _is_pandas(source):
        return source.to_frame() if source.ndim == 1 else source
    if hasattr(source, "columns"):
        raise TypeError(f"convert this {type(source).__name__} to a pandas, Polars or Arrow table")
    return None


def _floats(source: Any) -> Any:
    array = np.ma.asarray(source)
    if array.dtype.kind in "mM":
        raise TypeError("an array of dates or durations cannot be a channel; give a DataFrame")
    return np.ascontiguousarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))


def _padded(paths: Sequence[Any]) -> Any:
    """Paths of different lengths, with NaN after the end of each."""
    arrays = [_floats(path) for path in paths]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise ValueError("the paths must all have the same number of channels")
    padded = np.full((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), np.nan)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return padded


def _as_array(source: Any) -> Any:
    """Leaves a PyTorch or JAX array where it is."""
    if hasattr(source, "__dlpack__") and str(source.dtype).endswith(("float32", "float64")):
        return np.ma.filled(source, np.nan) if isinstance(source, np.ndarray) else source
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        raise TypeError("give an array or a DataFrame; the fusde command reads files")
    if isinstance(source, (list, tuple)) and source and all(hasattr(path, "__len__") for path in source):
        return _padded(source)
    return _floats(source)


def _names(given: Any) -> list[str]:
    return [] if given is None else [str(given)] if isinstance(given, (str, int)) else [str(name) for name in given]


def _time_text(time: Any) -> str:
    if hasattr(time, "total_seconds"):
        return str(time.total_seconds())
    return str(getattr(time, "start_time", time))


def _gap_markers(missing: Any) -> list[str]:
    if missing is None:
        return []
    given = np.ravel(np.asarray(missing, dtype=object))
    return [marker if isinstance(marker, str) else repr(float(marker)) for marker in given] or ["none"]


def _add_frame(reader: _core.Reader, frame: Any) -> None:
    if not _is_pandas(frame):
        reader.add_arrow(frame.__arrow_c_stream__())
        return
    from fusde import _frames

    _frames.add_frame(reader, frame)


def prepare(
    source: Any,
    *,
    window: int | None = None,
    stride: int | None = None,
    context: int = 0,
    channels: str | Sequence[Any] | None = None,
    time: Any = None,
    label: Any = None,
    id: str | None = None,
    condition: str | Sequence[str] | Mapping[str, Any] | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    clock: str = "auto",
    date_order: str = "auto",
    split_at: Any = None,
    like: _core.Model | None = None,
) -> _core.Data:
    """Cuts data into paths and splits them, as the fusde command does with the options of the same names.

    `source` is one of these, with NaN for gaps:
    - an array [paths, points, channels] or [paths, points]; or with `window`, a long series [rows, channels] or [rows].
      `channels` names the channels, `time` gives each point's time, `label` each path's label, and `condition` maps
      names to a number for each path.
    - a list of paths of different lengths, with the same options.
    - a pandas DataFrame or Series, or any Arrow table, such as Polars'. Those four options and `id` name its
      columns. An evident time is found among the columns and the index; `time=False` keeps the rows' order.

    Evident sentinels such as -999 become gaps, unless `missing` lists other numbers or is empty. It may list texts
    too. With `like`, what the options leave open is read as that model's training data was.
    """
    frame = _as_frame(source)
    is_table = frame is not None
    if id is not None and not is_table:
        raise TypeError("an array has no column of ids")
    per_path = dict(condition) if isinstance(condition, Mapping) else {}
    reader = _core.Reader(
        channels=_names(channels) if is_table else [],
        time=[] if not is_table else ["none"] if time is False else _names(time),
        labels=_names(label) if is_table else [],
        id=None if id is None else str(id),
        conditions=[] if per_path else _names(condition),
        window=window,
        stride=stride,
        context=context,
        clock=clock,
        missing=_gap_markers(missing),
        date_order=date_order,
        split_at=None if split_at is None else _time_text(split_at),
        like=like,
        conditions_apart=bool(per_path),
    )
    if is_table:
        _add_frame(reader, frame)
    else:
        reader.add_array(
            _as_array(source),
            _names(channels),
            [] if time is None or time is False else np.asarray(time, dtype=np.float64).ravel().tolist(),
            [] if label is None else _names(np.asarray(label).ravel()),
        )
    data = reader.cut()
    if per_path:
        names = _names(per_path) if like is None else like.conditions
        data._set_conditions(names, np.column_stack([_floats(x) for x in in_order(per_path, names)]))
    return data


def in_order(conditions: Any, names: list[str]) -> Any:
    """Matches a dict or a pandas Series to the names. Anything else is taken to be in their order already."""
    if not hasattr(conditions, "keys"):
        return conditions
    given = {str(key): value for key, value in conditions.items()}
    if list(given) == _names(range(len(given))) and set(given) != set(names):
        return list(given.values())  # a Series with no names
    loose = {key.strip().lower(): value for key, value in given.items()}
    if len(given) != len(names) or any(name.strip().lower() not in loose for name in names):
        raise ValueError(f"the model's conditions are {', '.join(names) or 'none'}, not {', '.join(given)}")
    return [given[name] if name in given else loose[name.strip().lower()] for name in names]


def label_text(label: Any) -> str:
    """A tuple has a text for each of the columns of labels."""
    if not isinstance(label, (list, tuple)):
        return str(label)
    return ",".join(str(text).replace(",", ";") if len(label) > 1 else str(text) for text in label)


def add_history(reader: _core.Reader, history: Any, channels: int) -> None:
    frame = _as_frame(history)
    if frame is not None:
        _add_frame(reader, frame)
        return
    values = _floats(history)
    if values.shape[1:] != (channels,) and not (values.ndim == 1 and channels == 1):
        raise ValueError(f"a history must have the shape [points, {channels}], not {list(values.shape)}")
    reader.add_array(values, [], [], [])
