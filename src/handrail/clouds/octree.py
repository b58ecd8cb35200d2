"""An octree of the space that is free, hidden or unknown, and its update from views.

A node is an int32: a state if it is a leaf, or else the index of the first of its eight children. Node 0 is the root.
The finest cells take the state of their centre. A larger cell is a leaf where all of its finest cells would agree, so
the ball round a hidden leaf stands out of hidden space no more than the ball round a finest cell does.
"""

import math

import numpy as np

from handrail.clouds import sight
from handrail.clouds.sight import COLUMNS, EYE, ROWS, START, along, extent, extremes, in_frustum, span
from handrail.geometry.compiler import compiled, inlined

UNKNOWN, FREE, HIDDEN, MIXED = -1, -2, -3, -4
HALF_DIAGONAL = math.sqrt(3) / 2 * (1 + 1e-9)
"""The radius of the ball round a cube of side 1, rounded up."""
CELL_ANGLE = 1 / 64
"""The finest cells subtend at most this angle at the nearest camera, in radians."""
BESIDE_FREE, BESIDE_UNKNOWN = 1 / 20, 1 / 8
"""Cells on the side of a shadow may be this share of their distance behind its obstacle. They err towards hidden."""
DISTANT = 12.0
"""Beside unknown space the share grows, up to a half, as the distance behind the obstacle over this, in metres."""
UNSHADOWED = 4.0
"""Where free space meets unknown space, cells may be this many times the finest. They err towards unknown."""
SILHOUETTE = 3.0
"""A neighbouring ray that ends this many cells earlier marks an obstacle's edge, and not a slope."""
MAX_DEPTH = 64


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
                x, y, z = (
                    x - (half if x >= 0 else -half),
                    y - (half if y >= 0 else -half),
                    z - (half if z >= 0 else -half),
                )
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
    cells, children = np.empty((MAX_DEPTH, 4)), np.empty((MAX_DEPTH, 5), np.int64)
    x, y, z, size = root[0], root[1], root[2], root[3]
    before, slot, near, top, count, hidden = old[0], 0, len(robot) > 0, -1, 1, 0
    while True:
        finest = _finest(views, resolution, x, y, z, size)
        spread = HALF_DIAGONAL * (size - finest)
        gap = _to_balls(robot, x, y, z) - HALF_DIAGONAL * finest if near else math.inf
        if _outside(bounds, x, y, z, size / 2):
            state = UNKNOWN
        elif before >= 0:
            state = MIXED
        else:
            state = _next_state(before, x, y, z, size, finest, views, tables, gap, entered)
        nodes[slot] = count if state == MIXED else state
        if state == HIDDEN:
            balls[hidden, 0], balls[hidden, 1], balls[hidden, 2], balls[hidden, 3] = x, y, z, HALF_DIAGONAL * size
            hidden += 1
        elif state == MIXED:
            if count + 8 > len(nodes):
                return 0, 0
            top += 1
            cells[top, 0], cells[top, 1], cells[top, 2], cells[top, 3] = x, y, z, size
            children[top, 0], children[top, 1], children[top, 2] = slot, before, 0
            children[top, 3], children[top, 4] = count, gap < spread + 2 * HALF_DIAGONAL * finest
            count += 8
        while top >= 0 and children[top, 2] == 8:
            if _all_free(nodes, children[top, 3]):  # they are leaves, so they are the last nodes written
                nodes[children[top, 0]], count = FREE, count - 8
            top -= 1
        if top < 0:
            return count, hidden
        octant, parent, size = children[top, 2], children[top, 1], cells[top, 3] / 2
        x = cells[top, 0] + size * ((octant & 1) - 0.5)
        y = cells[top, 1] + size * ((octant >> 1 & 1) - 0.5)
        z = cells[top, 2] + size * ((octant >> 2) - 0.5)
        before, slot, near = (
            old[parent + octant] if parent >= 0 else parent,
            children[top, 3] + octant,
            children[top, 4] > 0,
        )
        children[top, 2] += 1


