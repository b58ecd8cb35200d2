"""Our own loop: DDPM, DDIM or a flow's Euler steps, on a `Model`."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from handrail import validate
from handrail.errors import InputError, unknown
from handrail.methods.base import Step
from handrail.models.model import Model
from handrail.noise import Transition

SAMPLERS = ("ddpm", "ddim")
Steer = Callable[[Step], Tensor]
"""Gives the sample to go on from, such as `lambda step: method.step(step, problem)`."""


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

    def noise() -> Tensor:
        return torch.randn(known.shape, generator=generator, dtype=known.dtype, device=known.device)

    def denoise(noisy: Tensor, time: int) -> Tensor:
        estimate = model(noisy, torch.full((len(noisy),), time, device=noisy.device))
        return torch.where(model.pinned, noisy, estimate.clamp(-1, 1) if model.config.clip else estimate)

    level = model.level(times[0])
    current = torch.where(model.pinned, known, level.signal * warm[0] + level.noise * noise() if warm else noise())
    with torch.no_grad():
        for done, (time, following) in enumerate(pairwise(times), 1):
            move = Transition(model.level(time), model.level(following), float(not flow and sampler != "ddim"))
            clean = denoise(current, time)
            proposed = torch.add(move.clean_gain * clean, current, alpha=move.sample_gain)
            if move.variance:
                proposed = proposed.add_(noise(), alpha=move.variance**0.5)
            if steer:
                proposed = torch.where(model.pinned, known, proposed)
                proposed = steer(Step(current, proposed, clean, move, count - done, count, partial(denoise, time=time)))
            current = torch.where(model.pinned, known, proposed)
    return current
