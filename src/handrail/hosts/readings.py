"""Between a policy's actions, in its robot's own names and units, and the channels of a scene."""

from collections.abc import Sequence

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError
from handrail.robots.description import Reading
from handrail.robots.robot import Robot
from handrail.robots.units import VELOCITY, JointUnits, joints_by_name, stem
from handrail.scene import Scene


class Readings:
    """For `width` columns, of which `names` are the first. One that is no joint of the scene's robot stays as it is.

    channel = gain * (reading - zero)
    """

    def __init__(self, scene: Scene, names: Sequence[str], width: int) -> None:
        self.body, self.names, self.channels = scene.body, tuple(names), list(names)
        self.gains, self.zeros = np.ones(width), np.zeros(width)
        self.low, self.high = np.full(width, -np.inf), np.full(width, np.inf)
        known = joints_by_name(self.body) if isinstance(self.body, Robot) else {}
        self._columns = columns = [index for index, name in enumerate(names) if stem(name) in known]
        self.converts = any(known[stem(names[index])].reading != Reading() for index in columns)
        """Whether the scene states any unit."""
        for name in (names[index] for index in columns if names[index].endswith(VELOCITY)):
            raise InputError(f"{name} is a velocity: filter such actions with handrail.ActionFilter")
        if columns and isinstance(self.body, Robot):
            self._units = units = JointUnits(self.body, [names[index] for index in columns])
            self.gains[columns], self.zeros[columns] = units.gains, units.zeros
            self.low[columns], self.high[columns] = units.low, units.high
            for index, channel in zip(columns, units.channels, strict=True):
                self.channels[index] = channel

    def confirm(self, scene: Scene) -> None:
        """Refuse a scene whose robot reads otherwise."""
        if scene.body is not self.body and (self.converts or isinstance(scene.body, Robot)):
            other = Readings(scene, self.names, len(self.gains))
            if other.channels != self.channels or not np.array_equal(
                [other.gains, other.zeros], [self.gains, self.zeros]
            ):
                raise InputError("this scene's robot has other names or units than the first: make a new guard")
            self.body = scene.body

    def refuse_impossible(self, position: Array) -> None:
        """Raise an `InputError` if a `position` (column,) in stated units fits no pose."""
        if self.converts:
            self._units.refuse_impossible(position[self._columns])

    def measured(self, readings: Array) -> Array:
        """The channels for positions (..., column), which may lack the last columns."""
        if not self.converts:
            return readings
        count = min(readings.shape[-1], len(self.gains))
        return self.gains[:count] * (readings[..., :count] - self.zeros[:count])

    def commanded(self, readings: Array) -> Array:
        """The same for targets, which the motors clip."""
        return self.measured(readings.clip(self.low, self.high)) if self.converts else readings

    def written(self, channels: Array) -> Array:
        """The inverse of `measured`."""
        return channels / self.gains + self.zeros if self.converts else channels
