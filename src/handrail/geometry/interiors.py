"""Whether a point is inside what a group's facets enclose: a solid mesh, or the walls of a map."""

import math

from handrail.geometry.ball_tree import to_box
from handrail.geometry.compiler import helper, inlined
from handrail.geometry.primitives import point_distance
from handrail.geometry.tables import FACETS, GRID, Record, Table, World
from handrail.geometry.vectors import Vector, X, cross, dot, pose_of, row_of, scale, subtract, untransform

RAYS = ((0.9986, 0.0413, 0.0331), (0.0297, 0.9984, 0.0481), (0.0443, 0.0271, 0.9987))
"""They are skewed, so that they miss the edges of meshes that follow the axes. Two outvote one that meets an edge."""


@inlined
def _meets_box(boxes: Table, node: int, point: Vector, ray: Vector) -> bool:
    near, far = 0.0, math.inf
    for axis in range(3):
        one, other = (boxes[node, axis] - point[axis]) / ray[axis], (boxes[node, axis + 3] - point[axis]) / ray[axis]
        near, far = max(near, min(one, other)), min(far, max(one, other))
    return near <= far * (1 + 1e-12)


@inlined
def _crossing(facet: Table, point: Vector, ray: Vector) -> int:
    """1 if the ray leaves through the triangle's front, -1 if through its back, and 0 if it misses."""
    a, b, c = subtract(row_of(facet, 0), point), subtract(row_of(facet, 1), point), subtract(row_of(facet, 2), point)
    u, v, w, volume = dot(ray, cross(b, c)), dot(ray, cross(c, a)), dot(ray, cross(a, b)), dot(a, cross(b, c))
    return 1 if min(u, v, w, volume) > 0 else -1 if max(u, v, w, volume) < 0 else 0


@inlined
def _in_mesh(world: World, nodes: Table, group: Record, point: Vector) -> bool:
    for axis in range(3):
        if not world.boxes[group.root, axis] <= point[axis] <= world.boxes[group.root, axis + 3]:
            return False
    votes = 0
    for index in range(len(RAYS)):
        ray, winding, top = RAYS[index], 0, 1
        nodes[0] = 0
        while top:
            top -= 1
            node = group.root + nodes[top]
            if not _meets_box(world.boxes, node, point, ray):
                continue
            child = world.links[node, 2]
            if child:
                nodes[top], nodes[top + 1], top = child, child + 1, top + 2
                continue
            for facet in range(world.links[node, 0], world.links[node, 1]):
                winding += _crossing(world.facets[group.offset + facet], point, ray)
        votes += 1 if winding else -1
        if abs(votes) > 1:
            break
    return votes > 0


@helper
def is_inside(world: World, nodes: Table, group: Record, point: Vector) -> bool:
    """Whether `point`, in the frame of a group that has an interior, is where the robot may not be."""
    if group.interior != GRID:
        return _in_mesh(world, nodes, group, point) != group.inverted
    local = scale(untransform(pose_of(group.pose), point), 1 / group.resolution)
    first, width, height = group.cells[0], group.cells[1], group.cells[2]
    if not (0 <= local[0] < width and 0 <= local[1] < height):
        return True
    return world.cells[first + int(local[0]) * height + int(local[1])]


@helper
def way_out(world: World, nodes: Table, group: Record, point: Vector) -> tuple[float, Vector]:
    """The distance and the direction from a point to the nearest of a group's facets."""
    best, way, top = math.inf, X, 1
    nodes[0] = 0
    while top:
        top -= 1
        node = group.root + nodes[top]
        if to_box(world.boxes, node, point[0], point[1], point[2]) >= best * best:
            continue
        child = world.links[node, 2]
        if child:
            one = to_box(world.boxes, group.root + child, point[0], point[1], point[2])
            swap = one < to_box(world.boxes, group.root + child + 1, point[0], point[1], point[2])
            nodes[top], nodes[top + 1], top = child + swap, child + 1 - swap, top + 2
            continue
        for facet in range(world.links[node, 0], world.links[node, 1]):
            distance, away = point_distance(world, FACETS, group.offset + facet, point)
            if distance < best:
                best, way = distance, scale(away, -1.0)
    return best, way
