"""The space that obstacles hide from the cameras, as balls that fill it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from handrail.clouds import octree, removal, sight
from handrail.clouds.camera import FARTHEST
from handrail.clouds.sight import View
from handrail.constraints.base import Constraint
from handrail.errors import InputError

MAX_CELLS = 2**24
SPARE_CELLS = 2**18
"""An update first makes room for this many more cells than there are."""
OCTANTS = np.array(list(itertools.product((-1, 1), repeat=3)))
PROBES = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
"""A point and its six neighbours along the axes."""
CUT_GROWTH = 1 / 200
"""Round an ignored shape, cells may be this times the square of their distance from the first camera, per metre."""


@dataclass(frozen=True)
class HiddenSpace:
    """Which space is hidden, free or unknown. An update gives a new object.

    Attributes:
        resolution: the side of the smallest cell, in metres.
        bounds: (2, 3), the box outside which nothing is hidden.
        root: (4,), the centre and side of the octree, from the first frame on.
        balls: (n, 4), one round each hidden cell.
    """

    resolution: float
    bounds: np.ndarray
    root: np.ndarray = field(default_factory=lambda: np.zeros(4))
    nodes: np.ndarray = field(default_factory=lambda: np.full(1, octree.UNKNOWN, np.int32))
    balls: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each of `points` (n, 3) is in a hidden cell."""
        return octree.states(self.nodes, self.root, np.ascontiguousarray(points, np.float64)) == octree.HIDDEN

    def is_free(self, points: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Whether each of `points` (n, 3) lies in free space, by more than its depth (n,) and the smallest cell."""
        free = np.ones(len(points), bool)
        for probe in PROBES:
            probes = points.compress(free, 0) + (depths[free] + self.resolution)[:, None] * probe
            free[free] = octree.states(self.nodes, self.root, probes) == octree.FREE
        return free

    def updated(self, views: Sequence[View], robot: np.ndarray, entered: bool) -> "HiddenSpace":
        """This space after `views`. In the balls `robot` (n, 4) nothing becomes hidden, or stays so if `entered`."""
        packed, tables = sight.pack(views)
        eyes, root = packed[:, sight.EYE : sight.EYE + 3], self.root
        if not root[3]:
            if not views:
                return self
            root = np.append(eyes[0], self.resolution * 2.0 ** math.ceil(math.log2(2 * FARTHEST / self.resolution)))
        if (np.abs(eyes - root[:3]) > FARTHEST / 2).any():
            raise InputError(f"a camera is over {FARTHEST / 2:g} m from the first frame: call reset to start anew")
        capacity = len(self.nodes) + SPARE_CELLS
        while True:
            nodes, balls = np.empty(capacity, np.int32), np.empty((capacity, 4))
            scene = self.resolution, self.bounds, packed, tables, robot, entered
            count, hidden = octree.fuse(self.nodes, root, *scene, nodes, balls)
            if count:
                return replace(self, root=root, nodes=nodes[:count], balls=balls[:hidden])
            if capacity >= MAX_CELLS:
                raise InputError(f"hidden space has at most {MAX_CELLS:,} cells: give bounds, or a coarser resolution")
            capacity = min(4 * capacity, MAX_CELLS)

    def outside(self, shapes: list[Constraint]) -> np.ndarray:
        """Balls (n, 4) that fill the hidden space outside `shapes`.

        Cells that touch a shape are split, and the finest of those are left out. Far away, splitting stops earlier and
        the cells stay.
        """
        balls, kept = self.balls, []
        while shapes and len(balls):
            touching = removal.in_shapes(shapes, balls[:, :3], balls[:, 3])
            kept.append(balls.compress(~touching, 0))
            balls = balls.compress(touching, 0)
            balls = balls.compress(~removal.in_shapes(shapes, balls[:, :3], -balls[:, 3]), 0)
            sides, distances = balls[:, 3] / octree.HALF_DIAGONAL, np.linalg.norm(balls[:, :3] - self.root[:3], axis=1)
            coarse = sides > np.maximum(1.5 * self.resolution, octree.CELL_ANGLE * distances)
            far = sides < distances * np.minimum(CUT_GROWTH * distances, octree.BESIDE_UNKNOWN)
            kept.append(balls[coarse & far])
            balls, sides = balls[coarse & ~far], sides[coarse & ~far]
            centers = balls[:, None, :3] + sides[:, None, None] / 4 * OCTANTS
            balls = np.column_stack([centers.reshape(-1, 3), np.repeat(balls[:, 3] / 2, len(OCTANTS))])
        return np.concatenate(kept) if kept else balls
