"""The browser's 3-D scene, in the scene's own coordinates."""

import itertools
import math
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from handrail.arrays import Array
from handrail.channels import AXES
from handrail.plot.viewer_meshes import COARSE, Mesh, sphere

Color = tuple[int, int, int]
MAX_SPHERES = 5000
"""More balls than this are drawn as discs that face the camera."""
SMALLEST = 0.003
"""No ball is drawn with a radius below this share of the view's size."""
SIZE_STEP = 1.05
"""Discs are drawn in sizes that are this far apart."""
GRID, INK = (205, 208, 214), (60, 64, 72)
AMBIENT, SUN, SUN_WAY = 1.7, 2.0, (0.5, -0.2, 0.85)
GAMMA = 2.2
"""viser takes the colours of batched meshes to be linear."""
CAPTION_GAP = 0.015
GRID_LINES = 10
"""About how many there are across the view."""


class Stage:
    """Browsers have only float32, so the view's middle `origin` is put at 0, and its `size` becomes 1.

    Args:
        up: the axis that points up on the screen.
    """

    def __init__(self, scene: Any, origin: Array, size: float, up: int) -> None:
        self.up = up
        self.scene, self.origin, self.size, self._count = scene, origin, size, itertools.count()
        scene.configure_default_lights(False, cast_shadow=False)
        scene.configure_environment_map(None)
        scene.add_light_ambient(self._name(None), intensity=AMBIENT)
        scene.add_light_directional(self._name(None), intensity=SUN, position=SUN_WAY)

    def local(self, points: Array) -> Array:
        """Points (..., 3) as the browser has them."""
        return ((points - self.origin) / self.size).astype(np.float32)

    def group(self, parent: Any = None) -> Any:
        """A node to move or hide others by."""
        return self.scene.add_frame(self._name(parent), show_axes=False)

    def place(self, node: Any, pose: Array) -> None:
        """Give a `group` the pose (4, 4)."""
        node.position = self.local(pose[:3, 3])
        node.wxyz = np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), 1)

    def mesh(self, parent: Any, mesh: Mesh, color: Color, opacity: float = 1.0, **style: Any) -> Any:
        """A mesh in the world."""
        style = {"flat_shading": True, "cast_shadow": False, "receive_shadow": False, **style}
        own = self.local(mesh.vertices), mesh.faces.astype(np.uint32)
        return self.scene.add_mesh_simple(
            self._name(parent), *own, color=color, opacity=None if opacity == 1 else opacity, **style
        )

    def body(self, parent: Any, mesh: Mesh, color: Color, opacity: float = 1.0) -> Any:
        """A mesh in the frame of a `group` that is to be placed."""
        return self.mesh(parent, Mesh(mesh.vertices + self.origin, mesh.faces), color, opacity)

    def balls(self, parent: Any, balls: Array, color: Color, opacity: float = 1.0, side: str = "front") -> None:
        """Balls (ball, 4), each at its own size."""
        centers, radii = self.local(balls[:, :3]), np.maximum(balls[:, 3] / self.size, SMALLEST)
        if len(balls) <= MAX_SPHERES:
            linear = (255 * (np.array(color) / 255) ** GAMMA).astype(np.uint8)
            style = {
                "batched_scales": radii,
                "batched_colors": linear,
                "lod": "off",
                "side": side,
                "cast_shadow": False,
            }
            upright, shape = np.tile([1.0, 0, 0, 0], (len(balls), 1)), sphere(COARSE + (len(balls) < 100))
            self.scene.add_batched_meshes_simple(
                self._name(parent), *shape, upright, centers, opacity=None if opacity == 1 else opacity, **style
            )
            return
        low, high = np.percentile(centers[:, 2], (2, 98)) + SMALLEST * np.array([-1, 1])
        heights = ((centers[:, 2:] - low) / (high - low)).clip(0, 1)
        colors, steps = (color * (1.7 - 1.1 * heights)).clip(0, 255), np.ceil(np.log(radii) / np.log(SIZE_STEP))
        for step in np.unique(steps):
            own, style = steps == step, {"point_shape": "circle", "precision": "float32"}
            self.scene.add_point_cloud(
                self._name(parent), centers[own], colors[own].astype(np.uint8), point_size=SIZE_STEP**step, **style
            )

    def lines(self, parent: Any, segments: Array, color: Color, pixels: float) -> Any:
        """Segments (segment, 2, 3)."""
        return self.scene.add_line_segments(
            self._name(parent), self.local(segments), color, thickness=pixels, thickness_units="screen"
        )

    def label(self, parent: Any, text: str, place: Array, anchor: str = "bottom-center", scale: float = 0.8) -> Any:
        """Plain text at a place."""
        return self.scene.add_label(
            self._name(parent), text, position=self.local(place), anchor=anchor, font_screen_scale=scale
        )

    def caption(self, parent: Any, text: str, box: Array) -> None:
        """A label just above a box (2, 3)."""
        self.label(parent, text, np.where(np.arange(3) == self.up, box[1] + CAPTION_GAP * self.size, box.mean(0)))

    def grid(self, box: Array, height: float, dimension: int) -> float:
        """A grid below a `box` (2, 3), with named and numbered axes along its edges. Returns the side of a cell."""
        rough = float(np.max(box[1] - box[0])) / GRID_LINES
        power = 10.0 ** math.floor(math.log10(rough))
        cell = next(own * power for own in (1, 2, 5, 10) if own * power >= rough)
        corner = np.append(box[0, :2], height)
        for axis in range(dimension):
            along, steps = np.arange(3) == axis, np.arange(math.ceil(corner[axis] / cell), box[1, axis] / cell)
            ticks, end = np.where(along, cell * steps[:, None], corner), np.where(along, box[1], corner)
            if axis < 2 and len(ticks):
                self.lines(None, np.stack([ticks, np.where(np.arange(3) == 1 - axis, box[1], ticks)], 1), GRID, 1)
            self.lines(None, np.array([[corner, end]]), INK, 1.5)
            for tick in ticks[(steps % 2 == 0) & (ticks[:, axis] < end[axis] - cell / 2)]:
                self.label(None, f"{tick[axis] + 0:.10g}", tick, "center-center", 0.65)
            self.label(None, AXES[axis], end, "center-center", 0.9)
        return cell

    def _name(self, parent: Any) -> str:
        return f"{parent.name if parent else ''}/{next(self._count)}"
