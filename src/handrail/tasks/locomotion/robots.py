"""The two robots: their channels in the order of gymnasium's observations, and how they are scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

DT = 0.008
STEPS = 1000
MAX_OBSERVED_SPEED = 10.0
"""Gymnasium clips the speeds in an observation to this. The robot's own are not clipped."""


@dataclass(frozen=True)
class Legs:
    """A planar robot. Heights are in metres and angles in radians."""

    environment: str
    joints: tuple[str, ...]
    returns: tuple[float, float]
    """The returns that D4RL scores as 0 and 1."""
    heights: tuple[float, float]
    pitch: float
    """The robot has fallen when its height leaves `heights`, or its pitch passes this."""

    @property
    def actions(self) -> tuple[str, ...]:
        """A torque from -1 to 1 for each joint."""
        return tuple(f"u_{joint}" for joint in self.joints)

    @property
    def states(self) -> tuple[str, ...]:
        """The positions, without x, and then the speeds."""
        return ("z", "pitch", *self.joints, "vx", "vz", "v_pitch", *(f"v_{joint}" for joint in self.joints))

    @property
    def channels(self) -> tuple[str, ...]:
        """The columns of a plan."""
        return self.actions + self.states

    def upright(self, states: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether an episode goes on in `states` (..., state)."""
        z = states[..., 0]
        return (z > self.heights[0]) & (z < self.heights[1]) & (abs(states[..., 1]) < self.pitch)

    def observed(self, states: NDArray[Any]) -> NDArray[Any]:
        """What gymnasium shows of `states`, or of rows that end in states."""
        speeds = len(self.joints) + 3
        limited = states[..., -speeds:].clip(-MAX_OBSERVED_SPEED, MAX_OBSERVED_SPEED)
        return np.concatenate([states[..., :-speeds], limited], -1)

    def score(self, total: float) -> float:
        """D4RL's score for an episode's return."""
        return (total - self.returns[0]) / (self.returns[1] - self.returns[0])


ROBOTS = {
    "hopper": Legs("Hopper-v5", ("thigh", "leg", "foot"), (-20.27, 3234.3), (0.7, np.inf), 0.2),
    "walker2d": Legs(
        "Walker2d-v5", ("thigh", "leg", "foot", "left_thigh", "left_leg", "left_foot"), (1.63, 4592.3), (0.8, 2.0), 1.0
    ),
}
