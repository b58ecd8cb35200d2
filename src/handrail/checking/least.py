"""What a search has found so far."""

import math
from dataclasses import dataclass

import numpy as np

from handrail.arrays import Array


@dataclass
class Least:
    """The least clearance seen and where, and the least that has not been ruled out."""

    value: float = math.inf
    bound: float = math.inf
    row: float = 0.0
    sphere: int = 0
    name: str = ""

    def see(self, values: Array, rows: Array, names: list[str]) -> None:
        """Take in clearances (..., sphere, member) at `rows` (...). NaN counts as the worst."""
        if math.isnan(self.value):
            return
        lowest = np.minimum.reduce(values, (-2, -1))
        position = np.unravel_index(lowest.argmin(), lowest.shape)
        if not lowest[position] >= self.value:
            self.sphere, member = divmod(int(values[position].argmin()), len(names))
            self.value, self.row, self.name = float(lowest[position]), float(rows[position]), names[member]

    def prove(self, bounds: Array) -> None:
        """Take in lower bounds that are final."""
        self.bound = float(np.minimum.reduce(bounds, None, initial=self.bound))
