"""A field's calls of PyTorch's functions, as data that can be compared and run again.

A call is a tuple: the function, the grad mode, the arguments and the keyword arguments. Each argument is a tuple too,
whose first item is one of the kinds below or, for a constant, its type.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

Call: TypeAlias = tuple[Callable[..., Any], bool, tuple[Any, ...], tuple[tuple[str, Any], ...]]

SYMBOL = "symbol"  # its index
OUTSIDE = "outside"  # a real tensor: its slot, shape, dtype and the axes along which it is expanded
WRITTEN = "written"  # a view of a real tensor that has been written: that tensor, and the shape, strides and offset
NUMBER = "number"  # a Python number that the kernel reads as data: its index
BAKED = "baked"  # a real tensor whose values are part of the program: those, and its shape, dtype and device
SEQUENCE = "sequence"  # its type and items
SLICE = "slice"


class Description(NamedTuple):
    """All that a symbol shows of itself."""

    shape: torch.Size
    dtype: torch.dtype
    device: torch.device
    expanded: tuple[int, ...]
    of_time: bool
    """It depends on the time, and not on the state."""


@dataclass
class Old:
    """A result that is an earlier symbol or, without an index, the real tensor that was written."""

    index: int | None


FINISHED = "finished"
"""In place of a function: the fields' return."""

# What a call does. It gives a constant, symbols of the time, or symbols of the state; its real tensors must be baked;
# it cannot be fused; Python reads a value of the time; or it takes one in a way that needs a trace for each time.
CONSTANT, OF_TIME, OF_STATE, BAKES, REFUSED, READS, PINS = range(7)


@dataclass(eq=False, slots=True)
class Node:
    """A call, after a certain sequence of others."""

    action: int = CONSTANT
    result: Any = None
    """With a Description for each new tensor."""
    children: dict[Call, "Node"] = field(default_factory=dict)
    is_the_time: bool = False
    """The result only repeats the time."""
    lookup: tuple[int, int] | None = None
    """The result is one position of a real tensor: along which axis, and the symbol that gives it."""
    moved: bool = False
    """It does not depend on the state, but has gone into the kernel."""
    needs: dict[tuple[int, ...], tuple[list[Any], bool]] = field(default_factory=dict)
    """For some symbols of the time: the calls so far that they need, and whether those read no real tensor."""

    def new_tensors(self, result: Any) -> list[Tensor]:
        if type(self.result) is Description:
            return [result]
        pairs = zip(self.result, result, strict=True) if isinstance(self.result, tuple | list) else ()
        return [value for described, value in pairs if type(described) is Description]


Made: TypeAlias = tuple[Call, Node, int]
"""A call that made symbols, and the index of its first."""


def expanded_axes(x: Tensor) -> tuple[int, ...]:
    strides = x.stride()
    return tuple([i for i, size in enumerate(x.shape) if strides[i] == 0 and size > 1]) if 0 in strides else ()


def compacted(x: Tensor, axes: tuple[int, ...], skip: int = 0) -> Tensor:
    """Without the repeats along expanded axes, which are counted after the first `skip`."""
    for axis in axes:
        x = x.narrow(skip + axis, 0, 1)
    return x


def name_of(func: Any) -> str:
    name = getattr(func, "__name__", "")
    return func.__self__.__name__ if name == "__get__" else name


def decoded(argument: Any, leaf: Callable[[Any], Any]) -> Any:
    """`leaf` gives the tensors and numbers."""
    kind = argument[0]
    if kind is SEQUENCE:
        return argument[1]([decoded(item, leaf) for item in argument[2:]])
    if kind is SLICE:
        return slice(*(decoded(item, leaf) for item in argument[1:]))
    if kind is BAKED:
        return torch.tensor(argument[1], dtype=argument[3], device=argument[4]).view(argument[2])
    return leaf(argument) if isinstance(kind, str) else argument[1]


def real_leaf(argument: Any, values: Sequence[Any], outside: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
    """A leaf for `decoded`, given the symbols' values."""
    kind, index = argument[:2]
    if kind is WRITTEN:
        return outside[index[1]].as_strided(*argument[2:])
    return (values if kind is SYMBOL else numbers if kind is NUMBER else outside)[index]


def arguments_of(call: Call, leaf: Callable[[Any], Any]) -> tuple[list[Any], dict[str, Any]]:
    return [decoded(x, leaf) for x in call[2]], {name: decoded(x, leaf) for name, x in call[3]}


def tensors_in(result: Any) -> list[Tensor]:
    return [x for x in (result if isinstance(result, tuple | list) else (result,)) if isinstance(x, Tensor)]


def looked_up(x: Tensor, index: Any) -> tuple[int, Tensor] | None:
    """The axis and the position, if `x[index]` picks one position of one axis by a tensor."""
    parts = index if type(index) is tuple else (index,)
    picking = [
        i for i, part in enumerate(parts) if part is not ... and not (type(part) is slice and part == slice(None))
    ]
    if len(picking) != 1 or not isinstance(position := parts[picking[0]], Tensor):
        return None
    if position.dim() > 0 or position.dtype not in (torch.int32, torch.int64):
        return None
    after_ellipsis = any(part is ... for part in parts[: picking[0]])
    return picking[0] + (x.dim() - len(parts) if after_ellipsis else 0), position


def run_on_times(func: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The call, in a form that does not read a time's value if there is one, so that `vmap` can take it."""
    name = name_of(func)
    if name == "__getitem__" and (found := looked_up(*args)):
        return args[0][(slice(None),) * found[0] + (found[1].unsqueeze(0),)].squeeze(found[0])
    if name in ("full", "full_like", "new_full"):
        value = kwargs.pop("fill_value") if "fill_value" in kwargs else args.pop()
        blank = func(*args, fill_value=value.dtype.is_floating_point and 0.0, **kwargs)
        return value.to(blank if name != "full" or "dtype" in kwargs or value.is_floating_point() else value).expand_as(
            blank
        )
    return func(*args, **kwargs)


def run_again(made: Made, values: list[Any], outside: Sequence[Tensor], numbers: Sequence[Any]) -> None:
    """Runs a call on real tensors, and adds what it gives to the symbols' values."""
    call, node, first = made
    args, kwargs = arguments_of(call, lambda x: real_leaf(x, values, outside, numbers))
    with torch.set_grad_enabled(call[1]):
        result = run_on_times(call[0], args, kwargs) if node.action == OF_TIME else call[0](*args, **kwargs)
    for index, value in enumerate(node.new_tensors(result), first):
        values[index] = value
