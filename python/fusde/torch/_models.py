"""A fusde.Model's paths under PyTorch's autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from fusde import _core
from fusde.torch._autograd import run
from fusde.torch._device import on_default_stream


def sample(
    model: _core.Model,
    paths: int,
    *,
    seed: int = 0,
    start: torch.Tensor | None = None,
    label: Any = None,
    history: Any = None,
    condition: Any = None,
) -> torch.Tensor:
    """As `Model.sample`, but on the model's device, and differentiable in `start`.

    `start` is [channels] or [paths, channels]. It affects the channels that are modelled from their start.
    """
    with on_default_stream(model.device) as callers:
        (sampled,) = run(
            lambda *given: _core.record_sample(model, paths, seed, label, history, condition, *given),
            [None if start is None else start.to(model.device, torch.float32)],
        )
        if callers is not None:
            # Only PyTorch's allocator can keep memory until a second stream is done with it.
            sampled = sampled.clone()
            sampled.record_stream(callers)
    return sampled


def calibrate(
    model: _core.Model,
    functionals: Callable[[torch.Tensor], torch.Tensor],
    targets: Any,
    tolerances: Any,
    *,
    seed: int = 0,
    steps: int = 1500,
    paths: int = 2048,
    rate: float = 1e-2,
    label: Any = None,
    history: Any = None,
    condition: Any = None,
    progress: bool = True,
) -> list[_core.Fit]:
    """Trains `model`, in place, until the mean of each functional hits its target.

    `functionals` maps [paths, points, channels] to [paths, targets], differentiably. `tolerances` are the errors that
    would be acceptable, and weigh the targets against each other.
    """

    def apply(capsule: Any) -> tuple[Any, Callable[[Any], Any]]:
        generated = from_dlpack(capsule).requires_grad_()
        with torch.enable_grad():
            values = functionals(generated).float().contiguous()

        def pull_back(cotangent: Any) -> Any:
            return to_dlpack(torch.autograd.grad(values, generated, from_dlpack(cotangent))[0].contiguous())

        return to_dlpack(values), pull_back

    wanted, allowed = (side.ravel().tolist() for side in np.broadcast_arrays(targets, tolerances))
    pairs = list(zip(wanted, allowed, strict=True))
    with on_default_stream(model.device):
        return _core.calibrate(model, apply, pairs, seed, steps, paths, rate, label, history, condition, progress)
