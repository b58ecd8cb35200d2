"""The clearance of one pair: a solid against all the elements of a group, through the group's tree."""

import math

from handrail.geometry.ball_tree import to_box
from handrail.geometry.clearance import (
    HULL_ROUNDING,
    ROUNDING,
    Query,
    at_slot,
    drift,
    element_bound,
)
from handrail.geometry.compiler import helper, inlined
from handrail.geometry.interiors import is_inside, way_out
from handrail.geometry.kinematics import Motion, deviation, displacement, frame, pull_back
from handrail.geometry.primitives import on_segment
from handrail.geometry.tables import (
    DEEPEST,
    FIRST_REFERENCE,
    HOLLOW,
    NONE,
    RATCHET,
    SECOND_REFERENCE,
    STRICT,
    Record,
    Table,
    Work,
    World,
)
from handrail.geometry.tracks import offset_at
from handrail.geometry.vectors import (
    ZERO,
    Vector,
    dot,
    flattened,
    norm,
    row_of,
    scale,
    step,
    store,
    subtract,
    transform,
    vector,
)

INTERIOR = -2
"""The element that stands for the inside of a group."""
WORTH = 0.25
"""Nodes are also tested against a solid's chord if that gains this share of its girth."""
EASING_ROUNDING = 1e-12
"""How much deeper an eased element may be entered, relative to the size of the numbers. It lets a robot slide."""


@inlined
def eased(value: float, first: float, second: float, query: Query) -> float:
    """`value`, less the violation that its values at the two references excuse."""
    level = max(first, second) if query.easing == RATCHET else min(first, second) if query.easing == DEEPEST else second
    return value - level + EASING_ROUNDING * (query.magnitude - level) if level < 0 else value


@inlined
def _seen(world: World, work: Work, pair: Record, local: Vector, slot: int) -> Vector:
    """A point of the pair's solid, in the frame of its group."""
    group = world.groups[pair.group]
    point = transform(frame(work.frames[slot], world.solids[pair.solid].body), local)
    if group.track != NONE:
        point = subtract(point, offset_at(world.tracks[group.track], world.knots, work.configs[slot, -1]))
    return flattened(point, group.planar)


@helper
def buried(world: World, work: Work, pair: Record, slot: int) -> bool:
    """Whether the pair's solid is inside a solid mesh or the walls of a map."""
    if pair.group == NONE or world.groups[pair.group].interior == HOLLOW:
        return False
    point = _seen(world, work, pair, vector(world.solids[pair.solid].inner), slot)
    return is_inside(world, work.nodes, world.groups[pair.group], point)


@inlined
def _plane_beside(boxes: Table, node: int, a: Vector, b: Vector) -> tuple[Vector, float]:
    """The normal and the offset of a plane that touches a node's box and faces a segment. Zero if they meet."""
    low, high = row_of(boxes, node), (boxes[node, 3], boxes[node, 4], boxes[node, 5])
    middle = scale(step(low, high, 1.0), 0.5)
    x, y, z = point = step(a, subtract(b, a), on_segment(subtract(a, middle), subtract(b, middle)))
    near = min(max(x, low[0]), high[0]), min(max(y, low[1]), high[1]), min(max(z, low[2]), high[2])
    away = subtract(point, near)
    length = norm(away)
    normal = scale(away, 1 / length) if length > 1e-150 else ZERO
    return normal, dot(normal, near) if length > 1e-150 else math.inf


@inlined
def _spine(world: World, work: Work, pair: Record, slot: int) -> tuple[Vector, Vector]:
    spine = world.solids[pair.solid].spine
    return _seen(world, work, pair, row_of(spine, 0), slot), _seen(world, work, pair, row_of(spine, 1), slot)


@helper
def _eased_bound(
    world: World, work: Work, pair: Record, element: int, query: Query, motion: Motion, need: float
) -> tuple[float, Vector, Vector]:
    """`element_bound`, with the query's easing."""
    bound, normal, witness = element_bound(world, work, pair, element, query, motion, need)
    if bound < need and query.easing != STRICT:
        first = second = 0.0
        for slot in (FIRST_REFERENCE, SECOND_REFERENCE):
            still = at_slot(query, slot, STRICT)
            level = element_bound(world, work, pair, element, still, _motion(world, work, pair, still), 0.0)[0]
            first, second = second, level
        bound = eased(bound, first, second, query)
    return -math.inf if math.isnan(bound) else bound, normal, witness


@inlined
def _motion(world: World, work: Work, pair: Record, query: Query) -> Motion:
    start, middle, end = query.start, query.middle, query.end
    own = displacement(world.joints, world.solids[pair.solid], pair.base, work, start, middle, end)
    if pair.group != NONE:
        return own
    other = displacement(world.joints, world.solids[pair.other], pair.base, work, start, middle, end)
    return Motion(own.moved + other.moved, own.strayed + other.strayed, own.bent + other.bent)


