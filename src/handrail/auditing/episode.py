"""The violations of one signal in one episode, from block to block."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from handrail.arrays import Array
from handrail.auditing.intervals import Interval
from handrail.auditing.search import BlockSearch
from handrail.auditing.violation import Violation
from handrail.geometry.margins import as_path
from handrail.geometry.rules import MAX_ORDER
from handrail.recordings.block import Block

TOUCHING = 1e-9
"""Intervals that are within this many rows are one."""
Entry = tuple[int, float, Violation]
"""A constraint's owner, the last row at which a further violation would join this one, and the violation."""


class EpisodeAudit:
    """Each block is searched with the last rows of the one before, and violations that meet are joined."""

    def __init__(self, file: str, search: BlockSearch) -> None:
        self.file, self.search = file, search
        self.tail: Block | None = None
        self._open: list[Entry] = []

    def add(self, block: Block) -> list[Violation]:
        """The violations that have ended."""
        block = block if self.tail is None else self.tail.then(block)
        self.tail, apart = block.part(slice(-MAX_ORDER, None)), np.diff(block.numbers) > 1
        intervals = list(self.search(as_path(block.rows, block.times), apart, block.dt))
        merged: list[Entry] = []
        for owner, reach, own in sorted([*self._open, *self._placed(intervals, block, apart)], key=_by_constraint):
            if merged and merged[-1][0] == owner and own.start <= merged[-1][1] + TOUCHING:
                merged[-1] = owner, max(reach, merged[-1][1]), _joined(merged[-1][2], own)
            else:
                merged.append((owner, reach, own))
        horizon = self.tail.numbers[0] - TOUCHING
        self._open = [entry for entry in merged if entry[1] >= horizon]
        return _in_order(own for _, reach, own in merged if reach < horizon)

    def finish(self) -> list[Violation]:
        """Those that last until the episode's end."""
        return _in_order(own for *_, own in self._open)

    def _placed(self, intervals: list[Interval], block: Block, apart: Array) -> Iterable[Entry]:
        """In the episode's rows and seconds. Violated measurements in a row are one violation, however far apart."""
        if not intervals:
            return
        places, rows = np.array([(own.start, own.end, own.row) for own in intervals]), np.arange(len(block.rows))
        ends = places[:, 1].astype(int)
        places = np.column_stack([places, np.where(np.append(apart, False)[ends], ends + 1, places[:, 1])])
        numbers = np.interp(places, rows, block.numbers).tolist()
        times = [[None] * 4] * len(places) if block.times is None else np.interp(places, rows, block.times).tolist()
        for own, (start, end, row, reach), seconds in zip(intervals, numbers, times, strict=True):
            where = self.file, block.episode, block.signal, own.constraint, own.link, start, end, own.depth, row
            yield own.owner, reach, Violation(*where, seconds[0], seconds[1], seconds[2], own.reason)


def _by_constraint(entry: Entry) -> tuple[int, float]:
    return entry[0], entry[2].start


def _in_order(violations: Iterable[Violation]) -> list[Violation]:
    return sorted(violations, key=lambda own: own.start)


def _joined(first: Violation, second: Violation) -> Violation:
    deepest = second if second.depth > first.depth or (math.isnan(first.depth) and second.depth > 0) else first
    last = max(first, second, key=lambda own: (own.end, own.end_time))
    return replace(deepest, start=first.start, start_time=first.start_time, end=last.end, end_time=last.end_time)
