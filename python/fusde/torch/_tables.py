"""Traces the fields at all of a solve's times, and gathers the tensors that their programs read."""

import collections
import operator
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusde import _core
from fusde.torch import _calls
from fusde.torch._calls import Node
from fusde.torch._codes import Port
from fusde.torch._functions import version_of
from fusde.torch._learner import TIME_SLOTS, Learnt
from fusde.torch._refusal import Unfusable
from fusde.torch._rerun import Rerun
from fusde.torch._tracer import Session, Trace

_MOST_NODES = 100_000
_KEEPS = "it keeps a tensor that depends on the time or the state"


class Input(NamedTuple):
    tensor: Tensor
    rows: list[int] | None = None
    """For a table, its row at each time."""


class Traced(NamedTuple):
    """As C++'s TracedFields: for each branch a program, and for each of its ports a tensor's index and its rows."""

    branches: list[tuple[_core.Program, list[tuple[int, list[int]]]]]
    branch_at: list[int]
    tensors: list[Tensor]
    channels: int


class Memory:
    """The sequences of calls seen so far. It starts afresh when it is full."""

    def __init__(self) -> None:
        self.roots: dict[Any, Node] = {}
        self.nodes = 0

    def root(self, key: Any) -> Node:
        if self.nodes > _MOST_NODES:
            self.roots, self.nodes = {}, 0
        return self.roots.get(key) or self.roots.setdefault(key, Node())


SHARED_MEMORY = Memory()


def _time_inputs(trace: Trace, symbols: list[int]) -> dict[int, Input]:
    """Tables with a row for each of the trace's times."""
    makers = {first: (call, node) for call, node, first in trace.history}
    lookups: dict[int, tuple[Tensor, int]] = {}
    sources = {}
    for symbol in symbols:
        call, node = makers.get(symbol, (None, None))
        sources[symbol] = 0 if node is not None and node.is_the_time else symbol
        if call is not None and node is not None and node.lookup is not None:
            # The tensor is a table already.
            axis, position = node.lookup
            lookups[symbol] = trace.outside[call[2][0][1]], axis
            sources[symbol] = position
    wanted = sorted(set(sources.values()))
    values = dict(zip(wanted, trace.over_times(wanted), strict=True))
    inputs = {}
    for symbol, source in sources.items():
        table, rows = values[source], list(range(len(trace.times)))
        if symbol in lookups:
            whole, axis = lookups[symbol]
            positions, size = table.tolist(), whole.shape[axis]
            if not -size <= min(positions) <= max(positions) < size:
                raise Unfusable("an index of the time is out of range")
            table, rows = whole.movedim(axis, 0) if axis else whole, [position % size for position in positions]
        elif source != symbol:
            inputs[symbol] = Input(table, rows)
            continue
        inputs[symbol] = Input(_calls.compacted(table, trace.descriptions[symbol].expanded, 1), rows)
    return inputs


def _inputs_of(trace: Trace, run: Trace | Rerun, learnt: Learnt) -> list[Any]:
    """For each port: a table, a real tensor, or the Python numbers."""
    symbols = [slot - TIME_SLOTS for slot, _ in learnt.ports if slot >= TIME_SLOTS]
    values = run.values if isinstance(run, Rerun) else run.pinned
    tables = _time_inputs(trace, symbols) if symbols and values is None else values or ()
    return [
        tables[slot - TIME_SLOTS]
        if slot >= TIME_SLOTS
        else run.outside[slot - 1]
        if slot
        else run.numbers[: learnt.numbers]
        for slot, _ in learnt.ports
    ]


def _runs(
    session: Session, fields: Callable[..., Any], arguments: Sequence[Tensor]
) -> list[tuple[Learnt, list[Any], list[int], int]]:
    """For each call of the fields: the program, its inputs, the times it stands for, and the count of real calls."""
    runs = []
    pending, trace = collections.deque(range(len(session.times))), None
    try:
        while pending:
            run: Trace | Rerun | None = Rerun(trace, pending[0]) if trace is not None and trace.pinned else None
            if run is None or not run.run(fields):
                run = None
                if trace is not None and trace.release():
                    raise Unfusable(_KEEPS)
                run = trace = Trace(session, list(pending), arguments)
                learnt = trace.run(fields)
            assert trace is not None
            runs.append((learnt, _inputs_of(trace, run, learnt), run.times, len(trace.real_calls)))
            pending.popleft()
            if len(run.times) > 1:
                pending = collections.deque(sorted(set(pending).difference(run.times)))
    finally:
        run = None
        has_kept = trace is not None and trace.release()
    if has_kept:
        raise Unfusable(_KEEPS)
    return runs


def _merged(parts: list[Any], times: list[list[int]], count: int, like: Tensor) -> Input:
    """One port's input in all the traces of a branch, each of which has some of the `count` times."""
    first = parts[0]
    if type(first) is list:
        if all(part == first for part in parts):
            return Input(torch.tensor(first, dtype=like.dtype, device=like.device))
        table, offsets = torch.tensor(parts, dtype=like.dtype, device=like.device), range(len(parts))
    elif type(first) is Input:
        if len(times[0]) == count:
            return first
        distinct = {id(part.tensor): part.tensor for part in parts}
        starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]).tolist(), strict=False))
        table = torch.cat(list(distinct.values())) if len(distinct) > 1 else first.tensor
        offsets = [starts[id(part.tensor)] for part in parts]  # type: ignore[assignment]
    else:
        axes = _calls.expanded_axes(first)
        distinct = {id(part): part for part in parts}
        if len(distinct) == 1:
            return Input(_calls.compacted(first, axes))
        starts = {key: row for row, key in enumerate(distinct)}
        table = torch.stack([_calls.compacted(part, axes) for part in distinct.values()])
        offsets = [starts[id(part)] for part in parts]  # type: ignore[assignment]
    rows = [0] * count
    for part, offset, own in zip(parts, offsets, times, strict=True):
        for position, time in enumerate(own):
            rows[time] = offset + (part.rows[position] if type(first) is Input else 0)
    return Input(table, rows)


