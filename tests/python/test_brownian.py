import copy
import inspect
import itertools
import pickle

import pytest
import torch
import torchsde
from torch import nn
from torch.testing import assert_close

from fusde.torch import _brownian as own
from fusde.torch._brownian import BrownianInterval

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")),
]
TREES = [{}, {"dt": 0.3, "cache_size": 0}, {"tol": 1e-4, "halfway_tree": True}]
GIVEN = ["", "W", "H", "WH"]


class Equation(nn.Module):
    noise_type = "diagonal"

    def __init__(self, sde_type="ito"):
        super().__init__()
        self.sde_type = sde_type

    def f(self, t, y):
        return torch.sin(t + y)

    def g(self, t, y):
        return torch.sigmoid(y)


def given(names, size, **like):
    torch.manual_seed(0)
    return {name: torch.randn(size, **like) for name in names}


def assert_near(got, expected, tolerance=2e-5):
    for a, b in zip(got, expected, strict=True):
        assert a.shape == b.shape and (a - b).norm() <= tolerance * b.norm()


@pytest.mark.parametrize("options", TREES)
def test_the_interval_is_consistent_and_has_torchsdes_moments(options):
    bm = BrownianInterval(0, 2, (40000, 2), entropy=3, levy_area_approximation="foster", **options)
    w, u, area = bm(0.25, 1.25, return_U=True, return_A=True)
    (left, left_u), (right, right_u) = bm(0.25, 0.75, True), bm(torch.tensor(0.75), 1.25, True)
    assert_near([left + right, left_u + right_u + 0.5 * left], [w, u])
    assert [x.var().item() for x in (w, u, area[:, 0, 1])] == pytest.approx([1, 1 / 3, 1 / 4], rel=0.05)
    w.zero_()
    assert_near([bm(0.25, 1.25)], [left + right])
    assert not bm(1, 1).any()
    with pytest.raises(RuntimeError, match="reversed"):
        bm(1, 0.5)


@pytest.mark.parametrize("size", [(), (3,), (3, 2), (4, 3, 2), (0, 2)])
@pytest.mark.parametrize("area", ["none", "space-time", "davie"])
@pytest.mark.parametrize("names", ["", "WH"])
def test_the_interval_has_torchsdes_shapes(size, area, names):
    def shapes(result):
        return result.shape if torch.is_tensor(result) else [getattr(x, "shape", None) for x in result]

    ours, theirs = (
        kind(0.0, 1.0, size, levy_area_approximation=area, **given(names, size))
        for kind in (BrownianInterval, torchsde.BrownianInterval)
    )
    for flags in itertools.product([False, True], repeat=2):
        assert shapes(ours(0, 0.5, *flags)) == shapes(theirs(0, 0.5, *flags))


@pytest.mark.parametrize(
    "method, sde_type, area", [("srk", "ito", "space-time"), ("reversible_heun", "stratonovich", "none")]
)
@pytest.mark.parametrize("names", ["", "W"])
def test_the_interval_drives_torchsdes_adjoint(method, sde_type, area, names):
    bm = BrownianInterval(0, 0.5, (6, 4), dt=2**-7, levy_area_approximation=area, entropy=5, **given(names, (6, 4)))
    y0, ts = torch.randn(6, 4, requires_grad=True), torch.tensor([0, 0.5])
    results = []
    for solve in (torchsde.sdeint, torchsde.sdeint_adjoint):
        ys = solve(Equation(sde_type), y0, ts, bm, method, dt=2**-7)
        results.append([ys, *torch.autograd.grad(ys.square().sum(), y0)])
    assert_near(*results, 1e-2)


@pytest.mark.parametrize(
    "name", ["BrownianInterval", "BrownianPath", "BrownianTree", "ReverseBrownian", "brownian_interval_like"]
)
def test_the_signatures_are_torchsdes(name):
    def parameters(function):
        return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]

    ours, theirs = getattr(own, name), getattr(torchsde, name)
    assert parameters(ours) == parameters(theirs)
    if inspect.isclass(ours):
        assert parameters(ours.__call__) == parameters(theirs.__call__) and issubclass(ours, own.BaseBrownian)


def test_the_properties_are_torchsdes():
    ours, theirs = (kind(0, 1, (3, 2), entropy=4, dt=0.1) for kind in (BrownianInterval, torchsde.BrownianInterval))
    names = [name for name, value in vars(type(theirs)).items() if isinstance(value, property)]
    assert len(names) == 10 and ours.size() == theirs.size()
    assert [getattr(ours, name) for name in names] == [getattr(theirs, name) for name in names]


@pytest.mark.parametrize("options", [*TREES, {"tol": 1e-2}])
@pytest.mark.parametrize("device", DEVICES)
def test_the_given_ends_come_back_and_the_parts_add_up_to_them(options, device):
    ends = given("WH", (5, 3), dtype=torch.float64, device=device)
    bm = BrownianInterval(1, 3.0012, levy_area_approximation="space-time", **ends, **options)
    assert (bm.shape, bm.dtype, bm.device, bm.plain) == ((5, 3), torch.float64, ends["W"].device, False)
    (left, left_u), (right, right_u) = bm(1, 1.1, True), bm(1.1, 3.0012, True)
    w, u = bm(1, 3.0012, True)
    assert torch.equal(w, ends["W"])
    assert_close(u, 2.0012 * (ends["H"] + ends["W"] / 2))
    assert_near([left + right, left_u + right_u + 1.9012 * left], [w, u], 1e-4)


