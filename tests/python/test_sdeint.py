"""sdeint and sdeint_adjoint against torchsde's, on the same noise."""

import inspect
import math

import pytest
import torch
import torchsde
from equations import (
    BATCH,
    DEVICES,
    DT,
    NOISE,
    STATE,
    Equation,
    assert_close,
    assert_matches_torchsde,
    explained,
    gradients,
    motion,
    start,
    with_gradients,
)

import fusde.torch

ALL = ["diagonal", "scalar", "additive", "general"]
METHODS = [
    *((method, "ito", noise) for method in (None, "euler") for noise in ALL),
    *((method, "ito", noise) for method in ("milstein", "srk") for noise in ALL[:3]),
    *((method, "stratonovich", noise) for method in (None, "heun", "euler_heun", "reversible_heun") for noise in ALL),
    *(("milstein", "stratonovich", noise) for noise in ALL[:3]),
]


@pytest.mark.parametrize("name", ["sdeint", "sdeint_adjoint"])
def test_the_signature_is_torchsdes(name):
    ours, theirs = (inspect.signature(getattr(x, name)).parameters.values() for x in (fusde.torch, torchsde))
    assert [(x.name, x.default) for x in ours] == [(x.name, x.default) for x in theirs]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method, sde_type, noise_type", METHODS)
def test_every_method_is_fused_and_matches(device, method, sde_type, noise_type):
    sde, y0 = Equation(noise_type, sde_type).to(device), start(device=device)
    bm = motion(y0, sde.channels)
    assert explained(sde, y0, bm, method=method).fused
    assert_matches_torchsde(sde, y0, bm, method=method)


