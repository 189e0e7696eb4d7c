"""Traces one call of the fields.

Every solve calls the fields on symbols. Their calls of PyTorch are looked up in a tree of the sequences seen so far,
which says what each gives, and computes nothing. Only a sequence that is new runs for real, in a Learner. Calls that
involve no symbol run as usual, and whatever real tensors and numbers meet the state are the program's inputs.

The bookkeeping runs with function modes off: under `torch.set_default_device`, each look at a tensor would call Python.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch._C import DisableTorchFunction, _is_fwd_grad_enabled
from torch.overrides import TorchFunctionMode

from fusde.torch import _calls, _functions
from fusde.torch._calls import BAKED, NUMBER, OUTSIDE, SEQUENCE, SLICE, SYMBOL, WRITTEN, Call, Description, Node
from fusde.torch._device import stream_of
from fusde.torch._functions import facts_of, has_symbol
from fusde.torch._learner import Learner, Learnt
from fusde.torch._refusal import Unfusable, refusal_here
from fusde.torch._symbol import Escaped, Symbol
from fusde.torch._times import Times

REAL_TYPES = (Tensor, nn.Parameter)
_CONSTANTS = {int, float, bool, str, type(None), type(...), torch.dtype, torch.device}
_MOST_BAKED = 1 << 16
_make_symbol = Tensor._make_wrapper_subclass


@dataclass
class Fields:
    """`evaluate(t, *arguments)` belongs to `owner`, and gives a drift and a diffusion for `check`."""

    evaluate: Callable[..., Any]
    check: Callable[[Any, Any], Any]
    owner: Any
    arguments: Sequence[Tensor]

    def __post_init__(self) -> None:
        self.descriptions = tuple([Description(x.shape, x.dtype, x.device, (), False) for x in self.arguments])


class Session:
    """What the traces of one solve share."""

    def __init__(self, fields: Fields, root: Node, times: Times, moves_time: bool, differentiable: bool) -> None:
        self.fields, self.arguments, self.root, self.times = fields, fields.arguments, root, times
        self.moves_time, self.differentiable = moves_time, differentiable
        self.blanks: dict[Any, Tensor] = {}
        self.readings: dict[Any, tuple[dict[int, Any], list[Tensor]]] = {}
        self.versions: list[tuple[Tensor, int]] = []
        self.has_moved = self.has_written = False
        self.has_side_effects = False
        """It has written into a real tensor that the same call of the fields did not make."""
        self.new_nodes = 0
        self._own_times: Tensor | None = None

    def time_value(self, time: int) -> Tensor:
        """The fields may write into it."""
        if self._own_times is None:
            self._own_times = self.times.tensor.clone()
        return self._own_times[time]

    def time_as_number(self, facts: _functions.Facts, args: Sequence[Any], time: int) -> Any:
        """The answer to a call such as `float(t)`, or None. The host knows it, so it need not wait for a GPU."""
        if facts.conversion is None or type(args[0]) is not Symbol or args[0].reference[1] != 0:
            return None
        return None if self.has_written or self.times.shape else facts.conversion(self.times.listed[time])


class Trace(TorchFunctionMode):
    """It begins with some of the solve's times, and keeps those at which Python reads the same as at the first."""

    def __init__(self, session: Session, times: list[int]) -> None:
        super().__init__()
        self.session, self.times = session, times
        self.descriptions: list[Description] = []
        self.history: list[_calls.Made] = []
        self.log: list[tuple[Any, ...]] = []
        """For a Rerun, each call as it was made: the function, the grad mode, the arguments and keyword arguments; its
        result; the Call and its Node, unless it ran for real; and whether it took the time's value."""
        self.outside: list[Tensor] = []
        self.numbers: list[Any] = []
        self.values: list[Any] | None = None
        """Those of the time's symbols, once the trace is of one time alone."""
        self.real_calls: list[tuple[Any, Any]] = []
        self._node = session.root
        self._symbols: list[Symbol] = []
        self._references: dict[int, tuple[Any, ...]] = {}
        self._slots: dict[int, tuple[Any, ...]] = {}
        self._written: dict[int, Tensor] = {}
        self._learner: Learner | None = None
        self._refusal: Unfusable | None = None
        # Of the call in hand.
        self._made: _calls.Made | None = None
        self._baking = self._timed = False

    def run(self) -> Learnt:
        times, fields = self.session.times, self.session.fields
        with DisableTorchFunction():
            for description in (Description(times.shape, times.dtype, times.device, (), True), *fields.descriptions):
                self._new_symbol(description)
        try:
            with self:
                outputs = fields.evaluate(*self._symbols)
            with DisableTorchFunction():
                fields.check(*outputs)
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
        return self._symbols[: 1 + len(self.session.arguments)]

    def release(self) -> bool:
        """Lets go of the symbols. If the fields have kept any, those get values, and it gives True."""
        references = list(map(weakref.ref, self._symbols))
        self._symbols, self.log = [], []
        kept = [symbol for reference in references if (symbol := reference()) is not None]
        values = self._replay(self.session.time_value(self.times[0]), self.history) if kept else []
        for symbol in kept:
            symbol.__class__, symbol.value = Escaped, values[symbol.reference[1]]
        return bool(kept)

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        self._made, self._timed, grad = None, False, torch.is_grad_enabled()
        try:
            result = self._run(func, args, kwargs or {}, grad)
        except Unfusable as refusal:
            # The fields may catch it. A copy has no traceback, whose frames hold symbols.
            self._refusal = self._refusal or Unfusable(*refusal.args)
            raise
        kept = result if self._made is not None or isinstance(result, (Tensor, tuple, list)) else None
        self.log.append((func, grad, args, kwargs, kept, self._made, self._timed))
        return result

    def first_values(self, time: Tensor) -> list[Any]:
        arguments = self.session.arguments
        return [time, *arguments] + [None] * (len(self.descriptions) - 1 - len(arguments))

    def over_times(self, symbols: tuple[int, ...], on_host: bool = False) -> list[Tensor]:
        """The values of some symbols of the time, with a first axis for the times."""
        if (needs := self._node.needs.get(symbols)) is None:
            calls = _functions.needed_calls(self._calls_of_time(), symbols)
            needs = self._node.needs[symbols] = calls, not any(_functions.reads_tensors(call) for call, _, _ in calls)

        def at(time: Tensor) -> list[Tensor]:
            values = self._replay(time, needs[0])
            return [values[symbol] for symbol in symbols]

        # A tensor can change unseen, through `.data`, so what reads one is computed each time.
        stream = stream_of(self.session.fields.descriptions[0].device)
        key = (self._node, symbols, repr(self.numbers), stream) if needs[1] else None
        return self.session.times.tables(at, self.times, on_host, key)

    def _calls_of_time(self) -> list[_calls.Made]:
        return [made for made in self.history if made[1].action == _calls.OF_TIME]

    def _replay(self, time: Tensor, calls: Sequence[_calls.Made]) -> list[Any]:
        values = self.first_values(time)
        for made in calls:
            _calls.run_again(made, values, self.outside, self.numbers)
        return values

    def with_blank(self, facts: _functions.Facts, args: Sequence[Any]) -> Sequence[Any]:
        """The arguments, with a real tensor for a symbol among them that only lends its shape and type."""
        position = facts.template
        if position is None or len(args) <= position or type(args[position]) is not Symbol:
            return args
        key = shape, dtype, device = self.descriptions[args[position].reference[1]][:3]
        if key not in self.session.blanks:
            self.session.blanks[key] = torch.empty(shape, dtype=dtype, device=device)
        return [*args[:position], self.session.blanks[key], *args[position + 1 :]]

    def _new_symbol(self, description: Description) -> Symbol:
        symbol = _make_symbol(Symbol, description[0], dtype=description[1], device=description[2])
        symbol.reference = self._references[id(symbol)] = SYMBOL, len(self._symbols)
        self._symbols.append(symbol)
        self.descriptions.append(description)
        return symbol

    def _rebuilt(self, result: Any, args: Sequence[Any]) -> Any:
        kind = type(result)
        if kind is Description:
            return self._new_symbol(result)
        if kind is _calls.Old:
            return args[0] if result.index is None else self._symbols[result.index]
        return kind([self._rebuilt(item, args) for item in result]) if isinstance(result, (tuple, list)) else result

    def _run(self, func: Any, args: Sequence[Any], kwargs: Any, grad: bool) -> Any:
        facts = facts_of(func)
        if facts.template is not None:
            args = self.with_blank(facts, args)
        if self.values is not None:
            if (number := self.session.time_as_number(facts, args, self.times[0])) is not None:
                self._timed = True
                return number
            args, kwargs = _functions.replaced((args, kwargs), self._pinned_value)
        if not (
            has_symbol(args)
            or func is _calls.FINISHED
            or (kwargs and has_symbol(kwargs.values()))
            or (self._written and self._has_written([*args, *kwargs.values()]))
        ):
            return self._run_real(func, args, kwargs, facts)
        if not _is_fwd_grad_enabled():
            raise refusal_here("a custom autograd.Function has its own derivative")
        if (facts.writes or (kwargs and kwargs.get("inplace"))) and isinstance(args[0], Tensor):
            if type(args[0]) is not Symbol:
                self._note_write(args[0])
            elif self.descriptions[args[0].reference[1]].of_time:
                return self._pin(func, args, kwargs, grad)

        call, node = self._step(func, args, kwargs, grad, facts.lifted)
        if node.action == _calls.BAKES:
            self._baking = True
            call, node = self._step(func, args, kwargs, grad, facts.lifted)
            self._baking = False
        if node.action >= _calls.READS:
            return (self._read if node.action == _calls.READS else self._pin)(func, args, kwargs, grad)
        self._made = call, node, len(self._symbols)
        if node.action == _calls.CONSTANT:
            return node.result
        if node.moved:
            self.session.has_moved = True
        self.history.append(self._made)
        with DisableTorchFunction():
            return self._rebuilt(node.result, args)

    def _run_real(self, func: Any, args: Sequence[Any], kwargs: Any, facts: _functions.Facts) -> Any:
        if kwargs.get("generator") is not None:
            raise refusal_here("it draws random numbers")
        if facts.writes or "out" in kwargs or kwargs.get("inplace"):
            self.session.has_written = True
            targets = _calls.tensors_in(kwargs.get("out", args[:1]))
            self.session.has_side_effects |= not targets or any(self._made_here(x) is None for x in targets)
        result = func(*args, **kwargs)
        self.real_calls.append((args, result))
        return result

    def _step(self, func: Any, args: Sequence[Any], kwargs: Any, grad: bool, lifted: Any) -> tuple[Call, Node]:
        known, encoded = self._references.get, self._encoded
        with DisableTorchFunction():
            if lifted or kwargs:
                first = args[0] if args else None
                listed = [
                    known(id(x)) or (self._lifted(x, first) if i in lifted else encoded(x)) for i, x in enumerate(args)
                ]
                named = [(k, self._lifted(x, first) if k in lifted else encoded(x)) for k, x in kwargs.items()]
                call = func, grad, tuple(listed), tuple(named)
            else:
                call = func, grad, tuple([known(id(x)) or encoded(x) for x in args]), ()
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
        return call, node

    def _lifted(self, x: Any, first: Any) -> Any:
        if isinstance(x, (float, np.floating)) or (
            type(x) is int and isinstance(first, Tensor) and first.is_floating_point()
        ):
            self.numbers.append(x)
            return NUMBER, len(self.numbers) - 1
        return self._encoded(x)

    def _encoded(self, x: Any) -> Any:
        kind = type(x)
        if kind in _CONSTANTS:
            return kind, x
        if kind in REAL_TYPES:
            return self._encoded_tensor(x) if self._written or self._baking else self._slot_of(x)
        if kind is Symbol:
            if id(x) not in self._references:
                raise refusal_here("it solves another equation inside itself")
            return x.reference
        if kind is slice:
            return SLICE, self._encoded(x.start), self._encoded(x.stop), self._encoded(x.step)
        if isinstance(x, (tuple, list)):
            return SEQUENCE, list if kind is list else tuple, *[self._encoded(item) for item in x]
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
            return WRITTEN, self._slot_of(whole), x.shape, x.stride(), x.storage_offset()
        if self._baking and (not x.is_floating_point() or (x.numel() == 1 and not x.requires_grad)):
            return self._baked(x)
        return self._slot_of(x)

    def _slot_of(self, x: Tensor) -> tuple[Any, ...]:
        slot = self._slots.get(id(x))
        if slot is None:
            slot = self._slots[id(x)] = OUTSIDE, len(self.outside), x.shape, x.dtype, x.device, _calls.expanded_axes(x)
            self.outside.append(x)
            self.session.versions.append((x, _functions.version_of(x)))
        return slot

    def _has_written(self, items: Any) -> bool:
        return any(
            self._has_written(x)
            if isinstance(x, tuple | list)
            else type(x) in REAL_TYPES and x.untyped_storage().data_ptr() in self._written
            for x in items
        )

    def _made_here(self, x: Tensor) -> Tensor | None:
        """The whole tensor that `x` is a view of, if this call of the fields made it."""
        address = x.untyped_storage().data_ptr()

        def sharing(items: Any) -> list[Tensor]:
            return [x for x in _calls.tensors_in(items) if x.untyped_storage().data_ptr() == address]

        args, result = next(((args, result) for args, result in self.real_calls if sharing(result)), ((), None))
        return None if result is None or sharing(args) else sharing(result)[0]

    def _note_write(self, target: Tensor) -> None:
        """A symbol is written into a real tensor. From now on that tensor and its views are symbols too."""
        address = target.untyped_storage().data_ptr()
        if address in self._written:
            return
        whole = self._made_here(target)
        if whole is None:
            raise refusal_here("it writes into a tensor that outlives the call")
        if not whole.is_contiguous() or whole.storage_offset():
            raise refusal_here("it writes into a tensor that is not contiguous")
        self._written[address] = whole

    def _read(self, func: Any, args: Sequence[Any], kwargs: Any, grad: bool) -> Any:
        """Python asks for the value of a symbol of the time."""
        index = args[0].reference[1]
        if len(self.times) == 1:
            return self._pin(func, args, kwargs, grad)
        key = self._node, tuple([(id(x), _functions.version_of(x)) for x in self.outside]), tuple(self.numbers)
        # The entry keeps the tensors alive, so that no others take their ids.
        known, _ = self.session.readings.setdefault(key, ({}, list(self.outside)))
        if not all(map(known.__contains__, self.times)):
            known.update(zip(self.times, self.over_times((index,), on_host=True)[0].tolist(), strict=True))
        first = known[self.times[0]]
        self.times = self.times[:1] + [time for time in self.times[1:] if known[time] == first]
        if len(self.times) == 1:
            return self._pin(func, args, kwargs, grad)
        self._timed, conversion, (shape, dtype, *_) = True, facts_of(func).conversion, self.descriptions[index]
        if conversion is not None and not shape:
            return conversion(first)
        return func(torch.tensor(first, dtype=dtype, device="cpu").view(shape), *args[1:], **kwargs)

    def _pin(self, func: Any, args: Sequence[Any], kwargs: Any, grad: bool) -> Any:
        self.times = self.times[:1]
        self.values = self._replay(self.session.time_value(self.times[0]), self._calls_of_time())
        self.real_calls.append(([self.values[0]], self.values[1 + len(self.session.arguments) :]))
        return self._run(func, args, kwargs, grad)

    def _pinned_value(self, symbol: Symbol) -> Tensor:
        index = symbol.reference[1]
        if self.values is None or not self.descriptions[index].of_time:
            return symbol
        self._timed = True
        return self.values[index]
