"""What a safety filter returns."""

from dataclasses import dataclass
from typing import Any

from handrail.checking import Report

OUTCOMES = ("passed", "corrected", "brake", "hold", "stuck")
"""From the least intervention to the most."""


@dataclass(frozen=True)
class FilterReport(Report):
    """The verdict on the actions that were handed over and on the stop after them, and how they came about.

    Row 0 is the last command before them.
    """

    outcome: str = "passed"
    """`passed` untouched; `corrected`; a fallback, `brake` or `hold`; or `stuck`, when none of these makes progress."""
    cause: str = ""
    """Why the actions were changed."""
    deviation: float = 0.0
    """The furthest that an action is from the one that was offered, over the channels that are places."""
    allowance: float = 0.0
    """The furthest that a channel of the robot is allowed for to be from its command."""
    strayed: float = 0.0
    """By how much the measured position was outside what had been allowed for."""

    @property
    def fell_back(self) -> bool:
        """Whether the robot is being stopped, or gets nowhere."""
        return self.outcome in OUTCOMES[2:]

    def __str__(self) -> str:
        strayed = f"; the robot left its allowance by {self.strayed:.3g}" if self.strayed else ""
        return f"{self.headline}; {self.outcome}{f': {self.cause}' if self.cause else ''}{strayed}{self.footnotes}"


@dataclass(frozen=True)
class FilterResult:
    """Arrays or tensors, as the actions came."""

    actions: Any
    """What to send, shaped like one candidate."""
    stop: Any
    """(row, channel): what to send after them if no other result comes. It ends at rest."""
    report: FilterReport
    candidate: int = 0
    """Which candidate the actions came from."""
