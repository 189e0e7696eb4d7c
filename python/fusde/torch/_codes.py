"""Says of each element of a tensor which number of a program it is.

A code is one of:

    id                           a number that is the same for all paths
    id + (path + 1) * PATH       one path's
    INPUT + slot * SLOT + i      element i of a tensor from outside, which its use shows to be shared or a path's own
    -1 - reason                  a value of several paths, which a program cannot compute but may leave unused

Codes are arrays with the tensors' own shapes, so PyTorch's views, slices and joins move them as they move the numbers.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from fusde import _core
from fusde.torch._refusal import Unfusable, refusal_here

Array: TypeAlias = np.ndarray
PATH, SLOT, INPUT = 1 << 32, 1 << 40, 1 << 62


class Layout(NamedTuple):
    """In row-major order the elements are [outer, paths, inner]. With `paths` of 1 they are the same for all."""

    outer: int
    paths: int
    inner: int


class Port(NamedTuple):
    slot: int
    stride: int
    """From one path's elements to the next one's, or 0 if they are shared."""


class MixedPaths(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class Codebook:
    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.program = _core.ProgramBuilder()
        self.ports: dict[Port, int] = {}
        self.slot_sizes: dict[int, int] = {}
        self._refusals: list[Unfusable] = []

    def mixed(self, reason: str = "it mixes different paths of the batch") -> MixedPaths:
        self._refusals.append(refusal_here(reason))
        return MixedPaths(-len(self._refusals))

    def refusal_for(self, mixed: MixedPaths) -> Unfusable:
        return self._refusals[-1 - mixed.code]

    def port(self, slot: int, stride: int = 0) -> int:
        return self.ports.setdefault(Port(slot, stride), len(self.ports))

    def port_sizes(self) -> list[tuple[int, bool]]:
        return [(self.slot_sizes[slot] // (self.batch if stride else 1), stride > 0) for slot, stride in self.ports]

    def constants(self, values: Array) -> Array:
        distinct, positions = np.unique(values, return_inverse=True)
        return np.array([self.program.constant(value) for value in distinct.tolist()], np.int64)[positions]

    def layout_of(self, *arrays: Array) -> Layout:
        """Of arrays of one shape."""
        shape, size, batch = arrays[0].shape, arrays[0].size, self.batch
        for array in arrays if batch > 1 else ():
            paths = array.reshape(-1) >> 32
            first, second = int((paths == 1).argmax()), int((paths == 2).argmax())
            if paths[first] == 1:
                if second <= first or size % (batch * (second - first)):
                    raise self.mixed()
                return Layout(size // batch // (second - first), batch, second - first)
        # Nothing here depends on the state. A vector that happens to be as long as the batch is shared.
        if batch in shape and (len(shape) > 1 or all((array == array[0]).all() for array in arrays)):
            outer = int(np.prod(shape[: shape.index(batch)]))
            return Layout(outer, batch, size // batch // outer)
        return Layout(1, 1, size)

    def ids_of(self, codes: Array, layout: Layout) -> Array:
        """One path's Ids, as [outer, inner]. Raises MixedPaths unless each path has the same, of its own."""
        codes = codes.reshape(layout)
        first = codes[:, 0]
        if first.min() < 0:
            raise MixedPaths(int(first.min()))
        strides = codes[:, 1] - first if layout.paths > 1 else np.zeros_like(first)
        outside = first >= INPUT
        regular = (codes == first[:, None] + strides[:, None] * np.arange(layout.paths)[:, None]).all()
        if self.batch > 1 and not (regular and (outside | (first // PATH * PATH == strides) & (strides <= PATH)).all()):
            raise self.mixed()
        ids = first % PATH
        slots = (first - INPUT) // SLOT
        for slot, stride in set(zip(slots[outside].tolist(), strides[outside].tolist(), strict=True)):
            chosen = outside & (slots == slot) & (strides == stride)
            ids[chosen] = self._read(slot, stride, first[chosen] % SLOT)
        return ids

    def codes_of(self, ids: list[int], layout: Layout) -> Array:
        first = np.array(ids, np.int64).reshape(layout.outer, 1, -1)
        return first + (np.arange(1, layout.paths + 1)[:, None] * PATH if layout.paths > 1 else 0)

    def _read(self, slot: int, stride: int, offsets: Array) -> Array:
        if stride:
            block = stride * self.batch
            if stride < 0 or self.slot_sizes[slot] % block or (offsets % block >= stride).any():
                raise self.mixed()
            offsets = offsets // block * stride + offsets % block
        low = int(offsets.min())
        return offsets - low + self.program.read(self.port(slot, stride), low, int(offsets.max()) - low + 1)
