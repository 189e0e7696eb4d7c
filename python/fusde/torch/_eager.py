"""Interprets a solver's step program with PyTorch's ops, calling the user's fields: the route of what is not fused."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fusde import _core
from fusde.torch._bridge import Increments
from fusde.torch._equation import Equation

# A program's slots. An adjoint's second is the adjoint.
STATE, LOST, PROBE, TRAVEL, EVALUATION = range(5)
ADJOINT = LOST


@dataclass
class Evaluation:
    time: Any
    state: Any
    drift: Any
    diffusion: Any
    driver: Tensor | None = None
    """If the fields give products: the one that `diffusion` has been multiplied by."""


@functools.cache
def _ops_of(program: _core.StepProgram) -> tuple[list[tuple[Any, ...]], list[int], bool]:
    ops = program.ops()
    return ops, program.next, any(op[0] == "evaluate" and op[-1] for op in ops)


def _gradients(value: Tensor, inputs: Sequence[Tensor], weights: Tensor, again: bool) -> Sequence[Tensor | None]:
    if not value.requires_grad:
        return [None] * len(inputs)
    return torch.autograd.grad(value, inputs, weights.expand_as(value), True, again, allow_unused=True)


class Stepper:
    """`gathered` are the tensors whose gradients an adjoint's steps add up, in `totals`."""

    def __init__(
        self, equation: Equation, program: _core.StepProgram, channels: int, gathered: Sequence[Tensor] = ()
    ) -> None:
        self._equation, self._channels, self._is_adjoint = equation, channels, program.is_adjoint
        self._ops, self._next, self._differentiates = _ops_of(program)
        self.fractions = program.fractions
        self._gathered = list(gathered)
        self.totals: list[Any] = [None] * len(gathered)

    def begin(self, time: Any, state: Tensor, extra: Sequence[Tensor] | None = None) -> list[Any]:
        """The first slots. `extra` is torchsde's drift, diffusion and probe."""
        slots: list[Any] = [state, torch.zeros_like(state), state, torch.zeros_like(state), None]
        if self._next[EVALUATION] >= 0:
            drift, diffusion, slots[PROBE] = extra or (*self._equation.evaluate(time, state), state)
            slots[EVALUATION] = Evaluation(time, slots[PROBE], drift, diffusion)
        return slots

    def step(self, slots: list[Any], times: Sequence[Any], length: Any, noise: Increments) -> list[Any]:
        """`times` has one for each stage. `length` is a number, or [batch, 1]."""
        if not self._differentiates:
            return self._run(slots, times, length, noise)
        keeps_graph = torch.is_grad_enabled() and not self._is_adjoint
        with torch.inference_mode(False), torch.enable_grad():
            slots = self._run(slots, times, length, noise)
        return slots if keeps_graph else [None if x is None else x.detach() for x in slots]

    def _run(self, slots: list[Any], times: Sequence[Any], length: Any, noise: Increments) -> list[Any]:
        values: list[Any] = []
        for kind, a, b, c, index, factor, power, wants_drift, wants_diffusion, differentiated in self._ops:
            x: Any = values[a] if a >= 0 else None
            y: Any = values[b] if b >= 0 else None
            if kind == "add" or kind == "shift":
                value = self._added(x, y, factor, power, length)
            elif kind == "evaluate":
                value = self._evaluated(times[index], x, noise[0], wants_drift, wants_diffusion, differentiated)
            elif kind == "apply":
                value = self._applied(x, y)
            elif kind == "drift":
                value = x.drift
            elif kind == "carried":
                value = slots[index]
            elif kind == "multiply":
                value = x * y
            elif kind == "constant":
                value = x.detach()
            elif kind == "lost":
                value = (y - ((x + y) - x)).detach().nan_to_num(0.0, 0.0, 0.0)
            elif kind in ("along", "against", "gather"):
                value = self._derivative(kind, x, y.state, values[c])
            else:
                value = self._control(kind, index, noise)
            values.append(value)
        return [values[op] if op >= 0 else None for op in self._next]

    @staticmethod
    def _added(x: Any, y: Any, factor: float, power: float, length: Any) -> Any:
        """x + factor length^power y, where either tensor may be None."""
        if power and isinstance(length, Tensor):
            # A path that has taken all its own steps waits in steps of no length.
            weight = factor * torch.where(length > 0, length**power, 0.0)
            return x + weight if y is None else weight * y if x is None else x + weight * y
        weight = factor * length**power if power else factor
        return x + weight if y is None else weight * y if x is None else torch.add(x, y, alpha=weight)

    def _evaluated(
        self, time: Any, state: Tensor, w: Tensor, drift: bool, diffusion: bool, differentiated: bool
    ) -> Evaluation:
        equation = self._equation
        if differentiated:
            tracked = state.requires_grad and not self._is_adjoint
            state = (
                state.view_as(state)
                if tracked
                else (state.clone() if state.is_inference() else state.detach()).requires_grad_()
            )
        if not equation.by_products:
            return Evaluation(time, state, *equation.evaluate(time, state, drift, diffusion))
        return (
            Evaluation(time, state, *equation.with_product(time, state, w), w)
            if drift
            else Evaluation(time, state, None, None)
        )

    def _applied(self, at: Evaluation, driver: Tensor) -> Tensor:
        if not self._equation.by_products:
            return self._equation.times(at.diffusion, driver)
        return at.diffusion if driver is at.driver else self._equation.with_product(at.time, at.state, driver, False)[1]

    def _derivative(self, kind: str, value: Tensor, state: Tensor, other: Tensor) -> Tensor:
        if kind == "along":
            # A vector-Jacobian product is linear in its weights, and its transpose in them is the Jacobian.
            weights = torch.zeros_like(value, requires_grad=True)
            (pulled,) = _gradients(value, [state], weights, True)
            result = None if pulled is None else _gradients(pulled, [weights], other, True)[0]
        elif kind == "against":
            (result,) = _gradients(value, [state], other, True)
        else:
            result, *gradients = _gradients(value, [state, *self._gathered], other, False)
            self.totals = [
                new if old is None else old if new is None else old + new
                for old, new in zip(self.totals, gradients, strict=True)
            ]
        return torch.zeros_like(state) if result is None else result

    def _control(self, kind: str, channel: int, noise: Any) -> Tensor:
        w, h, area = noise
        if kind == "increment" or kind == "space_time_area":
            return w if kind == "increment" else h
        if kind == "area_column":
            return area[:, :, channel]
        return (
            torch.ones_like(w)
            if kind == "ones"
            else torch.eye(self._channels, dtype=w.dtype, device=w.device)[channel].expand_as(w)
        )
