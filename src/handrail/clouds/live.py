"""A cloud that depth cameras keep up to date."""

import copy
import math
import time as wall
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from handrail import validate
from handrail.clouds import removal, voxels
from handrail.clouds.arrays import region
from handrail.clouds.camera import Camera, Frame
from handrail.clouds.cloud import BOUNDED, UNSEEN, Cloud, Contents
from handrail.clouds.hidden import HiddenSpace
from handrail.clouds.shadows import History, Tiles
from handrail.clouds.sight import View
from handrail.constraints.base import Constraint
from handrail.errors import InputError
from handrail.geometry.ball_tree import Tree
from handrail.robots.body import Disc
from handrail.robots.robot import Robot

BLIND = 0.02
"""A frame is empty if a smaller share of its pixels show a surface."""
MAX_VOXELS = 2_000_000
FINEST_CELL = 0.001
"""Hidden space is never resolved more finely than this, in metres."""
LARGE_BALL = 0.1
"""The radius, in metres, from which balls lie deep in hidden space or far away."""
EMPTY = "gave an empty frame, which is not free space"
OUT_OF_VIEW = (
    "Space that has always been out of view, out of range, or behind the robot or an ignored shape is unchecked."
)
MISSED = (
    "A camera shows where things were in its last frame. It misses glass, mirrors, what is thinner than a pixel, and "
    "what first appears next to the robot or inside an ignored shape."
)


@dataclass(frozen=True)
class Feed:
    """What is kept of one camera's frames.

    Attributes:
        time: of the last one.
        fault: what was wrong with it.
        shown: its voxels, and which of them are not on the robot.
        max_range: the camera's own or, if it states none, its farthest reading so far, in metres.
    """

    time: float = -math.inf
    fault: str | None = "has given no frame"
    shown: tuple[np.ndarray, np.ndarray] | None = None
    max_range: float = 0.0
    history: History | None = None


