"""Convex elements in their own frames: the support function of each, and its signed distance from a point."""

import math

import numpy as np

from handrail.geometry.compiler import helper, inlined
from handrail.geometry.tables import (
    BALLS,
    BOX,
    CYLINDER,
    FACETS,
    NONE,
    PLANE,
    SEED_GRID,
    SHAPES,
    SHORTFALL_UNIT,
    UNKNOWN_SHORTFALL,
    Record,
    World,
)
from handrail.geometry.vectors import (
    ZERO,
    Vector,
    Z,
    cross,
    dot,
    norm,
    row_of,
    scale,
    step,
    subtract,
    unit,
    vector,
)


@helper
def hull_support(world: World, index: int, direction: Vector, tolerance: float) -> tuple[Vector, float]:
    """The furthest vertex of a solid along a unit `direction` to within `tolerance`, and how short it may fall.

    If its seed will not do, it climbs: on a convex hull, a vertex with no higher neighbour is the highest.
    """
    solid, vertices = world.solids[np.uint64(index)], world.vertices
    first = best = np.uint64(solid.first)
    if solid.seeds == NONE:
        height = -math.inf
        for other in range(first, np.uint64(solid.end)):
            own = dot(vector(vertices[other].position), direction)
            best, height = np.uint64(other) if own > height else best, max(own, height)
        return vector(vertices[best].position), 0.0
    seed = world.seeds[np.uint64(solid.seeds + _cell(direction))]
    best, shortfall = first + np.uint64(seed.vertex), seed.shortfall * SHORTFALL_UNIT * solid.extent
    if shortfall <= tolerance and seed.shortfall != UNKNOWN_SHORTFALL:
        return vector(vertices[best].position), shortfall
    height = dot(vector(vertices[best].position), direction)
    while True:
        last = best
        for edge in range(np.uint64(vertices[last].first), np.uint64(vertices[last].end)):
            neighbour = first + np.uint64(world.edges[edge])
            own = dot(vector(vertices[neighbour].position), direction)
            best, height = neighbour if own > height else best, max(own, height)
        if best == last:
            return vector(vertices[best].position), 0.0


@inlined
def _cell(direction: Vector) -> int:
    """Where a direction meets the cube of `SEED_GRID`. It has no branch, which the processor could not predict."""
    x, y, z = direction
    on_y, on_z = abs(y) > abs(x), abs(z) > max(abs(x), abs(y))
    main = z if on_z else y if on_y else x
    u, v = x if on_z else z if on_y else y, y if on_z else x if on_y else z
    face, half = (2 if on_z else int(on_y)) + 3 * (main < 0), SEED_GRID / 2
    row, column = int(u * (half / abs(main)) + half), int(v * (half / abs(main)) + half)
    return (face * SEED_GRID + min(max(row, 0), SEED_GRID - 1)) * SEED_GRID + min(max(column, 0), SEED_GRID - 1)


@helper
def power_norm(a: Vector, power: float) -> tuple[float, Vector]:
    """`sum(|a| ** power) ** (1 / power)`, and its gradient."""
    longest = max(abs(a[0]), abs(a[1]), abs(a[2]))
    if not longest > 0:
        return 0.0, (1.0, 0.0, 0.0)
    x, y, z = abs(a[0]) / longest, abs(a[1]) / longest, abs(a[2]) / longest
    u, v, w = x ** (power - 1) * (x > 0), y ** (power - 1) * (y > 0), z ** (power - 1) * (z > 0)
    total = u * x + v * y + w * z
    root = total ** (1 / power)
    return longest * root, scale((math.copysign(u, a[0]), math.copysign(v, a[1]), math.copysign(w, a[2])), root / total)


@inlined
def _signed(size: float, direction: float) -> float:
    return size if direction > 0 else -size if direction < 0 else 0.0


@inlined
def support(world: World, kind: int, index: int, direction: Vector) -> Vector:
    """The point of a ball, a facet or a shape, less its radius, that lies furthest along `direction`."""
    if kind == BALLS:
        return row_of(world.balls, index)
    if kind == FACETS:
        a, b, c = row_of(world.facets[index], 0), row_of(world.facets[index], 1), row_of(world.facets[index], 2)
        best = a if dot(a, direction) >= dot(b, direction) else b
        return best if dot(best, direction) >= dot(c, direction) else c
    shape = world.shapes[index]
    x, y, z = vector(shape.size)
    if shape.kind == BOX:
        return _signed(x, direction[0]), _signed(y, direction[1]), _signed(z, direction[2])
    if shape.kind == CYLINDER:
        rim = scale(unit((direction[0], direction[1], 0.0)), x)
        return rim[0], rim[1], _signed(z, direction[2])
    if shape.kind == PLANE:
        return ZERO  # it is only ever asked along its own normal
    return scale(power_norm(direction, shape.power / max(shape.power - 1, 1e-15))[1], x)


