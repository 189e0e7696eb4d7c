"""Lets a backward pass that reads its cotangents' memory run under vmap, as vectorised Jacobians ask."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_TASKS: dict[int, Callable[[Tensor], Tensor]] = {}
# PyTorch calls an op that has no batching rule once for each entry, provided that it takes and gives single tensors.
_LIBRARY = torch.library.Library("fusde", "DEF")
_LIBRARY.define("each(Tensor packed, int task) -> Tensor")
_LIBRARY.impl("each", lambda packed, task: _TASKS[task](packed), "CompositeImplicitAutograd")


def _packed(tensors: Sequence[Any]) -> Tensor:
    return torch.cat([x.reshape(-1) for x in tensors if x is not None])


def _unpacked(packed: Tensor, like: Sequence[Any]) -> tuple[Any, ...]:
    parts = iter(packed.split([x.numel() for x in like if x is not None]))
    return tuple(None if x is None else next(parts).reshape(x.shape).to(x.dtype) for x in like)


def entry_by_entry(backward: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    @functools.wraps(backward)
    def call(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        if all(x is None or torch._C._has_storage(x) for x in cotangents):
            return backward(ctx, *cotangents)
        gradients: list[Any] = []

        def task(packed: Tensor) -> Tensor:
            gradients[:] = backward(ctx, *_unpacked(packed, cotangents))
            return _packed(gradients)

        _TASKS[id(task)] = task
        try:
            return _unpacked(torch.ops.fusde.each(_packed(cotangents), id(task)), gradients)
        finally:
            del _TASKS[id(task)]

    return call
