"""Keeps the set point of a robot that is sent velocities or steps where that robot really is."""

import math

import numpy as np

from handrail.arrays import Array
from handrail.hosts.conventions.base import Convention


class Drift:
    """Such a robot has no set point of its own, and never makes up for an error. Its actions' sum stands for one."""

    def __init__(self, convention: Convention, dt: float) -> None:
        self.convention, self.rows = convention, math.ceil(convention.lag / dt - 1e-9)
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        self._start: Array | None = None
        self._recent = np.zeros((1, len(self.convention.channels)))
        """How far each of the latest commands lies behind the last."""

    def start(self, sent: Array, last: Array, position: Array) -> Array:
        """The set point (channel,) that new actions go on from, after the commands `sent` (row, channel).

        It is the `last` command, less any part of its distance from the `position` that a lag cannot explain.
        """
        if self._start is not None and len(sent):
            path = np.vstack([self._start - self._recent, sent])
            self._recent = last - path[-1 - self.rows :]
        lead = (last - position).clip(self._recent.min(0), self._recent.max(0))
        start = np.where(self.convention.integrated & (lead != last - position), position + lead, last)
        if self._start is not None and len(sent):
            self.convention.learn(self._start, last - self._start, start - self._start)
        self._start = start
        return start
