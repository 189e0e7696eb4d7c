"""Runs calls that have not been seen before on real tensors, to learn what they give and to lower them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from fusde import _core
from fusde.torch import _calls
from fusde.torch._calls import Call, Description
from fusde.torch._codes import Port
from fusde.torch._functions import facts_of
from fusde.torch._lowering import Lowering
from fusde.torch._refusal import refusal_here

if TYPE_CHECKING:
    from fusde.torch._tracer import Trace

# A slot is a Python number (all share 0), a real tensor from 1 on, or a symbol of the time from here on.
TIME_SLOTS = 1 << 16


class Learnt(NamedTuple):
    program: _core.Program
    ports: list[Port]
    weight_ports: list[int]
    channels: int
    numbers: int
    """How many of the Python numbers it reads."""
    vouched: set[Any]
    """The callers that gave the same inputs when they were traced twice."""


class Learner:
    def __init__(self, trace: "Trace") -> None:
        self._trace = trace
        self._lowering = Lowering(len(trace.arguments[0]))
        self._copies: dict[int, Tensor] = {}
        self.values: list[Tensor] = [trace.time_value(trace.times[0])]
        for index, argument in zip((_core.STATE, _core.DRIVER), trace.arguments, strict=False):
            self.values.append(argument.detach().clone(memory_format=torch.contiguous_format))
            self._lowering.add_argument(self.values[-1].requires_grad_(trace.differentiable), index)

    def run_on_time(self, call: Call) -> Any:
        args, kwargs = _calls.arguments_of(call, lambda x: self._trace.real_leaf(x, self.values))
        with torch.no_grad():
            return _calls.run_on_times(call[0], args, kwargs)

    def run_on_state(self, call: Call) -> Any:
        args, kwargs = _calls.arguments_of(call, self._leaf)
        with torch.set_grad_enabled(call[1]), self._lowering:
            result = call[0](*args, **kwargs)
        if not self._trace.differentiable:
            return result

        def settled(x: Any) -> Any:
            if not isinstance(x, Tensor) or not x.is_floating_point():
                return x
            if any(x is given for given in args):
                if _calls.name_of(call[0]) == "detach_" or (
                    not call[1] and x.requires_grad and facts_of(call[0]).writes
                ):
                    raise refusal_here("it changes a tensor in place where autograd does not see it")
                return x
            is_alias = x._base is not None or _calls.name_of(call[0]) in ("detach", "data")
            return x if x.grad_fn is not None else self._lowering.stopped(x, is_alias)

        return type(result)([settled(x) for x in result]) if isinstance(result, tuple | list) else settled(result)

    def finish(self, call: Call) -> Learnt:
        drift, diffusion = _calls.arguments_of(call, self._leaf)[0]
        outputs = [[] if x is None else self._lowering.ids_of_output(x) for x in (drift, diffusion)]
        book = self._lowering.book
        program = book.program.finish(book.port_sizes(), outputs)
        weight_ports = [port for port in range(len(book.ports)) if program.holds_weights(port)]
        return Learnt(
            program,
            list(book.ports),
            weight_ports,
            0 if diffusion is None else diffusion.shape[-1],
            book.slot_sizes.get(0, 0),
            set(),
        )

    def describe(self, x: Tensor, of_time: bool) -> Description:
        return Description(x.shape, x.dtype, x.device, _calls.expanded_axes(x), of_time)

    def _leaf(self, argument: Any) -> Tensor:
        kind, index = argument[:2]
        if kind is _calls.NUMBER:
            number = torch.tensor(self._trace.numbers[index], dtype=torch.float32, device=self.values[1].device)
            self._lowering.add_input(number, 0, first=index)
            return number
        if kind is _calls.WRITTEN:
            return self._copy(self._trace.outside[index[1]], index[1] + 1, True).as_strided(*argument[2:])
        if kind is _calls.OUTSIDE:
            return self._copy(self._trace.outside[index], index + 1, False)
        if self._trace.descriptions[index].of_time:
            return self._copy(self.values[index], TIME_SLOTS + index, False)
        return self.values[index]

    def _copy(self, x: Tensor, slot: int, writable: bool) -> Tensor:
        """Contiguous, tracked and apart from all others, whatever the tensor in that slot is in a later call."""
        key = -slot if writable else slot
        if key not in self._copies:
            copy = _calls.compacted(x.detach(), _calls.expanded_axes(x)).clone(memory_format=torch.contiguous_format)
            with torch.enable_grad():
                copy = copy.requires_grad_(copy.is_floating_point() and self._trace.differentiable).clone()
                self._lowering.add_input(copy, slot, varies=slot >= TIME_SLOTS, writable=writable)
                self._copies[key] = copy if copy.shape == x.shape else copy.expand(x.shape)
        return self._copies[key]
