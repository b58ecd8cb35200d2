"""The intervals of a path in which one constraint is violated.

Samples bracket the violations, and the checker proves each gap between them. Where that proof fails, it shows where to
sample next. So no violation is missed, however short it is.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.auditing.travel import travel
from handrail.checking import Checker
from handrail.checking.verdict import Verdict
from handrail.geometry.margins import ENTRY, entry_margins
from handrail.geometry.tables import EXACT, NONE, VERDICT, Settings

STRIDE = 32
"""The rows between the first samples."""
PRECISION = 2.0**-12
"""The ends of an interval are found to within this many rows."""
FINEST = 2.0**-8
RESOLUTION = 1e-3
"""Within a step, two violated samples are one violation if they are `FINEST` rows apart, or this much travel."""
MAX_DOUBTS = 4
"""After so many proofs have failed without finding a violation, what is not proved is listed as it is."""
DOUBT = -math.ulp(0.0)
"""The clearance that a sample is given where a proof has failed."""


class Interval(NamedTuple):
    """A violation in one path. The fields are those of a `Violation`, with the path's rows and the owner's index."""

    owner: int
    start: float
    end: float
    depth: float
    row: float
    constraint: str | None
    link: str | None
    reason: str


def between(path: Array, rows: Array) -> Array:
    """(len(rows), column): `path` at rows that need not be whole."""
    before = rows.astype(int)
    first, last = path[before], path[np.minimum(before + 1, len(path) - 1)]
    return first + (rows - before)[:, None] * (last - first)


def runs(flags: Array) -> list[list[int]]:
    """The first and the last index of each run of true `flags`."""
    return (np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2) - [0, 1]).tolist()


class IntervalSearch:
    """Searches a finite `path` (row, channel + 1), with a `checker` for the constraint `owner` alone."""

    def __init__(self, checker: Checker, owner: int, path: Array) -> None:
        self.checker, self.owner, self.path = checker, owner, path
        self.rows, self.values = np.zeros(0), np.zeros(0)
        """The samples, in order, and their clearances. Those that are not violated may be given as 0."""
        world = checker.binding.world
        self._world = world._replace(pairs=world.pairs[~world.pairs["exact"]])
        self._entry = np.array([(NONE, 0, len(self._world.pairs), NONE, 0.0)], ENTRY)

    def __iter__(self) -> Iterator[Interval]:
        last, proved, doubts = len(self.path) - 1, set[tuple[float, float]](), 0
        rows = np.append(np.arange(0.0, last, STRIDE), last)
        self._add(rows, self._sample(rows))
        while True:
            self._refine()
            seeds = []
            for first, final in runs(self.values >= 0):
                if (gap := (float(self.rows[first]), float(self.rows[final]))) in proved:
                    continue
                verdict, _, rows = _prove(self.checker, self.path, *gap, VERDICT)
                doubts += not verdict.passed and not verdict.least[0] < 0
                if verdict.passed:
                    proved.add(gap)
                elif not verdict.least[0] < 0 and (verdict.fault or doubts > MAX_DOUBTS):
                    self.values[first : final + 1] = DOUBT
                else:
                    seeds.append(np.interp(verdict.worst[1], np.arange(len(rows)), rows))
            if not seeds:
                break
            self._add(np.array(seeds), np.minimum(self._sample(np.array(seeds)), DOUBT))
        for first, final in runs(~(self.values >= 0)):  # from the sample before to the sample after
            start, end = self.rows[[max(first - 1, 0), min(final + 1, len(self.rows) - 1)]].tolist()
            yield described(self.checker, self.owner, self.path, start, end)

    @cached_property
    def travel(self) -> Array:
        """(row, 1): the clearance changes no more than this does."""
        return travel(self.checker.binding, self.path)[:, None]

    def _sample(self, rows: Array) -> Array:
        points = between(self.path, rows)
        values = entry_margins(self._world, self.checker.rules, self._entry, points[None, :, :-1], points[:, -1])[0]
        values = values[0, :, 0]
        for custom in self.checker.binding.customs:
            distances = custom.part.evaluate("distance", custom.points(points))[0]
            values = np.minimum(values, (distances - custom.padding()).min(-1))
        return values

    def _add(self, rows: Array, values: Array) -> None:
        """Put samples in the place of any that are at the same rows."""
        self.rows, kept = np.unique(np.append(rows, self.rows), return_index=True)
        self.values = np.append(values, self.values)[kept]

    def _refine(self) -> None:
        """Bisect until each end of a violation is bracketed, and no clear stretch can hide within one."""
        if (self.values >= 0).all():
            return
        ends, values = (np.array([own[:-1], own[1:]]) for own in (self.rows, self.values))
        found = []
        while (split := self._is_open(ends, values)).any():
            (before, after), (first, last) = ends[:, split], values[:, split]
            middles, low, high = (before + after) / 2, np.floor(before) + 1, np.ceil(after) - 1
            middles = np.where(low <= high, np.clip(np.round(middles), low, high), middles)
            found.append((middles, own := self._sample(middles)))
            ends, values = np.hstack([(before, middles), (middles, after)]), np.hstack([(first, own), (own, last)])
        if found:
            self._add(*map(np.concatenate, zip(*found, strict=True)))

    def _is_open(self, ends: Array, values: Array) -> Array:
        """Whether each stretch needs another sample, given the rows and the clearances (2, stretch) at its ends."""
        (before, after), (first, last) = ends, ~(values >= 0)
        moved = between(self.travel, after)[:, 0] - between(self.travel, before)[:, 0]
        wide = (np.floor(before) + 1 < after) | ((after - before > FINEST) & (moved > RESOLUTION))
        return np.where(first & last, wide & (values.sum(0) + moved > 0), (first | last) & (after - before > PRECISION))


def described(checker: Checker, owner: int, path: Array, start: float, end: float) -> Interval:
    """The interval between two rows, with what the `checker` finds at its deepest."""
    verdict, part, rows = _prove(checker, path, start, end, EXACT)
    report, name = checker.report(verdict, part), checker.binding.sources[owner].name
    row = start if verdict.fault else float(np.interp(report.row or 0.0, np.arange(len(rows)), rows))
    depth = -report.clearance if verdict.least[0] < 0 or math.isnan(report.clearance) else 0.0
    return Interval(owner, start, end, depth, row, name, report.link, report.reason or f"it touches {name}")


def _prove(checker: Checker, path: Array, start: float, end: float, goal: int) -> tuple[Verdict, Array, Array]:
    """The verdict on a part of the path, that part, and the rows that it is made of."""
    rows, part = np.arange(math.floor(start), math.ceil(end) + 1.0), path[int(start) : math.ceil(end) + 1]
    if start % 1 or end % 1:
        rows[0], rows[-1], part = start, end, part.copy()
        part[[0, -1]] = between(path, rows[[0, -1]])
    return checker.prove(part, Settings(goal)), part, rows
