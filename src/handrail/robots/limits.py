"""What a robot demands of its joints: their ranges, and how fast they may move."""

import math
from collections.abc import Sequence
from dataclasses import replace

from handrail.constraints import Acceleration, Constraint, HalfSpace, Jerk
from handrail.robots.description import OVERRUN, UNLIMITED, Coupling, Description, Joint

ROUNDED = 1e-4
"""An end of a range that is this near to the joint's own is the same number, written with fewer digits."""
LEAST_OVERLAP = 0.1
"""A mimic's range contradicts its source's if they have under this share of the smaller one in common."""


class JointLimit(HalfSpace):
    """One end of a joint's range."""

    geometric = False
    intrinsic = True
    rounding = 0.0


class JointSpeed(JointLimit):
    """The top speed of a joint in one direction."""

    order = 1


def on_channels(description: Description) -> Description:
    """The robot with the limits of its mimics and its couplings restated as limits on its free joints."""
    free, notes, couplings = description.free, description.notes, description.couplings
    for name, joint in description.moving.items():
        source, gain, offset = description.drive(joint)
        if joint is source:
            continue
        couplings = tuple(own.replacing(name, ((source.name, gain),), (offset, offset)) for own in couplings)
        if gain:
            source, (low, high) = free[source.name], sorted((limit - offset) / gain for limit in joint.limits)
            common = min(high, source.limits[1]) - max(low, source.limits[0])
            if common > LEAST_OVERLAP * min(high - low, source.limits[1] - source.limits[0]) or common == math.inf:
                source = source.within(low, high, f"the range of {name}")
            elif joint.limits != UNLIMITED:  # some real files have it on the wrong side of 0
                notes += (f"The range of {name} is unchecked: it contradicts that of {source.name}.",)
            free[source.name] = source.slowed(
                *(own / abs(gain) for own in (joint.speed, joint.acceleration, joint.jerk))
            )
    for coupling in couplings:
        if len(coupling.weights) == 1:
            ((name, weight),) = coupling.weights
            ends = zip(sorted(end / weight for end in coupling.limits), free[name].limits, strict=True)
            low, high = (own if abs(end - own) < ROUNDED else end for end, own in ends)
            joint = free[name].within(low, high, f"the range of {coupling.name}")
            free[name] = joint.slowed(coupling.speed / abs(weight))
    shared = tuple(own for own in couplings if len(own.weights) > 1)
    return replace(description.changing(free), notes=notes, couplings=shared)


def joint_limits(joints: Sequence[Joint], couplings: Sequence[Coupling], speed: float) -> list[Constraint]:
    """The ranges of `joints` and `couplings`, the share `speed` of their top speeds, and their other rates."""
    limits: list[Constraint] = []
    for own in (*(Coupling(own.name, ((own.name, 1.0),), own.limits, own.speed) for own in joints), *couplings):
        on, weights = zip(*own.weights, strict=True)
        for sign, side, end in zip((-1, 1), ("lower", "upper"), own.limits, strict=True):
            normal = [sign * weight for weight in weights]
            if math.isfinite(end):
                name, offset = f"the {side} limit of {own.name}", sign * end + OVERRUN * math.hypot(*normal) + 1e-12
                limits.append(JointLimit(normal, offset, on=on, margin=OVERRUN, name=name))
            if math.isfinite(top := speed * own.speed):
                limits.append(JointSpeed(normal, top, on=on, name=f"the speed limit of {own.name}"))
    for joint in joints:
        for rate, top in ((Acceleration, joint.acceleration), (Jerk, joint.jerk)):
            if math.isfinite(top):
                name = f"the {rate.kind} limit of {joint.name}"
                limits.append(rate(top, on=[joint.name], name=name).changed(intrinsic=True))
    return limits
