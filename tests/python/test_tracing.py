"""Fields that could mislead a tracer: each gives torchsde's answer, fused or not."""

import copy
import math
import threading

import pytest
import torch
import torchsde
from equations import (
    DT,
    STATE,
    Equation,
    assert_close,
    assert_matches_torchsde,
    explained,
    motion,
    start,
    with_gradients,
)
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as F

import fusde.torch


class Drift(Equation):
    def __init__(self, drift):
        super().__init__()
        self.drift, self.linear, self.norm = drift, nn.Linear(STATE, STATE), nn.BatchNorm1d(STATE)
        self.table = nn.Parameter(torch.randn(9, STATE))
        self.spectral = nn.utils.parametrizations.spectral_norm(nn.Linear(STATE, STATE)).eval()
        self.cell = nn.GRUCell(STATE, STATE)

    def f(self, t, y):
        return self.drift(self, t, y)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, cotangent):
        return -cotangent


def filled(s, t, y):
    out = torch.zeros_like(y)
    out[:, 0] = y[:, 1]
    out[:, 1:] = -y[:, :-1].sin()
    out[:, 2] += t
    return out


def written_through_a_view(s, t, y):
    out = s.linear(y)
    out[:, :2].mul_(0.5)
    alias = out.view(len(y), 2, 2)
    alias[:, 1, 0] = 0
    return out.tanh_()


def slope_of_a_potential(s, t, y):
    with torch.enable_grad():
        x = y if y.requires_grad else y.detach().requires_grad_()
        return -torch.autograd.grad(F.softplus(s.linear(x)).sum(), x, create_graph=True)[0]


def read_twice(s, t, y):
    scaled = t * (2.0 if t < 0.4 else 3.0)
    return math.cos(float(t)) * y * scaled


def with_a_shifted_time(s, t, y):
    later = t.clone()
    later += 1
    return -y * later * t.item()


def without_gradient(s, t, y):
    with torch.no_grad():
        gain = s.linear(y).sigmoid()
    return -gain * y


def catching(s, t, y):
    try:
        return -y * float(y.detach().abs().max())
    except Exception:
        return y


def with_a_hook(s, t, y):
    out = s.linear(y)
    if out.requires_grad:
        out.register_hook(lambda cotangent: 0.5 * cotangent)
    return out


FUSED = {
    "filled": filled,
    "view": written_through_a_view,
    "potential": slope_of_a_potential,
    "no_grad": without_gradient,
    "detach": lambda s, t, y: -y * s.linear(y).detach().sigmoid(),
    "python_time": lambda s, t, y: math.sin(3 * float(t)) * s.linear(y),
    "read_twice": read_twice,
    "shifted_time": with_a_shifted_time,
    "switch": lambda s, t, y: s.linear(y) if t < 0.4 else -y,
    "row_by_time": lambda s, t, y: s.table[int(t * 8)] - y,
    "searchsorted": lambda s, t, y: s.table[torch.searchsorted(torch.linspace(0, 1, 9), t)] * y,
    "spectral_norm": lambda s, t, y: s.spectral(y),
    "frozen_norm": lambda s, t, y: s.norm.eval()(y),
    "bilinear": lambda s, t, y: F.bilinear(y, y, s.table[:8].repeat(2, 1).view(STATE, STATE, STATE)).tanh(),
    "group_norm": lambda s, t, y: F.group_norm(y, 1, s.scale),
    "asinh": lambda s, t, y: -y.asinh(),
    "cell": lambda s, t, y: s.cell(y, y.sin()) - y,
    "einsum": lambda s, t, y: torch.einsum("bi,ji->bj", y, s.linear.weight),
    "transposed": lambda s, t, y: (s.linear.weight @ y.T).T,
    "softmax": lambda s, t, y: y.softmax(-1) - F.normalize(y, dim=1),
    "roll": lambda s, t, y: y.roll(1, 1) - y.flip(-1).cumsum(1),
    "where": lambda s, t, y: torch.where(y > 0, -y, y.square()) * (y.abs() < 1.5),
    "batch_size": lambda s, t, y: -y / len(y),
    "by_path": lambda s, t, y: -y * torch.arange(len(y))[:, None] / 9,
    "constant": lambda s, t, y: s.scale.expand_as(y),
    "identity": lambda s, t, y: y,
}
UNFUSED = {
    "mean_field": lambda s, t, y: y.mean(0) - y,
    "neighbours": lambda s, t, y: y.roll(1, 0) - y,
    "reversed_paths": lambda s, t, y: y.flip(0) - y,
    "attention": lambda s, t, y: (y @ y.T).softmax(1) @ y,
    "first_path": lambda s, t, y: y[0] - y,
    "reshaped": lambda s, t, y: y.reshape(STATE, -1).T,
    "batch_norm": lambda s, t, y: s.norm(y),
    "branch": lambda s, t, y: -y if y.sum() > 0 else y.sin(),
    "numpy": lambda s, t, y: torch.from_numpy(y.detach().numpy() ** 2) - y,
    "caught": catching,
    "function": lambda s, t, y: Reversed.apply(s.linear(y)),
    "hook": with_a_hook,
    "convolution": lambda s, t, y: F.conv1d(y[:, None], s.scale[None, None, :3], padding=1)[:, 0],
    "float64": lambda s, t, y: (y.double() + 1e8 - 1e8).float(),
}