@pytest.mark.parametrize("names", GIVEN[1:])
@pytest.mark.parametrize("area", ["none", "space-time"])
def test_the_parts_have_the_conditional_law(names, area):
    # W and U of [0.5, 1], then W and H of [0, 2], as integrals of these functions against dW.
    s = (torch.arange(2000, dtype=torch.float64) + 0.5) / 1000
    inside = ((s > 0.5) & (s < 1)).double()
    parts = torch.stack([inside, inside * (1 - s)][: 1 if area == "none" else 2])
    known = torch.stack([{"W": torch.ones_like(s), "H": (1 - s) / 2}[name] for name in names])
    values = torch.tensor([{"W": 1.5, "H": -0.8}[name] for name in names], dtype=torch.float64)
    gain = parts @ known.T @ torch.linalg.inv(known @ known.T)
    ends = {name: value.expand(200000) for name, value in zip(names, values, strict=True)}
    bm = BrownianInterval(0, 2, entropy=1, levy_area_approximation=area, **ends)
    drawn = torch.stack(bm(0.5, 1, True)[: len(parts)])
    assert_close(drawn.mean(1), gain @ values, rtol=0, atol=0.005)
    assert_close(drawn.cov(), ((parts - gain @ known) @ parts.T / 1000).squeeze(), rtol=0.02, atol=0)


@pytest.mark.parametrize("area, variance", [("davie", 4 / 12), ("foster", 4 / 20 + 2 / 5 * (1 + 0.25))])
def test_the_area_follows_the_given_ends(area, variance):
    w, h = torch.tensor([[0.5, 2.0], [1.0, -0.5]]).unsqueeze(1).expand(2, 100000, 2)
    drawn = BrownianInterval(0, 2, entropy=1, levy_area_approximation=area, W=w, H=h)(0, 2, return_A=True)[1]
    assert torch.equal(drawn, -drawn.mT)
    assert [drawn[:, 0, 1].mean().item(), drawn[:, 0, 1].var().item()] == pytest.approx([2.25, variance], rel=0.02)


def test_gradients_reach_the_given_ends():
    def query(w, h):
        bm = BrownianInterval(0, 2, entropy=1, levy_area_approximation="foster", W=w, H=h)
        return *bm(0.3, 0.9, True, True), *bm.steps([0, 0.5, 0.5, 2], True, True)

    ends = given("WH", (2, 2), dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(query, tuple(ends.values()))


@pytest.mark.parametrize("options", [*TREES, {"tol": 1e-2}])
@pytest.mark.parametrize("names", GIVEN)
@pytest.mark.parametrize("size", [(), (3,), (3, 2), (4, 3, 2)])
@pytest.mark.parametrize("device", DEVICES)
def test_the_steps_are_the_single_queries(options, names, size, device):
    ends = given(names, size, device=device)
    bm, twin = (
        BrownianInterval(0, 2, size, None, device, 7, levy_area_approximation="foster", **ends, **options) for _ in "ab"
    )
    times = [0.1, 0.13, 0.131, 0.6, 0.6, 0.61, 2]
    w, h, area = bm.steps(times, True, True)
    axis = len(size) - (len(size) > 1)
    for i, (begin, end) in enumerate(itertools.pairwise(times)):
        got = [x.select(axis, i) for x in (w, (end - begin) * (h + w / 2), area)]
        assert_close(got, list(twin(begin, end, True, True)))
    assert_close(bm.steps(times, False, False), (w, None, None))
    assert_close(bm.steps(times, True, False), (w, h, None))
    assert_close(bm.steps(times, False, True), (w, None, area))


def test_steps_and_queries_treat_odd_times_alike():
    bm = BrownianInterval(0, 1, (3, 2))
    with pytest.warns(UserWarning, match="outside"):
        w, h, area = bm.steps([-1, 0.5, 1, 1.5], True, True)
    with pytest.warns(UserWarning, match="outside"):
        assert_close(w, torch.stack([bm(-1, 0.5), bm(0.5, 1), bm(1, 1.5)], 1))
    assert h is None and area is None
    for times in ([], [0.5], [0, 0.6, 0.5, 1]):
        with pytest.raises(ValueError, match="two or more"):
            bm.steps(times, False, False)
    assert not BrownianInterval(1, 1, W=torch.ones(2))(1, 1).any()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda bm: pickle.loads(pickle.dumps(bm))])
