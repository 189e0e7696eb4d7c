"""Conditions Brownian increments on the whole interval's W, H or both.

On [0, 1], Brownian motion is s W + 6 s (1 - s) H plus a remainder that is independent of W and H. Swapping the
drawn W and H for the given ones therefore samples the conditional law exactly.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fusde.torch._device import moved

Increments = tuple[Tensor, Tensor | None, Tensor | None]


def _wedge(h: Tensor, w: Tensor) -> Tensor:
    product = h.unsqueeze(-1) * w.unsqueeze(-2)
    return product - product.transpose(-1, -2)


def _foster_variance(h: Tensor, length: Any) -> Tensor:
    """Of the area given W and H, up to a factor that depends only on the length."""
    # The floor keeps an empty step from giving 0 / 0.
    half = (h.square() + length / 8).clamp_min(1e-30)
    return half.unsqueeze(-1) + half.unsqueeze(-2)


@dataclass(frozen=True)
class Bridge:
    """W and H are each None or a pair, the drawn as [paths, 1, channels] and the given."""

    t0: float
    t1: float
    w: tuple[Tensor, Tensor] | None
    h: tuple[Tensor, Tensor] | None
    foster: bool

    def condition(self, free: Increments, begin: Any, end: Any) -> Increments:
        """`free` is [paths, steps, ...]. The times are two floats, or float64 tensors of [steps, 1]."""
        w, h, area = free

        def swapped(value: Tensor, weight: Any, pair: tuple[Tensor, Tensor]) -> Tensor:
            drawn, given = pair
            weight = like_w(weight)
            # In this order, the whole interval gives back exactly what was given.
            return value - weight * drawn + weight * given.to(drawn.dtype).reshape(drawn.shape)

        def like_w(number: Any) -> Any:
            return moved(number, free[0].device, free[0].dtype) if isinstance(number, Tensor) else number

        span = self.t1 - self.t0
        share = (end - begin) / span
        if self.w is not None:
            w = swapped(w, share, self.w)
        if self.h is not None:
            w = swapped(w, 6 * share * ((self.t1 - end) - (begin - self.t0)) / span, self.h)
            h = None if h is None else swapped(h, share * share, self.h)
        if area is not None and h is not None and free[1] is not None:
            rest = area - _wedge(free[1], free[0])
            if self.foster and self.h is not None:
                length = like_w(end - begin)
                rest = rest * torch.sqrt(_foster_variance(h, length) / _foster_variance(free[1], length))
            area = _wedge(h, w) + rest
        return w, h, area
