"""The one way to stop: from the last commands to rest, as soon as the limits on acceleration and jerk allow."""

import math

import numpy as np

from handrail.arrays import Array
from handrail.optimize.motion import MotionProblem
from handrail.optimize.retiming import between

LONGEST_STOP = 2000
"""In rows."""
BRAKING = 0.98
"""The share of the limits that a stop aims to use."""


def ramp(last: Array, rows: int, smooth: bool, moving: Array) -> Array:
    """`rows` commands that come to rest from the `last` three (3, channel), in the channels that are `moving`.

    The velocity falls along a straight line or, if `smooth`, along the cubic that keeps the acceleration continuous.
    """
    share, velocity = np.arange(1, rows + 1)[:, None] / (rows + 1), (last[2] - last[1]) * moving
    if not smooth:
        return last[2] + (1 - share).cumsum(0) * velocity
    acceleration = (last[2] - 2 * last[1] + last[0]) * moving
    steps = (1 - share) ** 2 * ((1 + 2 * share) * velocity + share * (rows + 1) * acceleration)
    return last[2] + steps.cumsum(0)


def stop_after(problem: MotionProblem, commands: Array, moving: Array) -> Array:
    """The shortest such ramp after `commands` (row, channel), which may be none, that keeps within the limits.

    If none does, it is the one that exceeds them least. It is not checked.
    """
    history = np.vstack([problem.layout.head[[0, 0]], problem.layout.head, commands])
    local = MotionProblem(problem.checker, problem.layout._replace(head=np.ascontiguousarray(history[-4:])))
    smooth, rows, best, least = bool((problem.checker.rules["order"] == 3).any()), 0, history[:0], math.inf
    while rows <= LONGEST_STOP:
        stop = ramp(history[-3:], rows, smooth, moving)
        used = local.utilization(stop if rows else history[-1:]).max(1)
        if (excess := max(used[2], math.sqrt(used[3]))) <= 1:
            return stop
        if excess >= least * 0.999 and rows > 8:
            break
        best, least = (stop, excess) if excess < least else (best, least)
        rows = (
            max(rows + 1, math.ceil((rows + 1) * min(excess, 1e3) / BRAKING) - 1)
            if excess < math.inf
            else LONGEST_STOP + 1
        )
    return best


def eased_to(start: Array, commands: Array, reach: float) -> Array:
    """`commands` (row, channel), slowed evenly along their own path from `start`, to rest after `reach` of their rows."""
    left = 1 - np.arange(1, len(commands) + 1) / len(commands)
    return between(np.vstack([start, commands]), min(reach, max(len(commands) / 2, 1)) * (1 - left**2))
