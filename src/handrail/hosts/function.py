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
from handrail.hosts.guard import Guard
from handrail.hosts.layout import SampleLayout
from handrail.hosts.tiling import at_once_or_in_turn, tiled
from handrail.sampling.loop import denoise
from handrail.sampling.noise import CLEAN, PREDICTIONS, Level, Transition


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
        layout: SampleLayout,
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
        self.network, self.guard, self.layout = network, guard, layout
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
        layout = self.layout
        if self.guard.removed:
            return layout.units.physical(layout.upright(draw()))[:, layout.window]
        known = torch.zeros_like(noise) if layout.pinned is None else noise
        chunk = self.guard.begin(known, layout)

        def more(copies: int) -> Tensor:
            first = noise.repeat(copies, 1, 1)
            new = torch.randn(first.shape, generator=generator, dtype=noise.dtype, device=noise.device)
            new = new if layout.pinned is None else torch.where(layout.pinned.to(noise.device), first, new)
            return self._draw(new, generator, *tiled((args, kwargs), 1, copies))

        redraw = partial(at_once_or_in_turn, more, at_once=len(noise) == 1)  # which arguments are batches is unknown
        return chunk.actions(self.guard.run(chunk, draw, start, redraw))

    def _draw(self, noise: Tensor, generator: torch.Generator | None, args: tuple, kwargs: dict) -> Tensor:
        def estimate(time: float, level: Level, sample: Tensor) -> Tensor:
            output = self.network(sample, torch.full((len(sample),), time, device=sample.device), *args, **kwargs)
            clean = level.clean(output, sample, self.prediction)
            return clean if self.clip_sample is None else clean.clamp(-self.clip_sample, self.clip_sample)

        chunk, schedule = self.guard.drawing, list(zip(self.times, self.transitions, strict=True))
        pinned = None if self.layout.pinned is None else self.layout.pinned.to(noise.device)
        return denoise(estimate, schedule, noise, pinned, generator, chunk.steer if chunk else None)
