"""Gathers points into voxels. Each voxel keeps the tight box of what fell in it, so that nothing is lost."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from handrail.geometry.compiler import compiled, inlined

LOW, HIGH, PAD, ERROR, CELL, DENSITY, COLUMNS = 3, 6, 9, 10, 11, 14, 15
"""A voxel is a row: one real point in it, its box, the radius round each point, a reading's error, its index, and one
over its size."""
FINEST, ANGLE = 0.01, 1 / 120
"""Unless a size is given, voxels start at this one, and grow in steps to span this angle and twice the noise."""
DEVIATIONS = 4
"""A reading lies within this many standard deviations of its surface."""
SIDE = 3
"""The most points added on each side of a reading."""


@compiled
def enclose(voxels: np.ndarray) -> np.ndarray:
    """Balls (n, 4) that hold each voxel's box and the radius round it."""
    balls = np.empty((len(voxels), 4))
    for i in range(len(voxels)):
        square = 0.0
        for axis in range(3):
            half = (voxels[i, HIGH + axis] - voxels[i, LOW + axis]) / 2
            balls[i, axis] = voxels[i, LOW + axis] + half
            square += half * half
        balls[i, 3] = math.sqrt(square) + voxels[i, PAD]
    return balls


def from_points(points: np.ndarray, radii: np.ndarray, size: float) -> np.ndarray:
    """The voxels, of the given `size`, of `points` (n, 3) with their `radii` (n,)."""
    return _gather(_points, [(points, radii, size)], min(len(points), 2**19))


def from_pixels(
    depth: np.ndarray, spans: np.ndarray, rays: np.ndarray, width: float, noise: float, bounds: np.ndarray, size: float
) -> np.ndarray:
    """The voxels of the readings that lie within `bounds` (2, 3) and have a span. A `size` of 0 follows the depth.

    Pixel (u, v) at depth z is the point `rays @ (u z, v z, z, 1)`. It stands for a square of side `width * z` round
    its ray, from z - span to z + span. A surface seen nearly edge-on gets a row of small balls, not one large one.
    """
    arguments = depth, spans, rays, width, noise, bounds, size or FINEST, not size
    return _gather(_pixels, [arguments], min(depth.size, 80_000))


