"""Trains with the defaults on simulated processes, and prints how 8,192 samples compare with 8,192 fresh paths.

Needs NumPy. These measures are computed here, apart from `fusde evaluate`, so that neither vouches for itself.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PATHS = 8192


def ks(a: np.ndarray, b: np.ndarray) -> float:
    both = np.concatenate([a, b])
    below_a, below_b = (np.searchsorted(np.sort(side), both, "right") / len(side) for side in (a, b))
    return np.abs(below_a - below_b).max()


def lagged(earlier: np.ndarray, later: np.ndarray, lag: int) -> float:
    return np.corrcoef(earlier[:, :-lag].ravel(), later[:, lag:].ravel())[0, 1]


def kurtosis(values: np.ndarray) -> float:
    return np.mean((values - values.mean()) ** 4) / values.var() ** 2


def heston(real: np.ndarray, fake: np.ndarray) -> str:
    def measures(paths: np.ndarray) -> np.ndarray:
        moves = np.diff(paths)
        clustering = [lagged(abs(moves), abs(moves), lag) for lag in (1, 5, 20)]
        return np.array([kurtosis(moves), *clustering, lagged(moves, abs(moves), 1)])

    a, b = measures(real), measures(fake)
    return f"kurtosis {b[0] / a[0] - 1:+.1%}; clustering and leverage within {abs(a - b)[1:].max():.3f}"


def oscillator(real: np.ndarray, fake: np.ndarray) -> str:
    def autocorrelations(paths: np.ndarray) -> np.ndarray:
        return np.array([[lagged(x, x, lag) for lag in range(1, 25)] for x in (paths, np.diff(paths))])

    def period(values: np.ndarray) -> float:
        """The lag of the first peak, from a parabola through it."""
        peak = 6 + int(values[6:18].argmax())
        before, top, after = values[peak - 1 : peak + 2]
        return 1 + peak + (before - after) / (2 * (before - 2 * top + after))

    a, b = autocorrelations(real), autocorrelations(fake)
    return f"period {period(b[0]) / period(a[0]) - 1:+.1%}; autocorrelations within {abs(a - b).max():.3f}"


def double_well(real: np.ndarray, fake: np.ndarray) -> str:
    def switches(paths: np.ndarray) -> int:
        well, count = np.zeros(len(paths)), 0
        for values in paths.T:
            now = np.where(abs(values) > 0.5, np.sign(values), well)
            well, count = now, count + np.sum(now * well < 0)
        return count

    left, middle, right = (np.mean(abs(fake - centre) < 0.2) for centre in (-1, 0, 1))
    return f"switches {switches(fake) / switches(real) - 1:+.1%}; modes {min(left, right) / middle:.1f}x the trough"


def merton(real: np.ndarray, fake: np.ndarray) -> str:
    return f"kurtosis {kurtosis(np.diff(fake)):.1f} against {kurtosis(np.diff(real)):.1f}"


def start(real: np.ndarray, fake: np.ndarray) -> str:
    return f"KS at the start {ks(real[:, 0], fake[:, 0]):.3f}"


@dataclass(frozen=True)
class Case:
    process: str
    extra: Callable[[np.ndarray, np.ndarray], str] = start
    options: str = ""
    points: int = 64
    missing: float = 0


CASES = {
    "ou": Case("ou"),
    "ou-critic-alone": Case("ou", options="--warm-start 0 --statistics-weight 0"),
    "ou-mmd": Case("ou", options="--loss mmd"),
    "ou-mmd-alone": Case("ou", options="--loss mmd --warm-start 0 --statistics-weight 0"),
    "ou-elbo": Case("ou", options="--loss elbo"),
    "ou-missing": Case("ou", missing=0.3),
    "heston": Case("heston", heston),
    "oscillator": Case("oscillator", oscillator),
    "double-well": Case("double-well", double_well),
    "merton": Case("merton", merton, "--jumps 1"),
    "merton-no-jumps": Case("merton", merton),
    "ou-640": Case("ou", points=640),
    "ou-6400": Case("ou", points=6400),
}


def measure(program: Path, case: Case, seed: int, options: list[str], folder: str) -> str:
    def fusde(arguments: str) -> None:
        subprocess.run([program, *arguments.split()], check=True, cwd=folder, capture_output=True)

    def paths_from(arguments: str) -> np.ndarray:
        fusde(f"{arguments} --paths {PATHS} --out paths.npy")
        return np.load(Path(folder, "paths.npy"))[..., 0].astype(float)

    data, real = (paths_from(f"simulate {case.process} --points {case.points} --seed {n}") for n in (seed, seed + 1000))
    data[np.random.default_rng(seed).random(data.shape) < case.missing] = np.nan
    np.save(Path(folder, "data.npy"), data)
    began = time.perf_counter()
    fusde(f"train data.npy --out run --seed {seed} {case.options} {' '.join(options)}")
    seconds = time.perf_counter() - began
    fake = paths_from("sample run/model.safetensors")
    points = [round(share * (case.points - 1)) for share in (0.1, 0.3, 0.5, 0.7, 0.9)]
    worst = max(ks(real[:, point], fake[:, point]) for point in points)
    volatility = np.diff(fake).std(0).mean() / np.diff(real).std(0).mean() - 1
    return f"{seconds:.0f} | {worst:.3f} | {volatility:+.1%} | {case.extra(real, fake)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `fusde train`.")
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/fusde")
    known, options = parser.parse_known_args()
    print("| Data | Seed | Seconds | KS | Volatility | |\n" + "| --- " * 6 + "|")
    for name in known.cases.split(","):
        for seed in map(int, known.seeds.split(",")):
            with tempfile.TemporaryDirectory() as folder:
                row = measure(known.program.resolve(), CASES[name], seed, options, folder)
            print(f"| `{name}` | {seed} | {row} |", flush=True)


if __name__ == "__main__":
    main()
