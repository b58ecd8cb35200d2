"""A goal-reaching problem, restated for a point that moves along a curve."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from handrail.arrays import Array
from handrail.channels import TIME
from handrail.constraints import Constraint, Grid
from handrail.drive import Drive
from handrail.planning.layer import Layer
from handrail.planning.point_motion import PointMotion
from handrail.scene import Scene


class RouteProblem(PointMotion):
    """Everything that the search for a route needs of a scene and a robot.

    A point's *jet* is its position, velocity and acceleration, side by side. Each of the model's channels is an
    affine function of the jet, so the channels of a plan cannot disagree with each other.

    The constraints fall in three layers: `still` ones and `moving` ones on the position alone, and `kinetic` ones,
    which also read velocities, accelerations or actions.
    """

    def __init__(
        self, scene: Scene, channels: Sequence[str], axes: Sequence[str], dt: float, drive: Drive | None
    ) -> None:
        super().__init__(scene, channels, axes, dt, drive)
        sources = self.checker.binding.sources
        self.mapped = any(isinstance(own.part, Grid) and not own.part.timed for own in sources)
        """Whether the scene has a map. Without one, only the model knows where the walls are."""
        derived = [f"{channel}{mark}" for mark in ("'", "''") for channel in channels]
        still, moving, kinetic = (list[Constraint]() for _ in range(3))
        for source in sources:
            part = source.part.changed(name=source.name)
            if part.order > 2:  # the curve's acceleration steps, so only the checker knows of a limit on jerk
                continue
            if part.order:
                part = part.changed(on=tuple(channel + "'" * part.order for channel in part.on or axes), order=0)
            (kinetic if not set(part.on or ()) <= {*axes, TIME} else moving if part.timed else still).append(part)
        self.still, self.moving = Layer(still, scene, axes), Layer(moving, scene, axes)
        self.kinetic = Layer(kinetic, scene, [*channels, *derived])
        self.speed, self.acceleration = (drive.speed, drive.acceleration) if drive else (math.nan, math.nan)
        self.cell = math.nan

    @staticmethod
    def fits(channels: Sequence[str], axes: Sequence[str], drive: Drive | None) -> bool:
        """Whether every channel follows from a curve in two or three dimensions."""
        return len(axes) in (2, 3) and PointMotion.fits(channels, axes, drive)

    def learn_limits(self, paths: Array, now: float) -> None:
        """Settle `speed`, `acceleration` and `cell`, given some of the model's paths (path, row, axis).

        The limits along each axis are the drive's or else the model's own, and no more than the scene allows anywhere
        on the paths. A cell, the length that the search resolves, is about a tenth of a sprint to full speed and back.
        """
        if math.isnan(self.speed):
            self.speed = max(float(np.quantile(np.abs(np.diff(paths, axis=1)).max(-1), 0.9)) / self.dt, 1e-9)
            self.acceleration = self.speed / (self.dt * max(2, paths.shape[1] // 16))
        self.cell = self.speed**2 / self.acceleration / 11
        if self.kinetic:
            places, count = paths[0, :: paths.shape[1] // 8 + 1], len(self.axes)
            shares, directions = 0.9 ** np.arange(60.0), np.vstack([np.eye(count), -np.eye(count)])
            jets = np.zeros((2, len(shares), len(directions), len(places), 3 * count))
            jets[..., :count] = places
            for order, limit in ((1, self.speed), (2, self.acceleration)):
                jets[order - 1, ..., order * count : (order + 1) * count] = (
                    limit * shares[:, None, None] * directions
                )[:, :, None]
            flat = jets.reshape(-1, 3 * count)
            allowed = self.kinetic.margin(self.states(flat), np.full(len(flat), now)) >= 0
            first = np.maximum(allowed.reshape(2, len(shares), -1).any(2).argmax(1) - 1, 0)
            self.speed, self.acceleration = self.speed * shares[first[0]], self.acceleration * shares[first[1]]

    @cached_property
    def gain(self) -> Array:
        """How the channels, and then their first and second derivatives, change with the jet."""
        count = len(self.axes)
        own = (self.values(np.eye(3 * count)) - self.values(np.zeros(3 * count))).T
        return np.vstack([np.pad(own, ((0, 0), (order * count, 0)))[:, : 3 * count] for order in range(3)])

    def states(self, jets: Array) -> Array:
        """What the kinetic layer reads at `jets` (point, 3 * axes)."""
        return jets @ self.gain.T + np.pad(self.values(0 * jets[0]), (0, 2 * len(self.channels)))
