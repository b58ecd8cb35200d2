"""Depth cameras in the simulator. They cast rays, so they need no OpenGL."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handrail.tasks.arm.geometry import Array
from handrail.tasks.arm.simulator import STILL, Simulator

EYES = ((1.55, 0.0, 1.0), (-0.1, 1.15, 1.1), (-0.1, -1.15, 1.1))
"""Three cameras stand round the table, because one never sees the back of anything."""
SUBJECT = (0.35, 0.0, 0.22)
FIELD = math.radians(52)
NOISE = 0.0015
"""The standard deviation of a reading at 1 m. It grows with the square of the depth."""
DROPOUTS, EDGE_DROPOUTS, SPECKLE = 0.02, 0.25, 0.0005
"""The shares of pixels that give no reading, on surfaces and at their edges, and that give a random one."""


class DepthCamera:
    """A pinhole camera at `eye`. What never moves is cast once."""

    def __init__(self, simulator: Simulator, eye: ArrayLike, width: int = 160, height: int = 120) -> None:
        self.simulator, self.shape = simulator, (height, width)
        focal = height / 2 / math.tan(FIELD / 2)
        self.intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        ahead = np.subtract(SUBJECT, eye)
        right = np.cross(ahead, [0, 0, 1])
        axes = np.array([right, np.cross(ahead, right), ahead]).T
        self.pose = np.eye(4)
        self.pose[:3, :3], self.pose[:3, 3] = axes / np.linalg.norm(axes, axis=0), eye
        pixels = np.stack([*np.meshgrid(np.arange(width), np.arange(height)), np.ones(self.shape)], -1)
        self.rays: Array = np.inner(pixels, self.pose[:3, :3] @ np.linalg.inv(self.intrinsics))
        """(row, column, 3): from the eye to a depth of 1."""
        self._still = self._cast(self.rays.reshape(-1, 3), STILL)

    def project(self, places: Array) -> Array:
        """The column, row and depth (..., 3) of places in the world."""
        seen = (places - self.pose[:3, 3]) @ self.pose[:3, :3] @ self.intrinsics.T
        return np.concatenate([seen[..., :2] / seen[..., 2:], seen[..., 2:]], -1)

    def look(self) -> tuple[Array, NDArray[np.int32]]:
        """The true depth, infinite where there is nothing, and the geom that each pixel shows."""
        model, data = self.simulator.model, self.simulator.data
        moving, near = model.geom_group != STILL, np.zeros(self.shape, bool)
        for (column, row, far), radius in zip(
            self.project(data.geom_xpos[moving]), model.geom_rbound[moving], strict=True
        ):
            half = 1.25 * radius * self.intrinsics[0, 0] / max(far - radius, 1e-3) + 1
            near[
                max(int(row - half), 0) : max(int(row + half) + 1, 0),
                max(int(column - half), 0) : max(int(column + half) + 1, 0),
            ] = True
        depth, geoms = self._still[0].reshape(self.shape).copy(), self._still[1].reshape(self.shape).copy()
        own, hit = self._cast(self.rays[near], 0)
        geoms[near] = np.where(own < depth[near], hit, geoms[near])
        depth[near] = np.minimum(own, depth[near])
        return depth, geoms

    def read(self, random: np.random.Generator) -> NDArray[np.float32]:
        """A depth image in metres, with noise, dropouts as 0, and speckle."""
        depth = self.look()[0].astype(np.float32)
        finite = np.minimum(depth, 10)
        edge = np.zeros(self.shape, bool)
        edge[1:] |= np.abs(np.diff(finite, axis=0)) > 0.1
        edge[:, 1:] |= np.abs(np.diff(finite, axis=1)) > 0.1
        depth += NOISE * finite**2 * random.standard_normal(self.shape, np.float32)
        luck = random.random(self.shape, np.float32)
        depth[luck < np.where(edge, EDGE_DROPOUTS, DROPOUTS)] = 0
        speckled = luck > 1 - SPECKLE
        depth[speckled] = random.uniform(0.4, 2.5, speckled.sum())
        return depth

    def _cast(self, rays: Array, group: int) -> tuple[Array, NDArray[np.int32]]:
        simulator, depth, geoms = self.simulator, np.empty(len(rays)), np.empty(len(rays), np.int32)
        simulator.mujoco.mj_multiRay(
            simulator.model, simulator.data, self.pose[:3, 3].copy(), rays.ravel(), np.eye(6, dtype=np.uint8)[group],
            True, -1, geoms, depth, None, len(rays), 10.0,
        )  # fmt: skip
        return np.where(geoms < 0, np.inf, depth), geoms
