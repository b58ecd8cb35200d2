"""A pinhole depth camera."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from handrail import validate
from handrail.clouds import pixels, voxels
from handrail.clouds.arrays import LARGEST, numbers, rigid
from handrail.errors import InputError

MAX_PIXELS = 2**24
OFF_CENTRE = 0.4
"""Intrinsics for an image of half the size have their centre off by a quarter on each axis, and are refused."""
DOUBTFUL = 100.0
FARTHEST = 1e4
"""A reading beyond this many metres means that the ray met nothing."""


class Camera:
    """Turns depth images into points. A reading is the distance along the optical axis, not along the ray.

    As in ROS (REP 117), minus infinity means something too near to measure, and infinity nothing within range. NaN,
    0, any other negative number and an integer type's largest value mean no reading.

    Args:
        intrinsics: the 3x3 camera matrix, or `[fx, fy, cx, cy]`, in pixels. The first pixel's centre is (0, 0).
        pose: the 4x4 matrix from the camera's frame (x right, y down, z forward) to the scene's.
        scale: metres in a unit of the image. It must be given for images of integers, and is 1 for others.
        noise: the standard deviation of a reading at 1 m. It is taken to grow with the square of the depth.
        min_range: in metres. A nearer reading counts as minus infinity.
        max_range: in metres. A farther reading counts as infinity, and infinity shows free space only up to here.
            By default, up to the farthest reading that the camera has given.
    """

    def __init__(
        self,
        intrinsics: Any,
        pose: Any = None,
        scale: float | None = None,
        noise: float = 0.002,
        min_range: float = 0.0,
        max_range: float | None = None,
    ) -> None:
        matrix = numbers("intrinsics", intrinsics).astype(np.float64)
        if matrix.shape == (4,):
            matrix = np.array([[matrix[0], 0, matrix[2]], [0, matrix[1], matrix[3]], [0, 0, 1]])
        if matrix.shape not in ((9,), (3, 3)):
            raise InputError(f"intrinsics must be a 3x3 matrix or [fx, fy, cx, cy], not of shape {matrix.shape}")
        self.intrinsics = matrix = matrix.reshape(3, 3)
        if (matrix[2] != (0, 0, 1)).any() or matrix[1, 0]:
            raise InputError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]: it may be transposed")
        if not (np.abs(matrix) <= LARGEST).all() or min(matrix[0, 0], matrix[1, 1]) < 1:
            raise InputError("intrinsics must be finite, with focal lengths of at least 1 pixel")
        self.pose = rigid(pose)
        self.scale = None if scale is None else validate.number("scale", scale, 0, strict=True)
        if self.scale is not None and self.scale > 1:
            raise InputError(f"scale is metres in a unit of depth, such as 0.001 for millimetres, not {scale!r}")
        self.noise = validate.number("noise", noise, 0)
        self.min_range = validate.number("min_range", min_range, 0)
        self.max_range = None
        if max_range is not None:
            self.max_range = validate.number("max_range", max_range, self.min_range, strict=True)

    def points(self, depth: Any) -> np.ndarray:
        """Every reading of an image as a point (n, 3) in the scene, unfiltered."""
        frame = Frame(self, depth)
        v, u = np.isfinite(frame.depth).nonzero()
        z = frame.depth[v, u].astype(np.float64)
        return np.stack([u * z, v * z, z, np.ones_like(z)], 1) @ frame.rays[:3].T


class Frame:
    """One image, in metres, and where the camera stood for it.

    Attributes:
        depth: (row, column), with NaN where there is no reading, and infinity where nothing is within range.
        rays: the matrix (4, 4) that takes (u z, v z, z, 1) to the scene's frame.
        width: of a pixel, in radians.
        speckle: a patch of fewer pixels than this, with nothing next to it at its depth, is noise.
    """

    def __init__(self, camera: Camera, depth: Any, pose: Any = None, speckle: int = 0) -> None:
        image = numbers("a depth image", depth)
        image = image[..., 0] if image.ndim == 3 and image.shape[2] == 1 else image
        if image.ndim != 2 or not 0 < image.size <= MAX_PIXELS:
            raise InputError(
                f"a depth image has shape (rows, columns) and 1 to {MAX_PIXELS:,} pixels, not {image.shape}"
            )
        whole = image.dtype.kind != "f"
        if whole and camera.scale is None:
            raise InputError("a depth image of integers needs scale: the metres in one unit, such as 0.001")
        some = image[::8, ::8]
        if camera.scale is None and len(seen := some[(some > 0) & (some < np.inf)]) and np.median(seen) > DOUBTFUL:
            raise InputError(f"most readings are over {DOUBTFUL:g} m: give scale, such as 0.001 for millimetres, or 1")
        (rows, columns), (cx, cy) = image.shape, camera.intrinsics[:2, 2]
        if not (abs((cx + 0.5) / columns - 0.5) + abs((cy + 0.5) / rows - 0.5) <= OFF_CENTRE):
            raise InputError(f"the intrinsics, centred on ({cx:g}, {cy:g}), are not for an image of {columns}x{rows}")
        self.framed = np.full((rows + 2, columns + 2), np.nan, np.float32)
        self.depth = self.framed[1:-1, 1:-1]
        with np.errstate(over="ignore", invalid="ignore"):
            np.multiply(image, np.float32(camera.scale or 1.0), out=self.depth, casting="unsafe")
        if whole:
            self.depth[image == np.iinfo(image.dtype).max] = np.nan
        self._too_near = (self.depth == -np.inf) | ((self.depth > 0) & (self.depth < camera.min_range))
        self.framed[self.framed > min(camera.max_range or FARTHEST, FARTHEST)] = np.inf
        self.depth[(self.depth <= 0) | self._too_near] = np.nan
        lens = np.eye(4)
        lens[:3, :3] = np.linalg.inv(camera.intrinsics)
        self.rays = (camera.pose if pose is None else rigid(pose)) @ lens
        self.width, self.noise = 1 / float(camera.intrinsics.diagonal()[:2].min()), camera.noise
        self.min_range, self.speckle = camera.min_range, speckle

    @cached_property
    def spans(self) -> np.ndarray:
        """How far (row, column) each pixel's piece of surface reaches along its ray; NaN where it shows none."""
        return pixels.spans(self.framed, self.width, self.noise, self.speckle)

    @property
    def coverage(self) -> float:
        """The share of pixels that show a surface."""
        return np.count_nonzero(self.spans >= 0) / self.depth.size

    def error(self, depths: np.ndarray) -> np.ndarray:
        """How far readings at these depths may lie from their surface, in metres."""
        return depths * (self.width / 2 + voxels.DEVIATIONS * self.noise * depths)

    def too_near(self) -> np.ndarray:
        """The row and column (n, 2) of the pixels that report something too near to measure, without speckle."""
        if not self._too_near.any():
            return np.empty((0, 2), int)
        labels = ndimage.label(self._too_near, np.ones((3, 3)))[0][self._too_near]
        return np.argwhere(self._too_near)[np.bincount(labels)[labels] >= self.speckle]

    def voxels(self, resolution: float, bounds: np.ndarray) -> np.ndarray:
        """The voxels of the surfaces within `bounds`."""
        return voxels.from_pixels(self.depth, self.spans, self.rays, self.width, self.noise, bounds, resolution)

    def sees_through(self, known: np.ndarray, max_range: float) -> np.ndarray:
        """Whether it shows each of the `known` voxels to be empty now."""
        view = np.linalg.inv(self.rays)
        return pixels.seen_through(known, self.framed, view, self.width, self.noise, self.min_range, max_range)
