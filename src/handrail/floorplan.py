"""A floor plan: which cells of a regular grid are blocked."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """Cell `[i, j]` covers `origin + resolution * ([i, i + 1] x [j, j + 1])`: the first index runs along x."""

    blocked: NDArray[np.bool_]
    resolution: float = 1.0
    origin: tuple[float, float] = (0.0, 0.0)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The least and greatest x, then the least and greatest y."""
        (x, y), (width, height) = self.origin, np.multiply(self.blocked.shape, self.resolution)
        return x, x + width, y, y + height

    def centers(self, cells: NDArray[np.int64]) -> NDArray[np.float64]:
        """The positions (..., 2) of the centres of `cells` (..., 2)."""
        return (cells + 0.5) * self.resolution + self.origin

    def rectangles(self, rim: bool = True) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The centres and sizes, each (count, 2), of rectangles that tile the blocked cells and a `rim` round them."""
        cells = np.pad(self.blocked, 1, constant_values=rim)
        edges = np.diff(np.pad(cells, ((0, 0), (1, 1))).astype(np.int8), axis=1)
        row, low = np.nonzero(edges > 0)
        high = np.nonzero(edges < 0)[1]
        order = np.lexsort((row, high, low))
        row, low, high = row[order], low[order], high[order]
        continues = (np.diff(row) == 1) & (np.diff(low) == 0) & (np.diff(high) == 0)
        first, last = np.flatnonzero(np.r_[True, ~continues]), np.flatnonzero(np.r_[~continues, True])
        least = np.stack([row[first], low[first]], 1) - 1.0
        most = np.stack([row[last] + 1, high[last]], 1) - 1.0
        return (least + most) / 2 * self.resolution + self.origin, (most - least) * self.resolution
