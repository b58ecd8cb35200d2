"""A cloud that depth cameras keep up to date."""

import copy
import math
import time as wall
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from handrail import validate
from handrail.clouds import removal, voxels
from handrail.clouds.arrays import region
from handrail.clouds.camera import Camera, Frame
from handrail.clouds.cloud import BOUNDED, UNSEEN, Cloud, Contents
from handrail.constraints.base import Constraint
from handrail.errors import InputError
from handrail.geometry.ball_tree import Tree
from handrail.robots.body import Disc
from handrail.robots.robot import Robot

BLIND = 0.02
"""A frame is empty if a smaller share of its pixels show a surface."""
MAX_VOXELS = 2_000_000


@dataclass
class Memory(Contents):
    """The voxels known and, of each camera's last frame, its time, what was wrong with it, and its voxels."""

    voxels: np.ndarray
    times: tuple[float, ...]
    faults: tuple[str | None, ...]
    shown: dict[int, tuple[np.ndarray, np.ndarray]]


class LiveCloud(Cloud):
    """Fuses depth images. What was seen stays until a camera sees through it, so what the arm hides is remembered.

    Put it in a scene once, and call `update` between plans. Nothing is safe until every camera has given a frame.

    Args:
        robot: is removed from each frame, with whatever its spheres hold.
        resolution: the size of a voxel. Each becomes a ball that holds all that was seen in it. By default 1 cm
            up to 1.2 m from the camera, and then larger in step with the distance and the noise.
        radius: is added to every ball: as far as an obstacle can move before the next plan takes over.
        bounds: `[[x, y, z], [x, y, z]]`; readings outside this box are dropped.
        padding: readings this near the robot, beyond the camera's noise, count as the robot.
        speckle: a patch of fewer pixels than this, with nothing next to it at its depth, is dropped.
        max_age: the seconds after which a camera's last frame is stale.
    """

    _contents: Memory
    radius: Any = 0.0

    def __init__(
        self,
        cameras: Camera | Sequence[Camera],
        robot: Disc | Robot | None = None,
        *,
        resolution: float | None = None,
        radius: float = 0.0,
        bounds: Any = None,
        padding: float = 0.01,
        speckle: int = 6,
        max_age: float = 0.5,
        clock: Callable[[], float] = wall.monotonic,
        reach: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__([], 0.0, reach=reach, max_age=max_age, clock=clock, **common)
        self.cameras = list(cameras) if isinstance(cameras, Iterable) else [cameras]
        if not self.cameras or not all(isinstance(camera, Camera) for camera in self.cameras):
            raise InputError("cameras must be a Camera, or a list of them")
        self.robot, self.bounds = robot, region(bounds)
        self.resolution = 0.0 if resolution is None else validate.number("resolution", resolution, 1e-6)
        self.radius = validate.number("radius", radius, 0)
        self.padding = validate.number("padding", padding, 0)
        self.speckle = validate.integer("speckle", speckle, 0, 100)
        self.notes = (
            UNSEEN,
            "A camera shows where things were in its last frame. It misses glass, mirrors, what is thinner than a "
            "pixel, and what first appears next to the robot or inside an ignored shape.",
            *([] if bounds is None else [BOUNDED]),
        )
        self._contents = Memory(self._contents.tree, np.empty(0), (), (), {})
        self.reset()

    def reset(self) -> None:
        """Forget everything."""
        count = len(self.cameras)
        self._keep(np.empty((0, voxels.COLUMNS)), [-math.inf] * count, ["has given no frame"] * count, {})

    def update(
        self,
        depths: Any,
        joints: Any = None,
        *,
        robot: Disc | Robot | None = None,
        ignore: Constraint | Iterable[Constraint] = (),
        time: float | None = None,
        poses: Any = None,
    ) -> None:
        """Take in a depth image from each camera. A call that raises changes nothing.

        Args:
            depths: a list with an image or None for each camera; with one camera, the image will do.
            joints: the robot's channels when the images were taken.
            robot: stands in for the cloud's own in this call.
            ignore: shapes round what the robot may touch. What lies in them, or within their margin, is forgotten.
            time: when the images were taken, by `clock`. By default, now.
            poses: like `depths`, where each camera stood, if not at its own pose.
        """
        taken = validate.number("time", self.clock() if time is None else time)
        given = zip(self.cameras, self._each("depths", depths), self._each("poses", poses), strict=True)
        frames = {i: Frame(camera, depth, pose) for i, (camera, depth, pose) in enumerate(given) if depth is not None}
        spheres, parts = removal.body(robot or self.robot, joints), removal.shapes(ignore)
        memory = self._contents
        fresh = {i: shown for i, shown in memory.shown.items() if i not in frames}  # a camera is not overruled
        kept = np.ones(len(memory.voxels), bool)
        known, times, faults = memory.voxels, list(memory.times), list(memory.faults)
        for i, frame in frames.items():
            if taken < times[i]:
                raise InputError(f"a frame of time {taken:g} follows one of {times[i]:g}: call reset to start anew")
            seen, share = frame.voxels(self.resolution, self.bounds, self.speckle)
            own = np.zeros(len(seen), bool)
            if spheres is not None:  # only new readings: an obstacle that the robot comes close to stays known
                own = removal.on_body(spheres, voxels.enclose(seen)[:, :3], self.padding + seen[:, voxels.ERROR])
            fresh[i] = seen, ~own
            times[i], faults[i] = taken, None if share >= BLIND else "gave an empty frame, which is not free space"
            if not faults[i]:
                kept &= ~frame.sees_through(known)
        known = voxels.merge([(known, kept), *fresh.values()])
        if parts and (inside := removal.in_shapes(parts, voxels.enclose(known)[:, :3], known[:, voxels.ERROR])).any():
            known = known.compress(~inside, 0)
        if len(known) > MAX_VOXELS:
            raise InputError(f"a cloud remembers at most {MAX_VOXELS:,} voxels: give bounds, or a coarser resolution")
        self._keep(known, times, faults, fresh)

    def snapshot(self) -> Self:
        """A copy that later updates leave alone, and that still goes stale. Plan on one if another thread updates."""
        frozen = copy.copy(self)
        frozen._contents = copy.copy(self._contents)
        return frozen

    def fault(self) -> str | None:
        for i, (taken, fault) in enumerate(zip(self._contents.times, self._contents.faults, strict=True), 1):
            camera = f"camera {i}" if len(self.cameras) > 1 else "the camera"
            if problem := f"{camera} {fault}" if fault else self._stale(f"the last frame of {camera}", taken):
                return problem
        return None if len(self._contents.voxels) else "every reading was dropped, and an empty cloud is not free space"

    def _keep(self, known: np.ndarray, times: Sequence[float], faults: Sequence[str | None], shown: dict) -> None:
        """Change the shared memory in one step, so that a snapshot never holds half of an update."""
        balls = voxels.enclose(known)
        balls[:, 3] += self.radius
        vars(self._contents).update(vars(Memory(Tree(balls), known, tuple(times), tuple(faults), shown)))

    def _each(self, what: str, values: Any) -> list[Any]:
        """One of `values` for each camera."""
        if values is None:
            return [None] * len(self.cameras)
        listed = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 2
        if listed and len(values) == len(self.cameras):
            return list(values)
        if len(self.cameras) > 1:
            raise InputError(f"{what} must be a list with an entry for each of the {len(self.cameras)} cameras")
        return [values]
