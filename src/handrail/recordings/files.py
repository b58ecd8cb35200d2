"""Trajectory files as recordings."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from handrail.channels import TIME
from handrail.checking.check import unnamed_channels
from handrail.errors import InputError
from handrail.io import trajectories
from handrail.recordings.block import Block, by_episode
from handrail.recordings.naming import known_names
from handrail.recordings.recording import Recording
from handrail.trajectory import Trajectory

EPISODES = ("episode", "episode_index")
"""The names of a column that numbers the episodes."""


class TrajectoryFile(Recording):
    """It has one signal, with no name."""

    def blocks(self) -> Iterator[Block]:
        self.chosen((), ())
        names: tuple[str, ...] = ()
        naming, episode, count, done, total = None, None, 0, 0, math.inf
        for part in self._parts():
            values = part.rows if isinstance(part, Trajectory) else part
            if naming is None:
                if isinstance(part, Trajectory) and self.channels:
                    raise InputError("its columns have names already: leave out --channels")
                names, total = (
                    self._names(part),
                    trajectories.estimated_rows(self.path) if self.path.is_file() else total,
                )
                naming = self.naming([name if self.timed or name != TIME else "" for name in names])
            rows, times = naming(values), values[:, names.index(TIME)] if TIME in names else None
            column = next((names.index(name) for name in EPISODES if name in names), None)
            self.done = min((done := done + len(rows)) / total, 1.0)
            for number, own in [(0, slice(0, len(rows)))] if column is None else by_episode(values[:, column]):
                first = count if number == episode else 0
                episode, count = number, first + own.stop - own.start
                clock = None if times is None else times[own]
                yield Block(number, "", naming.channels, rows[own], np.arange(first, count), clock)

    def _names(self, part: trajectories.Block) -> tuple[str, ...]:
        if isinstance(part, Trajectory):
            return tuple(part.channels)
        return self.channels or unnamed_channels(self.scene, part)

    def _parts(self) -> Iterator[trajectories.Block]:
        """A time that cannot be read is a fault only if the scene needs it."""
        wanted = list(dict.fromkeys([*known_names(self.scene), *self.extra, *EPISODES]))
        parts = trajectories.read_blocks(self.path, [*wanted, TIME])
        try:
            return chain([next(parts)], parts)
        except InputError as error:
            if self.timed or not self.path.is_file():
                raise
            self.notes.append(f"Its times are left out: {error}.")
        return trajectories.read_blocks(self.path, wanted)
