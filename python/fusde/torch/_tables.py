"""Traces the fields at all of a solve's times, and gathers the tensors that their programs read."""

import itertools
import operator
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from fusde import _core
from fusde.torch import _calls
from fusde.torch._calls import Node
from fusde.torch._codes import Port
from fusde.torch._device import moved
from fusde.torch._functions import version_of
from fusde.torch._learner import TIME_SLOTS, Learnt
from fusde.torch._refusal import Unfusable
from fusde.torch._rerun import Rerun
from fusde.torch._times import Times
from fusde.torch._tracer import Fields, Session, Trace

_MOST_NODES = 100_000


class Input(NamedTuple):
    tensor: Tensor
    rows: list[int] | None = None
    """For a table, its row at each time."""


class Run(NamedTuple):
    """One call of the fields, and the times that it stands for."""

    learnt: Learnt
    inputs: list[Any]
    times: list[int]
    real_calls: int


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
    wanted = tuple(sorted(set(sources.values())))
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


def _inputs_of(run: Trace | Rerun, learnt: Learnt) -> list[Any]:
    """For each port: a table, a real tensor, or the Python numbers."""
    tables: Any = ()
    if symbols := learnt.time_symbols:
        tables = _time_inputs(run, symbols) if isinstance(run, Trace) and run.values is None else run.values
    outside = run.outside
    return [
        tables[slot - TIME_SLOTS]
        if slot >= TIME_SLOTS
        else outside[slot - 1]
        if slot
        else run.numbers[: learnt.numbers]
        for slot, _ in learnt.ports
    ]


def _run_of(run: Trace | Rerun, trace: Trace, learnt: Learnt) -> Run:
    return Run(learnt, _inputs_of(run, learnt), run.times, len(trace.real_calls))


def _reruns(trace: Trace, learnt: Learnt, times: list[int]) -> list[Run]:
    """For as many of the times as repeat the trace's calls."""
    rerun = Rerun(trace)
    return [_run_of(rerun, trace, learnt) for _ in itertools.takewhile(rerun.run, times)]


def _runs(session: Session) -> list[Run]:
    runs, pending = [], session.times.indices
    while pending:
        trace = Trace(session, pending)
        try:
            learnt = trace.run()
            runs.append(_run_of(trace, trace, learnt))
            if trace.values is None:
                pending = sorted(set(pending).difference(trace.times)) if len(trace.times) < len(pending) else []
            else:
                reruns = _reruns(trace, learnt, pending[1:])
                runs += reruns
                pending = pending[1 + len(reruns) :]
        finally:
            has_kept = trace.release()
        if has_kept:
            raise Unfusable("it keeps a tensor that depends on the time or the state")
    return runs


def _merged(parts: Sequence[Any], times: list[list[int]], count: int) -> Input:
    """One port's input in all the traces of a branch, each of which has some of the `count` times."""
    first = parts[0]
    if type(first) is list:
        if all(part == first for part in parts):
            return Input(torch.tensor(first, dtype=torch.float32, device="cpu"))
        table, offsets = torch.tensor(parts, dtype=torch.float32, device="cpu"), range(len(parts))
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


def _as_port(given: Input, port: Port, batch: int) -> Tensor:
    """Float32, and for each row with the paths outermost."""
    tensor = given.tensor.float()
    rows = 1 if given.rows is None else tensor.shape[0]
    if port.stride and tensor.numel() > rows * batch * port.stride:
        return tensor.reshape(rows, -1, batch, port.stride).transpose(1, 2)
    return tensor


def _gathered(session: Session, runs: list[Run]) -> Traced:
    """Its tensors are still on the devices that they came from."""
    count, batch = len(session.times.indices), session.fields.descriptions[0].shape[0]
    groups: dict[Any, tuple[Learnt, list[list[Any]], list[list[int]]]] = {}
    for learnt, inputs, own_times, _ in runs:
        key = id(learnt), Input in map(type, inputs), *[id(inputs[port]) for port in learnt.weight_ports]
        group = groups.setdefault(key, (learnt, [], []))
        group[1].append(inputs)
        group[2].append(own_times)
    if len(groups) > _core.MOST_BRANCHES:
        raise Unfusable(f"its ops or its weights take more than {_core.MOST_BRANCHES} forms over time")
    if any([version_of(tensor) != version for tensor, version in session.versions]):
        raise Unfusable("it changes a tensor in place after using it")

    traced = Traced([], [0] * count, [], learnt.channels)
    tensors, positions = traced.tensors, dict[int, int]()
    for index, (learnt, inputs_by_trace, times) in enumerate(groups.values()):
        if learnt.channels != traced.channels or not learnt.program.fits:
            raise Unfusable(
                "it is too large for the kernels" if learnt.channels == traced.channels else "its shape changes"
            )
        ports = []
        for number, parts in enumerate(zip(*inputs_by_trace, strict=True)):
            tensor, rows = parts[0], None
            if number not in learnt.as_given or (len(parts) > 1 and len(set(map(id, parts))) > 1):
                port, given = learnt.ports[number], _merged(parts, times, count)
                tensor, rows = _as_port(given, port, batch), given.rows
                if tensor is parts[0] and port.slot < TIME_SLOTS:
                    learnt.as_given.add(number)
            position = positions.setdefault(id(tensor), len(tensors))
            if position == len(tensors):
                tensors.append(tensor)
            ports.append((position, rows or []))
        traced.branches.append((learnt.program, ports))
        for time in (time for own in times for time in own) if index else ():
            traced.branch_at[time] = index
    return traced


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


def trace_fields(fields: Fields, times: Times, memory: Memory = SHARED_MEMORY) -> Traced:
    """Raises Unfusable."""
    differentiable, device, owner = torch.is_grad_enabled(), fields.descriptions[0].device, fields.owner
    key = fields.descriptions, times.shape, times.dtype, times.device, torch.get_default_dtype(), differentiable
    randomness = _Randomness(device)
    attributes = list(getattr(owner, "__dict__", {}).values())

    def attempt(moves_time: bool) -> tuple[Traced, list[Run], bool]:
        """Also gives the runs, and whether they wrote into a tensor that outlives them."""
        session = Session(fields, memory.root((key, moves_time)), times, moves_time, differentiable)
        try:
            runs = _runs(session)
            with DisableTorchFunction():
                return _gathered(session, runs), runs, session.has_side_effects
        except Unfusable:
            if not (moves_time and session.has_moved):
                raise
        finally:
            memory.nodes += session.new_nodes
        return attempt(False)

    try:
        with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
            # What depends on the time and fills the batch goes into the kernel if it can, and otherwise into tables.
            traced, runs, has_side_effects = attempt(True)
            if randomness.has_changed():
                raise Unfusable("it draws random numbers")
            now = getattr(owner, "__dict__", {}).values()
            unchanged = not has_side_effects and len(now) == len(attributes) and all(map(operator.is_, now, attributes))
            if not (unchanged and all([(type(owner), calls) in learnt.vouched for learnt, _, _, calls in runs])):
                if not _are_alike(traced, attempt(True)[0]):
                    raise Unfusable("it gives another result each time that it is called")
                for learnt, _, _, calls in runs:
                    learnt.vouched.add((type(owner), calls))
    except Unfusable:
        randomness.restore()
        raise
    except (RuntimeError, IndexError) as error:
        raise Unfusable(f"computing its functions of the time raised {error!r}") from None
    with DisableTorchFunction():
        traced.tensors[:] = [x if x.device == device else moved(x, device) for x in traced.tensors]
    return traced
