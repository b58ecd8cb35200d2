"""The two robots: their channels in the order of gymnasium's observations, and how they are scored."""

from dataclasses import dataclass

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

    def score(self, total: float) -> float:
        """D4RL's score for an episode's return."""
        return (total - self.returns[0]) / (self.returns[1] - self.returns[0])


ROBOTS = {
    "hopper": Legs("Hopper-v5", ("thigh", "leg", "foot"), (-20.27, 3234.3)),
    "walker2d": Legs("Walker2d-v5", ("thigh", "leg", "foot", "left_thigh", "left_leg", "left_foot"), (1.63, 4592.3)),
}
