"""torchcde's interpolations, under its names and with its layouts of coefficients.

Data is [..., length, channels] with NaN for missing values, at the times `t`, which default to 0, 1, 2, ...
"""

import abc
import warnings
from typing import Any

import torch
from torch import Tensor, nn


def _counting(points: int, like: Tensor) -> Tensor:
    return torch.arange(points, dtype=like.dtype, device=like.device)


def _check_data(x: Tensor) -> None:
    if not x.is_floating_point() or x.dim() < 2 or x.shape[-2] < 2:
        raise ValueError(
            f"x must be floating-point, and [..., length, channels] with a length of 2 or more, not {x.dtype} of "
            f"shape {tuple(x.shape)}"
        )


def _checked_times(x: Tensor, t: Tensor | None) -> Tensor:
    _check_data(x)
    if t is None:
        return _counting(x.shape[-2], x)
    if not t.is_floating_point() or t.shape != (x.shape[-2],):
        raise ValueError(f"t must be {x.shape[-2]} floating-point times, not {t.dtype} of shape {tuple(t.shape)}")
    if not (t[1:] > t[:-1]).all():
        raise ValueError("t must be strictly increasing")
    return t


def _positions(like: Tensor) -> Tensor:
    return torch.arange(like.shape[-2], device=like.device).unsqueeze(-1)


def _last_seen(seen: Tensor) -> Tensor:
    """The position of the latest observation up to each point, or -1."""
    return torch.where(seen, _positions(seen), -1).cummax(-2).values


def _filled_linearly(x: Tensor, t: Tensor, seen: Tensor) -> Tensor:
    """A channel is constant beyond its first and last observations, and zero if it has none."""
    last = x.shape[-2] - 1
    before, after = _last_seen(seen), last - _last_seen(seen.flip(-2)).flip(-2)
    before = torch.where(before < 0, after, before).clamp(max=last)
    after = torch.where(after > last, before, after)
    # No NaN and no division by zero even in the branches not taken, which would spoil the gradients.
    x = torch.where(seen, x, 0)
    left, right, start = x.gather(-2, before), x.gather(-2, after), t[before]
    share = (t.unsqueeze(-1) - start) / torch.where(before == after, 1, t[after] - start)
    return torch.where(seen, x, left + share.to(x.dtype) * (right - left))


def _staircase(x: Tensor, time_channel: int) -> Tensor:
    """Between two observations, first the time moves and then the other channels do."""
    _check_data(x)
    if not isinstance(time_channel, int) or not 0 <= time_channel < x.shape[-1]:
        raise ValueError(f"rectilinear must be the index of the time channel, from 0 to {x.shape[-1] - 1}")
    seen = ~x.isnan()
    if not seen[..., time_channel].all():
        raise ValueError("the time channel has missing values; pad a short series by repeating its last time")
    if not seen[..., 0, :].all():
        warnings.warn(
            "a channel starts with missing values, which are filled from later ones, so the path is not causal",
            stacklevel=3,
        )
    doubled = x.gather(-2, _last_seen(seen).clamp(min=0)).repeat_interleave(2, -2)
    is_time = torch.arange(x.shape[-1], device=x.device) == time_channel
    return torch.where(is_time, doubled[..., 1:, :], doubled[..., :-1, :])


def linear_interpolation_coeffs(x: Tensor, t: Tensor | None = None, rectilinear: int | None = None) -> Tensor:
    """For `LinearInterpolation`: `x` with its missing values filled in, or `x` itself if it has none.

    `rectilinear` is the index of a time channel, and makes a causal staircase of 2 * length - 1 points.
    """
    if rectilinear is not None:
        x = _staircase(x, rectilinear)
    t = _checked_times(x, t)
    seen = ~x.isnan()
    return x if seen.all() else _filled_linearly(x, t.to(x.device), seen)


def _hermite_pieces(x: Tensor, chords: Tensor, rates: Tensor, left: Tensor, right: Tensor) -> list[Tensor]:
    """a, b, 2c and 3d of the cubics a + b s + c s^2 + d s^3 with the slopes `left` and `right` at their ends.

    `chords` are the pieces' mean slopes, and `rates` are one over their widths.
    """
    early, late = chords - left, right - chords
    return [x[..., :-1, :], left, (4 * early - 2 * late) * rates, 3 * (late - early) * rates.square()]


