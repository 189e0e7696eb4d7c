"""Where a solve steps, and how its outputs follow from the steps."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fusde import _core
from fusde.torch._device import stream_of, uploaded
from fusde.torch._times import Times


class Grid:
    """Each output lies `weights` of the way from the step's end `before` to the next.

    Paths with times of their own have a row each in `own_steps`, `before` and `weights`. A row is filled up with its
    last time, and `steps` only counts.
    """

    def __init__(self, steps: Sequence[float], before: Any, weights: Any, own_steps: np.ndarray | None = None) -> None:
        self.steps, self.own_steps = list(steps), own_steps
        before, self._weights = np.asarray(before), np.asarray(weights, np.float64)
        self.interpolates = bool(self._weights.any())
        after = before + (self._weights > 0)
        self.kept: list[int] = np.union1d(before, after).tolist() if own_steps is None else list(range(len(steps)))
        self.kept_times = [self.steps[index] for index in self.kept]
        self._before, self._after = (np.searchsorted(self.kept, side) for side in (before, after))
        self._stages: dict[Any, tuple[list[float], Times]] = {}

    def outputs(self, kept: Tensor) -> Tensor:
        """From the states at `kept`, as [kept, batch, size]."""
        if self.own_steps is None and len(self.kept) == len(self._before) and not self.interpolates:
            return kept

        def rows(positions: np.ndarray) -> Tensor:
            index = uploaded(positions.T, kept.device)
            return kept.index_select(0, index) if index.dim() == 1 else kept.take_along_dim(index.unsqueeze(2), 0)

        if not self.interpolates:
            return rows(self._before)
        weights = uploaded(self._weights.T, kept.device, kept.dtype).view(len(self._before.T), -1, 1)
        before = rows(self._before)
        return torch.where(weights > 0, (1 - weights) * before + weights * rows(self._after), before)

    def shared_out(self, path: Tensor) -> Tensor:
        """The increments over the steps of a piecewise linear path, [batch, outputs, channels]."""
        points = self._before.shape[-1]
        if path.dim() != 3 or path.shape[1] != points:
            raise ValueError(f"the path must be [batch, {points}, channels] for these times, not {list(path.shape)}")
        changes = path.diff(dim=1)
        if len(self.steps) == points:
            return changes
        steps = np.atleast_2d(self.steps if self.own_steps is None else self.own_steps)
        knots = np.atleast_2d(np.array(self.kept)[self._before])
        pieces = np.array([np.searchsorted(row, np.arange(steps.shape[1] - 1), "right") - 1 for row in knots]).clip(
            0, points - 2
        )
        shares = np.diff(steps) / np.take_along_axis(np.diff(np.take_along_axis(steps, knots, 1)), pieces, 1)
        index = uploaded(pieces, path.device).unsqueeze(2)
        return changes.take_along_dim(index, 1) * uploaded(shares, path.device, path.dtype).unsqueeze(2)

    def stage_times(self, programs: Sequence[_core.StepProgram], like: Tensor) -> tuple[list[float], Times]:
        """As the engine knows them, and as the fields see them."""
        dtype, device = like.dtype, like.device
        key = *map(id, programs), dtype, device, stream_of(device), torch.is_inference_mode_enabled()
        if key not in self._stages:
            listed = [program.stage_times(self.steps[:: -1 if program.is_adjoint else 1]) for program in programs]
            times = np.unique(np.concatenate(listed))
            self._stages[key] = times.tolist(), Times(self.seen(times, dtype, programs[0].is_inset), dtype, device)
        return self._stages[key]

    def seen(self, times: np.ndarray, dtype: torch.dtype, inset: bool = False) -> np.ndarray:
        if self.own_steps is not None:
            step = np.minimum(times.astype(np.int64), len(self.steps) - 2)
            start, end = self.own_steps[:, step], self.own_steps[:, step + 1]
            return (start + (times - step) * (end - start)).T[:, :, None]
        if dtype != torch.float32 or not inset:
            return times
        # Rounding must not take a time that is just inside a step back to its end.
        ends = np.array(self.steps, np.float32)
        step = np.searchsorted(self.steps, times) - 1
        return times.astype(np.float32).clip(np.nextafter(ends, np.inf)[step], np.nextafter(ends, -np.inf)[step + 1])


def _slack(first: float, last: float, dt: float) -> float:
    """How far rounding to float32 may have moved a time."""
    return min(2**-21 * max(abs(first), abs(last)), 0.01 * dt)


def _by_dt(first: float, last: float, dt: float) -> np.ndarray:
    """Steps of `dt` and then what is left, in either direction, with no sliver at the end."""
    count = max(1, math.ceil((abs(last - first) - _slack(first, last, dt)) / dt))
    if count > _core.MOST_STEPS:
        raise ValueError(f"dt = {dt} makes {count} steps, and the most is {_core.MOST_STEPS}")
    steps = first + math.copysign(dt, last - first) * np.arange(count + 1)
    steps[-1] = last
    return steps


def placed(steps: np.ndarray, ts: Sequence[float]) -> Grid:
    before = np.searchsorted(steps, ts, side="right") - 1
    lengths = np.append(np.diff(steps), 1.0)
    return Grid(steps.tolist(), before, (np.array(ts) - steps[before]) / lengths[before])


@functools.lru_cache(maxsize=16)
def fixed_steps(ts: tuple[float, ...], dt: float) -> Grid:
    """torchsde's: steps of `dt` from the first time, with the outputs interpolated."""
    steps, times = _by_dt(ts[0], ts[-1], dt), np.array(ts[1:-1])
    nearest = np.rint((times - ts[0]) / dt).astype(np.int64).clip(0, len(steps) - 1)
    close = (np.abs(steps[nearest] - times) <= _slack(ts[0], ts[-1], dt)) & (nearest > 0) & (nearest < len(steps) - 1)
    steps[nearest[close]] = times[close]
    return placed(steps, ts)


