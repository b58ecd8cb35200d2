"""A small Diffusion Policy for a point: from its last set points, it denoises the next ones."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail.arrays import Array
from handrail.hosts.attach import guard
from handrail.methods.base import Method
from handrail.models.data import Demonstrations, Windows
from handrail.models.model import Config, Model
from handrail.models.training import Recipe, noised, train
from handrail.sampling.noise import cosine_schedule
from handrail.scene import Scene

STEPS = 10
"""The denoising steps for a chunk."""
RETURN = 8
"""From a set point that lies beside the demonstrations, the actions return to one within so many rows."""
CELLS, ROWS_PER_KNOT = 32, 3
"""The network's learned grid has so many cells a side, and its spline a knot for so many rows."""
PAST = 3
"""Its heading is the way that the set point has come in so many rows. That keeps it to one mode."""
PRECISION = 0.02
"""Above this error, in the model's units, the loss grows like the error itself, so that small ones still count."""
SLOWED = 0.4
"""In training, this share of the headings are shortened at random, as they are when a robot is held back."""


def estimate(model: Model, sample: Tensor, time: Tensor, recent: Tensor) -> Tensor:
    """The clean estimate of a `sample` (batch, row, axis), whose row 0 is the last set point.

    `recent` (batch, 2, axis) holds the set point `PAST` rows earlier, and the last. All are in the model's units.
    """
    place, heading = recent[:, 1:], (recent[:, 1] - recent[:, 0]) / model.config.training["step"]
    rows = model.network(torch.cat([place, sample[:, 1:]], 1), time, torch.cat([place[:, 0], heading / PAST / 2], 1))
    return rows + _fading(sample) * (place - rows[..., :1, :])


def _fading(rows: Tensor) -> Tensor:
    return (1 - torch.arange(rows.shape[1], device=rows.device) / RETURN).clamp(min=0)[:, None]


def train_policy(
    episodes: Sequence[Array],
    task: str,
    channels: Sequence[str],
    horizon: int,
    dt: float,
    jitter: float,
    steps: int,
    options: Namespace,
) -> None:
    """Train on `episodes` of set points (row, axis), given the options of `handrail train`.

    Args:
        jitter: the typical size of the displacement.
        steps: of the optimiser, unless the options say.
    """
    held = [np.pad(own, ((PAST, horizon), (0, 0)), "edge").astype(np.float32) for own in episodes]
    data = Demonstrations(np.vstack(held), np.cumsum([len(own) for own in held]), 0)
    middle, half = (data.rows.max(0) + data.rows.min(0)) / 2, float(np.ptp(data.rows, axis=0).max()) / 2 + 2 * jitter
    network = {"type": "atlas", "horizon": horizon + 1, "place": 0, "cells": [CELLS] * 2, "width": 64, "stages": 3}
    network |= {"condition": 2 * len(channels), "rows_per_knot": ROWS_PER_KNOT}
    limits = (middle - half).tolist(), (middle + half).tolist()
    config = Config(network, list(channels), *limits, horizon + 1, dt, steps=100, task=task)
    moves = np.vstack([np.diff(own, axis=0) for own in episodes])
    config.training = {"step": float(np.sqrt(np.square(moves).mean())) / half}
    recipe = Recipe(options.steps or steps, options.batch or 96, 3e-3, seed=options.seed)
    windows = Windows(data, PAST + horizon + 1)

    def loss(model: Model, generator: torch.Generator) -> Tensor:
        rows = windows.draw(recipe.batch, generator)
        chance, share, size = torch.rand((3, recipe.batch, 1), generator=generator)
        shift, error = jitter * torch.randn((2, *rows[:, 0].shape), generator=generator)
        headings = (rows[:, PAST] - rows[:, 0] + error / 2) * torch.where(chance < SLOWED, share, 1)
        rows = rows[:, PAST:] + _fading(rows[:, PAST:]) * (2.5 * size * shift)[:, None]
        clean, noisy, time = noised(model, rows, generator)
        recent = model.normalizer.normalized(torch.stack([rows[:, 0] - headings, rows[:, 0]], 1)).to(clean.device)
        error = estimate(model, noisy, time, recent) - clean
        squares = error.square().mean((-2, -1)) + horizon * error.diff(dim=-2).square().mean((-2, -1))
        return (squares + PRECISION**2).sqrt().mean()

    torch.manual_seed(options.seed)
    train(Model(config), loss, recipe, options.out, options.resume)


class SetPointPolicy:
    """The policy behind a guard. It gives absolute set points.

    Args:
        method: None runs it unguarded.
        rows: how many rows of each chunk are executed. The others are a look-ahead.
        settings: further options of `handrail.guard`.
    """

    def __init__(
        self, model: Model, scene: Scene, method: str | Method | None, rows: int, seed: int, **settings: Any
    ) -> None:
        config, self.model, self.generator = model.config, model, torch.Generator().manual_seed(seed)
        self.sampler = guard(
            partial(estimate, model),
            scene,
            config.channels,
            method or "none",
            prediction="sample",
            alphas_cumprod=cosine_schedule(config.steps),
            steps=STEPS,
            eta=1.0,
            normalizer=model.normalizer,
            window=slice(1, 1 + rows),
            dt=config.dt,
            **settings,
        )
        self.guard, self._sent = self.sampler.guard, list[Array]()
        if method is None:
            self.guard.remove()

    @torch.inference_mode()
    def __call__(self, set_point: Array, measured: Array) -> Array:
        """The next set points (row, axis)."""
        self.guard.current, self.guard.measured = set_point, measured
        self._sent = (self._sent or [set_point] * (PAST + 1))[-PAST - 1 :]
        recent = self.model.normalizer.normalized(torch.tensor(np.array([[self._sent[0], set_point]])).float())
        noise = torch.randn((1, *self.model.pinned.shape), generator=self.generator)
        chunk = self.sampler(noise, recent, generator=self.generator)[0].double().numpy()
        self._sent += [*chunk]
        return chunk
