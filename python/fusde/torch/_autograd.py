"""Runs a piece of fusde's tape as one node of PyTorch's."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import DisableTorchFunction
from torch.utils.dlpack import from_dlpack, to_dlpack

from fusde import _core
from fusde.torch._batched import entry_by_entry
from fusde.torch._device import stream_of

_core.find_openmp(torch._C.__file__)

Tensors = Sequence[torch.Tensor | None]
# Takes the inputs' capsules, which of them need gradients, and the stream.
Recorder = Callable[[list[Any], Sequence[bool], int], _core.TapePiece]


def _record(recorder: Recorder, inputs: Tensors, tracked: Sequence[bool]) -> _core.TapePiece:
    with DisableTorchFunction():
        stream = next((stream_of(x.device) for x in inputs if x is not None), None)
        capsules = [None if x is None else to_dlpack(x.contiguous()) for x in inputs]
    return recorder(capsules, tracked, stream or 0)


def _outputs(piece: _core.TapePiece) -> tuple[Any, ...]:
    return tuple(None if capsule is None else from_dlpack(capsule) for capsule in piece.outputs())


class _Piece(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, piece: _core.TapePiece, *inputs: Any) -> tuple[Any, ...]:
        # An output that nothing uses must get no cotangent: that is what keeps a gradient penalty fused.
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs)
        ctx.piece = piece
        return _outputs(piece)

    @staticmethod
    @entry_by_entry
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        inputs = ctx.saved_tensors
        again = torch.is_grad_enabled()
        tracked = [again and x is not None and x.requires_grad for x in cotangents]
        piece = _record(lambda *given: ctx.piece.pull_back(*given, again), cotangents, tracked)
        return None, *(_Piece.apply(piece, *inputs, *cotangents) if again else _outputs(piece))


# Without Function's own wrapper, which is for torch.func and looks at every input.
_apply_piece = super(torch.autograd.Function, _Piece).apply


def run(recorder: Recorder, inputs: Tensors) -> tuple[Any, ...]:
    enabled = torch.is_grad_enabled()
    with DisableTorchFunction():
        tracked = [enabled and x is not None and x.requires_grad for x in inputs]
    piece = _record(recorder, inputs, tracked)
    return _apply_piece(piece, *inputs) if any(tracked) else _outputs(piece)


def run_once(recorder: Recorder, inputs: Tensors, tracked: Sequence[bool]) -> tuple[Any, ...]:
    """The outputs, as constants."""
    return _outputs(_record(recorder, inputs, tracked))
