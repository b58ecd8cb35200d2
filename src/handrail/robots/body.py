"""The simplest robot: a disc or sphere round a point."""

from dataclasses import dataclass

from handrail import validate


@dataclass(frozen=True)
class Disc:
    """A disc or sphere centred on the position channels."""

    radius: float = 0.0

    def __post_init__(self) -> None:
        validate.number("the robot's radius", self.radius, 0)
