import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from fusde import _core


class BrownianInterval:
    """A stand-in for `torchsde.BrownianInterval`, with the same arguments and call but other random numbers."""

    def __init__(
        self,
        t0: Any = 0.0,
        t1: Any = 1.0,
        size: Sequence[int] | None = None,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
        entropy: int | None = None,
        dt: Any = None,
        tol: Any = 0.0,
        pool_size: int = 8,
        cache_size: int | None = 45,
        halfway_tree: bool = False,
        levy_area_approximation: str = "none",
    ) -> None:
        """`pool_size` has no effect: every seed has 64 bits."""
        if size is None:
            raise ValueError("`size` must be given")
        if tol < 0 or (halfway_tree and (tol == 0 or dt is not None)):
            raise ValueError("`tol` cannot be negative; with `halfway_tree` it must be positive, and `dt` must be None")
        self.shape = tuple(size)
        self.dtype = dtype or torch.get_default_dtype()
        self.device = torch.device(device or "cpu")
        if (
            self.dtype not in (torch.float32, torch.float64)
            or self.device.type not in ("cpu", "cuda")
            or self.device.index
        ):
            raise ValueError("the noise must be float32 or float64, on the CPU or the first GPU")
        self.entropy = int(np.random.randint(2**31 - 1) if entropy is None else entropy)
        self.dt = None if dt is None else float(dt)
        self.tol = float(tol)
        self.cache_size = cache_size
        self.halfway_tree = halfway_tree
        self.levy_area_approximation = levy_area_approximation
        self._t0, self._t1 = float(t0), float(t1)
        self._digits = -int(math.log10(self.tol)) if self.tol > 0 and not halfway_tree else None
        channels = self.shape[-1] if len(self.shape) > 1 else 1
        self._paths = math.prod(self.shape[:-1] if len(self.shape) > 1 else self.shape)
        self._wide = self.dtype == torch.float64
        self._on_gpu = self.device.type == "cuda"
        self.motion = _core.Motion(
            self._t0,
            self._t1,
            channels,
            self.entropy % 2**64,
            self.dt,
            self.tol if halfway_tree else 0,
            2**62 if cache_size is None else max(cache_size, 1),
            levy_area_approximation,
        )

    def size(self) -> tuple[int, ...]:
        return self.shape

    def __repr__(self) -> str:
        return f"BrownianInterval(t0={self._t0}, t1={self._t1}, size={self.shape}, entropy={self.entropy})"

    def _placed(self, time: float) -> float:
        if time < self._t0 or time > self._t1:
            warnings.warn(f"the time {time} is outside [{self._t0}, {self._t1}]", stacklevel=3)
        return min(max(time if self._digits is None else round(time, self._digits), self._t0), self._t1)

    def __call__(self, ta: Any, tb: Any = None, return_U: bool = False, return_A: bool = False) -> Any:
        """The increment W from `ta` to `tb`, or from `t0` to `ta`; then U and A if asked for."""
        begin, end = (self._t0, float(ta)) if tb is None else (float(ta), float(tb))
        if self._digits is not None or begin < self._t0 or end > self._t1:
            begin, end = self._placed(begin), self._placed(end)
        stream = torch.cuda.current_stream().cuda_stream if self._on_gpu else None
        w, u, area = self.motion.query(begin, end, self._paths, self._wide, stream, return_U, return_A)
        results: list[Any] = [from_dlpack(w) if len(self.shape) == 2 else from_dlpack(w).view(self.shape)]
        if return_U:
            results.append(None if u is None else from_dlpack(u).view(self.shape))
        if return_A:
            shape = self.shape + self.shape[-1:] if len(self.shape) > 1 else self.shape
            results.append(None if area is None else from_dlpack(area).view(shape))
        return tuple(results) if len(results) > 1 else results[0]
