"""One solve, by the fused kernels if its fields can be traced, and otherwise on PyTorch's ops."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusde import _core
from fusde.torch import _autograd
from fusde.torch._device import FIRST_GPU, uploaded
from fusde.torch._eager import EVALUATION, PROBE, STATE, TRAVEL, Stepper
from fusde.torch._equation import Equation
from fusde.torch._grid import Grid
from fusde.torch._noise import Noise
from fusde.torch._refusal import Unfusable
from fusde.torch._tables import SHARED_MEMORY, Memory, Traced, trace_fields
from fusde.torch._tracer import Fields

method_of = functools.cache(_core.Method)
step_program = functools.cache(_core.step_program)


@dataclass
class Problem:
    equation: Equation
    solver: str
    grid: Grid
    noise: Noise
    time_like: Tensor
    """Has the dtype and the device of the times that the fields see."""
    gradients: str = "backpropagation"
    checks: bool = False
    """Whether it keeps fusde's conventions: states that are not finite raise, as does an unstable reversible Heun."""
    last_only: bool = False
    inset: bool = False
    memory_budget: int | None = None

    def method(self, solver: str | None = None) -> _core.Method:
        return method_of(solver or self.solver, self.equation.noise_type, self.equation.sde_type, self.gradients)

    def time_at(self, step: int) -> Tensor:
        """As the fields see it."""
        seen = self.grid.seen(np.array([self.grid.steps[step]]), torch.float64)
        return uploaded(seen[0], self.time_like.device, self.time_like.dtype)

    def program(self, adjoint_solver: str | None = None) -> _core.StepProgram:
        channels = self.noise.channels
        return step_program(
            self.method(adjoint_solver),
            1 if channels is None else channels,
            self.checks,
            adjoint_solver is not None,
            self.inset,
        )


class Solved(NamedTuple):
    states: Tensor
    """[kept, batch, state] at the grid's kept steps, or at its last."""
    extra: tuple[Tensor, ...]
    """For reversible Heun: the last probe, after the drift and the diffusion there if they are known."""


def is_transformed() -> bool:
    return (
        torch._C._functorch.peek_interpreter_stack() is not None
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._get_tracing_state() is not None
    )


def trace(
    problem: Problem, y0: Tensor, programs: Sequence[_core.StepProgram], memory: Memory = SHARED_MEMORY
) -> tuple[Traced, list[float]]:
    """The fields at the programs' stage times, and those times. Raises Unfusable."""
    if is_transformed():
        raise Unfusable("it runs under forward-mode differentiation or another transform")
    if torch._C._is_any_autocast_enabled():
        raise Unfusable("it runs under autocast")
    if type(y0) not in (Tensor, torch.nn.Parameter):
        raise Unfusable("the start is not a plain tensor")
    equation, noise = problem.equation, problem.noise
    with torch._C.DisableTorchFunction():
        if y0.dtype != torch.float32:
            raise Unfusable(f"the state is {y0.dtype}, and the kernels compute in float32")
        if y0.numel() == 0:
            raise Unfusable("the start is empty")
        if not (y0.is_cpu or (_core.HAS_CUDA and y0.device == FIRST_GPU)):
            raise Unfusable(f"this build of fusde has no kernels for {y0.device}")
        times, seen = problem.grid.stage_times(programs, problem.time_like)
        fields = Fields(
            equation.with_product if equation.by_products else equation.evaluate,
            functools.partial(equation.checked, y0),
            equation.owner,
            [y0, y0.new_zeros(len(y0), noise.channels)] if equation.by_products else [y0],
        )
    # These solvers differentiate the diffusion, whatever the caller does.
    with torch.set_grad_enabled(torch.is_grad_enabled() or problem.solver in ("milstein", "log_ode")):
        traced = trace_fields(fields, seen, memory)
    noise.settle((noise.channels or 0) if equation.by_products else traced.channels, problem.grid.steps)
    return traced, times


