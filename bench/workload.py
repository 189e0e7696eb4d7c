"""What the comparison and its peers share."""

from collections.abc import Callable
from dataclasses import dataclass

Operations = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Workload:
    """The sizes that fusde_bench reports with each timing."""

    state: int
    width: int
    depth: int
    noise: int
    initial_noise: int
    channels: int
    labels: int
    points: int
    batch: int

    def networks(self, critic: bool) -> list[list[int]]:
        """The layer sizes of one side's initial network, drift, diffusion and readout."""
        first, control, last = (
            (self.channels, self.channels, 1) if critic else (self.initial_noise, self.noise, self.channels)
        )
        hidden = self.depth * [self.width]
        field = [1 + self.state + self.labels, *hidden]
        return [
            [first + self.labels, *hidden, self.state],
            [*field, self.state],
            [*field, self.state * control],
            [self.state, last],
        ]