@inlined
def radius_of(world: World, kind: int, index: int) -> float:
    """How far an element is grown."""
    if kind == SHAPES:
        return world.shapes[index].radius
    return world.balls[index, 3] if kind == BALLS else 0.0 if kind == FACETS else world.solids[index].radius


@inlined
def _box_distance(point: Vector, size: Vector) -> tuple[float, Vector]:
    x, y, z = abs(point[0]) - size[0], abs(point[1]) - size[1], abs(point[2]) - size[2]
    way = (max(x, 0.0), max(y, 0.0), max(z, 0.0))
    distance = norm(way)
    if distance > 0:
        way = scale(way, 1 / distance)
    else:
        distance = max(x, y, z)
        way = (1.0, 0.0, 0.0) if x == distance else (0.0, 1.0, 0.0) if y == distance else Z
    return distance, (math.copysign(way[0], point[0]), math.copysign(way[1], point[1]), math.copysign(way[2], point[2]))


@helper
def shape_distance(shape: Record, point: Vector) -> tuple[float, Vector]:
    """The signed distance from a shape, less its radius, to a point; and its gradient. It is negative inside.

    For a superball it is a lower bound: the distance to a tangent plane.
    """
    size = vector(shape.size)
    if shape.kind == BOX:
        return _box_distance(point, size)
    if shape.kind == PLANE:
        return point[2], Z
    if shape.kind == CYLINDER:
        outward = unit((point[0], point[1], 0.0))
        distance, way = _box_distance((abs(dot(point, outward)), 0.0, point[2]), (size[0], math.inf, size[2]))
        return distance, (outward[0] * way[0], outward[1] * way[0], way[2])
    length, gradient = power_norm(point, shape.power)
    if shape.contains:  # `size[1]` is the radius of the largest round ball inside it
        return (length - size[0]) * size[1] / size[0], scale(gradient, size[1] / size[0])
    return (length - size[0]) / norm(gradient), unit(gradient)


@inlined
def on_segment(a: Vector, b: Vector) -> float:
    """The share of the way from `a` to `b` at which the segment is nearest to the origin."""
    edge = subtract(b, a)
    square = dot(edge, edge)
    return min(max(-dot(a, edge) / square, 0.0), 1.0) if square > 0 else 0.0


@helper
def on_triangle(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector]:
    """The point of a triangle that is nearest to the origin, and its barycentric weights."""
    normal = cross(subtract(b, a), subtract(c, a))
    u, v, w = dot(normal, cross(b, c)), dot(normal, cross(c, a)), dot(normal, cross(a, b))
    if min(u, v, w) > 0:
        return scale(normal, dot(normal, a) / dot(normal, normal)), scale((u, v, w), 1 / (u + v + w))
    share = on_segment(a, b)
    best, weights = step(a, subtract(b, a), share), (1 - share, share, 0.0)
    share = on_segment(b, c)
    other = step(b, subtract(c, b), share)
    if dot(other, other) < dot(best, best):
        best, weights = other, (0.0, 1 - share, share)
    share = on_segment(a, c)
    other = step(a, subtract(c, a), share)
    if dot(other, other) < dot(best, best):
        best, weights = other, (1 - share, 0.0, share)
    return best, weights


@helper
def point_distance(world: World, kind: int, index: int, point: Vector) -> tuple[float, Vector]:
    """A lower bound on the signed distance from an element, less its radius, to a point; and the way from it.

    It is exact for all but superballs and solids. A solid counts as the capsule that holds it.
    """
    if kind == SHAPES:
        return shape_distance(world.shapes[index], point)
    if kind == BALLS:
        away, girth = subtract(point, row_of(world.balls, index)), 0.0
    elif kind == FACETS:
        facet = world.facets[index]
        a, b = subtract(point, row_of(facet, 0)), subtract(point, row_of(facet, 1))
        c = subtract(point, row_of(facet, 2))
        way = unit(on_triangle(a, b, c)[0])  # on a sliver this is inexact, and the gap along it is still a bound
        return max(min(dot(way, a), dot(way, b), dot(way, c)), 0.0), way
    else:
        solid = world.solids[index]
        a, b = subtract(point, row_of(solid.spine, 0)), subtract(point, row_of(solid.spine, 1))
        away, girth = step(a, subtract(b, a), on_segment(a, b)), solid.girth
    return norm(away) - girth, unit(away)
