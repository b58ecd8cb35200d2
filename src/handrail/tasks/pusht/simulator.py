"""Runs a policy in gym-pusht, several episodes at a time, and records the pusher at every step of the physics."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from handrail.errors import require
from handrail.servo import Servo

RADIUS = 15.0
"""The pusher's, in pixels."""
STEPS = 300
PUSHER = Servo(("x", "y"), dt=0.1, stiffness=100.0, damping=20.0, substeps=10)
"""gym-pusht's controller. The pusher is kinematic, so the block does not change its motion."""


class Episode:
    """One seeded episode. It ends after `steps`, or when the block covers 95% of the goal."""

    def __init__(self, seed: int, steps: int = STEPS) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self.env = require("gym_pusht.envs", "pusht").PushTEnv(obs_type="state")
        self.states: list[NDArray[np.float64]] = [self.env.reset(seed=seed)[0]]
        """The pusher's x and y, then the block's x, y and angle, at the start and after each action."""
        self.trace: list[tuple[float, float]] = [tuple(self.env.agent.position)]
        self.seed, self.steps, self.coverage, self.done = seed, steps, 0.0, False
        physics = self.env.space.step

        def recording(dt: float) -> None:
            physics(dt)
            self.trace.append(tuple(self.env.agent.position))

        self.env.space.step = recording

    @property
    def pusher(self) -> list[float]:
        """Its position and velocity."""
        return [*self.env.agent.position, *self.env.agent.velocity]

    def execute(self, targets: Tensor) -> None:
        """Run a chunk (row, 2). `coverage` is the best so far."""
        for target in targets.double().numpy():
            if not self.done:
                state, _, solved, _, info = self.env.step(target)
                self.states.append(state)
                self.coverage = max(self.coverage, float(info["coverage"]))
                self.done = bool(solved) or len(self.states) > self.steps


def observed(episodes: Sequence[Episode]) -> tuple[Tensor, Tensor]:
    """The latest states (batch, 5), and those a step before."""
    pairs = np.array([(episode.states[-1], episode.states[-2:][0]) for episode in episodes], dtype=np.float32)
    return torch.from_numpy(pairs[:, 0]), torch.from_numpy(pairs[:, 1])


def play(episodes: Sequence[Episode], act: Callable[[list[Episode]], Any]) -> None:
    """Run all `episodes` to their end. `act` gives a chunk for each of those that are still going."""
    while going := [episode for episode in episodes if not episode.done]:
        for episode, chunk in zip(going, act(going), strict=True):
            episode.execute(chunk)
