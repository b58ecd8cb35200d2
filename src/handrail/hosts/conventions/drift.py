"""Keeps the set point of a robot that is sent velocities or steps where that robot really is."""

import math

import numpy as np

from handrail.arrays import Array
from handrail.hosts.conventions.base import Convention


class Drift:
    """Such a robot has no set point of its own, and never makes up for an error. Its actions' sum stands for one."""

    def __init__(self, convention: Convention, dt: float) -> None:
        self.convention, self.rows = convention, max(math.ceil(convention.lag / dt - 1e-9), 1)
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        self._position: Array | None = None
        self._recent = np.zeros((self.rows + 1, len(self.convention.channels)))
        """The latest commands, the newest last."""

    def __call__(self, sent: Array, last: Array, position: Array) -> Array:
        """The shift (channel,) of the `last` command that leaves it no further from the `position` than a lag explains.

        The convention learns from the commands that were `sent` (row, channel) since the last call.
        """
        before = self._recent
        if self._position is None:
            self._recent, self._position = np.tile(last, (len(before), 1)), position
        elif len(sent):
            self._recent = np.vstack([before, sent])[-len(before) :]
            self.convention.learn(
                self._position, self._recent[-2] - before[-2], position - self._position
            )  # a row late
            self._position = position
        shift = (position - position.clip(self._recent.min(0), self._recent.max(0))) * self.convention.integrated
        self._recent = self._recent + shift
        return shift
