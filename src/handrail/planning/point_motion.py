"""From the places of a point to the rows of a plan, in which every channel follows from those."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from handrail.arrays import Array
from handrail.checking import Checker, Report
from handrail.drive import Drive
from handrail.scene import Scene
from handrail.trajectory import Trajectory


class PointMotion:
    """Makes and checks plans whose channels are positions (the `axes`), their velocities and a drive's actions."""

    def __init__(
        self, scene: Scene, channels: Sequence[str], axes: Sequence[str], dt: float, drive: Drive | None
    ) -> None:
        self.channels, self.axes, self.drive, self.dt = tuple(channels), tuple(axes), drive, drive.dt if drive else dt
        self.checker = Checker.of(scene, channels, timed=True)
        self.timed = any(own.part.timed and not own.part.order for own in self.checker.binding.sources)
        """Whether a constraint moves."""

    @staticmethod
    def fits(channels: Sequence[str], axes: Sequence[str], drive: Drive | None) -> bool:
        """Whether every channel follows from the places."""
        return set(channels) <= {*axes, *(f"v{axis}" for axis in axes), *(drive.actions if drive else ())}

    def values(self, jets: Array, applied: Array | None = None) -> Array:
        """The channels at `jets` (..., 3 * axes): positions, velocities and accelerations side by side."""
        position, velocity, acceleration = np.split(jets, 3, -1)
        names = [*self.axes, *(f"v{axis}" for axis in self.axes), *(self.drive.actions if self.drive else ())]
        actions = [self.drive.inverse(velocity, acceleration) if applied is None else applied] if self.drive else []
        return np.concatenate([position, velocity, *actions], -1)[..., [names.index(name) for name in self.channels]]

    def waited(self, places: Array, seconds: float) -> Array:
        """Among moving constraints, `places` and then the last of them again, until so many seconds are up."""
        more = math.ceil(seconds / self.dt - 1e-9) + 1 - len(places)
        return np.pad(places, ((0, more), (0, 0)), mode="edge") if self.timed and more > 0 else places

    def carried(self, place: Array, velocity: Array) -> Array:
        """The velocity that the next step starts from. Above its top speed, a drive may clip it."""
        if self.drive is None or np.abs(velocity).max() <= self.drive.speed:
            return velocity
        state = torch.from_numpy(np.concatenate([place, velocity]))
        for _ in range(5):  # towards the velocity that one step keeps
            action = torch.from_numpy(self.drive.inverse(velocity, 0 * velocity))
            velocity = self.drive.rollout(state, action[None, None])[0, 0, len(place) :].numpy()
        return velocity

    def realise(self, places: Array, velocity: Array, start_time: float) -> tuple[Trajectory, Report]:
        """The rows that follow `places`, one for each `dt` and ending at rest, and the verdict on them.

        With a drive, the rows are its rollout of the actions, so the verdict is on what the actions do.
        """
        velocities = np.vstack([self.carried(places[0], velocity), np.diff(places, axis=0) / self.dt])
        accelerations = np.vstack([np.diff(velocities, axis=0) / self.dt, 0 * velocity])
        actions = None
        if self.drive:
            actions = self.drive.inverse(velocities, accelerations)
            first = np.concatenate([places[0], velocity])
            rolled = self.drive.rollout(torch.from_numpy(first), torch.from_numpy(actions[None, :-1]))[0].numpy()
            places, velocities = np.split(np.vstack([first, rolled]), 2, 1)
            velocities[np.abs(velocities) < 1e-12 * self.drive.speed] = 0  # at rest, but for rounding
            accelerations[:-1] = np.diff(velocities, axis=0) / self.dt
            within = np.abs(velocities).max(1, keepdims=True) <= self.drive.speed  # there `inverse` undoes any clipping
            actions = np.where(within, self.drive.inverse(velocities, accelerations), actions)
        rows = torch.from_numpy(self.values(np.hstack([places, velocities, accelerations]), actions))
        times = torch.from_numpy(start_time + np.arange(len(rows)) * self.dt)
        report = self.checker(rows, times, exact=False)
        if report.safe and self.drive and np.abs(velocities[-1]).max() > 1e-3 * self.drive.speed:
            report = Report(False, math.nan, reason="the robot cannot follow the motion to rest", notes=report.notes)
        return Trajectory(rows, self.channels, times), report
