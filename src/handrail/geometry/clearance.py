"""Bounds on the clearance between a solid and one element, at a configuration or along a straight line between two.

A plane that separates a solid from an obstacle at both ends of a line separates them all along it, but for how far the
solid strays from its chord. That, and the allowance for the widths, is subtracted.
"""

import math
from typing import NamedTuple

import numpy as np

from handrail.geometry.ball_tree import DEPTH
from handrail.geometry.compiler import allocating, helper, inlined
from handrail.geometry.gjk import Couple, closest, extremes
from handrail.geometry.kinematics import deviation, frame
from handrail.geometry.primitives import on_segment, point_distance, radius_of, shape_distance
from handrail.geometry.tables import (
    NONE,
    SHAPES,
    SLOTS,
    SOLIDS,
    STRICT,
    SUPERBALL,
    Record,
    Work,
    World,
)
from handrail.geometry.tracks import chord_deviation, offset_at
from handrail.geometry.vectors import (
    ZERO,
    Pose,
    Vector,
    X,
    Y,
    Z,
    dot,
    flattened,
    pose_of,
    rotate,
    row_of,
    scale,
    shifted,
    step,
    subtract,
    transform,
    unrotate,
    untransform,
    vector,
)

ROUNDING = 16 * 2.0**-52
"""The error of a distance in float64, relative to the size of the numbers involved."""
HULL_ROUNDING = 1e-10
"""How far a vertex may stand outside a computed hull, relative to the hull's size."""


class Query(NamedTuple):
    """Which slots of the work to look between, and how. All three are the same for one configuration."""

    start: int
    middle: int
    end: int
    margins: float
    """The share of the constraints' margins that counts: 1 or 0."""
    magnitude: float
    """The size of the path's numbers."""
    easing: int


@allocating
def new_work(world: World, columns: int) -> Work:
    """Scratch memory for paths of this many columns."""
    return Work(
        np.zeros((SLOTS, columns)),
        np.zeros((SLOTS, columns)),
        np.empty((SLOTS, len(world.joints), 4, 3)),
        np.zeros((2, 4, 3)),
        np.empty(DEPTH + 2, np.int64),
        np.zeros((2, 3)),
    )


@inlined
def at_slot(query: Query, slot: int, easing: int) -> Query:
    """The same query, at one configuration."""
    return Query(slot, slot, slot, query.margins, query.magnitude, easing)


@inlined
def _kind(world: World, pair: Record) -> int:
    return SOLIDS if pair.group == NONE else world.groups[pair.group].kind


@inlined
def _track(world: World, pair: Record, kind: int, element: int) -> int:
    return NONE if kind == SOLIDS else world.shapes[element].track if kind == SHAPES else world.groups[pair.group].track


@helper
def couple_at(world: World, work: Work, pair: Record, element: int, slot: int) -> Couple:
    """The pair's solid and one element, where they are at a slot."""
    kind, frames = _kind(world, pair), work.frames[slot]
    place: Pose = X, Y, Z, ZERO
    if kind == SOLIDS:
        place = frame(frames, world.solids[element].body)
    elif kind == SHAPES:
        place = pose_of(world.shapes[element].pose)
    track = _track(world, pair, kind, element)
    if track != NONE:
        place = shifted(place, offset_at(world.tracks[track], world.knots, work.configs[slot, -1]))
    pose = frame(frames, world.solids[pair.solid].body)
    return Couple(pair.solid, pose, kind, element, place, kind != SOLIDS and world.groups[pair.group].planar)


@inlined
def _padding(world: World, work: Work, pair: Record, element: int, query: Query) -> float:
    """What is taken off a distance: the radii, the margin, and what rounding could hide."""
    solid, kind = world.solids[pair.solid], _kind(world, pair)
    radius, margin, size, extent = radius_of(world, kind, element), 0.0, query.magnitude, solid.extent
    if kind == SHAPES:
        shape = world.shapes[element]
        radius, margin, size = -radius if shape.contains else radius, shape.margin, size + shape.magnitude
    elif kind == SOLIDS:
        margin, extent = pair.margin, extent + world.solids[element].extent
    else:
        margin, size = world.groups[pair.group].margin, size + world.groups[pair.group].magnitude
    track = _track(world, pair, kind, element)
    if track != NONE:
        size += world.tracks[track].speed * (abs(work.configs[query.start, -1]) + abs(work.configs[query.end, -1]))
    padding = solid.radius + radius + margin * query.margins
    return padding + ROUNDING * (size + abs(padding)) + HULL_ROUNDING * extent


@inlined
def _time_width(work: Work, query: Query) -> float:
    return max(work.widths[query.start, -1], work.widths[query.end, -1])


@inlined
def drift(world: World, work: Work, track: int, query: Query) -> float:
    """How far a moving obstacle can be from where it is at the middle."""
    if track == NONE:
        return 0.0
    half = (work.configs[query.end, -1] - work.configs[query.start, -1]) / 2
    return world.tracks[track].speed * (half + _time_width(work, query))


