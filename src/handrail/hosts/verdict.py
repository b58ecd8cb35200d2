"""A guard's report on one chunk."""

from dataclasses import dataclass

from handrail.checking import Report

OUTCOMES = ("passed", "corrected", "brake", "hold")


@dataclass(frozen=True)
class GuardReport(Report):
    """The verdict on the actions that were handed over, and how they came about."""

    outcome: str = "passed"
    """`passed` untouched, `corrected` by the method, or a fallback: `brake` or `hold`."""
    cause: str = ""
    """Why the guard fell back."""

    @property
    def fell_back(self) -> bool:
        """Whether a fallback took the place of the policy's chunk."""
        return self.outcome in ("brake", "hold")

    def again(self, verdict: Report) -> "GuardReport":
        """The same chunk's report, with a newer verdict."""
        return GuardReport(**vars(verdict), outcome=self.outcome, cause=self.cause)

    def __str__(self) -> str:
        return f"{super().__str__()}; {self.outcome}{f', because {self.cause}' if self.cause else ''}"
