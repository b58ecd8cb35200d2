"""Repairs a planned path that touches something."""

import numpy as np

from handrail.arrays import Array
from handrail.checking import Checker
from handrail.optimize.corrector import SPREAD, Corrector
from handrail.optimize.layout import Layout
from handrail.optimize.metric import HELD, Metric
from handrail.optimize.motion import MotionProblem
from handrail.optimize.optimizer import TrajectoryOptimizer
from handrail.optimize.retiming import between
from handrail.optimize.shifts import shifts_at

LONGEST_STEP = 0.1
"""A longer step, in radians or metres over all channels, is divided, so that a correction can be local."""
TARGET = 0.001
"""The clearance aimed at, in metres."""


def divisions(rows: Array, longest: float) -> Array:
    """Fractional row numbers that include every row of `rows` (row, channel), at most `longest` apart along it."""
    counts = np.ceil(np.linalg.norm(np.diff(rows, axis=0), axis=1) / longest).clip(1).astype(int)
    return np.concatenate([*(row + np.arange(count) / count for row, count in enumerate(counts)), [len(rows) - 1.0]])


def repair(checker: Checker, rows: Array) -> Array | None:
    """A path near `rows` (row, channel) that the checker passes, or None. An end that is clear does not move.

    The result has a row for each of `divisions(rows, LONGEST_STEP)`. The path has no times.
    """
    rows = between(rows, divisions(rows, LONGEST_STEP))
    problem, fixed = MotionProblem(checker, Layout(rows[:0], 0, 0.0, 1.0)), np.zeros(rows.shape, bool)
    if (attempt := problem.attempt(rows)).passed or attempt.verdict.fault:
        return rows if attempt.passed else None
    for end in (0, len(rows) - 1):
        fixed[end] = problem.attempt(rows[[end]]).passed
    shifts = shifts_at(checker.binding, rows[round(attempt.verdict.worst[1])], range(rows.shape[1]))
    metric = Metric(np.where(fixed, HELD, 1.0), shifts.mix, max(1.0, len(rows) / SPREAD), False)
    repaired = TrajectoryOptimizer(problem, metric, shifts.units, TARGET).run(rows, rows)
    repaired = repaired or Corrector(problem, shifts, TARGET, fixed)(rows)  # its ways round may be far longer
    return None if repaired is None else repaired.commands
