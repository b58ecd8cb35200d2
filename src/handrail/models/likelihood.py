"""How unlikely a diffusion model finds a trajectory."""

import math

import torch
from torch import Tensor

from handrail.models.model import Model
from handrail.sampling.noise import Transition

EXACT, STRIDE = 8, 8
"""The cleanest steps dominate the bound, and each is evaluated. Of the others, one stands for `STRIDE`."""


def variational_bound(model: Model, clean: Tensor, generator: torch.Generator) -> Tensor:
    """An estimate of DDPM's bound on the negative log-likelihood of each sample, in bits for each free entry."""
    steps, total = model.config.steps, torch.zeros(len(clean), dtype=torch.float64)
    blocks = [range(t, t + 1) for t in range(min(EXACT, steps))]
    blocks += [range(t, min(t + STRIDE, steps)) for t in range(EXACT, steps, STRIDE)]
    for block in blocks:
        time = block[len(block) // 2]
        level = model.level(time)
        noisy = level.signal * clean + level.noise * torch.randn(clean.shape, generator=generator)
        estimate = model(torch.where(model.pinned, clean, noisy), torch.full((len(clean),), time)).clamp(-1, 1)
        error = (estimate - clean)[:, ~model.pinned].square().mean(1)
        for t in block:
            move = Transition(model.level(max(t, 1)), model.level(max(t, 1) - 1), eta=1.0)
            if t:
                total += move.clean_gain**2 * error / (2 * move.variance)
            else:  # the decoder is a Gaussian with the variance of the step before it
                total += error / (2 * move.variance) + math.log(2 * math.pi * move.variance) / 2
    return total / math.log(2)
