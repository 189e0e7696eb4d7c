"""The three operations in PyTorch: through torchsde, as a plain loop, and with each step compiled."""

import itertools
from collections.abc import Callable

import torch
import torch._dynamo
from torch import Tensor, nn
from workload import Operations, Workload


def mlp(sizes: list[int]) -> nn.Sequential:
    layers = [part for pair in itertools.pairwise(sizes) for part in (nn.Linear(*pair), nn.Softplus())]
    return nn.Sequential(*layers[:-1])


class Side(nn.Module):
    noise_type = "general"
    sde_type = "stratonovich"

    def __init__(self, workload: Workload, critic: bool) -> None:
        super().__init__()
        self.initial, self.drift, self.diffusion, self.readout = map(mlp, workload.networks(critic))
        classes = torch.arange(workload.batch)[:, None] % max(1, workload.labels)
        self.labels = (classes == torch.arange(workload.labels)).float()
        self.times = torch.arange(float(workload.points))

    def condition(self, rows: int) -> Tensor:
        return self.labels if rows == len(self.labels) else torch.cat([self.labels, self.labels])

    def start(self, inputs: Tensor) -> Tensor:
        return self.initial(torch.cat([inputs, self.condition(len(inputs))], dim=1))

    def f_and_g(self, time: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        inputs = torch.cat([time.expand(len(state), 1), state, self.condition(len(state))], dim=1)
        return torch.tanh(self.drift(inputs)), torch.tanh(self.diffusion(inputs)).unflatten(1, (state.shape[1], -1))

    def step(self, time: Tensor, state: Tensor, increment: Tensor) -> Tensor:
        probe = state
        for offset, share in ((0.0, 0.5), (0.5, 1.0)):
            drift, diffusion = self.f_and_g(time + offset, probe)
            probe = torch.add(state, drift + (diffusion * increment.unsqueeze(1)).sum(2), alpha=share)
        return probe

    def states(self, start: Tensor, increments: Tensor, step: Callable[..., Tensor]) -> list[Tensor]:
        states = [start]
        for time, increment in zip(self.times, increments, strict=False):
            states.append(step(self, time, states[-1], increment))
        return states


def replayed(operation: Callable[[], object]) -> Callable[[], object]:
    """Captures the operation as one CUDA graph, after the warm-up that capture requires."""
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in range(2):
            operation()
    stream.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        operation()

    # The graph reads the tensors that the operation holds.
    def replay(_kept: object = operation) -> None:
        graph.replay()

    return replay


def peak_mib(operation: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    operation()
    return torch.cuda.max_memory_allocated() / 2**20


def prepare(peer: str, name: str, workload: Workload, device: str) -> Callable[[], object]:
    torch.set_default_device(device)
    # Past eight shapes, a compiled function would quietly run uncompiled.
    torch._dynamo.config.cache_size_limit = 64
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    generator, critic = Side(workload, critic=False), Side(workload, critic=True)
    batch, steps = workload.batch, workload.points - 1
    real = torch.randn(workload.points, batch, workload.channels)
    drawn = torch.randn(steps, batch, workload.noise)
    step = torch.compile(Side.step, dynamic=False) if peer == "torch-compile" else Side.step

    def generate() -> Tensor:
        start = generator.start(torch.randn(batch, workload.initial_noise))
        if peer != "torchsde":
            return generator.readout(torch.stack(generator.states(start, drawn, step)))
        import torchsde

        motion = torchsde.BrownianInterval(0.0, float(steps), (batch, workload.noise), device=device, dt=1.0)
        return generator.readout(torchsde.sdeint(generator, start, generator.times, motion, "midpoint", dt=1.0))

    def score(paths: Tensor, step: Callable[..., Tensor] = step) -> Tensor:
        return critic.readout(critic.states(critic.start(paths[0]), torch.diff(paths, dim=0), step)[-1])

    def critic_step() -> object:
        fake = sample()
        mixed = (fake + torch.rand(batch, 1) * (real - fake)).requires_grad_()
        # Compiled functions cannot be differentiated twice.
        slope = torch.autograd.grad(score(mixed, Side.step).sum(), mixed, create_graph=True)[0]
        real_scores, fake_scores = score(torch.cat([real, fake], dim=1)).chunk(2)
        penalty = (torch.linalg.vector_norm(slope, dim=(0, 2)) - 1) ** 2
        return torch.autograd.grad((fake_scores - real_scores).mean() + 10 * penalty.mean(), list(critic.parameters()))

    sample = torch.no_grad()(generate)
    operations: Operations = {
        "sample": sample,
        "generator_step": lambda: torch.autograd.grad(score(generate()).mean(), list(generator.parameters())),
        "critic_step": critic_step,
    }
    if device == "cpu":
        return operations[name]
    run = operations[name] if peer == "torchsde" else replayed(operations[name])
    return lambda: (run(), torch.cuda.synchronize())
