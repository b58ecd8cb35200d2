"""The smallest smooth shift of a stretch of path that clears every constraint, from a given first guess.

Each Gauss-Newton round finds the nearest path that meets the linearised constraints, in a metric that also counts
the shift's first and second differences. Rows outside the stretch do not move.
"""

from functools import lru_cache

import numpy as np

from handrail.methods.course import Array, Course, between

SOFTNESS = 1e-4
"""What lets contradictory constraints share the shortfall."""
KNOTS = 128
"""The most unknowns for one column."""
ROUNDS = 10
RATE_ROOM = 0.03
"""The share of a limit on a rate that is left unused."""


class Bend:
    """Bends rows `first` to `last` of `path`; with `rates`, limits on speed and acceleration count too.

    An end of the stretch is held, unless it is also an end of the path.
    """

    def __init__(self, course: Course, path: Array, first: int, last: int, rates: bool = False) -> None:
        self.course, self.path, self.first, self.last, self.rates = course, path, first, last, rates
        self.free = course.free.copy()
        self.free[: first + (first > 0)] = self.free[last + (last == len(path) - 1) :] = 0
        rows = slice(max(first - 1, 0), last + 2)
        shapes = [_smooth((column > 0).tobytes()) for column in self.free[rows].T]
        self.basis = np.zeros((*path.shape, shapes[0].shape[1]))
        """(row, column, weight)"""
        self.basis[rows] = np.stack(shapes, 1) * self.free[rows, :, None]
        self.held = first + np.flatnonzero(~self.free[first : last + 1].any(1))
        self.resting = course.rate_margins(0 * path) if rates else np.empty(0)

    def run(self, guess: Array, tighten: int = 0) -> tuple[Array, float]:
        """The best path found, and its shortfall as a share of the room, which is 0 on success.

        The first `tighten` rounds also draw the guess back towards the original path.
        """
        best, least, stalled = guess, np.inf, 0
        for done in range(ROUNDS + 1):
            back = 0.7 * (self.path - guess) if done < tighten else 0 * guess
            shortfall, rows, bounds = self._linearize(guess, back)
            stalled = 0 if shortfall < 0.8 * least or done <= tighten else stalled + 1
            if shortfall <= least:
                best, least = guess, shortfall
            if (done >= tighten and not least) or stalled == 3 or done == ROUNDS or not np.isfinite(bounds).all():
                break
            guess = guess + back + (self.basis * _nearest(rows, bounds).reshape(self.basis.shape[1:])).sum(-1)
        return best, least

    def _linearize(self, path: Array, back: Array) -> tuple[float, Array, Array]:
        """The shortfall of `path`, and the conditions `rows @ weights >= bounds` on a shift from `path + back`."""
        course = self.course
        at = course.points(path, self.first, self.last)
        margins, gradients = (
            x.numpy() for x in course.shapes.linearize(course.states(between(path, at)), course.clock(at))
        )
        start, give = near_held(margins, at, self.held)
        floor, wanted = (_eased(start, share * course.rooms, give) for share in (0.5, 1.0))
        shortfall = float(((floor - margins) / course.rooms).max(initial=0))
        basis = between(self.basis.reshape(len(path), -1), at).reshape(len(at), *self.basis.shape[1:])
        conditions = [self._conditions(wanted - margins, gradients, basis, between(back, at))]
        if self.rates:
            margins, gradients = (
                x.numpy() for x in course.rates.linearize(course.states(path), course.clock(slice(None)))
            )
            rooms, orders = RATE_ROOM * np.abs(self.resting).clip(1e-9), np.array(course.rates.orders)
            for order in set(course.rates.orders) & set(range(len(path))):
                basis, own = np.diff(self.basis, order, 0), (slice(order, None), orders == order)
                moves = basis.any((1, 2))[:, None]
                shortfall = max(shortfall, float(((0.1 - margins[own] / rooms[own]) * moves).max()))
                need = (rooms[own] - margins[own]) * moves
                conditions.append(self._conditions(need, gradients[own], basis, np.diff(back, order, 0)))
        rows, bounds = (np.concatenate(part) for part in zip(*conditions, strict=True))
        return 0.0 if shortfall < 1e-9 else shortfall, rows, bounds

    def _conditions(self, need: Array, gradients: Array, basis: Array, back: Array) -> tuple[Array, Array]:
        """The tightest few entries at each point, scaled so that a bound is the shift that would meet it."""
        steep = np.linalg.norm(gradients * self.free.max(0), axis=-1)
        steep = np.where(steep > 1e-9 * steep.max(initial=0), steep, np.inf)
        need = (need - (gradients @ back[..., None])[..., 0]) / steep
        entry = np.argsort(np.where(steep < np.inf, -need, np.inf))[:, : 2 + basis.shape[1] // 2]
        point = np.arange(len(need))[:, None]
        rows = (gradients[point, entry] / steep[point, entry, None])[..., None] * basis[:, None]
        return rows.reshape(entry.size, basis[0].size), need[point, entry].ravel()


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


def _nearest(rows: Array, bounds: Array) -> Array:
    """The w that minimises `|w|² + |max(bounds - rows @ w, 0)|² / SOFTNESS`, by Lawson and Hanson's method on the dual."""
    weights, active, forces = np.zeros(rows.shape[1]), np.empty(0, int), np.empty(0)
    tolerance = 1e-3 * bounds.max(initial=0)
    for _ in range(min(2 * len(bounds), 200)):
        short = bounds - rows @ weights
        short[active] = 0
        if not short[worst := short.argmax()] > tolerance:
            break
        active, forces = np.append(active, worst), np.append(forces, 0.0)
        while True:
            pushing = rows[active]
            wanted = np.linalg.solve(pushing @ pushing.T + SOFTNESS * np.eye(len(active)), bounds[active])
            if not (pulls := wanted < 0).any():
                break
            shares = np.where(pulls, forces / np.where(pulls, forces - wanted, 1), np.inf)
            stays = np.arange(len(active)) != shares.argmin()
            active, forces = active[stays], (forces + shares.min() * (wanted - forces))[stays]
        forces, weights = wanted, wanted @ pushing
    return weights
