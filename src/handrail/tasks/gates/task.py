"""The gates as a task."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from handrail.arrays import Array
from handrail.scene import Scene
from handrail.tasks.base import Outcome, Task
from handrail.tasks.gates.course import CHANNELS, DT, ROWS, flight

HORIZON, JITTER, STEPS = 32, 0.03, 4000
"""The rows that the policy predicts, the metres by which training displaces it, and the steps of that."""
ROWS_EXECUTED = 4
POLICY = "policy"
"""The folder, in the planner's, that holds the policy."""


class Gates(Task):
    """Its model plans a whole flight. The policy beside it flies the same in closed loop."""

    channels = CHANNELS
    model = "gates"

    def __init__(self, name: str) -> None:
        self.name = name

    def run(self, scene: Scene, model: str | None, method: str, seed: int, execute: bool) -> Outcome:
        from handrail.tasks.planned import planned

        return planned(scene, model, method, seed)

    def collect(self, options: Namespace) -> None:
        from handrail.io.datasets import write_demonstrations
        from handrail.models.data import Demonstrations

        random, count = np.random.default_rng(options.seed), -(-(options.steps or 2000 * ROWS) // ROWS)
        rows = np.vstack([flight(random) for _ in range(count)]).astype(np.float32)
        steps = np.diff(rows, axis=0, append=rows[-1:])
        write_demonstrations(
            options.out, Demonstrations(np.hstack([steps, rows]), ROWS * np.arange(1, count + 1), 3), self.name
        )

    def train(self, options: Namespace) -> None:
        from handrail.io.datasets import read_demonstrations
        from handrail.tasks.set_point_policy import train_policy

        data = read_demonstrations(options.data)
        episodes = np.split(data.rows[:, -len(CHANNELS) :], data.ends[:-1])
        self._train_planner(episodes, options)
        own = Namespace(**vars(options) | {"out": Path(options.out) / POLICY})
        train_policy(episodes, self.name, CHANNELS, HORIZON, DT, JITTER, STEPS, own)

    def _train_planner(self, episodes: list[Array], options: Namespace) -> None:
        import torch

        from handrail.models.data import Demonstrations, Windows
        from handrail.models.model import Config, Model
        from handrail.models.training import Recipe, denoising_loss, train

        rows = np.vstack(episodes)
        network = {"type": "mlp", "horizon": ROWS, "width": 256, "blocks": 3, "embed": 64, "condition": 6}
        config = Config(network, list(CHANNELS), rows.min(0).tolist(), rows.max(0).tolist(), ROWS, DT, task=self.name)
        config.steps, config.pinned_rows, config.pinned_channels = 100, [0, ROWS - 1], list(CHANNELS)
        recipe = Recipe(options.steps or 8000, options.batch or 128, seed=options.seed)
        windows = Windows(Demonstrations(rows, np.cumsum([len(own) for own in episodes]), 0), ROWS)
        torch.manual_seed(options.seed)
        loss = denoising_loss(windows, recipe.batch, torch.ones(3), torch.full((3,), 30.0))
        train(Model(config), loss, recipe, options.out, options.resume)
