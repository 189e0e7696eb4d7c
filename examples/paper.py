"""Runs one of the four experiments of Kidger et al. (2021): makes its data, trains, and evaluates on held-out paths.

    python examples/paper.py ou
    python examples/paper.py air FOLDER      the twelve PRSA_Data_*.csv files of Beijing Multi-Site Air Quality
    python examples/paper.py stocks FOLDER   a LOBSTER level-1 sample; needs NumPy
    python examples/paper.py weights FOLDER  MNIST's *-ubyte.gz files; needs NumPy and PyTorch

It trains with fusde's defaults. Other options go to `fusde train`: `--preset air`, say, is the paper's own recipe.
"""

import argparse
import gzip
import subprocess
import sys
from pathlib import Path


def find(folder: Path, *patterns: str) -> list[Path]:
    """The files that match the first pattern that matches any."""
    for pattern in patterns:
        if files := sorted(folder.glob(pattern)):
            return files
    sys.exit(f"{folder} has no file like {patterns[-1]}")


def make_stocks(folder: Path, out: Path) -> None:
    import numpy as np

    ask, bid = np.loadtxt(find(folder, "*orderbook*")[0], delimiter=",", usecols=(0, 2), unpack=True) / 10_000
    moved = np.append(True, (np.diff(ask) != 0) | (np.diff(bid) != 0))
    table = np.column_stack([(ask + bid) / 2, np.log(ask - bid)])[moved]
    np.savetxt(out, table, fmt="%.10g", delimiter=",", header="midpoint,log_spread", comments="")


def make_weights(folder: Path, out: Path) -> None:
    """One path for each scalar weight of ten small convolutional networks, seen after each of 100 epochs."""
    import numpy as np
    import torch
    from torch import nn

    def read(kind: str, header_bytes: int) -> torch.Tensor:
        content = gzip.decompress(find(folder, f"train-{kind}*.gz", f"*-{kind}*.gz")[0].read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header_bytes))

    images, digits = read("images", 16).view(-1, 1, 28, 28) / 255, read("labels", 8).long()
    paths = []
    for seed in range(10):
        torch.manual_seed(seed)
        layers = [nn.Conv2d(1, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(72, 10)]
        network = nn.Sequential(*layers)
        optimizer = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
        history = []
        for _ in range(100):
            for batch in torch.randperm(len(images)).split(500):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(images[batch]), digits[batch]).backward()
                optimizer.step()
            history.append(nn.utils.parameters_to_vector(network.parameters()).detach())
        paths.append(torch.stack(history, dim=1))
    np.save(out, torch.cat(paths).numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=["ou", "air", "stocks", "weights"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    parser.add_argument("--out", type=Path, help="by default, build/paper/EXPERIMENT")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/fusde")
    known, options = parser.parse_known_args()
    out = known.out or Path(__file__).parents[1] / "build/paper" / known.experiment
    out.mkdir(parents=True, exist_ok=True)

    def fusde(*arguments: str | Path) -> None:
        if status := subprocess.run([known.program.resolve(), *arguments]).returncode:
            sys.exit(status)

    data: list[str | Path] = [out / "data.npy"]
    if known.experiment == "ou":
        fusde("simulate", "ou", "--paths", "8192", "--out", data[0])
    elif known.experiment == "air":
        data = [*find(known.folder, "PRSA_Data_*.csv*"), "--label", "station", "--window", "24"]
        data += ["--channels", "SO2,NO2,CO,O3,PM2.5,PM10"]
    elif known.experiment == "stocks":
        make_stocks(known.folder, out / "data.csv")
        data = [out / "data.csv", "--window", "100", "--stride", "2"]
    elif not (out / "data.npy").exists():
        make_weights(known.folder, out / "data.npy")
    fusde("train", *data, "--out", out, *options)
    predicted = "0.5" if known.experiment == "air" else "0.2"
    fusde("evaluate", out / "model.safetensors", *data, "--held-out", "--predict", predicted)


if __name__ == "__main__":
    main()
