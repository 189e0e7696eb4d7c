"""Gradients in little memory, in the start and in chosen parameters alone."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fusde import _core
from fusde.torch import _autograd
from fusde.torch._adaptive import adjoint_steps
from fusde.torch._batched import entry_by_entry
from fusde.torch._eager import ADJOINT, STATE, Stepper
from fusde.torch._grid import Grid
from fusde.torch._refusal import Unfusable
from fusde.torch._solve import Problem, Solved, extra_of, solve, solve_eagerly, solve_fused, steps_of, trace

Gradients = Sequence[Tensor | None]


def _pulled_back(
    outputs: Sequence[Any], cotangents: Sequence[Any], inputs: Sequence[Tensor], again: bool = False
) -> Gradients:
    pairs = [
        (x, u) for x, u in zip(outputs, cotangents, strict=True) if u is not None and x is not None and x.requires_grad
    ]
    if not pairs or not inputs:
        return [None] * len(inputs)
    values, weights = zip(*pairs, strict=True)
    return torch.autograd.grad(values, inputs, weights, retain_graph=True, create_graph=again, allow_unused=True)


class _Adjoint(torch.autograd.Function):
    """`method.forward(y0)` gives the outputs, and `method.backward` their gradients in `y0` and the parameters."""

    @staticmethod
    def forward(ctx: Any, method: Any, y0: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
        outputs = tuple(x.detach() for x in method.forward(y0.detach()))
        ctx.method, ctx.parameters = method, parameters
        ctx.save_for_backward(y0, *outputs, *parameters)
        return outputs

    @staticmethod
    @entry_by_entry
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Any, ...]:
        y0, *outputs = ctx.saved_tensors[: 1 + len(cotangents)]
        if not torch.is_grad_enabled():
            return None, *ctx.method.backward([x.detach() for x in outputs], cotangents, ctx.parameters)
        # A gradient that is to be differentiated comes from the whole solve. What reaches the parameters by way of the
        # start is the caller's to add.
        start = y0.view_as(y0) if y0.requires_grad else y0.detach().requires_grad_().view_as(y0)
        gate = start.grad_fn.register_hook(lambda *_: (torch.zeros_like(y0),))
        gradients = _pulled_back(ctx.method.whole(start), cotangents, [start, *ctx.parameters], True)
        gate.remove()
        return None, *gradients


class Continuous:
    """Solves the adjoint equation backwards over `grid`, and starts afresh from the state at each of its kept steps."""

    def __init__(
        self,
        problem: Problem,
        solver: str,
        grid: Grid,
        run: Callable[[Tensor], Solved],
        adaptive: Sequence[float] | None = None,
    ) -> None:
        """`adaptive` has a Controller's arguments."""
        self._adaptive = adaptive
        self._problem, self._solver, self._run = dataclasses.replace(problem, grid=grid), solver, run
        self.extra: tuple[Tensor, ...] = ()

    def forward(self, y0: Tensor) -> list[Tensor]:
        states, self.extra = self._run(y0)
        self._problem.program(self._solver)
        return [states]

    def whole(self, y0: Tensor) -> list[Tensor]:
        return [self._run(y0).states]

    def backward(
        self, outputs: Sequence[Tensor], cotangents: Sequence[Tensor], parameters: Sequence[Tensor]
    ) -> Gradients:
        problem, states, cotangent = self._problem, outputs[0], cotangents[0]
        if self._adaptive is not None:
            problem = dataclasses.replace(
                problem, grid=adjoint_steps(problem, self._solver, states, cotangent, self._adaptive)
            )
        try:
            return self._fused(problem, states, cotangent, parameters)
        except Unfusable:
            pass
        stepper = Stepper(problem.equation, problem.program(self._solver), problem.noise.channels or 0, parameters)
        points = {step: point for point, step in enumerate(problem.grid.kept)}
        slots: list[Any] = [states[-1], cotangent[-1]]
        with torch.enable_grad():
            for step, times, length, noise in steps_of(problem, stepper.fractions, backwards=True):
                slots = stepper.step(slots, times, length, noise)
                if step in points:
                    slots = [states[points[step]], slots[ADJOINT] + cotangent[points[step]]]
        return slots[ADJOINT], *stepper.totals

    def _fused(self, problem: Problem, states: Tensor, cotangent: Tensor, parameters: Sequence[Tensor]) -> Gradients:
        grid = problem.grid
        with torch.enable_grad():
            traced, times = trace(problem, states[0], [problem.program(self._solver)])
            motion, increments = problem.noise.for_kernel(grid)
        inputs = [*increments, *traced.tensors]
        request = _core.SolveRequest(
            problem.method(self._solver),
            traced.branches,
            times,
            traced.branch_at,
            problem.inset,
            grid.steps,
            grid.kept_times,
            motion,
        )
        tracked = [False, *(x is not None and x.requires_grad for x in inputs), False]
        of_start, *gradients = _autograd.run_once(request.solve_adjoint, [states, *inputs, cotangent], tracked)
        return of_start, *_pulled_back(inputs, gradients, parameters)