@inlined
def _finest(views: np.ndarray, resolution: float, x: float, y: float, z: float, size: float) -> float:
    """The side of the finest cells within a cell."""
    square = math.inf if len(views) else 0.0
    for view in range(len(views)):
        square = min(
            square, (x - views[view, EYE]) ** 2 + (y - views[view, EYE + 1]) ** 2 + (z - views[view, EYE + 2]) ** 2
        )
    while size > resolution and size * size > square * CELL_ANGLE**2:
        size /= 2
    return size


@inlined
def _outside(bounds: np.ndarray, x: float, y: float, z: float, half: float) -> bool:
    below = max(max(bounds[0, 0] - x, bounds[0, 1] - y), bounds[0, 2] - z)
    return max(below, max(max(x - bounds[1, 0], y - bounds[1, 1]), z - bounds[1, 2])) > half


@inlined
def _to_balls(balls: np.ndarray, x: float, y: float, z: float) -> float:
    least = math.inf
    for i in range(len(balls)):
        least = min(
            least, math.sqrt((x - balls[i, 0]) ** 2 + (y - balls[i, 1]) ** 2 + (z - balls[i, 2]) ** 2) - balls[i, 3]
        )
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
    views: np.ndarray,
    tables: np.ndarray,
    gap: float,
    entered: bool,
) -> int:
    """What becomes of a leaf, or MIXED if it must be split. `gap` is from its centre to where the robot frees cells.

    Being seen free beats all else. A shadow hides what is unknown, and a new shadow also what was free.
    """
    spread = HALF_DIAGONAL * (size - finest)
    radius, step = spread + finest / 2, SILHOUETTE * finest
    may_clear = may_hide = may_renew = all_released = all_shadow = all_new = False
    is_free = is_released = is_shadow = is_new = False
    beside_free = beside_unknown = math.inf
    for view in range(len(views)):
        if not in_frustum(views, view, x, y, z, radius):
            continue
        depth, rows, columns = along(views, view, 8, x, y, z), views[view, ROWS], views[view, COLUMNS]
        (u, across), (v, down) = extent(views, view, 0, x, y, z, radius), extent(views, view, 1, x, y, z, radius)
        (left, right), (top, bottom) = span(u, across, columns), span(v, down, rows)
        if left >= right or top >= bottom:
            continue
        start = int(views[view, START])
        free, released, shadow, new, last_released, last_shadow, last_new = extremes(
            tables, start, int(rows), int(columns), top, bottom, left, right
        )
        front, back = depth - spread, depth + spread
        if across <= u < columns - across and down <= v < rows - down:
            if free > back:
                return FREE
            all_released |= released > back
            all_shadow |= last_shadow < front
            all_new |= last_new < front
        if last_released > front:
            may_clear, beside_free = True, min(beside_free, depth - shadow)
        if (cast := shadow if state == UNKNOWN else new) < back:
            beside_unknown = min(beside_unknown, depth - cast)
        may_hide |= shadow < back
        may_renew |= new < back
        is_shadow |= shadow + step < depth
        is_new |= new + step < depth
        if 0 <= u < columns and 0 <= v < rows:
            tile = np.uint64(start + int(v) * int(columns) + int(u))
            is_free |= min(tables[tile, sight.FREE], free + step) > depth
            is_released |= min(tables[tile, sight.RELEASED], released + step) > depth
            is_shadow |= tables[tile, sight.SHADOW] <= depth
            is_new |= tables[tile, sight.NEW] <= depth
    if gap <= spread and (entered or state != HIDDEN):
        return FREE if gap <= -spread or (state == FREE and not may_renew) else MIXED
    if state == HIDDEN and all_released and not may_hide:
        state = UNKNOWN
    if state == HIDDEN:
        if not may_clear:
            return HIDDEN
    elif not (may_renew or (state == UNKNOWN and may_hide)):
        return MIXED if state == UNKNOWN and may_clear and size > UNSHADOWED * finest else state
    elif not may_clear and (all_new or (state == UNKNOWN and all_shadow)):
        return HIDDEN
    share = min(max(beside_unknown / DISTANT, BESIDE_UNKNOWN), 0.5)
    if size > max(finest, BESIDE_FREE * beside_free if may_clear else share * beside_unknown):
        return MIXED
    if is_free:
        return FREE
    if is_new or (is_shadow and state != FREE):
        return HIDDEN
    return UNKNOWN if state == HIDDEN and is_released else state
