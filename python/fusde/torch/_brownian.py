"""torchsde's Brownian motions, with the same arguments and calls but other random numbers."""

import abc
import bisect
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from fusde import _core
from fusde.torch._bridge import Bridge, Increments
from fusde.torch._device import FIRST_GPU, stream_of


class BaseBrownian(abc.ABC):
    """What a solver needs of its `bm`."""

    @abc.abstractmethod
    def __call__(self, ta: Any, tb: Any = None, return_U: bool = False, return_A: bool = False) -> Any:
        """The increment W from `ta` to `tb`; then U and A if asked for."""

    @abc.abstractmethod
    def __repr__(self) -> str: ...

    @property
    @abc.abstractmethod
    def dtype(self) -> torch.dtype: ...

    @property
    @abc.abstractmethod
    def device(self) -> torch.device: ...

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abc.abstractmethod
    def levy_area_approximation(self) -> str: ...

    def size(self) -> tuple[int, ...]:
        return self.shape


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(f"`{name}` must be a number or a tensor of one, not {value!r}") from None


def _layout(
    size: Sequence[int] | None, dtype: torch.dtype | None, device: Any, given: dict[str, Tensor | None]
) -> tuple[tuple[int, ...], torch.dtype, torch.device]:
    """The size, dtype and device that the arguments and the given tensors agree on."""
    size = None if size is None else tuple(size)
    # By way of a tensor, so that "cuda" has its index.
    device = None if device is None else torch.empty(0, device=device).device
    for name, tensor in given.items():
        if tensor is None:
            continue
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            raise ValueError(f"`{name}` must be a floating-point tensor")
        own = tuple(tensor.shape), tensor.dtype, tensor.device
        for what, found, wanted in zip(("size", "dtype", "device"), own, (size, dtype, device), strict=True):
            if wanted is not None and found != wanted:
                raise ValueError(f"`{name}` has the {what} {found}, but the Brownian motion has {wanted}")
        size, dtype, device = own
    if size is None:
        raise ValueError("one of `size`, `W` and `H` must be given")
    dtype = dtype or torch.get_default_dtype()
    if not dtype.is_floating_point:
        raise ValueError(f"the dtype must be floating-point, not {dtype}")
    return size, dtype, device or torch.device("cpu")


