"""The robots in MuJoCo: gymnasium's environment, and its model stepped for many states at once."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from handrail.dynamics import Dynamics
from handrail.errors import require
from handrail.models.learned import LearnedDynamics
from handrail.models.model import Model
from handrail.tasks.locomotion.robots import DT, Legs

Array = NDArray[np.float64]
RESET_NOISE = 5e-3
EFFORT_COST = 1e-3
SLACK = 5e-4
"""Kept in hand for the arc between two rows: in free flight it rises g dt² / 8 = 0.08 mm above their chord."""


def environment(legs: Legs) -> Any:
    """Gymnasium's environment for the robot, without a time limit."""
    require("mujoco", "locomotion")
    return require("gymnasium", "locomotion").make(legs.environment).unwrapped


class Legged(Dynamics):
    """What both kinds of dynamics know of a robot. After its actions it goes limp, and is followed while it rises."""

    coast = 64

    def __init__(self, legs: Legs) -> None:
        self.legs, self.actions, self.states, self.dt = legs, legs.actions, legs.states, DT
        self.action_limits = -torch.ones(len(self.actions)), torch.ones(len(self.actions))

    def idle(self, actions: Tensor) -> Tensor:
        return torch.zeros_like(actions)

    def settled(self, states: Tensor) -> Tensor:
        return ~(states[..., self.states.index("vz")] > 0)


class Learned(LearnedDynamics, Legged):
    """A robot's learned dynamics."""

    def __init__(self, model: Model, legs: Legs) -> None:
        Legged.__init__(self, legs)
        LearnedDynamics.__init__(self, model)


class Simulator(Legged):
    """The environment's own model. The ground is the same everywhere, so a state needs no x."""

    def __init__(self, legs: Legs) -> None:
        super().__init__(legs)
        env = environment(legs)
        self._model, self._data, self._substeps = env.model, env.data, env.frame_skip
        self._rest = np.concatenate([env.init_qpos[1:], env.init_qvel])
        self._rollout = require("mujoco.rollout", "locomotion").Rollout(nthread=0)

    def rollout(self, state: Tensor, actions: Tensor) -> Tensor:
        reached = self._run(state.numpy(force=True), actions.numpy(force=True))
        return torch.from_numpy(reached[..., 1:]).to(actions)

    def uncertainty(self, steps: int) -> Tensor:
        return torch.full((steps, len(self.states)), SLACK, dtype=torch.float64)

    def reset(self, count: int, random: np.random.Generator) -> Array:
        """`count` states from which gymnasium might start an episode."""
        return self._rest + random.uniform(-RESET_NOISE, RESET_NOISE, (count, len(self._rest)))

    def step(self, states: Array, actions: Array) -> tuple[Array, Array, NDArray[np.bool_]]:
        """The next states of a batch, gymnasium's rewards, and which robots are still upright."""
        reached = self._run(states, actions[:, None])[:, 0]
        upright = self.legs.upright(reached[:, 1:])
        return reached[:, 1:], reached[:, 0] / DT + upright - EFFORT_COST * np.square(actions).sum(1), upright

    def _run(self, states: NDArray[Any], actions: NDArray[Any]) -> Array:
        """(batch, step, 1 + state): the distance covered, and the state, after each action."""
        start = np.zeros((len(actions), 2 + len(self.states)))  # MuJoCo's state begins with the time and x
        start[:, 2:] = states
        controls = np.ascontiguousarray(actions.repeat(self._substeps, 1), dtype=np.float64)
        reached, _ = self._rollout.rollout(self._model, self._data, start, controls)
        return reached[:, self._substeps - 1 :: self._substeps, 1:]
