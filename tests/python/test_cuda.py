"""Solves on a GPU against the same solves on the CPU."""

import contextlib

import pytest
import torch
from equations import BATCH, DT, STATE, Equation, assert_close, start, with_gradients
from test_cdeint import CHANNELS, HIDDEN, KNOTS, Field
from test_tracing import FUSED, UNFUSED, Drift

import fusde.torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Context(Equation):
    def __init__(self):
        super().__init__()
        self.register_buffer("times", torch.linspace(0, 1, 5))
        self.context = torch.nn.Parameter(torch.randn(5, BATCH, STATE))

    def f(self, t, y):
        return super().f(t, y) + self.context[min(torch.searchsorted(self.times, t, right=True), 4)]


def of_sde(make, call="sdeint", ts=(0, 0.3, 0.5, 1), **options):
    def prepare(device):
        sde, y0 = make().to(device), start(device=device)

        def solve(times):
            # An entropy gives the same noise on each device.
            size = BATCH, sde.channels + options.get("logqp", False)
            bm = fusde.torch.BrownianInterval(0, 1, size, device=device, entropy=3, levy_area_approximation="foster")
            return getattr(fusde.torch, call)(sde, y0, times, bm, dt=DT, **options)

        return solve, torch.tensor(ts), [y0, *sde.parameters()]

    return prepare


def of_cde(**options):
    def prepare(device):
        field, z0 = Field().to(device), start(state=HIDDEN, device=device)
        data = (0.3 * torch.randn(BATCH, KNOTS, CHANNELS)).to(device).requires_grad_()

        def solve(times):
            path = fusde.torch.CubicSpline(fusde.torch.hermite_cubic_coefficients_with_backward_differences(data))
            return fusde.torch.cdeint(path, field, z0, times, **options)

        return solve, torch.tensor([0, 1.25, KNOTS - 1]), [z0, data, *field.parameters()]

    return prepare


SOLVES = {
    "srk": of_sde(Equation),
    "milstein": of_sde(Equation, method="milstein"),
    "additive": of_sde(lambda: Equation("additive")),
    "log_ode": of_sde(lambda: Equation("general", "stratonovich"), method="log_ode"),
    "logqp": of_sde(Equation, logqp=True),
    "adjoint": of_sde(Equation, "sdeint_adjoint"),
    "reversible": of_sde(lambda: Equation("general", "stratonovich"), "sdeint_adjoint", method="reversible_heun"),
    "context": of_sde(Context),
    **{
        name: of_sde(lambda name=name: Drift((FUSED | UNFUSED)[name]))
        for name in ("filled", "potential", "python_time", "switch", "row_by_time", "cell", "where", "mean_field")
    },
    "cde": of_cde(),
    "cde_midpoint": of_cde(method="midpoint", options={"step_size": 0.5}),
    "cde_reversible": of_cde(backend="torchsde", method="reversible_heun", dt=0.5),
}


@contextlib.contextmanager
def on_another_stream():
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        yield
    torch.cuda.synchronize()


# Where the times are, and what surrounds the solve.
SETTINGS = {
    "host_times": ("cpu", contextlib.nullcontext),
    "device_times": ("cuda", contextlib.nullcontext),
    "default_device": ("cuda", lambda: torch.device("cuda")),
    "stream": ("cpu", on_another_stream),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", SOLVES)
def test_a_solve_matches_the_cpus(name, setting):
    solve, ts, leaves = SOLVES[name]("cpu")
    expected = with_gradients(solve(ts), leaves)
    solve, ts, leaves = SOLVES[name]("cuda")
    device, surroundings = SETTINGS[setting]
    # The second call finds what the first has learnt.
    for _ in range(2):
        with surroundings():
            got = with_gradients(solve(ts.to(device)), leaves)
        assert all(x.is_cuda for x in got)
        assert_close([x.cpu() for x in got], expected)
