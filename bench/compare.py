"""Times fusde and its peers on this machine, one after another, and prints a Markdown table.

Needs torch, torchsde, jax and diffrax. A peer that fails is reported and left out of that row.
"""

import argparse
import dataclasses
import importlib
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from subprocess import PIPE

from workload import Workload

PEERS = {
    "torchsde": "torch_peers",
    "torch-loop": "torch_peers",
    "torch-compile": "torch_peers",
    "diffrax": "jax_peers",
    "jax-scan": "jax_peers",
}
REPEATS = 3


def prepared(peer: str, device: str, name: str, sizes: dict[str, int]) -> Callable[[], object] | None:
    try:
        run = importlib.import_module(PEERS[peer]).prepare(peer, name.split("/")[0], Workload(**sizes), device)
        # Diffrax's second call can be as slow as its first.
        for _ in range(2):
            run()
    except Exception as error:
        print(f"{peer} failed on {name}: {error}", file=sys.stderr)
        return None
    return run


def serve(peer: str, device: str) -> None:
    """Runs in a process of its own, so that no peer's threads or memory get in another's way.

    It compiles its jobs, says so, and times them when its input ends.
    """
    runs = {name: prepared(peer, device, name, sizes) for name, sizes in json.loads(input()).items()}
    print(flush=True)
    sys.stdin.read()
    for name, run in runs.items():
        if run is None:
            continue
        timings: list[float] = []
        while len(timings) < REPEATS or sum(timings) < 200:
            start = time.perf_counter()
            run()
            timings.append(1000 * (time.perf_counter() - start))
        peak = importlib.import_module(PEERS[peer]).peak_mib(run) if (peer, device) == ("torchsde", "cuda") else None
        print(json.dumps({name: {"timings": timings, "peak": peak}}), flush=True)


def time_peers(peers: list[str], device: str, jobs: dict[str, dict[str, int]]) -> dict[str, dict[str, dict]]:
    """Workers compile side by side, and are timed one at a time. One that crashes leaves its jobs without results."""
    groups: dict[str, dict] = {}
    for name, sizes in jobs.items():
        groups.setdefault(name.split("/", 1)[1], {})[name] = sizes
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    waiting = list(itertools.product(groups.values(), peers))
    # A GPU's time is dear, and its host has the cores and the memory for many workers.
    together = len(waiting) if device == "cuda" else 2
    results: dict[str, dict] = {peer: {} for peer in peers}
    for first in range(0, len(waiting), together):
        workers = []
        for group, peer in waiting[first : first + together]:
            command = [sys.executable, __file__, "--worker", peer, "--device", device]
            worker = subprocess.Popen(command, text=True, stdin=PIPE, stdout=PIPE, env=environment)
            print(json.dumps(group), file=worker.stdin, flush=True)
            workers.append((peer, worker))
        for _, worker in workers:
            assert worker.stdout is not None
            worker.stdout.readline()
        for peer, worker in workers:
            for line in worker.communicate()[0].splitlines():
                results[peer] |= json.loads(line)
    return results


def time_fusde(program: Path, pattern: str) -> tuple[dict[str, str], dict[str, list[dict]]]:
    flags = [f"--benchmark_filter={pattern}", f"--benchmark_repetitions={REPEATS}", "--benchmark_format=json"]
    flags.append("--benchmark_min_time=0.15")
    output = subprocess.run([program, *flags], check=True, stdout=PIPE).stdout
    if not output:
        sys.exit(f"no benchmark matches {pattern}")
    report = json.loads(output)
    runs: dict[str, list[dict]] = {}
    for run in report["benchmarks"]:
        if run["run_type"] == "iteration":
            runs.setdefault(run["name"], []).append(run)
    return report["context"], runs


def median(timings: list[float]) -> float:
    return statistics.median(timings) if timings else math.nan


def cell(timings: list[float]) -> str:
    if not timings:
        return "failed"
    low, middle, high = statistics.quantiles(timings, method="inclusive")
    return f"{float(f'{middle:.3g}'):g} ±{50 * (high - low) / middle:.0f}%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", default="", help="a regular expression on WORKLOAD/BATCH, such as 'ou/1024|stocks/1'")
    parser.add_argument("--ops", default="sample,sampler,generator_step,critic_step")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bench/fusde_bench")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return serve(options.worker, options.device)

    rows = (options.rows or ".*/.*").replace("/", f"/{options.device}/")
    context, runs = time_fusde(options.program, f"^({options.ops.replace(',', '|')})/({rows})$")
    fields = [field.name for field in dataclasses.fields(Workload)]
    # A prepared sampler is set against the peers' `sample`.
    job_of = {name: name.replace("sampler/", "sample/") for name in runs}
    jobs = {job_of[name]: {field: int(run[0][field]) for field in fields} for name, run in runs.items()}
    peers = time_peers(options.peers.split(","), options.device, jobs)

    installed = {package.name: package.version for package in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in ("torch", "torchsde", "jax", "diffrax") if name in installed]
    print(f"{context[options.device]}; {', '.join(versions)}. Median ms, ± half the interquartile range.\n")
    on_gpu = options.device == "cuda" and "torchsde" in peers
    titles = ["", "fusde", *peers, "against the fastest", "G multiply-adds a second"]
    titles += ["against torchsde", "MiB", "torchsde's MiB"] if on_gpu else []
    print("|", " | ".join(titles), "|\n" + "| --- " * len(titles) + "|")
    for name, repeats in runs.items():
        own = [run["real_time"] for run in repeats]
        others = {peer: results.get(job_of[name], {"timings": [], "peak": None}) for peer, results in peers.items()}
        ratios = {peer: median(result["timings"]) / median(own) for peer, result in others.items()}
        cells = [f"`{name}`", cell(own), *(cell(result["timings"]) for result in others.values())]
        cells.append(f"{min((ratio for ratio in ratios.values() if not math.isnan(ratio)), default=math.nan):.1f}x")
        cells.append(f"{repeats[0]['multiply_adds'] / median(own) / 1e6:.0f}")
        if on_gpu:
            peaks = repeats[0].get("peak_MiB"), others["torchsde"]["peak"]
            cells += [f"{ratios['torchsde']:.0f}x", *("" if peak is None else f"{peak:.0f}" for peak in peaks)]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