def solve_fused(problem: Problem, y0: Tensor, memory: Memory = SHARED_MEMORY) -> Solved:
    """Raises Unfusable."""
    grid = problem.grid
    adjoints = [problem.program(problem.method().adjoint_solver)] if problem.gradients == "adjoint" else []
    traced, times = trace(problem, y0, [problem.program(), *adjoints], memory)
    motion, increments = problem.noise.for_kernel(grid)
    own = [] if grid.own_steps is None else [np.unique(row).tolist() for row in grid.own_steps]
    request = _core.SolveRequest(
        problem.method(), traced.branches, times, traced.branch_at, problem.inset, grid.steps, grid.kept_times, motion
    )
    options = own, problem.last_only, problem.checks, problem.memory_budget
    states, probe = _autograd.run(lambda *given: request.solve(*options, *given), [y0, *increments, *traced.tensors])
    return Solved(states.unsqueeze(0) if problem.last_only else states, () if probe is None else (probe,))


def first_evaluation(problem: Problem, y0: Tensor) -> None:
    """Checks the fields' shapes, and learns the number of channels."""
    equation, grid = problem.equation, problem.grid
    time = problem.time_at(0)
    if equation.by_products:
        equation.checked(y0, *equation.with_product(time, y0, y0.new_zeros(len(y0), problem.noise.channels)))
        return problem.noise.settle(problem.noise.channels or 0, grid.steps)
    diffusion = equation.checked(y0, *equation.evaluate(time, y0))[1]
    problem.noise.settle(0 if diffusion is None else diffusion.shape[-1], grid.steps)


def steps_of(
    problem: Problem, fractions: Sequence[float], backwards: bool = False
) -> Iterator[tuple[int, Any, Any, Any]]:
    """For each step: its number, its stages' times, its length and its noise. Backwards, stages count from its end."""
    grid, like = problem.grid, problem.time_like
    ends = np.array(grid.steps)
    starts, stops = (ends[1:, None], ends[:-1, None]) if backwards else (ends[:-1, None], ends[1:, None])
    shares = np.array(fractions)
    stages = np.where(shares == 1, stops, starts + shares * (stops - starts))
    times = uploaded(grid.seen(stages.ravel(), like.dtype, problem.inset), like.device, like.dtype)
    times = times.view(*stages.shape, *times.shape[1:])
    lengths = (
        np.diff(ends).tolist()
        if grid.own_steps is None
        else uploaded(np.diff(grid.own_steps).T, problem.noise.device, like.dtype).unsqueeze(2)
    )
    order = range(len(stages))
    for step, noise in zip(
        reversed(order) if backwards else order, problem.noise.one_by_one(grid, backwards), strict=True
    ):
        yield step, times[step], lengths[step], noise


def extra_of(slots: list[Any]) -> tuple[Tensor, ...]:
    return () if slots[EVALUATION] is None else (slots[EVALUATION].drift, slots[EVALUATION].diffusion, slots[PROBE])


def _check(y0: Tensor, slots: list[Any]) -> None:
    state = slots[STATE].detach()
    if not state.isfinite().all():
        raise _core.NumericalError(f"the state of path {(~state.isfinite()).any(1).int().argmax()} is not finite")
    if slots[EVALUATION] is not None:
        sizes = torch.stack([y0.detach().square().sum(1), state.square().sum(1), slots[TRAVEL].sum(1)]).amax(0)
        if ((state - slots[PROBE].detach()).square().sum(1) > _core.REVERSIBLE_TOLERANCE**2 * sizes).any():
            raise _core.NumericalError("reversible Heun is unstable here; take smaller steps, or use midpoint or heun")


def solve_eagerly(problem: Problem, y0: Tensor, extra: Sequence[Tensor] | None = None) -> Solved:
    first_evaluation(problem, y0)
    stepper = Stepper(problem.equation, problem.program(), problem.noise.channels or 0)
    kept = {len(problem.grid.steps) - 1} if problem.last_only else set(problem.grid.kept)
    states, slots = [y0] if 0 in kept else [], None
    for step, times, length, noise in steps_of(problem, stepper.fractions):
        slots = stepper.step(slots or stepper.begin(times[0], y0, extra), times, length, noise)
        if step + 1 in kept:
            states.append(slots[STATE])
    assert slots is not None
    if problem.checks and not is_transformed():
        _check(y0, slots)
    return Solved(torch.stack(states), extra_of(slots))


def solve(problem: Problem, y0: Tensor) -> tuple[Solved, str]:
    """Also gives the route."""
    try:
        return solve_fused(problem, y0), "fused"
    except Unfusable:
        pass
    return solve_eagerly(problem, y0), "unfused"
