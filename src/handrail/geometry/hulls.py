"""The convex solids that a robot's links are made of."""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from handrail.geometry.tables import NONE, SEED, SEED_GRID, SHORTFALL_UNIT, SOLID, UNKNOWN_SHORTFALL, VERTEX, Table

CYLINDER_SIDES = 64
"""A cylinder counts as the prism round it, which stands out by 0.12% of the radius."""
ELLIPSOID_VERTICES = 1500
"""An ellipsoid counts as a polytope round it, which stands out by under 0.3% of its size."""
FEW = 12
"""So few vertices are searched faster one by one than along edges."""
SEED_BLOCK = 64
"""The corners are taken in one block for every so many vertices, to bound the memory."""
_NO_EDGES = np.zeros((0, 2), np.int32)


@dataclass(frozen=True, eq=False)
class Solid:
    """The convex hull of `vertices` (vertex, 3), grown by `radius`."""

    vertices: Table
    radius: float = 0.0
    edges: Table = field(default_factory=lambda: _NO_EDGES)
    """(edge, 2): the hull's edges, each both ways and in order. With none, every vertex is tried."""

    @classmethod
    def sphere(cls, radius: float) -> "Solid":
        """A sphere round the origin, or with a radius of 0 a point."""
        return cls(np.zeros((1, 3)), radius)

    @classmethod
    def capsule(cls, radius: float, half_length: float) -> "Solid":
        """A capsule along z. `half_length` leaves the caps out."""
        return cls(np.array([[0, 0, -half_length], [0, 0, half_length]], float), radius)

    @classmethod
    def box(cls, half: Table) -> "Solid":
        """A box with these half sides."""
        return cls(np.array([*itertools.product((-1.0, 1.0), repeat=3)]) * half)

    @classmethod
    def cylinder(cls, radius: float, half_length: float) -> "Solid":
        """A cylinder along z."""
        side = np.arange(CYLINDER_SIDES)
        rim = radius / math.cos(math.pi / CYLINDER_SIDES) * np.exp(1j * (side + 0.5) * math.tau / CYLINDER_SIDES)
        vertices = np.vstack([np.column_stack([rim.real, rim.imag, 0 * side + z]) for z in (-half_length, half_length)])
        ring = np.column_stack([side, np.roll(side, 1)])
        edges = np.vstack([ring, ring + CYLINDER_SIDES, np.column_stack([side, side + CYLINDER_SIDES])])
        return cls(vertices, 0.0, _both_ways(edges))

    @classmethod
    def ellipsoid(cls, radii: Table) -> "Solid":
        """An ellipsoid with these radii along the axes."""
        from scipy.spatial import ConvexHull

        points = spiral(ELLIPSOID_VERTICES)
        return cls.hull(points / -ConvexHull(points).equations[:, 3].max() * radii)

    @classmethod
    def hull(cls, points: Table, radius: float = 0.0) -> "Solid":
        """The convex hull of `points` (point, 3)."""
        from scipy.spatial import ConvexHull, QhullError

        try:
            triangles = ConvexHull(points).simplices
        except (QhullError, ValueError):  # flat points have no hull
            return cls(np.unique(points, axis=0), radius)
        used, triangles = np.unique(triangles, return_inverse=True)
        edges = triangles.reshape(-1, 3)[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
        return cls(points[used], radius, _both_ways(edges) if len(used) > FEW else _NO_EDGES)

    def placed(self, matrix: Table) -> "Solid":
        """The solid after a 4x4 transform, which may also scale or mirror one whose radius is 0."""
        return replace(self, vertices=self.vertices @ matrix[:3, :3].T + matrix[:3, 3])

    @cached_property
    def tables(self) -> tuple[Table, Table, Table, Table]:
        """Its `SOLID` record, `VERTEX` records, neighbours and `SEED` records, with indices that count from 0."""
        points, record, vertices = self.vertices, np.zeros(1, SOLID), np.zeros(len(self.vertices), VERTEX)
        starts = np.searchsorted(self.edges[:, 0], np.arange(len(points) + 1))
        vertices["position"], vertices["first"], vertices["end"] = points, starts[:-1], starts[1:]
        record["end"], record["radius"] = len(points), self.radius
        record["center"] = record["spine"] = record["inner"] = center = (points.min(0) + points.max(0)) / 2
        if len(points) > 1:
            record["extent"], record["inner"] = np.linalg.norm(points - center, axis=1).max(), points.mean(0)
            record["spine"], record["girth"] = _capsule_round(points, center)
        seeds = _seeds(points - center, record["extent"][0]) if len(self.edges) else np.zeros(0, SEED)
        record["seeds"] = 0 if len(seeds) else NONE
        return record, vertices, self.edges[:, 1].astype(np.uint32), seeds


def spiral(count: int) -> Table:
    """(count, 3): evenly spread unit vectors."""
    z = np.linspace(-1, 1, 2 * count + 1)[1::2]
    ring = np.sqrt(1 - z**2) * np.exp(1j * np.arange(count) * math.pi * (3 - math.sqrt(5)))
    return np.column_stack([ring.real, ring.imag, z])


@cache
def _cell_corners() -> tuple[Table, Table]:
    """The corners (corner, 3) of the cells in `SEED_GRID`, and the four (cell, 4) of each in `hull_support`'s order."""
    grid = np.indices((SEED_GRID + 1,) * 2).reshape(2, -1).T * 2 / SEED_GRID - 1
    faces = (np.column_stack([np.full(len(grid), sign), grid]) for sign in (1.0, -1.0))
    corners = np.vstack([np.roll(face, axis, 1) for face in faces for axis in range(3)])
    firsts = np.arange(len(corners)).reshape(6, SEED_GRID + 1, -1)[:, :-1, :-1].reshape(-1, 1)
    return corners, firsts + np.array([0, 1, SEED_GRID + 1, SEED_GRID + 2])


def _seeds(points: Table, extent: float) -> Table:
    """The `SEED` records of a hull. A vertex's shortfall is convex in the direction, so it is largest at a corner."""
    corners, cells = _cell_corners()
    blocks = np.array_split(corners, 1 + len(points) // SEED_BLOCK)
    furthest = np.concatenate([(block @ points.T).argmax(1) for block in blocks])
    heights, candidates = np.vecdot(corners, points[furthest]), np.minimum(furthest, 2**16 - 1)[cells]
    shortfalls = (heights[cells][:, None] - points[candidates] @ corners[cells].mT).max(2)
    seeds, units = np.zeros(len(cells), SEED), shortfalls.min(1) / max(extent, 1e-300) / SHORTFALL_UNIT
    seeds["vertex"] = candidates[np.arange(len(cells)), shortfalls.argmin(1)]
    seeds["shortfall"] = np.ceil(units - 1e-8).clip(0, UNKNOWN_SHORTFALL)
    return seeds


def _both_ways(edges: Table) -> Table:
    return np.unique(np.vstack([edges, edges[:, ::-1]]), axis=0).astype(np.int32)


def _capsule_round(points: Table, center: Table) -> tuple[Table, float]:
    """The ends (2, 3) and the radius of a capsule that holds `points`, along their longest direction."""
    offsets = points - center
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    local = offsets @ axes
    middle = (local.min(0) + local.max(0)) / 2 * [1, 1, 0]
    across = np.linalg.norm((local - middle)[:, :2], axis=1)
    caps = np.sqrt(across.max() ** 2 - across**2)
    low, high = sorted([(local[:, 2] + caps).min(), (local[:, 2] - caps).max()])
    return center + (middle + np.outer([low, high], [0, 0, 1])) @ axes.T, float(across.max()) * (1 + 1e-9)