@dataclass
class Memory(Contents):
    """The voxels of the surfaces, the space that they hide, and each camera's feed. The tree has the balls of both."""

    voxels: np.ndarray
    hidden: HiddenSpace
    feeds: tuple[Feed, ...]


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
        shadows: whether what an obstacle hides from every camera counts as part of it, until it is seen free or the
            robot has been there. So does what a large patch with no reading may hide.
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
        shadows: bool = True,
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
        self.shadows = validate.flag("shadows", shadows)
        self.notes = (OUT_OF_VIEW if shadows else UNSEEN, MISSED, *([] if bounds is None else [BOUNDED]))
        self._contents = self._empty()

    @property
    def centers(self) -> np.ndarray:
        """The centres (ball, 3) of the balls on the surfaces. Those that fill hidden space are not among them."""
        return voxels.enclose(self._contents.voxels)[:, :3]

    @property
    def radii(self) -> np.ndarray:
        """(ball,)"""
        return voxels.enclose(self._contents.voxels)[:, 3] + self.radius

    def hides(self, points: np.ndarray) -> np.ndarray:
        memory = self._contents
        hidden = memory.hidden.contains(points)
        if hidden.any():  # ignored shapes are cut out of the balls, and not out of the cells
            hidden[hidden] = memory.tree.nearest(np.asarray(points)[hidden])[0] <= 0
        return hidden

    def reset(self) -> None:
        """Forget everything."""
        self._keep(self._empty())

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
        frames = {
            i: Frame(camera, depth, pose, self.speckle)
            for i, (camera, depth, pose) in enumerate(given)
            if depth is not None
        }
        body, shapes = removal.body(robot or self.robot, joints), removal.shapes(ignore)
        memory, feeds = self._contents, list(self._contents.feeds)
        kept, tiles = np.ones(len(memory.voxels), bool), {}
        for i, frame in frames.items():
            if taken < (last := feeds[i].time):
                raise InputError(f"a frame of time {taken:g} follows one of {last:g}: call reset to start anew")
            seen = frame.voxels(self.resolution, self.bounds)
            # Only new readings are removed, so that an obstacle stays known when the robot comes close to it.
            own = self._on_robot(body, voxels.enclose(seen)[:, :3], seen[:, voxels.ERROR])
            feeds[i] = replace(feeds[i], time=taken, fault=EMPTY, shown=(seen, ~own))
            if frame.coverage >= BLIND:
                tiles[i] = Tiles(frame)
                max_range = self.cameras[i].max_range or max(feeds[i].max_range, tiles[i].farthest)
                feeds[i] = replace(feeds[i], fault=None, max_range=max_range)
                kept &= ~frame.sees_through(memory.voxels, max_range)

        # Every camera's last frame is merged in, so that none is overruled by another.
        order = sorted(range(len(feeds)), key=lambda i: i in frames)
        known = voxels.merge([(memory.voxels, kept), *filter(None, (feeds[i].shown for i in order))])
        surfaces, forgotten = voxels.enclose(known), voxels.enclose(memory.voxels.compress(~kept, 0))
        if shapes and (ignored := removal.in_shapes(shapes, surfaces[:, :3], known[:, voxels.ERROR])).any():
            remembered = np.flatnonzero(ignored[: np.count_nonzero(kept)])  # `merge` keeps their order
            forgotten = np.concatenate([forgotten, surfaces[remembered]])
            known, surfaces = known.compress(~ignored, 0), surfaces.compress(~ignored, 0)
        if len(known) > MAX_VOXELS:
            raise InputError(f"a cloud remembers at most {MAX_VOXELS:,} voxels: give bounds, or a coarser resolution")

        hidden, views = memory.hidden, []
        if self.shadows:
            for i, own_tiles in tiles.items():
                view, feeds[i] = self._view(own_tiles, feeds[i], body, shapes, forgotten, surfaces)
                views.append(view)
            hidden = hidden.updated(views, _grown(body, self.padding + self.margin + self.radius), self._entered(body))
        balls = np.concatenate([surfaces, hidden.outside(shapes)])
        balls[:, 3] += self.radius
        self._keep(Memory(Tree(balls, LARGE_BALL + self.radius), known, hidden, tuple(feeds)))

    def snapshot(self) -> Self:
        """A copy that later updates leave alone, and that still goes stale. Plan on one if another thread updates."""
        frozen = copy.copy(self)
        frozen._contents = copy.copy(self._contents)
        return frozen

    def fault(self) -> str | None:
        for i, feed in enumerate(self._contents.feeds, 1):
            camera = f"camera {i}" if len(self.cameras) > 1 else "the camera"
            if feed.fault:
                return f"{camera} {feed.fault}"
            if stale := self._stale(f"the last frame of {camera}", feed.time):
                return stale
        return None if len(self._contents.voxels) else "every reading was dropped, and an empty cloud is not free space"

    def _on_robot(self, body: Tree | None, points: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Which readings (n, 3), with their `errors` (n,), are taken for the robot."""
        return np.zeros(len(points), bool) if body is None else removal.on_body(body, points, self.padding + errors)

    def _view(
        self,
        tiles: Tiles,
        feed: Feed,
        body: Tree | None,
        shapes: list[Constraint],
        forgotten: np.ndarray,
        surfaces: np.ndarray,
    ) -> tuple[View, Feed]:
        """What a frame says of hidden space, and its camera's feed after it. The last two arguments are balls."""
        on_robot = self._on_robot(body, tiles.points, tiles.errors)
        ignored = removal.in_shapes(shapes, tiles.points, tiles.errors) if shapes else np.zeros_like(on_robot)
        robot, were_free = _grown(body, self.padding), self._contents.hidden.is_free
        view, history = tiles.view(on_robot, ignored, robot, feed.max_range, feed.history, were_free)
        tiles.release(view, ignored, forgotten, surfaces)
        return view, replace(feed, history=history)

    def _entered(self, body: Tree | None) -> bool:
        """Whether the robot stands in hidden space, as when it was led there by hand.

        Merely being next to hidden space frees none, or the robot could creep into it a cell at each update.
        """
        if body is None or not len(self._contents.hidden.balls):
            return False
        centers, radii = body.balls[:, :3], body.balls[:, 3]
        distances, away = self._contents.tree.nearest(centers)
        overlap = radii - distances - self.radius
        touched = centers - away * (distances + self.radius + self.padding)[:, None]
        return bool(self.hides(centers).any() or self.hides(touched[overlap > self.padding]).any())

    def _empty(self) -> Memory:
        hidden = HiddenSpace(max(self.resolution or voxels.FINEST, FINEST_CELL), self.bounds)
        return Memory(Tree(np.empty((0, 4))), np.empty((0, voxels.COLUMNS)), hidden, (Feed(),) * len(self.cameras))

    def _keep(self, memory: Memory) -> None:
        """Change the shared memory in one step, so that a snapshot never holds half of an update."""
        vars(self._contents).update(vars(memory))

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


def _grown(body: Tree | None, growth: float) -> np.ndarray:
    """The robot's spheres (n, 4), each larger by `growth`."""
    return np.empty((0, 4)) if body is None else body.balls + np.array([0, 0, 0, growth])
