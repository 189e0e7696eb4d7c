"""What drives a solve, in the form that each route needs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from fusde import _core
from fusde.torch._bridge import Increments
from fusde.torch._brownian import BrownianInterval, BrownianPath
from fusde.torch._device import moved, stream_of, uploaded
from fusde.torch._grid import Grid

_MOST_AT_ONCE = 1 << 18
_OWN_CALLS = (BrownianInterval.__call__, BrownianPath.__call__)


class Noise:
    """The increments W, the space-time areas H and the full areas A over the steps of a grid.

    They come from `bm`, which is any function of two times, from given `increments`, or from `seed`.
    """

    def __init__(
        self,
        like: Tensor,
        needs: str,
        *,
        bm: Any = None,
        increments: Tensor | None = None,
        seed: Callable[[], int] | None = None,
        time_like: Tensor | None = None,
        idle_channel: bool = False,
    ) -> None:
        """`bm` is given its times as tensors like `time_like`, or without that as numbers. An idle channel is
        one more of zeros, which the source does not have.
        """
        self._like, self._needs, self._bm, self._time_like = like.detach(), needs, bm, time_like
        self.device = like.device
        self.increments, self._idle = increments, int(idle_channel)
        self._seed = None if seed is None or bm is not None or increments is not None else seed()
        self._is_own = isinstance(bm, BrownianInterval) and type(bm).__call__ in _OWN_CALLS
        self._motion: _core.Motion | None = None
        self.channels: int | None = increments.shape[-1] if increments is not None else None
        if hasattr(bm, "shape"):
            if len(bm.shape) != 2 or bm.shape[0] != len(like):
                raise ValueError(f"bm must have the shape [{len(like)}, channels], not {list(bm.shape)}")
            self.channels = bm.shape[1] + self._idle
        offered = getattr(bm, "levy_area_approximation", needs)
        if needs != "none" and (offered == "none" or (needs == "foster" and offered == "space-time")):
            choices = "'davie' or 'foster'" if needs == "foster" else "'space-time', 'davie' or 'foster'"
            raise ValueError(f"this method needs a bm whose levy_area_approximation is {choices}")

    def settle(self, channels: int, steps: list[float]) -> None:
        """Says how many channels the diffusion has, and which steps are likely."""
        if self.channels not in (None, channels) and channels:
            raise ValueError(f"the diffusion has {channels} channels, and the noise {self.channels}")
        self.channels = channels
        if self._seed is not None and self._motion is None and channels:
            self._motion = _core.motion_on(steps, channels - self._idle, self._seed, self._needs)

    def for_kernel(self, grid: Grid) -> tuple[_core.Motion | None, Increments]:
        """A motion that the kernel can draw from, or else all the increments as [batch, steps, ...]."""
        bm, steps, like = self._bm, grid.steps, self._like
        if self.channels == 0:
            return None, (like.new_empty(len(like), len(steps) - 1, 0), None, None)
        drawable = grid.own_steps is None and not self._idle
        if drawable and self._motion is not None:
            return self._motion, (None, None, None)  # type: ignore[return-value]
        if drawable and self._is_own and bm.plain and bm._t0 <= steps[0] and steps[-1] <= bm._t1:
            return bm.motion, (None, None, None)  # type: ignore[return-value]
        return None, self._together(grid, 0, len(steps) - 1)

    def one_by_one(self, grid: Grid, backwards: bool = False) -> Iterator[Increments]:
        steps = len(grid.steps) - 1
        size = len(self._like) * (self.channels or 1) ** (2 if self._needs == "foster" else 1)
        span = steps if self.increments is not None else max(1, _MOST_AT_ONCE // size)
        firsts = range(0, steps, span)
        for first in reversed(firsts) if backwards else firsts:
            end = min(first + span, steps)
            parts = self._together(grid, first, end) if self.channels else (None, None, None)
            rows = list(zip(*([None] * (end - first) if x is None else x.unbind(1) for x in parts), strict=True))
            yield from reversed(rows) if backwards else rows  # type: ignore[misc]

    def between(self, start: float, end: float) -> Increments:
        if not self.channels:
            return None, None, None  # type: ignore[return-value]
        return tuple(None if x is None else x[:, 0] for x in self._drawn([start, end]))  # type: ignore[return-value]

    def _together(self, grid: Grid, first: int, end: int) -> Increments:
        if self.increments is not None:
            return self.increments, None, None
        if grid.own_steps is None:
            return self._drawn(grid.steps[first : end + 1])
        own = grid.own_steps[:, first : end + 1]
        if self._motion is None:
            rows = [
                [None if x is None else x[path] for x in self._drawn(own[path].tolist())] for path in range(len(own))
            ]
            return tuple(None if part[0] is None else torch.stack(part) for part in zip(*rows, strict=True))  # type: ignore[return-value]
        # The motion is on steps of length 1.
        w, h, area = self._drawn(grid.steps[first : end + 1])
        lengths = uploaded(np.diff(own), w.device, w.dtype).unsqueeze(2)
        return (
            w * lengths.sqrt(),
            None if h is None else h * lengths.sqrt(),
            None if area is None else area * lengths.unsqueeze(3),
        )

    def _drawn(self, times: Sequence[float]) -> Increments:
        like, with_h, with_area = self._like, self._needs == "space-time", self._needs == "foster"
        if self._motion is not None:
            stream = stream_of(self.device)
            capsules = self._motion.steps(times, len(like), like.dtype == torch.float64, stream, with_h, with_area)
            parts = [None if capsule is None else from_dlpack(capsule) for capsule in capsules]
        elif self._is_own:
            parts = self._bm.steps(times, with_h, with_area)
        else:
            parts = self._queried(times, with_h, with_area)
        if self._idle:
            parts = [None if x is None else torch.nn.functional.pad(x, (0, 1) * (x.dim() - 2)) for x in parts]
        dtype = like.dtype if self._motion is not None or like.dtype in (torch.float32, torch.float64) else None
        return tuple(None if x is None else moved(x, self.device, dtype) for x in parts)  # type: ignore[return-value]

    def _queried(self, times: Sequence[float], with_h: bool, with_area: bool) -> list[Tensor | None]:
        like = self._time_like
        ends = times if like is None else uploaded(times, like.device, like.dtype).unbind()
        pairs = list(zip(ends, ends[1:], strict=False))
        if not (with_h or with_area):
            return [torch.stack([self._bm(*pair) for pair in pairs], 1), None, None]
        answers = [self._bm(*pair, return_A=True) if with_area else self._bm(*pair, return_U=True) for pair in pairs]
        w, other = (torch.stack(part, 1) for part in zip(*answers, strict=True))
        if with_area:
            return [w, None, other]
        rounded = torch.tensor(times, dtype=torch.float64 if like is None else like.dtype, device="cpu")
        lengths = uploaded([[length or 1.0] for length in rounded.diff().tolist()], w.device, w.dtype)
        return [w, other / lengths - w / 2, None]
