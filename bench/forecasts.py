"""Trains forecasts of the Ornstein-Uhlenbeck process, and sets them beside its exact conditional law. Needs fusde."""

import numpy as np

import fusde

CONTEXT, HISTORIES, SCENARIOS = 8, 400, 8192


def exact(now: float, ahead: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of dz = (0.02 t - 0.1 z) dt + 0.4 dW."""
    trend = 0.2 * (CONTEXT - 1) - 2
    return trend + 0.2 * ahead + (now - trend) * np.exp(-0.1 * ahead), 0.4 * np.sqrt((1 - np.exp(-0.2 * ahead)) / 0.2)


def main() -> None:
    print("| Seed | Mean | At the worst step | Spread | At the worst step | Covered |\n" + "| --- " * 6 + "|")
    for seed in range(3):
        model = fusde.train(fusde.simulate("ou", 8192, seed=seed), context=CONTEXT, seed=seed, progress=False)
        errors, covered = [], []
        for index, path in enumerate(fusde.simulate("ou", HISTORIES, seed=seed + 1000)[..., 0]):
            futures = model.sample(SCENARIOS, history=path[:CONTEXT], seed=index)[..., 0]
            mean, spread = exact(path[CONTEXT - 1], np.array(model.times))
            errors.append([(futures.mean(0) - mean) / spread, futures.std(0) / spread - 1])
            low, high = np.quantile(futures, [0.05, 0.95], axis=0)
            covered.append((low < path[CONTEXT:]) & (path[CONTEXT:] < high))
        by_step = np.sqrt(np.square(errors).mean(0))
        cells = " | ".join(f"{steps.mean():.1%} | {steps.max():.1%}" for steps in by_step)
        print(f"| {seed} | {cells} | {np.mean(covered):.1%} |", flush=True)


if __name__ == "__main__":
    main()
