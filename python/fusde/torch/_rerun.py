"""Calls the fields again at another time, where Python reads the time's value.

That happens for every stage of every step, so it does as little as it can: it expects the calls of a trace, gives back
that trace's results, and notes only the tensors and numbers that differ.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fusde.torch import _calls, _functions
from fusde.torch._symbol import Symbol
from fusde.torch._tracer import REAL_TYPES, Trace


class _Diverged(Exception):
    pass


def _same(a: Any, b: Any) -> bool:
    kind = type(a)
    if a is b or kind is not type(b):
        return a is b
    if kind is tuple or kind is list:
        return len(a) == len(b) and all(map(_same, a, b))
    if kind is slice:
        return _same(a.start, b.start) and _same(a.stop, b.stop) and _same(a.step, b.step)
    if kind is dict:
        return a.keys() == b.keys() and all(map(_same, a.values(), b.values()))
    return kind in (int, float, str, torch.Size, torch.device) and a == b


class Rerun(TorchFunctionMode):
    """Afterwards it has `times`, `outside` and `numbers`, as a Trace has."""

    def __init__(self, trace: Trace, time: int) -> None:
        super().__init__()
        self._trace, self._entries = trace, iter(trace.log)
        self.times, self.outside, self.numbers = [time], list(trace.outside), list(trace.numbers)
        self._replacements: dict[int, int] = {}
        self._has_diverged = False
        self._reuses = not trace.session.has_written

    def run(self, fields: Callable[..., Any]) -> bool:
        """Whether the fields made the same calls."""
        trace = self._trace
        try:
            self.values = trace.replay(trace.time_value(self.times[0]))
            with self:
                outputs = fields(*trace.first_symbols())
            self.__torch_function__(_calls.FINISHED, (), outputs)
        except Exception:
            return False
        return not self._has_diverged and all(trace.uses[slot] == count for slot, count in self._replacements.items())

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        expected, grad, old_args, old_kwargs, result, call, timed = next(self._entries)
        if func != expected or grad != torch.is_grad_enabled() or len(args) != len(old_args):
            raise self._diverged()
        unchanged = not timed and (all(map(operator.is_, args, old_args)) or _same(args, old_args))
        unchanged = unchanged and (not (kwargs or old_kwargs) or _same(kwargs, old_kwargs))
        if call is None:
            return (
                result
                if unchanged and self._reuses and result is not None
                else self._run_real(func, args, kwargs or {})
            )
        if not unchanged:
            if list(kwargs or ()) != list(old_kwargs):
                raise self._diverged()
            for argument, old, new in zip(call[2], old_args, args, strict=True):
                self._note(argument, old, new)
            for name, argument in call[3]:
                self._note(argument, old_kwargs[name], kwargs[name])
        return result

    def _diverged(self) -> _Diverged:
        self._has_diverged = True
        return _Diverged()

    def _value_of(self, symbol: Symbol) -> Tensor:
        index = symbol.reference[1]
        if not self._trace.descriptions[index].of_time:
            raise self._diverged()
        return self.values[index]

    def _run_real(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        args = self._trace.with_blank(func, args) or args
        if _functions.has_symbol(args) or _functions.has_symbol(kwargs.values()):
            args, kwargs = _functions.replaced((args, kwargs), self._value_of)
        return func(*args, **kwargs)

    def _note(self, argument: Any, old: Any, new: Any) -> None:
        kind = argument[0]
        if kind is _calls.SEQUENCE and type(new) is type(old) and len(new) == len(old):
            for parts in zip(argument[2:], old, new, strict=True):
                self._note(*parts)
        elif kind is _calls.NUMBER and type(new) is type(old):
            self.numbers[argument[1]] = new
        elif kind is _calls.OUTSIDE and (new is not old or type(new) is Symbol):
            self._replace(argument, self._value_of(new) if type(new) is Symbol else new)
        elif not _same(old, new) or (kind is not _calls.SYMBOL and _functions.has_symbol([new])):
            raise self._diverged()

    def _replace(self, argument: Any, new: Any) -> None:
        slot = argument[1]
        if type(new) not in REAL_TYPES or (new.shape, new.dtype, new.device, _calls.expanded_axes(new)) != argument[2:]:
            raise self._diverged()
        if slot in self._replacements and self.outside[slot] is not new:
            raise self._diverged()
        self._replacements[slot] = self._replacements.get(slot, 0) + 1
        self.outside[slot] = new
        self._trace.session.versions.append((new, _functions.version_of(new)))
