"""Bounds on the clearance between a solid and one element, at a configuration or along a straight line between two.

A plane that separates a solid from an obstacle at both ends of a line separates them all along it, but for how far the
solid strays from its chord. That, and the allowance for the widths, is subtracted.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from handrail.geometry.ball_tree import DEPTH
from handrail.geometry.compiler import allocating, helper, inlined
from handrail.geometry.gjk import Couple, closest, extremes
from handrail.geometry.kinematics import Motion, deviation, frame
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
    unit,
    unrotate,
    untransform,
    vector,
)

ROUNDING = 16 * 2.0**-52
"""The error of a distance in float64, relative to the size of the numbers involved."""
HULL_ROUNDING = 1e-10
"""How far a vertex may stand outside a computed hull, relative to the hull's size."""
ROUGHNESS = 0.2
"""On a stretch, a hull's furthest vertex need only be found to this share of how far its path bends."""
HOPE = 0.25
"""A plane is tried along a stretch only if its gap at the middle has this share of that distance to spare."""
Plane: TypeAlias = tuple[Vector, float, float]
"""A unit normal at the middle, which turns with the pair's base; the gap along it there; and the tolerance of gaps.
A normal of zero stands for a region to stay in. The depth in that is concave, so its ends bound it just as well."""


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
        np.full(SLOTS, np.nan),
        np.zeros((2, 4, 3)),
        np.empty(DEPTH + 2, np.int64),
        np.zeros((2, 3)),
    )


@inlined
def at_slot(query: Query, slot: int, easing: int) -> Query:
    """The same query, at one configuration."""
    return Query(slot, slot, slot, query.margins, query.magnitude, easing)


@inlined
def _may_split(query: Query) -> bool:
    """Whether a bound that falls short only makes the search split the stretch, so that its value does not matter."""
    return query.start != query.end and query.easing == STRICT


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


@inlined
def _gap_at(world: World, work: Work, pair: Record, element: int, slot: int, fixed: Vector, tolerance: float) -> float:
    """The gap at a slot along a normal that is `fixed` in the pair's base. If it is zero, the depth in a region."""
    couple = couple_at(world, work, pair, element, slot)
    if not dot(fixed, fixed):
        return _contained(world, couple)[0]
    return extremes(world, couple, rotate(frame(work.frames[slot], pair.base), fixed), tolerance)[0]


@helper
def _along(
    world: World, work: Work, pair: Record, element: int, query: Query, plane: Plane, strayed: float, need: float
) -> float:
    """A lower bound on the distance over the query, from one plane, refined only if that could make it reach `need`."""
    (normal, first, tolerance), kind, start, middle, end = (
        plane,
        _kind(world, pair),
        query.start,
        query.middle,
        query.end,
    )
    last, fixed = first, unrotate(frame(work.frames[middle], pair.base), normal)
    for slot in (start, end):
        if start != end:
            first, last = last, _gap_at(world, work, pair, element, slot, fixed, tolerance)
    index = _track(world, pair, kind, element)
    if index != NONE:
        track, times = world.tracks[index], work.configs[:, -1]
        wander = chord_deviation(track, world.knots, times[start], times[end]) + track.speed * _time_width(work, query)
        first, last = first - wander, last - wander
    if not strayed or min(first, last) - strayed >= need or (min(first, last) < need and _may_split(query)):
        return min(first, last) - strayed
    curvature = 0.0
    for solid in (pair.solid, element if kind == SOLIDS else NONE):
        if solid != NONE:
            own = deviation(world.joints, world.solids[solid], pair.base, work, start, middle, end, normal)
            curvature, first, last = curvature + own[0], first - own[1], last - own[2]
    if curvature <= 2 * abs(last - first):
        return min(first, last)
    return (first + last) / 2 - curvature / 8 - (last - first) ** 2 / (2 * curvature)  # the lowest point of a parabola


@helper
def element_bound(
    world: World, work: Work, pair: Record, element: int, query: Query, motion: Motion, need: float
) -> tuple[float, Vector, Vector]:
    """A lower bound on the clearance from one element, refined only until it reaches `need`.

    If it does not, the normal and the solid's nearest point at the middle come with it. Each step costs more than the
    one before: the ball round the solid, one rough plane, the best plane at the middle, and that plane at both ends.
    """
    solid, couple = world.solids[pair.solid], couple_at(world, work, pair, element, query.middle)
    padding, (moved, strayed, bent) = _padding(world, work, pair, element, query) - pair.relief, motion
    if couple.kind == SHAPES and world.shapes[element].contains:
        gap, normal, witness = _contained(world, couple)
        return (
            _along(world, work, pair, element, query, (ZERO, gap, 0.0), strayed, need + padding) - padding,
            normal,
            witness,
        )
    moved += drift(world, work, _track(world, pair, couple.kind, element), query)
    witness = transform(couple.pose, vector(solid.center))
    local = flattened(untransform(couple.place, witness), couple.planar)
    gap, normal = point_distance(world, couple.kind, element, local)
    bound = gap - solid.extent - moved - padding
    if bound >= need:
        return bound, normal, witness
    may_split = _may_split(query)
    tolerance = ROUGHNESS * bent if may_split else 0.0
    if solid.end > solid.first + 1:  # the way from the element to the solid's spine is a good first normal
        near = step(local, normal, -gap)
        a, b = _spine_end(world, couple, 0, near), _spine_end(world, couple, 1, near)
        gap, normal = point_distance(
            world, couple.kind, element, step(step(near, a, 1.0), subtract(b, a), on_segment(a, b))
        )
    normal = rotate(couple.place, normal)
    if (
        solid.end > solid.first + 1
        or couple.kind == SOLIDS
        or (couple.kind == SHAPES and world.shapes[element].kind == SUPERBALL)
    ):
        normal = unit(flattened(normal, couple.planar))
        rough = extremes(world, couple, normal, math.inf)[0]
        if rough - moved - padding >= need:
            return rough - moved - padding, normal, witness
        if may_split and rough - padding - HOPE * bent >= need:
            along = (
                _along(world, work, pair, element, query, (normal, rough, math.inf), strayed, need + padding) - padding
            )
            if along >= need:
                return along, normal, witness
        threshold = need + padding + HOPE * bent if may_split else -math.inf
        gap, normal, witness = closest(
            world, work.simplex, couple, normal, need + padding + moved, threshold, tolerance
        )
    if moved and gap - moved - padding < need and (not may_split or gap - padding - HOPE * bent >= need):
        along = _along(world, work, pair, element, query, (normal, gap, tolerance), strayed, need + padding)
        return (along if along > gap - moved else gap - moved) - padding, normal, witness
    return gap - moved - padding, normal, witness


@inlined
def _spine_end(world: World, couple: Couple, end: int, origin: Vector) -> Vector:
    """One end of the solid's spine, from an `origin` in the element's frame."""
    point = transform(couple.pose, row_of(world.solids[couple.solid].spine, end))
    return subtract(flattened(untransform(couple.place, point), couple.planar), origin)
