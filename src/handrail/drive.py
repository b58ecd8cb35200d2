"""Robots that can follow any smooth path within a speed and an acceleration limit."""

from abc import abstractmethod

from numpy.typing import NDArray

from handrail.dynamics import Dynamics


class Drive(Dynamics):
    """Dynamics whose states are positions and then their velocities, with a known inverse.

    A step changes the velocity first, and then moves by the new velocity times `dt`.
    """

    speed: float
    acceleration: float
    """What it can always reach along each axis."""
    error: float
    """How far its tracker may stray. Plans keep at least this clearance."""

    @abstractmethod
    def inverse(self, velocity: NDArray, acceleration: NDArray) -> NDArray:
        """The actions (..., action) that give `acceleration` at `velocity`, each (..., axis). It is affine."""