@pytest.mark.parametrize("method, sde_type, noise_type", METHODS)
def test_every_method_matches_in_float64(method, sde_type, noise_type):
    sde, y0 = Equation(noise_type, sde_type).double(), start(dtype=torch.float64)
    assert not explained(sde, y0, method=method).fused
    assert_matches_torchsde(sde, y0, motion(y0, sde.channels), method=method, tolerance=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("method, sde_type, noise_type", METHODS)
def test_the_adjoint_matches(dtype, method, sde_type, noise_type):
    sde, y0 = Equation(noise_type, sde_type).to(dtype), start(dtype=dtype)
    assert_matches_torchsde(sde, y0, motion(y0, sde.channels), "sdeint_adjoint", ts=(0, 0.25, 1), method=method)


def test_the_adjoint_takes_chosen_parameters_and_times_between_steps():
    sde, y0 = Equation(), start()
    assert_matches_torchsde(sde, y0, motion(y0, STATE), "sdeint_adjoint", adjoint_params=[sde.scale])


# The continuous adjoint's gradient differs from backpropagation's by an error of the solver's order.
@pytest.mark.parametrize("method, tolerance", [("midpoint", 5e-3), ("reversible_heun", 1e-4)])
def test_the_adjoints_gradient_can_be_differentiated(method, tolerance):
    sde, y0 = Equation("general", "stratonovich"), start()
    bm, leaves = motion(y0, NOISE), [y0, *sde.parameters()]

    def penalty(solve):
        values = solve(sde, y0 * sde.scale, [0, 1], bm, method, dt=1 / 64)
        slopes = gradients(values.sin().sum(), leaves, create_graph=True)
        return gradients(sum(x.square().sum() for x in slopes), leaves)

    assert_close(penalty(fusde.torch.sdeint_adjoint), penalty(torchsde.sdeint), tolerance)


@pytest.mark.parametrize("kind", [torchsde.BrownianInterval, fusde.torch.BrownianInterval])
@pytest.mark.parametrize("noise_type", ["diagonal", "general"])
def test_log_ode_matches(kind, noise_type):
    sde, y0 = Equation(noise_type, "stratonovich"), start()
    bm = motion(y0, sde.channels, "foster", kind)
    assert explained(sde, y0, bm, method="log_ode").fused
    assert_matches_torchsde(sde, y0, bm, method="log_ode")


@pytest.mark.parametrize("sde_type", ["ito", "stratonovich"])
def test_milstein_without_derivatives_matches(sde_type):
    sde, y0 = Equation("diagonal", sde_type), start()
    assert_matches_torchsde(sde, y0, motion(y0, STATE), method="milstein", options={"grad_free": True})


@pytest.mark.parametrize("call", ["sdeint", "sdeint_adjoint"])
@pytest.mark.parametrize("noise_type", ALL)
def test_logqp_matches(call, noise_type):
    sde, y0 = Equation(noise_type, "stratonovich"), start()
    bm = motion(y0, sde.channels + (noise_type == "diagonal"))
    assert explained(sde, y0, bm, logqp=True).fused
    assert_matches_torchsde(sde, y0, bm, call, logqp=True)


class Together(Equation):
    def f_and_g(self, t, y):
        return 2 * self.f(t, y), self.g(t, y)


class ByProduct(Equation):
    def g_prod(self, t, y, v):
        g = self.g(t, y)
        return g * v if self.noise_type == "diagonal" else (g @ v[..., None])[..., 0]


class OnlyProducts(torch.nn.Module):
    def __init__(self, noise_type, sde_type):
        super().__init__()
        self.inner = ByProduct(noise_type, sde_type)
        self.noise_type, self.sde_type, self.channels = noise_type, sde_type, self.inner.channels

    def f_and_g_prod(self, t, y, v):
        return self.inner.f(t, y), self.inner.g_prod(t, y, v)


@pytest.mark.parametrize("kind", [Together, ByProduct, OnlyProducts])
@pytest.mark.parametrize("noise_type", ["diagonal", "general"])
@pytest.mark.parametrize("method, sde_type", [("euler", "ito"), ("heun", "stratonovich")])
def test_every_way_to_give_the_fields(kind, noise_type, method, sde_type):
    sde, y0 = kind(noise_type, sde_type), start()
    bm = motion(y0, sde.channels)
    assert explained(sde, y0, bm, method=method).fused
    assert_matches_torchsde(sde, y0, bm, method=method)


def test_names_choose_the_fields():
    sde, y0 = Equation(), start()
    assert_matches_torchsde(sde, y0, motion(y0, STATE), names={"drift": "h"})


def test_a_solve_goes_on_from_its_extra_state():
    sde, y0 = Equation("general", "stratonovich"), start()
    options = {"bm": motion(y0, NOISE), "method": "reversible_heun", "dt": DT}

    def in_halves(solve):
        first, extra = solve(sde, y0, [0, 0.5], extra=True, **options)
        second = solve(sde, first[-1], [0.5, 1], extra_solver_state=extra, **options)
        return with_gradients((second, *extra), [y0, *sde.parameters()])

    assert_close(in_halves(fusde.torch.sdeint), in_halves(torchsde.sdeint))


class Smooth:
    """Brownian motion is so rough that rounding would soon change which adaptive steps are taken."""

    levy_area_approximation = "space-time"

    def __init__(self, y0):
        self.shape, self.dtype, self.device = y0.shape, y0.dtype, y0.device
        self.rates = 3 * y0.detach()

    def __call__(self, begin, end, return_U=False, return_A=False):
        change = (self.rates * end).sin() - (self.rates * begin).sin()
        return (change, 0.5 * (end - begin) * change) if return_U else change


@pytest.mark.parametrize("method", ["srk", "milstein"])
def test_adaptive_steps_match(method):
    sde, y0 = Equation().double(), start(dtype=torch.float64)
    assert_matches_torchsde(sde, y0, Smooth(y0), method=method, adaptive=True, rtol=1e-3, atol=1e-3, tolerance=1e-8)


def test_an_adaptive_adjoint_nears_the_exact_gradient():
    sde, y0 = Equation("diagonal", "stratonovich"), start()
    bm, leaves = Smooth(y0), [y0, *sde.parameters()]
    got = fusde.torch.sdeint_adjoint(sde, y0, [0, 0.5, 1], bm, dt=0.5, adaptive=True, adjoint_adaptive=True)
    expected = fusde.torch.sdeint(sde, y0, [0, 0.5, 1], bm, dt=2**-9)
    assert_close(with_gradients(got, leaves), with_gradients(expected, leaves), 3e-3)


def test_the_default_noise_has_the_right_law():
    class Geometric(fusde.torch.SDEIto):
        def f(self, t, y):
            return 0.5 * y

        def g(self, t, y):
            return 0.4 * y

    ends = fusde.torch.sdeint(Geometric("diagonal"), torch.ones(40000, 1), [0, 1], dt=0.05)[-1].log()
    assert ends.mean().item() == pytest.approx(0.42, abs=0.015) and ends.std().item() == pytest.approx(0.4, abs=0.01)


def test_there_is_no_sliver_step():
    assert "100 steps" in fusde.torch.explain(Equation(), start(), torch.linspace(0, 1, 101), dt=0.01).reason


def test_values_that_are_not_finite_are_returned():
    y0 = start().detach()
    y0[2] = math.nan
    ends = fusde.torch.sdeint(Equation(), y0, [0, 1], dt=DT)[-1]
    assert ends.isnan().any(1).tolist() == [path == 2 for path in range(BATCH)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_path_on_its_own_times_is_that_path_alone(dtype):
    class Quiet(Equation):
        def g(self, t, y):
            return 0 * y

    sde, y0 = Quiet("diagonal", "stratonovich").to(dtype), start(dtype=dtype)
    ts, leaves = (0.05 + torch.rand(BATCH, 4, dtype=dtype)).cumsum(1), [y0, *sde.parameters()]
    alone = [fusde.torch.sdeint(sde, y0[path, None], ts[path], dt=DT) for path in range(BATCH)]
    assert fusde.torch.explain(sde, y0, ts, dt=DT).fused == (dtype == torch.float32)
    together = fusde.torch.sdeint(sde, y0, ts, dt=DT)
    assert_close(with_gradients(together, leaves), with_gradients(torch.cat(alone, 1), leaves))


@pytest.mark.parametrize(
    "change",
    [
        {"method": "midpoint"},
        {"method": "nonsense"},
        {"ts": [0, 1, 0.5]},
        {"y0": torch.zeros(STATE)},
        {"bm": torchsde.BrownianInterval(0.0, 1.0, (BATCH, STATE + 1)), "method": "euler"},
        {"bm": torchsde.BrownianInterval(0.0, 1.0, (BATCH, STATE))},
    ],
)
def test_what_torchsde_refuses_is_refused(change):
    for library in (torchsde, fusde.torch):
        with pytest.raises(ValueError):
            library.sdeint(**{"sde": Equation(), "y0": start(), "ts": [0, 1], "dt": DT} | change)
