"""Walls from an occupancy grid, at their exact distance."""

import math
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Constants, Values, at_least, at_most, cast, library, offsets
from handrail.constraints.base import Constraint
from handrail.constraints.fixed import Fixed
from handrail.constraints.tensors import portable
from handrail.dispatch import recording
from handrail.errors import InputError
from handrail.floorplan import FloorPlan

MAX_CELLS = 100_000_000
FEW = 6
"""Buckets are split until they list this few rectangles on average."""


class Grid(Constraint):
    """Keeps out of the cells of `blocked[i, j]`, with i along x, and inside the grid.

    `origin` is the least corner of cell (0, 0). With `keep="in"` the marked cells are the allowed ones.
    `angle` turns the grid about its origin, in radians.
    """

    kind = "grid"
    dimension = 2
    lipschitz = 1.0
    blocked, resolution, origin, angle = Fixed(), Fixed(), Fixed(), Fixed()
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
        self.floor = FloorPlan(cells, validate.number("resolution", resolution, 0, strict=True), tuple(corner.tolist()))
        vars(self)["angle"] = validate.number("angle", angle)
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        self.magnitude = max(map(abs, self.floor.extent)) + max(cells.shape) * self.floor.resolution
        turn, last = np.array([[cos, -sin], [sin, cos]]), np.add(cells.shape, 1.0)
        walled = np.pad(cells, 1, constant_values=True).ravel()
        self._constants = Constants(corner, turn, last, walled, *self._index(cells))

    def _index(self, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        """List, for each square bucket, the rectangles that can be nearest to a point in it.

        A free point looks for blocked rectangles and a blocked point for free ones, so a bucket has two lists.
        Each round splits the buckets in four and keeps, of a parent's list, what is still in reach.
        Returns where each list starts, its length, and the lists' rectangles, each by its four sides.
        """
        sets = [FloorPlan(cells).rectangles(), FloorPlan(~cells).rectangles(rim=False)]
        center, size = (np.concatenate(pair) for pair in zip(*sets, strict=True))
        center, half = center + 1, size / 2
        member = np.arange(len(center))
        side = (member >= len(sets[0][0])).astype(np.int64)
        bucket: np.ndarray = np.zeros((len(center), 2), dtype=np.int64)
        width, count = 2 ** math.ceil(math.log2(max(cells.shape) + 2)), 1
        key: np.ndarray = side
        while width > 1 and len(member) > FEW * len(np.unique(key)) and count < 512:
            width, count = width // 2, count * 2
            bucket = (2 * bucket[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]).reshape(-1, 2)
            member, side = member.repeat(4), side.repeat(4)
            key = (bucket[:, 0] * count + bucket[:, 1]) * 2 + side
            apart = np.abs((bucket + 0.5) * width - center[member]) - half[member]
            nearest, farthest = (np.hypot(*np.maximum(apart + d, 0).T) for d in (-width / 2, width / 2))
            reach = np.full(2 * count**2, np.inf)
            np.minimum.at(reach, key, farthest)
            kept = (nearest <= reach[key]) & (bucket * width < np.add(cells.shape, 2)).all(1)
            bucket, member, side, key = bucket[kept], member[kept], side[kept], key[kept]
        sizes = np.bincount(key, minlength=2 * count**2)
        self.width, self.count, self.longest = width, count, int(sizes.max())
        ordered = member[key.argsort(kind="stable")]
        return sizes.cumsum() - sizes, sizes, *np.concatenate([center - half, center + half], 1)[ordered].T.copy()

    @portable
    def linearize(self, points: Values) -> tuple[Values, Values]:
        xp, (corner, turn, last, walled, first, sizes, west, south, east, north) = (
            library(points),
            self._constants.like(points),
        )
        local = offsets(points.reshape(-1, 2), corner)
        local = (local @ turn if self.angle else local) / self.floor.resolution + 1
        i, j = cast(at_most(xp.where(local > 0, local, 0.0), last), points, xp.int64).T
        inside = walled[i * (self.floor.blocked.shape[1] + 2) + j]
        key = (i // self.width * self.count + j // self.width) * 2 + inside
        sizes, each = sizes[key], xp.arange(len(key), device=key.device)
        longest = self.longest if recording() or not len(key) else int(sizes.max())
        slots = at_most(xp.arange(longest, device=key.device)[:, None], sizes - 1) + first[key]
        x, y = local.T
        across = x - at_most(at_least(x, west[slots]), east[slots])
        up = y - at_most(at_least(y, south[slots]), north[slots])
        nearest = (across * across + up * up).argmin(0)
        across, up = across[nearest, each], up[nearest, each]
        length = xp.hypot(across, up)
        value = xp.where(inside, -length, length)
        gradient = (xp.stack([across, up]) / xp.where(length > 0, value, 1.0)).T
        gradient = gradient @ turn.T if self.angle else gradient
        return (value * self.floor.resolution).reshape(points.shape[:-1]), gradient.reshape(points.shape)
