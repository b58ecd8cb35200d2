"""All the violations in one block of rows."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from handrail.arrays import Array
from handrail.auditing.intervals import Interval, IntervalSearch, runs
from handrail.auditing.isolation import Isolation
from handrail.auditing.rules import rule_intervals
from handrail.binding import Binding
from handrail.checking.wrapping import MAX_JOINTS, long_steps, ways
from handrail.geometry.sweep import LARGEST
from handrail.geometry.tables import NONE, Settings


class BlockSearch:
    """Proves the constraints together, and searches alone each one that this proof fails on."""

    def __init__(self, binding: Binding) -> None:
        self.binding, self.isolation = binding, Isolation(binding)
        self._suspects: list[int] = []
        """The constraints that the last path violated. The next is likely to, so they are searched alone at once."""

    def __call__(self, path: Array, apart: Array, dt: float | None) -> Iterator[Interval]:
        """The violations of a `path` (row, channel + 1). Those of one constraint may overlap.

        Args:
            apart: (row - 1,): true for the steps on which the motion is unknown.
            dt: the step that rates are measured by, if that is not the one of the path's times.
        """
        usable = np.ones(len(path), bool)
        if not -LARGEST <= path.min() <= path.max() <= LARGEST:
            usable[:] = (np.abs(path) <= LARGEST).all(1)
        for first, last in runs(~usable):
            reason = self.isolation.rules.prove(path[first : first + 1], Settings()).fault
            yield _unproved(max(first - 1, 0), min(last + 1, len(path) - 1), first, reason)
        for first, last in runs(usable):
            cuts = [first, *(first + 1 + np.flatnonzero(apart[first:last])).tolist(), last + 1]
            yield from self._pieces(path, list(pairwise(cuts)), dt)

    def _pieces(self, path: Array, pieces: list[tuple[int, int]], dt: float | None) -> Iterator[Interval]:
        """Each piece is a first row and an end. If the lines that would join them are clear too, one proof serves."""
        first, end = pieces[0][0], pieces[-1][1]
        if len(pieces) == 1:
            for own in self._joined(path[first:end], dt):
                yield own._replace(start=own.start + first, end=own.end + first, row=own.row + first)
        elif not self._is_clear(path[first:end], dt):
            yield from self._pieces(path, pieces[: len(pieces) // 2], dt)
            yield from self._pieces(path, pieces[len(pieces) // 2 :], dt)

    def _is_clear(self, path: Array, dt: float | None) -> bool:
        if long_steps(path, self.binding.continuous).any() or any(rule_intervals(self.isolation, _paced(path, dt))):
            return False
        return self.isolation.without(()).prove(path, Settings()).passed

    def _joined(self, path: Array, dt: float | None) -> Iterator[Interval]:
        long = long_steps(path, self.binding.continuous)
        stepping = np.array(self.binding.continuous, int)[long.any(0)]
        if len(stepping) > MAX_JOINTS:
            steps = np.flatnonzero(long.any(1)).tolist()
            yield _unproved(steps[0], steps[-1] + 1, steps[0], "too many joints step by over pi to prove: add rows")
            stepping = stepping[:0]
        for way in ways(path, stepping):
            yield from rule_intervals(self.isolation, _paced(way, dt))
            yield from self._obstacles(way)

    def _obstacles(self, path: Array) -> list[Interval]:
        isolation, suspects = self.isolation, list(self._suspects)
        while not (verdict := isolation.without(suspects).prove(path, Settings())).passed:
            owner = int(isolation.owners[(verdict.bound if verdict.fault else verdict.worst)[2]])
            if owner in suspects:  # a bound on a group of shapes names the first of them
                suspects = np.unique(isolation.owners).tolist()
                break
            suspects.append(owner)
        found = [own for owner in suspects for own in IntervalSearch(isolation.alone(owner), owner, path)]
        self._suspects = list({own.owner for own in found})
        return found


def _paced(path: Array, dt: float | None) -> Array:
    return path if dt is None else np.column_stack([path[:, :-1], dt * np.arange(len(path))])


def _unproved(start: int, end: int, row: int, reason: str) -> Interval:
    return Interval(NONE, start, end, math.nan, row, None, None, reason)
