"""A way round an obstacle that is longer than the actions, for a robot that has stalled against it.

A correction is local: against a flat face it has nowhere to go. So the policy's motion is extended in a straight line.
If that comes out beyond the obstacle, and a modest shift to one side clears it, the actions lean to that side.
"""

from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.optimize.detours import Detours, blocked_stretches
from handrail.optimize.motion import MotionProblem
from handrail.optimize.shifts import Shifts

EXTENSION = 4.0
"""The seconds, at the policy's top speed, by which its motion is extended."""
LINK_EXTENSION = 0.9
"""The most metres by which that takes a robot's links further."""
SAMPLES = 24
"""The rows of the extended motion."""
WIDEST = 0.4
"""The largest shift, as a share of that motion's length."""
PATIENCE = 2.5
"""The actions lean for this many times as long as the shift takes at the policy's top speed, and a second more."""
SAME_HEADING = 0.5
"""The least cosine between the policy's heading now and when the bypass began."""
TRIES, LINK_TRIES = 3, 6
"""The most bypasses that are taken before a point has got clear again, and a robot, whose links move along curves."""


class Bypass(NamedTuple):
    """Directions are shifts of a row (channel,), of length 1 in the scene's units."""

    side: Array | None = None
    heading: Array | None = None
    until: float = -np.inf
    """The time at which the lean ends, and another bypass may be sought."""
    tries: int = 0

    def leaned(self, start: Array, actions: Array, units: Array, now: float) -> Array | None:
        """`actions` (row, channel) turned half way from their own heading to the side; None if it no longer applies."""
        if self.side is None or self.heading is None or now > self.until:
            return None
        ahead = (actions - start) @ units
        lengths = np.linalg.norm(ahead, axis=1)
        if not ahead[-1] @ (self.heading @ units) > SAME_HEADING * lengths[-1]:
            return None
        return start + (actions - start + lengths[:, None] * self.side) * np.where(units.any(1), 0.5**0.5, 1.0)


def seek_bypass(
    problem: MotionProblem, actions: Array, shifts: Shifts, speed: float, target: float, tries: int
) -> Bypass:
    """The bypass for `actions` (row, channel), which has no side if there is none.

    Args:
        problem: for the commands' shape alone.
        speed: the policy's top speed, in channel units a second.
    """
    start, movable, now = problem.layout.head[-1], shifts.units.any(1), problem.layout.start
    chord, none = (actions[-1] - start) * movable, Bypass(until=now + 1.0, tries=tries)
    length, size = float(np.linalg.norm(chord)), float(np.linalg.norm(chord @ shifts.units))
    if not size > target:
        return none
    steps = np.linalg.norm(np.diff(actions * movable, axis=0), axis=1) / problem.layout.dt
    speed = float(steps.max(initial=0)) or speed
    extension = EXTENSION * speed / length if len(actions) == 1 or steps[-1] > speed / 2 else 0.0
    stretch = 1 + (extension if problem.checker.binding.linkage is None else min(extension, LINK_EXTENSION / size))
    standoff = problem.attempt(start[None]).verdict.least[0]  # the allowance has kept it this far away
    least, target = target, max(target, 1.1 * standoff) if standoff < WIDEST * stretch * size / 2 else target
    rows = start + np.linspace(0, stretch, SAMPLES + 1)[1:, None] * chord
    blocked = blocked_stretches(problem, rows, shifts.mix, target, intrinsic=False)
    if not blocked or blocked[0].end == SAMPLES - 1:
        return none
    free = np.broadcast_to(movable, rows.shape)
    sought = (Detours(problem, rows, free, shifts.mix, blocked[0], own).least_shift() for own in (target, least))
    shift = next((own for own in sought if own is not None), None)  # links may never be as far apart as the standoff
    if shift is None or (width := float(np.linalg.norm(shift @ shifts.units))) > WIDEST * stretch * size:
        return none
    return Bypass(shift / width, chord / size, now + 1.0 + PATIENCE * width * length / size / speed, tries + 1)
