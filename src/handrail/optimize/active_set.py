"""The least correction that meets linear conditions, by Lawson and Hanson's active set method on the dual.

The most violated condition joins the active ones, whose forces are then solved for. One whose force would turn
negative leaves. The Cholesky factor of the active conditions' Gram matrix is updated at each change.
"""

import math
from typing import NamedTuple

import numpy as np

from handrail.geometry.compiler import allocating, helper, inlined
from handrail.geometry.tables import Table
from handrail.optimize.conditions import Conditions, apply_row
from handrail.optimize.metric import Metric, factorize, shift_for

SOLVED, UNFINISHED, DIVERGED = range(3)
MAX_ACTIVE = 600
ADMISSIONS = 1
"""The solver gives up after admitting this many conditions for each that it can hold at once."""
PRECISION = 1e-4
"""A condition counts as met when it is short by less than this share of the largest shortfall."""
RIDGE = 1e-8
"""Every condition gives way by at least this share of how far it pushes, so that dependent ones can be solved."""


class ActiveSet(NamedTuple):
    """The solver's memory. Conditions may be added between solves."""

    bands: Table
    members: Table
    """(slot,): the index of each active condition."""
    shifts: Table
    """(slot, entry): how a unit force on each moves the flat commands."""
    factor: Table
    forces: Table
    shortfalls: Table
    """(slot,): by how much the reference misses each."""
    trial: Table
    scratch: Table
    size: Table
    """(2,): how many conditions are active, and how many have been admitted."""


@allocating
def new_active_set(metric: Metric) -> ActiveSet:
    """An empty one."""
    rows, channels = metric.weights.shape
    slots = min(rows * channels + 32, MAX_ACTIVE)
    return ActiveSet(
        factorize(metric),
        np.empty(slots, np.int64),
        np.empty((slots, rows * channels)),
        np.empty((slots, slots)),
        np.empty(slots),
        np.empty(slots),
        np.empty(slots),
        np.empty((rows + 4, channels)),
        np.zeros(2, np.int64),
    )


@inlined
def _admit(active: ActiveSet, conditions: Conditions, metric: Metric, reference: Table, index: int) -> bool:
    """Make a condition active. False if nothing can move it."""
    slot, row, factor = active.size[0], conditions.table[index], active.factor
    shift_for(
        metric, active.bands, row.first, conditions.weights[row.start : row.end], active.scratch, active.shifts[slot]
    )
    own = apply_row(conditions, index, active.shifts[slot])
    if not own > 1e-300:
        return False
    row.softness = max(row.softness, RIDGE * own)
    diagonal = own + row.softness
    for other in range(slot):
        total = apply_row(conditions, index, active.shifts[other])
        for inner in range(other):
            total -= factor[slot, inner] * factor[other, inner]
        factor[slot, other] = total / factor[other, other]
        diagonal -= factor[slot, other] ** 2
    factor[slot, slot] = math.sqrt(max(diagonal, row.softness / 2))
    active.members[slot], active.forces[slot] = index, 0.0
    active.shortfalls[slot] = row.bound - apply_row(conditions, index, reference)
    active.size[0] += 1
    return True


@inlined
def _release(active: ActiveSet, slot: int) -> None:
    """Drop an active condition, and make the factor triangular again by Givens rotations."""
    factor, size = active.factor, active.size[0] - 1
    for row in range(slot, size):
        active.members[row], active.forces[row] = active.members[row + 1], active.forces[row + 1]
        active.shortfalls[row] = active.shortfalls[row + 1]
        for entry in range(active.shifts.shape[1]):
            active.shifts[row, entry] = active.shifts[row + 1, entry]
        for column in range(row + 2):
            factor[row, column] = factor[row + 1, column]
    for column in range(slot, size):
        length = math.sqrt(factor[column, column] ** 2 + factor[column, column + 1] ** 2)
        cos, sin = factor[column, column] / length, factor[column, column + 1] / length
        for row in range(column, size):
            one, other = factor[row, column], factor[row, column + 1]
            factor[row, column], factor[row, column + 1] = cos * one + sin * other, cos * other - sin * one
    active.size[0] = size


@inlined
def _balance(active: ActiveSet) -> None:
    """Move the forces to those at which every active condition is tight, dropping any that reaches 0 on the way."""
    factor, trial, forces = active.factor, active.trial, active.forces
    while True:
        size, share, leaving = active.size[0], 1.0, -1
        for row in range(size):
            total = active.shortfalls[row]
            for column in range(row):
                total -= factor[row, column] * trial[column]
            trial[row] = total / factor[row, row]
        for row in range(size - 1, -1, -1):
            trial[row] /= factor[row, row]
            for column in range(row):
                trial[column] -= factor[row, column] * trial[row]
            if trial[row] < 0 and forces[row] / (forces[row] - trial[row]) < share:
                share, leaving = forces[row] / (forces[row] - trial[row]), row
        for row in range(size):
            forces[row] += share * (trial[row] - forces[row])
        if leaving < 0:
            return
        _release(active, leaving)


@inlined
def _most_violated(conditions: Conditions, commands: Table, suspect: float) -> tuple[float, int]:
    """The largest shortfall, and its condition, among the inactive ones that were last short by over `suspect`."""
    worst, chosen = 0.0, -1
    for index in range(conditions.used[0]):
        row = conditions.table[index]
        if not row.force and (suspect == -np.inf or row.short > suspect):
            row.short = row.bound - apply_row(conditions, index, commands)
            worst, chosen = (row.short, index) if row.short > worst else (worst, chosen)
    return worst, chosen


@helper
def solve(
    active: ActiveSet,
    conditions: Conditions,
    metric: Metric,
    reference: Table,
    tolerance: float,
    farthest: float,
    out: Table,
) -> int:
    """Fill `out` with the flat commands nearest to `reference` that meet the conditions, and note each one's force.

    A condition may be left short by `tolerance`. It has `DIVERGED` when a command moves by `farthest`.
    """
    table, largest = conditions.table, 0.0
    while True:
        for entry in range(len(out)):
            out[entry] = reference[entry]
        for index in range(conditions.used[0]):
            table[index].force = 0.0
        for slot in range(active.size[0]):
            force, shift = active.forces[slot], active.shifts[slot]
            table[active.members[slot]].force = max(force, 1e-300)
            for entry in range(len(out)):
                out[entry] += force * shift[entry]
        for entry in range(len(out)):
            if not abs(out[entry] - reference[entry]) <= farthest:
                return DIVERGED
        enough = min(tolerance, PRECISION * largest)
        worst, chosen = _most_violated(conditions, out, enough if largest else -np.inf)
        if worst <= enough:
            worst, chosen = _most_violated(conditions, out, -np.inf)
        largest = max(largest, worst)
        if worst <= min(tolerance, PRECISION * largest):
            return SOLVED
        if active.size[0] == len(active.members) or active.size[1] >= ADMISSIONS * len(active.members):
            return UNFINISHED
        active.size[1] += 1
        if _admit(active, conditions, metric, reference, chosen):
            _balance(active)
        else:
            table[chosen].bound = -np.inf
