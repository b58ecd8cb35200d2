"""A small Diffusion Policy for a point: from its last set points, it denoises the next steps."""

from argparse import Namespace
from collections.abc import Sequence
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
FREQUENCIES = (1.0, 2.0, 4.0, 8.0, 16.0)
"""The network reads the sines and cosines of the set point at these, in radians over half the data's range."""
RETURN = 8
"""In training the set point is displaced, and the actions return to the demonstration within so many rows."""
SCALE = 2.0
"""The model's unit is this many times the root mean square step."""
PAST = 3
"""Its heading is the way that the set point has come in so many rows. That keeps it to one mode."""
SLOWED = 0.4
"""In training, this share of the headings are shortened at random, as they are when a robot is held back."""


def features(places: Tensor, headings: Tensor, config: Config) -> Tensor:
    """What the network is told of `places` and `headings`, each (batch, axis)."""
    low, high = places.new_tensor(config.training["places"])
    own = (places - (low + high) / 2) / ((high - low).max() / 2)
    angles = (own[..., None] * places.new_tensor(FREQUENCIES)).flatten(1)
    return torch.cat([2 * own, angles.sin(), angles.cos(), headings * (2 / PAST / max(config.high))], 1)


def train_policy(
    episodes: Sequence[Array],
    task: str,
    channels: Sequence[str],
    horizon: int,
    dt: float,
    jitter: float,
    options: Namespace,
) -> None:
    """Train on `episodes` of set points (row, axis), given the options of `handrail train`.

    Args:
        jitter: the typical size of the displacement.
    """
    held = [np.pad(own, ((PAST, horizon), (0, 0)), "edge").astype(np.float32) for own in episodes]
    data = Demonstrations(np.vstack(held), np.cumsum([len(own) for own in held]), 0)
    windows, limits = Windows(data, PAST + horizon + 1), [data.rows.min(0).tolist(), data.rows.max(0).tolist()]
    extent = [SCALE * float(np.sqrt(np.square(np.vstack([np.diff(own, axis=0) for own in episodes])).mean()))] * len(
        channels
    )
    network = {"type": "mlp", "horizon": horizon, "width": 256, "blocks": 3, "embed": 128}
    network["condition"] = len(channels) * (2 + 2 * len(FREQUENCIES))
    config = Config(network, list(channels), [-own for own in extent], extent, horizon, dt, steps=100, task=task)
    config.clip, config.training = False, {"places": limits}
    recipe = Recipe(options.steps or 20_000, options.batch or 192, ema=0.998, seed=options.seed)
    ahead = 3.0 + torch.arange(horizon)[:, None]
    fading = (1 - torch.arange(horizon + 1) / RETURN).clamp(min=0)[:, None]

    def loss(model: Model, generator: torch.Generator) -> Tensor:
        rows, (chance, share, size) = (
            windows.draw(recipe.batch, generator),
            torch.rand((3, recipe.batch, 1), generator=generator),
        )
        shift, error = jitter * torch.randn((2, *rows[:, 0].shape), generator=generator)
        headings = (rows[:, PAST] - rows[:, 0] + error / 2) * torch.where(chance < SLOWED, share, 1)
        rows = rows[:, PAST:] + fading * (2.5 * size * shift)[:, None]
        clean, noisy, time = noised(model, rows.diff(dim=1), generator)
        error = model.network(noisy, time, features(rows[:, 0], headings, config).to(clean.device)) - clean
        return error.square().mean() + (error.cumsum(1).square() / ahead).mean()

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
            model.network,
            scene,
            config.channels,
            method or "none",
            prediction="sample",
            alphas_cumprod=cosine_schedule(config.steps),
            steps=STEPS,
            eta=1.0,
            normalizer=model.normalizer,
            window=slice(0, rows),
            actions="delta",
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
        place, heading = torch.tensor(np.array([[set_point], [set_point - self._sent[0]]]), dtype=torch.float32)
        seen = features(place, heading, self.model.config)
        noise = torch.randn((1, *self.model.pinned.shape), generator=self.generator)
        chunk = set_point + self.sampler(noise, seen, generator=self.generator)[0].double().numpy().cumsum(0)
        self._sent += [*chunk]
        return chunk
