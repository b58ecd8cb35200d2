"""Walls from an occupancy grid, at their exact distance."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.constraints.base import Constraint
from handrail.errors import InputError
from handrail.floorplan import FloorPlan
from handrail.tracing import recording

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
        self.corner = validate.vector("origin", origin, 2)
        self.floor = FloorPlan(
            cells, validate.number("resolution", resolution, 0, strict=True), tuple(self.corner.tolist())
        )
        self.angle = validate.number("angle", angle)
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        self.turn = torch.tensor([[cos, -sin], [sin, cos]], dtype=torch.float64)
        self.magnitude = max(map(abs, self.floor.extent)) + max(cells.shape) * self.floor.resolution
        self.last = torch.tensor(cells.shape, dtype=torch.float64) + 1
        self.padded = torch.from_numpy(np.pad(cells, 1, constant_values=True)).flatten()
        self._index(cells)

    def _index(self, cells: np.ndarray) -> None:
        """List, for each square bucket, the rectangles that can be nearest to a point in it.

        A free point looks for blocked rectangles and a blocked point for free ones, so a bucket has two lists.
        Each round splits the buckets in four and keeps, of a parent's list, what is still in reach.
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
        self.first, self.sizes = torch.from_numpy(sizes.cumsum() - sizes), torch.from_numpy(sizes)
        ordered = member[key.argsort(kind="stable")]
        self.boxes = torch.from_numpy(np.concatenate([center - half, center + half], 1)[ordered])

    def linearize(self, points: Tensor) -> tuple[Tensor, Tensor]:
        local = (points - self.corner).reshape(-1, 2)
        local = (local @ self.turn if self.angle else local) / self.floor.resolution + 1
        x, y = local.nan_to_num(0.0).clamp(min=0).minimum(self.last).long().unbind(1)
        inside = self.padded[x * (self.floor.blocked.shape[1] + 2) + y]
        key = (x // self.width * self.count + y // self.width) * 2 + inside
        sizes = self.sizes[key]
        longest = self.longest if recording() or not len(key) else int(sizes.max())
        slots = torch.arange(longest, device=key.device).minimum(sizes[:, None] - 1)
        boxes = self.boxes[slots + self.first[key, None]]
        away = local[:, None] - local[:, None].clamp(boxes[..., :2], boxes[..., 2:])
        length, nearest = torch.hypot(away[..., 0], away[..., 1]).min(1)
        sign = 1 - 2 * inside.to(points.dtype)
        gradient = away.take_along_dim(nearest[:, None, None], 1)[:, 0] * (sign / length.clamp(min=1e-30))[:, None]
        gradient = gradient @ self.turn.T if self.angle else gradient
        return (length * sign * self.floor.resolution).view(points.shape[:-1]), gradient.view(points.shape)
