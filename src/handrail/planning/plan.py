"""What a planner returns."""

from dataclasses import dataclass

from handrail.checking import Report
from handrail.trajectory import Trajectory


@dataclass
class Plan:
    """A motion and the verdict on it. A refusal has no motion, and its report says what stood in the way."""

    trajectory: Trajectory | None
    report: Report
    seconds: float = 0.0
    """Planning and checking time."""
    candidates: int = 0
    """How many samples were drawn."""

    @property
    def safe(self) -> bool:
        """Whether there is a motion, and it is proved safe."""
        return self.trajectory is not None and self.report.safe

    @property
    def status(self) -> str:
        """`safe`, `unsafe` or `refused`."""
        return "refused" if self.trajectory is None else self.report.status

    def __bool__(self) -> bool:
        return self.safe

    def __str__(self) -> str:
        return f"refused: {self.report.reason}" if self.trajectory is None else str(self.report)
