"""torchsde's solvers, with its signatures and defaults."""

import functools
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fusde.torch import _grid
from fusde.torch._adaptive import Controller, solve_adaptively
from fusde.torch._adjoint import Continuous, Reversible, with_adjoint
from fusde.torch._equation import NOISE_TYPES, SDE_TYPES, Equation
from fusde.torch._noise import Noise
from fusde.torch._solve import Problem, Solved, is_transformed, solve, solve_eagerly

Limits = tuple[float, float, float]  # rtol, atol and dt_min


class BaseSDE(nn.Module):
    """A module with a `noise_type` and an `sde_type`."""

    def __init__(self, noise_type: str, sde_type: str) -> None:
        super().__init__()
        if noise_type not in NOISE_TYPES or sde_type not in SDE_TYPES:
            raise ValueError(
                f"the types must be among {NOISE_TYPES} and {SDE_TYPES}, not {noise_type!r} and {sde_type!r}"
            )
        self.noise_type, self.sde_type = noise_type, sde_type


class SDEIto(BaseSDE):
    def __init__(self, noise_type: str) -> None:
        super().__init__(noise_type, "ito")


class SDEStratonovich(BaseSDE):
    def __init__(self, noise_type: str) -> None:
        super().__init__(noise_type, "stratonovich")


def _number(name: str, value: Any) -> float:
    if type(value) is not float and isinstance(value, Tensor) and value.requires_grad:
        raise ValueError(f"{name} must not require a gradient")
    number = float(value)
    if not number >= 0 or (name == "dt" and number == 0):
        raise ValueError(f"{name} must be positive, not {number}")
    return number


class Integration:
    """One call's arguments, checked."""

    def __init__(
        self,
        sde: Any,
        y0: Tensor,
        ts: Any,
        bm: Any = None,
        method: str | None = None,
        dt: Any = 1e-3,
        adaptive: bool = False,
        rtol: Any = 1e-5,
        atol: Any = 1e-4,
        dt_min: Any = 1e-5,
        options: dict[str, Any] | None = None,
        names: dict[str, str] | None = None,
        logqp: bool = False,
        extra: bool = False,
        extra_solver_state: Sequence[Tensor] | None = None,
        **unused: Any,
    ) -> None:
        if unused:
            warnings.warn(f"unexpected arguments {list(unused)}", stacklevel=4)
        equation = sde if isinstance(sde, Equation) else Equation.of(sde, names)
        if not isinstance(y0, Tensor) or y0.dim() != 2:
            raise ValueError("y0 must be a tensor of the shape [batch, state]")
        if logqp:
            equation, y0 = equation.with_kl(), nn.functional.pad(y0, (0, 1))
        if method is None:
            method = (
                "midpoint" if equation.sde_type != "ito" else "euler" if equation.noise_type == "general" else "srk"
            )
        if method == "milstein" and (options or {}).get("grad_free"):
            method = "milstein_free"
        self.y0, self._logqp, self._wants_extra, self._given = y0, logqp, extra, extra_solver_state or None
        self.dt = _number("dt", dt)
        limits = _number("rtol", rtol), _number("atol", atol), _number("dt_min", dt_min)
        self._limits = limits if adaptive else None
        if adaptive and method == "euler" and equation.noise_type != "additive":
            warnings.warn("with adaptive steps, Euler's method may not converge to the solution", stacklevel=4)

        if isinstance(ts, Tensor):
            like = ts if ts.is_floating_point() else ts.to(torch.get_default_dtype())
        else:
            like = y0.new_empty(0, dtype=torch.promote_types(y0.dtype, torch.float32))
            ts = torch.tensor(ts, dtype=like.dtype, device="cpu")
        self.ts = _grid.listed_times(ts, y0.shape[0])
        self._is_instant = ts.shape[-1] == 1
        if self._is_instant:
            grid = _grid.Grid([0.0], [0], [0])
        elif adaptive and ts.dim() == 2:
            raise ValueError("adaptive steps need times that all paths share")
        else:
            grid = _grid.grid_of(self.ts, lambda row: _grid.fixed_steps(row, row[-1] - row[0] if adaptive else self.dt))
        self.problem = Problem(equation, method, grid, None, like)  # type: ignore[arg-type]
        # As in torchsde, NumPy's generator seeds the default noise.
        self.problem.noise = Noise(
            y0, self.problem.method().levy_area, bm=bm, seed=lambda: int(np.random.random() * 2**53), time_like=like
        )
        if equation.by_products and equation.has_matrix and (bm is None or method in ("reversible_heun", "log_ode")):
            equation.use_matrix(None)
        if equation.by_products and bm is None:
            raise ValueError("the number of channels is unknown: pass `bm`, or define `g` or `f_and_g`")
        if method == "reversible_heun" and equation.by_products:
            equation.use_matrix(self.problem.noise.channels)

    @property
    def is_plain(self) -> bool:
        """Whether it takes fixed steps from a start alone."""
        return self._limits is None and self._given is None and not self._is_instant

    def run(self, y0: Tensor) -> Solved:
        """The states at the output times."""
        if self._is_instant:
            return Solved(y0.unsqueeze(0).clone(), tuple(self._given or ()))
        if self._limits is not None:
            return solve_adaptively(self.problem, y0, self.ts, Controller(self.dt, *self._limits), self._given)
        states, extra = solve(self.problem, y0)[0] if self.is_plain else solve_eagerly(self.problem, y0, self._given)
        return Solved(self.problem.grid.outputs(states), extra)

    def returned(self, states: Tensor, extra: tuple[Tensor, ...]) -> Any:
        results: list[Any] = [states[..., :-1], states[..., -1].diff(dim=0)] if self._logqp else [states]
        if self._wants_extra:
            last = self.problem.time_at(-1)
            results.append((*self.problem.equation.evaluate(last, extra[0]), *extra) if len(extra) == 1 else extra)
        return tuple(results) if len(results) > 1 else results[0]

    def with_adjoint(self, method: str | None, parameters: Sequence[Tensor], limits: Limits | None = None) -> Any:
        """`limits` make the adjoint's steps adaptive."""
        problem = self.problem
        if method is None:
            method = (
                "adjoint_reversible_heun" if problem.solver == "reversible_heun" else _default_adjoint(problem.equation)
            )
        reversible = method == "adjoint_reversible_heun"
        if reversible and problem.solver != "reversible_heun":
            raise ValueError("adjoint_reversible_heun needs the method reversible_heun")
        tracked = torch.is_grad_enabled() and any(x.requires_grad for x in (self.y0, *parameters))
        if not tracked:
            with torch.no_grad():
                return self.returned(*self.run(self.y0))
        if (
            is_transformed()
            or self._is_instant
            or problem.grid.own_steps is not None
            or (reversible and not self.is_plain)
        ):
            return self.returned(*self.run(self.y0))
        if reversible:
            states, probe = with_adjoint(Reversible(problem), self.y0, parameters)
            return self.returned(problem.grid.outputs(states), (probe,))
        problem.method(method)
        continuous = Continuous(
            problem, method, _grid.steps_back(tuple(self.ts), self.dt), self.run, limits and (self.dt, *limits)
        )
        (states,) = with_adjoint(continuous, self.y0, parameters)
        return self.returned(states, continuous.extra)


