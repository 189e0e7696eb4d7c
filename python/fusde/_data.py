"""Hands arrays and tables to the library, which cuts and splits them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusde import _core


def _as_frame(source: Any) -> Any:
    """A pandas DataFrame, or None if the source is not from pandas."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(source, (pandas.DataFrame, pandas.Series)):
        return None
    return source.to_frame() if source.ndim == 1 else source


def _as_array(source: Any) -> Any:
    """Leaves a PyTorch or JAX array where it is."""
    if hasattr(source, "__dlpack__") and str(source.dtype).endswith(("float32", "float64")):
        return np.ma.filled(source, np.nan) if isinstance(source, np.ndarray) else source
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        raise TypeError("give an array or a DataFrame; the fusde command reads files")
    return np.ma.filled(np.ma.asarray(source, dtype=np.float64), np.nan)


def _names(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, (str, int)) else list(given)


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
    missing: float | Sequence[float] = (),
    clock: str = "auto",
    split_at: Any = None,
) -> _core.Data:
    """Cuts data into paths and splits them, as the fusde command does with the options of the same names.

    `source` is one of these, with NaN for gaps:
    - an array [paths, points, channels] or [paths, points]; or with `window`, a long series [rows, channels] or [rows].
      `channels` names the channels, `time` gives each point's time, `label` each path's label, and `condition` maps
      names to a number for each path.
    - a pandas DataFrame or Series. Those four options and `id` name its columns. A column or an index of dates is
      taken as the time; `time=False` keeps the rows' order.
    """
    frame = _as_frame(source)
    per_path = condition if isinstance(condition, Mapping) else {}
    columns = [] if per_path else _names(condition)
    notes: list[str] = []
    if frame is not None:
        from fusde import _frames

        records = _frames.records(frame, _names(channels), time, label, id, columns, notes)
        split_at = None if split_at is None else _frames.moment(split_at)
    else:
        if id is not None:
            raise TypeError("an array has no column of ids")
        records = _core.Records.from_array(
            _as_array(source),
            window is not None,
            None if channels is None else [str(name) for name in _names(channels)],
            None if time is None or time is False else np.asarray(time, dtype=np.float64),
            None if label is None else [str(name) for name in np.asarray(label).ravel()],
        )
    data = records.cut(
        window, stride, context, list(map(str, columns)), clock, np.ravel(missing).tolist(), split_at, notes
    )
    if per_path:
        data._set_conditions(
            list(per_path), np.column_stack([np.asarray(x, dtype=np.float64) for x in per_path.values()])
        )
    return data


def history_values(history: Any, channels: list[str]) -> Any:
    """[points, channels], oldest first."""
    frame = _as_frame(history)
    if frame is not None:
        from fusde import _frames

        return _frames.in_time_order(frame, channels)
    values = np.ascontiguousarray(np.ma.filled(np.ma.asarray(history, dtype=np.float64), np.nan))
    if values.shape[1:] != (len(channels),) and not (values.ndim == 1 and len(channels) == 1):
        raise ValueError(f"a history must have the shape [points, {len(channels)}], not {list(values.shape)}")
    return values