@helper
def scan(
    world: World, work: Work, pair: Record, query: Query, need: float, exhaustive: bool, skip: int
) -> tuple[float, int]:
    """A lower bound on a pair's clearance over a query, and the element that comes below `need`, if one does.

    It stops at the first such element unless it is `exhaustive`, when it finds the nearest. That element's normal and
    point are left in `work.witness`. The element `skip` is left out.
    """
    motion, least, found = _motion(world, work, pair, query), math.inf, NONE
    if pair.group == NONE:
        least, normal, witness = _eased_bound(world, work, pair, pair.other, query, motion, need)
        store(work.witness, 0, normal)
        store(work.witness, 1, witness)
        return least, NONE if least >= need else pair.other
    solid, group, slot = world.solids[pair.solid], world.groups[pair.group], query.middle
    padding = solid.radius + group.margin * query.margins - pair.relief
    slack = motion.moved + drift(world, work, group.track, query)
    if buried(world, work, pair, slot):
        depth, way = way_out(world, work.nodes, group, _seen(world, work, pair, vector(solid.inner), slot))
        store(work.witness, 0, way)
        store(work.witness, 1, transform(frame(work.frames[slot], solid.body), vector(solid.inner)))
        least = min(-depth - padding - slack, -ROUNDING * (query.magnitude + group.magnitude))
        return least, INTERIOR if least < need and skip != INTERIOR else NONE
    crossing = -padding if group.interior != HOLLOW and query.start != query.end else -math.inf
    enough = -math.inf if exhaustive else need
    need = max(need, crossing)  # below this, a facet's distance no longer says how deep the solid is
    padding += ROUNDING * (query.magnitude + group.magnitude) + HULL_ROUNDING * solid.extent + solid.girth
    a, b = _spine(world, work, pair, slot)
    (x, y, z), (c, d), (e, f), strayed = scale(step(a, b, 1.0), 0.5), (a, b), (a, b), slack
    wide = group.track == NONE and motion.strayed > motion.bent and world.links[group.root, 2] != 0
    if wide or (group.track == NONE and slack - motion.strayed > WORTH * solid.girth):  # the chord beats the middle
        (c, d), (e, f), strayed = (
            _spine(world, work, pair, query.start),
            _spine(world, work, pair, query.end),
            motion.strayed,
        )
    boxes, links, nodes, top = world.boxes, world.links, work.nodes, 1
    nodes[0] = 0
    while top and least >= enough:
        top -= 1
        node = group.root + nodes[top]
        normal, offset = _plane_beside(boxes, node, a, b)
        at_middle = min(dot(normal, a), dot(normal, b)) - slack
        at_start, at_end = min(dot(normal, c), dot(normal, d)), min(dot(normal, e), dot(normal, f))
        offset += boxes[node, 6] + padding
        bound = max(at_middle, min(at_start, at_end) - strayed) - offset
        if wide and bound < need < min(at_start, at_end) - offset:  # widths reach less far along this one normal
            curvature, first, last = deviation(
                world.joints, solid, pair.base, work, query.start, slot, query.end, normal
            )
            bound = max(bound, min(at_start - first, at_end - last) - curvature / 8 - offset)
        if bound >= need:
            least = min(least, bound)
        elif links[node, 2]:
            child = links[node, 2]
            swap = to_box(boxes, group.root + child, x, y, z) < to_box(boxes, group.root + child + 1, x, y, z)
            nodes[top], nodes[top + 1], top = child + swap, child + 1 - swap, top + 2
        else:
            for element in range(group.offset + links[node, 0], group.offset + links[node, 1]):
                if element == skip:
                    continue
                bound, normal, witness = _eased_bound(world, work, pair, element, query, motion, need)
                least = min(least, bound)
                if bound < need:
                    need, found = bound, element
                    store(work.witness, 0, normal)
                    store(work.witness, 1, witness)
                    if bound < enough:
                        break
    return (min(least, crossing - slack) if least < crossing else least), found


@helper
def gradient(world: World, work: Work, pair: Record, element: int, slot: int, out: Table) -> None:
    """Add to `out` (channel + 1,) the gradient of the clearance that the last scan found."""
    normal, point, frames = row_of(work.witness, 0), row_of(work.witness, 1), work.frames[slot]
    pull_back(world.joints, frames, world.solids[pair.solid].body, pair.base, point, normal, out)
    if pair.group == NONE:  # the other solid's nearest point lies along the normal, so this one has the same lever
        pull_back(world.joints, frames, world.solids[element].body, pair.base, point, scale(normal, -1.0), out)


@inlined
def source_of(world: World, pair: Record, element: int) -> int:
    """The constraint that an element belongs to. With no element, it is one of the pair's constraints."""
    if pair.group == NONE:
        return pair.source
    group = world.groups[pair.group]
    return group.source if group.source != NONE else world.shapes[element if element >= 0 else group.offset].source
