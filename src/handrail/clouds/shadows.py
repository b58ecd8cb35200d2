"""From a depth frame to a `View`: how far each tile's rays are free, and from where an obstacle hides them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from handrail.clouds import blanks, octree, pixels, sight
from handrail.clouds.camera import FARTHEST, Frame
from handrail.clouds.sight import View

TILE_ANGLE = 1 / 140
"""The width of a tile in radians, to the nearest whole number of pixels."""
MAX_TILES = 400
"""The most tiles along a side of an image."""
ARRIVAL = 6.0
"""A reading shows a new obstacle if it is nearer than the earlier one by this many standard deviations, and a tile."""
RIM = 5
"""The tiles by which the outline of an obstacle that has come or gone is widened, to take in all of its shadow."""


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
        on_robot: np.ndarray,
        ignored: np.ndarray,
        robot: np.ndarray,
        max_range: float,
        history: History | None,
        were_free: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> tuple[View, History]:
        """The frame's view, and the history for the camera's next frame.

        Args:
            on_robot: (n,), which of `points` are on the robot or what it holds. They cast no shadow.
            ignored: (n,), which are in an ignored shape. Nor do they.
            robot: balls (n, 4) round the robot. A patch with no reading is put down to it where they cover that.
            max_range: how far a ray that met nothing is free, in metres.
            were_free: whether points (n, 3) were known to be free before this frame, by a depth (n,) in metres.
        """
        blank, harmless = np.isnan(self.depths), on_robot | ignored
        shadows = np.where(self._at_tiles(harmless), np.nan, self.depths)
        earlier = np.full_like(shadows, np.nan)
        if history and history.shadows.shape == blank.shape and np.array_equal(history.projection, self.projection):
            earlier = history.shadows

        # Something has arrived where a shadow begins nearer than before or, with no such record, in free space.
        finite = np.isfinite(self.depths)
        arrived = np.isnan(earlier)[finite] & ~harmless
        tolerances = self.errors + octree.CELL_ANGLE * self.depths[finite]
        arrived[arrived] = were_free(self.points.compress(arrived, 0), tolerances[arrived])
        is_new = _widened(self._at_tiles(arrived)) | self._nearer(shadows, earlier)

        view = View(np.zeros((*blank.shape, sight.DEPTHS), np.float32), self.projection, max_range)
        opened, free, shadow, new, _ = np.moveaxis(view.tiles, -1, 0)
        free[:] = np.where(blank, np.inf, np.minimum(self.depths, max_range))
        shadow[:] = np.fmin(shadows, np.inf)
        new[:] = np.where(is_new, shadow, np.inf)
        steps, nearest = blanks.nearest_readings(blank)
        blanks.fill(view.tiles, blank, nearest)

        # A surface that passes behind the robot is taken to go on there, as far as that space was never seen.
        if (covered := self._at_tiles(on_robot & ~ignored).ravel()[nearest]).any():
            beside = shadow.ravel()[blanks.nearest_readings(covered | blank)[1]]
            np.minimum(shadow, beside, out=shadow, where=covered & (beside > free))

        starts = blanks.patch_starts(steps, self.angle)
        starts[self._too_near()] = 0
        if (patch := starts < np.inf).any():
            free[patch] = 0
            patch &= sight.silhouettes(robot, view) == np.inf
            shadows[patch] = shadow[patch] = np.minimum(starts, shadow)[patch]
            new[patch] = np.where(np.isnan(earlier) | self._nearer(shadows, earlier), shadow, np.inf)[patch]
        opened[:] = free

        # A small change is not recorded, so that slow ones add up.
        changed = np.isnan(earlier) | self._nearer(shadows, earlier) | self._nearer(earlier, shadows)
        return view, History(np.where(changed, shadows, earlier), self.projection)

    def release(self, view: View, ignored: np.ndarray, forgotten: np.ndarray, remembered: np.ndarray) -> None:
        """Let surfaces that are forgotten take their shadows with them, where the camera cannot see those free.

        That is beyond its range, and behind the `ignored` (n,) of `points`. `forgotten` and `remembered` are balls.
        """
        unseen = np.isinf(self.depths) | self._at_tiles(ignored)
        if unseen.any() and (vacated := unseen & (sight.silhouettes(forgotten, view) < np.inf)).any():
            opened, free, shadow, _, vacated_to = np.moveaxis(view.tiles, -1, 0)
            unseen |= np.isnan(self.depths) & (free > 0) & (shadow == np.inf)  # dropouts among them
            np.maximum(opened, sight.silhouettes(remembered, view), out=opened, where=unseen)
            np.copyto(vacated_to, opened, where=_widened(vacated))

    def _at_tiles(self, chosen: np.ndarray) -> np.ndarray:
        """A mask of `points` as a mask of tiles."""
        mask = np.zeros(self.depths.shape, bool)
        mask[np.isfinite(self.depths)] = chosen
        return mask

    def _nearer(self, depths: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Where `depths` are nearer than `others` by more than noise explains."""
        return depths * (1 + self.angle + ARRIVAL * self.frame.noise * np.minimum(depths, FARTHEST)) < others

    def _too_near(self) -> np.ndarray:
        """The tiles with a pixel that reports something nearer than the camera can measure."""
        mask = np.zeros(self.depths.shape, bool)
        mask[tuple(self.frame.too_near().T // self.step)] = True
        return mask


def _widened(mask: np.ndarray) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * RIM + 1) if mask.any() else mask