class Reversible:
    """The exact gradient of reversible Heun: from checkpoints if it is fused, and otherwise by undoing each step."""

    _MEMORY_BUDGET = 256 << 20

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._graph: tuple[Tensor, list[Tensor]] | None = None

    def forward(self, y0: Tensor) -> list[Tensor]:
        problem = self._problem
        try:
            with torch.enable_grad():
                start = y0.detach().requires_grad_()
                states, extra = solve_fused(dataclasses.replace(problem, memory_budget=self._MEMORY_BUDGET), start)
            self._graph = start, [states, extra[-1]]
        except Unfusable:
            states, extra = solve_eagerly(problem, y0)
        return [states, extra[-1]]

    def whole(self, y0: Tensor) -> list[Tensor]:
        states, extra = solve(self._problem, y0)[0]
        return [states, extra[-1]]

    def backward(
        self, outputs: Sequence[Tensor], cotangents: Sequence[Tensor], parameters: Sequence[Tensor]
    ) -> Gradients:
        if self._graph is not None:
            return _pulled_back(self._graph[1], cotangents, [self._graph[0], *parameters])
        problem, (states, probe), (cotangent, of_probe) = self._problem, outputs, cotangents
        stepper = Stepper(problem.equation, problem.program(), problem.noise.channels or 0)
        kept = problem.grid.kept[-len(states) :]
        points = {step: point for point, step in enumerate(kept)}
        totals: list[Any] = [None] * len(parameters)

        def pull_back(values: Sequence[Any], weights: Sequence[Any], leaves: Sequence[Any]) -> list[Any]:
            nonlocal totals
            given = [x for x in leaves if x is not None]
            gradients = list(_pulled_back(values, weights, [*given, *parameters]))
            totals = [
                b if a is None else a if b is None else a + b
                for a, b in zip(totals, gradients[len(given) :], strict=True)
            ]
            return [None if x is None else gradients.pop(0) for x in leaves]

        # For the state, the drift, the diffusion and the probe.
        adjoints: list[Any] = [cotangent[-1], None, None, of_probe]
        slots = None
        with torch.enable_grad():
            for step, times, length, (w, _, _) in steps_of(problem, stepper.fractions, backwards=True):
                with torch.no_grad():
                    slots = slots or stepper.begin(
                        times[0], states[-1], (*problem.equation.evaluate(times[0], probe), probe)
                    )
                    slots = stepper.step(slots, times, -length, (None if w is None else -w, None, None))  # type: ignore[arg-type]
                leaves = [None if x is None else x.detach().requires_grad_() for x in (slots[STATE], *extra_of(slots))]
                again = stepper.step(
                    stepper.begin(times[1], leaves[0], leaves[1:]), times.flip(0), length, (w, None, None)
                )
                adjoints = pull_back([again[STATE], *extra_of(again)], adjoints, leaves)
                if step in points:
                    adjoints[0] = adjoints[0] + cotangent[points[step]]
            start = leaves[0]
            first = [start, *extra_of(stepper.begin(times[1], start))]
            return *pull_back(first, adjoints, [start]), *totals


def with_adjoint(method: Continuous | Reversible, y0: Tensor, parameters: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return _Adjoint.apply(method, y0, *{id(x): x for x in parameters if x.requires_grad}.values())
