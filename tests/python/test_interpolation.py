import math
import warnings

import pytest
import torch
import torchcde
from torch.testing import assert_close

from fusde.torch import _interpolation as own

KINDS = [
    ("linear_interpolation_coeffs", "LinearInterpolation"),
    ("hermite_cubic_coefficients_with_backward_differences", "CubicSpline"),
    ("natural_cubic_coeffs", "CubicSpline"),
    ("natural_cubic_spline_coeffs", "CubicSpline"),
]


def data(shape, missing, dtype=torch.float64):
    torch.manual_seed(0)
    x = torch.randn(shape, dtype=dtype).masked_fill(torch.rand(shape) < missing, math.nan)
    return x, (torch.rand(shape[-2], dtype=dtype) + 0.1).cumsum(0)


@pytest.mark.parametrize("coeffs", [name for name, _ in KINDS])
@pytest.mark.parametrize("shape", [(7, 3), (5, 2, 3), (4, 3, 2), (2, 3, 9, 2)])
@pytest.mark.parametrize("missing", [0, 0.3, 0.8, 1])
def test_the_coefficients_are_torchcdes(coeffs, shape, missing):
    x, t = data(shape, missing)
    for times in (None, t):
        assert_close(getattr(own, coeffs)(x, times), getattr(torchcde, coeffs)(x, times), rtol=1e-9, atol=1e-9)
    assert_close(getattr(own, coeffs)(x.float()), getattr(torchcde, coeffs)(x.float()))


@pytest.mark.parametrize("coeffs", [name for name, _ in KINDS])
@pytest.mark.parametrize("missing", [0, 0.5])
def test_the_coefficients_have_exact_gradients(coeffs, missing):
    x, t = data((2, 6, 2), missing)
    if missing:
        x[0, :, 0] = math.nan
    assert torch.autograd.gradcheck(getattr(own, coeffs), (x.requires_grad_(), t.requires_grad_()))


def test_complete_data_is_its_own_linear_coefficients():
    x, _ = data((4, 2), 0)
    assert own.linear_interpolation_coeffs(x) is x


def test_the_staircase_is_torchcdes_and_warns_if_it_is_not_causal():
    x, t = data((4, 6, 3), 0.4)
    x[..., 1] = t
    with pytest.warns(UserWarning, match="not causal"):
        got = own.linear_interpolation_coeffs(x, rectilinear=1)
    with pytest.warns(UserWarning):
        assert_close(got, torchcde.linear_interpolation_coeffs(x, rectilinear=1))
    x[:, 0] = 0
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        got = own.linear_interpolation_coeffs(x, rectilinear=1)
    assert_close(got, torchcde.linear_interpolation_coeffs(x, rectilinear=1))


@pytest.mark.parametrize("coeffs, path", KINDS)
@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 6, 2)])
@pytest.mark.parametrize("regular", [True, False])
def test_the_paths_are_torchcdes_at_between_and_beyond_the_knots(coeffs, path, shape, regular):
    x, t = data(shape, 0.2)
    t = None if regular else t
    given = getattr(own, coeffs)(x, t).requires_grad_()
    ours, theirs = (getattr(library, path)(given, t) for library in (own, torchcde))
    assert_close([ours.grid_points, ours.interval], [theirs.grid_points, theirs.interval])
    assert_close(ours.state_dict(), theirs.state_dict())
    knots = ours.grid_points
    for times in (0.7, 1, knots[1], knots, torch.stack([knots - 0.3, knots + 0.05]), torch.tensor(0.25)):
        for method in ("evaluate", "derivative"):
            values = [getattr(each, method)(times) for each in (ours, theirs)]
            assert_close(*values)
            assert_close(*(torch.autograd.grad(value.square().sum(), given, retain_graph=True) for value in values))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("coeffs, path", KINDS[:2])
def test_the_paths_work_under_transforms_and_read_no_values(coeffs, path):
    x, t = data((3, 6, 2), 0.2)
    control = getattr(own, path)(getattr(own, coeffs)(x, t), t)
    times = torch.cat([t, t + 0.05])
    for method in (control.evaluate, control.derivative):
        assert_close(torch.func.vmap(method, out_dims=1)(times), method(times))
    assert_close(torch.func.jacrev(control.evaluate)(times[7]), control.derivative(times[7]))
    # A meta tensor has no values to read.
    control.to("meta")
    assert control.evaluate(times[0].to("meta")).shape == control.derivative(times[0].to("meta")).shape == (3, 2)


def test_a_path_drives_torchcdes_solver():
    x, _ = data((3, 5, 2), 0.3)
    path = own.NaturalCubicSpline(own.natural_cubic_coeffs(x))
    assert isinstance(path, own.InterpolationBase)
    start, end = path.evaluate(path.interval).unbind(1)
    identity = torch.eye(2, dtype=x.dtype).expand(3, 2, 2)
    solved = torchcde.cdeint(path, lambda t, z: identity, start, path.grid_points, adjoint=False, method="rk4")
    assert_close(solved[:, -1], end)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: own.natural_cubic_coeffs(torch.ones(3)), "length, channels"),
        (lambda: own.natural_cubic_coeffs(torch.ones(1, 3)), "2 or more"),
        (lambda: own.linear_interpolation_coeffs(torch.ones(3, 2, dtype=torch.int64)), "floating-point"),
        (lambda: own.linear_interpolation_coeffs(torch.ones(3, 2), torch.arange(4.0)), "3 floating-point times"),
        (lambda: own.linear_interpolation_coeffs(torch.ones(3, 2), torch.ones(3)), "increasing"),
        (lambda: own.linear_interpolation_coeffs(torch.ones(3, 2), rectilinear=2), "from 0 to 1"),
        (lambda: own.linear_interpolation_coeffs(torch.full((3, 2), math.nan), rectilinear=0), "missing"),
        (lambda: own.LinearInterpolation(torch.ones(1, 2)), "one piece"),
        (lambda: own.CubicSpline(torch.ones(3, 8), torch.arange(3.0)), "need 4 times"),
        (lambda: own.CubicSpline(torch.ones(3, 6)), "4 coefficients"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