def _default_adjoint(equation: Equation) -> str:
    return "midpoint" if equation.sde_type != "ito" else "milstein" if equation.noise_type == "diagonal" else "euler"


def uncompiled(function: Any) -> Any:
    """torch.compile leaves the function alone. The compiler is slow to import, so that waits until it is at work."""
    disabled: list[Any] = []

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not disabled and "torch._dynamo" in sys.modules:
            disabled.append(torch.compiler.disable(function))
        return (disabled[0] if disabled else function)(*args, **kwargs)

    return call


@uncompiled
def sdeint(
    sde: Any,
    y0: Tensor,
    ts: Any,
    bm: Any = None,
    method: str | None = None,
    dt: Any = 1e-3,
    adaptive: bool = False,
    rtol: Any = 1e-5,
    atol: Any = 1e-4,
    dt_min: Any = 1e-5,
    options: dict[str, Any] | None = None,
    names: dict[str, str] | None = None,
    logqp: bool = False,
    extra: bool = False,
    extra_solver_state: Sequence[Tensor] | None = None,
    **unused_kwargs: Any,
) -> Any:
    """`torchsde.sdeint`: the solution as [times, batch, state], then any KL terms and any extra state.

    `ts` may also be [batch, times], for each path's own. The fields then see `t` as [batch, 1].
    """
    call = Integration(
        sde,
        y0,
        ts,
        bm,
        method,
        dt,
        adaptive,
        rtol,
        atol,
        dt_min,
        options,
        names,
        logqp,
        extra,
        extra_solver_state,
        **unused_kwargs,
    )
    return call.returned(*call.run(call.y0))


@uncompiled
def sdeint_adjoint(
    sde: Any,
    y0: Tensor,
    ts: Any,
    bm: Any = None,
    method: str | None = None,
    adjoint_method: str | None = None,
    dt: Any = 1e-3,
    adaptive: bool = False,
    adjoint_adaptive: bool = False,
    rtol: Any = 1e-5,
    adjoint_rtol: Any = 1e-5,
    atol: Any = 1e-4,
    adjoint_atol: Any = 1e-4,
    dt_min: Any = 1e-5,
    options: dict[str, Any] | None = None,
    adjoint_options: dict[str, Any] | None = None,
    adjoint_params: Iterable[Tensor] | None = None,
    names: dict[str, str] | None = None,
    logqp: bool = False,
    extra: bool = False,
    extra_solver_state: Sequence[Tensor] | None = None,
    **unused_kwargs: Any,
) -> Any:
    """`torchsde.sdeint_adjoint`: as `sdeint`, with gradients in `y0` and `adjoint_params` that take little memory."""
    if adjoint_params is None and not isinstance(sde, nn.Module):
        raise ValueError("sde must be an nn.Module, or `adjoint_params` must be given; they may be ()")
    call = Integration(
        sde,
        y0,
        ts,
        bm,
        method,
        dt,
        adaptive,
        rtol,
        atol,
        dt_min,
        options,
        names,
        logqp,
        extra,
        extra_solver_state,
        **unused_kwargs,
    )
    limits = (_number("adjoint_rtol", adjoint_rtol), _number("adjoint_atol", adjoint_atol), float(dt_min))
    parameters = list(sde.parameters() if adjoint_params is None else adjoint_params)
    return call.with_adjoint(adjoint_method, parameters, limits if adjoint_adaptive else None)
