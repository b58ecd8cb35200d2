"""What an audit lists."""

import math
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Violation:
    """An unbroken interval in which one constraint is violated, or cannot be proved to hold."""

    file: str
    episode: int
    signal: str
    """Which of the recording's series: `sent` or `measured` in a log, a data set's feature, or a bag's topic."""
    constraint: str | None
    """None where the rows themselves are at fault, as with NaN."""
    link: str | None
    """The link that goes deepest."""
    start: float
    end: float
    """Rows of the episode: 3.25 is a quarter of the way from row 3 to row 4, counting from 0."""
    depth: float
    """How far inside the margin, in the constraint's units. It is 0 or NaN where there is only no proof."""
    row: float
    """Where it is deepest."""
    start_time: float | None
    end_time: float | None
    time: float | None
    """The same three places in seconds, if the recording has times."""
    reason: str

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON: a depth that is not finite becomes null."""
        return {**asdict(self), "depth": self.depth if math.isfinite(self.depth) else None}
