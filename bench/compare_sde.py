"""Times the solvers and the Brownian Interval of sde_bench.cpp beside torchsde and Diffrax, on the CPU."""

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import lineax
import torch
import torchsde
from compare import time_fusde

PATHS, STEPS = 8192, 100
START, REVERTING, HESTON = [0, 0.04], [0.5, 0.3], [3, 0.04, 0.3, -0.7]
NOT_IN_TORCHSDE = {"shark", "milstein_free", "rk4"}
DIFFRAX_SOLVERS = {
    "euler": diffrax.Euler,
    "midpoint": diffrax.Midpoint,
    "heun": diffrax.Heun,
    "euler_heun": diffrax.EulerHeun,
    "reversible_heun": diffrax.ReversibleHeun,
    "milstein": diffrax.ItoMilstein,
    "shark": diffrax.ShARK,
    "heston_gradient": diffrax.Euler,
}


def milliseconds(run: Callable[[], object]) -> float:
    timings = []
    for _ in range(4):
        start = time.perf_counter()
        run()
        timings.append(1000 * (time.perf_counter() - start))
    return statistics.median(timings[1:])


def fields(name: str, xp: Any, x: Any, p: Any) -> tuple[Any, Any]:
    """The drift and the diffusion, in either library."""
    if name != "heston_gradient":
        return -p[0] * x, p[1] * xp.eye(2) if name == "shark" else p[1] * xp.sqrt(1 + x * x)
    variance = xp.clip(x[..., 1], 1e-12, None)
    weights = xp.stack([1 + 0 * p[2], 0 * p[2], p[2] * p[3], p[2] * xp.sqrt(1 - p[3] ** 2)]).reshape(2, 2)
    return xp.stack([-variance / 2, p[0] * (p[1] - variance)], -1), xp.sqrt(variance)[..., None, None] * weights


def with_torchsde(name: str) -> object:
    heston = name == "heston_gradient"
    parameters = torch.tensor(HESTON if heston else REVERTING, requires_grad=heston)

    class Equation:
        noise_type = "general" if heston else "diagonal"
        sde_type = "ito" if heston or name in ("euler", "milstein", "srk") else "stratonovich"

        def f(self, _: Any, x: Any) -> Any:
            return fields(name, torch, x, parameters)[0] if heston else -parameters[0] * x

        def g(self, _: Any, x: Any) -> Any:
            return fields(name, torch, x, parameters)[1] if heston else parameters[1] * torch.sqrt(1 + x * x)

    area = {"srk": "space-time", "log_ode": "davie"}.get(name, "none")
    motion = torchsde.BrownianInterval(0.0, 1.0, (PATHS, 2), dt=1 / STEPS, levy_area_approximation=area)
    start, times = torch.tensor(START).expand(PATHS, 2), torch.tensor([0.0, 1.0])
    with torch.set_grad_enabled(heston):
        end = torchsde.sdeint(Equation(), start, times, motion, "euler" if heston else name, dt=1 / STEPS)[-1]
    return torch.autograd.grad(end.square().mean(), parameters) if heston else end


def with_diffrax(name: str) -> Callable[[], object]:
    heston = name == "heston_gradient"

    def diffusion(_: Any, x: Any, p: Any) -> Any:
        values = fields(name, jnp, x, p)[1]
        return lineax.DiagonalLinearOperator(values) if values.ndim == 1 else values

    def end_state(parameters: Any, key: Any) -> Any:
        area = diffrax.SpaceTimeLevyArea if name == "shark" else diffrax.BrownianIncrement
        noise = diffrax.ControlTerm(diffusion, diffrax.UnsafeBrownianPath((2,), key, area))
        terms = diffrax.MultiTerm(diffrax.ODETerm(lambda _, x, p: fields(name, jnp, x, p)[0]), noise)
        problem = terms, DIFFRAX_SOLVERS[name](), 0.0, 1.0, 1 / STEPS, jnp.array(START), parameters
        return diffrax.diffeqsolve(*problem, adjoint=diffrax.ForwardMode(), max_steps=STEPS + 1, throw=False).ys

    def ends(parameters: Any, keys: Any) -> Any:
        return jax.vmap(functools.partial(end_state, parameters))(keys)

    compiled = jax.jit(jax.jacfwd(lambda *inputs: jnp.mean(ends(*inputs) ** 2)) if heston else ends)
    arguments = jnp.array(HESTON if heston else REVERTING), jax.random.split(jax.random.key(0), PATHS)
    return lambda: jax.block_until_ready(compiled(*arguments))


def torchsde_query_microseconds(paths: int, steps: int, with_grid: bool) -> list[float]:
    motion = torchsde.BrownianInterval(0.0, 1.0, (paths, 4), dt=1 / steps if with_grid else None)
    results = []
    for order in (range(steps), reversed(range(steps))):
        start = time.perf_counter()
        for step in order:
            motion(step / steps, (step + 1) / steps)
        results.append(1e6 * (time.perf_counter() - start) / steps)
    return results


def main() -> None:
    _, runs = time_fusde(Path(__file__).parents[1] / "build/bench/fusde_bench", "^(solver|interval)/")
    own = {name.split("/iter")[0]: statistics.median(run["real_time"] for run in each) for name, each in runs.items()}
    print("| ms | fused | tape | torchsde | Diffrax | fused against the faster | tape against torchsde |")
    print("| --- " * 7 + "|")
    for name in [key.split("/")[1] for key in own if key.endswith("/fused")]:
        fused, tape = own[f"solver/{name}/fused"], own[f"solver/{name}/unfused"]
        torch_time = milliseconds(functools.partial(with_torchsde, name)) if name not in NOT_IN_TORCHSDE else None
        jax_time = milliseconds(with_diffrax(name)) if name in DIFFRAX_SOLVERS else None
        cells = [f"{value:.3g}" if value else "" for value in (fused, tape, torch_time, jax_time)]
        cells.append(f"{min(filter(None, (torch_time, jax_time))) / fused:.1f}x" if torch_time or jax_time else "")
        cells.append(f"{torch_time / tape:.1f}x" if torch_time else "")
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)

    print("\n| µs a query: paths/steps/mode | forwards | backwards | torchsde forwards | backwards | least ratio |")
    print("| --- " * 6 + "|")
    for name in [key.removesuffix("/forwards") for key in own if key.endswith("/forwards")]:
        _, paths, steps, mode = name.split("/")
        mine = [own[f"{name}/forwards"], own[f"{name}/backwards"]]
        theirs = torchsde_query_microseconds(int(paths), int(steps), mode == "grid") if int(steps) <= 10_000 else []
        cells = [f"{float(f'{value:.3g}'):g}" for value in mine + theirs] + ([] if theirs else ["", ""])
        ratio = f"{min(b / a for a, b in zip(mine, theirs, strict=True)):.0f}x" if theirs else ""
        print(f"| {paths}/{steps}/{mode} |", " | ".join(cells), f"| {ratio} |", flush=True)


if __name__ == "__main__":
    main()