def _as_port(given: Input, port: Port, like: Tensor) -> Tensor:
    """Float32, and for each row with the paths outermost."""
    tensor, batch = given.tensor, len(like)
    if tensor.dtype != like.dtype or tensor.device != like.device:
        tensor = tensor.to(like)
    rows = 1 if given.rows is None else len(tensor)
    if port.stride and tensor.numel() > rows * batch * port.stride:
        return tensor.reshape(rows, -1, batch, port.stride).transpose(1, 2)
    return tensor


def _trace_once(session: Session, fields: Callable[..., Any], arguments: Sequence[Tensor]) -> tuple[Traced, list[Any]]:
    """Also gives each program, and how many calls ran for real beside it."""
    count, like = len(session.times), arguments[0]
    groups: dict[Any, tuple[Learnt, list[list[Any]], list[list[int]]]] = {}
    seen = {}
    for learnt, inputs, own_times, real_calls in _runs(session, fields, arguments):
        kinds = tuple([type(x) is Input for x in inputs])
        group = groups.setdefault(
            (id(learnt), kinds, *[id(inputs[port]) for port in learnt.weight_ports]), (learnt, [], [])
        )
        group[1].append(inputs)
        group[2].append(own_times)
        seen[id(learnt), real_calls] = learnt, real_calls
    if len(groups) > _core.MOST_BRANCHES:
        raise Unfusable(f"its ops or its weights take more than {_core.MOST_BRANCHES} forms over time")
    if any(version_of(tensor) != version for tensor, version in session.versions):
        raise Unfusable("it changes a tensor in place after using it")

    traced = Traced([], [0] * count, [], learnt.channels)
    positions: dict[int, int] = {}
    for index, (learnt, inputs_by_trace, times) in enumerate(groups.values()):
        if learnt.channels != traced.channels or not learnt.program.fits:
            raise Unfusable(
                "it is too large for the kernels" if learnt.channels == traced.channels else "its shape changes"
            )
        ports = []
        for port, parts in zip(learnt.ports, zip(*inputs_by_trace, strict=True), strict=True):
            given = _merged(list(parts), times, count, like)
            tensor = _as_port(given, port, like)
            if positions.setdefault(id(tensor), len(positions)) == len(traced.tensors):
                traced.tensors.append(tensor)
            ports.append((positions[id(tensor)], given.rows or []))
        traced.branches.append((learnt.program, ports))
        for time in (time for own in times for time in own) if index else ():
            traced.branch_at[time] = index
    return traced, list(seen.values())


def _are_alike(a: Traced, b: Traced) -> bool:
    if a.branches != b.branches or a.branch_at != b.branch_at:
        return False
    return all(
        x is y or (x.shape == y.shape and bool(((x == y) | (x != x)).all()))
        for x, y in zip(a.tensors, b.tensors, strict=True)
    )


class _Randomness:
    """The states of the generators that a field may draw from."""

    def __init__(self, device: torch.device) -> None:
        self._generators = [torch.default_generator]
        if device.type == "cuda":
            self._generators.append(torch.cuda.default_generators[device.index])
        self._states = [generator.get_state() for generator in self._generators]
        self._of_python = random.getstate()

    def has_changed(self) -> bool:
        pairs = zip(self._generators, self._states, strict=True)
        return (
            not all(generator.get_state().equal(state) for generator, state in pairs)
            or random.getstate() != self._of_python
        )

    def restore(self) -> None:
        for generator, state in zip(self._generators, self._states, strict=True):
            generator.set_state(state)


def trace_fields(
    fields: Callable[..., Any], owner: Any, arguments: Sequence[Tensor], times: Tensor, memory: Memory = SHARED_MEMORY
) -> Traced:
    """`fields(t, *arguments)` gives a drift and a diffusion, and belongs to `owner`. Raises Unfusable."""
    differentiable, like = torch.is_grad_enabled(), arguments[0]
    key = tuple([x.shape for x in arguments]), like.device, times.shape[1:], times.dtype, times.device, differentiable
    randomness = _Randomness(like.device)
    attributes = list(getattr(owner, "__dict__", {}).values())

    def attempt(moves_time: bool) -> tuple[Traced, list[Any], bool]:
        session = Session(memory.root((key, moves_time)), times, moves_time, differentiable)
        try:
            return *_trace_once(session, fields, arguments), session.has_written
        except Unfusable:
            if not (moves_time and session.has_moved):
                raise
        finally:
            memory.nodes += session.new_nodes
        return attempt(False)

    try:
        with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
            # What depends on the time and fills the batch goes into the kernel if it can, and otherwise into tables.
            traced, seen, has_written = attempt(True)
            if randomness.has_changed():
                raise Unfusable("it draws random numbers")
            now = getattr(owner, "__dict__", {}).values()
            unchanged = not has_written and len(now) == len(attributes) and all(map(operator.is_, now, attributes))
            if not (unchanged and all((type(owner), calls) in learnt.vouched for learnt, calls in seen)):
                if not _are_alike(traced, attempt(True)[0]):
                    raise Unfusable("it gives another result each time that it is called")
                for learnt, calls in seen:
                    learnt.vouched.add((type(owner), calls))
    except Unfusable:
        randomness.restore()
        raise
    except (RuntimeError, IndexError) as error:
        raise Unfusable(f"computing its functions of the time raised {error!r}") from None
    return traced
