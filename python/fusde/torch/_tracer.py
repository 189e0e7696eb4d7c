"""Traces one call of the fields.

Every solve calls the fields on symbols. Their calls of PyTorch are looked up in a tree of the sequences seen so far,
which says what each gives, and computes nothing. Only a sequence that is new runs for real, in a Learner. Calls that
involve no symbol run as usual, and whatever real tensors and numbers meet the state are the program's inputs.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fusde.torch import _calls, _functions
from fusde.torch._calls import BAKED, NUMBER, OUTSIDE, SEQUENCE, SLICE, SYMBOL, WRITTEN, Call, Description, Node
from fusde.torch._functions import facts_of, has_symbol
from fusde.torch._learner import Learner, Learnt
from fusde.torch._refusal import Unfusable, refusal_here
from fusde.torch._symbol import Escaped, Symbol

REAL_TYPES = (Tensor, nn.Parameter)
_MOST_BAKED = 1 << 16
_make_symbol = Tensor._make_wrapper_subclass


class Session:
    """What the traces of one solve share."""

    def __init__(self, root: Node, times: Tensor, moves_time: bool, differentiable: bool) -> None:
        self.root, self.times, self.moves_time, self.differentiable = root, times, moves_time, differentiable
        self.blanks: dict[Any, Tensor] = {}
        self.readings: dict[Any, tuple[dict[int, Any], list[Tensor]]] = {}
        self.versions: list[tuple[Tensor, int]] = []
        self.has_moved = self.has_written = False
        self.new_nodes = 0


class Trace(TorchFunctionMode):
    """It begins with some of the solve's times, and keeps those at which Python reads the same as at the first."""

    def __init__(self, session: Session, times: list[int], arguments: Sequence[Tensor]) -> None:
        super().__init__()
        self.session, self.times, self.arguments = session, times, arguments
        self.descriptions: list[Description] = []
        self.history: list[tuple[Call, Node, int]] = []
        """The calls that made symbols, each with the index of its first."""
        self.log: list[tuple[Any, ...]] = []
        """For a Rerun, each call as it was made: the function, the grad mode, the arguments and keyword arguments; its
        result; the Call, unless it ran for real; and whether it took the time's value."""
        self.outside: list[Tensor] = []
        self.uses: list[int] = []
        self.numbers: list[Any] = []
        self.pinned: list[Any] | None = None
        """The values of the time's symbols, once the trace is of one time alone."""
        self.real_calls: list[tuple[Any, Any]] = []
        self._node = session.root
        self._symbols: list[Symbol] = []
        self._slots: dict[int, tuple[Any, ...]] = {}
        self._written: dict[int, Tensor] = {}
        self._learner: Learner | None = None
        self._refusal: Unfusable | None = None
        # Of the call in hand.
        self._call: Call | None = None
        self._baking = self._timed = False
        self.has_state = self.has_time = False

    def run(self, fields: Callable[..., Any]) -> Learnt:
        time = self.session.times
        self._new_symbol(Description(time.shape[1:], time.dtype, time.device, (), True))
        for argument in self.arguments:
            self._new_symbol(Description(argument.shape, argument.dtype, argument.device, (), False))
        try:
            with self:
                outputs = fields(*self.first_symbols())
            learnt = self.__torch_function__(_calls.FINISHED, (), outputs)
        except Exception as error:
            # The unfused solve will show whether the fault is the fields' own.
            self._refusal = self._refusal or Unfusable(
                *(error.args if isinstance(error, Unfusable) else [f"tracing it raised {error!r}"])
            )
        if self._refusal is None:
            return learnt
        outputs = None
        raise self._refusal

    def first_symbols(self) -> list[Symbol]:
        return self._symbols[: 1 + len(self.arguments)]

    def release(self) -> bool:
        """Lets go of the symbols. If the fields have kept any, those get values, and it gives True."""
        references = list(map(weakref.ref, self._symbols))
        self._symbols, self.log = [], []
        kept = [symbol for reference in references if (symbol := reference()) is not None]
        values = self.replay(self.time_value(self.times[0]), with_state=True) if kept else []
        for symbol in kept:
            symbol.__class__, symbol.value = Escaped, values[symbol.reference[1]]
        return bool(kept)

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self._call, self._timed, grad = None, False, torch.is_grad_enabled()
        try:
            result = self._run(func, args, kwargs)
        except Unfusable as refusal:
            # The fields may catch it. A copy has no traceback, whose frames hold symbols.
            self._refusal = self._refusal or Unfusable(*refusal.args)
            raise
        kept = result if self._call is not None or isinstance(result, Tensor | tuple | list) else None
        self.log.append((func, grad, args, kwargs, kept, self._call, self._timed))
        return result

    def time_value(self, time: int) -> Tensor:
        return self.session.times[time]

    def real_leaf(self, argument: Any, values: Sequence[Any]) -> Any:
        kind, index = argument[:2]
        if kind is WRITTEN:
            return self.outside[index[1]].as_strided(*argument[2:])
        return (values if kind is SYMBOL else self.numbers if kind is NUMBER else self.outside)[index]

    def replay(self, time: Tensor, with_state: bool = False, wanted: Sequence[int] | None = None) -> list[Any]:
        """The symbols' values at one time: without the state only those of the time, or what `wanted` need."""
        values: list[Any] = [time, *self.arguments] + [None] * (len(self.descriptions) - 1 - len(self.arguments))
        calls = [entry for entry in self.history if entry[1].action == _calls.OF_TIME or with_state]
        for call, node, first in calls if wanted is None else _functions.needed_calls(calls, wanted):
            args, kwargs = _calls.arguments_of(call, lambda x: self.real_leaf(x, values))
            with torch.set_grad_enabled(call[1]):
                of_time = node.action == _calls.OF_TIME
                result = _calls.run_on_times(call[0], args, kwargs) if of_time else call[0](*args, **kwargs)
            for index, value in enumerate(node.new_tensors(result), first):
                values[index] = value
        return values

    def over_times(self, symbols: Sequence[int]) -> list[Tensor]:
        """The values of some symbols of the time, with a first axis for the times."""
        times = self.session.times
        times = times if len(self.times) == len(times) else times[self.times]
        if not any(symbols):
            return [times] * len(symbols)

        def at(time: Tensor) -> list[Tensor]:
            values = self.replay(time, wanted=symbols)
            return [values[symbol] for symbol in symbols]

        return torch.vmap(at)(times)

    def with_blank(self, func: Any, args: Sequence[Any]) -> list[Any] | None:
        """The arguments, if a real tensor can stand for a symbol among them that only lends its shape and type."""
        position = facts_of(func).template
        if position is None or len(args) <= position or type(args[position]) is not Symbol:
            return None
        key = shape, dtype, device = self.descriptions[args[position].reference[1]][:3]
        if key not in self.session.blanks:
            self.session.blanks[key] = torch.empty(shape, dtype=dtype, device=device)
        return [*args[:position], self.session.blanks[key], *args[position + 1 :]]

    def _new_symbol(self, description: Description) -> Symbol:
        symbol = _make_symbol(Symbol, description.shape, dtype=description.dtype, device=description.device)
        symbol.reference = SYMBOL, len(self._symbols)
        self._symbols.append(symbol)
        self.descriptions.append(description)
        return symbol

    def _rebuilt(self, result: Any, args: Sequence[Any]) -> Any:
        kind = type(result)
        if kind is Description:
            return self._new_symbol(result)
        if kind is _calls.Old:
            return args[0] if result.index is None else self._symbols[result.index]
        return kind([self._rebuilt(item, args) for item in result]) if isinstance(result, tuple | list) else result

    def _run(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        facts = facts_of(func)
        if facts.template is not None:
            args = self.with_blank(func, args) or args
        if self.pinned is not None:
            args, kwargs = _functions.replaced((args, kwargs), self._pinned_value)
        symbolic = has_symbol(args) or func is _calls.FINISHED or (kwargs and has_symbol(kwargs.values()))
        if not (symbolic or (self._written and self._has_written([*args, *kwargs.values()]))):
            return self._run_real(func, args, kwargs, facts)
        if not torch._C._is_fwd_grad_enabled():
            raise refusal_here("a custom autograd.Function has its own derivative")
        if (facts.writes or kwargs.get("inplace")) and isinstance(args[0], Tensor):
            if type(args[0]) is not Symbol:
                self._note_write(args[0])
            elif self.descriptions[args[0].reference[1]].of_time:
                return self._pin(func, args, kwargs)

        node = self._step(func, args, kwargs, facts)
        if node.action == _calls.BAKES:
            self._baking = True
            node = self._step(func, args, kwargs, facts)
            self._baking = False
        if node.action >= _calls.READS:
            return (self._read if node.action == _calls.READS else self._pin)(func, args, kwargs)
        if node.action == _calls.CONSTANT:
            return node.result
        self.session.has_moved |= node.moved
        self.history.append((self._call, node, len(self.descriptions)))  # type: ignore[arg-type]
        return self._rebuilt(node.result, args)

    def _run_real(self, func: Any, args: Sequence[Any], kwargs: Any, facts: _functions.Facts) -> Any:
        if kwargs.get("generator") is not None:
            raise refusal_here("it draws random numbers")
        self.session.has_written |= facts.writes or "out" in kwargs or bool(kwargs.get("inplace"))
        self._call, result = None, func(*args, **kwargs)
        self.real_calls.append((args, result))
        return result

    def _step(self, func: Any, args: Sequence[Any], kwargs: Any, facts: _functions.Facts) -> Node:
        self.has_state = self.has_time = False
        lifted = facts.lifted
        call = self._call = (
            func,
            torch.is_grad_enabled(),
            tuple([self._lifted(x, args[0]) if i in lifted else self._encoded(x) for i, x in enumerate(args)]),
            tuple([(k, self._lifted(x, args[0]) if k in lifted else self._encoded(x)) for k, x in kwargs.items()]),
        )
        node = self._node.children.get(call)
        if node is None:
            self._learner = self._learner or Learner(self)
            node = self._node.children[call] = self._learner.learn(call, self._baking)
            self.session.new_nodes += 1
        elif self._learner is not None:
            self._learner.follow(call, node)
        self._node = node
        if node.action == _calls.REFUSED:
            self.session.has_moved |= node.moved
            raise Unfusable(*node.result)
        return node

    def _lifted(self, x: Any, first: Any) -> Any:
        if isinstance(x, float | np.floating) or (
            type(x) is int and isinstance(first, Tensor) and first.is_floating_point()
        ):
            self.numbers.append(x)
            return NUMBER, len(self.numbers) - 1
        return self._encoded(x)

    def _encoded(self, x: Any) -> Any:
        kind = type(x)
        if kind is Symbol:
            index = x.reference[1]
            if index >= len(self._symbols) or self._symbols[index] is not x:
                raise refusal_here("it solves another equation inside itself")
            if self.descriptions[index].of_time:
                self.has_time = True
            else:
                self.has_state = True
            return x.reference
        if kind in REAL_TYPES:
            return self._encoded_tensor(x)
        if isinstance(x, tuple | list):
            return SEQUENCE, list if kind is list else tuple, *map(self._encoded, x)
        if kind is slice:
            return SLICE, self._encoded(x.start), self._encoded(x.stop), self._encoded(x.step)
        if kind is np.ndarray:
            return self._baked(torch.from_numpy(x.copy()))
        if isinstance(x, Tensor):
            raise refusal_here(f"it uses a tensor of the class {kind.__name__}")
        return kind, x

    def _baked(self, x: Tensor) -> Any:
        if x.numel() > _MOST_BAKED:
            raise refusal_here("it indexes the state with a large tensor")
        return BAKED, tuple(x.flatten().tolist()), x.shape, x.dtype, x.device

    def _encoded_tensor(self, x: Tensor) -> Any:
        if self._written and (whole := self._written.get(x.untyped_storage().data_ptr())) is not None:
            self.has_state = True
            return WRITTEN, self._slot_of(whole), x.shape, x.stride(), x.storage_offset()
        if self._baking and (not x.is_floating_point() or (x.numel() == 1 and not x.requires_grad)):
            return self._baked(x)
        return self._slot_of(x)

    def _slot_of(self, x: Tensor) -> tuple[Any, ...]:
        slot = self._slots.get(id(x))
        if slot is None:
            slot = self._slots[id(x)] = OUTSIDE, len(self.outside), x.shape, x.dtype, x.device, _calls.expanded_axes(x)
            self.outside.append(x)
            self.uses.append(0)
            self.session.versions.append((x, _functions.version_of(x)))
        self.uses[slot[1]] += 1
        return slot

    def _has_written(self, items: Any) -> bool:
        return any(
            self._has_written(x)
            if isinstance(x, tuple | list)
            else type(x) in REAL_TYPES and x.untyped_storage().data_ptr() in self._written
            for x in items
        )

    def _note_write(self, target: Tensor) -> None:
        """A symbol is written into a real tensor. From now on that tensor and its views are symbols too."""
        address = target.untyped_storage().data_ptr()
        if address in self._written:
            return

        def sharing(items: Any) -> list[Tensor]:
            return [x for x in _calls.tensors_in(items) if x.untyped_storage().data_ptr() == address]

        args, result = next(((args, result) for args, result in self.real_calls if sharing(result)), ((), None))
        if result is None or sharing(args):
            raise refusal_here("it writes into a tensor that outlives the call")
        whole = sharing(result)[0]
        if not whole.is_contiguous() or whole.storage_offset():
            raise refusal_here("it writes into a tensor that is not contiguous")
        self._written[address] = whole

    def _read(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """Python asks for the value of a symbol of the time."""
        index = args[0].reference[1]
        if len(self.times) == 1:
            return self._pin(func, args, kwargs)
        key = id(self._node), tuple([(id(x), _functions.version_of(x)) for x in self.outside]), tuple(self.numbers)
        # The entry keeps the tensors alive, so that no others take their ids.
        known, _ = self.session.readings.setdefault(key, ({}, list(self.outside)))
        if not all(time in known for time in self.times):
            with torch.no_grad():
                known.update(zip(self.times, self.over_times([index])[0].tolist(), strict=True))
        first = known[self.times[0]]
        self.times = self.times[:1] + [time for time in self.times[1:] if known[time] == first]
        if len(self.times) == 1:
            return self._pin(func, args, kwargs)
        shape, dtype, device, _, _ = self.descriptions[index]
        self._call, self._timed = None, True
        return func(torch.tensor(first, dtype=dtype, device=device).view(shape), *args[1:], **kwargs)

    def _pin(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        self.times = self.times[:1]
        self.pinned = self.replay(self.time_value(self.times[0]))
        self.real_calls.append(([self.pinned[0]], self.pinned[1 + len(self.arguments) :]))
        return self._run(func, args, kwargs)

    def _pinned_value(self, symbol: Symbol) -> Tensor:
        index = symbol.reference[1]
        if self.pinned is None or not self.descriptions[index].of_time:
            return symbol
        self._timed = True
        return self.pinned[index]
