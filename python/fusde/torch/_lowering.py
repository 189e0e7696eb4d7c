"""Learns a program by watching the ATen ops of one real evaluation, those of any inner `autograd.grad` included."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

from fusde.torch._codes import INPUT, SLOT, Array, Codebook, Layout, MixedPaths
from fusde.torch._decompositions import DECOMPOSITIONS, axes_of
from fusde.torch._elementwise import ON_FLAGS, RULES, Numbers, truncated, truth
from fusde.torch._refusal import NeedsValue, refusal_here

# Ops that only move elements, and the position of any argument that says which.
_MOVES: dict[str, int | None] = {
    **dict.fromkeys(
        "cat stack clone repeat flip roll tril triu diag_embed block_diag select_backward slice_backward "
        "diagonal_backward select_scatter slice_scatter diagonal_scatter".split()
    ),
    **{"index": 1, "index_put": 1, "index_select": 2, "index_copy": 2, "gather": 2, "embedding": 1, "take": 1},
}
_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "lift_fresh"}
_NEW = {f"{kind}_like" for kind in ("empty", "zeros", "ones", "full")} | {
    f"new_{kind}" for kind in ("empty", "empty_strided", "zeros", "ones", "full")
}
_MOST_ELEMENTS = 1 << 27
_MOST_NESTED = 3


def _storage(x: Tensor) -> int:
    return x.untyped_storage()._cdata


class Lowering(TorchDispatchMode):
    """Each storage that matters has a twin that holds its elements' codes, so views and writes need no rules."""

    def __init__(self, batch: int) -> None:
        super().__init__()
        self.book = Codebook(batch)
        self._twins: dict[int, tuple[Tensor, Tensor]] = {}
        self._read_only: set[int] = set()
        self._varying_slots: set[int] = set()
        self._decomposing: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first op imports PyTorch's compiler, which takes seconds."""
        return False

    def add_argument(self, x: Tensor, index: int) -> None:
        size = x.shape[1]
        first = self.book.program.argument(index, size)
        self._assign(x, self.book.codes_of(list(range(first, first + size)), Layout(1, self.book.batch, size)))
        self._read_only.add(_storage(x))

    def add_input(self, x: Tensor, slot: int, *, first: int = 0, varies: bool = False, writable: bool = False) -> None:
        """`x` is the slot's elements from `first` on."""
        self.book.slot_sizes[slot] = max(first + x.numel(), self.book.slot_sizes.get(slot, 0))
        self._assign(x, INPUT + slot * SLOT + first + np.arange(x.numel()))
        if varies:
            self._varying_slots.add(slot)
        if not writable:
            self._read_only.add(_storage(x))

    def stopped(self, x: Tensor, is_alias: bool) -> Tensor:
        """A copy through which the program's derivatives do not pass."""
        copy = x.detach().clone()
        if self._follows(x) and x.numel():
            self._assign_from(copy, lambda: self._elementwise(lambda numbers: numbers.op("stop"), [x], {}, copy))
        if is_alias:
            self._read_only.add(_storage(copy))
        return copy

    def ids_of_output(self, x: Tensor) -> list[int]:
        batch = self.book.batch
        try:
            return self.book.ids_of(self._codes(x), Layout(1, batch, x.numel() // batch)).ravel().tolist()
        except MixedPaths as mixed:
            raise self.book.refusal_for(mixed) from None

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise refusal_here(f"{name} draws random numbers")
        followed = any(isinstance(x, Tensor) and self._follows(x) for x in tree_flatten((args, kwargs))[0])
        is_view = func.is_view or torch.Tag.inplace_view in func.tags or name in _VIEWS
        if not followed or name in _NEW:
            return func(*args, **kwargs)
        if is_view and func is not torch.ops.aten.view.dtype:
            result = func(*args, **kwargs)
            # Inside a decomposition, ops such as reshape arrive whole, and they may copy.
            is_alias = all(self._follows(x) or x.numel() == 0 for x in tree_flatten(result)[0])
            return result if is_alias or not self._follows(args[0]) else self._decomposed(func, name, args, kwargs)
        if name == "_local_scalar_dense":
            self._need_value(args[0])
        if name == "copy_":
            return self._copy(args[0], args[1])
        if func._schema.is_mutable and name.endswith("_") and hasattr(torch.ops.aten, name[:-1]):
            with self:
                return args[0].copy_(getattr(torch.ops.aten, name[:-1])(*args, **kwargs))
        rule = None if func._schema.is_mutable else self._rule_for(func, name, args, kwargs)
        if rule is None:
            return self._decomposed(func, name, args, kwargs)
        result = func(*args, **kwargs)
        if result.dtype != torch.float32 and (result.is_complex() or result.is_floating_point()):
            raise refusal_here(f"it computes in {result.dtype}, and the kernels in float32")
        if result.numel():
            self._assign_from(result, lambda: rule(result))
        return result

    def _rule_for(self, func: Any, name: str, args: Sequence[Any], kwargs: Any) -> Callable[[Tensor], Array] | None:
        if name == "index_put" and (kwargs.get("accumulate") or any(args[3:])):
            return None
        if name in _MOVES and not self._is_masked_fill(name, args):
            return lambda result: self._moved(func, _MOVES[name], args, kwargs)
        if name in ON_FLAGS and all(getattr(x, "dtype", torch.bool) == torch.bool for x in args):
            name = ON_FLAGS[name]
        if name in RULES:
            return lambda result: self._elementwise(RULES[name], args, kwargs, result)
        if name in ("_to_copy", "convert_element_type"):
            return lambda result: self._converted(args[0], result)
        if name in ("sum", "mean"):
            return lambda result: self._summed(args[0], args[1] if len(args) > 1 else None, name == "mean")
        if name in ("mm", "bmm"):
            return lambda result: self._product(*(self._codes(x).reshape(-1, *x.shape[-2:]) for x in args))
        if name == "constant_pad_nd":
            value = self.book.program.constant(args[2] if len(args) > 2 else 0.0)
            return lambda result: func(self._twin(args[0]), args[1], value).numpy()
        return None

    def _is_masked_fill(self, name: str, args: Sequence[Any]) -> bool:
        if name != "index_put" or len(args[1]) != 1 or args[2].numel() != 1:
            return False
        return args[1][0].dtype == torch.bool and args[1][0].shape == args[0].shape

    def _decomposed(self, func: Any, name: str, args: Sequence[Any], kwargs: Any) -> Any:
        # PyTorch defines some ops by its primitives, and those by the same ops.
        if self._decomposing.count(func) > _MOST_NESTED:
            raise refusal_here(f"the kernels have no op {name}")
        self._decomposing.append(func)
        try:
            return self._in_simpler_ops(func, name, args, kwargs)
        finally:
            self._decomposing.pop()

    def _in_simpler_ops(self, func: Any, name: str, args: Sequence[Any], kwargs: Any) -> Any:
        with self:
            if self._is_masked_fill(name, args) and not any(args[3:]):
                return torch.where(args[1][0], args[2].reshape(()), args[0])
            if name in ("max", "min") and func._overloadname == "dim":
                # The positions are real numbers of this evaluation alone, so nothing may use them.
                return getattr(torch, f"a{name}")(*args, **kwargs), self._unusable(func, args, kwargs)
            if name in ("max", "min") and len(args) == 1:
                return getattr(torch, f"a{name}")(args[0])
            simpler = DECOMPOSITIONS.get(name) if func.namespace == "aten" else getattr(func, "impl_aten", None)
            simpler = simpler or (None if func._schema.is_mutable else decomposition_table.get(func))
            result = func.decompose(*args, **kwargs) if simpler is None else simpler(*args, **kwargs)
        if result is NotImplemented:
            raise refusal_here(f"the kernels have no op {name}")
        return result

    def _unusable(self, func: Any, args: Sequence[Any], kwargs: Any) -> Tensor:
        with torch.utils._python_dispatch._disable_current_modes():
            positions = func(*args, **kwargs)[1]
            self._assign(
                positions, np.full(positions.shape, self.book.mixed("it uses the position of an extreme").code)
            )
        return positions

    def _follows(self, x: Tensor) -> bool:
        return x.numel() > 0 and _storage(x) in self._twins

    def _twin(self, x: Tensor) -> Tensor:
        if x.numel() == 0:
            return torch.empty(x.shape, dtype=torch.int64, device="cpu")
        if not self._follows(x):
            whole = x.detach().as_strided([x.untyped_storage().nbytes() // x.element_size()], [1], 0)
            self._twins[_storage(x)] = x, torch.from_numpy(self.book.constants(whole.cpu().double().numpy()))
        return self._twins[_storage(x)][1].as_strided(x.shape, x.stride(), x.storage_offset())

    def _codes(self, x: Tensor) -> Array:
        return self._twin(x).numpy()

    def _assign(self, x: Tensor, codes: Array) -> None:
        whole = torch.zeros(x.untyped_storage().nbytes() // x.element_size(), dtype=torch.int64, device="cpu")
        self._twins[_storage(x)] = x, whole
        self._codes(x)[...] = codes.reshape(x.shape)

    def _assign_from(self, x: Tensor, compute: Callable[[], Array]) -> None:
        try:
            self._assign(x, compute())
        except MixedPaths as mixed:
            self._assign(x, np.full(x.shape, mixed.code))

    def _need_value(self, x: Tensor) -> None:
        if (self._codes(x) >= INPUT).all():
            raise NeedsValue
        raise refusal_here("Python or an index needs the state's value")

    def _copy(self, target: Tensor, source: Tensor) -> Tensor:
        if _storage(target) in self._read_only:
            raise refusal_here("it writes into the state, or into a tensor that outlives the call")
        with self:
            source = source.to(target.dtype)
        self._twin(target).copy_(self._twin(source).clone())
        return target.copy_(source)

    def _moved(self, func: Any, index_position: int | None, args: Sequence[Any], kwargs: Any) -> Array:
        def index(x: Any) -> Any:
            if isinstance(x, Tensor) and self._follows(x):
                self._need_value(x)
            return x.cpu() if isinstance(x, Tensor) else x

        def codes(x: Any) -> Any:
            return self._twin(x) if isinstance(x, Tensor) else x

        moved = (tree_map(index if i == index_position else codes, x) for i, x in enumerate(args))
        return func(*moved, **kwargs).numpy()

    def _elementwise(self, rule: Callable[..., Numbers], args: Sequence[Any], kwargs: Any, result: Tensor) -> Array:
        book = self.book
        tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
        codes = {id(x): np.broadcast_to(self._codes(x), result.shape) for x in tensors}
        layout = book.layout_of(*codes.values())

        def operand(x: Any) -> Any:
            return Numbers(book.program, book.ids_of(codes[id(x)], layout).ravel().tolist()) if id(x) in codes else x

        numbers = rule(*map(operand, args), **{name: operand(x) for name, x in kwargs.items()})
        if result.dtype == torch.bool and rule is RULES["add"]:
            numbers = truth(numbers)
        return book.codes_of(numbers.ids, layout)

    def _converted(self, x: Tensor, result: Tensor) -> Array:
        if result.device != x.device:
            raise refusal_here("it moves the state to another device")
        if result.is_floating_point() or x.dtype == torch.bool:
            return self._codes(x)
        return self._elementwise(truth if result.dtype == torch.bool else truncated, [x], {}, result)

    def _summed(self, x: Tensor, dim: Any, is_mean: bool) -> Array:
        book, axes = self.book, axes_of(x, dim)
        count = math.prod(x.shape[axis] for axis in axes)
        codes = np.moveaxis(self._codes(x), axes, range(-len(axes), 0))
        layout = book.layout_of(codes)
        if layout.inner % count:
            raise book.mixed()
        terms = book.ids_of(codes, layout).reshape(-1, count).T
        total = Numbers(book.program, book.program.sum(count, terms.ravel().tolist()))
        return book.codes_of((total * (1 / count) if is_mean else total).ids, layout)

    def _as_weights(self, codes: Array) -> tuple[int, list[int], list[int]] | None:
        """The slot, and the offsets of rows and columns, if [.., columns, rows] are one matrix from outside."""
        first = codes[0]
        slot = (int(first[0, 0]) - INPUT) // SLOT
        rows, columns = first[0], first[:, 0] - first[0, 0]
        if slot < 0 or slot in self._varying_slots or not (codes == rows + columns[:, None]).all():
            return None
        if ((first - INPUT) // SLOT != slot).any():
            return None
        return slot, (rows % SLOT).tolist(), columns.tolist()

    def _product(self, a: Array, b: Array) -> Array:
        """Of [count, rows, depth] and [count, depth, columns]."""
        book = self.book
        weights = self._as_weights(b)
        if weights is None and self._as_weights(a.swapaxes(1, 2)) is not None:
            return self._product(b.swapaxes(1, 2), a.swapaxes(1, 2)).reshape(len(a), -1, a.shape[1]).swapaxes(1, 2)
        depth = a.shape[2]
        if weights is not None:
            layout = book.layout_of(a)
            if layout.inner % depth:
                raise book.mixed()
            slot, rows, columns = weights
            inputs = book.ids_of(a, layout).reshape(-1, depth).tolist()
            return book.codes_of(
                [i for x in inputs for i in book.program.dense(book.port(slot), rows, columns, x)], layout
            )
        if len(a) % book.batch == 0:
            layout = Layout(1, book.batch, 0)
            a, b = (
                book.ids_of(x, Layout(1, book.batch, x.size // book.batch)).reshape(-1, *x.shape[1:]) for x in (a, b)
            )
            pairs = np.broadcast_arrays(a[:, :, None], b.swapaxes(1, 2)[:, None])
        else:
            if a.size * b.shape[2] > _MOST_ELEMENTS:
                raise book.mixed("it multiplies two large matrices that both vary")
            pairs = np.broadcast_arrays(a[:, :, None], b.swapaxes(1, 2)[:, None])
            layout = book.layout_of(*pairs)
            if layout.inner % depth:
                raise book.mixed()
            pairs = [book.ids_of(x, layout) for x in pairs]
        left, right = (Numbers(book.program, x.reshape(-1, depth).T.ravel().tolist()) for x in pairs)
        return book.codes_of(book.program.sum(depth, (left * right).ids), layout)
