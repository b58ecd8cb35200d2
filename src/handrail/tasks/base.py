"""What a task gives to a scene and to the commands `plan`, `collect` and `train`."""

from abc import ABC, abstractmethod
from argparse import Namespace
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from handrail.constraints import Constraint
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.robots.body import Disc
from handrail.robots.robot import Robot
from handrail.trajectory import Trajectory

if TYPE_CHECKING:
    from handrail.checking import Report
    from handrail.scene import Scene


@dataclass
class Outcome:
    """What `handrail plan` stores for one scene."""

    status: str
    """`safe`, `unsafe` or `refused`."""
    seconds: float
    """Planning and checking time."""
    report: "Report"
    plan: Trajectory | None
    executed: Trajectory | None = None
    executed_report: "Report | None" = None
    details: dict[str, Any] = field(default_factory=dict)
    """Further keys for the JSON file, such as the score."""


class Task(ABC):
    """A simulated robot with its channels, its walls and its bundled model."""

    name: str
    channels: tuple[str, ...]
    """The channels of its states."""
    robot: Disc | Robot = Disc()
    model: str | None = None
    """The bundled model's name."""
    dynamics: Dynamics | None = None
    duration: float = 0.0
    """The seconds of an episode in which a plan is executed."""

    def walls(self) -> list[Constraint]:
        """The constraints that the task itself brings."""
        return []

    @abstractmethod
    def run(self, scene: "Scene", model: str | None, method: str, seed: int, execute: bool) -> Outcome:
        """Plan in `scene` and, if asked, run the plan in the simulator."""

    def collect(self, options: Namespace) -> None:
        """Write demonstrations, given the options of `handrail collect`."""
        raise InputError(f"the task {self.name} has no demonstrator")

    def train(self, options: Namespace) -> None:
        """Train a model, given the options of `handrail train`."""
        raise InputError(f"the task {self.name} cannot be trained")
