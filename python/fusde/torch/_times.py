"""The times at which a solve evaluates its fields, and tables of the fields' functions of them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C import _functorch

from fusde.torch._device import moved

_MOST_KEPT, _LARGEST_KEPT = 64, 1 << 16


class Times:
    """`tensor` is [times], or [times, batch, 1]. Solves on one grid share it, so nothing may write into it."""

    def __init__(self, seen: np.ndarray, dtype: torch.dtype, device: torch.device) -> None:
        self.on_host = torch.tensor(seen, dtype=dtype, device="cpu")
        self.tensor = moved(self.on_host, device)
        self.indices = list(range(len(seen)))
        self.shape, self.dtype, self.device = self.on_host.shape[1:], dtype, device
        self._kept: dict[Any, list[Tensor]] = {}

    @functools.cached_property
    def listed(self) -> list[float]:
        return self.on_host.tolist()

    def tables(
        self, at: Callable[[Tensor], list[Tensor]], indices: list[int], on_host: bool, key: Any = None
    ) -> list[Tensor]:
        """The results of `at`, with a first axis for the times. A `key` names all else that they depend on."""
        is_whole = len(indices) == len(self.indices)
        if key is not None:
            key = key, on_host, is_whole or tuple(indices)
            if (tables := self._kept.get(key)) is not None:
                return tables
        tables = mapped(at, self.tensor if is_whole else moved(self.on_host[indices], self.device))
        tables = [table.cpu() for table in tables] if on_host else tables
        if key is not None and all(table.untyped_storage().nbytes() <= _LARGEST_KEPT for table in tables):
            if len(self._kept) >= _MOST_KEPT:
                self._kept = {}
            self._kept[key] = tables
        return tables


def mapped(function: Callable[..., list[Tensor]], *tensors: Tensor) -> list[Tensor]:
    """`torch.vmap` along first axes, without its checks and its trees, which cost more than a small function does."""
    count = tensors[0].shape[0]
    level = _functorch._vmap_increment_nesting(count, "error")
    try:
        results = function(*[_functorch._add_batch_dim(x, 0, level) for x in tensors])
        return [_functorch._remove_batch_dim(x, level, count, 0) for x in results]
    finally:
        _functorch._vmap_decrement_nesting()
