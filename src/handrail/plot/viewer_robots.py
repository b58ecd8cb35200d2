"""Draws a robot: in motion, or standing at a scene's start or goal."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.errors import require
from handrail.plot import viewer_links
from handrail.plot.viewer_meshes import FINE, Mesh, sphere
from handrail.plot.viewer_stage import Color, Stage
from handrail.robots.body import Disc
from handrail.robots.chain import Points
from handrail.robots.description import transform
from handrail.robots.robot import Robot
from handrail.scene import Scene

FAULT = (235, 0, 40)
DISC = "the robot"
SMALLEST_DISC = 0.008
"""A point is drawn with this share of the view's size as its radius."""
PROJECTIONS = 30


class Body:
    """The links of a linkage, or a disc as one link. A *configuration* is its joints, or the disc's x, y and z."""

    def __init__(self, robot: Robot | Disc) -> None:
        self.robot = robot if isinstance(robot, Robot) else None
        self.radius = 0.0 if isinstance(robot, Robot) else robot.radius
        self.hulls = viewer_links.hulls(self.robot) if self.robot else {DISC: self.ball(0.0)}
        self.links = list(self.hulls)
        self._frames = viewer_links.frames(self.robot, self.links) if self.robot else None

    @cached_property
    def visuals(self) -> dict[str, Mesh]:
        """The meshes of those links whose file shows more than is checked."""
        found = viewer_links.visuals(self.robot) if self.robot else {}
        return {link: own for link, own in found.items() if not np.array_equal(own.vertices, self.hulls[link].vertices)}

    def ball(self, least: float) -> Mesh:
        """The disc, with at least this radius."""
        return Mesh(sphere(FINE).vertices * max(self.radius, least), sphere(FINE).faces)

    def poses(self, configuration: Array) -> Array:
        """(link, 4, 4)"""
        return (
            viewer_links.poses(self._frames.at(configuration[None])) if self._frames else transform(configuration)[None]
        )

    def extent(self, configurations: Array) -> Array:
        """(2, 3): a box round it in some configurations."""
        centers, radii = (
            self.robot.body_spheres(configurations) if self.robot else (configurations[:, None], [self.radius])
        )
        reach = np.array(radii)[:, None]
        return np.array([(centers - reach).min((0, 1)), (centers + reach).max((0, 1))])

    def tips(self, configurations: Array) -> Array:
        """(configuration, tip, 3): the middle of each robot's last link, or of the disc."""
        if (robot := self.robot) is None:
            return configurations[:, None]
        depth = {link: int(robot.chain.moves[robot.chain.mounts[link][0]].sum()) for link in self.links}
        last = {robot.description.owners.get(link): link for link in sorted(self.links, key=depth.__getitem__)}
        middles = [self.hulls[link].vertices.mean(0) for link in last.values()]
        return Points(robot.chain, list(last.values()), np.array(middles)).at(configurations)

    def approach(self, configuration: Array, link: str | None, distance: Any) -> Array:
        """(2, 3): the nearest points of a link and of an obstacle, by projecting on each in turn.

        Args:
            distance: gives the distances (point,) of points (point, 3) to the obstacle, and their gradients.
        """
        index = self.links.index(link) if link in self.links else 0
        mesh = self.hulls[self.links[index]].placed(self.poses(configuration)[index])
        near, corners = mesh.vertices[distance(mesh.vertices)[0].argmin()], mesh.vertices[mesh.faces]
        for _ in range(PROJECTIONS):
            value, gradient = distance(near[None])
            far = near - value[0] * gradient[0]
            if self.robot is None:
                way = far - configuration
                near = configuration + self.radius * way / max(float(np.linalg.norm(way)), 1e-300)
                continue
            points = require("trimesh.triangles", "view").closest_point(corners, np.tile(far, (len(corners), 1)))
            near = points[np.nanargmin(np.linalg.norm(points - far, axis=1))]
        return np.array([near, far])


class Actor:
    """One drawn robot. With `detailed`, it has its file's own meshes as well as its hulls."""

    def __init__(self, stage: Stage, parent: Any, body: Body, color: Color, opacity: float, detailed: bool) -> None:
        self.stage, self.links, self.color, self.opacity = stage, body.links, color, opacity
        hulls = body.hulls if body.robot else {DISC: body.ball(SMALLEST_DISC * stage.size)}
        layers, self._frames = (hulls, body.visuals if detailed else {}), [stage.group(parent) for _ in body.links]
        self._meshes = [
            [stage.body(frame, own[link], color, opacity) for own in layers if link in own]
            for link, frame in zip(body.links, self._frames, strict=True)
        ]
        self._marked: Collection[str] = ()
        self.show_hulls(False)

    def show_hulls(self, checked: bool) -> None:
        """Draw what is checked in place of the file's meshes, or not."""
        for meshes in (own for own in self._meshes if len(own) > 1):
            meshes[0].visible, meshes[1].visible = checked, not checked

    def show(self, poses: Array, marked: Collection[str] = (), hidden: Sequence[bool] = ()) -> None:
        """Put its links at `poses` (link, 4, 4). `marked` ones have the colour of a fault, and are never `hidden`."""
        for index, (link, frame) in enumerate(zip(self.links, self._frames, strict=True)):
            self.stage.place(frame, poses[index])
            frame.visible = link in marked or not (hidden and hidden[index])
            for mesh in self._meshes[index] if (link in marked) != (link in self._marked) else ():
                mesh.color = FAULT if link in marked else self.color
                mesh.opacity = None if link in marked or self.opacity == 1 else self.opacity
        self._marked = marked


def end_of(scene: Scene, values: Sequence[float], dimension: int) -> tuple[Array | None, Array | None]:
    """A start or a goal as the joints of the scene's robot, or else as a point (3,), or else as neither."""
    body, given = scene.body, np.array(values)
    if isinstance(body, Robot):
        count = len(body.channels)
        if len(given) == 3 and (scene.task or count != 3):
            return None, given
        arm = [index for index, name in enumerate(body.channels) if name not in body.grippers]
        if len(given) not in (count, 2 * count, len(arm)):
            return None, None
        joints = body.chain.neutral
        joints[arm if len(given) == len(arm) else slice(None)] = given[:count]
        return joints, None
    return None, np.append(given[:dimension], np.zeros(3))[:3]
