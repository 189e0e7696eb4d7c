"""The fields of an equation, whichever of torchsde's methods define them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Pair = tuple[Any, Any]
_RENAMED = {
    "f": "drift",
    "g": "diffusion",
    "h": "prior_drift",
    "f_and_g": "drift_and_diffusion",
    "f_and_g_prod": "drift_and_diffusion_prod",
}


class Equation:
    """`f(t, y)` and the others are as in torchsde, or None. With no diffusion it is an ordinary equation.

    `owner` is the user's object, and `channels` the number of those where the fields alone do not say.
    """

    def __init__(self, owner: Any, noise_type: str, sde_type: str, **methods: Callable[..., Any] | None) -> None:
        self.owner, self.noise_type, self.sde_type = owner, noise_type, sde_type
        self.f: Any = methods.get("f")
        self.g: Any = methods.get("g")
        self.h: Any = methods.get("h")
        self.f_and_g: Any = methods.get("f_and_g")
        self.g_prod: Any = methods.get("g_prod")
        self.f_and_g_prod: Any = methods.get("f_and_g_prod")
        self.has_matrix = self.g is not None or self.f_and_g is not None
        self.by_products = self.f_and_g_prod is not None or self.g_prod is not None

    @staticmethod
    def of(sde: Any, names: dict[str, str] | None) -> "Equation":
        for attribute, choices in (("noise_type", NOISE_TYPES), ("sde_type", SDE_TYPES)):
            if getattr(sde, attribute, None) not in choices:
                raise ValueError(f"sde must have a {attribute} that is one of {choices}")
        renamed = {name: (names or {}).get(key, name) for name, key in _RENAMED.items()} | {"g_prod": "g_prod"}
        # A Module's own way of failing to find an attribute is slow.
        plain = getattr(type(sde), "__getattr__", None) in (None, torch.nn.Module.__getattr__)
        modules = getattr(sde, "_modules", ())

        def method(name: str) -> Any:
            absent = (
                plain
                and not hasattr(type(sde), name)
                and name not in getattr(sde, "__dict__", ())
                and name not in modules
            )
            return None if absent else getattr(sde, name, None)

        equation = Equation(sde, sde.noise_type, sde.sde_type, **{name: method(own) for name, own in renamed.items()})
        if equation.f is None and equation.f_and_g is None and equation.f_and_g_prod is None:
            raise ValueError("sde must define at least one of `f`, `f_and_g` and `f_and_g_prod`")
        if not (equation.has_matrix or equation.by_products):
            raise ValueError("sde must define at least one of `g`, `f_and_g`, `g_prod` and `f_and_g_prod`")
        return equation

    def evaluate(self, t: Tensor, y: Tensor, drift: bool = True, diffusion: bool = True) -> Pair:
        """The drift and the diffusion. One that is not asked for may be None."""
        if self.f_and_g is not None and ((drift and (diffusion or self.f is None)) or (diffusion and self.g is None)):
            return self.f_and_g(t, y)
        return self.f(t, y) if drift else None, self.g(t, y) if diffusion and self.g is not None else None

    def with_product(self, t: Tensor, y: Tensor, v: Tensor, drift: bool = True) -> Pair:
        """The drift, and the diffusion times `v`."""
        if self.f_and_g_prod is not None and (drift or self.g_prod is None):
            return self.f_and_g_prod(t, y, v)
        return self.evaluate(t, y, drift, False)[0], self.g_prod(t, y, v)

    def times(self, g: Tensor, v: Tensor) -> Tensor:
        return g * v if self.noise_type == "diagonal" else torch.bmm(g, v.unsqueeze(-1)).squeeze(-1)

    def use_matrix(self, channels: int | None) -> None:
        """For a solver that keeps the diffusion itself."""
        self.by_products = False
        if self.has_matrix:
            return

        def from_products(t: Tensor, y: Tensor) -> Pair:
            assert channels is not None
            diagonal = self.noise_type == "diagonal"
            units = y.new_ones(1, channels) if diagonal else torch.eye(channels, dtype=y.dtype, device=y.device)
            pairs = [products.with_product(t, y, unit.expand(len(y), channels)) for unit in units]
            return pairs[0][0], pairs[0][1] if diagonal else torch.stack([g for _, g in pairs], 2)

        products = Equation(
            None, self.noise_type, self.sde_type, f=self.f, g_prod=self.g_prod, f_and_g_prod=self.f_and_g_prod
        )
        self.f_and_g, self.has_matrix = from_products, True

    def checked(self, y: Tensor, drift: Any, diffusion: Any) -> Pair:
        shape = y.shape
        if drift is not None and drift.shape != shape:
            raise ValueError(f"the drift must have the shape {list(shape)}, not {list(drift.shape)}")
        if diffusion is not None:
            got, is_vector = diffusion.shape, self.by_products or self.noise_type == "diagonal"
            if (
                got[:2] != shape
                or len(got) != (2 if is_vector else 3)
                or (self.noise_type == "scalar" and got[2:] > (1,))
            ):
                last = "" if is_vector else ", 1" if self.noise_type == "scalar" else ", channels"
                raise ValueError(f"the diffusion must have the shape [{shape[0]}, {shape[1]}{last}], not {list(got)}")
        return drift, diffusion

    def with_kl(self) -> "Equation":
        """One more state integrates |u|^2 / 2, where g u = f - h. With diagonal noise it has an idle channel."""
        if self.f is None or self.g is None or self.h is None:
            raise AttributeError("logqp needs the drift, the diffusion and the prior drift")
        diagonal = self.noise_type == "diagonal"

        def widened(g: Tensor) -> Tensor:
            return torch.nn.functional.pad(g, (0, 1) if diagonal else (0, 0, 0, 1))

        def f_and_g(t: Tensor, both: Tensor) -> Pair:
            y = both[:, :-1]
            f, g = self.f(t, y), self.g(t, y)
            gap = f - self.h(t, y)
            if diagonal:
                # As in torchsde, a diffusion counts as at least 1e-7.
                u = gap / torch.where(g.abs() > 1e-7, g, 1e-7 * g.sign())
            else:
                u = self.times(g.pinverse(), gap)
            return torch.cat([f, 0.5 * (u * u).sum(1, keepdim=True)], 1), widened(g)

        return Equation(
            self.owner,
            self.noise_type,
            self.sde_type,
            f_and_g=f_and_g,
            g=lambda t, both: widened(self.g(t, both[:, :-1])),
        )


NOISE_TYPES = ("general", "diagonal", "scalar", "additive")
SDE_TYPES = ("ito", "stratonovich")
