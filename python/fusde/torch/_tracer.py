"""Traces one call of the fields.

Every solve calls the fields on symbols. Their calls of PyTorch are looked up in a tree of the sequences seen so far,
which says what each gives, and computes nothing. Only a sequence that is new runs for real, in a Learner. Calls that
involve no symbol run as usual, and whatever real tensors and numbers meet the state are the program's inputs.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fusde.torch import _calls, _functions
from fusde.torch._calls import BAKED, NUMBER, OUTSIDE, SEQUENCE, SLICE, SYMBOL, WRITTEN, Call, Description
from fusde.torch._functions import version_of
from fusde.torch._learner import Learner, Learnt
from fusde.torch._refusal import NeedsValue, Unfusable, refusal_here
from fusde.torch._symbol import Escaped, Symbol

_MOST_BAKED = 1 << 16
_REAL = (Tensor, nn.Parameter)
_make_symbol = Tensor._make_wrapper_subclass  # type: ignore[attr-defined]

# What a node says of its call.
CONSTANT, OF_TIME, OF_STATE, READS, PINS, BAKES, REFUSED, FINISHED = range(8)


@dataclass
class Node:
    action: int = CONSTANT
    result: Any = None
    """The call's result, with a Description for each new tensor and the index of each old one."""
    children: dict[Call, "Node"] = field(default_factory=dict)
    is_the_time: bool = False
    """The result only repeats the time."""
    lookup: tuple[int, int] | None = None
    """The result is one position of a real tensor: along which axis, and the symbol that gives it."""
    moved: bool = False


class Session:
    """What the traces of one solve share."""

    def __init__(self, root: Node, times: Tensor, moves_time: bool, differentiable: bool) -> None:
        self.root, self.times, self.moves_time, self.differentiable = root, times, moves_time, differentiable
        self.results: dict[Any, tuple[Any, Any, list[int]]] = {}
        self.readings: dict[Any, dict[int, Any]] = {}
        self.versions: list[tuple[Tensor, int]] = []
        self.has_read = self.has_moved = self.has_written = False
        self.new_nodes = 0


