"""Calls the fields again at another time, where Python reads the time's value.

That happens for every stage of every step, so it does as little as it can: it expects the calls of a trace, gives back
that trace's results, and notes only the tensors and numbers that differ.
"""

import collections
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import DisableTorchFunction
from torch.overrides import TorchFunctionMode

from fusde.torch import _calls, _functions
from fusde.torch._symbol import Symbol
from fusde.torch._tracer import REAL_TYPES, Trace


class _Diverged(Exception):
    pass


def _same(a: Any, b: Any) -> bool:
    kind = type(a)
    if kind is not type(b):
        return False
    if kind is tuple or kind is list:
        if len(a) != len(b):
            return False
        # Not `zip` or `all`, which take twice as long on a few items.
        position = 0
        for item in a:
            if item is not b[position] and not _same(item, b[position]):
                return False
            position += 1
        return True
    if kind is slice:
        are_identical = a.start is b.start and a.stop is b.stop and a.step is b.step
        return are_identical or _same((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    if kind is dict:
        return list(a) == list(b) and _same(list(a.values()), list(b.values()))
    return a is b or (kind in (int, float, str, torch.Size, torch.device) and a == b)


class Rerun(TorchFunctionMode):
    """For a trace of one time. After a run it has `times`, `outside`, `numbers` and `values`, as a Trace has."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace, self._session = trace, trace.session
        self._entries: list[Any] = [(*entry[:-1], self._stands(*entry[-3:])) for entry in trace.log]
        calls = [made[0] for *_, made, _ in trace.log if made is not None]
        self._uses = collections.Counter(slot for call in calls for slot in _functions.leaves_of(call, _calls.OUTSIDE))
        self._uses.update(slot[1] for call in calls for slot in _functions.leaves_of(call, _calls.WRITTEN))

    def _stands(self, result: Any, made: _calls.Made | None, timed: bool) -> bool:
        """Whether the same arguments need nothing but the same result."""
        if timed:
            return False
        return (
            result is not None and not self._session.has_written if made is None else made[1].action != _calls.OF_TIME
        )

    def run(self, time: int) -> bool:
        """Whether the fields made the same calls."""
        trace = self._trace
        self.times, self.outside, self.numbers = [time], list(trace.outside), list(trace.numbers)
        self._next_entry = iter(self._entries).__next__
        self._replacements: dict[int, int] = {}
        self._has_diverged = False
        self._values: list[Any] | None = None
        try:
            with self:
                outputs = self._session.fields.evaluate(*trace.first_symbols())
            self.__torch_function__(_calls.FINISHED, (), outputs)
        except Exception:
            return False
        return not self._has_diverged and self._replacements.items() <= self._uses.items()

    @property
    def values(self) -> list[Any]:
        if self._values is None:
            self._values = self._trace.first_values(self._session.time_value(self.times[0]))
        return self._values

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        expected, grad, old_args, old_kwargs, result, made, stands = self._next_entry()
        if (func is not expected and func != expected) or grad is not is_grad_enabled() or len(args) != len(old_args):
            raise self._diverged()
        if stands:
            # The first level of `_same`, without the cost of calling it.
            position = 0
            for item in args:
                if item is not old_args[position] and not _same(item, old_args[position]):
                    break
                position += 1
            else:
                if not (kwargs or old_kwargs) or _same(kwargs, old_kwargs):
                    return result
        if made is None:
            return self._run_real(func, args, kwargs or {})
        if list(kwargs or ()) != list(old_kwargs or ()):
            raise self._diverged()
        with DisableTorchFunction():
            for position, argument in enumerate(made[0][2]):
                self._note(argument, old_args[position], args[position])
            for name, argument in made[0][3]:
                self._note(argument, old_kwargs[name], kwargs[name])
        if made[1].action == _calls.OF_TIME:
            _calls.run_again(made, self.values, self.outside, self.numbers)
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
        facts = _functions.facts_of(func)
        if (number := self._session.time_as_number(facts, args, self.times[0])) is not None:
            return number
        args = self._trace.with_blank(facts, args)
        if _functions.has_symbol(args) or (kwargs and _functions.has_symbol(kwargs.values())):
            args, kwargs = _functions.replaced((args, kwargs), self._value_of)
        return func(*args, **kwargs)

    def _note(self, argument: Any, old: Any, new: Any) -> None:
        kind = argument[0]
        if kind is _calls.SYMBOL and new is old:
            return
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
        self._session.versions.append((new, _functions.version_of(new)))
