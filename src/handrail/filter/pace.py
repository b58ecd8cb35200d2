"""The policy's own pace, as limits that a correction must keep to."""

import math
from functools import lru_cache

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Constraint, Speed
from handrail.geometry.compiler import compiled, inlined

Steps = tuple[float, float]
"""The length of a step over all places together, and in any one."""
PACE = "the policy's pace"
HEADROOM = 1.25
"""A correction may go this many times as fast as the policy has."""
LONGEST_JOINT_STEP = 0.5
"""In radians or metres a row, for a joint whose speed has no limit that can be checked."""


@lru_cache(maxsize=64)
def pace_limits(places: tuple[str, ...]) -> tuple[Constraint, ...]:
    """Limits on these channels together and on each, whose numbers are set for each call."""
    ons = [places, *((name,) for name in places)] if places else []
    return tuple(Speed(1.0, on=on, name=PACE).changed(intrinsic=True) for on in ons)


def paced_rules(rules: Array, tops: Steps, caps: Array, dt: float) -> Array:
    """A copy of `rules`, which end with `pace_limits`, for a policy with these longest steps.

    A policy that has never moved has no pace to keep. `caps` (place,) are further limits on each channel's step.
    """
    own = rules.view(np.uint8).copy().view(rules.dtype)
    if len(caps):
        together, each = (HEADROOM * top / dt or math.inf for top in tops)
        highs = own["high"][-1 - len(caps) :]
        highs[0], highs[1:] = together, np.minimum(caps / dt, each)
    return own


def joined(last: Array, actions: Array, movable: Array) -> Array:
    """`actions` (row, channel), with any first rows that lie behind the `last` command put on the way from it.

    A policy that starts from the measured position starts behind the command, by the robot's lag.
    """
    distances = np.square((actions - last)[:, movable]).sum(1)
    behind = int(np.argmax(np.append(np.diff(distances), 0) >= 0))
    if not 0 < behind < len(actions) - 1:
        return actions
    result, shares = actions.copy(), np.arange(1, behind + 2)[:, None] / (behind + 2)
    result[: behind + 1, movable] = (last + shares * (actions[behind + 1] - last))[:, movable]
    return result


@inlined
def _step(start: Array, end: Array, places: Array) -> tuple[float, float]:
    """Its length over the `places` together, and in any one."""
    square = size = 0.0
    for place in places:
        square, size = square + (end[place] - start[place]) ** 2, max(size, abs(end[place] - start[place]))
    return (math.sqrt(square), size) if square < math.inf else (0.0, 0.0)


@compiled
def longest_steps(candidates: Array, origins: Array, places: Array, together: float, each: float) -> tuple[Steps, Steps]:
    """The policy's longest steps so far, once `candidates` (candidate, row, channel) count too.

    Args:
        origins: (3, channel): the last command, the measured position, and the policy's own last action. The step
            to a first row is from whichever is nearest.

    Returns:
        Those steps; and the longest that the candidates may take if they pass untouched. That includes the step from
        the last command, unless it is only so long because the filter has held the robot back.
    """
    seam = 0.0, 0.0
    for rows in candidates:
        nearest = math.inf, math.inf
        for origin in origins:
            step = _step(origin, rows[0], places)
            nearest = step if step[0] < nearest[0] else nearest
        together, each = max(together, nearest[0]), max(each, nearest[1])
        for index in range(1, len(rows)):
            step = _step(rows[index - 1], rows[index], places)
            together, each = max(together, step[0]), max(each, step[1])
        held_back = _step(origins[0], origins[2], places)[0] > 0
        if not held_back or _step(origins[1], rows[0], places)[0] <= HEADROOM * together:
            step = _step(origins[0], rows[0], places)
            seam = max(seam[0], step[0]), max(seam[1], step[1])
    return (together, each), (max(together, seam[0]), max(each, seam[1]))
