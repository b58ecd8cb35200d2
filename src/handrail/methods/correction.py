"""The optimiser's correction of one whole motion, for an exact robot and with no memory of earlier ones."""

from collections.abc import Sequence

import numpy as np

from handrail.arrays import Array
from handrail.filter.roles import Roles
from handrail.geometry.tables import RATCHET, STRICT
from handrail.optimize.corrector import Corrector
from handrail.optimize.layout import NO_STENCIL, Layout, path_of
from handrail.optimize.motion import MotionProblem
from handrail.optimize.shifts import shifts_at
from handrail.problem import Problem


def corrected(problem: Problem, head: Array, rows: Array, fixed: Array | None, target: float) -> Array | None:
    """The smallest correction of physical `rows` (row, channel) that the checker passes, or None.

    Args:
        head: the row that the robot starts from, or no rows.
        fixed: (row, channel), true for entries that may not change.
        target: the clearance aimed at.
    """
    if not np.isfinite(rows).all():
        return None
    space, roles = problem.space, Roles(problem.scene, problem.space.channels)
    dt, follows = space.dt or 1.0, roles.reads_derived and space.dt is not None
    layout = Layout(head, 0, space.start_time + len(head) * dt, dt, roles.stencil(dt) if follows else NO_STENCIL)

    def written(commands: Array) -> Array:
        if follows:
            return np.where(False if fixed is None else fixed, rows, path_of(layout, commands)[len(head) :, :-1])
        moved = with_velocities(commands, rows, space.channels, dt) if space.dt else commands
        return moved if fixed is None else np.where(fixed, rows, moved)

    motion = MotionProblem(problem.checker, layout, None, RATCHET if len(head) else STRICT, received=written)
    shifts = shifts_at(problem.checker.binding, rows[0], roles.movable, roles.grippers)
    attempt = Corrector(motion, shifts, target, fixed)(rows)
    return None if attempt is None else attempt.commands


def with_velocities(rows: Array, before: Array, channels: Sequence[str], dt: float, anew: bool = False) -> Array:
    """`rows` with each velocity changed as its place was since `before` or, `anew`, taken from that place alone.

    The first and the last row keep theirs.
    """
    result = rows.copy()
    for place, name in enumerate(channels):
        if f"v{name}" in channels:
            rate, shift = channels.index(f"v{name}"), rows[:, place] - (0 if anew else before[:, place])
            result[1:-1, rate] = np.diff(shift)[:-1] / dt + (0 if anew else before[1:-1, rate])
    return result