@pytest.mark.parametrize("options", TREES)
@pytest.mark.parametrize("names", ["", "WH"])
def test_a_copy_repeats_the_original_and_then_goes_its_own_way(duplicate, options, names):
    bm, untouched = (
        BrownianInterval(0, 2, (3, 2), entropy=2, levy_area_approximation="foster", **given(names, (3, 2)), **options)
        for _ in "ab"
    )
    asked = [(begin, begin + length) for begin, length in (torch.rand(40, 2) ** torch.tensor([1, 4])).tolist()]
    answers = [(bm(*times, True, True), untouched(*times))[0] for times in asked]
    twin = duplicate(bm)
    assert_close([twin(*times, True, True) for times in asked[::-1]], answers[::-1], rtol=0, atol=0)
    assert torch.equal(duplicate(bm)(1.9, 1.91), duplicate(twin)(1.9, 1.91))
    twin(1.903, 1.95)
    assert torch.equal(bm(1.9, 1.91), untouched(1.9, 1.91))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_float32_rounded(dtype):
    half, full = (
        BrownianInterval(0, 1, (3, 2), each, None, 1, levy_area_approximation="davie") for each in (dtype, None)
    )
    assert full.plain and not half.plain
    assert_close(half(0.2, 0.7, True, True), [x.to(dtype) for x in full(0.2, 0.7, True, True)])
    assert_close(half.steps([0, 0.2, 1], True, True), [x.to(dtype) for x in full.steps([0, 0.2, 1], True, True)])
    w = torch.randn(3, 2).to(dtype)
    assert torch.equal(BrownianInterval(W=w)(0, 1), w)


@pytest.mark.parametrize("names", ["", "WH"])
def test_queries_work_under_transforms_and_inference_mode(names):
    ends = given(names, (3, 2))

    def motion():
        return BrownianInterval(0, 1, (3, 2), entropy=1, levy_area_approximation="foster", **ends)

    def scaled(x):
        bm = motion()
        return x * (bm(torch.tensor(0.25), 0.5, True, True)[1].sum() + bm.steps([0, 1], True, True)[0].sum())

    one = torch.tensor(1.0)
    with torch.inference_mode():
        inferred, made_there = scaled(one), motion()
    results = [torch.func.grad(scaled)(one), torch.func.vmap(scaled)(torch.ones(2))[1], inferred]
    assert_close([*results, torch.func.jvp(scaled, (one,), (one,))[1]], [scaled(one)] * 4)
    weight = torch.ones(3, 2, requires_grad=True)
    assert_close(torch.autograd.grad((weight * made_there(0, 0.5)).sum(), weight)[0], motion()(0, 0.5))


def test_the_given_increment_can_be_mapped_over():
    def half(w):
        return BrownianInterval(entropy=1, W=w)(0, 0.5)

    ends = torch.randn(4, 3, 2)
    assert_close(torch.func.vmap(half)(ends), torch.stack([half(w) for w in ends]))


def test_the_path_and_the_tree_start_from_w0():
    w0, w1 = given("01", (3, 2)).values()
    for bm in (own.BrownianPath(1.0, w0), own.BrownianTree(1.0, w0), own.BrownianTree(1.0, w0, 2.0, w1)):
        assert_close([bm(1.0), bm(1.5) - bm(1.25), copy.deepcopy(bm)(1.5)], [w0, bm(1.25, 1.5), bm(1.5)])
        solved = [torchsde.sdeint(Equation(), w0, [1, 2], each, "euler", dt=0.1) for each in (bm, copy.copy(bm))]
        assert torch.equal(*solved)
    assert_close(bm(2.0), w1)
    first, second = (own.BrownianTree(0.0, w0, w1=w1, entropy=3) for _ in "ab")
    first(0.1, 0.35)
    assert torch.equal(first(0.3, 0.4), second(0.3, 0.4))


def test_the_reverse_and_the_like_follow_their_argument():
    bm = own.brownian_interval_like(torch.ones(3, 2).double(), t1=2, levy_area_approximation="space-time")
    reverse = own.ReverseBrownian(bm)
    assert (reverse.size(), reverse.dtype, reverse.device.type) == ((3, 2), torch.float64, "cpu")
    assert reverse.levy_area_approximation == "space-time" and repr(bm) in repr(reverse)
    assert_close(reverse(-2, -0.5, return_U=True), bm(0.5, 2, return_U=True))
    assert own.brownian_interval_like(torch.ones(3), size=()).shape == ()


def test_the_tree_is_displayed(capsys):
    bm = BrownianInterval(0, 2, (1,), dt=1)
    bm(0.25, 0.75)
    bm.display_binary_tree()
    lines = ["(0.0, 1.0)", " (0.0, 0.25)", " (0.25, 1.0)", "  (0.25, 0.75)", "  (0.75, 1.0)", "(1.0, 2.0)"]
    assert capsys.readouterr().out.splitlines() == lines


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({}, "must be given"),
        ({"size": (2,), "t0": 2}, "after"),
        ({"size": (2,), "t1": torch.ones(2)}, "a number"),
        ({"size": (2,), "halfway_tree": True}, "positive"),
        ({"size": (2,), "dtype": torch.int64}, "floating-point"),
        ({"size": (2,), "levy_area_approximation": "exact"}, "foster"),
        ({"size": (2,), "W": torch.ones(3)}, "size"),
        ({"W": torch.ones(3), "H": torch.ones(3).double()}, "dtype"),
        ({"W": torch.ones(3, dtype=torch.int64)}, "floating-point"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        BrownianInterval(**arguments)
