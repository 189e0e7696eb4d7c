"""torchsde's adaptive steps: one step against two halves, under a proportional-integral controller."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fusde.torch._eager import ADJOINT, STATE, Stepper
from fusde.torch._grid import Grid, placed
from fusde.torch._solve import Problem, Solved, extra_of, first_evaluation

_SAFETY, _LEAST_FACTOR, _MOST_FACTOR, _FLOOR = 0.9, 0.2, 1.4, 1e-7


class Controller:
    def __init__(self, dt: float, rtol: float, atol: float, dt_min: float) -> None:
        self.dt, self._rtol, self._atol, self._dt_min = dt, rtol, atol, dt_min
        self._last_ratio: float | None = None

    @torch.no_grad()
    def accepts(self, coarse: Tensor, fine: Tensor) -> bool:
        """Also sets the next step."""
        scale = (self._rtol * torch.maximum(coarse.abs(), fine.abs()) + self._atol).clamp_min(_FLOOR)
        error = max(((coarse - fine) / scale).square().mean().sqrt().item(), _FLOOR)
        if error != error:
            raise FloatingPointError("the error estimate is NaN; loosen the tolerances, or regularise the fields")
        ratio = _SAFETY / error
        if error > 1:
            factor = max(_LEAST_FACTOR, ratio ** (1 / 1.5))
            self._last_ratio = self._last_ratio or ratio
        else:
            factor = max(1.0, ratio ** (1 / 4.5) * (ratio / (self._last_ratio or ratio)) ** 0.13)
            self._last_ratio = ratio
        self.dt *= min(_MOST_FACTOR, factor)
        if self.dt < self._dt_min:
            warnings.warn("the adaptive steps have reached dt_min", stacklevel=2)
            self.dt, self._last_ratio = self._dt_min, None
        return error <= 1 or self.dt <= self._dt_min


def _accepted_steps(
    problem: Problem, stepper: Stepper, slots: list[Any], now: float, last: float, controller: Controller
) -> Iterator[tuple[list[float], list[Any]]]:
    """From `now` to `last`, which for an adjoint is earlier: the ends of each step's halves, and the slots after it."""
    like, backwards = problem.time_like, last < now

    def rounded(time: float) -> float:
        return like.new_tensor(time).item()

    def step(slots: list[Any], start: float, end: float) -> list[Any]:
        times = like.new_tensor([start + fraction * (end - start) for fraction in stepper.fractions])
        return stepper.step(slots, times, abs(end - start), problem.noise.between(*sorted((start, end))))

    while now != last:
        end = max(rounded(now - controller.dt), last) if backwards else min(rounded(now + controller.dt), last)
        if end == now:
            raise FloatingPointError(f"the adaptive steps have become too small to leave the time {now}")
        with torch.no_grad():
            coarse = step(slots, now, end)
        middle = rounded((now + end) / 2)
        ends = [end] if middle in (now, end) else [middle, end]
        fine = slots
        for start, stop in zip([now, *ends], ends, strict=False):
            fine = step(fine, start, stop)
        if controller.accepts(*(torch.cat(x[: ADJOINT + 1], 1) if backwards else x[STATE] for x in (coarse, fine))):
            slots, now = fine, end
            yield ends, slots


def solve_adaptively(
    problem: Problem, y0: Tensor, ts: list[float], controller: Controller, extra: Sequence[Tensor] | None
) -> Solved:
    """The states are those at `ts`."""
    first_evaluation(problem, y0)
    stepper = Stepper(problem.equation, problem.program(), problem.noise.channels or 0)
    slots = stepper.begin(problem.time_like.new_tensor(ts[0]), y0, extra)
    states, before, then = [y0], y0, ts[0]
    for ends, after in _accepted_steps(problem, stepper, slots, ts[0], ts[-1], controller):
        slots, state, now = after, after[STATE], ends[-1]
        while len(states) < len(ts) and ts[len(states)] <= now:
            states.append(torch.lerp(before.to(state.dtype), state, (ts[len(states)] - then) / (now - then)))
        before, then = state, now
    return Solved(torch.stack(states), extra_of(slots))


def adjoint_steps(problem: Problem, solver: str, states: Tensor, cotangents: Tensor, limits: Sequence[float]) -> Grid:
    """Steps on which the state and its adjoint meet the tolerances, between the grid's kept times."""
    ts = problem.grid.kept_times
    stepper = Stepper(problem.equation, problem.program(solver), problem.noise.channels or 0)
    steps, adjoint = ts[-1:], torch.zeros_like(cotangents[0])
    for point in reversed(range(1, len(ts))):
        slots = [states[point], adjoint + cotangents[point]]
        for ends, after in _accepted_steps(problem, stepper, slots, ts[point], ts[point - 1], Controller(*limits)):
            steps, adjoint = steps + ends, after[ADJOINT]
    return placed(np.array(steps[::-1]), ts)
