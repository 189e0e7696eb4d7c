"""Ops in terms of simpler ones, where PyTorch's own table has none that a program can hold."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fusde.torch._refusal import refusal_here


def axes_of(x: Tensor, dim: Any) -> list[int]:
    listed = [dim] if isinstance(dim, int) else dim or range(x.dim())
    return sorted(axis % x.dim() for axis in listed) if x.dim() else []


def _folded(pair: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def fold(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
        axes = axes_of(x, dim)
        for axis in axes:
            while (size := x.shape[axis]) > 1:
                half = size // 2
                rest = x.narrow(axis, 2 * half, size % 2)
                x = torch.cat([pair(x.narrow(axis, 0, half), x.narrow(axis, half, half)), rest], axis)
        return x if keepdim else x.squeeze(axes)

    return fold


def _variance_and_mean(
    x: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> tuple[Tensor, Tensor]:
    axes = axes_of(x, dim)
    mean = x.mean(axes, keepdim=True)
    centred = x - mean
    freedom = math.prod(x.shape[axis] for axis in axes) - (unbiased if correction is None else correction)
    return (centred * centred).sum(axes, keepdim=keepdim) * (1 / freedom), mean if keepdim else mean.squeeze(axes)


def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    variance, mean = _variance_and_mean(x, range(x.dim() - len(shape), x.dim()), correction=0, keepdim=True)
    scale = (variance + eps).rsqrt()
    result = (x - mean) * scale
    result = result if weight is None else result * weight
    return result if bias is None else result + bias, mean, scale


def batch_norm(
    x: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Stands in for torch.nn.functional's, which does not take statistics that are tracked."""
    if training:
        raise refusal_here("batch normalisation mixes different paths of the batch")
    result = (x.movedim(1, -1) - running_mean) * (running_var + eps).rsqrt()
    result = result if weight is None else result * weight
    return (result if bias is None else result + bias).movedim(-1, 1)


def _norm(x: Tensor, order: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(x.abs(), axes_of(x, dim), keepdim)
    if order == 0:
        return (x != 0).to(x.dtype).sum(axes_of(x, dim), keepdim=keepdim)
    return (x * x if order == 2 else x.abs() ** order).sum(axes_of(x, dim), keepdim=keepdim) ** (1 / order)


def _running_sum(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    last = x.movedim(dim, -1)
    return last.unsqueeze(-2).expand(*last.shape, last.shape[-1]).tril().sum(-1).movedim(-1, dim)


def _pseudo_inverse(matrix: Tensor, *_: Any, **__: Any) -> Tensor:
    """Greville's method, which adds a column at a time and copes with any rank."""
    if matrix.shape[-1] > matrix.shape[-2]:
        return _pseudo_inverse(matrix.mT).mT
    inverse = matrix.mT[..., :0, :]
    for count, column in enumerate(matrix.unbind(-1)):
        rest, row = column, torch.zeros_like(column)
        if count > 0:
            shares = torch.zeros_like(inverse[..., 0])
            # The second round takes out what rounding left of the earlier columns.
            for _round in range(2):
                more = (inverse * rest.unsqueeze(-2)).sum(-1)
                shares, rest = shares + more, rest - (matrix[..., :count] * more.unsqueeze(-2)).sum(-1)
            row = (inverse * shares.unsqueeze(-1)).sum(-2) / (1 + (shares * shares).sum(-1, keepdim=True))
        length = (rest * rest).sum(-1, keepdim=True)
        independent = length > 1e-13 * (column * column).sum(-1, keepdim=True)
        row = torch.where(independent, rest / torch.where(independent, length, 1.0), row).unsqueeze(-2)
        inverse = torch.cat([inverse - shares.unsqueeze(-1) * row, row], -2) if count > 0 else row
    return inverse


def _trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Tensor:
    """`axes` are those that each factor lacks, and then those that are summed."""
    every = range(a.dim() + len(axes[0]))
    of_a, of_b, of_c, kept = ([axis for axis in every if axis not in lacking] for lacking in axes[:4])
    return torch.einsum(a, of_a, b, of_b, c, of_c, kept)


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _gru_cell(given: Tensor, hidden: Tensor, state: Tensor, bias: Any = None, hidden_bias: Any = None) -> Any:
    """On a GPU, a cell's gates are one op. Its last result is only for its own backward op."""
    new, old = _biased(given, bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1)
    candidate = (new[2] + (new[0] + old[0]).sigmoid() * old[2]).tanh()
    return candidate + (new[1] + old[1]).sigmoid() * (state - candidate), state.new_empty(0)


def _lstm_cell(given: Tensor, hidden: Tensor, cell: Tensor, bias: Any = None, hidden_bias: Any = None) -> Any:
    admit, keep, candidate, show = (_biased(given, bias) + _biased(hidden, hidden_bias)).chunk(4, 1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return show.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def _with_product(product: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def add(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
        result = product(a, b) if alpha == 1 else alpha * product(a, b)
        return torch.add(result, bias, alpha=beta) if beta else result

    return add


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "addmm": _with_product(torch.mm),
    "addmv": _with_product(torch.mv),
    "baddbmm": _with_product(torch.bmm),
    "mv": lambda a, b: torch.mm(a, b.unsqueeze(1)).squeeze(1),
    "dot": lambda a, b: (a * b).sum(),
    "amax": _folded(torch.maximum),
    "amin": _folded(torch.minimum),
    "prod": _folded(torch.mul),
    "any": _folded(torch.logical_or),
    "all": _folded(torch.logical_and),
    "cumsum": _running_sum,
    "var_mean": _variance_and_mean,
    "var": lambda *args, **kwargs: _variance_and_mean(*args, **kwargs)[0],
    "std": lambda *args, **kwargs: _variance_and_mean(*args, **kwargs)[0].sqrt(),
    "native_layer_norm": _layer_norm,
    "linalg_vector_norm": _norm,
    "norm": _norm,
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_trilinear": _trilinear,
    "linalg_cross": lambda a, b, dim=-1: a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim),
    "_cdist_forward": lambda a, b, order, mode: _norm(a.unsqueeze(-2) - b.unsqueeze(-3), order, -1),
    "linalg_pinv": _pseudo_inverse,
    "fill": lambda x, value: value.to(x.dtype).expand_as(x) if isinstance(value, Tensor) else torch.full_like(x, value),
    "zero": torch.zeros_like,
}
