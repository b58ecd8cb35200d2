"""The signed distance between a robot's solid and a convex element, by Gilbert, Johnson and Keerthi's algorithm.

Every answer is the gap along some unit normal, which is a lower bound on the signed distance whatever the normal is.
So a search that stops early errs only on the safe side.
"""

import math
from typing import NamedTuple

from handrail.geometry.compiler import helper, inlined
from handrail.geometry.primitives import hull_support, on_segment, on_triangle, support
from handrail.geometry.tables import FACETS, PLANE, SHAPES, SOLIDS, Table, World
from handrail.geometry.vectors import (
    ZERO,
    Pose,
    Vector,
    cross,
    dot,
    flattened,
    norm,
    rotate,
    row_of,
    scale,
    shifted,
    step,
    store,
    subtract,
    transform,
    unit,
    unrotate,
    vector,
)

ITERATIONS = 48
PRECISION = 1e-9
"""The search ends when the distance is known to this share of itself."""
DEPTH_ITERATIONS = 16
"""The most refinements of the direction in which two overlapping bodies part soonest."""
STANDOFF = 0.02
"""Each one pulls them apart by their depth and this share more, and measures the distance there."""


class Couple(NamedTuple):
    """A solid and an element, each at its pose in the world."""

    solid: int
    pose: Pose
    kind: int
    element: int
    place: Pose
    planar: bool


@helper
def extremes(world: World, couple: Couple, normal: Vector, tolerance: float) -> tuple[float, Vector, Vector]:
    """The gap along `normal`, the solid's lowest point, and its offset from the element's highest. Radii are left out.

    Each point may be off by `tolerance`. The gap is then less than theirs, and still a lower bound.
    """
    pose, place, loose = couple.pose, couple.place, 0.0
    low, shortfall = hull_support(world, couple.solid, unrotate(pose, scale(normal, -1.0)), tolerance)
    if couple.kind == SOLIDS:
        high, loose = hull_support(world, couple.element, unrotate(place, normal), tolerance)
    else:
        high = support(world, couple.kind, couple.element, unrotate(place, normal))
    own = transform(pose, low)
    offset = flattened(subtract(subtract(own, place[3]), rotate(place, high)), couple.planar)
    return dot(normal, offset) - shortfall - loose, own, offset


@inlined
def _reduce(simplex: Table, size: int) -> tuple[Vector, Vector, int]:
    """The point of the simplex nearest to the origin, and the same mix of its points on the solid.

    The corners that play no part are dropped, and the number left is returned: 4 if the origin is inside.
    """
    corners, owns = simplex[0], simplex[1]
    newest, weights, one, two = row_of(corners, size - 1), (1.0, 0.0, 0.0), 0, 0
    nearest = newest
    if size == 2:
        share = on_segment(newest, row_of(corners, 0))
        nearest, weights = step(newest, subtract(row_of(corners, 0), newest), share), (1 - share, share, 0.0)
    enclosed = size == 4
    for face in range(0 if size < 3 else 1 if size == 3 else 3):
        b, c = row_of(corners, face), row_of(corners, (face + 1) % 3)
        if size == 4:
            normal = cross(subtract(b, newest), subtract(c, newest))
            if dot(normal, newest) * dot(normal, subtract(row_of(corners, (face + 2) % 3), newest)) < 0:
                continue  # the origin is on the inner side of this face
        point, shares = on_triangle(newest, b, c)
        if dot(point, point) < dot(nearest, nearest):
            nearest, weights, one, two = point, shares, face, (face + 1) % 3
        enclosed = False
    if enclosed:
        return ZERO, row_of(owns, size - 1), 4
    points = newest, row_of(corners, one), row_of(corners, two)
    sources = row_of(owns, size - 1), row_of(owns, one), row_of(owns, two)
    own, size = ZERO, 0
    for index in range(3):
        if weights[index] > 0:
            store(corners, size, points[index])
            store(owns, size, sources[index])
            own, size = step(own, sources[index], weights[index]), size + 1
    return nearest, own, size


@helper
def _separation(
    world: World, simplex: Table, couple: Couple, normal: Vector, enough: float, threshold: float, tolerance: float
) -> tuple[float, Vector, Vector]:
    """The widest gap found, its normal, and the solid's nearest point. The gap is not above 0 if the two overlap."""
    best, found, witness, size, distance = -1e300, normal, ZERO, 0, 1e300
    for _ in range(ITERATIONS):
        gap, own, offset = extremes(world, couple, normal, tolerance)
        if gap > best:
            best, found = gap, normal
        if best >= enough or distance < threshold or not distance - best > PRECISION * distance + 2 * tolerance:
            break
        store(simplex[0], size, offset)
        store(simplex[1], size, own)
        nearest, own, size = _reduce(simplex, size + 1)
        if not 0 < norm(nearest) < distance:
            break
        distance, normal, witness = norm(nearest), unit(nearest), own
    return best, found, witness


@inlined
def _trial_direction(world: World, couple: Couple, trial: int) -> Vector:
    """Either way along the element's three axes, or along a facet's normal."""
    axis = couple.place[trial // 2]
    if couple.kind == FACETS and trial < 2:
        facet = world.facets[couple.element]
        edge = subtract(row_of(facet, 1), row_of(facet, 0))
        axis = cross(edge, couple.place[2] if couple.planar else subtract(row_of(facet, 2), row_of(facet, 0)))
    return unit(flattened(scale(axis, 1.0 - 2 * (trial % 2)), couple.planar))


@helper
def closest(
    world: World, simplex: Table, couple: Couple, normal: Vector, enough: float, threshold: float, tolerance: float
) -> tuple[float, Vector, Vector]:
    """The signed distance, less both radii; the unit normal from the element to the solid; and the solid's point.

    The depth of an overlap is that of the best direction found, so it may be overstated and is never understated.

    Args:
        normal: a first guess.
        enough: the search ends as soon as the gap reaches this.
        threshold: it also ends as soon as the distance is known to be below this.
        tolerance: as for `extremes`. The gap need be no more exact.
    """
    solid, pose, place = world.solids[couple.solid], couple.pose, couple.place
    center, normal = transform(pose, vector(solid.center)), unit(flattened(normal, couple.planar))
    if couple.kind == SHAPES and world.shapes[couple.element].kind == PLANE:
        gap, own, _ = extremes(world, couple, normal, tolerance)
        return gap, normal, own
    best, found, witness, apart = -1e300, normal, center, 0.0
    for done in range(DEPTH_ITERATIONS):
        moved = Couple(
            couple.solid, shifted(pose, scale(found, apart)), couple.kind, couple.element, place, couple.planar
        )
        gap, normal, own = _separation(
            world, simplex, moved, found, math.inf if done else enough, -math.inf if done else threshold, tolerance
        )
        if not done and (gap > 0 or gap >= enough or threshold > 0):
            return gap, normal, own
        gap, own = gap - apart * dot(normal, found), step(own, found, -apart)
        if done:
            witness = own
            if not gap > best + 1e-7 * abs(best):
                break
        best, found = gap, normal
        for trial in range(0 if done else 6):
            normal = _trial_direction(world, couple, trial)
            gap = extremes(world, couple, normal, tolerance)[0]
            if gap > best:
                best, found = gap, normal
        apart = -best * (1 + STANDOFF) + 1e-6 * solid.extent
    return best, found, witness
