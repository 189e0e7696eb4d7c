"""Solves on a GPU against the same solves on the CPU."""

import contextlib
import warnings

import pytest
import torch
from equations import BATCH, DT, STATE, Equation, assert_close, explained, start, with_gradients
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


class AnyDevice(Equation):
    """As in torchsde, the fields see the time on the device of `ts`. These take it from the host too."""

    def f(self, t, y):
        return t.cos() * super().f(t.to(y), y)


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
    "any_device": of_sde(AnyDevice),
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
    "listed_times": (torch.Tensor.tolist, contextlib.nullcontext),
    "device_times": (torch.Tensor.cuda, contextlib.nullcontext),
    "default_device": (torch.Tensor.cuda, lambda: torch.device("cuda")),
    "stream": (torch.Tensor.tolist, on_another_stream),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", SOLVES)
def test_a_solve_matches_the_cpus(name, setting):
    solve, ts, leaves = SOLVES[name]("cpu")
    expected = with_gradients(solve(ts), leaves)
    solve, ts, leaves = SOLVES[name]("cuda")
    placed, surroundings = SETTINGS[setting]
    # The second call finds what the first has learnt.
    for _ in range(2):
        with surroundings():
            got = with_gradients(solve(placed(ts)), leaves)
        assert all(x.is_cuda for x in got)
        assert_close([x.cpu() for x in got], expected)


@pytest.mark.parametrize("name", FUSED)
def test_what_fuses_on_the_cpu_fuses_here(name):
    sde, y0 = Drift(FUSED[name]).cuda(), start(device="cuda")
    with torch.device("cuda"):
        explanation = explained(sde, y0, method="euler")
    assert explanation.fused, explanation


def test_the_fields_may_see_times_on_the_host():
    results = []
    for device in ("cpu", "cuda"):
        solve, ts, leaves = SOLVES["any_device"](device)
        results.append([x.cpu() for x in with_gradients(solve(ts), leaves)])
    assert_close(*results)


def waits_of(run):
    """How often PyTorch waits for the GPU in a call that has been made before, and whether anything at all does."""
    for _ in range(2):
        run()
    torch.cuda.synchronize()
    torch.cuda._sleep(500_000_000)
    slept = torch.cuda.current_stream().record_event()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            run()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return [f"{x.filename}:{x.lineno}" for x in caught if "called a synchronizing" in str(x.message)], slept.query()


@pytest.mark.parametrize(
    "name", ["srk", "logqp", "adjoint", "reversible", "filled", "potential", "python_time", "switch"]
)
def test_a_solve_waits_only_to_read_times_from_the_gpu(name):
    solve, ts, leaves = SOLVES[name]("cuda")
    assert waits_of(lambda: with_gradients(solve(ts.tolist()), leaves)) == ([], False)
    ts = ts.cuda()
    assert len(waits_of(lambda: with_gradients(solve(ts), leaves))[0]) == 1


def test_times_on_the_host_need_no_wait():
    solve, ts, leaves = SOLVES["any_device"]("cuda")
    assert waits_of(lambda: with_gradients(solve(ts), leaves)) == ([], False)


def test_a_model_takes_turns_with_another_stream():
    def results():
        model = fusde.Model.untrained([0, 0.5, 1], [1], [0.2], positive=True, device="cuda")
        fusde.torch.calibrate(model, lambda paths: paths[:, -1], [1.1], 0.01, steps=5, progress=False)
        torch.cuda._sleep(100_000_000)
        spot = torch.ones(1, device="cuda").requires_grad_()
        return [fusde.torch.sample(model, 50000), *with_gradients(fusde.torch.sample(model, 500, start=spot), [spot])]

    expected = results()
    with on_another_stream():
        got = results()
    assert_close(got, expected)
