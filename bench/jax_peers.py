"""The three operations in JAX, each one jitted function: through Diffrax, and as a plain scan."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from workload import Workload

Mlp = list[tuple[Array, Array]]
Side = list[Mlp]  # initial, drift, diffusion, readout


def random_side(networks: list[list[int]]) -> Side:
    keys = (jax.random.key(seed) for seed in itertools.count())

    def layer(inputs: int, outputs: int) -> tuple[Array, Array]:
        numbers = jax.random.uniform(next(keys), (inputs + 1, outputs), minval=-1) * inputs**-0.5
        return numbers[1:], numbers[0]

    return [[layer(*pair) for pair in itertools.pairwise(sizes)] for sizes in networks]


def apply(network: Mlp, values: Array) -> Array:
    for index, (weight, bias) in enumerate(network):
        values = (jax.nn.softplus(values) if index else values) @ weight + bias
    return values


def solve(peer: str, side: Side, inputs: Array, increments: Array, labels: Array, save: str) -> Array:
    """`save` is "all" for the readout at every point, "last", or "last, twice" to allow second derivatives."""
    initial, drift, diffusion, readout = side
    start = apply(initial, jnp.hstack([inputs, labels]))
    steps = len(increments)

    def change(time: Array, state: Array, increment: Array) -> Array:
        features = jnp.hstack([jnp.broadcast_to(time, (len(state), 1)), state, labels])
        columns = jnp.tanh(apply(diffusion, features)).reshape(*state.shape, -1)
        return jnp.tanh(apply(drift, features)) + jnp.sum(columns * increment[:, None, :], axis=2)

    if peer == "diffrax":
        import diffrax

        # With unit steps and noise drawn beforehand, the SDE is an ODE on each step: Diffrax's cheapest form of it.
        def field(time: Array, state: Array, _: Any) -> Array:
            return change(time, state, increments[jnp.floor(time).astype(int)])

        every = save == "all"
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Midpoint(),
            t0=0.0,
            t1=float(steps),
            dt0=1.0,
            y0=start,
            saveat=diffrax.SaveAt(t0=every, steps=every, t1=not every, fn=lambda _t, state, _: apply(readout, state)),
            adjoint=diffrax.DirectAdjoint() if "twice" in save else diffrax.RecursiveCheckpointAdjoint(steps),
            max_steps=steps,
            throw=False,
        )
        return solution.ys if every else solution.ys[-1]

    def step(state: Array, now: tuple[Array, Array]) -> tuple[Array, Array | None]:
        time, increment = now
        state += change(time + 0.5, state + change(time, state, increment) / 2, increment)
        return state, apply(readout, state) if save == "all" else None

    end, points = jax.lax.scan(step, start, (jnp.arange(float(steps)), increments), unroll=4)
    return jnp.vstack([apply(readout, start)[None], points]) if save == "all" else apply(readout, end)


def prepare(peer: str, name: str, workload: Workload, device: str) -> Callable[[], object]:
    jax.config.update("jax_platforms", device)
    batch = workload.batch
    labels = (jnp.arange(batch)[:, None] % max(1, workload.labels) == jnp.arange(workload.labels)).astype(jnp.float32)
    shapes = [(batch, workload.initial_noise), (workload.points - 1, batch, workload.noise)]
    shapes.append((workload.points, batch, workload.channels))
    draws = [jax.random.normal(jax.random.key(seed), shape) for seed, shape in enumerate(shapes)]
    draws.append(jax.random.uniform(jax.random.key(3), (batch, 1)))

    def sample(generator: Side, _: Side, draws: list[Array]) -> Array:
        return solve(peer, generator, draws[0], draws[1], labels, "all")

    def score(critic: Side, paths: Array, save: str = "last") -> Array:
        repeated = jnp.vstack([labels] * (paths.shape[1] // batch))
        return solve(peer, critic, paths[0], paths[1:] - paths[:-1], repeated, save)

    def generator_loss(generator: Side, critic: Side, draws: list[Array]) -> Array:
        return score(critic, sample(generator, critic, draws)).mean()

    def critic_loss(generator: Side, critic: Side, draws: list[Array]) -> Array:
        fake, (real, mix) = sample(generator, critic, draws), draws[2:]
        slope = jax.grad(lambda paths: score(critic, paths, "last, twice").sum())(fake + mix * (real - fake))
        real_scores, fake_scores = jnp.split(score(critic, jnp.hstack([real, fake])), 2)
        return jnp.mean(fake_scores - real_scores) + 10 * jnp.mean((jnp.sqrt(jnp.sum(slope**2, axis=(0, 2))) - 1) ** 2)

    functions = {"sample": sample, "generator_step": jax.grad(generator_loss), "critic_step": jax.grad(critic_loss, 1)}
    compiled = jax.jit(functions[name])
    arguments = random_side(workload.networks(critic=False)), random_side(workload.networks(critic=True)), draws
    return lambda: jax.block_until_ready(compiled(*arguments))
