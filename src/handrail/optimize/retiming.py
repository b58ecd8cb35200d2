"""Follows a path more slowly, where limits on speed demand that."""

import numpy as np

from handrail.geometry.clearance import new_work
from handrail.geometry.compiler import compiled, helper
from handrail.geometry.references import by_reference
from handrail.geometry.rules import MAX_ORDER, rule_margin
from handrail.geometry.tables import Table, Work, World

PACE = 0.97
"""The share of a speed limit at which a path that exceeds it is followed."""
RUN_UP = 0.9
"""The same for a limit on acceleration."""


@helper
def _utilization(own_world: World, own_work: Work, rules: Table, path: Table, shares: Table) -> None:
    world, work = by_reference(own_world), by_reference(own_work)
    for rule in rules:
        limit = rule.high - rule.margin
        for row in range(rule.order, len(path) if rule.order and rule.sign > 0 and limit < np.inf else 0):
            used = limit - rule_margin(world, work, rule, path, path[:0], row, 1.0, path[0, :0])
            shares[rule.order, row] = max(shares[rule.order, row], used / max(limit, 1e-300))


@compiled
def utilization(world: World, rules: Table, path: Table) -> Table:
    """(order, row): the largest share of a limit on a rate that the steps up to each row use."""
    shares = np.zeros((MAX_ORDER + 1, len(path)))
    _utilization(world, new_work(world, path.shape[1]), rules, path, shares)
    return shares


def progress(used: Table) -> Table | None:
    """The fractional row reached at each row's time, given the share (row,) of the speed limits that each step uses.

    The robot falls behind only where it must, and catches up as soon as it can. None if it never must.
    """
    if used.max() <= 1:
        return None
    earliest = np.where(used > 1, used / PACE, np.minimum(used / PACE, 1)).cumsum()
    rows = np.arange(len(used), dtype=float)
    return np.interp(rows, earliest + np.maximum.accumulate(rows - earliest), rows)


def run_up(speeds: Table, earliest: Table) -> Table:
    """The fractional row reached at each row's time by a robot that gains speed no faster than it may.

    Args:
        speeds: (row,): the speed of the step into each row, as the rows that it takes to reach that from rest.
        earliest: (row,): where it could be with no limit on acceleration.
    """
    rows, lengths = np.arange(len(speeds), dtype=float), np.cumsum(speeds + 1e-12)
    unlimited = np.interp(earliest, rows, lengths)
    covered, speed, top = unlimited.tolist(), float(speeds[0]), float(np.diff(unlimited).max())
    for row in range(1, len(rows)):
        speed = min(speed + RUN_UP, covered[row] - covered[row - 1], top)
        covered[row] = covered[row - 1] + speed
    return np.where(unlimited - covered > 1e-9, np.interp(covered, lengths, rows), earliest)


def between(rows: Table, at: Table) -> Table:
    """`rows` (row, column) at the fractional row numbers `at`. A whole number gives that very row."""
    before = at.astype(int)
    start = rows[before]
    return start + (at - before)[:, None] * (rows[np.minimum(before + 1, len(rows) - 1)] - start)
