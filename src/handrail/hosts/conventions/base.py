"""What every form of actions has."""

from abc import ABC, abstractmethod

import numpy as np

from handrail.arrays import Array

PRIOR_MOTION = 0.02
"""What is first assumed of a controller counts for as much as a measured motion of this many radians."""
LEAST_GAIN = 0.05


class Convention(ABC):
    """Actions are (row, `width`), in the caller's units. Commands are (row, channel), in radians and metres."""

    channels: tuple[str, ...]
    width: int
    integrated: Array
    """(channel,): whether the actions say how it moves, and not where it should be."""
    lag = 0.3
    """The most seconds by which such a channel is taken to lag its actions. Anything further off is drift."""
    gain: float | None = None
    """For steps from the measured position: the share of each that the robot makes in one row."""
    _weight = PRIOR_MOTION**2
    missed = False
    """Whether the last actions asked for a pose that was not reached."""

    @abstractmethod
    def commands(self, actions: Array, start: Array) -> Array:
        """Where `actions` take a robot whose set point is `start` (channel,)."""

    @abstractmethod
    def actions(self, commands: Array, start: Array, like: Array) -> Array:
        """The inverse, as far as this form can say it. It is written as `like` is, where there is a choice."""

    def limited(self, actions: Array) -> Array:
        """`actions` within the range that the robot's controller accepts."""
        return actions

    def measured(self, position: Array, last: Array | None) -> Array:
        """The channels for the caller's `position`, given the `last` command."""
        return position

    def learn(self, start: Array, expected: Array, made: Array) -> None:
        """From `start`, the robot `made` a motion (channel,) in place of the `expected` one. Fit the `gain` to that."""
        if (gain := self.gain) is not None:
            asked = expected / gain
            self._weight += float(asked @ asked)
            self.gain = min(max(gain + float(asked @ (made - expected)) / self._weight, LEAST_GAIN), 1.0)

    def refuse_slips(self, actions: Array, position: Array) -> None:
        """Raise an `InputError` if `actions` seem to be in another form, for a robot at `position` (channel,)."""
        return


def steps_of(commands: Array, start: Array) -> Array:
    """(row, channel): the change in each row."""
    return np.diff(commands, axis=0, prepend=start[None])
