"""Messages that each hold some of the columns, at times of their own, as rows that hold them all."""

from collections.abc import Sequence

import numpy as np

from handrail.arrays import Array

RESTART = 1.0
"""A stamp that goes back by more than this many seconds starts a new episode, as when a simulator is reset."""
NUDGE = 1e-6
"""Any other stamp that does not advance is put this many seconds after the one before."""


class Series:
    """There is a row at each message's time. A column is linear between its own messages, and held beyond them.

    A *publisher* is known by the names in its messages. The columns are those that were named before the first `take`.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self.waiting = 0
        """About how many messages are not yet in a row."""
        self._publishers: dict[tuple[str, ...], tuple[list[float], list[Sequence[float]]]] = {}
        self._done = -np.inf

    def restarts(self, names: tuple[str, ...], time: float) -> bool:
        """Whether a message belongs to a new episode."""
        return names in self._publishers and time < self._publishers[names][0][-1] - RESTART

    def add(self, names: tuple[str, ...], values: Sequence[float], time: float) -> None:
        """Take in a message."""
        times, rows = self._publishers.setdefault(names, ([], []))
        times.append(max(time, max(times[-1] if times else -np.inf, self._done) + NUDGE))
        rows.append(values)
        self.waiting += 1

    def take(self, final: bool) -> tuple[Array, Array]:
        """The times (row,) and values (row, name) of the new rows. Unless `final`, some wait for a slow publisher."""
        publishers = self._publishers
        self.names = self.names or list(dict.fromkeys(name for names in publishers for name in names))
        clock = np.unique(np.concatenate([times for times, _ in publishers.values()]))
        clock = clock[clock > self._done]
        if not final:
            middle = clock[len(clock) // 2]
            clock = clock[clock <= min(times[-1] for times, _ in publishers.values() if times[-1] >= middle)]
        tables = [(names, np.array(times), np.array(rows, float)) for names, (times, rows) in publishers.items()]
        values = np.empty((len(clock), len(self.names)))
        for column, name in enumerate(self.names):
            own = np.hstack([[times, rows[:, names.index(name)]] for names, times, rows in tables if name in names])
            values[:, column] = np.interp(clock, *own[:, own[0].argsort(kind="stable")])
        self._done, self.waiting = clock[-1] if len(clock) else self._done, 0
        for times, rows in publishers.values():
            past = max(int(np.searchsorted(times, self._done, "right")) - 1, 0)
            del times[:past], rows[:past]
        return clock, values
