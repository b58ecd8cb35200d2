"""Degrees and millimetres in a robot or in its joint values, where no robot could mean them as radians and metres."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from handrail.errors import InputError
from handrail.robots.description import Array, Description, Joint

LONGEST_LINK = 30.0
"""In metres, between two joints of which the first moves."""
BULKY = 2.0
"""A solid is oversized if it is this many metres along every axis, and `OUT_OF_SCALE` times the robot's skeleton."""
OUT_OF_SCALE = 8.0
REMOTE = 100.0
"""Nothing that matters to a fixed robot is this many metres from it."""
FASTEST_HINGE, FASTEST_SLIDE = 45.0, 50.0
"""No jointed robot turns at this many radians a second, or moves at this many metres a second."""
TWO_TURNS = 720.0
"""A speed above this is no number of degrees a second, and stands for no limit."""


def refuse_degrees(what: str, angles: Iterable[float]) -> None:
    """Raise for an angle of many turns that is a round number of degrees. 50, 100 and so on stand for no limit."""
    for angle in angles:
        if 15 <= abs(angle) <= 360 and angle % 5 == 0 and (angle % 15 == 0 or (abs(angle) > 50 and angle % 50)):
            raise in_degrees(what, angle)


def in_degrees(what: str, value: float) -> InputError:
    """The error for an angle, or a rate of one, that looks like degrees."""
    return InputError(f"{what} is in radians, and {value:g} looks like degrees: that is {math.radians(value):.4f}")


def in_millimetres(what: str, value: float) -> InputError:
    """The error for a length, or a rate of one, that looks like millimetres."""
    return InputError(f"{what} is in metres, and {value:g} looks like millimetres: that is {value / 1000:g}")


def refuse_joint_speed(what: str, joint: Joint, top: float) -> None:
    """Raise for a top speed that would never bind a joint. A wheel may be that fast."""
    if joint.kind == "revolute" and not joint.continuous and FASTEST_HINGE <= top <= TWO_TURNS:
        raise in_degrees(what, top)


def refuse_oversized(description: Description) -> None:
    """Raise for a link that is hundreds of times too large, as from a mesh in millimetres."""
    moved: set[str] = set()
    skeleton = 0.0
    for joint in description.below(description.root):
        if joint.parent in moved:
            if (length := float(np.linalg.norm(joint.origin[:3, 3]))) > LONGEST_LINK:
                raise in_millimetres(f"the offset of {joint.name}", length)
            skeleton += length
        if joint.parent in moved or joint.kind != "fixed":
            moved.add(joint.child)
    for link, solids in description.solids.items():
        for solid in solids:
            sides = np.ptp(solid.vertices, axis=0) + 2 * solid.radius
            bulky = np.sort(sides)[1 if link in moved else 0] >= BULKY  # a still sheet may be a floor
            if bulky and sides.max() > OUT_OF_SCALE * max(skeleton, 1.0):
                raise InputError(
                    f"{link} is {sides.max():.4g} m across, which looks like millimetres: "
                    'a mesh in those needs scale="0.001 0.001 0.001"'
                )


def refuse_placements(reaches: Sequence[tuple[Array, Array]]) -> None:
    """Raise if robots, each with its `Robot.reach`, stand in one place or as far apart as millimetres would say."""
    places = sorted(((centers[0], float(radii.max())) for centers, radii in reaches), key=lambda own: own[0] @ own[0])
    for index, (center, reach) in enumerate(places[1:], 1):
        gap, other = min((float(np.linalg.norm(center - place)), far) for place, far in places[:index])
        if not gap and reach + other < math.inf:
            raise InputError("two robots stand in the same place: give each a position")
        if REMOTE <= gap <= 1000 * (reach + other) < math.inf:
            raise in_millimetres("the distance between two robots", gap)


def beyond_range(what: str, joint: Joint, value: float) -> InputError | None:
    """The error for a value that is far outside a joint's range, and about within it in the likely unit."""
    widest = max(map(abs, joint.travel))
    if joint.kind == "revolute" and max(math.tau, 2 * widest) < abs(value) <= max(2 * math.degrees(widest), 100):
        return in_degrees(what, value)
    if joint.kind == "prismatic" and max(1.0, 10 * widest) < abs(value) <= max(2000 * widest, 100):
        return in_millimetres(what, value)
    return None
