"""What neighbouring pixels of a depth image say: which readings are speckle, and which space is seen to be empty.

Images here are float32 in metres, with NaN for no reading and infinity for a ray that met nothing. A pixel at depth z
is `width * z` wide, and its reading has the standard deviation `noise * z²`.
"""

import numpy as np

from handrail.geometry.compiler import compiled

CLOSE = 3.0
"""Neighbours are on one surface if their depths differ by at most this many pixel widths, and noise."""
STEEP = 16.0
"""They also are, up to this many, if the slope goes on to the other side. A step at a silhouette does not."""
GRAZING = 0.1
"""The same as a share of the depth, which is more in a fine image: a floor seen from just above it."""


@compiled
def spans(framed: np.ndarray, width: float, noise: float, speckle: int) -> np.ndarray:
    """How far in depth each pixel's piece of surface reaches either way from its reading: halfway to its neighbours.

    `framed` is the image with a rim of NaN. Readings in a patch of fewer than `speckle` pixels get NaN.
    """
    rows, columns = framed.shape[0] - 2, framed.shape[1] - 2
    halves, friends = np.zeros((rows, columns), np.float32), np.empty(columns, np.int32)
    steep, close, spread = np.float32(max(STEEP * width, GRAZING)), np.float32(CLOSE * width), np.float32(2 * noise)
    zero, half = np.float32(0), np.float32(0.5)
    patch = np.empty(speckle + 9, np.int64)
    for v in range(rows):
        rise, own = halves[v], framed[v + 1, 1:]
        friends[:] = 1
        for k in range(4):  # whole rows at a time, which the compiler turns into vector instructions
            before, after = framed[v + k // 3, k % 3 :], framed[v + 2 - k // 3, 2 - k % 3 :]
            for u in range(columns):
                z = own[u]
                one, other, limit = abs(before[u] - z), abs(after[u] - z), z * (close + spread * z)
                level = (abs(before[u] + after[u] - z - z) <= half * one) & (one <= z * steep)
                first, second = (one <= limit) | level, (other <= limit) | level
                friends[u] += np.int32(one <= limit) + np.int32(other <= limit)
                step = max(one if first else zero, other if second else zero)
                rise[u] = max(rise[u], half * abs(after[u] - before[u]) if first & second else step)
        for u in range(columns):
            rise[u] = half * rise[u] if own[u] < np.inf else np.nan
        for u in range(columns):
            pixel = (v + 1) * (columns + 2) + u + 1
            if friends[u] < speckle and rise[u] >= 0 and _patch(framed, pixel, close, spread, patch) < speckle:
                rise[u] = np.nan
    return halves


@compiled
def _patch(framed: np.ndarray, start: int, close: np.float32, spread: np.float32, patch: np.ndarray) -> int:
    """The size of the patch that a pixel belongs to, counted until `patch` is nearly full."""
    flat, pitch = framed.reshape(-1), framed.shape[1]
    patch[0], size, done = start, 1, 0
    while done < size < len(patch) - 9:
        own = flat[patch[done]]
        for k in range(9):
            other = patch[done] + (k // 3 - 1) * pitch + k % 3 - 1
            if abs(flat[other] - own) <= own * (close + spread * own):
                new = True
                for i in range(size):
                    new &= patch[i] != other
                patch[size] = other
                size += new
        done += 1
    return size


@compiled
def seen_through(
    points: np.ndarray, framed: np.ndarray, view: np.ndarray, width: float, noise: float, near: float, far: float
) -> np.ndarray:
    """Whether the camera sees past each of `points` (n, 3 or more). `view` takes a point to (u z, v z, z).

    The point's depth must be between `near` and `far`. Its own pixel and most of the eight round it must have
    readings, and every reading must lie beyond it.
    """
    clear = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        at = view[2, 0] * x + view[2, 1] * y + view[2, 2] * z + view[2, 3]
        u = (view[0, 0] * x + view[0, 1] * y + view[0, 2] * z + view[0, 3]) / at + 0.5
        v = (view[1, 0] * x + view[1, 1] * y + view[1, 2] * z + view[1, 3]) / at + 0.5
        if not (near < at <= far and 0 <= u < framed.shape[1] - 2 and 0 <= v < framed.shape[0] - 2):
            continue
        column, row, beyond = int(u), int(v), at * (1 + width + noise * at)
        if framed[row + 1, column + 1] > beyond:
            past = blocked = 0
            for k in range(9):
                past += framed[row + k // 3, column + k % 3] > beyond
                blocked += framed[row + k // 3, column + k % 3] <= beyond
            clear[i] = past >= 5 and not blocked
    return clear


@compiled
def nearest_in_tiles(depth: np.ndarray, spans: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest reading (row, column) in each square of `step` pixels that is not speckle.

    Also gives the finite ones, row by row, as (u z, v z, z, 1).
    """
    rows, columns = -(-depth.shape[0] // step), -(-depth.shape[1] // step)
    tiles, readings, count = np.empty((rows, columns), np.float32), np.empty((rows * columns, 4)), 0
    nearest, lines = np.empty(depth.shape[1], np.float32), np.empty(depth.shape[1], np.int32)
    for row in range(rows):
        nearest[:] = np.nan
        for v in range(row * step, min(row * step + step, depth.shape[0])):
            for u in range(depth.shape[1]):
                z = depth[v, u]
                nearer = ((spans[v, u] >= 0) | (z == np.inf)) & (not nearest[u] <= z)
                nearest[u], lines[u] = z if nearer else nearest[u], v if nearer else lines[u]
        for column in range(columns):
            best = column * step
            for u in range(best + 1, min(best + step, depth.shape[1])):
                best = u if nearest[u] < nearest[best] or nearest[best] != nearest[best] else best
            z = tiles[row, column] = nearest[best]
            if z < np.inf:
                readings[count, 0], readings[count, 1] = best * np.float64(z), lines[best] * np.float64(z)
                readings[count, 2], readings[count, 3] = z, 1.0
                count += 1
    return tiles, readings[:count]
