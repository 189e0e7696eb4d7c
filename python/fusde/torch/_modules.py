"""Modules that solve with fusde's own conventions."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from fusde.torch import _grid
from fusde.torch._adjoint import Continuous, Reversible, with_adjoint
from fusde.torch._equation import Equation
from fusde.torch._noise import Noise
from fusde.torch._refusal import Unfusable
from fusde.torch._sdeint import uncompiled
from fusde.torch._solve import Problem, Solved, is_transformed, method_of, solve_eagerly, solve_fused

Times: TypeAlias = Tensor | Sequence[float]


class LipSwish(nn.Module):
    """SiLU, scaled to a Lipschitz constant of 1."""

    def forward(self, x: Tensor) -> Tensor:
        return 0.909 * nn.functional.silu(x)


def _as_field(name: str, network: nn.Module, state: int, condition: Tensor | None) -> Any:
    """A function of (t, y). The size of the network's first linear layer says what it takes."""
    extra = 0 if condition is None else condition.shape[-1]
    choices = {
        state: (False, False),
        1 + state: (True, False),
        state + extra: (False, True),
        1 + state + extra: (True, True),
    }
    size = next((layer.in_features for layer in network.modules() if isinstance(layer, nn.Linear)), 1 + state + extra)
    if size not in choices:
        raise ValueError(
            f"{name} takes {size} inputs, and [t, state, condition] is 1 + {state} + {extra}, "
            "of which t and the condition may be left out"
        )
    timed, conditioned = choices[size]

    def field(t: Tensor, y: Tensor) -> Tensor:
        parts = ([t.expand(len(y), 1)] if timed else []) + [y] + ([condition] if conditioned and extra else [])
        return network(torch.cat(parts, 1) if len(parts) > 1 else y)

    return field


class _Fields(nn.Module):
    drift: nn.Module | None
    diffusion: nn.Module
    route: str | None
    """'fused' or 'unfused': how the last solve ran."""

    def __init__(self, drift: nn.Module | None, diffusion: nn.Module, method: tuple[str, str, str, str]) -> None:
        super().__init__()
        # Only the names are kept, so that a module can be copied and pickled.
        method_of(*method)
        self.drift, self.diffusion, self._method, self.route = drift, diffusion, method, None

    def _equation(self, state: int, condition: Tensor | None, prior: nn.Module | None = None) -> Equation:
        _, noise_type, sde_type, _ = self._method
        flat = _as_field("the diffusion", self.diffusion, state, condition)
        return Equation(
            self,
            noise_type,
            sde_type,
            f=(lambda t, y: torch.zeros_like(y))
            if self.drift is None
            else _as_field("the drift", self.drift, state, condition),
            g=flat if noise_type == "diagonal" else lambda t, y: flat(t, y).reshape(len(y), state, -1),
            h=None if prior is None else _as_field("the prior drift", prior, state, condition),
        )

    def _solve(
        self,
        equation: Equation,
        y0: Tensor,
        grid: _grid.Grid,
        noise: Noise,
        last_only: bool,
        tracked: Sequence[Tensor | None],
    ) -> Tensor:
        solver, _, _, gradients = self._method
        like = y0.new_empty(0, dtype=torch.promote_types(y0.dtype, torch.float32))
        problem = Problem(equation, solver, grid, noise, like, gradients, checks=True, last_only=last_only)
        try:
            states, route = solve_fused(problem, y0).states, "fused"
        except Unfusable:
            states, route = None, "unfused"
        if states is None:
            states = _unfused(problem, y0, [*self.parameters(), *(x for x in tracked if x is not None)])
        # nn.Module's own way of setting an attribute is slow.
        self.__dict__["route"] = route
        return states[-1] if last_only else grid.outputs(states)


