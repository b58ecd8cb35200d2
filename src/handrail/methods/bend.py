"""The smallest smooth shift of a stretch of path that clears every constraint, from a given first guess.

Each Gauss-Newton round finds the nearest path that meets the linearised constraints, in a metric that also counts
the shift's first and second differences. Rows outside the stretch do not move.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from handrail.arrays import Array, dot, norm
from handrail.methods.course import Course, Stretch, between
from handrail.methods.qp import solve

Reader = Callable[[Array], Array]
"""From values at the rows to what a constraint reads: values at points between them, or differences."""
Condition = tuple[Array, Array, Reader]
"""The rise (point, entry) that each margin needs, its gradient (point, entry, column), and what that applies to."""
RELAX = 1e-2
"""What lets contradictory constraints share the shortfall."""
KNOTS = 128
"""The most unknowns for one column."""
TRUST = 4.0
"""The longest step, as a multiple of the shift that the worst point alone needs."""
ROUNDS = 10
RATE_ROOM = 0.03
"""The share of a limit on a rate that is left unused."""


class Bend:
    """Bends a range of `rows` of `path`; with `rates`, limits on speed and acceleration count too.

    The first and the last of these rows are held, unless the `blocked` stretch reaches that end of the path.
    """

    def __init__(
        self, course: Course, path: Array, blocked: Stretch, rows: tuple[int, int], rates: bool = False
    ) -> None:
        self.course, self.path, self.rates = course, path, rates
        self.first, self.last = first, last = rows
        self.free = course.free.copy()
        self.free[: first + (blocked.start > 0)] = self.free[last + (blocked.end == len(path) - 1) :] = 0
        near = slice(max(first - 1, 0), last + 2)
        self.shapes = np.zeros((*path.shape, min(len(self.free[near]), KNOTS)))
        """(row, column, knot). The shift for weights (column, knot) is `(shapes * (units @ weights)).sum(-1)`."""
        self.shapes[near] = np.stack([_smooth((column > 0).tobytes()) for column in self.free[near].T], 1)
        self.held = first + np.flatnonzero(~self.free[first : last + 1].any(1))
        self.resting = course.rate_margins(0 * path) if rates else np.empty(0)

    def run(self, guess: Array, tighten: int = 0) -> tuple[Array, float]:
        """The best path found, and its shortfall as a share of the room, which is 0 on success.

        Once the path is clear, `tighten` rounds draw it back towards the original.
        """
        best, least, lowest, stalled = guess, np.inf, np.inf, 0
        for done in range(ROUNDS + 1):
            shortfalls, conditions = self._linearize(guess)
            shortfall, total = float(shortfalls.max()), float(shortfalls.sum())
            if shortfall <= least:
                best, least = guess, shortfall
            stalled, lowest = 0 if total < (1.0 if self.rates else 0.8) * lowest else stalled + 1, min(total, lowest)
            if not (shortfall or tighten) or stalled == 3 or done == ROUNDS or math.isnan(total):
                break
            back = 0 * guess
            if tighten and (shortfall < 1 or not least):
                back, tighten, lowest = 0.75 * (self.path - guess), tighten - 1, np.inf
            parts = [self._conditions(*condition, back) for condition in conditions]
            rows, bounds = (np.concatenate(part) for part in zip(*parts, strict=True))
            weights = solve(rows, bounds, RELAX, 1e-3 if self.rates else 1e-2).u.reshape(self.shapes.shape[1:])
            needed = (bounds / np.linalg.norm(rows, axis=1).clip(1e-9) * rows.any(1)).max(initial=0)
            weights *= min(1.0, TRUST * needed / max(np.linalg.norm(weights), 1e-300))
            guess = guess + back + (self.shapes * (self.course.units @ weights)).sum(-1)
        return best, least

    def _linearize(self, path: Array) -> tuple[Array, list[Condition]]:
        """The shortfall at each point of `path`, as a share of the room, and what a shift from it must meet."""
        course = self.course
        at = course.points(path, self.first, self.last)
        margins, gradients = course.linearize(path, at)
        start, give = near_held(margins, at, self.held)
        floor, wanted = (_eased(start, share * course.rooms, give) for share in (0.5, 1.0))
        lacking = np.where(course.linear, np.minimum(floor, 0), floor) - margins
        shortfalls = [(lacking / course.rooms).max(1, initial=0)]
        conditions: list[Condition] = [(wanted - margins, gradients, partial(between, at=at))] if margins.size else []
        if self.rates:
            margins, gradients = course.linearize_rates(path)
            rooms, orders = RATE_ROOM * np.abs(self.resting).clip(1e-9), np.array(course.rates.orders)
            for order in set(course.rates.orders) & set(range(len(path))):
                moves, own = (
                    np.diff(self.shapes, order, 0).any((1, 2)).reshape(-1, 1),
                    (slice(order, None), orders == order),
                )
                shortfalls.append(((0.1 - margins[own] / rooms[own]) * moves).max(1, initial=0))
                conditions.append(
                    ((rooms[own] - margins[own]) * moves, gradients[own], partial(np.diff, n=order, axis=0))
                )
        return (np.concatenate(shortfalls) - 1e-9).clip(0), conditions

    def _conditions(self, need: Array, gradients: Array, read: Reader, back: Array) -> tuple[Array, Array]:
        """`rows @ weights >= bounds` for a shift after `back`: the tightest few entries at each point.

        They are scaled so that a bound is the shift that would meet it.
        """
        shapes, back = read(self.shapes.reshape(len(back), -1)).reshape(-1, *self.shapes.shape[1:]), read(back)
        steep = norm(np.tensordot(self.course.units, gradients, (0, 2)).transpose(1, 2, 0))
        steep = np.where(steep > 1e-9 * steep.max(initial=0), steep, np.inf)
        need = (need - dot(gradients, back[:, None])) / steep
        entry = np.argsort(np.where(steep < np.inf, -need, np.inf))[:, : 2 + shapes.shape[1] // 2]
        point = np.arange(len(need))[:, None]
        rows = (gradients[point, entry] / steep[point, entry, None])[..., None] * shapes[:, None]
        return (self.course.units.T @ rows).reshape(entry.size, shapes[0].size), need[point, entry].ravel()


def near_held(margins: Array, at: Array, held: Array) -> tuple[Array, Array]:
    """For each point, the margins at the nearest held row, and a share that rises from 0 there to 1 two rows away."""
    if not len(held):
        return margins, np.ones((len(at), 1))
    nearest = held[np.abs(at[:, None] - held).argmin(1)]
    return margins[np.searchsorted(at, nearest - 1e-9)], np.minimum(np.abs(at - nearest) / 2, 1)[:, None]


def _eased(start: Array, room: Array, give: Array) -> Array:
    return room - (1 - give) * (room - start).clip(0)


@lru_cache(maxsize=256)
def _smooth(mask: bytes) -> Array:
    """(row, weight): shifts of the rows that `mask` frees, such that `|weights|²` is their size in the metric."""
    free = np.frombuffer(mask, bool)
    count, knots = len(free), min(len(free), KNOTS)
    hats = between(np.eye(knots), np.linspace(0, knots - 1, count)) * free[:, None]
    length = max(1.0, count / 8)
    terms = [hats, length * np.diff(hats, 1, 0), length**2 * np.diff(hats, 2, 0), 2 * length**0.5 * hats[-1:]]
    metric = sum(term.T @ term for term in terms) + 1e-9 * np.eye(knots)
    shifts = np.linalg.solve(np.linalg.cholesky(metric), hats.T).T
    return shifts / max(np.linalg.norm(shifts, axis=1).max(), 1e-300)
