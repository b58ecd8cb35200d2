"""An octree of the space that is free, hidden or unknown, and its update from views.

A node is an int32: a state if it is a leaf, or else the index of the first of its eight children. Node 0 is the root.
The finest cells take the state of their centre. A larger cell is a leaf where all of its finest cells would agree, so
the ball round a hidden leaf stands out of hidden space no more than the ball round a finest cell does.
"""

import math

import numpy as np

from handrail.clouds import sight
from handrail.clouds.sight import AXIS, COLUMNS, EYE, RANGE, ROWS, START, along, extent, extremes, in_frustum, span
from handrail.geometry.compiler import compiled, inlined

UNKNOWN, FREE, HIDDEN, MIXED = -1, -2, -3, -4
HALF_DIAGONAL = math.sqrt(3) / 2 * (1 + 1e-9)
"""The radius of the ball round a cube of side 1, rounded up."""
CELL_ANGLE = 1 / 64
"""The finest cells subtend at most this angle at the nearest camera, in radians."""
WIDEST_ANGLE = 0.4
"""Beyond a camera's range cells may subtend more, with the distance squared, up to this."""
CORNER, SHORTEST_RANGE = 1.25, 2.5
"""For that, the range is the distance to an image's corner, in depths, and is at least this many metres."""
BESIDE_FREE, BESIDE_UNKNOWN, OUT_OF_VIEW = 1 / 20, 1 / 8, 1 / 4
"""Cells on the side of a shadow may be this share of their distance behind its obstacle. They err towards hidden."""
UNSHADOWED = 4.0
"""Where free space meets unknown space, cells may be this many times the finest. They err towards unknown."""
SILHOUETTE = 3.0
"""A neighbouring ray that ends this many cells earlier marks an obstacle's edge, and not a slope."""
MAX_DEPTH = 64
SLOT, BEFORE, NEXT, FIRST, NEAR, RECORD = range(6)
"""Kept of a cell while it is split: its place in the new tree, its node in the old, the octant to visit next, its first
child's place, and whether the robot is near."""


