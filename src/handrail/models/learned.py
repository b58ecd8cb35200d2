"""Dynamics learned from demonstrations, with a margin calibrated on episodes that training never saw."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from handrail import validate
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.models.data import Demonstrations, Windows
from handrail.models.model import Config, Model
from handrail.models.training import Recipe, train
from handrail.models.transition import TransitionMlp

HELD_OUT = 10
"""One episode in this many is kept for calibration."""
UNROLLED = 4
"""Training follows the network's own predictions for this many steps."""
CALIBRATION_WINDOWS = 4000
RECIPE = Recipe(steps=10_000, batch=128, rate=4e-3, save_every=2000)


class LearnedDynamics(Dynamics):
    """A network for one step. Its `uncertainty` is a split-conformal quantile of its errors, a step and a state."""

    def __init__(self, model: Model) -> None:
        config, record = model.config, model.config.training
        if config.network["type"] != "transition" or "errors" not in record:
            raise InputError("this model is not a calibrated dynamics model: make one with LearnedDynamics.fit")
        self.model, self.dt, self._errors = model, config.dt, torch.tensor(record["errors"], dtype=torch.float64)
        split = len(config.channels) - config.network["states"]
        self.actions, self.states = tuple(config.channels[:split]), tuple(config.channels[split:])
        self.notes = (
            f"The motion is a learned model's prediction. Its margin covered {record['coverage']:.0%} of held-out "
            "errors at each step, on motions like the demonstrations.",
        )

    @classmethod
    def load(cls, name: str | Path, **arguments: Any) -> Self:
        """The dynamics that `fit` stored in a folder."""
        return cls(Model.load(name), **arguments)

    @staticmethod
    def fit(
        data: Demonstrations,
        channels: list[str],
        dt: float,
        folder: str | Path,
        horizon: int = 32,
        coverage: float = 0.95,
        recipe: Recipe = RECIPE,
        resume: bool = False,
    ) -> "LearnedDynamics":
        """Train on `data`, whose columns are `channels`, calibrate for `horizon` steps, and store it in `folder`."""
        if not 0 < data.actions < data.rows.shape[1] == len(validate.names("channels", channels)):
            raise InputError(f"the data must have {len(channels)} channels, and say how many of them are actions")
        horizon, dt = validate.integer("horizon", horizon, 1), validate.number("dt", dt, 0, strict=True)
        if not 0 < validate.number("coverage", coverage) < 1:
            raise InputError(f"coverage must lie between 0 and 1, not {coverage}")
        if len(data.ends) < HELD_OUT:
            raise InputError(f"learning dynamics takes {HELD_OUT} episodes or more, and the data has {len(data.ends)}")
        held = torch.arange(len(data.ends)).numpy() % HELD_OUT == 0
        windows, unseen = Windows(data.episodes(~held), UNROLLED + 1), Windows(data.episodes(held), horizon + 1)
        count = min(CALIBRATION_WINDOWS, len(unseen.starts))
        if (rank := math.ceil((count + 1) * coverage)) > count:
            raise InputError(f"{count} held-out windows are too few for a coverage of {coverage}")
        network = {"type": "transition", "states": len(channels) - data.actions, "width": 160, "layers": 3}
        with torch.random.fork_rng([]):
            torch.manual_seed(recipe.seed)
            model = Model(Config(network, list(channels), *data.deviations(), 1, dt, clip=False))
        typical = model.normalizer.normalized(windows.draw(4096, torch.Generator().manual_seed(0)))
        change = model.network.get_buffer("change").copy_(typical.diff(dim=1).std((0, 1))[data.actions :] + 1e-4)

        def loss(model: Model, generator: torch.Generator) -> Tensor:
            rows = model.normalizer.normalized(windows.draw(recipe.batch, generator).to(model.pinned.device))
            actions, states = rows[:, :-1, : data.actions], rows[..., data.actions :]
            error = (_unroll(model, states[:, 0], actions) - states[:, 1:]) / change
            return (error.square() + 0.03**2).sqrt().mean()

        model = train(model, loss, recipe, folder, resume).cpu()
        model.config = replace(model.config, training={**model.config.training, "coverage": coverage, "errors": []})
        model.save(folder, half=True)  # the margin is calibrated for the weights as they are stored
        stored = LearnedDynamics.load(folder)
        rows = unseen.at(unseen.starts[torch.randperm(len(unseen.starts), generator=torch.Generator())[:count]])
        states = rows[..., data.actions :]
        errors = (stored.rollout(states[:, 0], rows[:, :-1, : data.actions]) - states[:, 1:]).abs()
        quantiles = errors.kthvalue(rank, 0).values.cummax(0).values
        model.config.training["errors"] = [[float(f"{x:.3g}") for x in row] for row in quantiles.tolist()]
        model.save(folder, half=True)
        return LearnedDynamics.load(folder)

    def rollout(self, state: Tensor, actions: Tensor) -> Tensor:
        scale, offset, inverse = self.model.normalizer.like(self.model.network.get_buffer("change"))
        split = len(self.actions)
        with torch.no_grad():
            start = ((state.to(scale) - offset[split:]) * inverse[split:]).expand(len(actions), -1)
            states = _unroll(self.model, start, (actions.to(scale) - offset[:split]) * inverse[:split])
        return (states * scale[split:] + offset[split:]).to(actions)

    def uncertainty(self, steps: int) -> Tensor:
        """Past the calibrated horizon it grows in proportion to the steps."""
        if not (known := len(self._errors)):
            raise InputError("this dynamics model's calibration was cut short: resume its training")
        further = torch.arange(known + 1, max(steps, known) + 1)[:, None] / known * self._errors[-1]
        return torch.cat([self._errors, further])[:steps]


def _unroll(model: Model, state: Tensor, actions: Tensor) -> Tensor:
    assert isinstance(model.network, TransitionMlp)
    return model.network.unroll(state, actions)
