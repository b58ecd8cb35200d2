"""What a planner returns."""

from dataclasses import dataclass

from handrail.checking import Report
from handrail.trajectory import Trajectory

SOURCES = {
    "sample": "the model's sample",
    "candidate": "another of the model's samples",
    "corrected": "a sample, corrected",
    "stitched": "pieces of the model's samples",
    "route": "found by route, a classical planner",
}


@dataclass(frozen=True)
class PlanReport(Report):
    """The verdict on a plan, and how it came about."""

    source: str = "sample"
    """One of `SOURCES`."""
    deviation: float = 0.0
    """The furthest that the plan is from the path of the model's first sample."""

    def __str__(self) -> str:
        return f"{self.headline}; {SOURCES[self.source]}, up to {self.deviation:.3g} from the first{self.footnotes}"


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