@compiled
def states(nodes: np.ndarray, root: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The state (n,) at each of `points` (n, 3). `root` is the root's centre and side; outside it all is unknown."""
    found = np.full(len(points), UNKNOWN, np.int8)
    for i in range(len(points)):
        x, y, z, half = points[i, 0] - root[0], points[i, 1] - root[1], points[i, 2] - root[2], root[3] / 2
        if abs(x) <= half and abs(y) <= half and abs(z) <= half:
            node = nodes[0]
            while node >= 0:
                node, half = nodes[node + (x >= 0) + 2 * (y >= 0) + 4 * (z >= 0)], half / 2
                x -= half if x >= 0 else -half
                y -= half if y >= 0 else -half
                z -= half if z >= 0 else -half
            found[i] = node
    return found


@compiled
def fuse(
    old: np.ndarray,
    root: np.ndarray,
    resolution: float,
    bounds: np.ndarray,
    views: np.ndarray,
    tables: np.ndarray,
    robot: np.ndarray,
    entered: bool,
    nodes: np.ndarray,
    balls: np.ndarray,
) -> tuple[int, int]:
    """Write the tree that follows `old` to `nodes`, and a ball round each hidden leaf to `balls` (len(nodes), 4).

    Args:
        resolution: the side of the smallest cell, in metres.
        bounds: (2, 3). What lies outside stays unknown.
        views: with `tables`, from `sight.pack`.
        robot: balls (n, 4) in which nothing becomes hidden.
        entered: whether they also free what is hidden already.

    Returns:
        The numbers of nodes and of balls, or (0, 0) if `nodes` is too short.
    """
    cells, splits = np.empty((MAX_DEPTH, 4)), np.empty((MAX_DEPTH, RECORD), np.int64)  # a stack
    x, y, z, size = root[0], root[1], root[2], root[3]
    before, slot, near, top, count, hidden = old[0], 0, len(robot) > 0, -1, 1, 0
    while True:
        finest, enough = _sides(views, resolution, x, y, z, size)
        spread = HALF_DIAGONAL * (size - finest)
        gap = _to_balls(robot, x, y, z) - HALF_DIAGONAL * finest if near else math.inf
        if _outside(bounds, x, y, z, size / 2):
            state = UNKNOWN
        elif before >= 0:
            state = MIXED
        else:
            state = _next_state(before, x, y, z, size, finest, enough, views, tables, gap, entered)
        nodes[slot] = count if state == MIXED else state
        if state == HIDDEN:
            balls[hidden, 0], balls[hidden, 1], balls[hidden, 2], balls[hidden, 3] = x, y, z, HALF_DIAGONAL * size
            hidden += 1
        elif state == MIXED:
            if count + 8 > len(nodes):
                return 0, 0
            top += 1
            cells[top, 0], cells[top, 1], cells[top, 2], cells[top, 3] = x, y, z, size
            splits[top, SLOT], splits[top, BEFORE], splits[top, NEXT] = slot, before, 0
            splits[top, FIRST], splits[top, NEAR] = count, gap < spread + 2 * HALF_DIAGONAL * finest
            count += 8
        while top >= 0 and splits[top, NEXT] == 8:
            if _all_free(nodes, splits[top, FIRST]):  # they are leaves, so they are the last nodes written
                nodes[splits[top, SLOT]], count = FREE, count - 8
            top -= 1
        if top < 0:
            return count, hidden
        octant, parent, size = splits[top, NEXT], splits[top, BEFORE], cells[top, 3] / 2
        x = cells[top, 0] + size * ((octant & 1) - 0.5)
        y = cells[top, 1] + size * ((octant >> 1 & 1) - 0.5)
        z = cells[top, 2] + size * ((octant >> 2) - 0.5)
        before = old[parent + octant] if parent >= 0 else parent
        slot, near = splits[top, FIRST] + octant, splits[top, NEAR] > 0
        splits[top, NEXT] += 1


@inlined
def _sides(views: np.ndarray, resolution: float, x: float, y: float, z: float, size: float) -> tuple[float, float]:
    """The side of the finest cells within a cell, and the side that is fine enough there beyond every range."""
    nearest = enough = math.inf if len(views) else 0.0
    for view in range(len(views)):
        distance, reach = _distance(views, view, EYE, x, y, z), CORNER * max(views[view, RANGE], SHORTEST_RANGE)
        angle = min(CELL_ANGLE * (distance / reach) ** 2, WIDEST_ANGLE)
        nearest, enough = min(nearest, distance), min(enough, angle * distance)
    while size > max(resolution, CELL_ANGLE * nearest):
        size /= 2
    return size, max(size, enough)


@inlined
def _outside(bounds: np.ndarray, x: float, y: float, z: float, half: float) -> bool:
    below = max(max(bounds[0, 0] - x, bounds[0, 1] - y), bounds[0, 2] - z)
    return max(below, max(max(x - bounds[1, 0], y - bounds[1, 1]), z - bounds[1, 2])) > half


@inlined
def _distance(rows: np.ndarray, row: int, at: int, x: float, y: float, z: float) -> float:
    """To the point whose coordinates start at column `at` of a row."""
    return math.sqrt((x - rows[row, at]) ** 2 + (y - rows[row, at + 1]) ** 2 + (z - rows[row, at + 2]) ** 2)


@inlined
def _to_balls(balls: np.ndarray, x: float, y: float, z: float) -> float:
    least = math.inf
    for i in range(len(balls)):
        least = min(least, _distance(balls, i, 0, x, y, z) - balls[i, 3])
    return least


@inlined
def _all_free(nodes: np.ndarray, first: int) -> bool:
    free = True
    for octant in range(8):
        free &= nodes[first + octant] == FREE
    return free


@inlined
def _next_state(
    state: int,
    x: float,
    y: float,
    z: float,
    size: float,
    finest: float,
    enough: float,
    views: np.ndarray,
    tables: np.ndarray,
    gap: float,
    entered: bool,
) -> int:
    """What becomes of a leaf, or MIXED if it must be split. `gap` is from its centre to where the robot frees cells.

    Being seen free beats all else. A shadow hides what is unknown, and a new shadow also what was free. `spread` is
    the radius that holds the centres of the cell's finest cells; `may_` is true of some of those, and `all_` of all.
    """
    spread = HALF_DIAGONAL * (size - finest)
    radius = spread + finest / 2
    may_clear = may_hide = may_renew = all_shadow = all_new = False
    is_free = is_vacated = is_shadow = is_new = False
    beside_free = beside_unknown = math.inf
    for view in range(len(views)):
        if not in_frustum(views, view, x, y, z, radius):
            continue
        depth, rows, columns = along(views, view, AXIS, x, y, z), views[view, ROWS], views[view, COLUMNS]
        (u, across), (v, down) = extent(views, view, 0, x, y, z, radius), extent(views, view, 1, x, y, z, radius)
        (left, right), (top, bottom) = span(u, across, columns), span(v, down, rows)
        if left >= right or top >= bottom:
            continue
        start = int(views[view, START])
        opened, free, shadow, new, last_free, last_shadow, last_new, vacated = extremes(
            tables, start, int(rows), int(columns), top, bottom, left, right
        )
        front, back, step = depth - spread, depth + spread, SILHOUETTE * finest
        if in_view := across <= u < columns - across and down <= v < rows - down:
            if free > back:
                return FREE
            all_shadow |= last_shadow < front
            all_new |= last_new < front
        if max(last_free, vacated) > front:
            may_clear, beside_free = True, min(beside_free, BESIDE_FREE * (depth - shadow))
        if (cast := shadow if state == UNKNOWN else new) < back:
            beside_unknown = min(beside_unknown, (BESIDE_UNKNOWN if in_view else OUT_OF_VIEW) * (depth - cast))
        may_hide |= shadow < back
        may_renew |= new < back
        is_vacated |= opened > back and vacated > front
        # The rest counts only if the cell is not split.
        is_shadow |= shadow + step < depth
        is_new |= new + step < depth
        if 0 <= u < columns and 0 <= v < rows:
            tile = np.uint64(start + int(v) * int(columns) + int(u))
            is_free |= min(tables[tile, sight.FREE], free + step) > depth
            is_shadow |= tables[tile, sight.SHADOW] <= depth
            is_new |= tables[tile, sight.NEW] <= depth
    if gap <= spread and (entered or state != HIDDEN):
        return FREE if gap <= -spread or (state == FREE and not may_renew) else MIXED
    if state == HIDDEN:
        if not may_clear:
            return HIDDEN
        if is_vacated and not may_hide:
            return UNKNOWN
    elif not (may_renew or (state == UNKNOWN and may_hide)):
        return MIXED if state == UNKNOWN and may_clear and size > UNSHADOWED * finest else state
    elif not may_clear and (all_new or (state == UNKNOWN and all_shadow)):
        return HIDDEN
    if size > max(enough, beside_free if may_clear else beside_unknown):
        return MIXED
    if is_free:
        return FREE
    return HIDDEN if is_new or (is_shadow and state == UNKNOWN) else state
