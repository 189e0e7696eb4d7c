"""Times fusde and its peers on this machine, one after another, and prints a Markdown table.

Needs torch, torchsde, jax and diffrax. A peer that fails is reported and left out of that row.
"""

import argparse
import dataclasses
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

from workload import Workload

PEERS = {
    "torchsde": "torch_peers",
    "torch-loop": "torch_peers",
    "torch-compile": "torch_peers",
    "diffrax": "jax_peers",
    "jax-scan": "jax_peers",
}
REPEATS = 3


def time_peer(peer: str, device: str, rows: list[tuple[str, dict[str, int]]]) -> None:
    """Runs in a process of its own, so that no peer's threads or memory get in another's way."""
    module = importlib.import_module(PEERS[peer])
    for name, sizes in rows:
        try:
            run = module.prepare(peer, name, Workload(**sizes), device)
            run()
            timings: list[float] = []
            while len(timings) < REPEATS or sum(timings) < 300:
                start = time.perf_counter()
                run()
                timings.append(1000 * (time.perf_counter() - start))
        except Exception as error:
            print(f"{peer} failed on {name}: {error}", file=sys.stderr)
            timings = []
        print(json.dumps(timings), flush=True)


def time_fusde(program: Path, pattern: str) -> tuple[dict[str, str], dict[str, list[dict]]]:
    flags = [f"--benchmark_filter={pattern}", f"--benchmark_repetitions={REPEATS}", "--benchmark_format=json"]
    flags.append("--benchmark_min_time=0.15")
    output = subprocess.run([program, *flags], check=True, stdout=subprocess.PIPE).stdout
    if not output:
        sys.exit(f"no benchmark matches {pattern}")
    report = json.loads(output)
    runs: dict[str, list[dict]] = {}
    for run in report["benchmarks"]:
        if run["run_type"] == "iteration":
            runs.setdefault(run["name"], []).append(run)
    return report["context"], runs


def cell(timings: list[float]) -> str:
    if not timings:
        return "failed"
    low, middle, high = statistics.quantiles(timings, method="inclusive")
    return f"{float(f'{middle:.3g}'):g} ±{50 * (high - low) / middle:.0f}%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", default="", help="a regular expression on WORKLOAD/BATCH, such as 'ou/1024|stocks/1'")
    parser.add_argument("--ops", default="sample,generator_step,critic_step")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bench/fusde_bench")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return time_peer(options.worker, options.device, json.load(sys.stdin))

    rows = (options.rows or ".*/.*").replace("/", f"/{options.device}/")
    context, runs = time_fusde(options.program, f"^({options.ops.replace(',', '|')})/({rows})$")
    fields = [field.name for field in dataclasses.fields(Workload)]
    jobs = [(name.split("/")[0], {field: int(run[0][field]) for field in fields}) for name, run in runs.items()]
    peers: dict[str, list[list[float]]] = {}
    for peer in options.peers.split(","):
        command = [sys.executable, __file__, "--worker", peer, "--device", options.device]
        environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        output = subprocess.run(command, input=json.dumps(jobs), text=True, stdout=subprocess.PIPE, env=environment)
        lines = [json.loads(line) for line in output.stdout.splitlines()]
        peers[peer] = lines + [[]] * (len(jobs) - len(lines))

    installed = {package.name: package.version for package in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in ("torch", "torchsde", "jax", "diffrax") if name in installed]
    print(f"{context[options.device]}; {', '.join(versions)}. Median ms, ± half the interquartile range.\n")
    print("| | fusde |", " | ".join(peers), "| against the fastest |")
    print("| --- " * (3 + len(peers)) + "|")
    for row, (name, repeats) in enumerate(runs.items()):
        own = [run["real_time"] for run in repeats]
        others = [timings[row] for timings in peers.values()]
        fastest = min((statistics.median(timings) for timings in others if timings), default=float("nan"))
        print(f"| `{name}` |", " | ".join(map(cell, [own, *others])), f"| {fastest / statistics.median(own):.1f}x |")


if __name__ == "__main__":
    main()
