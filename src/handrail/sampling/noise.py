"""Noise levels, and the conversions between noise, velocity and the clean estimate.

Every sampler here moves along `x = signal * clean + noise * epsilon`. Diffusion has signal² + noise² = 1.
A flow has signal = 1 - t and noise = t, with t running from 1 to 0.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from handrail import validate
from handrail.errors import InputError, unknown

PREDICTIONS = ("sample", "epsilon", "v_prediction", "flow")


@dataclass(frozen=True)
class Level:
    """How much signal and noise a sample holds."""

    signal: float
    noise: float

    @classmethod
    def diffusion(cls, alpha_cumprod: float) -> "Level":
        """The level of a diffusion step with the given cumulative product of alphas."""
        return cls(math.sqrt(alpha_cumprod), math.sqrt(1.0 - alpha_cumprod))

    @classmethod
    def flow(cls, time: float) -> "Level":
        """The level of a flow at `time`: 1 is noise and 0 is clean."""
        return cls(1.0 - time, time)

    def clean(self, output: Tensor, sample: Tensor, prediction: str) -> Tensor:
        """The clean estimate that a network's output stands for. A flow's output is d(sample)/dt."""
        match prediction:
            case "sample":
                return output
            case "epsilon":
                return (sample - self.noise * output) / self.signal
            case "v_prediction":
                return self.signal * sample - self.noise * output
            case "flow":
                return sample - self.noise * output
        raise unknown("prediction type", prediction, PREDICTIONS)


CLEAN = Level(1.0, 0.0)


@dataclass(frozen=True)
class Transition:
    """One step, `next = clean_gain * clean + sample_gain * sample + sqrt(variance) * z`.

    `eta` = 1 is DDPM. `eta` = 0 is DDIM and, between flow levels, the Euler step.
    """

    source: Level
    target: Level
    eta: float = 0.0

    @property
    def variance(self) -> float:
        """The variance of the noise that the step adds."""
        if self.eta == 0.0:
            return 0.0
        kept = self.source.signal * self.target.noise / (self.target.signal * self.source.noise)
        return (self.eta * self.target.noise) ** 2 * (1.0 - kept**2)

    @property
    def sample_gain(self) -> float:
        """How far the next sample moves when this one moves by 1, the clean estimate held."""
        return math.sqrt(max(self.target.noise**2 - self.variance, 0.0)) / self.source.noise

    @property
    def clean_gain(self) -> float:
        """How far the next sample moves when the clean estimate moves by 1."""
        return self.target.signal - self.source.signal * self.sample_gain


def diffusion_levels(alphas_cumprod: Any) -> list[Level]:
    """The level of each step of a user's noise schedule, the cleanest first."""
    if alphas_cumprod is None:
        raise InputError("give alphas_cumprod=, the noise schedule that the denoiser was trained on")
    alphas = validate.vector("alphas_cumprod", alphas_cumprod).tolist()
    if not all(high > low for high, low in pairwise([1.0, *alphas, 0.0])):
        raise InputError("alphas_cumprod must fall, from below 1 to above 0")
    return [Level.diffusion(alpha) for alpha in alphas]


def cosine_schedule(steps: int) -> Tensor:
    """The cumulative products of alphas of Nichol and Dhariwal's cosine schedule, in float64."""
    grid = torch.linspace(0, 1, steps + 1, dtype=torch.float64)
    level = torch.cos((grid + 0.008) / 1.008 * math.pi / 2) ** 2
    return torch.cumprod((level[1:] / level[:-1]).clamp(min=0.001), 0)
