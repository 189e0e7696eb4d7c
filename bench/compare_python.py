"""Times fusde's Python and PyTorch interfaces beside its C++ and beside torchsde, and prints Markdown tables.

Needs fusde, torch and torchsde.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchsde
from compare import time_fusde
from torch_peers import Side
from workload import Workload

import fusde
import fusde.torch


def microseconds(run: Callable[[], object]) -> float:
    run()
    timings: list[float] = []
    while len(timings) < 3 or sum(timings) < 0.4:
        start = time.perf_counter()
        run()
        timings.append(time.perf_counter() - start)
    return 1e6 * statistics.median(timings)


def row(name: str, *cells: float) -> None:
    print(f"| {name} |", " | ".join(f"{float(f'{cell:.3g}'):,g}" for cell in cells), "|", flush=True)


def time_solves(name: str, workload: Workload, own: float) -> None:
    side = Side(workload, critic=False)
    start, times = torch.randn(workload.batch, workload.state), side.times
    fields = side.drift, side.diffusion
    sde = fusde.torch.NeuralSDE(*(torch.nn.Sequential(field, torch.nn.Tanh()) for field in fields))
    layers = [[(layer.weight.detach(), layer.bias.detach()) for layer in field[::2]] for field in fields]
    drift, diffusion = (fusde.MLP(field, final_tanh=True) for field in layers)

    def peer() -> torch.Tensor:
        motion = torchsde.BrownianInterval(0.0, times[-1], (workload.batch, workload.noise), dt=1.0)
        return torchsde.sdeint(side, start, times, motion, "midpoint", dt=1.0)

    def gradient(solve: Callable[[], torch.Tensor]) -> object:
        return torch.autograd.grad(solve()[-1].sum(), list(sde.parameters()))

    solves = partial(sde.__call__, start, times), peer
    with torch.no_grad():
        forward = [
            microseconds(run)
            for run in (partial(fusde.solve, drift, diffusion, start.numpy(), times.tolist()), *solves)
        ]
    row(f"`{name}`", own, *forward, *(microseconds(partial(gradient, solve)) for solve in solves))


def time_intervals(size: tuple[int, int], dt: float | None) -> None:
    def sweep(kind: type) -> None:
        motion = kind(0.0, 1.0, size, dt=dt)
        for step in [*range(1000), *reversed(range(1000))]:
            motion(step * 0.001, (step + 1) * 0.001)

    kinds = fusde.torch.BrownianInterval, torchsde.BrownianInterval
    row(f"{size}, dt={dt}", *(microseconds(partial(sweep, kind)) / 2000 for kind in kinds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bench/fusde_bench")
    program = parser.parse_args().program
    _, runs = time_fusde(program, "^(solve/(ou|stocks)/cpu/(1|256)|solve/small/cpu/.*|model/.*)$")
    own = {name: 1000 * statistics.median(run["real_time"] for run in repeats) for name, repeats in runs.items()}

    print(
        "| µs | C++ | `fusde.solve` | `NeuralSDE` | torchsde | `NeuralSDE` with gradient | torchsde with gradient |\n"
        + "| --- " * 7
        + "|"
    )
    for name, repeats in runs.items():
        if name.startswith("solve"):
            time_solves(
                name, Workload(**{field: int(repeats[0][field]) for field in Workload.__annotations__}), own[name]
            )

    print("\n| µs | `Model::sample` | `model.sample` |\n" + "| --- " * 3 + "|")
    model = fusde.Model.untrained(np.arange(64.0).tolist(), [1], [0.2], positive=True, device="cpu")
    for paths in (1, 16384):
        row(f"{paths:,} paths", own[f"model/plain/{paths}"], microseconds(partial(model.sample, paths)))

    print("\n| µs a query | `fusde.torch` | torchsde |\n" + "| --- " * 3 + "|")
    for size in ((256, 4), (32768, 4)):
        for dt in (0.001, None):
            time_intervals(size, dt)


if __name__ == "__main__":
    main()
