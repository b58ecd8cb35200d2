"""A drone that lags behind the set points of a policy."""

import numpy as np

from handrail.arrays import Array
from handrail.tasks.gates.course import DT, GOAL, NEAR, ROWS
from handrail.tasks.set_point_policy import SetPointPolicy

STIFFNESS, DAMPING = 100.0, 16.0
"""Its acceleration for each metre from the set point, and for each m/s."""
SUBSTEPS = 10
LONGEST = 2 * ROWS
"""The most set points in a flight."""


def fly(policy: SetPointPolicy, start: Array) -> tuple[Array, float]:
    """The drone's places (step, 3) until it is at the goal or the time is up, and the seconds between them."""
    set_point, places, velocity, tick = start, [start], np.zeros(3), DT / SUBSTEPS
    while len(places) < LONGEST * SUBSTEPS and np.linalg.norm(places[-1] - GOAL) > NEAR:
        chunk = policy(set_point, places[-1])
        for target in chunk.repeat(SUBSTEPS, 0):
            velocity = velocity + tick * (STIFFNESS * (target - places[-1]) - DAMPING * velocity)
            places.append(places[-1] + tick * velocity)
        set_point = chunk[-1]
    return np.array(places), tick