@helper
def _contained(world: World, couple: Couple) -> tuple[float, Vector, Vector]:
    """As `closest`, for a convex region to stay in: the solid is nearest to leaving it at a vertex."""
    solid, best, normal, witness = world.solids[couple.solid], math.inf, X, ZERO
    for vertex in range(solid.first, solid.end):
        point = transform(couple.pose, vector(world.vertices[vertex].position))
        local = flattened(untransform(couple.place, point), couple.planar)
        distance, outward = shape_distance(world.shapes[couple.element], local)
        if not -distance >= best:
            best, normal, witness = -distance, scale(rotate(couple.place, outward), -1.0), point
    return best, normal, witness


@helper
def _along(world: World, work: Work, pair: Record, element: int, query: Query, normal: Vector, gap: float) -> float:
    """A lower bound on the distance over the query, from the plane with this normal at its middle.

    `gap` is the gap along the normal at the middle, or NaN if that is not known. A normal of zero stands for a region
    to stay in. Its distance is concave, so its ends bound it just as well.
    """
    kind, start, middle, end = _kind(world, pair), query.start, query.middle, query.end
    curvature, first, last = deviation(
        world.joints, world.solids[pair.solid], pair.base, work, start, middle, end, normal
    )
    if kind == SOLIDS:
        more = deviation(world.joints, world.solids[element], pair.base, work, start, middle, end, normal)
        curvature, first, last = curvature + more[0], first + more[1], last + more[2]
    fixed = unrotate(frame(work.frames[middle], pair.base), normal)  # the plane turns with the body that both share
    for slot in (start, end):
        if start != end or math.isnan(gap):
            couple, own = (
                couple_at(world, work, pair, element, slot),
                rotate(frame(work.frames[slot], pair.base), fixed),
            )
            gap = dot(own, extremes(world, couple, own)[1]) if dot(own, own) else _contained(world, couple)[0]
        if start == end:
            first = last = gap - first
            break
        first, last = (gap - first, last) if slot == start else (first, gap - last)
    bound = min(first, last)
    if not curvature <= 2 * abs(last - first):  # the parabola below the chord has its lowest point between the ends
        bound = (first + last) / 2 - curvature / 8 - (last - first) ** 2 / (2 * curvature)
    index = _track(world, pair, kind, element)
    if index != NONE:
        track, times = world.tracks[index], work.configs[:, -1]
        bound -= chord_deviation(track, world.knots, times[start], times[end]) + track.speed * _time_width(work, query)
    return bound


@helper
def element_bound(
    world: World, work: Work, pair: Record, element: int, query: Query, moved: float, need: float
) -> tuple[float, Vector, Vector]:
    """A lower bound on the clearance from one element, refined only until it reaches `need`.

    If it does not, the normal and the solid's nearest point at the middle come with it.
    """
    solid, couple = world.solids[pair.solid], couple_at(world, work, pair, element, query.middle)
    padding = _padding(world, work, pair, element, query) - pair.relief
    if couple.kind == SHAPES and world.shapes[element].contains:
        gap, normal, witness = _contained(world, couple)
        return _along(world, work, pair, element, query, ZERO, gap) - padding, normal, witness
    moved += drift(world, work, _track(world, pair, couple.kind, element), query)
    witness = transform(couple.pose, vector(solid.center))
    local = flattened(untransform(couple.place, witness), couple.planar)
    distance, normal = point_distance(world, couple.kind, element, local)
    bound = distance - solid.extent - moved - padding
    if bound >= need:
        return bound, normal, witness
    gap, normal = distance, rotate(couple.place, normal)
    if solid.end > solid.first + 1:  # most near misses are settled by the capsule round the solid
        near = step(local, unrotate(couple.place, normal), -distance)
        a, b = _spine_end(world, couple, 0, near), _spine_end(world, couple, 1, near)
        local = step(step(near, a, 1.0), subtract(b, a), on_segment(a, b))
        normal = rotate(couple.place, point_distance(world, couple.kind, element, local)[1])
    if (
        solid.end > solid.first + 1
        or couple.kind == SOLIDS
        or (couple.kind == SHAPES and world.shapes[element].kind == SUPERBALL)
    ):
        threshold = need + padding if query.start != query.end and query.easing == STRICT else -math.inf
        gap, normal, witness = closest(world, work.simplex, couple, normal, need + padding + moved, threshold)
    if (
        moved
        and gap - moved - padding < need
        and (query.start == query.end or query.easing != STRICT or gap - padding >= need)
    ):
        along = _along(world, work, pair, element, query, normal, gap)
        return (along if along > gap - moved else gap - moved) - padding, normal, witness
    return gap - moved - padding, normal, witness


@inlined
def _spine_end(world: World, couple: Couple, end: int, origin: Vector) -> Vector:
    """One end of the solid's spine, from an `origin` in the element's frame."""
    point = transform(couple.pose, row_of(world.solids[couple.solid].spine, end))
    return subtract(flattened(untransform(couple.place, point), couple.planar), origin)
