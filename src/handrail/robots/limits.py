"""What a robot demands of its joints: their ranges and their top speeds."""

import math
from collections.abc import Sequence

from handrail.constraints import Constraint, HalfSpace
from handrail.robots.description import OVERRUN, Joint


class JointLimit(HalfSpace):
    """One end of a joint's range."""

    geometric = False
    intrinsic = True
    rounding = 0.0


class JointSpeed(JointLimit):
    """The top speed of a joint in one direction."""

    order = 1


def joint_limits(joints: Sequence[Joint], speed: float) -> list[Constraint]:
    """The ranges of `joints`, and the share `speed` of their top speeds."""
    limits: list[Constraint] = []
    for joint in joints:
        for sign, side, end in zip((-1, 1), ("lower", "upper"), joint.limits, strict=True):
            if math.isfinite(end):
                name, offset = f"the {side} limit of {joint.name}", sign * end + OVERRUN + 1e-12
                limits.append(JointLimit([sign], offset, on=[joint.name], margin=OVERRUN, name=name))
            if math.isfinite(top := speed * joint.speed):
                limits.append(JointSpeed([sign], top, on=[joint.name], name=f"the speed limit of {joint.name}"))
    return limits
