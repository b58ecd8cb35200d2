"""The PointMaze ball away from walls, in closed form, and the two trackers that drive it."""

import math
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from handrail.arrays import Values, cast, library
from handrail.drive import Drive
from handrail.tasks.maze.layouts import CHANNELS, DT, MAX_SPEED, RADIUS

GEAR = 100.0
DAMPING = 1.0
INERTIA = 1000 * 4 / 3 * math.pi * RADIUS**3 + DT * DAMPING
"""The mass, plus what MuJoCo's implicit damping adds to it."""


class Ball(Drive):
    """`v' = v + dt * (GEAR * action - DAMPING * v) / INERTIA`, with the action and v clipped first."""

    actions, states, dt = CHANNELS[:2], CHANNELS[2:], DT
    speed = MAX_SPEED
    acceleration = (GEAR - DAMPING * MAX_SPEED) / INERTIA
    error = 0.005  # MuJoCo's contacts begin 0.004 before the ball touches

    def rollout(self, state: Values, actions: Values) -> Values:
        def advance(velocity: float, push: float) -> float:
            return push + kept * (
                velocity if -MAX_SPEED <= velocity <= MAX_SPEED else math.copysign(MAX_SPEED, velocity)
            )

        kept, start = 1 - DT * DAMPING / INERTIA, state[2:].tolist()
        pushes = (actions.clip(-1, 1) * (DT * GEAR / INERTIA)).mT.tolist()
        runs = [
            [list(accumulate(axis, advance, initial=v)) for axis, v in zip(run, start, strict=True)] for run in pushes
        ]
        velocities = cast(np.array(runs).mT[:, 1:], actions)
        return library(actions).concatenate([state[:2] + DT * velocities.cumsum(1), velocities], -1)

    def inverse(self, velocity: NDArray, acceleration: NDArray) -> NDArray:
        return (INERTIA * acceleration + DAMPING * velocity) / GEAR


def published_tracker(state: NDArray, reference: NDArray) -> NDArray:
    """Diffuser's: the position error plus the velocity error, both to the next of the two `reference` states."""
    error = reference[1] - state
    return error[:2] + error[2:]


def feed_forward_tracker(state: NDArray, reference: NDArray) -> NDArray:
    """The action that turns the first `reference` state into the second, plus a critically damped correction."""
    error, change = reference[0] - state, (reference[1, 2:] - reference[0, 2:]) / DT
    return Ball().inverse(state[2:], change + 225 * error[:2] + 30 * error[2:])
