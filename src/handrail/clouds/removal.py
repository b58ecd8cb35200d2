"""Finds the points that are not obstacles: the robot, what it holds, and what it is meant to touch."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from handrail import validate
from handrail.clouds.arrays import LARGEST, numbers, point_rows, region
from handrail.constraints import Constraint
from handrail.constraints.builtin import Builtin
from handrail.errors import InputError
from handrail.geometry.ball_tree import Tree
from handrail.geometry.forms import box_round
from handrail.robots.body import Disc
from handrail.robots.robot import Robot

COMPANY = 3


def clean(
    points: Any,
    robot: Disc | Robot | None = None,
    joints: Any = None,
    *,
    ignore: Constraint | Iterable[Constraint] = (),
    bounds: Any = None,
    padding: float = 0.02,
    isolation: float | None = None,
) -> np.ndarray:
    """The valid points (n, 3) that are obstacles.

    Args:
        robot: points within `padding` of it, at `joints`, are dropped.
        ignore: shapes round what the robot may touch. Points in them, or within their margin, are dropped.
        bounds: `[[x, y, z], [x, y, z]]`; points outside this box are dropped.
        isolation: a point with fewer than three others within this distance is dropped as speckle.
    """
    (points, valid), spheres, parts = point_rows(points), body(robot, joints), shapes(ignore)
    padding = validate.number("padding", padding, 0)
    if bounds is not None:
        low, high = region(bounds)
        valid &= ((points >= low) & (points <= high)).all(1)
    points = points if valid.all() else points.compress(valid, 0)
    if isolation is not None:
        gap = validate.number("isolation", isolation, 0, strict=True)
        tree = Tree(np.column_stack([points, np.zeros(len(points))]))
        points = tree.balls[tree.neighbours(np.arange(len(points)), COMPANY)[0][:, -1] <= gap, :3]
    if spheres is not None:
        points = points.compress(~on_body(spheres, points, np.array(padding)), 0)
    return points.compress(~in_shapes(parts, points, np.full(len(points), 1e-9)), 0) if parts else points


def body(robot: Disc | Robot | None, joints: Any) -> Tree | None:
    """The robot's spheres at `joints`. For a `Disc` those are its centre."""
    if robot is None:
        if joints is not None:
            raise InputError("joints were given, but no robot to remove")
        return None
    if not isinstance(robot, Disc | Robot):
        raise InputError(f"robot must be a Disc or a Robot, not {robot!r:.60}")
    channels = ("x", "y", "z") if isinstance(robot, Disc) else robot.channels
    values = np.empty(0) if joints is None else numbers("joints", joints).astype(np.float64)
    if values.shape != (len(channels),) or not (np.abs(values) <= LARGEST).all():
        raise InputError(f"to remove the robot, joints must be finite values of {', '.join(channels)}")
    if isinstance(robot, Disc):
        return Tree(np.array([[*values, robot.radius]]))
    centers, radii = robot.body_spheres(values)
    return Tree(np.column_stack([centers, radii]))


def shapes(ignore: Constraint | Iterable[Constraint]) -> list[Constraint]:
    """The parts of the shapes to ignore."""
    items = list(ignore) if isinstance(ignore, Iterable) else [ignore]
    for item in items:
        if not isinstance(item, Constraint) or item.dimension != 3 or item.track or item.link:
            raise InputError(f"ignore takes shapes in three dimensions that stand still, not {item!r:.60}")
    return [part for item in items for part in item.parts()]


def on_body(spheres: Tree, points: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Whether each of `points` (n, 3) is within its `slack` (n,) of the robot."""
    return spheres.nearest(points, slack.max(initial=0.0))[0] < slack


def in_shapes(parts: list[Constraint], points: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Whether each of `points` (n, 3) is within its `slack` (n,) of where one of `parts` forbids a robot to be.

    A point whose slack is negative must be that deep in it.
    """
    inside = np.zeros(len(points), bool)
    for part in parts:
        near = np.flatnonzero(~inside)
        if (form := part.form(False)) and (box := box_round(form)) is not None:  # it rules out most points at once
            corners = np.ascontiguousarray(points.T) - box[:, :, None]
            beyond = np.maximum(-corners[0], corners[1]).max(0)
            near = np.flatnonzero(~inside & (beyond < part.margin + slack))
        if len(near):
            own = points[near]
            distances = (
                part.measure(own)[0] if form and isinstance(part, Builtin) else part.evaluate("distance", own)[0]
            )
            inside[near] = distances < part.margin + slack[near]
    return inside
