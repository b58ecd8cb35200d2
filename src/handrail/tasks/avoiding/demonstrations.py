"""D3IL's demonstrations, and the linear model of the arm that they give."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from handrail.arrays import Array
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.io.reading import reading

DT = 0.035
CHANNELS = ("x", "y")
PAST = 4
"""The steps that the linear model looks back."""
COAST = 16
"""The steps for which its swing is followed after the last set point: half a period."""
COVERAGE = 0.99
"""The share of its errors on the demonstrations that its uncertainty covers."""
MAX_BYTES = 2**28


def read_episodes(path: Path) -> list[Array]:
    """Each episode (step, 4): the set point's x and y, and then the measured tip's."""
    with reading(path, MAX_BYTES), np.load(path) as stored:
        if missing := [key for key in ("des_c_pos", "c_pos", "episode_ends") if key not in stored]:
            raise InputError(f"it has no {missing[0]}")
        return np.split(np.hstack([stored["des_c_pos"][:, :2], stored["c_pos"][:, :2]]), stored["episode_ends"][:-1])


class LinearArm(Dynamics):
    """The tip's next place is linear in its last few places and set points.

    A state holds the tip and the set point, now and at each earlier step.
    """

    actions, dt, coast = CHANNELS, DT, COAST
    states = tuple(f"{what}{axis}{age or ''}" for age in range(PAST) for what in ("", "set ") for axis in CHANNELS)
    notes = (f"The arm's model is fitted to demonstrations, and its uncertainty covers {COVERAGE:.0%} of its errors.",)

    def __init__(self, episodes: list[Array]) -> None:
        states = [np.array([self.state(own[: step + 1]) for step in range(len(own))]) for own in episodes]
        now, then = np.vstack([own[:-1] for own in states]), np.vstack([own[1:] for own in states])
        inputs = np.hstack([now, then[:, 2:4]]) - np.tile(now[:, :2], 2 * PAST + 1)
        gains = np.linalg.solve(inputs.T @ inputs + 1e-6 * np.eye(inputs.shape[1]), inputs.T @ (then - now)[:, :2])
        gains[:2] += np.eye(2) - gains.reshape(-1, 2, 2).sum(0)
        self._step = np.hstack([gains, np.eye(len(gains))[:, -2:], np.eye(len(gains))[:, :-6]])
        errors = [
            self.rollout(torch.from_numpy(own[start]), torch.from_numpy(own[None, start + 1 : start + 25, 2:4]))[
                0
            ].numpy()
            - own[start + 1 : start + 25]
            for own in states
            for start in range(0, len(own) - 25, 8)
        ]
        self._errors = np.maximum.accumulate(np.quantile(np.abs(errors), COVERAGE, axis=0))

    @staticmethod
    def state(history: Array) -> Array:
        """The state after the rows (step, 4) of an episode so far."""
        return history[np.arange(len(history) - 1, len(history) - 1 - PAST, -1).clip(0)][:, [2, 3, 0, 1]].ravel()

    def rollout(self, state: Tensor, actions: Tensor) -> Tensor:
        given, states = (
            actions.double().numpy(),
            [np.broadcast_to(state.double().numpy(), (len(actions), len(self.states)))],
        )
        for step in range(given.shape[1]):
            states.append(np.hstack([states[-1], given[:, step]]) @ self._step)
        return torch.from_numpy(np.stack(states[1:], 1))

    def uncertainty(self, steps: int) -> Tensor:
        return torch.from_numpy(self._errors[np.arange(steps).clip(max=len(self._errors) - 1)])
