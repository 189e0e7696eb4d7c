import copy
import math

import numpy as np
import pytest
import torch
import torchsde
from equations import DEVICES, assert_close, with_gradients
from torch import nn

import fusde
import fusde.torch

BATCH, STATE, NOISE = 6, 4, 2


class OwnLipSwish(nn.Module):
    def forward(self, x):
        return 0.909 * x * torch.sigmoid(x)


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


def network(inputs, outputs, activation=nn.Softplus):
    return nn.Sequential(
        nn.Linear(inputs, 9),
        activation(),
        nn.Sequential(nn.Linear(9, 7, bias=False), activation()),
        nn.Linear(7, outputs),
        nn.Tanh(),
    )


class Equation(nn.Module):
    """The same networks, as torchsde takes them."""

    def __init__(self, activation=nn.Softplus, timed=True, noise_type="general", sde_type="stratonovich"):
        super().__init__()
        torch.manual_seed(0)
        self.timed, self.noise_type, self.sde_type = timed, noise_type, sde_type
        self.drift, self.prior = (network(STATE + timed, STATE, activation) for _ in range(2))
        self.diffusion = network(STATE + timed, STATE * (NOISE if noise_type == "general" else 1), activation)

    def inputs(self, t, y):
        return torch.cat([t.expand(len(y), 1).to(y), y], 1) if self.timed else y

    def f(self, t, y):
        return self.drift(self.inputs(t, y))

    def h(self, t, y):
        return self.prior(self.inputs(t, y))

    def g(self, t, y):
        values = self.diffusion(self.inputs(t, y))
        return values.view(len(y), STATE, NOISE) if self.noise_type == "general" else values


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "activation, timed, method, noise_type, sde_type, route",
    [
        (nn.Softplus, True, "midpoint", "general", "stratonovich", "fused"),
        (OwnLipSwish, True, "reversible_heun", "general", "stratonovich", "fused"),
        (nn.SiLU, False, "euler", "general", "ito", "fused"),
        (nn.Tanh, False, "heun", "diagonal", "stratonovich", "fused"),
        (Centred, False, "heun", "diagonal", "stratonovich", "unfused"),
    ],
)
def test_a_neural_sde_matches_sdeint(device, activation, timed, method, noise_type, sde_type, route):
    equation = Equation(activation, timed, noise_type, sde_type).to(device)
    fused = fusde.torch.NeuralSDE(
        equation.drift, equation.diffusion, method=method, noise_type=noise_type, sde_type=sde_type
    )
    y0 = torch.randn(BATCH, STATE, device=device, requires_grad=True)
    ts, leaves = torch.tensor([0, 0.5, 1.0], device=device), [y0, *fused.parameters()]
    size = (BATCH, NOISE if noise_type == "general" else STATE)
    for kind in (fusde.torch.BrownianInterval, torchsde.BrownianInterval):
        bm = kind(0.0, 1.0, size, device=device, entropy=1)
        expected = with_gradients(torchsde.sdeint(equation, y0, ts, bm, method, dt=0.125), leaves)
        assert_close(with_gradients(fused(y0, ts, bm=bm, dt=0.125), leaves), expected, 1e-4)
    assert fused.route == route


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("gradients", ["backpropagation", "reversible"])
def test_a_gradient_penalty_matches_plain_autograd(device, gradients):
    equation = Equation().to(device)
    critic = fusde.torch.NeuralCDE(equation.drift, equation.diffusion, method="reversible_heun", gradients=gradients)
    ts = torch.linspace(0, 1, 9, device=device)

    def plain(h0, path, ts, last_only):
        y = z = h0
        for k in range(len(ts) - 1):

            def change(t, x, k=k):
                return equation.f(t, x) / 8 + (equation.g(t, x) @ (path[:, k + 1] - path[:, k])[..., None])[..., 0]

            before = change(ts[k], z)
            z = 2 * y - z + before
            y = y + (before + change(ts[k + 1], z)) / 2
        return y

    def penalty_gradients(solve):
        torch.manual_seed(1)
        path = (0.2 * torch.randn(BATCH, 9, NOISE, device=device)).requires_grad_()
        score = solve(path[:, 0].repeat(1, 2), path, ts, last_only=True).tanh().sum()
        (slope,) = torch.autograd.grad(score, path, create_graph=True)
        return torch.autograd.grad(
            (slope.flatten(1).norm(dim=1) - 1).square().mean() + score, [path, *critic.parameters()]
        )

    assert_close(penalty_gradients(critic), penalty_gradients(plain), 2e-4)
    assert critic.route == "fused"


