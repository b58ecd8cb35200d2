"""What `handrail train` makes for a robot: a planner, a value model in `value/`, and dynamics in `dynamics/`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from handrail.errors import InputError
from handrail.models.checkpoint import STATE
from handrail.models.data import Demonstrations, Windows
from handrail.models.learned import HELD_OUT, RECIPE, LearnedDynamics
from handrail.models.model import Config, Model
from handrail.models.training import Loss, Recipe, denoising_loss, noised, train
from handrail.tasks.locomotion.robots import DT, ROBOTS, Legs

HORIZON = 24
DISCOUNT = 0.99
GUIDANCE = 1.0
"""The scale of the guidance, for values with a deviation of 1."""
DOOMED = 64
"""The planner does not imitate this many steps before a fall, nor an episode that is no longer."""
STEPS, BATCH = 16_000, 256


def train_all(data: Demonstrations, task: str, folder: Path, recipe: Recipe, objective: str, resume: bool) -> None:
    """Train the three models in turn. The value model takes a quarter of the planner's steps, the dynamics most."""
    legs = ROBOTS[task]
    if (data.actions, data.rows.shape[1]) != (len(legs.actions), len(legs.channels)):
        raise InputError(
            f"the data has {data.actions} actions in {data.rows.shape[1]} channels, "
            f"and {task} has {len(legs.actions)} in {len(legs.channels)}"
        )
    if data.rewards is None or data.failed is None:
        raise InputError("the data has no rewards, and the value model needs them")
    if not np.isfinite(data.rewards).all():
        raise InputError("the data's rewards hold NaN or infinity")
    if len(data.ends) < HELD_OUT:
        raise InputError(f"training takes {HELD_OUT} episodes or more, and the data has {len(data.ends)}")
    if not (long := data.lengths > DOOMED + HORIZON * data.failed).any():
        raise InputError(f"training needs episodes of more than {DOOMED} steps")
    seen = replace(data, rows=legs.observed(data.rows)).episodes(long)
    network = {"type": "mlp", "horizon": HORIZON, "width": 256, "blocks": 2, "condition": len(legs.states)}
    pinned = [0], list(legs.states)
    config = Config(network, list(legs.channels), *seen.deviations(), HORIZON, DT, objective, 20, *pinned, task, False)
    value = {"type": "value-mlp", "horizon": HORIZON, "width": 96, "steps": config.steps, "stride": 3}
    torch.manual_seed(recipe.seed)
    parts = {
        folder: (Model(config), _planner_loss(seen, legs, recipe.batch), recipe),
        folder / "value": (
            Model(replace(config, network=value, training={"guidance": GUIDANCE})),
            _value_loss(seen, recipe.batch),
            replace(recipe, steps=-(-recipe.steps // 4)),
        ),
    }
    for place, (model, loss, plan) in parts.items():
        train(model, loss, plan, place, resume and (place / STATE).exists()).save(place, half=True)
    place, plan = folder / "dynamics", replace(RECIPE, steps=-(-recipe.steps * 3 // 4), seed=recipe.seed)
    LearnedDynamics.fit(data, list(legs.channels), DT, place, 56, 0.9, plan, resume and (place / STATE).exists())


def returns(data: Demonstrations) -> NDArray[np.float32]:
    """The discounted return from each step. After a fall nothing is earned; after a cut, the mean reward."""
    assert data.rewards is not None and data.failed is not None
    tails = np.where(data.failed, 0.0, data.rewards.mean() / (1 - DISCOUNT))
    totals = np.empty(len(data.rows), dtype=np.float32)
    for back in range(data.lengths.max()):
        long = data.lengths > back
        rows = data.ends[long] - 1 - back
        totals[rows] = tails[long] = data.rewards[rows] + DISCOUNT * tails[long]
    return totals


def _planner_loss(data: Demonstrations, legs: Legs, batch: int) -> Loss:
    """The first actions are the ones that are executed, and weigh most. The pinned state weighs nothing."""
    weights, actions = torch.ones(HORIZON, len(legs.channels)), len(legs.actions)
    weights[:, :actions] = 2 + 30 * 0.5 ** torch.arange(HORIZON)[:, None]
    weights[0, actions:] = 0
    assert data.failed is not None
    return denoising_loss(Windows(data.shortened(data.lengths - DOOMED * data.failed), HORIZON), batch, weights)


def _value_loss(data: Demonstrations, batch: int) -> Loss:
    """The squared error of a noisy window's return, which is scaled to a mean of 0 and a deviation of 1."""
    windows, targets = Windows(data, HORIZON), torch.from_numpy(returns(data))
    targets = (targets - targets.mean()) / (targets.std() + 1e-6)

    def loss(model: Model, generator: torch.Generator) -> Tensor:
        starts = windows.choose(batch, generator)
        _, noisy, time = noised(model, windows.at(starts), generator)
        return (model(noisy, time) - targets[starts].to(noisy.device)).square().mean()

    return loss
