"""The models of users_models.py written by hand in JAX, each as one jitted scan with its gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import users_models as models
from jax import Array
from users_models import STEPS, STEPS_TO_AN_OUTPUT

DT = 1 / STEPS

Inputs = dict[str, Array]  # Under PyTorch's names, with each dense layer's weight transposed.
Pair = tuple[Array, Array]  # A drift and a diffusion.
Fields = Callable[[Array, Array], Pair]


def dense(p: Inputs, name: str, x: Array) -> Array:
    return x @ p[f"{name}.weight"] + p[f"{name}.bias"]


def mlp(p: Inputs, name: str, activation: Callable[[Array], Array], x: Array, layers: int = 2) -> Array:
    for index in range(layers):
        x = dense(p, f"{name}.{2 * index}", activation(x) if index else x)
    return x


def mean_reverting(p: Inputs, t: Array, y: Array) -> Pair:
    correction = mlp(p, "correction", jax.nn.softplus, y, layers=3)
    return p["rate"] * (p["level"] - y) + 0.5 * correction, jnp.exp(p["log_scale"])


def generator(p: Inputs, t: Array, y: Array) -> Pair:
    features = jnp.hstack([jnp.full((len(y), 1), t), y])
    drift, diffusion = (jnp.tanh(mlp(p, name, jax.nn.silu, features)) for name in ("drift", "diffusion"))
    return drift, diffusion.reshape(*y.shape, -1)


def latent(p: Inputs, t: Array, y: Array) -> Pair:
    """The last coordinate adds up the KL."""
    y, count = y[:, :-1], models.Latent.observations
    upcoming = jnp.minimum(jnp.sum(jnp.linspace(0, 1, count) ** 2 <= t), count - 1)
    drift = mlp(p, "posterior", jax.nn.softplus, jnp.hstack([y, p["context"][upcoming]]))
    scale = 0.1 + jax.nn.sigmoid(dense(p, "scale", y))
    kl = 0.5 * jnp.sum(((drift - mlp(p, "prior", jax.nn.softplus, y)) / scale) ** 2, axis=1, keepdims=True)
    return jnp.hstack([drift, kl]), jnp.hstack([scale, jnp.zeros_like(kl)])


def residual(p: Inputs, t: Array, y: Array) -> Pair:
    x = dense(p, "embed", y) + jnp.sin(t * p["frequencies"])
    for block in ("blocks.0", "blocks.1"):
        normal = jax.nn.standardize(x, epsilon=1e-5) * p[f"{block}.norm.weight"] + p[f"{block}.norm.bias"]
        x += dense(p, f"{block}.down", jax.nn.gelu(dense(p, f"{block}.up", normal), approximate=False))
    return dense(p, "head", x), jnp.asarray(0.3)


def pendulums(p: Inputs, t: Array, y: Array) -> Pair:
    angles, speeds = y[:, :2], y[:, 2:]
    forces = p["spring"] * (angles[:, ::-1] - angles) - p["gravity"] * jnp.sin(angles) - p["friction"] * speeds
    forces += jnp.array([1.0, 0.0]) * jnp.cos(5 * t)
    return jnp.hstack([speeds, forces]), jnp.hstack([jnp.zeros_like(angles), p["kick"] * jnp.cos(angles)])


def volatility(p: Inputs, t: Array, y: Array) -> Pair:
    price, variance = y[:, :1], jnp.maximum(y[:, 1:], 1e-4)
    root, rho = jnp.sqrt(variance), jnp.tanh(p["raw_rho"])
    sigma = jax.nn.softplus(mlp(p, "leverage", jnp.tanh, price)) * root
    drift = jnp.hstack([0.02 - 0.5 * sigma**2, p["kappa"] * (p["theta"] - variance)])
    rows = sigma * jnp.array([1.0, 0.0]), p["xi"] * root * jnp.stack([rho, jnp.sqrt(1 - rho**2)])
    return drift, jnp.stack(rows, axis=1)


def gated(p: Inputs, t: Array, y: Array) -> Pair:
    reset, update = jnp.split(jax.nn.sigmoid(dense(p, "gates", y)), 2, axis=1)
    return (1 - update) * (jnp.tanh(dense(p, "candidate", reset * y)) - y), p["scale"] * jax.nn.sigmoid(y)


def dosing(p: Inputs, t: Array, y: Array) -> Pair:
    dose = 2 * jnp.exp(-6 * jnp.maximum(t - 0.3, 0))
    return mlp(p, "exchange", jnp.tanh, y) - y + dose * p["uptake"], p["spread"] * y


def convolution(p: Inputs, t: Array, y: Array) -> Pair:
    padded = jnp.pad(y, ((0, 0), (1, 1)))[:, None]
    taps = sum(p["stencil.weight"][:, :, tap] * padded[..., tap : tap + y.shape[1]] for tap in range(3))
    return jnp.tanh(taps + p["stencil.bias"][:, None]).sum(1) - y, 0.3 * jnp.cos(y)


TWINS = {
    models.MeanReverting: mean_reverting,
    models.Generator: generator,
    models.Latent: latent,
    models.Residual: residual,
    models.Pendulums: pendulums,
    models.Volatility: volatility,
    models.Gated: gated,
    models.Dosing: dosing,
    models.Convolution: convolution,
}


def change(pair: Pair, dw: Array) -> Array:
    drift, diffusion = pair
    return drift * DT + (jnp.sum(diffusion * dw[:, None], axis=2) if diffusion.ndim == 3 else diffusion * dw)


def euler(fields: Fields, t: Array, y: Array, dw: Array) -> Array:
    return y + change(fields(t, y), dw)


def milstein(fields: Fields, t: Array, y: Array, dw: Array) -> Array:
    """For diagonal noise, in Ito's sense."""
    pair = fields(t, y)
    _, correction = jax.jvp(lambda x: fields(t, x)[1], (y,), (pair[1] * (dw**2 - DT) / 2,))
    return y + change(pair, dw) + correction


