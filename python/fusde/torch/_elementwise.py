"""PyTorch's elementwise ops, in terms of the kernels'. A flag is 1 or 0."""

import math
from collections.abc import Callable
from typing import Any

from fusde import _core


class Numbers:
    """Some of one path's numbers in a program. Python's operators add ops to it."""

    def __init__(self, program: _core.ProgramBuilder, ids: list[int]) -> None:
        self.program, self.ids = program, ids

    def like(self, other: Any) -> "Numbers":
        if isinstance(other, Numbers):
            return other
        return Numbers(self.program, [self.program.constant(float(other))] * len(self.ids))

    def op(self, name: str, other: Any = None, alpha: float = 0.0, beta: float = 0.0) -> "Numbers":
        second = [] if other is None else self.like(other).ids
        return Numbers(self.program, self.program.map(name, float(alpha), float(beta), self.ids, second))

    def plus(self, other: Any, weight: float = 1.0) -> "Numbers":
        if isinstance(other, Numbers):
            return self.op("combine", other, 1, weight)
        return self.op("affine", None, 1, weight * other)

    def __add__(self, other: Any) -> "Numbers":
        return self.plus(other)

    def __sub__(self, other: Any) -> "Numbers":
        return self.plus(other, -1)

    def __rsub__(self, other: float) -> "Numbers":
        return self.op("affine", None, -1, other)

    def __mul__(self, other: Any) -> "Numbers":
        return self.op("multiply", other) if isinstance(other, Numbers) else self.op("affine", None, other)

    def __truediv__(self, other: Any) -> "Numbers":
        return self.op("divide", other)

    def __rtruediv__(self, other: float) -> "Numbers":
        return self.like(other) / self

    def __neg__(self) -> "Numbers":
        return self * -1

    def __lt__(self, other: Any) -> "Numbers":
        return self.op("less", other)

    def __gt__(self, other: Any) -> "Numbers":
        return self.like(other) < self

    __radd__, __rmul__ = __add__, __mul__


def _equal(a: Numbers, b: Any) -> Numbers:
    return a.op("equal", b)


def truth(x: Numbers) -> Numbers:
    return 1 - _equal(x, 0)


def truncated(x: Numbers) -> Numbers:
    return x.op("sign") * x.op("abs").op("floor")


def _where(flag: Numbers, yes: Any, no: Any) -> Numbers:
    return flag.like(yes).op("where", flag) + flag.like(no).op("where", 1 - flag)


def _clamp(x: Numbers, min: Any = None, max: Any = None) -> Numbers:
    x = x if min is None else x.op("maximum", min)
    return x if max is None else x.op("minimum", max)


def _shared_at_ties(name: str) -> Callable[[Numbers, Numbers], Numbers]:
    return lambda a, b: 0.5 * a.op(name, b) + 0.5 * b.op(name, a)


