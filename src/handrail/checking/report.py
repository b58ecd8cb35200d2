"""The verdict."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Report:
    """Whether every constraint holds at every point of a motion, and where it comes closest to failing."""

    safe: bool
    clearance: float
    """The least distance beyond margins and radii: proved if safe, infinite with no constraint, NaN if unknown."""
    constraint: str | None = None
    row: float | None = None
    """Where: 3.25 is a quarter of the way from row 3 to row 4, counting from 0."""
    point: dict[str, float] = field(default_factory=dict)
    time: float | None = None
    link: str | None = None
    reason: str = ""
    """Why it is not safe."""
    notes: tuple[str, ...] = ()
    """What the verdict does not cover."""

    def __bool__(self) -> bool:
        return self.safe

    @property
    def status(self) -> str:
        """`safe` or `unsafe`."""
        return "safe" if self.safe else "unsafe"

    @property
    def place(self) -> str:
        """The place of the closest approach, in words."""
        if self.row is None:
            return ""
        values = {**self.point, **({} if self.time is None else {"t": self.time})}
        listed = ", ".join(f"{name} = {value:.4g}" for name, value in values.items())
        return f"{f'by {self.link} ' if self.link else ''}at row {self.row:.2f}{f' ({listed})' if listed else ''}"

    @property
    def headline(self) -> str:
        """The verdict on one line."""
        closest = f"clearance {self.clearance:.4g} to {self.constraint}" if self.constraint else "no constraint applies"
        return " ".join(filter(None, [f"{self.status}:", self.reason or closest, self.place]))

    @property
    def footnotes(self) -> str:
        """A further line for each note."""
        return "".join(f"\n  note: {note}" for note in self.notes)

    def __str__(self) -> str:
        return self.headline + self.footnotes

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON: a clearance that is not finite becomes null."""
        fields = {"status": self.status, **asdict(self)}
        del fields["safe"]
        return {**fields, "clearance": self.clearance if math.isfinite(self.clearance) else None}