@pytest.mark.parametrize("batch", [1, STATE, 19])
@pytest.mark.parametrize("name", FUSED | UNFUSED)
def test_a_drift_matches_torchsde(name, batch):
    if batch == 1 and name == "batch_norm":
        pytest.skip("PyTorch refuses it")
    sde, y0 = Drift((FUSED | UNFUSED)[name]), start(batch)
    assert_matches_torchsde(sde, y0, motion(y0, STATE), method="euler")
    if batch > 1:
        explanation = explained(sde, y0, method="euler")
        assert explanation.fused == (name in FUSED), explanation


@pytest.mark.parametrize("name, kind", [("gru", nn.GRUCell), ("lstm", nn.LSTMCell)])
def test_the_ops_that_cells_take_on_a_gpu_are_fused(name, kind):
    def as_on_a_gpu(s, t, y):
        gates = F.linear(y, s.cell.weight_ih), F.linear(y.sin(), s.cell.weight_hh)
        op = getattr(torch.ops.aten, f"_thnn_fused_{name}_cell")
        return sum(op(*gates, y.sin(), s.cell.bias_ih, s.cell.bias_hh)[:-1])

    def as_on_the_cpu(s, t, y):
        return s.cell(y, y.sin()) if name == "gru" else sum(s.cell(y, (y.sin(), y.sin())))

    sde, y0, results = Drift(None), start(), []
    sde.cell, bm = kind(STATE, STATE), motion(y0, STATE)
    for library, sde.drift in ((fusde.torch, as_on_a_gpu), (torchsde, as_on_the_cpu)):
        results.append(with_gradients(solved(library, sde, y0, bm), [y0, *sde.parameters()]))
    assert_close(*results)


def test_explain_names_the_line():
    explanation = explained(Drift(UNFUSED["mean_field"]), start())
    assert "test_tracing.py" in explanation.line and "y.mean(0) - y" in str(explanation)


@pytest.mark.parametrize(
    "drift",
    [lambda s, t, y: F.dropout(y, 0.5), lambda s, t, y: y + torch.randn_like(y), lambda s, t, y: y * torch.rand(STATE)],
)
def test_random_fields_draw_afresh_at_each_step(drift):
    class Quiet(Drift):
        def f(self, t, y):
            return self.drift(self, t, torch.ones_like(y) + 0 * y)

        def g(self, t, y):
            return 0 * y

    steps = fusde.torch.sdeint(Quiet(drift), torch.zeros(50, STATE), [0, 1, 2], method="euler", dt=1).diff(dim=0)
    assert not torch.allclose(steps[0], steps[1])


