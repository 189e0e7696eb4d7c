"""SDEs in the styles that torchsde's users write. None of them knows of fusde."""

import math

import torch
from torch import Tensor, nn
from torch_peers import mlp

# A power of two, since torchsde adds up its steps in float32 and would otherwise end on a sliver.
STEPS = 64
STEPS_TO_AN_OUTPUT = 4


class Model(nn.Module):
    """An SDE on [0, 1], and how to solve it."""

    noise_type = "diagonal"
    sde_type = "ito"
    method = "euler"
    logqp = False
    fusable = True
    state: int

    @property
    def channels(self) -> int:
        """Of the Brownian motion. torchsde gives the KL an idle one."""
        return self.state + self.logqp

    def draw_inputs(self, batch: int) -> dict[str, Tensor]:
        """The start, as "y0", and whatever else has a gradient and is not a parameter."""
        return {"y0": torch.randn(batch, self.state)}


class MeanReverting(Model):
    """An Ornstein-Uhlenbeck process whose drift a network corrects."""

    state = 8

    def __init__(self) -> None:
        super().__init__()
        self.rate = nn.Parameter(torch.linspace(0.5, 2, self.state))
        self.level = nn.Parameter(torch.randn(self.state))
        self.log_scale = nn.Parameter(torch.full((self.state,), -1.0))
        self.correction = mlp([self.state, 32, 32, self.state])

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        return self.rate * (self.level - y) + 0.5 * self.correction(y)

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        return self.log_scale.exp().expand_as(y)


