"""Actions whose columns are named: positions, the velocities of joints, and those of a base."""

from collections.abc import Sequence

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError
from handrail.hosts.conventions.base import Convention, steps_of
from handrail.hosts.readings import Readings
from handrail.robots.robot import Robot
from handrail.robots.units import VELOCITY, stem
from handrail.scene import Scene

FORWARD, LEFT, TURN = BASE = ("forward.vel", "left.vel", "turn.vel")
"""A base's velocities in its own frame, in metres and radians a second."""
DROID_JOINT_STEP = 0.2
"""The radians by which DROID's joint velocity of 1 moves a target from the measured position."""
DROID_LAG = 2 / 15
"""In seconds. A target that is renewed from the measured position is never far ahead."""


class Joints(Convention):
    """A column `NAME.vel` is a velocity, and any other a position. A base's pose comes first among the channels."""

    def __init__(self, scene: Scene, names: Sequence[str], dt: float) -> None:
        self.dt, self.width = dt, len(names)
        self.wheels = {name: names.index(name) for name in BASE if name in names}
        if self.wheels and not {FORWARD, TURN} <= self.wheels.keys():
            raise InputError(f"a base needs the columns {FORWARD} and {TURN}, and may have {LEFT}")
        prefix = "base_" if isinstance(scene.body, Robot) else ""
        pose = [prefix + name for name in ("x", "y", "yaw")] if self.wheels else []
        self.columns, self.first = [index for index, name in enumerate(names) if name not in BASE], len(pose)
        self.readings = Readings(scene, [stem(names[index]) for index in self.columns], len(self.columns))
        self.rates = np.array([names[index].endswith(VELOCITY) for index in self.columns], bool)
        self.channels, self.integrated = (
            (*pose, *self.readings.channels),
            np.append(np.ones(len(pose), bool), self.rates),
        )

    @property
    def step(self) -> Array:
        """(joint,): how far a velocity of 1 moves it in one row."""
        return self.dt * self.readings.gains

    def measured(self, position: Array, last: Array | None) -> Array:
        pose, joints = position[: self.first].copy(), position[self.first :]
        if last is None:
            self.readings.refuse_impossible(joints)
        elif self.wheels:  # odometry wraps its heading
            pose[2] += 2 * np.pi * round((last[2] - pose[2]) / (2 * np.pi))
        return np.append(pose, self.readings.measured(joints))

    def commands(self, actions: Array, start: Array) -> Array:
        own = actions[:, self.columns]
        joints = np.where(self.rates, start[self.first :] + (own * self.step).cumsum(0), self.readings.commanded(own))
        if not self.wheels:
            return joints
        forward, left, turn = (actions[:, self.wheels[name]] * self.dt if name in self.wheels else 0.0 for name in BASE)
        headings = start[2] + np.cumsum(turn)
        places = start[0] + 1j * start[1] + ((forward + 1j * left) * _chords(headings, turn)).cumsum()
        return np.column_stack([places.real, places.imag, headings, joints])

    def actions(self, commands: Array, start: Array, like: Array) -> Array:
        steps, actions = steps_of(commands, start), np.empty((len(commands), self.width))
        written = self.readings.written(commands[:, self.first :])
        actions[:, self.columns] = np.where(self.rates, steps[:, self.first :] / self.step, written)
        if self.wheels:
            own = (steps[:, 0] + 1j * steps[:, 1]) / _chords(commands[:, 2], steps[:, 2])
            for name, values in zip(BASE, (own.real, own.imag, steps[:, 2]), strict=True):
                if name in self.wheels:
                    actions[:, self.wheels[name]] = values / self.dt
        return actions


class DroidJoints(Joints):
    """DROID's `joint_velocity`: steps from the measured position, scaled to ±1."""

    gain, lag = 1.0, DROID_LAG

    def __init__(self, scene: Scene, names: Sequence[str], dt: float) -> None:
        super().__init__(scene, [stem(name) + VELOCITY for name in names], dt)

    @property
    def step(self) -> Array:
        return np.full(self.width, self.gain * DROID_JOINT_STEP)

    def limited(self, actions: Array) -> Array:
        return actions.clip(-1, 1)


def _chords(headings: Array, turns: Array | float) -> Array:
    """The step, as a complex number, of a base that drives an arc of length 1, and `turns` to these `headings`."""
    return np.exp(1j * (headings - turns / 2)) * np.sinc(turns / (2 * np.pi))