def midpoint(fields: Fields, t: Array, y: Array, dw: Array) -> Array:
    return y + change(fields(t + DT / 2, y + change(fields(t, y), dw) / 2), dw)


def heun(fields: Fields, t: Array, y: Array, dw: Array) -> Array:
    first = change(fields(t, y), dw)
    return y + (first + change(fields(t + DT, y + first), dw)) / 2


def reversible_heun(fields: Fields, t: Array, carry: tuple[Array, Array, Pair], dw: Array) -> tuple[Array, Array, Pair]:
    y, probe, pair = carry
    first = change(pair, dw)
    probe = 2 * y - probe + first
    pair = fields(t + DT, probe)
    return y + (first + change(pair, dw)) / 2, probe, pair


SOLVERS: dict[str, Callable[..., Any]] = {
    solver.__name__: solver for solver in (euler, milstein, midpoint, heun, reversible_heun)
}


def increments(seed: int | Array, batch: int, channels: int) -> Array:
    return DT**0.5 * jax.random.normal(jax.random.key(seed), (STEPS, batch, channels))


def with_gradient(model: models.Model) -> Callable[[Inputs, int], tuple[Inputs, list[Array]]]:
    """A function of the inputs and a seed for `increments`. It gives the gradient, and then what `sdeint` returns."""
    reversible = model.method == "reversible_heun"

    def loss(p: Inputs, seed: Array) -> tuple[Array, list[Array]]:
        fields = partial(TWINS[type(model)], p)

        def step(carry: Any, now: tuple[Array, Array]) -> tuple[Any, Array]:
            carry = SOLVERS[model.method](fields, now[0], carry, now[1])
            return carry, carry[0] if reversible else carry

        times, y0 = DT * jnp.arange(STEPS), jnp.pad(p["y0"], ((0, 0), (0, int(model.logqp))))
        start = (y0, y0, fields(times[0], y0)) if reversible else y0
        _, states = jax.lax.scan(step, start, (times, increments(seed, len(y0), model.channels)))
        ys = jnp.vstack([y0[None], states[STEPS_TO_AN_OUTPUT - 1 :: STEPS_TO_AN_OUTPUT]])
        outputs = [ys[..., :-1], jnp.diff(ys[..., -1], axis=0)] if model.logqp else [ys]
        return sum(jnp.mean(output**2) for output in outputs), outputs

    return jax.jit(jax.grad(loss, has_aux=True))
