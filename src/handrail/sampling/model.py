"""Samples of a `Model`, by DDPM, DDIM or a flow's Euler steps."""

from itertools import pairwise

import torch
from torch import Tensor

from handrail import validate
from handrail.errors import InputError, unknown
from handrail.models.model import Model
from handrail.sampling.loop import Steer, denoise
from handrail.sampling.noise import Level, Transition

SAMPLERS = ("ddpm", "ddim")


def sample(
    model: Model,
    known: Tensor,
    generator: torch.Generator,
    steer: Steer | None = None,
    steps: int | None = None,
    sampler: str | None = None,
    warm: tuple[Tensor, float] | None = None,
) -> Tensor:
    """Draw samples (batch, horizon, channel), in the model's units.

    Args:
        known: the same shape; its values at the model's pinned entries are held.
        steps: how many of the model's steps to take, evenly spaced; by default all.
        sampler: `ddpm` or `ddim`. A diffusion model defaults to `ddpm`, and a flow takes Euler steps.
        warm: an earlier sample to start from, and the share of the schedule to run on it.
    """
    total, flow = model.config.steps, model.config.objective == "flow"
    if sampler not in (None, *SAMPLERS):
        raise unknown("sampler", sampler, SAMPLERS)
    if flow and sampler:
        raise InputError(f"a flow model takes Euler steps, not {sampler}")
    if warm:
        total = max(1, round(total * warm[1]))
    count = total if steps is None else min(validate.integer("steps", steps, 1, model.config.steps), total)
    times = [round(total * i / count) - 1 for i in range(count, -1, -1)]

    def estimate(time: float, _: Level, noisy: Tensor) -> Tensor:
        clean = model(noisy, torch.full((len(noisy),), time, device=noisy.device))
        return torch.where(model.pinned, noisy, clean.clamp(-1, 1) if model.config.clip else clean)

    eta, level = float(not flow and sampler != "ddim"), model.level(times[0])
    schedule = [(time, Transition(model.level(time), model.level(then), eta)) for time, then in pairwise(times)]
    noise = torch.randn(known.shape, generator=generator, dtype=known.dtype, device=known.device)
    start = torch.where(model.pinned, known, level.signal * warm[0] + level.noise * noise if warm else noise)
    return denoise(estimate, schedule, start, model.pinned, generator, steer)
