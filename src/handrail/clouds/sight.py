"""What one view says of a ball in space: whether the camera sees it free, or has it in an obstacle's shadow.

A view is an image of tiles, each a small square of pixels. A tile holds five depths along the optical axis, in metres:

- `open`: no surface that is remembered lies on the ray before here. It is at least `free`.
- `free`: the ray is seen to be empty up to here.
- `shadow`: an obstacle hides the ray from here on, or infinity.
- `new`: the same, if that obstacle has just arrived.
- `vacated`: a surface that is now forgotten cast its shadow up to here; or 0.

The extremes of these over a ball's footprint come from sparse tables: at level k, each entry covers 2^k x 2^k tiles.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handrail.geometry.compiler import compiled, inlined

OPEN, FREE, SHADOW, NEW, VACATED, DEPTHS = range(6)
"""The columns of a tile."""
ENTRY = 8
"""An entry has a tile's first four columns, then the negatives of its last four, so a minimum gives both extremes."""
LEVELS = 4
AXIS, PLANES, EYE, RANGE, ROWS, COLUMNS, START, FIELDS = 8, 12, 28, 31, 32, 33, 34, 35
"""A packed view is a row: its projection, whose last row is its axis, the sides of its frustum, its position, range
and size, and its table's start."""


class View(NamedTuple):
    """One frame.

    Attributes:
        tiles: (row, column, DEPTHS).
        projection: (4, 4), from a point to (column z, row z, z, 1).
        max_range: the camera sees nothing beyond this depth, in metres.
    """

    tiles: np.ndarray
    projection: np.ndarray
    max_range: float


def pack(views: Sequence[View]) -> tuple[np.ndarray, np.ndarray]:
    """Views as compiled code reads them: a row (view, FIELDS) for each, and their tables (entry, ENTRY) end to end."""
    starts = np.cumsum([0, *(LEVELS * view.tiles[..., 0].size for view in views)])
    packed, tables = np.empty((len(views), FIELDS)), np.empty((starts[-1], ENTRY), np.float32)
    for i, (tiles, projection, max_range) in enumerate(views):
        (rows, columns), (across, down, ahead) = tiles.shape[:2], projection[:3]
        planes = np.array([across, columns * ahead - across, down, rows * ahead - down])
        planes /= np.linalg.norm(planes[:, :3], axis=1, keepdims=True)
        eye = np.linalg.inv(projection)[:3, 3]
        packed[i] = *projection[:3].ravel(), *planes.ravel(), *eye, max_range, rows, columns, starts[i]
        _tabulate(tiles.reshape(-1, DEPTHS), columns, tables[starts[i] : starts[i + 1]].reshape(LEVELS, -1))
    return packed, tables


@compiled
def _tabulate(tiles: np.ndarray, columns: int, table: np.ndarray) -> None:
    """Fill `table` (level, tile x ENTRY). Entries whose square runs off the image are never read."""
    for i in range(len(tiles)):
        for k in range(ENTRY // 2):
            table[0, ENTRY * i + k], table[0, ENTRY * i + ENTRY // 2 + k] = tiles[i, k], -tiles[i, k + 1]
    for level in range(1, LEVELS):
        step = ENTRY << (level - 1)
        finer, own = table[level - 1], table[level]
        right, below, diagonal = finer[step:], finer[step * columns :], finer[step * (columns + 1) :]
        for i in range(len(diagonal)):
            own[i] = min(min(finer[i], right[i]), min(below[i], diagonal[i]))


@inlined
def along(views: np.ndarray, view: int, at: int, x: float, y: float, z: float) -> float:
    """The affine function whose four coefficients start at column `at` of a packed view."""
    return views[view, at] * x + views[view, at + 1] * y + views[view, at + 2] * z + views[view, at + 3]


@inlined
def in_frustum(views: np.ndarray, view: int, x: float, y: float, z: float, radius: float) -> bool:
    """False only if a ball lies wholly out of view."""
    least = along(views, view, AXIS, x, y, z)
    for side in range(4):
        least = min(least, along(views, view, PLANES + 4 * side, x, y, z))
    return least >= -radius


@inlined
def extent(views: np.ndarray, view: int, axis: int, x: float, y: float, z: float, radius: float) -> tuple[float, float]:
    """A ball's column (axis 0) or row (axis 1) in tiles, and how far its image reaches either way from that."""
    depth = along(views, view, AXIS, x, y, z)
    if depth <= radius:
        return -1.0, math.inf
    middle, square = along(views, view, 4 * axis, x, y, z) / depth, 0.0
    for k in range(3):
        square += (views[view, 4 * axis + k] - middle * views[view, AXIS + k]) ** 2
    return middle, radius * math.sqrt(square) / (depth - radius)


@inlined
def span(middle: float, reach: float, size: float) -> tuple[int, int]:
    """The first tile of an `extent` and the one after its last, within an image of `size` tiles."""
    return int(min(max(middle - reach, 0.0), size)), int(max(min(middle + reach + 1, size), 0.0))


@inlined
def extremes(
    tables: np.ndarray, start: int, rows: int, columns: int, top: int, bottom: int, left: int, right: int
) -> tuple[float, ...]:
    """Over a rectangle of tiles: the least open, free, shadow and new; the greatest free, shadow, new and vacated."""
    side = min(bottom - top, right - left)
    level = (side >= 2) + (side >= 4) + (side >= 8)
    window, first = 1 << level, start + level * rows * columns
    a = b = c = d = e = f = g = h = np.float32(np.inf)
    row = top
    while row < bottom:
        column = left
        while column < right:
            i = np.uint64(first + min(row, bottom - window) * columns + min(column, right - window))
            a, b, c, d = min(a, tables[i, 0]), min(b, tables[i, 1]), min(c, tables[i, 2]), min(d, tables[i, 3])
            e, f, g, h = min(e, tables[i, 4]), min(f, tables[i, 5]), min(g, tables[i, 6]), min(h, tables[i, 7])
            column += window
        row += window
    return a, b, c, d, -e, -f, -g, -h  # type: ignore[return-value]


def silhouettes(balls: np.ndarray, view: View) -> np.ndarray:
    """The depth (row, column) of the nearest of `balls` (n, 4) on each tile of a view, or infinity.

    Balls that reach the plane of the lens are left out.
    """
    depths = np.full(view.tiles.shape[:2], np.inf, np.float32)
    _rasterize(balls, view.projection.reshape(1, -1), depths)
    return depths


@compiled
def _rasterize(balls: np.ndarray, views: np.ndarray, depths: np.ndarray) -> None:
    for i in range(len(balls)):
        x, y, z, radius = balls[i, 0], balls[i, 1], balls[i, 2], balls[i, 3]
        front = along(views, 0, AXIS, x, y, z) - radius
        if front <= 0:
            continue
        (u, across), (v, down) = extent(views, 0, 0, x, y, z, radius), extent(views, 0, 1, x, y, z, radius)
        (left, right), (top, bottom) = span(u, across, depths.shape[1]), span(v, down, depths.shape[0])
        wide, high = 1 / (across + 0.5), 1 / (down + 0.5)
        for row in range(np.uint64(top), np.uint64(bottom)):
            for column in range(np.uint64(left), np.uint64(right)):
                covered = ((column + 0.5 - u) * wide) ** 2 + ((row + 0.5 - v) * high) ** 2 <= 1
                depths[row, column] = min(depths[row, column], front if covered else np.inf)