def _power(x: Any, exponent: Any) -> Numbers:
    if not isinstance(x, Numbers):
        return (exponent * math.log(x)).op("exp") if x > 0 else exponent.like(x).op("power", exponent)
    if isinstance(exponent, Numbers) or abs(exponent) > 16 or 2 * exponent != int(2 * exponent):
        return x.op("power", exponent)
    if exponent <= 0:
        return 1 / _power(x, -exponent) if exponent else x.like(1)
    if exponent <= 1:
        return x if exponent == 1 else x.op("sqrt")
    if exponent % 2:
        return x * _power(x, exponent - 1)
    half = _power(x, exponent // 2)
    return half * half


def _divide(a: Numbers, b: Any, rounding_mode: str | None = None) -> Numbers:
    return a / b if rounding_mode is None else (a / b).op("floor") if rounding_mode == "floor" else truncated(a / b)


def _rounded(x: Numbers, decimals: int = 0) -> Numbers:
    x = x * 10.0**decimals
    up = (x + 0.5).op("floor")
    odd = up - 2 * (0.5 * up).op("floor")
    return (up - _equal(up - x, 0.5) * odd) * 10.0**-decimals


def _softplus(x: Numbers, beta: float = 1, threshold: float = 20) -> Numbers:
    smooth = (beta * x).op("softplus") * (1 / beta)
    # Past 17, float32 cannot tell the two apart.
    return smooth if threshold >= 17 else _where(beta * x > threshold, x, smooth)


def _gelu(x: Numbers, approximate: str = "none") -> Numbers:
    if approximate == "tanh":
        return x * (x * (x * x).op("affine", None, 0.044715, 1) * math.sqrt(8 / math.pi)).op("sigmoid")
    return x * (x * math.sqrt(0.5)).op("erf").op("affine", None, 0.5, 0.5)


def _elu(x: Numbers, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Numbers:
    return x.op("relu").op("combine", (x.op("minimum", 0) * input_scale).op("expm1"), scale, alpha * scale)


def _hardtanh(x: Numbers, low: float = -1, high: float = 1) -> Numbers:
    return x.like(high).op("minimum", x.like(low).op("maximum", x))


def _asinh(x: Numbers) -> Numbers:
    # Unlike the sign, this side is not 0 at 0, so the slope there is right.
    side = _where(x < 0, -1, 1)
    return side * (side * x + x * x / (1 + (1 + x * x).op("sqrt"))).op("log1p")


def _unary(name: str) -> Callable[[Numbers], Numbers]:
    return lambda x: x.op(name)


# By ATen's names, with its arguments. What is not here is decomposed.
RULES: dict[str, Callable[..., Numbers]] = {
    **{
        name: _unary(name)
        for name in "tanh sigmoid relu abs sign floor exp expm1 log log1p sqrt sin cos atan erf".split()
    },
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "mul": lambda a, b: a * b,
    "div": _divide,
    "neg": lambda x: -x,
    "sgn": _unary("sign"),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.op("sqrt"),
    "pow": _power,
    "exp2": lambda x: _power(2, x),
    "log2": lambda x: x.op("log") * (1 / math.log(2)),
    "log10": lambda x: x.op("log") * (1 / math.log(10)),
    "tan": lambda x: x.op("sin") / x.op("cos"),
    "sinh": lambda x: 0.5 * (x.op("expm1") - (-x).op("expm1")),
    "cosh": lambda x: 0.5 * (x.op("exp") + (-x).op("exp")),
    "atanh": lambda x: 0.5 * (x.op("log1p") - (-x).op("log1p")),
    "asinh": _asinh,
    "asin": lambda x: 2 * (x / (1 + (1 - x * x).op("sqrt"))).op("atan"),
    "acos": lambda x: 2 * ((1 - x) / (1 + x)).op("sqrt").op("atan"),
    "ceil": lambda x: -(-x).op("floor"),
    "trunc": truncated,
    "round": _rounded,
    "remainder": lambda a, b: a - _divide(a, b, "floor") * b,
    "fmod": lambda a, b: a - _divide(a, b, "trunc") * b,
    "silu": lambda x: x.op("silu", None, 1),
    "softplus": _softplus,
    "gelu": _gelu,
    "elu": _elu,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "leaky_relu": lambda x, slope=0.01: x.op("relu").op("combine", x.op("minimum", 0), 1, slope),
    "hardtanh": _hardtanh,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "maximum": _shared_at_ties("maximum"),
    "minimum": _shared_at_ties("minimum"),
    "where": _where,
    "masked_fill": lambda x, flag, value: _where(flag, value, x),
    "lt": lambda a, b: a < b,
    "gt": lambda a, b: a > b,
    "le": lambda a, b: (a < b) + _equal(a, b),
    "ge": lambda a, b: (a > b) + _equal(a, b),
    "eq": _equal,
    "ne": lambda a, b: 1 - _equal(a, b),
    "isnan": lambda x: 1 - _equal(x, x),
    "isinf": lambda x: _equal(x.op("abs"), math.inf),
    "logical_not": lambda x: _equal(x, 0),
    "logical_and": lambda a, b: truth(a) * truth(b),
    "logical_or": lambda a, b: truth(truth(a) + truth(b)),
    "logical_xor": lambda a, b: truth(truth(a) - truth(b)),
    "tanh_backward": lambda u, y: u.op("tanh_slope", y),
    "sigmoid_backward": lambda u, y: u.op("sigmoid_slope", y),
    "silu_backward": lambda u, x: u * x.op("silu_slope", None, 1),
    "softplus_backward": lambda u, x, beta, threshold: u * _slope_of_softplus(beta * x, threshold),
    "threshold_backward": lambda u, x, threshold: u.op("where", x - threshold),
}


def _slope_of_softplus(x: Numbers, threshold: float) -> Numbers:
    return x.op("sigmoid") if threshold >= 17 else _where(x > threshold, 1, x.op("sigmoid"))


# The same ops as the logical ones, on flags.
ON_FLAGS = {f"bitwise_{name}": f"logical_{name}" for name in ("not", "and", "or", "xor")}
