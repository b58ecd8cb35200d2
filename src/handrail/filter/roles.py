"""What each channel of some commands is: a place, a gripper's joint, a rate that follows a place, or none of these."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from handrail.arrays import Array
from handrail.channels import AXES, NOT_PLACES
from handrail.drive import Drive
from handrail.robots.robot import Robot
from handrail.scene import Scene


class Roles:
    """Each role is a list of columns.

    Args:
        drive: its actions follow from the places too.
    """

    def __init__(self, scene: Scene, channels: Sequence[str], drive: Drive | None = None) -> None:
        body, self.channels, self.drive = scene.body, tuple(channels), drive
        robot = body.over(channels) if isinstance(body, Robot) else None
        column = {name: index for index, name in enumerate(channels)}
        self.velocities = {column[f"v{name}"]: index for name, index in column.items() if f"v{name}" in column}
        """The column of each velocity, and that of its place."""
        self.derived = [
            *self.velocities,
            *(column[name] for name in (drive.actions if drive else ()) if name in column),
        ]
        self.grippers = [column[name] for name in (robot.grippers if robot else ()) if name in column]
        named = {name for item in scene.constraints for name in item.on or ()}
        read = {
            *AXES,
            *named,
            *(name[1:] for name in named if column.get(name) in self.velocities),
            *(robot.channels if robot else ()),
        }
        self.movable = [
            own for name, own in column.items() if name in read and own not in (*self.derived, *self.grippers)
        ]
        """What a correction may change. Every other channel goes along with these in time."""
        self.places = [own for own in self.movable if channels[own] not in NOT_PLACES]
        """What a policy's speed, and a robot's progress, are measured on."""
        self.moving = np.isin(np.arange(len(channels)), [*self.movable, *self.grippers])
        """(channel,): whether a stop slows it down."""
        self.reads_derived = any(column.get(name) in self.derived for name in named)

    def stencil(self, dt: float) -> Array:
        """How the derived channels follow from the places, as in a `Layout`."""
        return _stencil(self.channels, tuple(self.velocities.items()), self.drive, dt)


@lru_cache(maxsize=64)
def _stencil(
    channels: tuple[str, ...], velocities: tuple[tuple[int, int], ...], drive: Drive | None, dt: float
) -> Array:
    stencil = np.zeros((len(channels), 3, len(channels) + 1))
    slope, bend = np.array([-1.0, 1.0, 0.0]) / dt, np.array([1.0, -2.0, 1.0]) / dt**2
    for velocity, place in velocities:
        stencil[velocity, :, place] = slope
    if drive is not None:
        places = [channels.index(name) for name in drive.states[: len(drive.states) // 2]]
        unit, zero = np.eye(len(places)), np.zeros((len(places), len(places)))
        constant = drive.inverse(zero, zero)
        gains = np.einsum("o,pa->aop", slope, drive.inverse(unit, zero) - constant)
        gains += np.einsum("o,pa->aop", bend, drive.inverse(zero, unit) - constant)
        for index, name in enumerate(drive.actions):
            if name in channels:
                stencil[channels.index(name), :, places], stencil[channels.index(name), 1, -1] = (
                    gains[index].T,
                    constant[0, index],
                )
    return stencil
