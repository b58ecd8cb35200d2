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
KEPT = 4096
"""The most orientations of shapes that a robot remembers."""
NEAR = 0.05
"""A face that has edges counts within this many metres beyond its margin. Further off, it binds nothing anyway."""


class Level(NamedTuple):
    """A link that keeps its `height` along a `normal`, and its lowest vertices (pose, vertex, 3)."""

    link: str
    normal: Array
    height: float
    lowest: Array


def keeps_its_distance(robot: Robot, shape: Convex, margin: float) -> set[str]:
    """The links that stay at one distance from a flat face of a shape, without entering it."""
    if shape.kind not in (BOX, CYLINDER, PLANE) or shape.radius or shape.contains:
        return set()
    found = set()
    for face, level in _facing(robot, shape.kind, shape.pose[:3]):
        gap = level.height - shape.pose[3] @ level.normal - shape.size[face]
        if gap >= -LEVEL and (shape.kind == PLANE or (gap < margin + NEAR and _is_over(shape, face, level.lowest))):
            found.add(level.link)
    return found


def _facing(robot: Robot, kind: int, axes: Array) -> list[tuple[int, Level]]:
    """For a shape with these `axes` (3, 3): each link that keeps its height over a face, with that face's axis."""
    known = vars(robot).setdefault("_facing", {})
    if (key := (kind, axes.tobytes())) not in known:
        if len(known) >= KEPT:
            known.clear()
        turning, sliding = (np.abs(axes @ own) for own in _freedoms(robot)[1:])
        upright = (turning >= 1 - PARALLEL**2).any(1) | (sliding <= PARALLEL).any(1)
        faces = [face for face in np.flatnonzero(upright).tolist() if kind == BOX or face == 2]
        sides = (1,) if kind == PLANE else (1, -1)
        known[key] = [(face, own) for face in faces for side in sides for own in _levels(robot, side * axes[face])]
    return known[key]


def _is_over(shape: Convex, face: int, points: Array) -> bool:
    """Whether in every pose one of `points` (pose, point, 3) lies over a face."""
    across = np.delete((points - shape.pose[3]) @ shape.pose[:3].T, face, -1)
    if shape.kind == CYLINDER:
        return bool((np.linalg.norm(across, axis=-1) <= shape.size[0]).any(1).all())
    return bool((np.abs(across) <= np.delete(shape.size, face)).all(-1).any(1).all())


def _freedoms(robot: Robot) -> tuple[dict[str, tuple[Array, Array]], Array, Array]:
    """The axes (joint, 3) of the hinges and of the slides above each link whose hinges are all parallel.

    Then, as columns: one hinge of each such link, and one slide of each that has no hinge. They are found once.
    """
    if "_freedoms" not in vars(robot):
        chain, links = robot.chain, {}
        ends = np.array([own for joint in chain.joints for own in (np.zeros(3), joint.axis)])
        ends = Points(chain, [joint.child for joint in chain.joints for _ in "ab"], ends).at(chain.neutral[None])[0]
        axes, turns = ends[1::2] - ends[::2], chain.table["turns"][1:]
        for link in robot.description.solids:
            above = chain.moves[chain.mounts[link][0], 1:]
            hinges, slides = axes[above & turns], axes[above & ~turns]
            if above.any() and np.abs(np.cross(hinges, hinges[:1])).max(initial=0) <= PARALLEL:
                links[link] = hinges, slides
        turning = [hinges[0] for hinges, _ in links.values() if len(hinges)]
        sliding = [slides[0] for hinges, slides in links.values() if not len(hinges)]
        vars(robot)["_freedoms"] = links, np.reshape(turning, (-1, 3)).T, np.reshape(sliding, (-1, 3)).T
    return vars(robot)["_freedoms"]


def _levels(robot: Robot, normal: Array) -> list[Level]:
    """The links that only turn about a unit `normal` and slide across it. They are found once for each."""
    known = vars(robot).setdefault("_levels", {})
    if (key := tuple(normal.round(12).tolist())) not in known:
        if len(known) >= KEPT:
            known.clear()
        known[key] = levels = []
        for link, (hinges, slides) in _freedoms(robot)[0].items():
            if max(np.abs(np.cross(hinges, normal)).max(initial=0), np.abs(slides @ normal).max(initial=0)) <= PARALLEL:
                solids = robot.description.solids[link]
                vertices = np.vstack([solid.vertices for solid in solids])
                radii = np.concatenate([np.full(len(solid.vertices), solid.radius) for solid in solids])
                corners = Points(robot.chain, [link] * 4, np.eye(4, 3, -1)).at(robot.chain.random(POSES))
                origins, axes = corners[:, :1], corners[:, 1:] - corners[:, :1]
                heights = vertices @ axes[0] @ normal - radii
                lowest = heights <= heights.min() + LEVEL
                height = float(origins[0, 0] @ normal + heights.min())
                levels.append(Level(link, normal, height, origins + vertices[lowest] @ axes))
    return known[key]
