"""What every kind of recording is read as."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError


class Block(NamedTuple):
    """Some rows of one signal in one episode, in the scene's channels and units."""

    episode: int
    signal: str
    channels: tuple[str, ...]
    rows: Array
    """(row, channel)"""
    numbers: Array
    """(row,): each row's number in its episode. Where they rise by more than 1, the motion between is unknown."""
    times: Array | None
    """(row,), in seconds."""
    dt: float | None = None
    """The step that rates are measured by, where the `times` are those of a clock that jitters."""
    member: int = 0
    """Which robot of a batch. Episodes of several robots may take turns."""

    def part(self, rows: slice) -> "Block":
        """Some of its rows."""
        times = None if self.times is None else self.times[rows]
        return self._replace(rows=self.rows[rows], numbers=self.numbers[rows], times=times)

    def then(self, *others: "Block") -> "Block":
        """Its rows, and then those of later blocks."""
        fields = ("rows", "numbers", "times")[: 2 if self.times is None else 3]
        joined = {name: np.concatenate([getattr(own, name) for own in (self, *others)]) for name in fields}
        return self._replace(**joined)  # type: ignore[arg-type]


def by_episode(episodes: Array) -> Iterator[tuple[int, slice]]:
    """Each run of equal `episodes` (row,), with its rows."""
    if not np.isfinite(episodes).all() or (episodes % 1).any():
        raise InputError("its episodes must be whole numbers")
    for first, end in pairwise([0, *(1 + np.flatnonzero(np.diff(episodes))).tolist(), len(episodes)]):
        yield int(episodes[first]), slice(first, end)
