"""What the tracer needs to know of PyTorch's functions, and of their arguments."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fusde.torch import _calls
from fusde.torch._symbol import Symbol
from fusde.torch._times import mapped


def _spellings(names: str) -> list[str]:
    return [form.format(name) for name in names.split() for form in ("{}", "{}_", "__{}__", "__r{}__", "__i{}__")]


_DESCRIBING = set(
    "shape size dim ndim ndimension numel nelement __len__ dtype device layout is_cuda is_cpu is_mps is_meta is_sparse "
    "is_nested is_quantized is_floating_point is_complex is_contiguous stride storage_offset element_size get_device "
    "requires_grad is_leaf names has_names result_type is_same_size".split()
)
_READING = set(
    "item tolist numpy __array__ __bool__ __float__ __int__ __index__ __repr__ __format__ is_nonzero".split()
)
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"item": lambda x: x, "__float__": float, "__bool__": bool}
# Where a Python number may stand for a tensor. There it is read as data, so that a new value needs no new program.
_LIFTED: dict[str, tuple[int | str, ...]] = {
    **dict.fromkeys(_spellings("add sub mul div truediv true_divide lt le gt ge"), (1, "other")),
    **dict.fromkeys(_spellings("clamp clip clamp_min clamp_max"), (1, 2, "min", "max")),
    **dict.fromkeys(["__setitem__", "masked_fill", "masked_fill_"], (2,)),
    "where": (1, 2),
    "fill_": (1,),
}
# The argument that only lends its shape, type or device.
_TEMPLATES = {
    **dict.fromkeys("to type_as expand_as view_as reshape_as".split(), 1),
    **dict.fromkeys(
        "zeros_like ones_like empty_like full_like new_zeros new_ones new_empty new_full new_tensor".split(), 0
    ),
}
_IN_PLACE = {f"__i{name}__" for name in "add sub mul div truediv floordiv mod pow and or xor".split()} | {"__setitem__"}


class Facts(NamedTuple):
    describes: bool
    reads: bool
    conversion: Callable[[Any], Any] | None
    """What it does to a tensor of one number, if Python can do the same to that number."""
    writes: bool
    indexes: bool
    differentiates: bool
    lifted: tuple[int | str, ...]
    template: int | None


@functools.lru_cache(maxsize=4096)
def facts_of(func: Any) -> Facts:
    name = _calls.name_of(func)
    return Facts(
        describes=name in _DESCRIBING,
        reads=name in _READING,
        conversion=_CONVERSIONS.get(name),
        writes=name in _IN_PLACE or (name.endswith("_") and not name.endswith("__")),
        indexes=name in ("__getitem__", "index_select", "gather", "take_along_dim", "embedding", "squeeze"),
        differentiates=name in ("grad", "backward"),
        lifted=_LIFTED.get(name, ()),
        template=_TEMPLATES.get(name),
    )


def has_symbol(items: Iterable[Any]) -> bool:
    for item in items:
        kind = type(item)
        if kind is Symbol:
            return True
        if kind is slice:
            if Symbol in (type(item.start), type(item.stop), type(item.step)):
                return True
        elif isinstance(item, (tuple, list)) and has_symbol(item):
            return True
    return False


def replaced(item: Any, value_of: Callable[[Symbol], Tensor]) -> Any:
    kind = type(item)
    if kind is Symbol:
        return value_of(item)
    if kind is tuple or kind is list:
        return kind([replaced(x, value_of) for x in item])
    if kind is dict:
        return {name: replaced(x, value_of) for name, x in item.items()}
    return slice(*replaced((item.start, item.stop, item.step), value_of)) if kind is slice else item


def version_of(x: Tensor) -> int:
    try:
        return x._version
    except RuntimeError:
        # It was made in inference mode.
        return 0


def _leaves_in(arguments: Iterable[Any]) -> list[Any]:
    found = []
    for argument in arguments:
        if argument[0] is _calls.SEQUENCE or argument[0] is _calls.SLICE:
            found += _leaves_in(argument[2 if argument[0] is _calls.SEQUENCE else 1 :])
        else:
            found.append(argument)
    return found


def leaves_of(call: _calls.Call, kind: str) -> list[Any]:
    """What each of its arguments of one kind refers to."""
    return [x[1] for x in _leaves_in([*call[2], *(argument for _, argument in call[3])]) if x[0] is kind]


def symbols_of(call: _calls.Call) -> list[int]:
    return leaves_of(call, _calls.SYMBOL)


def reads_tensors(call: _calls.Call) -> bool:
    """Whether its result may depend on the values of a real tensor."""
    position = facts_of(call[0]).template
    lends = position is not None and position < len(call[2]) and call[2][position][0] is _calls.OUTSIDE
    return len(leaves_of(call, _calls.OUTSIDE)) > lends


def needed_calls(history: Sequence[_calls.Made], wanted: Iterable[int]) -> list[_calls.Made]:
    needed, pending = [], set(wanted)
    for entry in reversed(history):
        if made := {symbol for symbol in pending if symbol >= entry[2]}:
            pending = pending - made | set(symbols_of(entry[0]))
            needed.append(entry)
    return needed[::-1]


def is_of_state(call: _calls.Call, descriptions: Sequence[_calls.Description]) -> bool:
    """Whether `autograd.grad` is asked for gradients in values of the state alone."""
    inputs = call[2][1] if len(call[2]) > 1 else dict(call[3]).get("inputs", (None, None))
    listed = inputs[2:] if inputs[0] is _calls.SEQUENCE else [inputs]
    return _calls.name_of(call[0]) == "grad" and all(
        x[0] is _calls.SYMBOL and not descriptions[x[1]].of_time for x in listed
    )


def fills_batch(tensors: Sequence[Tensor], batch: int) -> bool:
    """Whether a table of these would hold something for each path and each time."""
    return batch > 1 and any(
        x.is_floating_point() and batch in _calls.compacted(x, _calls.expanded_axes(x)).shape for x in tensors
    )


def vectorises(call: _calls.Call, leaf: Callable[[Any], Any]) -> bool:
    """Whether `vmap` can take a call for many times at once."""
    symbols = sorted(set(symbols_of(call)))

    def run(*values: Tensor) -> Any:
        def batched(argument: Any) -> Any:
            return values[symbols.index(argument[1])] if argument[0] is _calls.SYMBOL else leaf(argument)

        return _calls.tensors_in(_calls.run_on_times(call[0], *_calls.arguments_of(call, batched)))

    try:
        with torch.no_grad():
            mapped(run, *(leaf((_calls.SYMBOL, symbol)).unsqueeze(0) for symbol in symbols))
    except (RuntimeError, TypeError, ValueError):
        return False
    return True
