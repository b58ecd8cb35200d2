"""Links whose distance to a surface no joint can change, such as a shoulder that only turns above its table."""

from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.geometry.forms import Convex
from handrail.geometry.tables import BOX, CYLINDER, PLANE
from handrail.robots.chain import Points
from handrail.robots.robot import Robot

PARALLEL = 1e-5
"""The sine of the largest angle between axes that count as parallel. Files give a right angle as 1.5708."""
LEVEL = 1e-4
"""Heights that differ by less than this, in metres, count as the same."""
POSES = 64
"""The poses in which a link must be above a face that has edges."""


class Level(NamedTuple):
    """A link that keeps its height along `axis`, and its vertices (pose, vertex, 3) at its bottom and at its top."""

    link: str
    axis: Array
    ends: tuple[Array, Array]
    radii: tuple[float, float]


def keeps_its_distance(robot: Robot, shape: Convex, margin: float) -> set[str]:
    """The links that stay at one distance from a flat face of a shape, without entering it.

    One that has edges counts only if it is near, since it could otherwise not bind the link anyway.
    """
    if shape.kind not in (BOX, CYLINDER, PLANE) or shape.radius or shape.contains:
        return set()
    found = set()
    for level in _levels(robot):
        facing = (shape.pose[:3] @ level.axis).tolist()
        face = max(range(3), key=lambda axis: abs(facing[axis]))
        if 1 - abs(facing[face]) > PARALLEL**2 or (shape.kind != BOX and face != 2):
            continue
        for side in (1,) if shape.kind == PLANE else (1, -1):
            end = int(side * facing[face] < 0)
            gap = (
                side * (level.ends[end][0, 0] - shape.pose[3]) @ shape.pose[face] - shape.size[face] - level.radii[end]
            )
            if gap >= -LEVEL and (
                shape.kind == PLANE or (gap < margin + 0.05 and _is_over(shape, face, level.ends[end]))
            ):
                found.add(level.link)
    return found


def _is_over(shape: Convex, face: int, points: Array) -> bool:
    """Whether in every pose one of `points` (pose, point, 3) lies over a face."""
    across = np.delete((points - shape.pose[3]) @ shape.pose[:3].T, face, -1)
    if shape.kind == CYLINDER:
        return bool((np.linalg.norm(across, axis=-1) <= shape.size[0]).any(1).all())
    return bool((np.abs(across) <= np.delete(shape.size, face)).all(-1).any(1).all())


def _levels(robot: Robot) -> list[Level]:
    """The links that only turn about one direction and slide across it. They are found once for a robot."""
    if "_levels" in vars(robot):
        return vars(robot)["_levels"]
    chain, levels = robot.chain, []
    poses = chain.random(POSES)
    frames = Points(
        chain,
        [joint.child for joint in chain.joints for _ in "ab"],
        np.array([own for joint in chain.joints for own in (np.zeros(3), joint.axis)]),
    ).at(poses[:1])[0]
    axes = frames[1::2] - frames[::2]
    for link, solids in robot.description.solids.items():
        above = chain.moves[chain.mounts[link][0], 1:]
        hinges, slides = axes[above & chain.table["turns"][1:]], axes[above & ~chain.table["turns"][1:]]
        if not len(hinges) and len(slides) < 2:
            continue
        axis = hinges[0] if len(hinges) else np.linalg.svd(slides)[2][-1]
        if np.abs(np.cross(hinges, axis)).max(initial=0) > PARALLEL or np.abs(slides @ axis).max(initial=0) > PARALLEL:
            continue
        vertices = np.vstack([solid.vertices for solid in solids])
        radii = np.concatenate([np.full(len(solid.vertices), solid.radius) for solid in solids])
        corners = Points(chain, [link] * 4, np.eye(4, 3, -1)).at(poses)
        points = corners[:, :1] + vertices @ (corners[:, 1:] - corners[:, :1])
        depths = [sign * points[0] @ axis + radii for sign in (-1, 1)]
        ends = [np.argsort(-own)[: np.count_nonzero(own >= own.max() - LEVEL)] for own in depths]
        levels.append(
            Level(link, axis, (points[:, ends[0]], points[:, ends[1]]), (radii[ends[0][0]], radii[ends[1][0]]))
        )
    vars(robot)["_levels"] = levels
    return levels