@functools.lru_cache(maxsize=16)
def steps_back(ts: tuple[float, ...], dt: float) -> Grid:
    """torchsde's for an adjoint: steps of `dt` back from each time to the one before."""
    parts = [_by_dt(end, start, dt)[-2::-1] for start, end in zip(ts, ts[1:], strict=False)]
    return placed(np.concatenate([ts[:1], *parts]), ts)


@functools.lru_cache(maxsize=16)
def steps_to_each(ts: tuple[float, ...], dt: float | None, knots: tuple[float, ...] = (), parts: int = 1) -> Grid:
    """fusde's: to each time and each knot between them, in the fewest equal steps that are no longer than `dt`."""
    steps = np.union1d(ts, [knot for knot in knots if ts[0] < knot < ts[-1]])
    steps = np.append((steps[:-1, None] + np.diff(steps)[:, None] * np.arange(parts) / parts).ravel(), ts[-1])
    return placed(steps if dt is None else np.array(_core.step_times(steps.tolist(), dt)), ts)


def grid_of(ts: Any, make: Any) -> Grid:
    """`ts` is a list of times, or a list with one for each path. `make` gives the Grid of one."""
    if not isinstance(ts[0], list):
        return make(tuple(ts))
    grids = [make(tuple(row)) for row in ts]
    count = max(len(grid.steps) for grid in grids)
    return Grid(
        [float(step) for step in range(count)],
        [np.array(grid.kept)[grid._before] for grid in grids],
        [grid._weights for grid in grids],
        np.array([grid.steps + grid.steps[-1:] * (count - len(grid.steps)) for grid in grids]),
    )


def listed_times(ts: Any, batch: int) -> Any:
    """Checked, as a list or a list of lists."""
    if isinstance(ts, Tensor) and ts.requires_grad:
        raise ValueError("the times must not require a gradient")
    if isinstance(ts, Tensor) and torch._C._functorch.peek_interpreter_stack() is not None:
        # Under torch.func, PyTorch 2.1 gives values only one by one.
        ts = np.reshape([time.item() for time in ts.flatten()], ts.shape)
    times = ts.tolist() if isinstance(ts, Tensor) else ts
    if not (isinstance(ts, Tensor) and ts.is_floating_point()):
        times = np.asarray(times, np.float64).tolist()
    own = type(times) is list and len(times) > 0 and type(times[0]) is list
    rows = times if own else [times]
    if not rows[0] or type(rows[0]) is not list or type(rows[0][0]) is list or (own and len(rows) != batch):
        shape = list(np.shape(times))
        raise ValueError(f"the times must be [times], or [{batch}, times] for each path's own, not {shape}")
    if not all(-math.inf < row[0] and row[-1] < math.inf and all(map(operator.lt, row, row[1:])) for row in rows):
        raise ValueError("the times must be finite and strictly increasing")
    return times
