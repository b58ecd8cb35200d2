"""A guarded sampler round a plain denoiser or velocity function."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from handrail import validate
from handrail.errors import InputError, unknown
from handrail.hosts.deadline import same_autocast
from handrail.hosts.state import Guard
from handrail.hosts.units import Units
from handrail.methods.base import Step
from handrail.noise import CLEAN, PREDICTIONS, Level, Transition


class GuardedSampler:
    """`sampler(noise, *args, **kwargs)` denoises with `network(sample, time, *args, **kwargs)`.

    It returns the executed rows in physical units, (batch, row, column).

    Args:
        prediction: what the network returns: `sample`, `epsilon`, `v_prediction` or `flow`. A flow's `time` (batch,)
            runs from 1, noise, to 0, and it returns d(sample)/d(time). Otherwise `time` indexes `alphas_cumprod`.
        eta: 0 is DDIM, and 1 DDPM.
        clip_sample: clips each clean estimate to this size.
    """

    def __init__(
        self,
        network: Callable[..., Tensor],
        guard: Guard,
        units: Units,
        window: slice,
        pinned: Tensor | None,
        prediction: str | None = None,
        steps: int = 10,
        alphas_cumprod: Any = None,
        eta: float = 0.0,
        clip_sample: float | None = None,
    ) -> None:
        if prediction is None:
            raise InputError(f"give prediction=, to say what the function returns. Choices: {', '.join(PREDICTIONS)}")
        if prediction not in PREDICTIONS:
            raise unknown("prediction type", prediction, PREDICTIONS)
        self.network, self.guard, self.units, self.window, self.pinned = network, guard, units, window, pinned
        self.prediction, self.clip_sample = prediction, clip_sample
        self.times: list[float]
        if prediction == "flow":
            self.times = [1 - i / steps for i in range(validate.integer("steps", steps, 1, 100_000))]
            levels = [Level.flow(time) for time in self.times]
        else:
            if alphas_cumprod is None:
                raise InputError("give alphas_cumprod=, the noise schedule that the denoiser was trained on")
            alphas = validate.vector("alphas_cumprod", alphas_cumprod).tolist()
            if not all(high > low for high, low in pairwise([1.0, *alphas, 0.0])):
                raise InputError("alphas_cumprod must fall, from below 1 to above 0")
            validate.integer("steps", steps, 1, len(alphas))
            self.times = [round(len(alphas) * i / steps) - 1 for i in range(steps, 0, -1)]
            levels = [Level.diffusion(alphas[int(time)]) for time in self.times]
        if validate.number("eta", eta, 0) > (prediction != "flow"):
            raise InputError(f"eta is at most 1, and 0 for a flow, not {eta}")
        self.transitions = [Transition(*pair, eta) for pair in pairwise([*levels, CLEAN])]

    @torch.no_grad()
    def __call__(self, noise: Tensor, *args: Any, generator: torch.Generator | None = None, **kwargs: Any) -> Tensor:
        """`noise` is (batch, time, column). Its pinned entries, if any, hold their known values."""
        if not isinstance(noise, Tensor) or not noise.is_floating_point():
            raise InputError(f"the noise must be a tensor of real numbers, not {noise!r:.60}")
        start, draw = perf_counter(), partial(self._draw, noise, generator, args, kwargs)
        if self.guard.removed:
            return self.units.physical(draw())[:, self.window]
        known = torch.zeros_like(noise) if self.pinned is None else noise * self.pinned.to(noise.device)
        chunk = self.guard.begin(known, self.units, self.window, pinned=self.pinned)
        return chunk.actions(self.guard.run(chunk, draw, start))[:, self.window]

    def _draw(self, noise: Tensor, generator: torch.Generator | None, args: tuple, kwargs: dict) -> Tensor:
        def denoise(time: float, level: Level, sample: Tensor) -> Tensor:
            output = self.network(sample, torch.full((len(sample),), time, device=sample.device), *args, **kwargs)
            clean = level.clean(output, sample, self.prediction)
            return clean if self.clip_sample is None else clean.clamp(-self.clip_sample, self.clip_sample)

        sample, chunk, count = noise, self.guard.drawing, len(self.times)
        pinned = None if self.pinned is None else self.pinned.to(noise.device)
        for done, (time, move) in enumerate(zip(self.times, self.transitions, strict=True), 1):
            clean = denoise(time, move.source, sample).to(sample.dtype)
            proposed = torch.add(move.clean_gain * clean, sample, alpha=move.sample_gain)
            if move.variance:
                proposed += torch.empty_like(sample).normal_(0.0, move.variance**0.5, generator=generator)
            if chunk is not None:
                again = same_autocast(partial(denoise, time, move.source), sample.device)
                proposed = chunk.steer(Step(sample, proposed, clean, move, count - done, count, again))
            sample = proposed if pinned is None else torch.where(pinned, noise, proposed)
        return sample
