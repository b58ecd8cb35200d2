"""A way back for a robot that would drift into something under a hold, as one does that sags more than was thought."""

import numpy as np

from handrail.arrays import Array
from handrail.optimize.contacts import find_contacts
from handrail.optimize.motion import Attempt, MotionProblem

SHARES = (1.0, 0.3, 0.1)
"""The shares of the way out that are tried."""
GAIN = 0.2
"""A retreat must undo this share of the depth to which the hold goes, or gain the target clearance."""


def retreat(problem: MotionProblem, hold: Attempt, rows: int, mix: Array, target: float) -> Attempt | None:
    """So many `rows` that back away from what the response to a `hold` may meet, if that is less unsafe.

    Args:
        mix: (channel, channel), as in `Shifts`.
        target: the clearance aimed at, in the scene's units.
    """
    forecast, depth = hold.forecast, -hold.clearance
    if forecast is None or not 0 < depth < np.inf:
        return None
    widths = forecast.widths(reserve=False)
    contacts, slopes = find_contacts(problem.checker, forecast.path, forecast.settings, 0.0, 0.0, *widths)
    depths = -contacts["value"].clip(max=0) * (contacts["order"] == 0)
    if not depths.any() or not (slope := depths @ slopes[:, :-1] @ mix / depths.sum()).any():
        return None
    shift = mix @ slope * (depth + target) / (slope @ slope)
    for share in SHARES:
        (commands,) = problem.paced(hold.commands[:rows] + share * shift, gently=True)
        attempt = problem.attempt(problem.with_stop(commands))
        if attempt.verdict.passed and attempt.clearance + depth > min(GAIN * depth, target):
            return attempt
    return None
