"""Spheres that provably enclose a solid: what the methods steer by, and what a user's own constraint is checked on.

A solid is first wrapped in a convex polytope, and spheres are chosen greedily to cover sample points of it. The proof
is separate. The spheres' power cells partition space, so they cut the polytope into convex pieces, and each sphere
grows to hold every vertex of its own piece.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from handrail.errors import require
from handrail.geometry.hulls import Solid, spiral
from handrail.robots.description import Array

TOLERANCE = 0.015
"""How far, in metres, a sphere may stand out from the solid."""
MOST = 16
"""The most spheres for one solid. The tolerance grows until they suffice."""
SAMPLES, FACES, DIRECTIONS = 2000, 300, 120
THINNEST = 1e-4


@lru_cache(maxsize=4096)
def enclosing(solid: Solid, tolerance: float) -> Array:
    """Spheres (sphere, 4) round a solid, each a centre and a radius."""
    if len(solid.vertices) > 2:
        spheres = _hull(solid.vertices, tolerance)
        spheres[:, 3] += solid.radius
        return spheres
    middle, half = solid.vertices.mean(0), (solid.vertices[-1] - solid.vertices[0]) / 2
    along, radius = _capsule(solid.radius, length := float(np.linalg.norm(half)), tolerance)
    return np.column_stack([middle + np.outer(along, half / (length or 1.0)), np.full(len(along), radius)])


def _capsule(radius: float, half_length: float, tolerance: float) -> tuple[Array, float]:
    """The places along its axis, and the radius, of a row of spheres round a capsule."""
    widest = math.sqrt((radius + tolerance) ** 2 - radius**2)
    inset = min(tolerance, half_length)
    count = min(MOST, math.ceil((half_length - inset) / widest) + 1)
    apart = (half_length - inset) / max(count - 1, 1)
    size = max(math.hypot(radius, apart), radius + inset)
    return np.linspace(inset - half_length, half_length - inset, count), size


def _hull(vertices: Array, tolerance: float) -> Array:
    """Spheres round the convex hull of `vertices` (vertex, 3)."""
    hull = require("scipy.spatial", "robots").ConvexHull
    try:
        wrapped = hull(vertices)
        vertices, normals = vertices[wrapped.vertices], np.unique(wrapped.equations[:, :3].round(3), axis=0)
    except RuntimeError:  # a flat mesh has no hull, and any planes that touch it will do
        normals = np.linalg.svd(np.cov(vertices.T, bias=True))[0]
        normals = np.vstack([normals, -normals])
    normals = np.vstack([normals[:: 1 + len(normals) // FACES], np.eye(3), -np.eye(3), spiral(DIRECTIONS)])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return _enclose(normals, lambda n: np.array([(vertices @ normal).max() for normal in n]), tolerance)


def _enclose(normals: Array, support: Callable[[Array], Array], tolerance: float) -> Array:
    """Spheres round the solid that reaches `support(normals)` along each of the unit `normals`."""
    levels = support(normals) + THINNEST
    corners = _corners(normals, levels)
    middle, low, high = corners.mean(0), corners.min(0), corners.max(0)
    sides = np.maximum(high - low, (high - low).max() / 30)
    counts = 2 * np.ceil(sides / (sides.prod() / SAMPLES) ** (1 / 3) / 2).astype(int) + 1
    grid = np.stack(np.meshgrid(*map(np.linspace, low, high, counts)), -1).reshape(-1, 3) - middle
    room = levels - normals @ middle
    points = grid / (grid @ normals.T / room).max(1, keepdims=True).clip(1)  # those outside move onto the surface
    depths = (room - points @ normals.T).min(1)
    deep = np.argsort(-depths)[: SAMPLES // 2]
    centers, depths = points[deep] + middle, depths[deep]
    samples = np.vstack([points + middle, corners])
    beyond = require("scipy.spatial", "robots").distance.cdist(centers, samples) - depths[:, None]
    while (chosen := _cover(beyond <= 0.9 * tolerance)) is None:
        tolerance *= 1.15
    centers, radii = centers[chosen], depths[chosen] + 0.9 * tolerance
    power = (centers**2).sum(1) - radii**2
    spheres = []
    for i, center in enumerate(centers):
        others = np.arange(len(centers)) != i
        toward = 2 * (centers[others] - center)
        lengths = np.linalg.norm(toward, axis=1)
        cuts = (power[others] - power[i]) / lengths + THINNEST  # cells overlap a little, so that none is a sliver
        piece = _corners(np.vstack([normals, toward / lengths[:, None]]), np.concatenate([levels, cuts]))
        if len(piece):
            spheres.append([*center, np.linalg.norm(piece - center, axis=1).max()])
    return np.array(spheres)


def _cover(covers: Array) -> list[int] | None:
    """A few rows of `covers` (candidate, sample) that together hold every sample, if `MOST` can."""
    chosen: list[int] = []
    left = covers
    while left.shape[1]:
        if len(chosen) == 2 * MOST or not left.any(0).all():
            return None
        chosen.append(int(np.count_nonzero(left, axis=1).argmax()))
        left = left[:, left[chosen[-1]] == 0]
    for row in list(chosen):
        if covers[[other for other in chosen if other != row]].any(0).all():
            chosen.remove(row)
    return chosen if len(chosen) <= MOST else None


def _corners(normals: Array, levels: Array) -> Array:
    """The vertices of the polytope `normals @ x <= levels`; none if it is far thinner than `THINNEST`."""
    rows = np.hstack([normals, np.ones((len(normals), 1))])
    deepest = require("scipy.optimize", "robots").linprog([0, 0, 0, -1], rows, levels, bounds=(None, None)).x
    if deepest[3] < THINNEST / 100:
        return np.empty((0, 3))
    planes = np.hstack([normals, -levels[:, None]])
    return require("scipy.spatial", "robots").HalfspaceIntersection(planes, deepest[:3]).intersections
