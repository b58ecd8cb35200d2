"""What a safety filter needs to know of one kind of robot."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from handrail.arrays import Array
from handrail.binding import Binding
from handrail.filter.state import Decision, FilterState, Request
from handrail.scene import Scene
from handrail.servo import Servo


class Plant(ABC):
    """How actions move a robot, and so how they are checked, corrected and stopped."""

    channels: Sequence[str]
    """Of the actions."""
    dt: float
    binding: Binding
    timed = True
    """Whether `dt` was given, and not assumed."""
    servo: Servo | None = None

    @abstractmethod
    def bind(self, scene: Scene, state: FilterState) -> None:
        """Take the scene as it is now."""

    @abstractmethod
    def copy(self) -> "Plant":
        """One that learns by itself from here on."""

    @abstractmethod
    def remember(self, state: FilterState, decision: Decision) -> None:
        """Keep the `memory` of a decision that is being handed over."""

    @abstractmethod
    def read(self, position: Array) -> Array:
        """A measured position, or an `InputError` if it has the wrong shape. Nothing changes."""

    @abstractmethod
    def observe(self, state: FilterState, sent: Array, idle: float, position: Array | None) -> None:
        """Update `state`: the robot was `sent` some rows, waited `idle` seconds, and was then measured, or was not."""

    @abstractmethod
    def decide(self, state: FilterState, request: Request) -> Decision:
        """What to send. It changes nothing, but to take a start from the actions if the robot was never measured."""

    @abstractmethod
    def blocks(self, state: FilterState, request: Request) -> bool:
        """Whether the first candidate runs into a constraint, so that others are worth asking for."""

    @abstractmethod
    def stop(self, state: FilterState, request: Request, cause: str) -> Decision:
        """The checked stop, as `request.rows` actions and whatever more it takes."""

    @abstractmethod
    def carry_on(self, state: FilterState) -> Decision | None:
        """The actions that are still in hand, if they are still safe."""
