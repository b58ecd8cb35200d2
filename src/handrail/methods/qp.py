"""The one quadratic program, exact and batched, for any number of rows:

    minimise |u|² + |r|²   subject to   rows @ u + relax * r >= bounds

With `relax` = 0 there is no r. The solver is Lawson and Hanson's active set method, on the dual.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

from handrail.arrays import Values, along, at_least, axis_major, cast, dot, largest, least, library, norm, real, solved
from handrail.backends import numpy_on_cpu, recording

RIDGE = 1e-14
"""Keeps the active rows' equations solvable, even if those rows are dependent."""
NOISE = 1e-15
"""How far rounding may move u, for each unit of the multipliers."""
DEPENDENT = 1e-11
"""Unit rows that meet only at an angle whose square is below this count as contradictory."""
COMPROMISE = 1e-6
"""The squared relaxation of unit rows that contradict each other."""
FEW = 16
"""Fewer finished problems, or unused slots, are not worth the calls that would drop them."""
RECORDED_ROUNDS = 24
"""A recorded solve never waits for the device, so it takes three rounds for each row, and at most this many."""


class Status(IntEnum):
    """How one problem ended. The answer is finite in every case."""

    SOLVED = 0
    ZERO_ROW = 1
    """A violated row has no direction. It is left out, and the others hold."""
    CONTRADICTORY = 2
    """No u meets all rows. The answer has, to within `COMPROMISE`, the least sum of squared distances to them."""
    NOT_FINITE = 3
    """A row holds NaN or infinity. It is left out, and the others hold."""
    UNFINISHED = 4
    """The rounds ran out, as they may in a recorded solve. The answer meets the rows that were most violated."""


class Solution(NamedTuple):
    """The answers (..., dimension) and their `Status` values (...)."""

    u: Values
    status: Values


@numpy_on_cpu
def solve(rows: Values, bounds: Values, relax: float = 0.0, precision: float = 1e-12) -> Solution:
    """Solve one problem for each `rows` (..., row, dimension) and `bounds` (..., row).

    One or two rows have a closed form. A row counts as met if it is short by less than `precision` times |u|.
    """
    rows, bounds = real(rows), real(bounds)
    xp, shape, (count, size) = library(rows), bounds.shape[:-1], rows.shape[-2:]
    u = xp.zeros((*shape, size), dtype=rows.dtype, device=rows.device)
    status = xp.zeros(shape, dtype=xp.int8, device=rows.device)
    if not count:
        return Solution(u, status)
    if recording():
        a, b = cast(rows.reshape(-1, count, size), rows, xp.float64), cast(bounds.reshape(-1, count), rows, xp.float64)
        answer, states = _any_rows(xp, a, b, relax**2, precision)
        return Solution(cast(answer, u).reshape(u.shape), states.reshape(shape))
    u, status, rows, bounds = u[None], status[None], rows[None], bounds[None]  # there may be no axis of problems
    short = xp.where(~(largest(bounds if count > FEW else axis_major(bounds)) <= 0))  # NaN counts
    a, b = cast(rows[short], rows, xp.float64), cast(bounds[short], rows, xp.float64)
    if len(b) and count <= 2:
        answer, trusted = closed_form(xp, axis_major(a), axis_major(b), relax**2)
        u[short] = cast(answer, u)
        if trusted.all():
            return Solution(u[0], status[0])
        short, a, b = tuple(index[~trusted] for index in short), a[~trusted], b[~trusted]
    if len(b):
        answer, status[short] = _any_rows(xp, a, b, relax**2, precision)
        u[short] = cast(answer, u)
    return Solution(u[0], status[0])


def closed_form(xp: Any, a: Values, b: Values, soft: float) -> tuple[Values, Values]:
    """The answers for one or two rows, and whether each can be trusted.

    Two multipliers come from Cramer's rule. One that is negative is 0, and the other then stands alone.
    """
    squares = dot(a, a) + soft
    forces, sine = b / squares, 1.0
    if b.shape[1] == 2:
        overlap = dot(a[:, :1], a[:, 1:]) / squares
        sine = 1 - overlap[:, 0] * overlap[:, 1]
        both = (forces - overlap * xp.fliplr(forces)) / sine[:, None]
        forces = xp.where(xp.fliplr(both) > 0, both, forces)
    u = dot(a.mT, (forces * (forces > 0))[:, None])
    return u, sine + 0 * dot(u, u) > 1e-8  # zero rows, NaN and infinity fail this too