def test_derivatives_agree_with_finite_differences_in_float64():
    sde = fusde.torch.NeuralSDE(network(4, 2), network(4, 2)).double()
    bm = fusde.torch.BrownianInterval(0, 1, (2, 1), entropy=0)
    inputs = [torch.randn(2, size, dtype=torch.float64, requires_grad=True) for size in (2, 1)]
    assert torch.autograd.gradgradcheck(lambda y0, condition: sde(y0, [0, 0.5, 1], bm=bm, condition=condition), inputs)


def test_logqp_matches_torchsde():
    equation = Equation().double()
    sde = fusde.torch.NeuralSDE(equation.drift, equation.diffusion, prior_drift=equation.prior)
    y0, ts = torch.randn(BATCH, STATE, dtype=torch.float64), torch.tensor([0, 0.5, 1], dtype=torch.float64)
    bm = fusde.torch.BrownianInterval(0, 1, (BATCH, NOISE), torch.float64, dt=0.25)
    got, expected = (
        sde(y0, ts, bm=bm, dt=0.25, logqp=True),
        torchsde.sdeint(equation, y0, ts, bm, "midpoint", dt=0.25, logqp=True),
    )
    assert_close(*(with_gradients(kl, list(sde.parameters())) for _, kl in (got, expected)), 1e-5)


def test_the_users_optimiser_trains_it_and_the_seed_repeats():
    equation = Equation()
    sde = copy.deepcopy(fusde.torch.NeuralSDE(equation.drift, equation.diffusion))
    optimiser = torch.optim.Adam(sde.parameters(), 0.03)
    for _ in range(100):
        optimiser.zero_grad()
        loss = (sde(torch.zeros(32, STATE), [0, 1, 2])[-1] - 1).square().mean()
        loss.backward()
        optimiser.step()
    assert loss < 0.02
    draws = [(torch.manual_seed(seed), sde(torch.zeros(2, STATE), [0, 1]))[1] for seed in (1, 1, 2)]
    assert torch.equal(draws[0], draws[1]) and not torch.equal(draws[0], draws[2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "method, gradients, tolerance", [("reversible_heun", "reversible", 1e-4), ("midpoint", "adjoint", 2e-2)]
)
def test_gradients_in_constant_memory_match_backpropagation(dtype, method, gradients, tolerance):
    torch.manual_seed(0)
    fields = network(STATE + 3, STATE).to(dtype), network(STATE + 3, STATE * NOISE).to(dtype)
    y0, condition = (torch.randn(BATCH, size, dtype=dtype, requires_grad=True) for size in (STATE, 2))
    bm = fusde.torch.BrownianInterval(0, 1, (BATCH, NOISE), dtype, entropy=1)

    def solved(gradients):
        sde = fusde.torch.NeuralSDE(*fields, method=method, gradients=gradients)
        values = sde(y0, [0, 0.5, 1], bm=bm, dt=1 / 32, condition=condition)
        assert sde.route == ("fused" if dtype == torch.float32 else "unfused")
        return with_gradients(values, [y0, condition, *sde.parameters()])

    assert_close(solved(gradients), solved("backpropagation"), tolerance)


def test_calibration_recovers_black_scholes_prices_and_a_delta():
    def call(strike):
        below = torch.special.ndtr(torch.tensor([0.1, -0.1]) - math.log(strike) / 0.2)
        return (below[0] - strike * below[1]).item()

    strikes = [0.01, 0.8, 0.9, 1, 1.1, 1.25]
    model = fusde.Model.untrained([0, 0.5, 1], [1], [0.2], positive=True)
    fits = fusde.torch.calibrate(
        model,
        lambda paths: (paths[:, -1] - paths.new_tensor(strikes)).relu(),
        list(map(call, strikes)),
        0.001,
        steps=800,
    )
    assert all(fit.within_tolerance for fit in fits)
    spot = torch.ones(1, requires_grad=True)
    (fusde.torch.sample(model, 50000, start=spot)[:, -1] - 1).relu().mean().backward()
    assert spot.grad.item() == pytest.approx(0.5398, abs=0.02)


@pytest.mark.parametrize("device", DEVICES)
def test_tensors_cross_by_dlpack(device):
    paths = fusde.simulate("ou", 50, points=4)
    model = fusde.train(torch.from_numpy(paths).to(device), steps=4, device=device)
    np.testing.assert_array_equal(model.sample(5), fusde.train(paths, steps=4, device=device).sample(5))
    kept = torch.from_dlpack(model.sample(5, on_device=True))
    assert kept.device.type == device
    np.testing.assert_allclose(kept.cpu(), model.sample(5), atol=1e-5)
