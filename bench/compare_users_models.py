"""Times fusde.torch.sdeint on users' kinds of models, beside torchsde and a jitted JAX scan. Prints Markdown tables.

Each time is of a solve and its gradient on the CPU, with the library drawing its own noise. Each error is the worst
relative one against torchsde on the same noise, of the solution, any KL and every gradient. Needs fusde, torch,
torchsde and jax.
"""

import argparse
import itertools
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

import jax
import numpy as np
import torch
import torchsde
import users_models_jax as twins
from compare_python import row
from torch import Tensor, nn
from users_models import MODELS, STEPS, STEPS_TO_AN_OUTPUT, Model

import fusde.torch

TOLERANCE = 2e-4
TURN_MS = 50


class Replay(torchsde.BaseBrownian):
    """The Brownian motion that has the given increments, one for each step."""

    dtype, device, levy_area_approximation = torch.float32, torch.device("cpu"), "none"

    def __init__(self, increments: Tensor) -> None:
        self.increments = increments

    def __call__(self, ta: Any, tb: Any = None, return_U: bool = False, return_A: bool = False) -> Tensor:
        return self.increments[round(float(ta) * STEPS) : round(float(tb) * STEPS)].sum(0)

    def __repr__(self) -> str:
        return f"Replay({list(self.increments.shape)})"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.increments.shape[1:])


class Case:
    """A model and a batch, in each library. A solve gives its outputs, and then the gradient in each input."""

    def __init__(self, kind: type[Model], batch: int) -> None:
        torch.manual_seed(0)
        self.model = model = kind()
        self.inputs = {name: x.requires_grad_() for name, x in model.draw_inputs(batch).items()}
        self.inputs |= model.named_parameters()
        self.arguments = model, self.inputs["y0"], torch.linspace(0, 1, STEPS // STEPS_TO_AN_OUTPUT + 1)
        self.options = {"method": model.method, "dt": 1 / STEPS, "logqp": model.logqp}
        self.dense = {f"{name}.weight" for name, layer in model.named_modules() if isinstance(layer, nn.Linear)}
        self.twin = twins.with_gradient(model)
        self.twin_inputs = {
            name: jax.numpy.array(self.turned(name, x.detach().numpy())) for name, x in self.inputs.items()
        }

    def turned(self, name: str, array: Any) -> Any:
        """From PyTorch's layout to JAX's, or back."""
        return array.T if name in self.dense else array

    def with_torch(self, sdeint: Callable[..., Any], bm: Replay | None = None) -> list[Tensor]:
        result = sdeint(*self.arguments, bm=bm, **self.options)
        outputs = result if self.model.logqp else [result]
        gradients = torch.autograd.grad(sum(x.square().mean() for x in outputs), list(self.inputs.values()))
        return [*(x.detach() for x in outputs), *gradients]

    def with_jax(self, seed: int) -> list[np.ndarray]:
        gradients, outputs = jax.block_until_ready(self.twin(self.twin_inputs, seed))
        return [*map(np.asarray, outputs), *(self.turned(name, np.asarray(gradients[name])) for name in self.inputs)]


class Result(NamedTuple):
    """The numbers of a row, in the order of `TITLES`."""

    error: float
    jax_error: float
    ms: float
    torchsde_ms: float
    jax_ms: float
    against_torchsde: float
    against_jax: float
    first_call_ms: float
    jax_first_call_ms: float


TITLES = ["Error", "JAX's error", "fusde, ms", "torchsde, ms", "JAX, ms", "Times torchsde's speed", "Times JAX's speed"]
TITLES += ["First call, extra ms", "JAX's first call, extra ms"]


def error(results: list[Any], references: list[Tensor]) -> float:
    errors = []
    for result, reference in zip(map(np.asarray, results), map(np.asarray, references), strict=True):
        if result.shape != reference.shape or not np.isfinite([result, reference]).all():
            return math.inf
        errors.append(float(np.linalg.norm(result - reference) / max(np.linalg.norm(reference), 1e-30)))
    return max(errors)


def milliseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def best_of_turn(run: Callable[[], object]) -> float:
    """A short call is repeated, since at first the last library's threads are still spinning."""
    timings = [milliseconds(run)]
    while sum(timings) < TURN_MS:
        timings.append(milliseconds(run))
    return min(timings)


def measure(case: Case, repeats: int) -> Result:
    seeds = itertools.count(1)
    runs: list[Callable[[], object]] = [
        partial(case.with_torch, fusde.torch.sdeint),
        partial(case.with_torch, torchsde.sdeint),
        lambda: jax.block_until_ready(case.twin(case.twin_inputs, next(seeds))),
    ]
    # All three are checked on JAX's noise, so that the function that is timed is the one that is checked.
    bm = Replay(torch.tensor(np.asarray(twins.increments(0, len(case.inputs["y0"]), case.model.channels))))
    # This also warms up torchsde, and keeps PyTorch's own start-up out of fusde's first call.
    reference = case.with_torch(torchsde.sdeint, bm)
    first, jax_first = milliseconds(runs[0]), milliseconds(runs[2])
    errors = error(case.with_torch(fusde.torch.sdeint, bm), reference), error(case.with_jax(0), reference)
    rounds = [[best_of_turn(run) for run in runs] for _ in range(repeats)]
    own, peer, scan = map(min, zip(*rounds, strict=True))
    return Result(*errors, own, peer, scan, peer / own, scan / own, first - own, jax_first - scan)


def header(*titles: str) -> None:
    print("\n|", " | ".join(titles), "|\n" + "| --- " * len(titles) + "|")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=positive, nargs="+", default=[16, 256, 8192])
    parser.add_argument("--models", default="", help="a regular expression on their names, such as 'latent|gated'")
    parser.add_argument("--repeats", type=positive, default=3, help="turns for each library; its best call counts")
    options = parser.parse_args()
    kinds = [kind for kind in MODELS if re.search(options.models, kind.__name__, re.IGNORECASE)]
    if not kinds:
        parser.error(f"no model matches {options.models}: there are {', '.join(kind.__name__ for kind in MODELS)}")
    jax.config.update("jax_platforms", "cpu")

    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "torchsde", "jax"))
    print(f"{versions}; {torch.get_num_threads()} threads. {STEPS} steps, with the gradient.")
    header("Model", "Batch", "Fused", *TITLES)
    fusable: dict[int, list[Result]] = {}
    faults = []
    for batch, kind in itertools.product(options.batch, kinds):
        case = Case(kind, batch)
        result = measure(case, options.repeats)
        # Explaining traces too, so it must come after the first call.
        explanation = fusde.torch.explain(*case.arguments, **case.options)
        row(f"`{kind.__name__}` | {batch:,} | {'yes' if explanation.fused else 'no'}", *result)
        if kind.fusable:
            fusable.setdefault(batch, []).append(result)
            if not explanation.fused:
                faults.append(f"{kind.__name__} at batch {batch} is {explanation}")
        for library, size in (("fusde", result.error), ("JAX", result.jax_error)):
            if size > TOLERANCE:
                faults.append(f"{kind.__name__} at batch {batch}: {library} differs from torchsde by {size:.2g}")

    if fusable:
        header("The fusable models at batch", "Times torchsde's speed: geometric mean", "Least", "JAX's", "Least")
    for batch, results in fusable.items():
        ratios = [x.against_torchsde for x in results], [x.against_jax for x in results]
        row(f"{batch:,}", *(summary for each in ratios for summary in (statistics.geometric_mean(each), min(each))))
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
