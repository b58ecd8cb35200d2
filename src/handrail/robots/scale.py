"""Constraints that are out of all scale with a robot, and so were typed in millimetres or degrees.

Such a constraint never binds, and every motion would be safe.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.channels import AXES
from handrail.constraints import Constraint, HalfSpace, Limit, Mesh, Speed
from handrail.constraints.shape import Shape
from handrail.errors import InputError
from handrail.robots import slips
from handrail.robots.robot import Robot

FAR = 20.0
"""A bulky shape is out of scale beyond this many metres, and this many times the robot's reach."""
NEXT_IN_A_SITE = 5.0
"""In the map of a whole site, a shape is at most this many times as far away as some nearer one."""
WITHIN_REACH = 1.5
"""A slip is believed if the shape then lies within this many times the robot's reach."""
LEAST_LIMIT = 15.0
"""A limit on a joint that is smaller than this may be meant as no limit."""
PARKING = {0.0, 99.0, 100.0, 999.0, 1000.0}
UNITS = {"millimetres": 1e-3, "centimetres": 1e-2}
Named = list[tuple[str, Constraint]]


class Extent(NamedTuple):
    """The box round a shape: its `center` (3,), and its `half` sides (side,) along its `axes` (side, 3)."""

    center: Array
    axes: Array
    half: Array

    def gap(self, point: Array, unit: float = 1.0) -> float:
        """Its distance from a point, if its numbers are in this `unit`."""
        return float(np.linalg.norm((np.abs(self.axes @ (point - unit * self.center)) - unit * self.half).clip(0)))


def refuse_out_of_scale(robot: Robot, constraints: Sequence[Constraint]) -> None:
    """Raise an `InputError` for a constraint that no scene with this robot could mean."""
    named = [(own.name or f"{own.kind} {number}", own) for number, own in enumerate(constraints, 1)]
    for name, own in named:
        if isinstance(own, Speed | Limit):
            _refuse_limit(robot, name, own)
    centers, radii = robot.reach
    if np.isfinite(radii).all():  # a mobile robot may go anywhere
        room = FAR / 2 - float(np.abs(centers).max())
        large = [(name, own) for name, own in named if _magnitude(own) > room]
        if _misfit(large, centers, radii) and (error := _misfit(named, centers, radii)):
            raise error


def _misfit(named: Named, centers: Array, radii: Array) -> InputError | None:
    """The error for the nearest shape that is out of scale with a robot that stays within these balls."""
    site = reach = float(radii.max())
    far = FAR * max(reach, 1.0)
    extents = [(name, own, extent) for name, own in named for extent in _extents(own)]
    gaps = [min(extent.gap(center) for center in centers) for *_, extent in extents]
    for gap, (name, own, extent) in sorted(zip(gaps, extents, strict=True), key=lambda item: item[0]):
        thinnest, longest = 2 * float(extent.half.min()), 2 * float(extent.half.max())
        if isinstance(own, Mesh) and (thinnest >= far or (thinnest >= slips.BULKY and longest > slips.REMOTE)):
            return InputError(f"{name} is {longest:.4g} m across, which looks like millimetres: give it scale = 0.001")
        region = own.keep == "in" and isinstance(own, Shape)
        if (region and slips.REMOTE < thinnest < 2000 * reach) or (own.track and thinnest >= far):
            return slips.in_millimetres(f"the size of {name}", thinnest)
        span = max(gap, longest)
        remote = (gap >= slips.REMOTE and not _is_parked(own)) or (
            gap > reach and thinnest >= slips.BULKY and span >= far
        )
        if not remote or own.track or span <= NEXT_IN_A_SITE * site:
            site = site if own.track else max(site, gap)
        elif cause := _cause(extent, centers, radii):
            return InputError(f"{name} is {gap:.4g} m from a robot that reaches {reach:.2g} m: {cause}")
    return None


def _cause(extent: Extent, centers: Array, radii: Array) -> str | None:
    """The slip, if any, without which the robot could reach a shape."""
    for units, unit in UNITS.items():
        slipped = {"the shape looks": (unit, 1.0), "the robot's position looks": (1.0, unit), "both look": (unit, unit)}
        for whose, (shape, base) in slipped.items():
            if (np.array([extent.gap(base * center, shape) for center in centers]) <= WITHIN_REACH * radii).any():
                return f"lengths are in metres, and {whose} like {units}"
    return None


def _is_parked(own: Constraint) -> bool:
    """Whether a shape was put out of the way, at a place such as (100, 100, 100) or (0, 0, -1000)."""
    return isinstance(own, Shape) and set(np.abs(own.center).tolist()) <= PARKING


def _magnitude(own: Constraint) -> float:
    """A quick bound on the size of a simple shape's numbers."""
    if not isinstance(own, Shape) or isinstance(own, Mesh):
        return math.inf
    return max(map(abs, own.center.tolist())) + max(_half_sides(own))


def _half_sides(shape: Shape) -> list[float]:
    keys = vars(shape)
    if "half" in keys:
        return keys["half"].tolist()
    radius = keys.get("radius", 0.0)
    return [radius, radius, max(radius, keys.get("length", 0.0) / 2)][: len(shape.center)]


def _extents(own: Constraint) -> list[Extent]:
    """The boxes round a built-in shape that binds the robot's links. A plane is a box with one side, of 0."""
    if not own.geometric or own.on not in (None, AXES, AXES[:2]) or own.dimension not in (2, 3):
        return []
    if isinstance(own, Mesh):
        low, high = own.triangles.min((0, 1)), own.triangles.max((0, 1))
        return [Extent((low + high) / 2 @ own.pose[:3] + own.pose[3], own.pose[:3], (high - low) / 2)]
    if isinstance(own, Shape):
        return [Extent(own.pose[3], own.pose[: own.dimension], np.array(_half_sides(own)))]
    planes = [(np.append(part.inward, 0)[:3], part.level) for part in own.parts() if isinstance(part, HalfSpace)]
    return [Extent(-level * normal, normal[None], np.zeros(1)) for normal, level in planes]


def _refuse_limit(robot: Robot, name: str, limit: Speed | Limit) -> None:
    joints = [robot.description.moving.get(channel) for channel in limit.on or robot.channels]
    if limit.link and (top := limit.bounds[0][1] or 0.0) >= slips.FASTEST_SLIDE:
        raise slips.in_millimetres(name, top)
    for joint, ends in zip(joints, limit.bounds * (len(joints) // len(limit.bounds)), strict=True):
        for end in ends:
            if limit.link or joint is None or end is None or abs(end) < LEAST_LIMIT:
                continue
            if limit.order == 1:
                slips.refuse_joint_speed(name, joint, end)
            elif not limit.order and joint.continuous:
                slips.refuse_degrees(name, [end])
            elif not limit.order and (error := slips.beyond_range(name, joint, end)):
                raise error