def _any_rows(xp: Any, a: Values, b: Values, soft: float, precision: float) -> tuple[Values, Values]:
    """Leaves out the rows that are broken, and scales the others to unit length."""
    squares = dot(a, a) + soft
    scale = 1 / xp.sqrt(squares)
    distances, status = b * scale, xp.zeros(len(b), dtype=xp.int8, device=b.device)
    if recording() or not (squares.min() >= 1e-200 and squares.max() + abs(distances).max() < math.inf):
        broken, zero = ~((squares < math.inf) & (b < math.inf)), squares < 1e-200
        status = xp.where((zero & (b > 0)).any(-1), int(Status.ZERO_ROW), status)
        status = xp.where(broken.any(-1), int(Status.NOT_FINITE), status)
        absent = broken | zero | (b == -math.inf)
        a, scale = xp.where(absent[..., None], 0.0, a), xp.where(absent, 1.0, scale)
        distances = xp.where(absent, -1.0, distances)
    table = xp.empty((len(b), a.shape[2] + 2, b.shape[1]), dtype=b.dtype, device=b.device)
    table[:, :-2], table[:, -2], table[:, -1] = a.mT * scale[:, None], distances, soft and soft * scale**2
    u, ended = _active_set(xp, table, precision)
    return u, xp.maximum(status, ended)


def _active_set(xp: Any, table: Values, precision: float) -> tuple[Values, Values]:
    """The answers and how each problem ended. A column of `table` is a unit row, its bound and its softness.

    Each round takes in the most violated row, and moves the multipliers towards those that make the rows in hand
    tight. If one reaches 0 on the way, the move stops, its row leaves, and the next round takes in none.
    Finished problems drop out or, when recording, stand still. A slot that is not used repeats a row that is.
    """
    blind, count, alive = recording(), table.shape[2], xp.arange(len(table), device=table.device)
    answers, status = xp.zeros_like(table[:, :-2, 0]), xp.zeros(len(table), dtype=xp.int8, device=table.device)
    each, held = alive[:, None], table[:, -2].argmax(-1)[:, None]
    slots = table[each, :, held]
    forces = at_least(slots[..., -2], 0.0)
    used, settled, ridge = forces > 0, each >= 0, xp.full_like(forces, RIDGE)
    for left in range(min(3 * count, RECORDED_ROUNDS) if blind else 20 + 10 * count, -1, -1):
        sums = forces[:, None] @ slots
        wedged = DEPENDENT * dot(forces, forces)[:, None] > sums[..., -2]
        if blind or wedged.any():
            forces, ridge = xp.where(wedged, forces * (RIDGE / COMPROMISE), forces), xp.where(wedged, COMPROMISE, ridge)
            settled = settled & ~wedged
        sums[..., -2] = -1
        u, slack = sums[:, 0, :-2], (sums[..., :-1] @ table[:, :-1])[:, 0]
        slack[each, held] = 0.0
        worst = slack.argmin(-1)[:, None]
        joins = settled & (slack[each, worst] < -(precision * norm(u) + NOISE * forces.sum(-1))[:, None])
        going = (joins == settled)[:, 0]
        busy = len(going) if blind else int(xp.count_nonzero(going))
        if not left or 2 * busy <= len(going) - FEW * bool(busy):
            ended = xp.where(going, int(Status.UNFINISHED), (ridge[:, 0] > RIDGE) * int(Status.CONTRADICTORY))
            answers[alive], status[alive] = u, cast(ended, status)
            if not (left and busy):
                break
            state = alive, table, held, forces, used, ridge, worst, joins
            (alive, table, held, forces, used, ridge, worst, joins), each = (x[going] for x in state), each[:busy]
        if held.shape[1] > (count if blind else FEW):
            order = (-forces).argsort(-1)[:, : count if blind else int(used.sum(-1).max())]
            held, forces, used = (along(x, order, 1) for x in (held, forces, used))
        held = xp.concatenate([held, xp.where(joins, worst, held[:, :1])], 1)
        forces, used = xp.concatenate([forces, 0 * ridge], 1), xp.concatenate([used, joins], 1)
        slots = table[each, :, held] * used[..., None]
        forces, settled = _towards(xp, forces, _tight(slots, ridge), blind)
        used = forces > 0
        if blind or not settled.all():
            held = xp.where(used, held, held[each, forces.argmax(-1)[:, None]])
    return answers, status


def _tight(slots: Values, ridge: Values) -> Values:
    """The multipliers (problem, slot) at which every row in hand holds exactly."""
    gram = slots[..., :-2] @ slots[..., :-2].mT
    gram.reshape(len(gram), -1)[:, :: gram.shape[1] + 1] += slots[..., -1] + ridge
    return solved(gram, slots[..., -2])


def _towards(xp: Any, forces: Values, target: Values, blind: bool) -> tuple[Values, Values]:
    """As far towards `target` as no multiplier turns negative, and whether that is all the way."""
    settled = least(target)[:, None] >= 0
    if not blind and settled.all():
        return target, settled
    shares = xp.where(target < 0, forces / (forces - target), 1.0)
    share = least(shares)[:, None]
    return (forces + share * (target - forces)) * (settled | (shares > share)), settled
