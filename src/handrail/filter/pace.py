"""The policy's own pace, as limits that a correction must keep to."""

import math
from functools import lru_cache

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Constraint, Speed
from handrail.geometry.compiler import compiled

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


def paced_rules(rules: Array, tops: tuple[float, float], caps: Array, dt: float) -> Array:
    """A copy of `rules`, which end with `pace_limits`, for a policy with these longest steps.

    A policy that has never moved has no pace to keep. `caps` (place,) are further limits on each channel's step.
    """
    own = rules.view(np.uint8).copy().view(rules.dtype)
    if len(caps):
        together, each = (HEADROOM * top / dt or math.inf for top in tops)
        highs = own["high"][-1 - len(caps) :]
        highs[0], highs[1:] = together, np.minimum(caps / dt, each)
    return own


@compiled
def longest_steps(rows: Array, origins: Array, places: Array, together: float, each: float) -> tuple[float, float]:
    """The longest steps so far, over the `places` together and in any one, once `rows` (row, channel) count too.

    The step to the first row is from whichever of the `origins` (origin, channel) is nearest. The policy may have
    gone on from its own last action, from the last command or from the measured position.
    """
    seam_square = seam_size = math.inf
    for index in range(-len(origins), len(rows) - 1):
        start, end = (origins[index], rows[0]) if index < 0 else (rows[index], rows[index + 1])
        square = size = 0.0
        for place in places:
            square, size = square + (end[place] - start[place]) ** 2, max(size, abs(end[place] - start[place]))
        if index < 0 and square < seam_square:
            seam_square, seam_size = square, size
        elif index >= 0 and square < math.inf:
            together, each = max(together, math.sqrt(square)), max(each, size)
    return (max(together, math.sqrt(seam_square)), max(each, seam_size)) if seam_square < math.inf else (together, each)
