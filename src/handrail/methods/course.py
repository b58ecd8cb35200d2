"""One path as the default method sees it: margins at its rows and at enough points between them.

The algebra on one path is small and branches often, so it runs in numpy on the CPU, as the checker does.
"""

from dataclasses import dataclass

import numpy as np

from handrail.arrays import Array, norm
from handrail.binding import Group
from handrail.problem import Problem

MAX_POINTS = 1000
"""Lines between rows are subdivided only until a path has about this many points."""
TOLERATED = 0.2
"""A path that lacks this share of the room, beyond the half that it must have, still cannot have crossed anything."""
JOINT_COST = 0.02
"""What turning a joint counts for by itself, beside the motion of the body that it causes at most."""
LINEAR_ROOM = 0.1
"""The share of the room that a constraint needs if its margin is least at a row."""


def between(rows: Array, at: Array) -> Array:
    """`rows` (..., row, column) at the fractional row numbers `at`."""
    before = np.minimum(at.astype(int), max(rows.shape[-2] - 2, 0))
    start = rows[..., before, :]
    return start + (at - before)[:, None] * (rows[..., np.minimum(before + 1, rows.shape[-2] - 1), :] - start)


def is_linear(group: Group) -> bool:
    """Whether the rows alone decide its margin."""
    return group.shape.curvature == "concave" and group.linkage is None


@dataclass
class Stretch:
    """Rows `start` and `end` are the clear ones round some blocked points. Rows `low` to `high` may be changed."""

    start: int
    end: int
    low: int
    high: int

    def widened(self, rows: int) -> tuple[int, int]:
        """The rows that lie this far before and after it."""
        return max(self.low, self.start - rows), min(self.high, self.end + rows)


class Course:
    """Paths are (row, len(problem.columns)). Only the constraints on position count here, unless a name says rates.

    Args:
        free: (row, column); the size of a unit shift of each entry, and 0 where it is held.
        room: the clearance aimed at.
    """

    def __init__(self, problem: Problem, path: Array, times: Array | None, free: Array, room: float) -> None:
        self.problem, self.times, self.free, self.room = problem, times, free / free.max(), room
        self.shapes = problem.only([i for i, group in enumerate(problem.groups) if not group.shape.order])
        self.rates = problem.only([i for i, group in enumerate(problem.groups) if group.shape.order])
        groups = self.shapes.groups
        self.owner = np.repeat(np.arange(len(groups)), [group.entries for group in groups])
        """The group of each entry."""
        self.linear = np.array([is_linear(group) for group in groups], bool)[self.owner]
        self.rooms = room * np.where(self.linear, LINEAR_ROOM, 1.0)
        self.arm = next((group for group in groups if group.linkage), None)
        self.units = self._units(path)
        """(column, column): its columns are shifts that count as equally large, and as independent."""

    def _units(self, path: Array) -> Array:
        """A shift is as large as it is in the model's units or, for an arm, as far as it moves the whole body."""
        scale, group = self.free.max(0), self.arm
        if group is None or group.linkage is None:
            return np.diag(scale)
        own = [self.problem.columns.index(column) for column in group.columns]
        poses = group.select(self.states(path[:: 1 + len(path) // 3]))
        moves = group.linkage.linearize(poses)[1].reshape(-1, len(own)) @ np.diag(scale)[own]
        sizes, axes = np.linalg.eigh(moves.T @ moves)
        return scale[:, None] * axes / np.sqrt(sizes / max(sizes[-1], 1e-300) + JOINT_COST)

    def states(self, rows: Array) -> Array:
        """`rows` with a column for every channel."""
        return self.problem.spread(rows)

    def clock(self, at: Array | slice) -> Array | None:
        """The times of some rows, or of fractional row numbers."""
        if self.times is None:
            return None
        return self.times[at] if isinstance(at, slice) else between(self.times[:, None], at)[:, 0]

    def margins(self, paths: Array, at: Array) -> Array:
        """(..., point, entry)"""
        return self.shapes.margins(self.states(between(paths, at)), self.clock(at))

    def linearize(self, path: Array, at: Array) -> tuple[Array, Array]:
        """The margins (point, entry) and their gradients (point, entry, column)."""
        return self.shapes.linearize(self.states(between(path, at)), self.clock(at))

    def linearize_rates(self, path: Array) -> tuple[Array, Array]:
        """The same for the rates, at the rows."""
        return self.rates.linearize(self.states(path), self.clock(slice(None)))

    def points(self, paths: Array, first: int, last: int) -> Array:
        """Row numbers from `first` to `last`, so close that a body with half the room at each clears all between."""
        counts, rows = np.ones(last - first), slice(first, last + 1)
        states, clock = self.states(paths[..., rows, :]), self.clock(rows)
        for group in self.shapes.groups if last > first else []:
            if not is_linear(group):
                places = group.points(states, clock)
                steps = norm(places[..., 1:, :, :, :] - places[..., :-1, :, :, :]).max(-1)
                spacing = np.sqrt(
                    self.room * (self.room / 4 + 4 * group.padding.min(1) + 64 * self.room * group.shape.quiet)
                )
                counts = np.maximum(counts, (steps / spacing).max(-1).reshape(-1, len(counts)).max(0))
        whole = np.ceil(counts * min(1.0, MAX_POINTS / max(counts.sum(), 1))).astype(int)
        ends = np.concatenate([[0], whole.cumsum()])
        return np.interp(np.arange(ends[-1] + 1), ends, np.arange(first, last + 1))

    def rate_margins(self, path: Array) -> Array:
        """(row, entry)"""
        return self.rates.margins(self.states(path), self.clock(slice(None)))
