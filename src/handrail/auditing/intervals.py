"""The intervals of a path in which one constraint is violated.

Samples bracket the violations, and the checker proves each gap between them. Where that proof fails, it shows where to
sample next. So no violation is missed, however short it is.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.auditing.travel import travel
from handrail.checking import Checker
from handrail.checking.verdict import Verdict
from handrail.geometry.margins import ENTRY, entry_margins
from handrail.geometry.tables import EXACT, NONE, VERDICT, Settings

STRIDE = 64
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
        self.travel = np.zeros(0)
        self.rows, self.values = np.zeros(0), np.zeros(0)
        """The samples, in order, and their clearances. Those that are not violated may be given as 0."""
        world = checker.binding.world
        self._world = world._replace(pairs=world.pairs[~world.pairs["exact"]])
        self._entry = np.array([(NONE, 0, len(self._world.pairs), NONE, 0.0)], ENTRY)

    def __iter__(self) -> Iterator[Interval]:
        last, proved, doubts = len(self.path) - 1, set[tuple[float, float]](), 0
        self._add(np.append(np.arange(0.0, last, STRIDE), last))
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
            self._add(np.array(seeds), DOUBT)
        for first, final in runs(~(self.values >= 0)):  # from the sample before to the sample after
            start, end = self.rows[[max(first - 1, 0), min(final + 1, len(self.rows) - 1)]].tolist()
            yield described(self.checker, self.owner, self.path, start, end)

    def _add(self, rows: Array, most: float = 0.0) -> None:
        """Sample at `rows`, in the place of any samples that are there."""
        points = between(self.path, rows)
        values = entry_margins(self._world, self.checker.rules, self._entry, points[None, :, :-1], points[:, -1])[0]
        values = np.minimum(values[0, :, 0], most)
        for custom in self.checker.binding.customs:
            distances = custom.part.evaluate("distance", custom.points(points))[0]
            values = np.minimum(values, (distances - custom.padding()).min(-1))
        self.rows, kept = np.unique(np.append(rows, self.rows), return_index=True)
        self.values = np.append(values, self.values)[kept]

    def _refine(self) -> None:
        """Bisect until each end of a violation is bracketed, and no clear stretch can hide within one."""
        while (violated := ~(self.values >= 0)).any():
            if not len(self.travel):
                self.travel = travel(self.checker.binding, self.path)
            before, after = self.rows[:-1], self.rows[1:]
            moved = np.diff(np.interp(self.rows, np.arange(len(self.path)), self.travel))
            spans = np.floor(before) + 1 < after  # a whole row lies between them
            wide = spans | ((after - before > FINEST) & (moved > RESOLUTION))
            inside = violated[:-1] & violated[1:] & wide & (self.values[:-1] + self.values[1:] + moved > 0)
            split = inside | ((violated[:-1] != violated[1:]) & (after - before > PRECISION))
            if not split.any():
                return
            middles = (before + after) / 2
            whole = np.clip(np.round(middles), np.floor(before) + 1, np.ceil(after) - 1)
            self._add(np.where(spans, whole, middles)[split])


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
