"""What a proof found, before it is put into words."""

from typing import NamedTuple

from handrail.arrays import Array
from handrail.geometry.sweep import Finding


class Verdict(NamedTuple):
    """The least clearance seen, and the least that was not ruled out."""

    least: Finding
    bound: Finding
    eased: bool = False
    """Whether something was violated at the start, and was then only required to get no worse."""
    fault: str = ""
    """Why nothing can be proved, whatever the clearances."""
    path: Array | None = None
    """The path that the findings are on, if a continuous joint makes that another than the one given."""
    remark: str = ""
    """What to add to the reason for a violation."""

    @property
    def passed(self) -> bool:
        """Whether every constraint is proved to hold."""
        return self.least[0] >= 0 and self.bound[0] >= 0 and not self.fault

    @property
    def worst(self) -> Finding:
        """The violation or, if none was seen, what is least proved."""
        return self.bound if self.least[0] >= 0 > self.bound[0] else self.least
