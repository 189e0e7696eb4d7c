"""Writes cases.safetensors: what torchsde's solvers give on fixed increments. solvers_test.cpp has the twin."""

import itertools
from pathlib import Path

import torch
import torchsde
from safetensors.torch import save_file

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
BATCH, STATE, STEPS, STEP = 4, 3, 8, 0.125
CHANNELS = {"general": 2, "diagonal": STATE, "scalar": 1, "additive": 2}
tensors = {"start": torch.randn(BATCH, STATE), "a": torch.randn(STATE, STATE), "b": torch.randn(STATE, 2 * STATE)}


class Equation:
    def __init__(self, noise, calculus):
        self.noise_type, self.sde_type = noise, calculus

    def f(self, t, x):
        return torch.tanh(x @ tensors["a"]) + 0.3 * t

    def h(self, t, x):
        return -0.5 * x

    def g(self, t, x):
        if self.noise_type in ("diagonal", "scalar"):
            values = (1 + t) * torch.sigmoid(x)
            return values if self.noise_type == "diagonal" else values[..., None]
        inputs = x if self.noise_type == "general" else tensors["start"]
        return torch.tanh(inputs @ tensors["b"] + t).view(BATCH, STATE, 2)


class Replay:
    levy_area_approximation = "foster"

    def __init__(self, noise):
        self.shape = (BATCH, CHANNELS[noise])
        self.w, self.h, self.area = (tensors[f"{part}.{noise}"] for part in ("w", "h", "area"))

    def __call__(self, start, end, return_U=False, return_A=False):
        step = round(float(start) / STEP)
        w = self.w[:, step]
        if return_U:
            return w, STEP * (self.h[:, step] + w / 2)
        return (w, self.area[:, step]) if return_A else w


for noise, channels in CHANNELS.items():
    tensors[f"w.{noise}"] = torch.randn(BATCH, STEPS, channels) * STEP**0.5
    tensors[f"h.{noise}"] = torch.randn(BATCH, STEPS, channels) * (STEP / 12) ** 0.5
    half = torch.randn(BATCH, STEPS, channels, channels) * STEP / 3
    tensors[f"area.{noise}"] = half - half.mT

METHODS = {
    "ito": ["euler", "milstein", "srk"],
    "stratonovich": ["midpoint", "heun", "euler_heun", "reversible_heun", "milstein", "log_ode"],
}
for calculus, methods in METHODS.items():
    for method, noise in itertools.product(methods, CHANNELS):
        if noise != "general" or method not in ("milstein", "srk"):
            times = torch.tensor([0, 0.5, 1.0])
            paths = torchsde.sdeint(Equation(noise, calculus), tensors["start"], times, Replay(noise), method, dt=STEP)
            tensors[f"{method}.{noise}.{calculus}"] = paths.detach().transpose(0, 1).contiguous()
for (method, calculus), noise in itertools.product({"euler": "ito", "midpoint": "stratonovich"}.items(), CHANNELS):
    if noise != "additive":
        motion = Replay(noise)
        if noise == "diagonal":
            motion.shape, motion.w = (BATCH, STATE + 1), torch.nn.functional.pad(motion.w, (0, 1))
        kl = torchsde.sdeint(Equation(noise, calculus), tensors["start"], times, motion, method, dt=STEP, logqp=True)[1]
        tensors[f"logqp.{method}.{noise}"] = kl.detach().T.contiguous()
save_file(tensors, Path(__file__).with_name("cases.safetensors"))
