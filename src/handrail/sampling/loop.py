"""The denoising loop, and what a method sees of each of its steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from handrail.sampling.noise import Level, Transition

T = TypeVar("T")


@dataclass
class Step:
    """One step of DDPM, DDIM or a flow. Tensors are (batch, time, column), in the model's units."""

    sample: Tensor
    """Before the step."""
    proposed: Tensor
    """After the unguided step, with its noise."""
    clean: Tensor
    """The clean estimate that the step was made from."""
    transition: Transition
    index: int
    """Counts down to 0."""
    count: int
    """The number of steps in all."""
    denoise: Callable[[Tensor], Tensor] | None = None
    """The clean estimate of another sample at this level, differentiable, if the host can call the network."""
    exploring: bool = False
    """Whether the batch is further candidates for one robot, after its first sample has failed."""

    def part(self, rows: slice) -> "Step":
        """The step of some members of the batch."""
        return replace(self, sample=self.sample[rows], proposed=self.proposed[rows], clean=self.clean[rows])

    def transposed(self) -> "Step":
        """The same step, with the last two axes of every tensor exchanged."""
        denoise = self.denoise
        again = None if denoise is None else lambda sample: denoise(sample.mT).mT
        return replace(self, sample=self.sample.mT, proposed=self.proposed.mT, clean=self.clean.mT, denoise=again)


Steer = Callable[[Step], Tensor]
"""Gives the sample to go on from, such as `lambda step: method.step(step, problem)`."""
Estimate = Callable[[float, Level, Tensor], Tensor]
"""The clean estimate of a sample, given the network's time and the noise level."""


@torch.no_grad()
def denoise(
    estimate: Estimate,
    schedule: Sequence[tuple[float, Transition]],
    sample: Tensor,
    pinned: Tensor | None = None,
    generator: torch.Generator | None = None,
    steer: Steer | None = None,
) -> Tensor:
    """Take `sample` through the `schedule` of times and transitions. Its `pinned` entries keep their values."""
    known, count = sample, len(schedule)

    def held(values: Tensor) -> Tensor:
        return values if pinned is None else torch.where(pinned, known, values)

    for done, (time, move) in enumerate(schedule, 1):
        again = same_autocast(partial(estimate, time, move.source), sample.device)
        clean = again(sample).to(sample.dtype)
        proposed = torch.add(move.clean_gain * clean, sample, alpha=move.sample_gain)
        if move.variance:
            noise = torch.randn(sample.shape, generator=generator, dtype=sample.dtype, device=sample.device)
            proposed.add_(noise, alpha=move.variance**0.5)
        proposed = held(proposed)
        steered = proposed if steer is None else steer(Step(sample, proposed, clean, move, count - done, count, again))
        sample = proposed if steered is proposed else held(steered)
    return sample


def same_autocast(function: Callable[..., T], device: torch.device) -> Callable[..., T]:
    """`function` under the autocast that is in force now."""
    if not (torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)):
        return function
    return torch.autocast(device.type, torch.get_autocast_dtype(device.type))(function)
