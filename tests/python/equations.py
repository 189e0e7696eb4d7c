"""What the tests of fusde.torch share."""

import pytest
import torch
import torchsde
from torch import nn

import fusde.torch

BATCH, STATE, NOISE = 7, 4, 2
DT = 0.125
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")),
]


class Equation(nn.Module):
    """Fields of the time and the state, for any type of noise."""

    def __init__(self, noise_type="diagonal", sde_type="ito"):
        super().__init__()
        torch.manual_seed(0)
        self.noise_type, self.sde_type = noise_type, sde_type
        self.channels = {"diagonal": STATE, "scalar": 1}.get(noise_type, NOISE)
        self.net = nn.Sequential(nn.Linear(STATE + 1, 9), nn.Softplus(), nn.Linear(9, STATE))
        self.spread = nn.Linear(STATE, STATE * NOISE)
        self.scale = nn.Parameter(0.5 + torch.rand(STATE))

    def f(self, t, y):
        return self.net(torch.cat([t.expand(len(y), 1), y], 1)) - y

    def h(self, t, y):
        return -self.scale * y

    def g(self, t, y):
        if self.noise_type == "general":
            return 0.3 * self.spread(y).tanh().view(len(y), STATE, NOISE) + torch.eye(STATE, NOISE).to(y)
        if self.noise_type == "additive":
            return (t.cos() * self.spread.bias).view(STATE, NOISE).expand(len(y), -1, -1)
        own = 0.3 * self.scale * (1.5 + (y + t).sin())
        return own if self.noise_type == "diagonal" else own.unsqueeze(2)


def start(batch=BATCH, state=STATE, **options):
    return torch.randn(batch, state, generator=torch.Generator().manual_seed(1)).to(**options).requires_grad_()


def motion(y0, channels, area="space-time", kind=torchsde.BrownianInterval):
    return kind(
        0.0, 1.0, (len(y0), channels), dtype=y0.dtype, device=y0.device, entropy=3, levy_area_approximation=area
    )


def assert_close(got, expected, tolerance=1e-4):
    for a, b in zip(got, expected, strict=True):
        assert a.shape == b.shape and a.dtype == b.dtype
        assert (a - b).norm() <= tolerance * b.norm() + 1e-6


def gradients(loss, leaves, **options):
    found = torch.autograd.grad(loss, leaves, allow_unused=True, **options)
    return [torch.zeros_like(leaf) if x is None else x for leaf, x in zip(leaves, found, strict=True)]


def with_gradients(values, leaves):
    values = list(values) if isinstance(values, tuple) else [values]
    return [*values, *gradients(sum(x.square().sum() for x in values), leaves)]


def assert_matches_torchsde(sde, y0, bm, call="sdeint", ts=(0, 0.3, 0.5, 1), leaves=(), tolerance=1e-4, **options):
    ts, leaves = y0.new_tensor(ts), [y0, *sde.parameters(), *leaves]
    got, expected = (
        with_gradients(getattr(library, call)(sde, y0, ts, bm, **{"dt": DT} | options), leaves)
        for library in (fusde.torch, torchsde)
    )
    assert_close(got, expected, tolerance)


def explained(sde, y0, bm=None, **options):
    return fusde.torch.explain(sde, y0, y0.new_tensor([0, 1]), bm=bm, **{"dt": DT} | options)
