"""Reads an nn.Sequential as the MLP that the kernels take."""

import functools
from collections.abc import Callable, Iterator

import torch
from torch import nn
from torch.nn import functional

from fusde import _core

_LIPSWISH_GAIN = 0.909
_MOST_HIDDEN_LAYERS = 16


class LipSwish(nn.Module):
    """SiLU, scaled to a Lipschitz constant of 1."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return _LIPSWISH_GAIN * functional.silu(x)


_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "softplus": functional.softplus,
    "lipswish": LipSwish(),
    "silu": functional.silu,
    "tanh": torch.tanh,
    "relu": functional.relu,
}


def _activation_of(layer: nn.Module) -> str | None:
    """By what it computes, so that a user's own LipSwish is known too."""
    if list(layer.parameters()) or list(layer.buffers()):
        return None
    probe = torch.linspace(-6, 6, 256, dtype=torch.float64, device="cpu").sinh().view(2, -1)
    try:
        got = layer(probe.clone())
    except (RuntimeError, ValueError):
        return None
    alike = (
        name for name, known in _ACTIVATIONS.items() if got.shape == probe.shape and torch.allclose(got, known(probe))
    )
    return next(alike, None)


def _layers(name: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    if module._forward_hooks or module._forward_pre_hooks:
        raise ValueError(f"cannot fuse {name}: it has hooks, which the kernel would not call")
    if type(module).forward is nn.Sequential.forward:
        for index, child in enumerate(module._modules.values()):
            assert child is not None
            yield from _layers(f"{name}[{index}]", child)
    elif not isinstance(module, nn.Identity):
        yield name, module


@functools.cache
def _layout(sizes: tuple[int, ...], activation: str, final_tanh: bool) -> _core.Layout:
    return _core.Layout(sizes, activation.replace("silu", "lipswish"), final_tanh)


class Network:
    """Linear layers with one kind of activation between them, and perhaps a tanh at the end."""

    def __init__(self, name: str, module: nn.Module) -> None:
        self.name = name
        self.linears: list[nn.Linear] = []
        self.activation = "tanh"
        self.final_tanh = False
        layers = list(_layers(name, module))
        if not layers:
            raise ValueError(f"cannot fuse {name}: it has no layers")
        for position, (place, layer) in enumerate(layers):
            fault = self._take(layer, position, position + 1 == len(layers))
            if fault:
                raise ValueError(f"cannot fuse {place}, {type(layer).__name__}({layer.extra_repr()}): {fault}")

        self._sizes = [linear.out_features for linear in self.linears]

    def _take(self, layer: nn.Module, position: int, last: bool) -> str | None:
        if position % 2 == 0:
            if not isinstance(layer, nn.Linear) or type(layer).forward is not nn.Linear.forward:
                return "an nn.Linear must come here"
            if self.linears and layer.in_features != self.linears[-1].out_features:
                return "it does not fit the layer before"
            self.linears.append(layer)
            return (
                f"there may be {_MOST_HIDDEN_LAYERS} hidden layers"
                if len(self.linears) > _MOST_HIDDEN_LAYERS + 1
                else None
            )
        activation = _activation_of(layer)
        if last:
            self.final_tanh = True
            return None if activation == "tanh" else "only Tanh may follow the last nn.Linear"
        if activation is None:
            return "the activations are Softplus, SiLU, LipSwish, Tanh and ReLU"
        if position > 1 and activation != self.activation:
            return f"the activations before it are {self.activation}, and all must be alike"
        self.activation = activation
        return None

    def layout(self, inputs: int, parts: list[torch.Tensor | None]) -> _core.Layout:
        """For `inputs` numbers, of which the first is the time. It appends each weight and bias to `parts`."""
        own = self.linears[0].in_features
        if own not in (inputs, inputs - 1):
            raise ValueError(
                f"{self.name} takes {own} inputs, and [t, state, condition] is {inputs}, or one fewer without t"
            )
        for index, linear in enumerate(self.linears):
            weight, bias = linear.weight, linear.bias
            if index == 0 and own < inputs:
                weight = functional.pad(weight, (1, 0))
            if index > 0 and self.activation == "silu":
                weight = weight / _LIPSWISH_GAIN
            parts += [weight, weight.new_zeros(len(weight)) if bias is None else bias]
        return _layout((inputs, *self._sizes), self.activation, self.final_tanh)
