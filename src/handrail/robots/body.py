"""A robot's body: a disc or sphere round a point, or spheres carried by joints."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from handrail import validate
from handrail.arrays import Array, Values
from handrail.constraints import Constraint


@dataclass(frozen=True)
class Disc:
    """A disc or sphere centred on the position channels."""

    radius: float = 0.0

    def __post_init__(self) -> None:
        validate.number("the robot's radius", self.radius, 0)


class Linkage(ABC):
    """Spheres whose centres are a smooth function of some channels."""

    channels: tuple[str, ...]
    sizes: Array
    """(sphere,): their radii."""
    labels: tuple[str, ...]
    """What a report calls each sphere: its link."""
    notes: tuple[str, ...] = ()
    """What a verdict on it does not cover."""

    @abstractmethod
    def centers(self, joints: Values) -> Values:
        """The centres (..., sphere, 3) at `joints` (..., channel)."""

    @abstractmethod
    def linearize(self, joints: Values) -> tuple[Values, Values]:
        """The centres, and their Jacobian (..., sphere, 3, channel)."""

    @abstractmethod
    def sag(self, start: Values, end: Values) -> Values:
        """A bound (..., sphere) on how far each centre strays while the joints go straight from `start` to `end`.

        It is measured from the point that has gone the same share of the way along the centre's chord.
        """

    def over(self, channels: Sequence[str]) -> "Linkage":
        """This body for a trajectory with these channels: its spheres cover the travel of joints that it lacks."""
        return self

    def constraints(self) -> list[Constraint]:
        """What the robot itself demands: joint limits, speed limits, no self-collision."""
        return []
