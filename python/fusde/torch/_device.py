"""Queues work for a GPU without waiting for it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

FIRST_GPU = torch.device("cuda", 0)


def stream_of(device: torch.device) -> int | None:
    """PyTorch's current stream, if the device is the GPU that fusde uses."""
    return torch._C._cuda_getCurrentRawStream(0) if device == FIRST_GPU else None


def moved(x: Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    # CUDA copies pageable memory aside before it returns, so the source is free at once. Pinned memory is not.
    return x.to(device, dtype, non_blocking=device.type == "cuda" and x.is_cpu and not x.is_pinned())


def uploaded(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A copy of numbers or of a NumPy array."""
    return moved(torch.tensor(values, dtype=dtype, device="cpu"), device)


@contextlib.contextmanager
def on_default_stream(device: str) -> Iterator[Any]:
    """A model computes there. If another stream is current, this gives it, and the two take turns."""
    if device == "cpu" or not torch.cuda.is_initialized() or not stream_of(FIRST_GPU):
        yield None
        return
    current, default = torch.cuda.current_stream(FIRST_GPU), torch.cuda.default_stream(FIRST_GPU)
    default.wait_stream(current)
    try:
        with torch.cuda.stream(default):
            yield current
    finally:
        current.wait_stream(default)
