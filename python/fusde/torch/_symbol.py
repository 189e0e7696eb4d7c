"""What a field sees in place of the time and the state."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from fusde.torch._refusal import refusal_here


class Symbol(Tensor):
    """A tensor with a shape and no numbers. The tracer's function mode takes every call that involves one."""

    reference: tuple[str, int]
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        raise refusal_here("TorchScript, an extension or a transform hides its ops from the tracer")


class Escaped(Symbol):
    """A symbol that a field kept. From then on it acts as its value at the start of the solve."""

    value: Tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map(lambda x: x.value if isinstance(x, Escaped) else x, (args, kwargs or {}))
        return func(*args, **kwargs)
