"""What the patches of a depth image that have no reading may hide.

Such a patch is a black, shiny or very near object, or only a surface at a grazing angle or the shadow of the camera's
projector. The image cannot tell these apart, so the wider a patch is, the nearer to the camera it is taken to begin.
"""

import numpy as np
from scipy import ndimage

from handrail.geometry.compiler import compiled

DROPOUT = 2
"""A gap whose tiles are all within this many of a reading is a dropout, which the readings round it fill."""
THICKNESS = 0.12
"""A patch hides its rays from the depth at which it is this wide, in metres."""
WIDE, WIDE_ENCLOSED = 0.2, 0.07
"""A patch of this angle, in radians, hides its rays from the lens on. Less does if it has readings all round it."""


def nearest_readings(blank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each tile (row, column): the number of steps to the nearest one with a reading, and its flat index."""
    steps, (rows, columns) = ndimage.distance_transform_cdt(blank, "chessboard", return_indices=True)
    return steps, rows * blank.shape[1] + columns


@compiled
def fill(tiles: np.ndarray, blank: np.ndarray, nearest: np.ndarray) -> None:
    """Give each `blank` one of `tiles` (row, column, k) the least values of the readings next to it.

    One with no reading next to it takes those round its `nearest` reading, a flat index.
    """
    rows, columns = blank.shape
    for row in range(rows):
        for column in range(columns):
            if not blank[row, column]:
                continue
            v, u = divmod(nearest[row, column], columns)
            if max(abs(v - row), abs(u - column)) == 1:
                v, u = row, column
            for i in range(max(v - 1, 0), min(v + 2, rows)):
                for j in range(max(u - 1, 0), min(u + 2, columns)):
                    for k in range(0 if blank[i, j] else tiles.shape[2]):
                        tiles[row, column, k] = min(tiles[row, column, k], tiles[i, j, k])


def patch_starts(steps: np.ndarray, angle: float) -> np.ndarray:
    """The depth (row, column) from which each tile's patch may hide something, or infinity if it is in no patch.

    A tile's patch is as wide as the largest square without a reading that holds the tile.

    Args:
        steps: from `nearest_readings`.
        angle: the width of a tile, in radians.
    """
    starts = np.full(steps.shape, np.inf, np.float32)
    if steps.max() <= DROPOUT:
        return starts
    wide, wide_enclosed = (max(round((width / angle + 1) / 2), DROPOUT + 1) for width in (WIDE, WIDE_ENCLOSED))
    halves = np.minimum(steps, _to_border(steps.shape))
    for half in range(DROPOUT + 1, min(halves.max(), wide) + 1):
        starts[ndimage.maximum_filter(halves >= half, 2 * half - 1)] = THICKNESS / ((2 * half - 1) * angle)
    labels = ndimage.label(steps > DROPOUT)[0]
    enclosed = ~np.isin(labels, labels[_to_border(steps.shape) == 1])
    for half, cores in ((wide, halves >= wide), (wide_enclosed, enclosed & (halves >= wide_enclosed))):
        if cores.any():  # twice the square, to take in the rim of a round patch
            starts[ndimage.maximum_filter(cores, 4 * half - 1) & (steps > 0)] = 0
    return starts


def _to_border(shape: tuple[int, ...]) -> np.ndarray:
    """The steps from each tile to just outside the image."""
    rows, columns = (np.minimum(np.arange(size) + 1, size - np.arange(size)) for size in shape)
    return np.minimum.outer(rows, columns)
