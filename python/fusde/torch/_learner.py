"""Runs calls that have not been seen before on real tensors, to learn what they give and to lower them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from fusde import _core
from fusde.torch import _calls, _functions
from fusde.torch._calls import Call, Description, Node, Old
from fusde.torch._codes import Port
from fusde.torch._decompositions import batch_norm
from fusde.torch._functions import facts_of
from fusde.torch._lowering import Lowering
from fusde.torch._refusal import NeedsValue, Unfusable, refusal_here

if TYPE_CHECKING:
    from fusde.torch._tracer import Trace

# A slot is the Python numbers (0), a real tensor (from 1 on), or a symbol of the time (from here on).
TIME_SLOTS = 1 << 16


class Learnt(NamedTuple):
    program: _core.Program
    ports: list[Port]
    weight_ports: list[int]
    time_symbols: list[int]
    channels: int
    numbers: int
    """How many of the Python numbers it reads."""
    vouched: set[Any]
    """The callers that gave the same inputs when they were traced twice."""
    as_given: set[int]
    """The ports that have been found to take their real tensor as it is."""


def _writes(call: Call) -> bool:
    return facts_of(call[0]).writes or ("inplace", (bool, True)) in call[3]


class Learner:
    @torch.inference_mode(False)
    def __init__(self, trace: "Trace") -> None:
        self._trace, self._differentiable = trace, trace.session.differentiable
        self._lowering = Lowering(len(trace.session.arguments[0]))
        self._copies: dict[int, Tensor] = {}
        self._values: list[Tensor] = [trace.session.times.tensor[trace.times[0]].clone()]
        for index, argument in zip((_core.STATE, _core.DRIVER), trace.session.arguments, strict=False):
            self._values.append(argument.detach().clone(memory_format=torch.contiguous_format))
            self._lowering.add_argument(self._values[-1].requires_grad_(self._differentiable), index)
        for call, node, _ in trace.history:
            self.follow(call, node)

    @torch.inference_mode(False)
    def follow(self, call: Call, node: Node) -> None:
        """Runs a call that is known already."""
        if node.action in (_calls.OF_TIME, _calls.OF_STATE):
            run = self._run_on_time if node.action == _calls.OF_TIME else self._run_on_state
            self._values += node.new_tensors(run(call))

    @torch.inference_mode(False)
    def learn(self, call: Call, baking: bool) -> Node:
        of_time = [self._trace.descriptions[symbol].of_time for symbol in _functions.symbols_of(call)]
        has_state, moved = not all(of_time) or bool(_functions.leaves_of(call, _calls.WRITTEN)), False
        try:
            if call[0] is _calls.FINISHED:
                return Node(_calls.CONSTANT, self._finish(call))
            node = None if has_state else self._learn_on_time(call)
            moved = node is None and not has_state
            node = node or self._learn_on_state(call)
        except NeedsValue:
            node = Node(_calls.PINS if any(of_time) else _calls.BAKES)
            if baking:
                node = Node(_calls.REFUSED, refusal_here("Python needs the value of a tensor that has a gradient").args)
        except Unfusable as refusal:
            node = Node(_calls.REFUSED, refusal.args)
        except _core.Untraceable as error:
            node = Node(_calls.REFUSED, refusal_here(str(error)).args)
        node.moved = moved
        return node

    def _learn_on_time(self, call: Call) -> Node | None:
        """None if the kernel had better compute it."""
        facts = facts_of(call[0])
        if facts.reads:
            return Node(_calls.READS if call[2][0][0] is _calls.SYMBOL else _calls.PINS)
        try:
            result = self._run_on_time(call)
        except (RuntimeError, TypeError, ValueError, AttributeError):
            return Node(_calls.PINS)
        if facts.describes:
            return Node(_calls.CONSTANT, result)
        tensors = _calls.tensors_in(result)
        if (
            self._trace.session.moves_time
            and not facts.indexes
            and _functions.fills_batch(tensors, len(self._values[1]))
        ):
            return None
        if not tensors or not _functions.vectorises(call, self._real_leaf):
            return Node(_calls.PINS)
        node, time = self._node_for(_calls.OF_TIME, call, result), self._values[0]
        node.is_the_time = isinstance(result, Tensor) and time.numel() == 1 and result.data_ptr() == time.data_ptr()
        if _calls.name_of(call[0]) == "__getitem__" and call[2][0][0] is _calls.OUTSIDE:
            found = _calls.looked_up(*_calls.arguments_of(call, self._real_leaf)[0])
            node.lookup = found and (found[0], _functions.symbols_of(call)[0])
        return node

    def _learn_on_state(self, call: Call) -> Node:
        facts = facts_of(call[0])
        if facts.reads:
            raise refusal_here("Python needs the state's value")
        if facts.differentiates and not _functions.is_of_state(call, self._trace.descriptions):
            raise refusal_here("it takes a gradient in something other than the state")
        result = self._run_on_state(call)
        if facts.describes:
            return Node(_calls.CONSTANT, result)
        if result is not None and not _calls.tensors_in(result):
            raise refusal_here(f"{_calls.name_of(call[0])} cannot be traced")
        return self._node_for(_calls.OF_STATE, call, result)

    def _node_for(self, action: int, call: Call, result: Any) -> Node:
        def template(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return type(x)([template(item) for item in x]) if isinstance(x, tuple | list) else x
            old = next((i for i, value in enumerate(self._values) if value is x), None)
            if old is not None or _writes(call):
                return Old(old)
            return Description(x.shape, x.dtype, x.device, _calls.expanded_axes(x), action == _calls.OF_TIME)

        node = Node(action, template(result))
        self._values += node.new_tensors(result)
        return node

    def _real_leaf(self, argument: Any) -> Any:
        return _calls.real_leaf(argument, self._values, self._trace.outside, self._trace.numbers)

    def _run_on_time(self, call: Call) -> Any:
        with torch.no_grad():
            return _calls.run_on_times(call[0], *_calls.arguments_of(call, self._real_leaf))

    def _run_on_state(self, call: Call) -> Any:
        args, kwargs = _calls.arguments_of(call, self._leaf)
        name = _calls.name_of(call[0])
        if self._differentiable and (name == "detach_" or (_writes(call) and not call[1] and args[0].requires_grad)):
            raise refusal_here("it changes a tensor in place where autograd does not see it")
        function = batch_norm if call[0] is torch.nn.functional.batch_norm else call[0]
        with torch.set_grad_enabled(call[1]), self._lowering:
            result = function(*args, **kwargs)

        # What autograd would not differentiate, the program must not.
        def settled(x: Any) -> Any:
            if (
                not isinstance(x, Tensor)
                or not x.is_floating_point()
                or x.grad_fn is not None
                or any(x is a for a in args)
            ):
                return x
            return self._lowering.stopped(x, is_alias=x._base is not None or name in ("detach", "data"))

        if not self._differentiable:
            return result
        return type(result)([settled(x) for x in result]) if isinstance(result, tuple | list) else settled(result)

    def _finish(self, call: Call) -> Learnt:
        drift, diffusion = _calls.arguments_of(call, self._leaf)[0]
        outputs = [[] if x is None else self._lowering.ids_of_output(x) for x in (drift, diffusion)]
        book = self._lowering.book
        program = book.program.finish(book.port_sizes(), outputs)
        weight_ports = [port for port in range(len(book.ports)) if program.holds_weights(port)]
        channels = 0 if diffusion is None else diffusion.shape[-1]
        time_symbols = [slot - TIME_SLOTS for slot, _ in book.ports if slot >= TIME_SLOTS]
        return Learnt(
            program, list(book.ports), weight_ports, time_symbols, channels, book.slot_sizes.get(0, 0), set(), set()
        )

    def _leaf(self, argument: Any) -> Tensor:
        kind, index = argument[:2]
        if kind is _calls.NUMBER:
            number = torch.tensor(self._trace.numbers[index], dtype=torch.float32, device=self._values[1].device)
            self._lowering.add_input(number, 0, first=index)
            return number
        if kind is _calls.WRITTEN:
            return self._copy(self._trace.outside[index[1]], index[1] + 1, True).as_strided(*argument[2:])
        if kind is _calls.OUTSIDE:
            return self._copy(self._trace.outside[index], index + 1, False)
        if self._trace.descriptions[index].of_time:
            return self._copy(self._values[index], TIME_SLOTS + index, False)
        return self._values[index]

    def _copy(self, x: Tensor, slot: int, writable: bool) -> Tensor:
        """Contiguous, tracked and apart from all others, whatever the tensor in that slot is in a later call."""
        key = -slot if writable else slot
        if key not in self._copies:
            copy = _calls.compacted(x.detach(), _calls.expanded_axes(x)).clone(memory_format=torch.contiguous_format)
            with torch.enable_grad():
                copy = copy.requires_grad_(copy.is_floating_point() and self._differentiable).clone()
                self._lowering.add_input(copy, slot, varies=slot >= TIME_SLOTS, writable=writable)
                self._copies[key] = copy if copy.shape == x.shape else copy.expand(x.shape)
        return self._copies[key]