def test_changes_between_calls_are_seen():
    sde = Drift(lambda s, t, y: s.gain * s.activation(s.linear(y)) + s.shift)
    sde.gain, sde.activation, sde.shift = 1.0, nn.Tanh(), torch.zeros(STATE)
    changes = [
        lambda: None,
        lambda: setattr(sde, "gain", -2.0),
        lambda: setattr(sde, "activation", nn.LeakyReLU(0.1)),
        lambda: setattr(sde.activation, "negative_slope", 0.6),
        lambda: sde.linear.weight.data.mul_(0.5),
        lambda: sde.shift.add_(1),
        lambda: setattr(sde, "shift", torch.randn(1, STATE)),
        lambda: setattr(sde, "linear", nn.Sequential(nn.Linear(STATE, 3), nn.GELU(), nn.Linear(3, STATE))),
        lambda: sde.linear.register_forward_hook(lambda module, inputs, output: output - inputs[0]),
    ]
    for batch, change in enumerate(changes, 2):
        change()
        for y0 in (start(), start(batch)):
            assert explained(sde, y0).fused
            assert_matches_torchsde(sde, y0, motion(y0, STATE))


@pytest.mark.parametrize(
    "drift",
    [
        lambda s, t, y: (s.gain * t).sin() * y,
        lambda s, t, y: (s.rate * t).sin() * y,
        lambda s, t, y: y if t < 0.3 * s.gain else -y,
        lambda s, t, y: y if t < 0.3 * s.rate else -y,
    ],
)
def test_changes_to_functions_of_the_time_are_seen(drift):
    sde, y0 = Drift(drift), start()
    sde.gain, sde.rate = 1.0, torch.tensor(1.0)
    for dt in (DT, DT, DT, DT / 2):
        sde.gain += 0.5
        sde.rate.data += 0.5
        assert explained(sde, y0).fused
        assert_matches_torchsde(sde, y0, motion(y0, STATE), method="euler", dt=dt)


def test_a_field_that_writes_into_the_time_spoils_no_later_solve():
    y0 = start()
    fusde.torch.sdeint(Drift(lambda s, t, y: y * t.add_(1)), y0, [0, 1], method="euler", dt=DT)
    assert_matches_torchsde(Equation(), y0, motion(y0, STATE), ts=(0, 1), method="euler")


def test_a_solve_in_inference_mode_spoils_no_later_gradient():
    sde, y0 = Equation(), start()
    with torch.inference_mode():
        fusde.torch.sdeint(sde, y0, [0, 0.375], dt=DT)
    assert_matches_torchsde(sde, y0, motion(y0, STATE), ts=(0, 0.375))


@pytest.mark.parametrize("outlives, calls", [(False, 1), (True, 2)])
def test_only_writes_that_outlive_the_call_need_a_second_trace(outlives, calls):
    def drift(s, t, y):
        gains = s.gains if outlives else torch.ones(STATE)
        gains[0] = 0.5
        seen.append(None)
        return gains * y

    sde, seen = Drift(drift), []
    sde.gains = torch.ones(STATE)
    for _ in range(2):
        seen.clear()
        fusde.torch.sdeint(sde, start(), [0, 1], dt=DT)
    assert len(seen) == calls


@pytest.mark.parametrize("call", ["sdeint", "sdeint_adjoint"])
@pytest.mark.parametrize("name", ["filled", "python_time", "switch", "row_by_time", "cell", "mean_field"])
def test_the_default_device_is_not_used(name, call):
    sde, y0 = Drift((FUSED | UNFUSED)[name]), start(5)
    bm = motion(y0, STATE, kind=fusde.torch.BrownianInterval)

    def results():
        values = getattr(fusde.torch, call)(sde, y0, [0, 0.3, 0.7], bm, dt=DT)
        return explained(sde, y0).fused, with_gradients(values, [y0, *sde.parameters()])

    with torch.device("meta"):
        fused, got = results()
    assert fused == (name in FUSED)
    assert_close(got, results()[1])