class Generator(Model):
    """A GAN's generator: both fields at once, from the time and the state."""

    noise_type, sde_type, method = "general", "stratonovich", "reversible_heun"
    state, channels = 12, 3

    def __init__(self) -> None:
        super().__init__()
        self.drift, self.diffusion = (
            nn.Sequential(nn.Linear(1 + self.state, 32), nn.SiLU(), nn.Linear(32, size), nn.Tanh())
            for size in (self.state, self.state * self.channels)
        )

    def f_and_g(self, t: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        features = torch.cat([t.expand(y.size(0), 1), y], dim=1)
        return self.drift(features), self.diffusion(features).view(y.size(0), self.state, self.channels)


class Latent(Model):
    """A posterior that reads an encoder's output at the next observation, and its KL from a prior."""

    logqp = True
    state, observations, features = 6, 11, 12

    def __init__(self) -> None:
        super().__init__()
        self.posterior = mlp([self.state + self.features, 48, self.state])
        self.prior = mlp([self.state, 48, self.state])
        self.scale = nn.Linear(self.state, self.state)
        self.register_buffer("observed_at", torch.linspace(0, 1, self.observations) ** 2)

    def draw_inputs(self, batch: int) -> dict[str, Tensor]:
        self.context = torch.randn(self.observations, batch, self.features)
        return super().draw_inputs(batch) | {"context": self.context}

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        upcoming = torch.searchsorted(self.observed_at, t, right=True).clamp(max=self.observations - 1)
        return self.posterior(torch.cat((y, self.context[upcoming]), dim=-1))

    def h(self, t: Tensor, y: Tensor) -> Tensor:
        return self.prior(y)

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        return 0.1 + torch.sigmoid(self.scale(y))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


class Residual(Model):
    """Pre-norm residual blocks, with the time added to the embedding."""

    state = 8

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(self.state, 32), nn.Linear(32, self.state)
        self.frequencies = nn.Parameter(3 * torch.randn(32))
        self.blocks = nn.ModuleList(Block(32) for _ in range(2))

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        x = self.embed(y) + torch.sin(t * self.frequencies)
        for block in self.blocks:
            x = block(x)
        return self.head(x)

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        return torch.full_like(y, 0.3)


class Pendulums(Model):
    """Two damped pendulums on a spring, one of them driven, written coordinate by coordinate."""

    sde_type, method = "stratonovich", "heun"
    state = 4

    def __init__(self) -> None:
        super().__init__()
        self.gravity = nn.Parameter(torch.tensor(4.0))
        self.spring = nn.Parameter(torch.tensor(1.5))
        self.friction = nn.Parameter(torch.tensor(0.3))
        self.kick = nn.Parameter(torch.tensor(0.4))

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        left, right, left_speed, right_speed = y.unbind(-1)
        pull = self.spring * (right - left)
        left_force = pull - self.gravity * torch.sin(left) - self.friction * left_speed + torch.cos(5 * t)
        right_force = -pull - self.gravity * torch.sin(right) - self.friction * right_speed
        return torch.stack([left_speed, right_speed, left_force, right_force], dim=-1)

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        left, right, _, _ = y.unbind(-1)
        zero = torch.zeros_like(left)
        return torch.stack([zero, zero, self.kick * torch.cos(left), self.kick * torch.cos(right)], dim=-1)


class Volatility(Model):
    """Heston's log price and variance, with a learnt leverage function."""

    noise_type = "general"
    state, channels = 2, 2

    def __init__(self) -> None:
        super().__init__()
        self.kappa = nn.Parameter(torch.tensor(3.0))
        self.theta = nn.Parameter(torch.tensor(0.09))
        self.xi = nn.Parameter(torch.tensor(0.3))
        self.raw_rho = nn.Parameter(torch.tensor(-0.8))
        self.leverage = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1), nn.Softplus())

    def draw_inputs(self, batch: int) -> dict[str, Tensor]:
        return {"y0": torch.tensor([0.0, 0.06]).repeat(batch, 1)}

    def f_and_g(self, t: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        price, variance = y[:, :1], y[:, 1:].clamp(min=1e-4)
        root, rho = variance.sqrt(), torch.tanh(self.raw_rho)
        sigma = self.leverage(price) * root
        drift = torch.cat([0.02 - 0.5 * sigma**2, self.kappa * (self.theta - variance)], dim=1)
        price_row = torch.cat([sigma, torch.zeros_like(sigma)], dim=1)
        variance_row = self.xi * root * torch.stack([rho, torch.sqrt(1 - rho**2)])
        return drift, torch.stack([price_row, variance_row], dim=1)


class Gated(Model):
    """A gated recurrent unit in continuous time."""

    sde_type, method = "stratonovich", "midpoint"
    state = 16

    def __init__(self) -> None:
        super().__init__()
        self.gates, self.candidate = nn.Linear(self.state, 2 * self.state), nn.Linear(self.state, self.state)
        self.scale = nn.Parameter(torch.full((self.state,), 0.5))

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        reset, update = self.gates(y).sigmoid().chunk(2, dim=-1)
        return (1 - update) * (self.candidate(reset * y).tanh() - y)

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        return self.scale * torch.sigmoid(y)


class Dosing(Model):
    """Compartments under an infusion whose schedule is plain Python, on the time's value."""

    method = "milstein"
    state = 6

    def __init__(self) -> None:
        super().__init__()
        self.exchange = nn.Sequential(nn.Linear(self.state, 32), nn.Tanh(), nn.Linear(32, self.state))
        self.uptake = nn.Parameter(torch.rand(self.state))
        self.spread = nn.Parameter(torch.full((self.state,), 0.2))

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        now = float(t)
        dose = 2.0 if now < 0.3 else 2.0 * math.exp(-6 * (now - 0.3))
        return self.exchange(y) - y + dose * self.uptake

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        return self.spread * y


class Convolution(Model):
    """A field on a line of cells. Convolutions are not fused."""

    fusable = False
    state = 12

    def __init__(self) -> None:
        super().__init__()
        self.stencil = nn.Conv1d(1, 2, 3, padding=1)

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        return torch.tanh(self.stencil(y.unsqueeze(1))).sum(1) - y

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        return 0.3 * torch.cos(y)


MODELS: list[type[Model]] = Model.__subclasses__()
