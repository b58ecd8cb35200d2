"""Triangle meshes for the 3-D view."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from handrail.arrays import Array
from handrail.errors import require

FINE, COARSE = 3, 1
"""The subdivisions of an icosahedron: 642 and 42 directions."""
RIM_SIDES = 64


class Mesh(NamedTuple):
    """Vertices (vertex, 3) and triangles (triangle, 3), which turn anticlockwise as seen from outside."""

    vertices: Array
    faces: Array

    def placed(self, matrix: Array) -> "Mesh":
        """The mesh after a 4x4 transform."""
        faces = self.faces if np.linalg.det(matrix) > 0 else self.faces[:, ::-1]
        return Mesh(self.vertices @ matrix[:3, :3].T + matrix[:3, 3], faces)


def merged(meshes: Iterable[Mesh]) -> Mesh:
    """Several meshes as one."""
    parts = [Mesh(np.zeros((0, 3)), np.zeros((0, 3), int)), *meshes]
    starts = np.cumsum([len(own.vertices) for own in parts])
    faces = [own.faces + start - len(own.vertices) for own, start in zip(parts, starts, strict=True)]
    return Mesh(np.vstack([own.vertices for own in parts]), np.vstack(faces))


@cache
def sphere(detail: int) -> Mesh:
    """The unit sphere."""
    own = require("trimesh.creation", "view").icosphere(detail)
    return Mesh(np.array(own.vertices), np.array(own.faces))


@cache
def directions(dimension: int, detail: int = FINE) -> Array:
    """(direction, 3): unit vectors all round a line, a plane or space, with 0 along the other axes."""
    if dimension == 1:
        return np.array([[1.0, 0, 0], [-1.0, 0, 0]])
    angles = np.linspace(0, 2 * np.pi, RIM_SIDES >> (FINE - detail), endpoint=False)
    return sphere(detail).vertices if dimension == 3 else np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def grown(points: Array, radius: float, ways: Array) -> Array:
    """Points whose hull is that of `points` (point, 3), grown by `radius` along some unit `ways`."""
    if not radius:
        return points
    heights = ways @ points.T
    way, point = np.nonzero(heights >= heights.max(1, keepdims=True) - 1e-9 * np.ptp(points, axis=0).max())
    return points[point] + radius * ways[way]


def hull(points: Array) -> Mesh:
    """The convex hull of `points` (point, 3). They may be flat."""
    own = ConvexHull(np.tile(points - points.mean(0), (4 if len(points) < 4 else 1, 1)), qhull_options="QJ Pp")
    corners = own.points[own.simplices]
    outward = np.vecdot(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), own.equations[:, :3]) >= 0
    used, faces = np.unique(np.where(outward[:, None], own.simplices, own.simplices[:, ::-1]), return_inverse=True)
    return Mesh(points[used % len(points)], faces.reshape(-1, 3))
