"""What neighbouring pixels of a depth image say: which readings are speckle, and which space is seen to be empty.

Images here are float32 in metres, with NaN for no reading and infinity for a ray that met nothing. A pixel at depth z
is `width * z` wide, and its reading has the standard deviation `noise * z²`.
"""

import numpy as np

from handrail.clouds.compiled import compiled

STEEP = 12.0
"""Neighbours are on one surface if their depths differ by at most this many pixel widths."""
CLOSE = 4.0
"""They vouch for each other if their depths differ by at most this many, and noise. On a surface seen at a grazing
angle, the neighbours along the line of equal depth do."""


@compiled
def surfaces(framed: np.ndarray, width: float, noise: float, speckle: int) -> np.ndarray:
    """The depths (2, row, column) between which each reading's surface lies, out to halfway to its neighbours.

    `framed` is the image with a rim of NaN. Readings in a patch of fewer than `speckle` pixels get NaN.
    """
    rows, columns = framed.shape[0] - 2, framed.shape[1] - 2
    spans, friends = np.empty((2, rows, columns), np.float32), np.empty(columns, np.int32)
    steep, close, spread = np.float32(STEEP * width), np.float32(CLOSE * width), np.float32(2 * noise)
    patch = np.empty(speckle + 9, np.int64)
    for v in range(rows):
        near, far, own = spans[0, v], spans[1, v], framed[v + 1, 1:]
        for u in range(columns):
            near[u], far[u], friends[u] = 0, 0, 0
        for k in range(9):  # whole rows at a time, which the compiler turns into vector instructions
            beside = framed[v + k // 3, k % 3 :]
            for u in range(columns):
                step = beside[u] - own[u]
                friends[u] += abs(step) <= own[u] * (close + spread * own[u])
                step = step if abs(step) <= own[u] * steep else np.float32(0)
                near[u], far[u] = min(near[u], step), max(far[u], step)
        for u in range(columns):
            near[u], far[u] = own[u] + near[u] * np.float32(0.5), own[u] + far[u] * np.float32(0.5)
        for u in range(columns):
            pixel = (v + 1) * (columns + 2) + u + 1
            if not own[u] < np.inf or (friends[u] < speckle and _patch(framed, pixel, close, spread, patch) < speckle):
                near[u] = np.nan
    return spans


@compiled
def _patch(framed: np.ndarray, start: int, close: float, spread: float, patch: np.ndarray) -> int:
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
def seen_through(points: np.ndarray, framed: np.ndarray, view: np.ndarray, width: float, noise: float) -> np.ndarray:
    """Whether the camera sees past each of `points` (n, 3 or more). `view` takes a point to (u z, v z, z).

    The point's own pixel and most of the eight round it must have readings, and every reading must lie beyond it.
    """
    clear = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        at = view[2, 0] * x + view[2, 1] * y + view[2, 2] * z + view[2, 3]
        u = (view[0, 0] * x + view[0, 1] * y + view[0, 2] * z + view[0, 3]) / at + 0.5
        v = (view[1, 0] * x + view[1, 1] * y + view[1, 2] * z + view[1, 3]) / at + 0.5
        if not (at > 0 and 0 <= u < framed.shape[1] - 2 and 0 <= v < framed.shape[0] - 2):
            continue
        column, row, beyond = int(u), int(v), at * (1 + width + noise * at)
        if framed[row + 1, column + 1] > beyond:
            past = blocked = 0
            for k in range(9):
                past += framed[row + k // 3, column + k % 3] > beyond
                blocked += framed[row + k // 3, column + k % 3] <= beyond
            clear[i] = past >= 5 and not blocked
    return clear