def hermite_cubic_coefficients_with_backward_differences(x: Tensor, t: Tensor | None = None) -> Tensor:
    """For `CubicSpline`: each knot's slope is that of the chord that ends there, so no piece depends on later data."""
    x = linear_interpolation_coeffs(x, t)
    rates = (_counting(x.shape[-2], x) if t is None else t).diff().reciprocal().unsqueeze(-1)
    chords = x.diff(dim=-2) * rates
    earlier = torch.cat([chords[..., :1, :], chords[..., :-1, :]], -2)
    return torch.cat(_hermite_pieces(x, chords, rates, earlier, chords), -1)


def _natural_pieces(x: Tensor, rates: Tensor) -> list[Tensor]:
    """A piece whose rate is zero is padding, and leaves those before it alone."""
    chords = x.diff(dim=-2) * rates

    def around_knots(pieces: Tensor) -> Tensor:
        padded = nn.functional.pad(pieces, (0, 0, 1, 1))
        return padded[..., 1:, :] + padded[..., :-1, :]

    # A continuous second derivative is a tridiagonal system in the knots' slopes, whose off-diagonals are the rates.
    diagonal = 2 * around_knots(rates)
    pivots, slopes, links = (
        list(rows.movedim(-2, 0).contiguous().unbind())
        for rows in (torch.where(diagonal == 0, 1, diagonal), 3 * around_knots(chords * rates), rates)
    )
    for i, link in enumerate(links):
        factor = link / pivots[i]
        pivots[i + 1] = pivots[i + 1] - factor * link
        slopes[i + 1] = slopes[i + 1] - factor * slopes[i]
    slopes[-1] = slopes[-1] / pivots[-1]
    for i in reversed(range(len(links))):
        slopes[i] = (slopes[i] - links[i] * slopes[i + 1]) / pivots[i]
    solved = torch.stack(slopes, -2)
    return _hermite_pieces(x, chords, rates, solved[..., :-1, :], solved[..., 1:, :])


def _natural_coeffs(x: Tensor, t: Tensor | None, hold_ends: bool) -> Tensor:
    t = _checked_times(x, t).to(x.device)
    seen = ~x.isnan()
    if seen.all():
        return torch.cat(_natural_pieces(x, t.diff().reciprocal().unsqueeze(-1)), -1)
    position, count = _positions(x), seen.cumsum(-2)
    if hold_ends:
        is_knot = seen | (count == 0) | (count == count[..., -1:, :])
    else:
        is_knot = seen | (position == 0) | (position == len(t) - 1)
    # Each channel's knots move to the front, so that one solve serves all of them.
    piece = is_knot.cumsum(-2) - 1
    knots = piece[..., -1:, :] + 1
    order = torch.empty_like(piece).scatter_(
        -2, torch.where(is_knot, piece, knots + position - piece - 1), position.expand_as(piece)
    )
    times, is_real = t[order], position[1:] < knots
    rates = is_real / torch.where(is_real, times.diff(dim=-2), 1)
    pieces = _natural_pieces(_filled_linearly(x, t, seen).gather(-2, order), rates)
    # Every step of `t` gets the cubic that covers it, expanded about the step's own start.
    a, b, two_c, three_d, start = (part.gather(-2, piece[..., :-1, :]) for part in (*pieces, times))
    s = t[:-1].unsqueeze(-1) - start
    value = a + s * (b + s * (two_c / 2 + s * three_d / 3))
    return torch.cat([value, b + s * (two_c + s * three_d), two_c + 2 * s * three_d, three_d], -1)


def natural_cubic_coeffs(x: Tensor, t: Tensor | None = None) -> Tensor:
    """For `CubicSpline`: the natural spline. A channel's first and last observations fill all points beyond them."""
    return _natural_coeffs(x, t, hold_ends=True)


def natural_cubic_spline_coeffs(x: Tensor, t: Tensor | None = None) -> Tensor:
    """As `natural_cubic_coeffs`, but the first and last observations fill only the first and last points."""
    return _natural_coeffs(x, t, hold_ends=False)


