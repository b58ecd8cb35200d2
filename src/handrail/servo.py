"""A robot that follows position targets under PD control, so that it lags them and cuts their corners."""

from collections.abc import Sequence

import numpy as np

from handrail import validate
from handrail.arrays import Constants, Values, cast, library, padded
from handrail.dynamics import Dynamics
from handrail.errors import InputError


class Servo(Dynamics):
    """On each channel, `acceleration = stiffness * (target - position) - damping * velocity`.

    Each target is held for `dt`, over `substeps` semi-implicit Euler steps. A state is the positions, then the
    velocities.
    """

    def __init__(
        self, channels: Sequence[str], dt: float, stiffness: float, damping: float, substeps: int = 10
    ) -> None:
        self.actions = validate.names("channels", channels)
        self.states = (*self.actions, *(f"v{name}" for name in self.actions))
        self.dt, self.substeps = (
            validate.number("dt", dt, 0, strict=True),
            validate.integer("substeps", substeps, 1, 1000),
        )
        self.stiffness = validate.number("stiffness", stiffness, 0, strict=True)
        self.damping = validate.number("damping", damping, 0, strict=True)
        tick = self.dt / self.substeps
        if self.stiffness * tick**2 + 2 * self.damping * tick >= 4:
            raise InputError(f"these gains are unstable with {substeps} substeps: give more")
        self._responses: dict[int, Constants] = {}

    def response(self, rows: int, like: Values) -> list[Values]:
        """Matrices that map (position, velocity, `rows` targets) to the positions and to the velocities.

        Each has a row for the start and one for each substep.
        """
        if rows not in self._responses:
            units, tick = np.eye(rows + 2), self.dt / self.substeps
            places, speeds = [units[0]], [units[1]]
            for target in units[2:].repeat(self.substeps, 0):
                speeds.append(speeds[-1] + tick * (self.stiffness * (target - places[-1]) - self.damping * speeds[-1]))
                places.append(places[-1] + tick * speeds[-1])
            self._responses[rows] = Constants(np.array(places), np.array(speeds))
        return self._responses[rows].like(like)

    def inputs(self, state: Values, targets: Values) -> Values:
        """What `response` applies to: (batch, 2 + row, channel)."""
        inputs = padded(targets, -2, 2)
        inputs[:, :2] = cast(state, targets).reshape(-1, 2, targets.shape[-1])
        return inputs

    def rollout(self, state: Values, actions: Values) -> Values:
        inputs, ends = self.inputs(state, actions), slice(self.substeps, None, self.substeps)
        parts = [matrix[ends] @ inputs for matrix in self.response(actions.shape[1], inputs)]
        return library(inputs).concatenate(parts, -1)
