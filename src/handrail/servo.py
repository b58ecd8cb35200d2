"""A robot that follows position targets under PD control, so that it lags them and cuts their corners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from handrail import validate
from handrail.arrays import Constants, Values, cast, joined, library, padded
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.normalizer import Normalizer
from handrail.space import Space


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

        Each has a row for the start and one for each substep. The third maps a shift of the position after each target
        back to a shift of the targets.
        """
        if rows not in self._responses:
            units, tick = np.eye(rows + 2), self.dt / self.substeps
            places, speeds = [units[0]], [units[1]]
            for target in units[2:].repeat(self.substeps, 0):
                speeds.append(speeds[-1] + tick * (self.stiffness * (target - places[-1]) - self.damping * speeds[-1]))
                places.append(places[-1] + tick * speeds[-1])
            inverse = np.tril(np.linalg.inv(np.array(places[self.substeps :: self.substeps])[:, 2:]))
            self._responses[rows] = Constants(np.array(places), np.array(speeds), inverse)
        return self._responses[rows].like(like)

    def inputs(self, state: Values, targets: Values) -> Values:
        """What `response` applies to: (batch, 2 + row, channel)."""
        inputs = padded(targets, -2, 2)
        inputs[:, :2] = cast(state, targets).reshape(-1, 2, targets.shape[-1])
        return inputs

    def rollout(self, state: Values, actions: Values) -> Values:
        inputs, ends = self.inputs(state, actions), slice(self.substeps, None, self.substeps)
        parts = [matrix[ends] @ inputs for matrix in self.response(actions.shape[1], inputs)[:2]]
        return library(inputs).concatenate(parts, -1)


@dataclass(kw_only=True)
class ServoSpace(Space):
    """A space whose states are where a servo takes the robot. The map is affine, so every method works through it."""

    servo: Servo
    velocity: Values
    """Shaped as `current`."""

    def _inputs(self, actions: Values) -> Values:
        state = joined([self._like("current", actions), self._like("velocity", actions)], -1)
        return self.servo.inputs(state, super().absolute(actions)[:, self.first :])

    def _ends(self, like: Values) -> Values:
        return self.servo.response(like.shape[1] - self.first, like)[0][self.servo.substeps :: self.servo.substeps]

    def absolute(self, actions: Values) -> Values:
        return padded(self._ends(actions) @ self._inputs(actions), -2, self.first)

    def shifted(self, sample: Values, shift: Values) -> Values:
        inverse = self.servo.response(shift.shape[1] - self.first, shift)[2]
        return super().shifted(sample, padded(inverse @ shift[:, self.first :], -2, self.first))

    def pull_back(self, gradient: Values) -> Values:
        return super().pull_back(padded(self._ends(gradient)[:, 2:].T @ gradient[:, self.first :], -2, self.first))

    def stopped(self, held: Values) -> Values:
        """The physical actions `held` (row, column), changed to pull against the speed, and so stay put."""
        drift = self.absolute(self.named(held[None])) - cast(self.current, held)[:, None]
        return replace(self, normalizer=Normalizer()).shifted(held[None], -drift)[0]

    def executed(self, actions: Values, ahead: bool = False) -> tuple[Values, Values | None]:
        """The position at every substep."""
        xp, inputs = library(actions), self._inputs(actions if ahead else actions[:, : self.window.stop])
        path = self.servo.response(inputs.shape[1] - 2, inputs)[0] @ inputs
        ticks = xp.arange(path.shape[1], dtype=xp.float64, device=path.device)
        return path, self.start_time + ticks * (self.servo.dt / self.servo.substeps)