class BrownianInterval(BaseBrownian):
    """Brownian motion on [t0, t1], given its whole increment `W` and space-time Levy area `H` if they are passed.

    A copy or a pickle agrees with the original on all that has been asked so far, and shares nothing that changes.
    `plain` is true if the increments are exactly those of `motion`, so that a kernel may draw them itself.
    """

    def __init__(
        self,
        t0: Any = 0.0,
        t1: Any = 1.0,
        size: Sequence[int] | None = None,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
        entropy: int | None = None,
        dt: Any = None,
        tol: Any = 0.0,
        pool_size: int = 8,
        cache_size: int | None = 45,
        halfway_tree: bool = False,
        levy_area_approximation: str = "none",
        W: Tensor | None = None,
        H: Tensor | None = None,
    ) -> None:
        """`pool_size` has no effect: every seed has 64 bits."""
        self._t0, self._t1 = _number("t0", t0), _number("t1", t1)
        if not self._t0 <= self._t1:
            raise ValueError(f"`t0`, {self._t0}, must not be after `t1`, {self._t1}")
        self.dt = None if dt is None else _number("dt", dt)
        self.tol = _number("tol", tol)
        if self.tol < 0 or (halfway_tree and (self.tol == 0 or dt is not None)):
            raise ValueError("`tol` cannot be negative; with `halfway_tree` it must be positive, and `dt` must be None")
        self._shape, self._dtype, self._device = _layout(size, dtype, device, {"W": W, "H": H})
        self.entropy = int(np.random.randint(2**31 - 1) if entropy is None else entropy)
        self.pool_size = pool_size
        self.cache_size = cache_size
        self.halfway_tree = halfway_tree
        self._area = levy_area_approximation
        self._digits = -int(math.log10(self.tol)) if self.tol > 0 and not halfway_tree else None

        has_channels = len(self._shape) > 1
        self._paths = math.prod(self._shape[:-1] if has_channels else self._shape)
        self._area_shape = self._shape + self._shape[-1:] if has_channels else self._shape
        self._wide = self._dtype == torch.float64
        # Any other dtype or device gets a copy of noise that was drawn in float32, or on the CPU.
        native = self._dtype in (torch.float32, torch.float64) and (
            self._device == FIRST_GPU or self._device.type == "cpu"
        )
        self._arguments = (
            self._t0,
            max(self._t1, math.nextafter(self._t0, math.inf)),
            self._shape[-1] if has_channels else 1,
            self.entropy % 2**64,
            self.dt,
            self.tol if halfway_tree else 0,
            2**62 if cache_size is None else max(cache_size, 1),
            # Conditioning on H takes the drawn H, even if no caller does.
            "space-time" if H is not None and self._area == "none" else self._area,
        )
        self.motion = _core.Motion(*self._arguments)
        self._bridge = None if (W is None and H is None) or self._t0 == self._t1 else self._bridge_to(W, H)
        self.plain = native and self._bridge is None and self._digits is None

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def levy_area_approximation(self) -> str:
        return self._area

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(t0={self._t0}, t1={self._t1}, size={self._shape}, dtype={self._dtype}, "
            f"device='{self._device}', entropy={self.entropy}, dt={self.dt}, tol={self.tol}, "
            f"levy_area_approximation={self._area!r})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "motion": self.motion.splits()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.motion = _core.Motion(*self._arguments)
        self.motion.restore(state["motion"])

    def __call__(self, ta: Any, tb: Any = None, return_U: bool = False, return_A: bool = False) -> Any:
        """The increment W from `ta` to `tb`, or from `t0` to `ta`; then U and A if asked for."""
        begin, end = (self._t0, float(ta)) if tb is None else (float(ta), float(tb))
        if not self._t0 <= begin <= end <= self._t1:
            begin, end = self._clamped(begin), self._clamped(end)
            if begin > end:
                raise RuntimeError(f"the interval from {begin} to {end} is reversed")
        if self.plain:
            stream = stream_of(self._device)
            w, u, area = self.motion.query(begin, end, self._paths, self._wide, stream, return_U, return_A)
            w = from_dlpack(w) if len(self._shape) == 2 else from_dlpack(w).view(self._shape)
            if not (return_U or return_A):
                return w
            u = None if u is None else from_dlpack(u).view(self._shape)
            area = None if area is None else from_dlpack(area).view(self._area_shape)
        else:
            w, u, area = self._adjusted_query(begin, end, return_U, return_A)
        if return_U:
            return (w, u, area) if return_A else (w, u)
        return (w, area) if return_A else w

    def steps(self, times: Sequence[float], with_h: bool, with_area: bool) -> Increments:
        """W, H and A between consecutive times, where U = h (H + W / 2) on a step of length h.

        The steps are an axis before the channels, or the last axis if the size has no channels. An area is None unless
        it is asked for and `levy_area_approximation` provides it.
        """
        if len(times) and not self._t0 <= times[0] <= times[-1] <= self._t1:
            times = [self._clamped(time) for time in times]
        if self._digits is not None:
            times = [self._rounded(time) for time in times]
        w, h, area = self._drawn(self.motion.steps, (times,), with_h, with_area)
        if self._bridge is not None:
            placed = [self.motion.placed(time) for time in times] if self.halfway_tree else times
            column = torch.tensor(placed, dtype=torch.float64, device="cpu").unsqueeze(1)
            w, h, area = self._bridge.condition((w, h, area), column[:-1], column[1:])
        batch = max(len(self._shape) - 1, 1)
        shape, area_shape = ((*own[:batch], len(times) - 1, *own[batch:]) for own in (self._shape, self._area_shape))
        return self._delivered((w, h if with_h else None, area), shape, area_shape)

    def display_binary_tree(self) -> None:
        """Prints the intervals that the motion is divided into so far, indented by depth."""
        grid = self.motion.grid()
        inside: list[list[float]] = [[] for _ in grid[1:]]
        for time in self.motion.splits():
            inside[bisect.bisect(grid, time) - 1].append(time)
        pending = [(0, grid[i], grid[i + 1], inside[i]) for i in reversed(range(len(inside)))]
        while pending:
            depth, begin, end, splits = pending.pop()
            print(f"{' ' * depth}({begin}, {end})")
            if splits:
                pending.append((depth + 1, splits[0], end, [time for time in splits if time > splits[0]]))
                pending.append((depth + 1, begin, splits[0], [time for time in splits if time < splits[0]]))

    def _clamped(self, time: float) -> float:
        if time < self._t0 or time > self._t1:
            warnings.warn(f"the time {time} is outside [{self._t0}, {self._t1}]", stacklevel=3)
        return min(max(time, self._t0), self._t1)

    def _rounded(self, time: float) -> float:
        # The ends stay, so that the whole interval is still the one that W and H describe.
        if self._digits is None or not self._t0 < time < self._t1:
            return time
        return min(max(round(time, self._digits), self._t0), self._t1)

    def _drawn(self, draw: Any, times: tuple[Any, ...], with_h: bool, with_area: bool) -> Increments:
        """The motion's own increments as [paths, steps, ...], on this device. An area comes with its H."""
        stream = stream_of(self._device)
        capsules = draw(*times, self._paths, self._wide, stream, with_h or with_area, with_area)
        w, h, area = (None if capsule is None else from_dlpack(capsule).to(self._device) for capsule in capsules)
        assert w is not None
        return w, h, area

    def _delivered(self, increments: Increments, shape: tuple[int, ...], area_shape: tuple[int, ...]) -> Increments:
        w, h, area = increments
        return (
            w.to(self._dtype).reshape(shape),
            None if h is None or self._area == "none" else h.to(self._dtype).reshape(shape),
            None if area is None else area.to(self._dtype).reshape(area_shape),
        )

    def _bridge_to(self, W: Tensor | None, H: Tensor | None) -> Bridge:
        w, h, _ = self._drawn(self.motion.step, (self._t0, self._t1), H is not None, False)
        return Bridge(
            self._t0,
            self._t1,
            None if W is None else (w, W),
            None if H is None or h is None else (h, H),
            self._area == "foster",
        )

    def _adjusted_query(self, begin: float, end: float, with_u: bool, with_area: bool) -> Increments:
        times = self._rounded(begin), self._rounded(end)
        w, h, area = self._drawn(self.motion.step, times, with_u, with_area)
        if self._bridge is not None:
            w, h, area = self._bridge.condition((w, h, area), *map(self.motion.placed, times))
        u = (end - begin) * (h + w / 2) if with_u and h is not None else None
        return self._delivered((w, u, area), self._shape, self._area_shape)


class _FromValue(BrownianInterval):
    """A motion that starts at `w0`, which shows only when it is asked for its value at one time."""

    _w0: Tensor

    def __call__(self, t: Any, tb: Any = None, return_U: bool = False, return_A: bool = False) -> Any:
        result = super().__call__(t, tb, return_U, return_A)
        return result + self._w0 if tb is None and not (return_U or return_A) else result


class BrownianPath(_FromValue):
    """Brownian motion from `w0` on [t0, t0 + 1], which keeps all that it computes. `window_size` has no effect."""

    def __init__(self, t0: Any, w0: Tensor, window_size: int = 8) -> None:
        super().__init__(t0, t0 + 1, w0.shape, w0.dtype, w0.device, cache_size=None)
        self._w0 = w0


class BrownianTree(_FromValue):
    """Brownian motion from `w0`, and to `w1` if given, that depends on `entropy` but not on the order of queries.

    `pool_size`, `cache_depth` and `safety` have no effect.
    """

    def __init__(
        self,
        t0: Any,
        w0: Tensor,
        t1: Any = None,
        w1: Tensor | None = None,
        entropy: int | None = None,
        tol: float = 1e-6,
        pool_size: int = 24,
        cache_depth: int = 9,
        safety: float | None = None,
    ) -> None:
        super().__init__(
            t0,
            t0 + 1 if t1 is None else t1,
            w0.shape,
            w0.dtype,
            w0.device,
            entropy,
            tol=tol,
            pool_size=pool_size,
            halfway_tree=True,
            W=None if w1 is None else w1 - w0,
        )
        self._w0 = w0


class ReverseBrownian(BaseBrownian):
    """`base_brownian` under t -> -t. The increments keep their sign, as torchsde's adjoint expects."""

    def __init__(self, base_brownian: BaseBrownian) -> None:
        self.base_brownian = base_brownian

    def __call__(self, ta: Any, tb: Any = None, return_U: bool = False, return_A: bool = False) -> Any:
        if tb is None:
            raise TypeError("a ReverseBrownian needs both ends of the interval")
        return self.base_brownian(-tb, -ta, return_U=return_U, return_A=return_A)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_brownian!r})"

    @property
    def dtype(self) -> torch.dtype:
        return self.base_brownian.dtype

    @property
    def device(self) -> torch.device:
        return self.base_brownian.device

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base_brownian.shape

    @property
    def levy_area_approximation(self) -> str:
        return self.base_brownian.levy_area_approximation


def brownian_interval_like(
    y: Tensor,
    t0: Any = 0.0,
    t1: Any = 1.0,
    size: Sequence[int] | None = None,
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
    **kwargs: Any,
) -> BrownianInterval:
    """A `BrownianInterval` that takes from `y` whichever of its size, dtype and device are not given."""
    return BrownianInterval(
        t0, t1, y.shape if size is None else size, dtype or y.dtype, y.device if device is None else device, **kwargs
    )