def _unfused(problem: Problem, y0: Tensor, parameters: list[Tensor]) -> Tensor:
    if problem.gradients == "backpropagation" or problem.grid.own_steps is not None or is_transformed():
        return solve_eagerly(problem, y0).states
    if problem.gradients == "reversible":
        return with_adjoint(Reversible(problem), y0, parameters)[0]
    problem.last_only = False

    def run(start: Tensor) -> Solved:
        return solve_eagerly(problem, start)

    return with_adjoint(Continuous(problem, problem.method().adjoint_solver, problem.grid, run), y0, parameters)[0]


def _grid_for(y0: Tensor, ts: Times, dt: float | None) -> _grid.Grid:
    if y0.dim() != 2:
        raise ValueError(f"the start must be [batch, state], not {list(y0.shape)}")
    return _grid.grid_of(_grid.listed_times(ts, len(y0)), lambda row: _grid.steps_to_each(row, dt))


class NeuralSDE(_Fields):
    """dy = drift dt + diffusion dW, with derivatives of any order.

    The fields are any modules, which stay the caller's to train. Each takes [t, y, condition], or that without the
    time, the condition or both. For general noise the diffusion gives a flattened [state, channels] matrix. `method`,
    `noise_type` and `sde_type` have torchsde's values. `gradients` is 'backpropagation', or for constant memory
    'reversible' or 'adjoint'.
    """

    def __init__(
        self,
        drift: nn.Module | None,
        diffusion: nn.Module,
        *,
        method: str = "midpoint",
        noise_type: str = "general",
        sde_type: str = "stratonovich",
        gradients: str = "backpropagation",
        prior_drift: nn.Module | None = None,
    ) -> None:
        super().__init__(drift, diffusion, (method, noise_type, sde_type, gradients))
        self.prior_drift = prior_drift

    @uncompiled
    def forward(
        self,
        y0: Tensor,
        ts: Times,
        *,
        bm: Any = None,
        dt: float | None = None,
        condition: Tensor | None = None,
        logqp: bool = False,
        last_only: bool = False,
    ) -> Any:
        """[times, batch, state], and with `logqp` also [times - 1, batch]. `last_only` gives [batch, state].

        There is one step to each time, or with `dt` the fewest equal ones that are no longer. `bm` is any function of
        two times; without one, the noise follows `torch.manual_seed`. `ts` may be [batch, times].
        """
        if logqp and (self.prior_drift is None or last_only):
            raise ValueError("logqp needs a prior_drift, and every time's state")
        grid = _grid_for(y0, ts, dt)
        equation = self._equation(y0.shape[1], condition, self.prior_drift if logqp else None)
        noise = Noise(
            y0,
            method_of(*self._method).levy_area,
            bm=bm,
            seed=lambda: int(torch.randint(2**63 - 1, (), device="cpu")),
            idle_channel=logqp and equation.noise_type == "diagonal",
        )
        if not logqp:
            return self._solve(equation, y0, grid, noise, last_only, [condition])
        both = self._solve(equation.with_kl(), nn.functional.pad(y0, (0, 1)), grid, noise, False, [condition])
        return both[..., :-1], both[..., -1].diff(dim=0)


class NeuralCDE(_Fields):
    """dh = drift dt + diffusion dX, along a piecewise linear path X. The fields are as for `NeuralSDE`.

    The drift may be None.
    """

    def __init__(
        self,
        drift: nn.Module | None,
        diffusion: nn.Module,
        *,
        method: str = "midpoint",
        gradients: str = "backpropagation",
    ) -> None:
        # Along a path the two calculi agree.
        super().__init__(
            drift, diffusion, (method, "general", "ito" if method == "euler" else "stratonovich", gradients)
        )

    @uncompiled
    def forward(
        self,
        h0: Tensor,
        path: Tensor,
        ts: Times,
        *,
        dt: float | None = None,
        condition: Tensor | None = None,
        last_only: bool = False,
    ) -> Tensor:
        """`path` is [batch, times, channels]. Gives [times, batch, state], or with `last_only` [batch, state]."""
        grid = _grid_for(h0, ts, dt)
        increments = grid.shared_out(path)
        noise = Noise(h0, "none", increments=increments)
        return self._solve(self._equation(h0.shape[1], condition), h0, grid, noise, last_only, [condition, increments])
