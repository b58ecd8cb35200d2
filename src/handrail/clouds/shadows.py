"""From a depth frame to a `View`: how far each tile's rays are free, and from where an obstacle hides them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from handrail.clouds import blanks, pixels, sight
from handrail.clouds.camera import Frame
from handrail.clouds.sight import View

TILE_ANGLE = 1 / 140
"""The width of a tile in radians, to the nearest whole number of pixels."""
MAX_TILES = 400
"""The most tiles along a side of an image."""
ARRIVAL = 6.0
"""A reading shows a new obstacle if it is nearer than the earlier one by this many standard deviations, and a tile."""
RIM = 5
"""The tiles by which the outline of an obstacle that has come or gone is widened, as its shadow's cells are coarser."""


class History(NamedTuple):
    """The depth (row, column) at which each tile's shadow began so far, NaN if never seen, under this projection."""

    shadows: np.ndarray
    projection: np.ndarray


class Tiles:
    """A frame at the resolution of hidden space. Each tile has the nearest of its readings.

    Attributes:
        depths: (row, column), with NaN for no reading and infinity for nothing within range.
        points: (n, 3), the finite readings in the scene's frame.
        errors: (n,), how far each may lie from its surface, in metres.
        farthest: the greatest of their depths.
    """

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.step = step = max(round(TILE_ANGLE / frame.width), -(-max(frame.depth.shape) // MAX_TILES))
        self.angle = step * frame.width
        self.depths, readings = pixels.nearest_in_tiles(frame.depth, frame.spans, step)
        self.points = readings @ frame.rays[:3].T
        self.errors = frame.error(readings[:, 2])
        self.farthest = float(readings[:, 2].max(initial=0))
        to_tiles = np.eye(4)
        to_tiles[:2, :3] = np.array([[1, 0, 0.5], [0, 1, 0.5]]) / step  # a pixel's centre is at a whole number
        self.projection = to_tiles @ np.linalg.inv(frame.rays)

    def view(
        self,
        own: np.ndarray,
        ignored: np.ndarray,
        robot: np.ndarray,
        max_range: float,
        history: History | None,
        were_free: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> tuple[View, History]:
        """The frame's view, and the history for the camera's next frame.

        Args:
            harmless: (n,), which of `points` are on the robot or in an ignored shape. They cast no shadow.
            robot: balls (n, 4) round the robot. A gap in the readings that they cover is put down to it.
            max_range: how far a ray that met nothing is free, in metres.
            were_free: whether the space within `errors` of `points` was known to be free before this frame.
        """
        harmless = own | ignored
        tiles = np.zeros((*self.depths.shape, sight.DEPTHS), np.float32)
        view, blank = View(tiles, self.projection), np.isnan(self.depths)
        free, shadow = np.minimum(self.depths, max_range), self.depths.copy()
        shadow[self._at_tiles(harmless)] = np.nan

        # Something has arrived where a shadow begins nearer than before or, with no such record, in free space.
        fixed = history is not None and history.shadows.shape == blank.shape
        fixed = fixed and np.array_equal(history.projection, self.projection)
        earlier = history.shadows if history and fixed else np.full(blank.shape, np.nan, np.float32)
        arrived = np.zeros(len(self.points), bool)
        if (untracked := np.isnan(earlier)[np.isfinite(self.depths)] & ~harmless).any():
            arrived[untracked] = were_free(self.points[untracked], self.errors[untracked])
        new = _widened(self._at_tiles(arrived)) | self._nearer(shadow, earlier)
        tiles[..., sight.FREE] = np.where(blank, np.inf, free)
        tiles[..., sight.SHADOW] = np.fmin(shadow, np.inf)
        tiles[..., sight.NEW] = np.where(new, tiles[..., sight.SHADOW], np.inf)

        steps, nearest = blanks.nearest_readings(blank)
        pixels.fill(tiles, blank, nearest)
        if own.any():
            covered = self._at_tiles(own & ~ignored)
            beside = tiles[..., sight.SHADOW].ravel()[blanks.nearest_readings(covered | blank)[1]]
            covered |= blank & covered.ravel()[nearest]
            covered &= beside > tiles[..., sight.FREE]
            tiles[covered, sight.SHADOW] = np.minimum(tiles[covered, sight.SHADOW], beside[covered])
        starts = blanks.patch_starts(steps, self.angle)
        starts[self._too_near()] = 0
        if (patch := starts < np.inf).any():
            starts = np.where(
                sight.silhouettes(robot, view) < np.inf, np.nan, np.minimum(starts, tiles[..., sight.SHADOW])
            )
            shadow[patch], starts = starts[patch], np.fmin(starts, np.inf)
            new = np.where(np.isnan(earlier) | self._nearer(starts, earlier), starts, np.inf)
            tiles[patch, sight.FREE], tiles[patch, sight.SHADOW], tiles[patch, sight.NEW] = 0, starts[patch], new[patch]
        tiles[..., sight.RELEASED] = tiles[..., sight.FREE]

        # A small approach is not recorded, so that slow ones add up.
        unchanged = np.isnan(shadow) | ((shadow <= earlier) & ~self._nearer(shadow, earlier))
        unchanged |= np.isfinite(earlier) & ~self._nearer(earlier, shadow) & ~self._nearer(shadow, earlier)
        return view, History(np.where(unchanged, earlier, shadow), self.projection)

    def release(self, view: View, ignored: np.ndarray, forgotten: np.ndarray, remembered: np.ndarray) -> None:
        """Let surfaces that are forgotten take their shadows with them, where the camera cannot see those free.

        That is beyond its range, and behind the `ignored` (n,) of `points`. `forgotten` and `remembered` are balls.
        """
        unseen = np.isinf(self.depths) | self._at_tiles(ignored)
        if len(forgotten) and unseen.any():
            unseen |= np.isnan(self.depths) & (view.tiles[..., sight.FREE] > 0) & ndimage.maximum_filter(unseen, 3)
            if (vacated := unseen & _widened(sight.silhouettes(forgotten, view) < np.inf)).any():
                behind = np.where(vacated, sight.silhouettes(remembered, view), 0)
                np.maximum(view.tiles[..., sight.RELEASED], behind, out=view.tiles[..., sight.RELEASED])

    def _at_tiles(self, chosen: np.ndarray) -> np.ndarray:
        """A mask of `points` as a mask of tiles."""
        mask = np.zeros(self.depths.shape, bool)
        mask[np.isfinite(self.depths)] = chosen
        return mask

    def _nearer(self, depths: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Where `depths` are nearer than `others` by more than noise explains."""
        return depths * (1 + self.angle + ARRIVAL * self.frame.noise * np.minimum(depths, 1e9)) < others

    def _too_near(self) -> np.ndarray:
        """The tiles with a pixel that reports something nearer than the camera can measure."""
        mask = np.zeros(self.depths.shape, bool)
        mask.flat[self.frame.too_near() // self.step @ (mask.shape[1], 1)] = True
        return mask


def _widened(mask: np.ndarray) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * RIM + 1) if mask.any() else mask
