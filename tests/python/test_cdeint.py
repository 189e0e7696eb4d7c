"""cdeint against torchcde's."""

import pytest
import torch
import torchcde
from equations import assert_close, with_gradients
from torch import nn

import fusde.torch
from fusde.torch import _solve

HIDDEN, CHANNELS, KNOTS = 5, 3, 6
PATHS = [
    ("linear_interpolation_coeffs", "LinearInterpolation", {}),
    ("linear_interpolation_coeffs", "LinearInterpolation", {"rectilinear": 0}),
    ("hermite_cubic_coefficients_with_backward_differences", "CubicSpline", {}),
]


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(HIDDEN, 8), nn.Softplus(), nn.Linear(8, HIDDEN * CHANNELS), nn.Tanh())

    def forward(self, t, z):
        return self.net(z).view(*z.shape[:-1], HIDDEN, CHANNELS)


def solved(library, kind, batch=(7,), dtype=torch.float32, times=None, **options):
    field, (coefficients, interpolation, making) = Field().to(dtype), kind
    data = (0.3 * torch.randn(*batch, KNOTS, CHANNELS)).to(dtype).requires_grad_()
    z0 = torch.randn(*batch, HIDDEN).to(dtype).requires_grad_()
    path = getattr(library, interpolation)(getattr(library, coefficients)(data, **making))
    if options.get("options") == "knots":
        options["options"] = {"jump_t": path.grid_points}
    values = library.cdeint(path, field, z0, path.interval if times is None else times, adjoint=False, **options)
    return [x.float() for x in with_gradients(values, [z0, data, *field.parameters()])]


@pytest.fixture
def fused_only(monkeypatch):
    monkeypatch.setattr(_solve, "solve_eagerly", lambda *given: pytest.fail("it was not fused"))


@pytest.mark.parametrize("kind", PATHS)
@pytest.mark.parametrize("method", ["euler", "midpoint", "rk4"])
def test_fixed_steps_match(fused_only, kind, method):
    options = {"method": method, "options": {"step_size": 0.5}, "times": torch.tensor([0, 1.25, 5])}
    assert_close(solved(fusde.torch, kind, **options), solved(torchcde, kind, **options))


@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_any_batch_axes_match(batch):
    options = {"method": "rk4", "options": {"step_size": 0.5}}
    assert_close(solved(fusde.torch, PATHS[2], batch, **options), solved(torchcde, PATHS[2], batch, **options))


@pytest.mark.parametrize("kind", PATHS)
def test_the_default_is_one_step_from_knot_to_knot(fused_only, kind):
    expected = solved(torchcde, kind, method="rk4", options={"step_size": 1, "perturb": True})
    assert_close(solved(fusde.torch, kind), expected)


@pytest.mark.parametrize("kind", PATHS)
def test_tolerances_bring_it_near_the_exact_answer(fused_only, kind):
    exact = solved(torchcde, kind, dtype=torch.float64, options="knots", rtol=1e-8, atol=1e-9)
    assert_close(solved(fusde.torch, kind, rtol=1e-6, atol=1e-7), exact, 5e-5)


@pytest.mark.parametrize("method", ["midpoint", "reversible_heun"])
def test_torchsdes_methods_match(fused_only, method):
    options = {"backend": "torchsde", "method": method, "dt": 0.5}
    assert_close(solved(fusde.torch, PATHS[0], **options), solved(torchcde, PATHS[0], **options))