def test_a_field_that_remembers_its_last_value_is_right():
    def smoothed(s, t, y):
        s.last = y if t == 0 else 0.5 * (s.last + y)
        return -s.last

    sde, y0 = Drift(smoothed), start()
    assert_matches_torchsde(sde, y0, motion(y0, STATE), method="euler")
    assert type(copy.deepcopy(sde.last.detach())) is torch.Tensor


def solved(library, sde, y0, bm):
    return library.sdeint(sde, y0, torch.tensor([0, 1.0]), bm, "euler", DT)[-1]


def forward_mode(solve, y0):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(solve(forward_ad.make_dual(y0, y0.cos()))).tangent


def batched_penalty(solve, y0):
    y = y0.clone().requires_grad_()
    jacobian = torch.autograd.functional.jacobian(solve, y, create_graph=True, vectorize=True)
    return torch.autograd.grad(jacobian.square().sum(), y)[0]


def vmapped_cotangents(solve, y0):
    y = y0.clone().requires_grad_()
    end = solve(y)
    return torch.func.vmap(lambda u: torch.autograd.grad(end, y, u, retain_graph=True)[0])(torch.stack([y0, y0.cos()]))


def under(context):
    def run(solve, y0):
        with context():
            return solve(y0)

    return run


TRANSFORMS = {
    "forward_mode": forward_mode,
    "jvp": lambda solve, y0: torch.func.jvp(solve, (y0,), (y0.cos(),))[1],
    "grad": lambda solve, y0: torch.func.grad(lambda y: solve(y).square().sum())(y0),
    "jacrev": lambda solve, y0: torch.func.jacrev(solve)(y0),
    "vmap": lambda solve, y0: torch.func.vmap(solve)(torch.stack([y0, -y0])),
    "jacobian": lambda solve, y0: torch.autograd.functional.jacobian(solve, y0),
    "batched_jacobian": lambda solve, y0: torch.autograd.functional.jacobian(solve, y0, vectorize=True),
    "batched_hessian": lambda solve, y0: torch.autograd.functional.hessian(
        lambda y: solve(y).square().sum(), y0, vectorize=True
    ),
    "batched_penalty": batched_penalty,
    "vmapped_cotangents": vmapped_cotangents,
    "checkpoint": lambda solve, y0: torch.autograd.functional.vjp(
        lambda y: torch.utils.checkpoint.checkpoint(solve, y, use_reentrant=False), y0, y0.cos()
    )[1],
    "autocast": under(lambda: torch.autocast("cpu")),
    "inference": under(torch.inference_mode),
    "compile": lambda solve, y0: torch.compile(lambda y: 2 * solve(y + 1), backend="eager")(y0),
}


class Listed:
    """Noise that is drawn beforehand, since a transform may not allow drawing."""

    levy_area_approximation = "none"

    def __init__(self, y0):
        self.shape, self.dtype, self.device = y0.shape, y0.dtype, y0.device
        self.steps = math.sqrt(DT) * torch.randn(round(1 / DT), *y0.shape)

    def __call__(self, begin, end, **options):
        return self.steps[round(float(begin) / DT)]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_matches_torchsde(name):
    sde, y0 = Equation(), start(3).detach()
    bm = Listed(y0)
    got = TRANSFORMS[name](lambda y: solved(fusde.torch, sde, y, bm), y0)
    reference = TRANSFORMS[name] if name != "compile" else lambda solve, y: 2 * solve(y + 1)
    assert_close([got], [reference(lambda y: solved(torchsde, sde, y, bm), y0)], 2e-2 if name == "autocast" else 1e-4)


def test_threads_solve_side_by_side():
    y0, results = start(70).detach(), {}
    bm, sdes = Listed(y0), [Drift(FUSED[name]) for name in ("filled", "switch", "cell", "roll")]

    def work(sde):
        results[sde] = [solved(fusde.torch, sde, y0, bm) for _ in range(10)]

    threads = [threading.Thread(target=work, args=(sde,)) for sde in sdes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for sde in sdes:
        assert_close(results[sde], 10 * [solved(torchsde, sde, y0, bm)])
