"""The least clearance in each of a bounded number of bins, for a plot of a signal of any length."""

import math

import numpy as np

from handrail.checking import Checker
from handrail.geometry.margins import as_path
from handrail.geometry.tables import EXACT, Settings
from handrail.recordings.block import Block

MAX_BINS = 1024


class Profile:
    """One signal's episodes, end to end. Whenever there are too many bins, each two become one.

    Attributes:
        bins: the start, the end and the least clearance of each; in seconds if it is `timed`, or else in rows.
        episodes: where each of the first `MAX_BINS` episodes starts.
    """

    def __init__(self, timed: bool) -> None:
        self.timed = timed
        self.bins: list[tuple[float, float, float]] = []
        self.episodes: list[float] = []
        self._width, self._room, self._shift, self._end = 1, 0, 0.0, 0.0
        """A bin's steps, and those that the last one lacks; and the shift of the clock, and where it has got to."""

    def add(self, checker: Checker, block: Block, tail: Block | None) -> None:
        """Take in a block. `tail` holds the rows before it, unless it begins an episode."""
        block = block if tail is None else tail.part(slice(-1, None)).then(block)
        clock = block.times if self.timed and block.times is not None else block.numbers
        if tail is None:
            self._shift = self._end - clock[0] if self.bins else 0.0
            self.episodes += [float(clock[0] + self._shift)] * (len(self.episodes) < MAX_BINS)
        path, clock, done, steps = as_path(block.rows, block.times), clock + self._shift, 0, max(len(clock) - 1, 1)
        apart, self._end = np.diff(block.numbers) > 1, max(self._end, float(clock[-1]))
        while done < steps:
            count = min(self._room or self._width, steps - done)
            pieces = np.split(path[done : done + count + 1], 1 + np.flatnonzero(apart[done : done + count]))
            least = min(_clearance(checker, piece) for piece in pieces)
            own = float(clock[done]), float(clock[min(done + count, len(clock) - 1)]), least
            self.bins.append(_merged(self.bins.pop(), own) if self._room else own)
            done, self._room = done + count, (self._room or self._width) - count
            if len(self.bins) == MAX_BINS and not self._room:
                self.bins, self._width = [*map(_merged, self.bins[::2], self.bins[1::2])], 2 * self._width


def _clearance(checker: Checker, path: np.ndarray) -> float:
    """Minus infinity where there is no number."""
    least = checker.report(checker.prove(path, Settings(EXACT)), path).clearance
    return -math.inf if math.isnan(least) else least


def _merged(first: tuple[float, float, float], second: tuple[float, float, float]) -> tuple[float, float, float]:
    return min(first[0], second[0]), max(first[1], second[1]), min(first[2], second[2])