class InterpolationBase(nn.Module, abc.ABC):
    """A control for `cdeint`. At times of any shape, its values are [..., *times, channels]."""

    @property
    @abc.abstractmethod
    def grid_points(self) -> Tensor:
        """The knots' times."""

    @property
    @abc.abstractmethod
    def interval(self) -> Tensor:
        """The first and last times."""

    @abc.abstractmethod
    def evaluate(self, t: Any) -> Tensor: ...

    @abc.abstractmethod
    def derivative(self, t: Any) -> Tensor: ...


class _Piecewise(InterpolationBase):
    """A knot belongs to the piece that ends at it, and the outer pieces go on for ever."""

    _t: Tensor

    def __init__(self, t: Tensor | None, pieces: Tensor, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if pieces.dim() < 2 or pieces.shape[-2] < 1:
            raise ValueError("the coefficients must describe at least one piece")
        points = pieces.shape[-2] + 1
        if t is not None and t.shape != (points,):
            raise ValueError(f"these coefficients need {points} times, but t has the shape {tuple(t.shape)}")
        self.register_buffer("_t", _counting(points, pieces) if t is None else t)

    @property
    def grid_points(self) -> Tensor:
        return self._t

    @property
    def interval(self) -> Tensor:
        return torch.stack([self._t[0], self._t[-1]])

    def _locate(self, t: Any, like: Tensor) -> tuple[Tensor, Tensor]:
        """The times and their pieces, with a last axis of one: PyTorch reads a 0-dim index on the host."""
        times = torch.as_tensor(t, dtype=like.dtype, device=like.device).unsqueeze(-1)
        return times, torch.bucketize(times, self._t[1:-1])


class LinearInterpolation(_Piecewise):
    """The path through `coeffs`, from `linear_interpolation_coeffs`, at the times `t` that were given there."""

    _coeffs: Tensor
    _derivs: Tensor

    def __init__(self, coeffs: Tensor, t: Tensor | None = None, **kwargs: Any) -> None:
        changes = coeffs.diff(dim=-2)
        super().__init__(t, changes, **kwargs)
        self.register_buffer("_coeffs", coeffs)
        self.register_buffer("_derivs", changes if t is None else changes / t.diff().unsqueeze(-1))

    def evaluate(self, t: Any) -> Tensor:
        times, index = self._locate(t, self._derivs)
        offset = (times - self._t[index]).unsqueeze(-1)
        return (self._coeffs[..., index, :] + offset * self._derivs[..., index, :]).squeeze(-2)

    def derivative(self, t: Any) -> Tensor:
        _, index = self._locate(t, self._derivs)
        return self._derivs[..., index, :].squeeze(-2)


class CubicSpline(_Piecewise):
    """The path of `coeffs`, [..., pieces, 4 * channels], which hold a, b, 2c and 3d of each a + b s + c s^2 + d s^3."""

    _a: Tensor
    _b: Tensor
    _two_c: Tensor
    _three_d: Tensor

    def __init__(self, coeffs: Tensor, t: Tensor | None = None, **kwargs: Any) -> None:
        super().__init__(t, coeffs, **kwargs)
        channels, extra = divmod(coeffs.shape[-1], 4)
        if extra:
            raise ValueError(f"a cubic has 4 coefficients for each channel, and these have {coeffs.shape[-1]} in all")
        for i, name in enumerate(("_a", "_b", "_two_c", "_three_d")):
            self.register_buffer(name, coeffs.narrow(-1, i * channels, channels))

    def evaluate(self, t: Any) -> Tensor:
        times, index = self._locate(t, self._b)
        s = (times - self._t[index]).unsqueeze(-1)
        curve = self._two_c[..., index, :] / 2 + s / 3 * self._three_d[..., index, :]
        return (self._a[..., index, :] + s * (self._b[..., index, :] + s * curve)).squeeze(-2)

    def derivative(self, t: Any) -> Tensor:
        times, index = self._locate(t, self._b)
        s = (times - self._t[index]).unsqueeze(-1)
        curve = self._two_c[..., index, :] + s * self._three_d[..., index, :]
        return (self._b[..., index, :] + s * curve).squeeze(-2)


class NaturalCubicSpline(CubicSpline):
    """torchcde's older name for `CubicSpline`."""
