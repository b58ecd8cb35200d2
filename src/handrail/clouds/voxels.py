"""Gathers points into voxels. Each voxel keeps the tight box of what fell in it, so that nothing is lost."""

import math

import numpy as np

from handrail.clouds.compiled import compiled, inlined

SAMPLE, LOW, HIGH = slice(0, 3), slice(3, 6), slice(6, 9)
PAD, ERROR, CELL, COLUMNS = 9, 10, 11, 14
"""A voxel is a row: one real point in it, its box, the radius round each point, a reading's error, and its index."""


def centers(voxels: np.ndarray) -> np.ndarray:
    """The middles (n, 3) of the boxes."""
    return (voxels[:, LOW] + voxels[:, HIGH]) / 2


def enclose(voxels: np.ndarray) -> np.ndarray:
    """Balls (n, 4) that hold each voxel's box and the radius round it."""
    balls, half = np.empty((len(voxels), 4)), (voxels[:, HIGH] - voxels[:, LOW]) / 2
    balls[:, :3] = voxels[:, LOW] + half
    balls[:, 3] = np.sqrt(np.einsum("ij,ij->i", half, half)) + voxels[:, PAD]
    return balls


@inlined
def _store(capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for voxels, and an empty hash table of their row numbers, counted from 1."""
    size = 2
    while size < 1.5 * capacity:
        size *= 2
    return np.empty((capacity, COLUMNS)), np.zeros(size, np.uint32)


@inlined
def _find(voxels: np.ndarray, table: np.ndarray, count: int, x: float, y: float, z: float, density: float) -> int:
    """The row of the voxel that holds a point, which becomes its sample. A new voxel gets row `count`."""
    i, j, k = np.floor(x * density), np.floor(y * density), np.floor(z * density)
    mixed = (
        np.int64(i) * 0x1E3779B97F4A7C15 + np.int64(j) * 0x42B2AE3D27D4EB4F + np.int64(k) * 0x165667B19E3779F9
    ) >> 32
    while True:
        slot = np.uint64(mixed & (len(table) - 1))
        if not table[slot]:
            table[slot] = count + 1
            row = np.uint64(count)
            voxels[row, CELL], voxels[row, CELL + 1], voxels[row, CELL + 2] = i, j, k
            voxels[row, 3] = voxels[row, 4] = voxels[row, 5] = np.inf
            voxels[row, 6] = voxels[row, 7] = voxels[row, 8] = -np.inf
            voxels[row, PAD] = voxels[row, ERROR] = 0.0
            break
        row = np.uint64(table[slot] - 1)
        if voxels[row, CELL] == i and voxels[row, CELL + 1] == j and voxels[row, CELL + 2] == k:
            break
        mixed += 1
    voxels[row, 0], voxels[row, 1], voxels[row, 2] = x, y, z
    return row  # type: ignore[return-value]


@inlined
def _grow(voxels: np.ndarray, row: int, axis: int, one: float, other: float) -> None:
    voxels[row, 3 + axis] = min(voxels[row, 3 + axis], min(one, other))
    voxels[row, 6 + axis] = max(voxels[row, 6 + axis], max(one, other))


@compiled
def from_points(points: np.ndarray, radii: np.ndarray, resolution: float) -> np.ndarray:
    """The voxels of `points` (n, 3) with their `radii` (n,)."""
    (voxels, table), count = _store(len(points)), 0
    for i in range(len(points)):
        row = _find(voxels, table, count, points[i, 0], points[i, 1], points[i, 2], 1 / resolution)
        count += row == count
        for axis in range(3):
            _grow(voxels, row, axis, points[i, axis], points[i, axis])
        voxels[row, PAD] = max(voxels[row, PAD], radii[i])
    return voxels[:count]


@compiled
def merge(parts: np.ndarray, resolution: float) -> np.ndarray:
    """Join the rows of `parts` that share a voxel. The last one gives the sample and the error."""
    (voxels, table), count = _store(len(parts)), 0
    for i in range(len(parts)):
        row = _find(voxels, table, count, parts[i, 0], parts[i, 1], parts[i, 2], 1 / resolution)
        count += row == count
        for axis in range(3):
            _grow(voxels, row, axis, parts[i, 3 + axis], parts[i, 6 + axis])
        voxels[row, PAD], voxels[row, ERROR] = max(voxels[row, PAD], parts[i, PAD]), parts[i, ERROR]
    return voxels[:count]


@compiled
def from_pixels(
    depth: np.ndarray, spans: np.ndarray, rays: np.ndarray, width: float, noise: float, bounds: np.ndarray, size: float
) -> np.ndarray:
    """The voxels, of the given `size`, of the readings within `bounds` (2, 3).

    Pixel (u, v) at depth z is the point `rays @ (u z, v z, z, 1)`. It stands for its ray between the depths
    `spans[:, v, u]`, and for a square of side `width * z` round that. A span that is NaN leaves the pixel out.
    """
    (voxels, table), count = _store(depth.size), 0
    x0, y0, z0 = rays[0, 3], rays[1, 3], rays[2, 3]
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            at, near, far = depth[v, u], spans[0, v, u], spans[1, v, u]
            dx = rays[0, 0] * u + (rays[0, 1] * v + rays[0, 2])
            dy = rays[1, 0] * u + (rays[1, 1] * v + rays[1, 2])
            dz = rays[2, 0] * u + (rays[2, 1] * v + rays[2, 2])
            x, y, z = x0 + dx * at, y0 + dy * at, z0 + dz * at
            if not (near > 0 and bounds[0, 2] <= z <= bounds[1, 2]):
                continue
            if not (bounds[0, 0] <= x <= bounds[1, 0] and bounds[0, 1] <= y <= bounds[1, 1]):
                continue
            row = _find(voxels, table, count, x, y, z, 1 / size)
            count += row == count
            _grow(voxels, row, 0, x0 + dx * near, x0 + dx * far)
            _grow(voxels, row, 1, y0 + dy * near, y0 + dy * far)
            _grow(voxels, row, 2, z0 + dz * near, z0 + dz * far)
            voxels[row, PAD] = max(voxels[row, PAD], far * width * math.sqrt(0.5))
            voxels[row, ERROR] = at * (width + 4 * noise * at)
    return voxels[:count]
