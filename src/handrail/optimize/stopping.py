"""The one way to stop: from the last commands to rest, as soon as the limits on acceleration and jerk allow."""

import math
from functools import lru_cache

import numpy as np

from handrail.arrays import Array
from handrail.checking import Checker
from handrail.optimize.layout import Layout, path_of
from handrail.optimize.retiming import between, utilization

LONGEST_STOP = 2000
"""In rows."""
BRAKING = 0.98
"""The share of the limits that a stop aims to use."""


@lru_cache(maxsize=256)
def ramp(rows: int, smooth: bool) -> Array:
    """(row, 3): a stop of so many rows, as weights on the last three commands. Each row's weights sum to 1.

    The velocity falls along a straight line or, if `smooth`, along the cubic that keeps the acceleration continuous.
    """
    share, velocity = np.arange(1, rows + 1)[:, None] / (rows + 1), np.array([0.0, -1, 1])
    steps = (1 - share) * velocity
    if smooth:
        steps = (1 - share) ** 2 * ((1 + 2 * share) * velocity + share * (rows + 1) * np.array([1.0, -2, 1]))
    return steps.cumsum(0) + np.array([0, 0, 1])


class Stopper:
    """Brings commands (row, channel) to rest after the head of a `layout`, in the channels that are `moving`."""

    def __init__(self, checker: Checker, layout: Layout, moving: Array) -> None:
        self.checker, self.layout, self.moving = checker, layout, moving
        self.smooth = bool((checker.rules["order"] == 3).any())

    def __call__(self, commands: Array) -> Array:
        """The shortest ramp after `commands`, which may be none, that keeps within the limits.

        If none does, it is the one that exceeds them least. It is not checked.
        """
        head, checker = self.layout.head, self.checker
        history = np.concatenate([head[:1], head[:1], head[:1], head, commands[-4:]])[-4:]
        layout, last = self.layout._replace(head=history), history[-1]
        changes, rows, best, least = (history[-3:] - last) * self.moving, 0, history[:0], math.inf
        while rows <= LONGEST_STOP:
            stop = last + ramp(rows, self.smooth) @ changes
            path = path_of(layout, stop if rows else history[-1:])
            used = utilization(checker.binding.world, checker.rules, path)[2:, len(history) :].max(1).tolist()
            if (excess := max(used[0], math.sqrt(used[1]))) <= 1:
                return stop
            if not excess < math.inf or (excess >= least * 0.999 and rows > 8):
                break
            best, least = (stop, excess) if excess < least else (best, least)
            rows = max(rows + 1, math.ceil((rows + 1) * min(excess, 1e3) / BRAKING) - 1)
        return best


def eased_to(start: Array, commands: Array, reach: float) -> Array:
    """`commands` (row, channel), slowed evenly along their own path from `start`, to rest after `reach` rows."""
    left = 1 - np.arange(1, len(commands) + 1) / len(commands)
    return between(np.vstack([start, commands]), min(reach, max(len(commands) / 2, 1)) * (1 - left**2))