def merge(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Join several sets of voxels, each with a mask of those to keep. The last gives a voxel's sample and error."""
    return _gather(_voxels, parts, sum(len(part) for part, _ in parts))


def _gather(loop: Callable[..., int], calls: Sequence[tuple], guess: int) -> np.ndarray:
    """Run a loop that fills a hash table of voxels, with more room each time that it runs out.

    Room for the worst case would be fresh memory at every frame, whose page faults cost more than the loop.
    """
    voxels, count = np.empty((guess + 1, COLUMNS)), 0
    table = np.zeros(1 << (3 * guess // 2 + 2).bit_length(), np.uint32)
    for arguments in calls:
        if (count := loop(voxels, table, count, *arguments)) == len(voxels):
            return _gather(loop, calls, 4 * guess)
    return voxels[:count]


@inlined
def _add(
    voxels: np.ndarray, table: np.ndarray, count: int, x: float, y: float, z: float, radius: float, density: float
) -> Any:
    """Put a point in its voxel, as its sample, and return the row. A new voxel gets row `count`.

    `table` holds row numbers, counted from 1.
    """
    i, j, k = np.floor(x * density), np.floor(y * density), np.floor(z * density)
    mixed = np.int64(i) * 0x1E3779B97F4A7C15 + np.int64(j) * 0x42B2AE3D27D4EB4F + np.int64(k) * 0x165667B19E3779F9
    mixed >>= 32
    while True:
        slot = np.uint64(mixed & (len(table) - 1))
        if not table[slot]:
            table[slot], row = count + 1, np.uint64(count)
            voxels[row, CELL], voxels[row, CELL + 1], voxels[row, CELL + 2] = i, j, k
            voxels[row, 3] = voxels[row, 4] = voxels[row, 5] = np.inf
            voxels[row, 6] = voxels[row, 7] = voxels[row, 8] = -np.inf
            voxels[row, PAD], voxels[row, ERROR], voxels[row, DENSITY] = 0.0, 0.0, density
            break
        row = np.uint64(table[slot] - 1)
        same = (voxels[row, CELL] == i) & (voxels[row, CELL + 1] == j) & (voxels[row, CELL + 2] == k)
        if same & (voxels[row, DENSITY] == density):
            break
        mixed += 1
    voxels[row, 0], voxels[row, 1], voxels[row, 2], voxels[row, PAD] = x, y, z, max(voxels[row, PAD], radius)
    _grow(voxels, row, x, y, z)
    return row


@inlined
def _grow(voxels: np.ndarray, row: Any, x: float, y: float, z: float) -> None:
    voxels[row, 3], voxels[row, 6] = min(voxels[row, 3], x), max(voxels[row, 6], x)
    voxels[row, 4], voxels[row, 7] = min(voxels[row, 4], y), max(voxels[row, 7], y)
    voxels[row, 5], voxels[row, 8] = min(voxels[row, 5], z), max(voxels[row, 8], z)


@compiled
def _points(
    voxels: np.ndarray, table: np.ndarray, count: int, points: np.ndarray, radii: np.ndarray, size: float
) -> int:
    for i in range(len(points)):
        count += _add(voxels, table, count, points[i, 0], points[i, 1], points[i, 2], radii[i], 1 / size) == count
        if count == len(voxels):
            break
    return count


@compiled
def _voxels(voxels: np.ndarray, table: np.ndarray, count: int, part: np.ndarray, keep: np.ndarray) -> int:
    for i in range(len(part)):
        if keep[i]:
            row = _add(voxels, table, count, part[i, 0], part[i, 1], part[i, 2], part[i, PAD], part[i, DENSITY])
            count += row == count
            _grow(voxels, row, part[i, 3], part[i, 4], part[i, 5])
            _grow(voxels, row, part[i, 6], part[i, 7], part[i, 8])
            voxels[row, ERROR] = part[i, ERROR]
    return count


@compiled
def _pixels(
    voxels: np.ndarray,
    table: np.ndarray,
    count: int,
    depth: np.ndarray,
    spans: np.ndarray,
    rays: np.ndarray,
    width: float,
    noise: float,
    bounds: np.ndarray,
    finest: float,
    growing: bool,
) -> int:
    x0, y0, z0 = rays[0, 3], rays[1, 3], rays[2, 3]
    (x1, y1, z1), (x2, y2, z2) = bounds[0], bounds[1]
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            span, at = np.float64(spans[v, u]), depth[v, u]
            dx = rays[0, 0] * u + (rays[0, 1] * v + rays[0, 2])
            dy = rays[1, 0] * u + (rays[1, 1] * v + rays[1, 2])
            dz = rays[2, 0] * u + (rays[2, 1] * v + rays[2, 2])
            x, y, z = x0 + at * dx, y0 + at * dy, z0 + at * dz
            if not (span >= 0) & (x1 <= x) & (x <= x2) & (y1 <= y) & (y <= y2) & (z1 <= z) & (z <= z2):
                continue
            size, side, error = finest, 0, at * (width / 2 + DEVIATIONS * noise * at)
            while growing and size < at * min(max(ANGLE, 2 * noise * at), 4 * ANGLE):
                size *= 1.5
            if span > size and span > 1.5 * width * at:
                side = min(SIDE, int(span / max(size, width * at) / 2 + 0.5))
                span /= 2 * side + 1
            radius = 1e-6 * at + math.sqrt(span * span * (dx * dx + dy * dy + dz * dz) + (width * at) ** 2 / 2)
            for k in range(2 * side, -1, -1):  # the reading itself comes last, to be its voxel's sample
                shift = span * (k + 1 if k % 2 else -k)
                row = _add(voxels, table, count, x + shift * dx, y + shift * dy, z + shift * dz, radius, 1 / size)
                count += row == count
                voxels[row, ERROR] = error
                if count == len(voxels):
                    return count
    return count
