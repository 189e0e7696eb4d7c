"""Seeded random fields, fused in float32, against the same fields on PyTorch's ops in float64."""

import copy
import random

import pytest
import torch
from equations import DEVICES, DT, assert_close, explained, gradients, start
from torch import nn
from torch.nn import functional as F

import fusde.torch

# Each keeps a bounded argument bounded, and has no kink for rounding to cross often.
OF_ONE = [
    torch.tanh,
    torch.sigmoid,
    torch.sin,
    torch.cos,
    torch.atan,
    torch.erf,
    F.softplus,
    F.silu,
    F.gelu,
    F.mish,
    F.softsign,
    F.logsigmoid,
    lambda x: F.gelu(x, approximate="tanh"),
    lambda x: (-x * x).exp(),
    lambda x: (1 + x**2).log(),
    lambda x: (1 + x.square()).rsqrt(),
    lambda x: 1 / (2 + x.cos()),
    lambda x: x.softmax(-1),
    lambda x: x.log_softmax(1),
    lambda x: x - x.mean(1, keepdim=True),
    lambda x: x / (1 + x.norm(dim=1, keepdim=True) ** 2),
    lambda x: x.roll(1, -1),
    lambda x: torch.stack(x.unbind(1)[::-1], -1),
    lambda x: (x[:, :, None] * x[:, None].sin()).mean(2),
    lambda x: x.relu() ** 3 / (1 + x * x),
]
OF_TWO = [torch.add, torch.sub, lambda a, b: a * b.tanh(), torch.logaddexp, lambda a, b: torch.lerp(a, b, b.sigmoid())]
METHODS = [
    ("euler", "ito", "general"),
    ("srk", "ito", "diagonal"),
    ("milstein", "ito", "scalar"),
    ("midpoint", "stratonovich", "diagonal"),
    ("reversible_heun", "stratonovich", "general"),
]


class Field(nn.Module):
    def __init__(self, draw, batch, state, outputs):
        super().__init__()
        width = draw.choice([3, state, 17, 40])
        self.first, self.last = nn.Linear(state, width), nn.Linear(2 * width, outputs)
        self.layers = nn.ModuleList(nn.Linear(width, width, bias=draw.random() < 0.5) for _ in range(2))
        self.by_time, self.by_path = nn.Parameter(torch.randn(width)), nn.Parameter(torch.randn(batch, width))
        self.ops = [
            (draw.choice([*OF_ONE, *self.layers, *self.layers]), draw.choice(OF_TWO), draw.random(), draw.random())
            for _ in range(draw.randint(1, 5))
        ]

    def forward(self, t, y):
        values = [(t * self.by_time).cos(), self.by_path, self.first(y)]
        for of_one, of_two, left, right in self.ops:
            varying = values[2 + int(left * (len(values) - 2))]
            values.append(of_two(of_one(varying), values[int(right * len(values))]))
        return self.last(torch.cat([values[-1], values[2]], 1)).tanh()


class Equation(nn.Module):
    def __init__(self, seed):
        super().__init__()
        draw = random.Random(seed)
        torch.manual_seed(seed)
        self.method, self.sde_type, self.noise_type = METHODS[seed % len(METHODS)]
        self.batch, self.state = draw.choice([1, 5, 23, 70]), draw.randint(1, 6)
        self.channels = {"general": draw.randint(1, 3), "scalar": 1, "diagonal": self.state}[self.noise_type]
        self.shape = (self.state,) if self.noise_type == "diagonal" else (self.state, self.channels)
        self.f = Field(draw, self.batch, self.state, self.state)
        self.diffusion = Field(draw, self.batch, self.state, torch.Size(self.shape).numel())

    def g(self, t, y):
        return 0.5 * self.diffusion(t, y).view(-1, *self.shape)


def to_second_order(sde, y0):
    size = (sde.batch, sde.channels)
    bm = fusde.torch.BrownianInterval(0, 1, size, y0.dtype, y0.device, 1, levy_area_approximation="space-time")
    leaves = [y0, *sde.parameters()]
    values = fusde.torch.sdeint(sde, y0, [0, 0.3, 0.5], bm, sde.method, DT)
    first = gradients(values.sin().sum(), leaves, create_graph=True)
    second = gradients(sum(x.square().sum() for x in first), leaves)
    return [torch.cat([x.flatten() for x in group]).double() for group in ([values], first, second)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(60))
def test_random_fields_match_to_second_order(device, seed):
    sde = Equation(seed).to(device)
    y0 = start(sde.batch, sde.state, device=device)
    assert explained(sde, y0, method=sde.method).fused
    expected = to_second_order(copy.deepcopy(sde).double(), y0.detach().double().requires_grad_())
    assert_close(to_second_order(sde, y0), expected, 2e-4)
