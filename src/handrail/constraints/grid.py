"""Walls from an occupancy grid, at their exact distance."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.constraints.builtin import Builtin
from handrail.constraints.fixed import Fixed
from handrail.errors import InputError
from handrail.floorplan import FloorPlan
from handrail.geometry.forms import Elements
from handrail.geometry.tables import GRID
from handrail.rotations import from_rpy

MAX_CELLS = 100_000_000


class Grid(Builtin):
    """Keeps out of the cells of `blocked[i, j]`, with i along x, and inside the grid.

    `origin` is the least corner of cell (0, 0). With `keep="in"` the marked cells are the allowed ones.
    `angle` turns the grid about its origin, in radians.
    """

    kind = "grid"
    dimension = 2
    blocked, resolution, origin, angle, floor = (Fixed() for _ in range(5))
    curvature = "euclidean"

    def __init__(
        self, blocked: Any, resolution: float = 1.0, origin: Any = (0.0, 0.0), angle: float = 0.0, **common: Any
    ) -> None:
        super().__init__(**common)
        try:
            cells = np.asarray(blocked)
        except ValueError as error:
            raise InputError("the rows of blocked differ in length") from error
        if (
            cells.ndim != 2
            or not 0 < cells.size <= MAX_CELLS
            or (cells.dtype != bool and not np.isin(cells, (0, 1)).all())
        ):
            raise InputError(f"blocked must be a table of 0 and 1 with 1 to {MAX_CELLS:,} cells")
        cells = cells.astype(bool) ^ (self.keep == "in")
        if cells.all():
            raise InputError("the grid has no free cell")
        corner = validate.vector("origin", origin, 2)
        floor = FloorPlan(cells, validate.number("resolution", resolution, 0, strict=True), tuple(corner.tolist()))
        vars(self).update(floor=floor, angle=validate.angle("angle", angle, math.tau))

    def covers(self, other: object) -> bool:
        """Whether it stands still, and blocks every cell that another map of the same cells does."""
        if not isinstance(other, Grid) or self.timed or self.floor.blocked.shape != other.floor.blocked.shape:
            return False
        own, others = ((one.on, one.angle, one.floor.resolution, one.floor.origin) for one in (self, other))
        return own == others and bool((self.floor.blocked >= other.floor.blocked).all())

    def compiled_form(self, on_linkage: bool) -> Elements:
        return self._walls

    @cached_property
    def _walls(self) -> Elements:
        """The edges between free cells and the others."""
        floor, walled = self.floor, np.pad(self.floor.blocked, 1, constant_values=True)
        edges = np.concatenate([_runs(walled), _runs(walled.T)[..., ::-1]])[:, [0, 1, 1]]
        pose = np.vstack([from_rpy((0, 0, self.angle)).T, [*floor.origin, 0]])
        facets = floor.resolution * edges @ pose[:2] + pose[3]
        return Elements.of_facets(facets, interior=GRID, pose=pose, resolution=floor.resolution, cells=floor.blocked)


def _runs(walled: Array) -> Array:
    """The ends (edge, 2, 2), in cells, of each unbroken edge along the second axis of a grid that has a rim."""
    changes = np.diff((walled[1:] != walled[:-1]).view(np.int8), axis=1)
    return np.stack([np.argwhere(changes > 0), np.argwhere(changes < 0)], 1)
