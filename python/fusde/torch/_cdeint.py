"""torchcde's solver."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from fusde.torch import _grid
from fusde.torch._equation import Equation
from fusde.torch._noise import Noise
from fusde.torch._sdeint import Integration, uncompiled
from fusde.torch._solve import Problem, solve

# torchdiffeq's names for fixed steps. Any other method is replaced by rk4 from knot to knot.
_FIXED = {"euler": "euler", "midpoint": "midpoint", "heun2": "heun", "rk4": "rk4"}
_MOST_PARTS = 256


class _Flattened:
    """dz = func(t, z) dX as an ordinary equation on [batch, state], whatever the batch axes and however many parts."""

    def __init__(self, path: Any, func: Any, z0: Any) -> None:
        self._path, self._func, self._is_tensor = path, func, isinstance(z0, Tensor)
        parts = [z0] if self._is_tensor else list(z0)
        self.batch, self._sizes = parts[0].shape[:-1], [part.shape[-1] for part in parts]
        self.start = (z0 if self._is_tensor else torch.cat(parts, -1)).reshape(-1, sum(self._sizes))
        self._is_flat, self._by_product = len(self.batch) == 1, hasattr(func, "prod")

    def split(self, z: Tensor) -> Any:
        return z if self._is_tensor else z.split(self._sizes, -1)

    def __call__(self, t: Tensor, y: Tensor) -> Tensor:
        z, slope = self.split(y if self._is_flat else y.view(*self.batch, -1)), self._path.derivative(t)
        if self._by_product:
            change = self._func.prod(t, z, slope)
        elif self._is_tensor:
            change = _product(self._func(t, z), slope)
        else:
            change = [_product(*pair) for pair in zip(self._func(t, z), slope, strict=True)]
        change = change if self._is_tensor else torch.cat(list(change), -1)
        return change if self._is_flat else change.reshape(y.shape)


def _product(field: Tensor, slope: Tensor) -> Tensor:
    if field.shape[:-2] != slope.shape[:-1] or field.shape[-1] != slope.shape[-1]:
        raise ValueError(f"func gave the shape {list(field.shape)}, which does not fit the path's {list(slope.shape)}")
    return (field @ slope.unsqueeze(-1)).squeeze(-1)


def _by_runge_kutta(
    equation: Equation,
    y0: Tensor,
    path: Any,
    t: Tensor,
    method: Any = None,
    options: Any = None,
    rtol: Any = None,
    atol: Any = None,
    **others: Any,
) -> Tensor:
    if unknown := [name for name in others if not name.startswith("adjoint_")]:
        warnings.warn(f"unexpected arguments {unknown}", stacklevel=4)
    options, ts = options or {}, tuple(_grid.listed_times(t, 0))

    def run(solver: str, grid: _grid.Grid, inset: bool) -> Tensor:
        problem = Problem(equation, solver, grid, Noise(y0, "none"), y0, inset=inset)
        return grid.outputs(solve(problem, y0)[0].states)

    if len(ts) == 1:
        return y0.unsqueeze(0)
    if method in _FIXED:
        if "grid_constructor" in options:
            grid = _grid.placed(options["grid_constructor"](equation.f, y0, t.to(y0.device)).double().cpu().numpy(), ts)
        else:
            grid = (
                _grid.fixed_steps(ts, float(options["step_size"]))
                if options.get("step_size")
                else _grid.steps_to_each(ts, None)
            )
        return run(_FIXED[method], grid, bool(options.get("perturb")))
    knots = options.get("jump_t", getattr(path, "grid_points", None))
    longest = options.get("step_size", options.get("max_step"))

    def in_parts(parts: int) -> Tensor:
        listed = () if knots is None else tuple(torch.as_tensor(knots, device="cpu").tolist())
        return run("rk4", _grid.steps_to_each(ts, longest and float(longest), listed, parts), True)

    if method is None and rtol is None and atol is None and knots is not None:
        return in_parts(1)
    # For a tolerance, it halves the steps until that changes the solution little. The error falls 16-fold each time.
    with torch.no_grad():
        parts, coarse = 2, in_parts(1)
        while parts < _MOST_PARTS:
            fine = in_parts(parts)
            scale = (1e-6 if atol is None else atol) + (1e-4 if rtol is None else rtol) * fine.abs()
            if not ((fine - coarse) / scale).square().mean().sqrt() > 15:
                break
            parts, coarse = 2 * parts, fine
        else:
            warnings.warn(f"{_MOST_PARTS} steps between knots may not meet the tolerances", stacklevel=4)
    return in_parts(parts)


@uncompiled
def cdeint(
    X: Any, func: Any, z0: Any, t: Any, adjoint: bool = True, backend: str = "torchdiffeq", **kwargs: Any
) -> Any:
    """`torchcde.cdeint`: solves dz = func(t, z) dX, and gives [..., times, state].

    By default it takes one step of the fourth-order Runge-Kutta method from each knot to the next. Its gradients are
    then exact, so `adjoint` has no effect. With `backend="torchsde"` it takes `sdeint_adjoint`'s arguments.
    """
    if not hasattr(X, "derivative"):
        raise ValueError("X must have a method `derivative`")
    field = _Flattened(X, func, z0)
    if backend == "torchdiffeq":
        t = t if isinstance(t, Tensor) else torch.tensor(t, dtype=field.start.dtype, device="cpu")
        states = _by_runge_kutta(Equation(func, "additive", "stratonovich", f=field), field.start, X, t, **kwargs)
    elif backend == "torchsde":
        equation = Equation(func, "additive", getattr(func, "sde_type", "stratonovich"), f=field)
        of_adjoint = {name: kwargs.pop(name) for name in list(kwargs) if name.startswith("adjoint_")}
        kwargs = {"atol": 1e-6, "rtol": 1e-4} | kwargs
        call = Integration(equation, field.start, t, **kwargs)
        parameters = of_adjoint.get("adjoint_params")
        if parameters is None:
            parameters = [x for part in (X, func) if isinstance(part, nn.Module) for x in part.parameters()]
        states = (
            call.with_adjoint(of_adjoint.get("adjoint_method"), list(parameters))
            if adjoint
            else call.run(call.y0).states
        )
    else:
        raise ValueError(f"the backend must be 'torchdiffeq' or 'torchsde', not {backend!r}")
    return field.split(states.transpose(0, 1).unflatten(0, field.batch) if field.batch else states[:, 0])
