import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import nn

from fusde import _core
from fusde.torch._autograd import run
from fusde.torch._brownian import BrownianInterval
from fusde.torch._networks import Network

Times: TypeAlias = torch.Tensor | Sequence[float]

# Modules keep only the names, so that they can be copied and pickled.
_method = functools.cache(_core.Method)


def _listed(ts: Times) -> list[float]:
    if isinstance(ts, torch.Tensor):
        if ts.requires_grad:
            raise ValueError("there is no gradient in the times")
        return ts.tolist()
    return list(ts)


class _Fields(nn.Module):
    route: str | None
    """'fused' or 'unfused': how the last solve ran."""

    def __init__(self, fields: dict[str, nn.Module], method: tuple[str, str, str, str]) -> None:
        super().__init__()
        _method(*method)
        for name, field in fields.items():
            self.add_module(name, field)
        self._networks = [Network(name, field) for name, field in fields.items()]
        self._method = method
        self.route = None

    def _solve(
        self,
        y0: torch.Tensor,
        times: list[float],
        dt: float | None,
        condition: torch.Tensor | None,
        *,
        last_only: bool,
        with_prior: bool = False,
        path: torch.Tensor | None = None,
        increments: torch.Tensor | None = None,
        motion: _core.Motion | None = None,
        seed: int = 0,
    ) -> list[torch.Tensor]:
        inputs = 1 + y0.shape[-1] + (0 if condition is None else condition.shape[-1])
        tensors = [y0, condition, path, increments]
        layouts = [network.layout(inputs, tensors) for network in self._networks[: 3 if with_prior else 2]]
        method = _method(*self._method)
        # nn.Module's own way of setting an attribute is slow.
        outputs, self.__dict__["route"] = run(
            lambda *given: method.record(layouts, times, dt, last_only, motion, seed, *given), tensors
        )
        return [output if last_only else output.transpose(0, 1) for output in outputs]


class NeuralSDE(_Fields):
    """dy = drift dt + diffusion dW, solved by one kernel, with derivatives of any order.

    The fields are `nn.Sequential`s, which stay the caller's to train. They take [t, y, condition] or [y, condition].
    For general noise the diffusion gives a flattened [state, channels] matrix. `method`, `noise_type` and `sde_type`
    have torchsde's values. `gradients` is 'backpropagation', or for constant memory 'reversible' or 'adjoint'.
    """

    def __init__(
        self,
        drift: nn.Module,
        diffusion: nn.Module,
        *,
        method: str = "midpoint",
        noise_type: str = "general",
        sde_type: str = "stratonovich",
        gradients: str = "backpropagation",
        prior_drift: nn.Module | None = None,
    ) -> None:
        fields = {"drift": drift, "diffusion": diffusion} | (
            {} if prior_drift is None else {"prior_drift": prior_drift}
        )
        super().__init__(fields, (method, noise_type, sde_type, gradients))

    def forward(
        self,
        y0: torch.Tensor,
        ts: Times,
        *,
        bm: Any = None,
        dt: float | None = None,
        condition: torch.Tensor | None = None,
        logqp: bool = False,
        last_only: bool = False,
    ) -> Any:
        """As `torchsde.sdeint`: [times, batch, state], and with `logqp` also [times - 1, batch].

        There is one step to each time, or with `dt` the fewest equal ones that are no longer. `bm` is any function of
        two times; without one, the noise follows `torch.manual_seed`. `last_only` gives [batch, state].
        """
        if logqp and len(self._networks) < 3:
            raise ValueError("logqp needs a prior_drift")
        times = _listed(ts)
        noise: dict[str, Any]
        if bm is None:
            noise = {"seed": int(torch.randint(2**63 - 1, (), device="cpu"))}
        elif isinstance(bm, BrownianInterval):
            if bm.shape[:-1] != y0.shape[:-1]:
                raise ValueError(f"bm has the shape {bm.shape}, and the batch is {len(y0)}")
            noise = {"motion": bm.motion}
        else:
            steps = times if dt is None else _core.step_times(times, dt)
            noise = {"increments": torch.stack([bm(a, b) for a, b in zip(steps, steps[1:], strict=False)], 1)}
        outputs = self._solve(y0, times, dt, condition, last_only=last_only, with_prior=logqp, **noise)
        return tuple(outputs) if logqp else outputs[0]


class NeuralCDE(_Fields):
    """dh = drift dt + diffusion dX, along a piecewise linear path X. The fields are as for `NeuralSDE`."""

    def __init__(
        self, drift: nn.Module, diffusion: nn.Module, *, method: str = "midpoint", gradients: str = "backpropagation"
    ) -> None:
        super().__init__({"drift": drift, "diffusion": diffusion}, (method, "general", "stratonovich", gradients))

    def forward(
        self,
        h0: torch.Tensor,
        path: torch.Tensor,
        ts: Times,
        *,
        dt: float | None = None,
        condition: torch.Tensor | None = None,
        last_only: bool = False,
    ) -> torch.Tensor:
        """`path` is [batch, times, channels]. Gives [times, batch, state], or with `last_only` [batch, state]."""
        return self._solve(h0, _listed(ts), dt, condition, last_only=last_only, path=path)[0]