class Trace(TorchFunctionMode):
    """It begins with some of the solve's times, and keeps those at which Python reads the same as at the first."""

    def __init__(self, session: Session, times: list[int], arguments: Sequence[Tensor]) -> None:
        super().__init__()
        self.session, self.times, self.arguments = session, times, arguments
        self.differentiable = session.differentiable
        self.descriptions: list[Description] = []
        self.history: list[tuple[Call, Node, int]] = []
        self.outside: list[Tensor] = []
        self.numbers: list[Any] = []
        self.real_calls: list[tuple[Any, Any]] = []
        self.writes = False
        self._node = session.root
        self._symbols: list[weakref.ref[Symbol]] = []
        self._slots: dict[int, tuple[Any, ...]] = {}
        self._written: dict[int, Tensor] = {}
        self._learner: Learner | None = None
        self._pinned: list[Any] | None = None
        self._refusal: Unfusable | None = None
        self._baking = self._has_state = self._has_time = False
        self._first_argument: Any = None

    def run(self, fields: Callable[..., tuple[Any, Any]]) -> Learnt:
        time = self.session.times
        self._describe(Description(time.shape[1:], time.dtype, time.device, (), True))
        for argument in self.arguments:
            self._describe(Description(argument.shape, argument.dtype, argument.device, (), False))
        try:
            with self:
                learnt = self._finish(*fields(*map(self._symbol, range(len(self.descriptions)))))
        except Exception as error:
            # Whatever went wrong, the unfused solve shows whether it is the field's own fault. The traceback goes, since
            # its frames hold symbols.
            own = error if isinstance(error, Unfusable) else Unfusable(f"tracing it raised {error!r}")
            self._refusal = self._refusal or own
        refusal = self._refusal and Unfusable(*self._refusal.args)
        self._refusal = own = None
        if any(symbol() is not None for symbol in self._symbols):
            self._give_values_to_kept_symbols()
            refusal = refusal or Unfusable("it keeps a tensor that depends on the time or the state")
        if refusal:
            raise refusal
        return learnt

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        try:
            if not (
                self._written or _functions.has_symbol(args) or (kwargs and _functions.has_symbol(kwargs.values()))
            ):
                return self._run_real(func, args, kwargs)
            return self._run_symbolic(func, args, kwargs)
        except Unfusable as refusal:
            self._refusal = self._refusal or refusal
            raise

    # Values.

    def time_value(self, time: int) -> Tensor:
        return self.session.times[time].clone()

    def real_leaf(self, argument: Any, values: Sequence[Any]) -> Any:
        kind, index = argument[:2]
        if kind is WRITTEN:
            return self.outside[index[1]].as_strided(*argument[2:])
        return (values if kind is SYMBOL else self.numbers if kind is NUMBER else self.outside)[index]

    def replay(self, time: Tensor, with_state: bool = False, wanted: Sequence[int] | None = None) -> list[Any]:
        """The symbols' values at one time. Without the state only those of the time, or what `wanted` need."""
        values: list[Any] = [time, *self.arguments] + [None] * (len(self.descriptions) - 1 - len(self.arguments))
        calls = [entry for entry in self.history if entry[1].action == OF_TIME or with_state]
        for call, node, first in calls if wanted is None else _functions.needed_calls(calls, wanted):
            args, kwargs = _calls.arguments_of(call, lambda x: self.real_leaf(x, values))
            with torch.set_grad_enabled(call[1]):
                result = (
                    _calls.run_on_times(call[0], args, kwargs) if node.action == OF_TIME else call[0](*args, **kwargs)
                )
            for index, value in enumerate(_new_tensors(node, result), first):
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

    def _give_values_to_kept_symbols(self) -> None:
        values = self.replay(self.time_value(self.times[0]), with_state=True)
        for reference, value in zip(self._symbols, values, strict=True):
            if (symbol := reference()) is not None:
                symbol.__class__, symbol.value = Escaped, value  # type: ignore[attr-defined]

    # Symbols.

    def _describe(self, description: Description) -> int:
        self.descriptions.append(description)
        self._symbols.append(lambda: None)  # type: ignore[arg-type]
        return len(self._symbols) - 1

    def _symbol(self, index: int) -> Symbol:
        symbol = self._symbols[index]()
        if symbol is None:
            shape, dtype, device, _, _ = self.descriptions[index]
            symbol = _make_symbol(Symbol, shape, dtype=dtype, device=device)
            symbol.reference = (SYMBOL, index)
            self._symbols[index] = weakref.ref(symbol)
        return symbol

    def _rebuilt(self, result: Any) -> Any:
        kind = type(result)
        if kind is Description:
            return self._symbol(self._describe(result))
        if kind is _Old:
            return self._symbol(result.index) if result.index is not None else self._first_argument
        return kind([self._rebuilt(item) for item in result]) if isinstance(result, tuple | list) else result

    # Calls.

    def _run_real(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """Where Python reads the time, later traces get the same tensors again, so that those stay shared inputs."""
        session = self.session
        if kwargs.get("generator") is not None:
            raise refusal_here("it draws random numbers")
        if _functions.facts_of(func).writes or "out" in kwargs:
            session.has_written = True
            return func(*args, **kwargs)
        key = (
            _functions.identity_of((func, len(self.real_calls), torch.is_grad_enabled(), args, tuple(kwargs.items())))
            if session.has_read
            else None
        )
        known = session.results.get(key)
        if known is not None and [version_of(x) for x in _calls.tensors_in(known[1])] == known[2]:
            result = known[1]
        else:
            result = func(*args, **kwargs)
            if key is not None and (tensors := _calls.tensors_in(result)):
                session.results[key] = (args, kwargs), result, [version_of(x) for x in tensors]
        self.real_calls.append((args, result))
        return result

    def _run_symbolic(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        facts = _functions.facts_of(func)
        if facts.template is not None and len(args) > facts.template and type(args[facts.template]) is Symbol:
            return self.__torch_function__(func, (), self._with_blank(args, facts.template), kwargs)
        if self._pinned is not None:
            args, kwargs = _functions.replaced((args, kwargs), self._pinned_value)
        if not (
            _functions.has_symbol(args)
            or _functions.has_symbol(kwargs.values())
            or self._has_written([*args, *kwargs.values()])
        ):
            return self._run_real(func, args, kwargs)
        if not torch._C._is_fwd_grad_enabled():
            raise refusal_here("a custom autograd.Function has its own derivative")
        self.writes = facts.writes or kwargs.get("inplace") is True
        if self.writes and isinstance(args[0], Tensor):
            if type(args[0]) is Symbol and self.descriptions[args[0].reference[1]].of_time:
                return self._pin(func, args, kwargs)
            if type(args[0]) is not Symbol:
                self._note_write(args[0])

        node, call = self._step(func, args, kwargs, facts)
        if node.action == BAKES:
            self._baking = True
            node, call = self._step(func, args, kwargs, facts)
            self._baking = False
        if node.action == READS:
            return self._read(call, func, args, kwargs)
        if node.action == PINS:
            return self._pin(func, args, kwargs)
        if node.action == CONSTANT:
            return node.result
        self.session.has_moved |= node.moved
        self.history.append((call, node, len(self.descriptions)))
        self._first_argument = args[0] if self.writes and type(args[0]) is not Symbol else None
        return self._rebuilt(node.result)

    def _step(self, func: Any, args: Sequence[Any], kwargs: Any, facts: _functions.Facts) -> tuple[Node, Call]:
        self._has_state = self._has_time = False
        lifted = facts.lifted
        call = (
            func,
            torch.is_grad_enabled(),
            tuple([self._lifted(x, args[0]) if i in lifted else self._encoded(x) for i, x in enumerate(args)]),
            tuple([(k, self._lifted(x, args[0]) if k in lifted else self._encoded(x)) for k, x in kwargs.items()]),
        )
        node = self._node.children.get(call)
        if node is None:
            node = self._node.children[call] = self._learn(call, facts)
            self.session.new_nodes += 1
        elif self._learner is not None and node.action in (OF_TIME, OF_STATE):
            self._teach(self._learner, call, node)
        self._node = node
        if node.action == REFUSED:
            raise Unfusable(*node.result)
        return node, call

    def _finish(self, drift: Any, diffusion: Any) -> Learnt:
        with torch._C.DisableTorchFunction():
            outputs = (
                (drift, diffusion)
                if self._pinned is None
                else _functions.replaced((drift, diffusion), self._pinned_value)
            )
            return self._step(FINISHED, outputs, {}, _functions.facts_of(None))[0].result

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
            if index >= len(self._symbols) or self._symbols[index]() is not x:
                raise refusal_here("it solves another equation inside itself")
            if self.descriptions[index].of_time:
                self._has_time = True
            else:
                self._has_state = True
            return x.reference
        if kind in _REAL:
            return self._encoded_tensor(x)
        if isinstance(x, tuple | list):
            return SEQUENCE, list if kind is list else tuple, *map(self._encoded, x)
        if kind is slice:
            return SLICE, *map(self._encoded, (x.start, x.stop, x.step))
        if kind is np.ndarray:
            return self._baked(torch.from_numpy(x.copy()))
        if isinstance(x, Tensor):
            raise refusal_here(f"it uses a {kind.__name__}")
        return kind, x

    def _baked(self, x: Tensor) -> Any:
        if x.numel() > _MOST_BAKED:
            raise refusal_here("it indexes the state with a large tensor")
        return BAKED, tuple(x.flatten().tolist()), x.shape, x.dtype, x.device

    def _encoded_tensor(self, x: Tensor) -> Any:
        if self._written and (whole := self._written.get(x.untyped_storage().data_ptr())) is not None:
            self._has_state = True
            return WRITTEN, self._slot_of(whole), x.shape, x.stride(), x.storage_offset()
        if self._baking and (not x.is_floating_point() or (x.numel() == 1 and not x.requires_grad)):
            return self._baked(x)
        return self._slot_of(x)

    def _slot_of(self, x: Tensor) -> tuple[Any, ...]:
        slot = self._slots.get(id(x))
        if slot is None:
            slot = self._slots[id(x)] = OUTSIDE, len(self.outside), x.shape, x.dtype, x.device, _calls.expanded_axes(x)
            self.outside.append(x)
            self.session.versions.append((x, version_of(x)))
        return slot

    def _with_blank(self, args: Sequence[Any], position: int) -> list[Any]:
        """A real tensor in place of a symbol that only lends its shape and type."""
        shape, dtype, device, _, _ = self.descriptions[args[position].reference[1]]
        blank = self.session.results.get((shape, dtype, device))
        if blank is None:
            blank = self.session.results[shape, dtype, device] = (
                None,
                torch.empty(shape, dtype=dtype, device=device),
                [],
            )
        return [*args[:position], blank[1], *args[position + 1 :]]

    # Real tensors that symbols are written into.

    def _has_written(self, items: Any) -> bool:
        return bool(self._written) and any(
            self._has_written(x)
            if isinstance(x, tuple | list)
            else type(x) in _REAL and x.untyped_storage().data_ptr() in self._written
            for x in items
        )

    def _note_write(self, target: Tensor) -> None:
        address = target.untyped_storage().data_ptr()
        if address in self._written:
            return

        def shares(items: Any) -> list[Tensor]:
            return [x for x in _calls.tensors_in(items) if x.untyped_storage().data_ptr() == address]

        args, result = next(((args, result) for args, result in self.real_calls if shares(result)), ((), None))
        if result is None or shares(args):
            raise refusal_here("it writes the state into a tensor that outlives the call")
        whole = shares(result)[0]
        if not whole.is_contiguous() or whole.storage_offset():
            raise refusal_here("it writes the state into a tensor that is not contiguous")
        self._written[address] = whole

    # Python's reading of the time.

    def _read(self, call: Call, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        index = args[0].reference[1]
        session = self.session
        session.has_read = True
        key = id(self._node), _functions.identity_of(self.outside), tuple(self.numbers)
        known = session.readings.setdefault(key if index else None, {})
        if len(self.times) > 1 and not all(time in known for time in self.times):
            with torch.no_grad():
                known.update(zip(self.times, self.over_times([index])[0].tolist(), strict=True))
        if len(self.times) > 1:
            first = known[self.times[0]]
            self.times = self.times[:1] + [time for time in self.times[1:] if known[time] == first]
        if len(self.times) == 1:
            return self._pin(func, args, kwargs)
        shape, dtype, device, _, _ = self.descriptions[index]
        return func(torch.tensor(first, dtype=dtype, device=device).view(shape), *args[1:], **kwargs)

    def _pin(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """From here on the trace is of one time, whose symbols are real tensors."""
        self.session.has_read = True
        self.times = self.times[:1]
        self._pinned = self.replay(self.time_value(self.times[0]))
        for value in self._pinned[1 + len(self.arguments) :]:
            self.real_calls.append(((), value))
        return self._run_symbolic(func, args, kwargs)

    def _pinned_value(self, symbol: Symbol) -> Tensor:
        index = symbol.reference[1]
        return self._pinned[index] if self._pinned is not None and self.descriptions[index].of_time else symbol

    # Calls that are new.

    def _teach(self, learner: Learner, call: Call, node: Node) -> None:
        with torch.inference_mode(False):
            result = learner.run_on_time(call) if node.action == OF_TIME else learner.run_on_state(call)
        learner.values += _new_tensors(node, result)

    def _learn(self, call: Call, facts: _functions.Facts) -> Node:
        try:
            with torch.inference_mode(False):
                if self._learner is None:
                    self._learner = Learner(self)
                    for earlier, node, _ in self.history:
                        self._teach(self._learner, earlier, node)
                if call[0] is FINISHED:
                    return Node(FINISHED, self._learner.finish(call))
                return (self._learn_on_state if self._has_state else self._learn_on_time)(self._learner, call, facts)
        except NeedsValue:
            if self._has_time or not self._baking:
                return Node(PINS if self._has_time else BAKES)
            return Node(REFUSED, refusal_here("Python needs the value of a tensor that has a gradient").args)
        except Unfusable as refusal:
            return Node(REFUSED, refusal.args)

    def _learn_on_time(self, learner: Learner, call: Call, facts: _functions.Facts) -> Node:
        if facts.reads:
            return Node(READS if call[2][0][0] is SYMBOL else PINS)
        try:
            result = learner.run_on_time(call)
            if facts.describes:
                return Node(CONSTANT, result)
            tensors = _calls.tensors_in(result)
            if (
                self.session.moves_time
                and not facts.indexes
                and _functions.fills_batch(tensors, len(self.arguments[0]))
            ):
                node = self._learn_on_state(learner, call, facts)
                node.moved = True
                return node
            node = self._node_for(learner, OF_TIME, result)
            if not tensors or not _functions.vectorises(call, lambda x: self.real_leaf(x, learner.values)):
                return Node(PINS)
        except (NeedsValue, Unfusable):
            self.session.has_moved = True
            raise
        except Exception:
            return Node(PINS)
        if isinstance(result, Tensor) and learner.values[0].numel() == 1:
            node.is_the_time = result.data_ptr() == learner.values[0].data_ptr()
        if _calls.name_of(call[0]) == "__getitem__" and call[2][0][0] is OUTSIDE:
            found = _calls.looked_up(*_calls.arguments_of(call, lambda x: self.real_leaf(x, learner.values))[0])
            node.lookup = found and (found[0], _functions.symbols_of(call)[0])
        learner.values += _new_tensors(node, result)
        return node

    def _learn_on_state(self, learner: Learner, call: Call, facts: _functions.Facts) -> Node:
        if facts.reads:
            raise refusal_here("Python needs the state's value")
        if facts.differentiates and not _functions.is_of_state(call, self.descriptions):
            raise refusal_here("it takes a gradient in something other than the state")
        result = learner.run_on_state(call)
        if facts.describes:
            return Node(CONSTANT, result)
        if result is not None and not _calls.tensors_in(result):
            raise refusal_here(f"{_calls.name_of(call[0])} cannot be traced")
        node = self._node_for(learner, OF_STATE, result)
        learner.values += _new_tensors(node, result)
        return node

    def _node_for(self, learner: Learner, action: int, result: Any) -> Node:
        def template(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return type(x)([template(item) for item in x]) if isinstance(x, tuple | list) else x
            old = next((i for i, value in enumerate(learner.values) if value is x), None)
            if old is not None or (self.writes and action == OF_STATE):
                return _Old(old)
            return learner.describe(x, action == OF_TIME)

        return Node(action, template(result))


@dataclass
class _Old:
    """A result that is an earlier symbol or, without an index, the real tensor that was written."""

    index: int | None


def _new_tensors(node: Node, result: Any) -> list[Tensor]:
    if type(node.result) is Description:
        return [result]
    pairs = zip(node.result, result, strict=True) if isinstance(node.result, tuple | list) else ()
    return [value for described, value in pairs if type(described) is Description]
