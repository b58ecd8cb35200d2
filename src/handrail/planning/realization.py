"""From the rows that a plan should follow to a checked plan, by what is known of the robot's dynamics."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from handrail.arrays import Array
from handrail.checking import Checker, Report
from handrail.constraints import Acceleration, Speed
from handrail.filter.roles import Roles
from handrail.geometry.tables import RATCHET
from handrail.methods.correction import corrected
from handrail.optimize.corrector import Corrector
from handrail.optimize.layout import NO_STENCIL, Layout
from handrail.optimize.motion import MotionProblem
from handrail.optimize.retiming import between
from handrail.optimize.shifts import shifts_at
from handrail.planning.consensus import furthest_from
from handrail.planning.point_motion import PointMotion
from handrail.problem import Problem
from handrail.robots.body import Disc
from handrail.trajectory import Trajectory

Result = tuple[Trajectory | None, Report]
PREDICTED = "It covers only the model's prediction: no dynamics tie these states to the actions."
STRETCHES = (1.0, 1.15, 1.4, 1.9, 2.8, 4.5)
"""The multiples of its duration that are tried, for a motion that the robot cannot make in time."""
EFFORT = 0.98
"""The share of a drive's limits that a plan may use."""


class Realization(ABC):
    """Rows are (row, channel), in physical units, and the model's time step apart.

    Args:
        problem: the scene, and the model's channels with its time step.
        target: the clearance that a correction aims at.
    """

    def __init__(self, problem: Problem, target: float) -> None:
        self.problem, self.target, self.now = problem, target, problem.space.start_time
        self.channels, self.dt = tuple(problem.space.channels), problem.space.dt or 1.0
        self.velocity = np.zeros(0)
        """At the start, where it is known."""

    @abstractmethod
    def __call__(self, rows: Array) -> Result:
        """The plan nearest to `rows`, whose places are clear or nearly, and the verdict on it."""


class Predicted(Realization):
    """With no dynamics, a plan is the rows themselves, corrected for whatever else they violate."""

    def __init__(self, problem: Problem, target: float, pinned: Array, acts: bool) -> None:
        super().__init__(problem, target)
        self.pinned, self.notes = pinned, (PREDICTED,) * acts

    def __call__(self, rows: Array) -> Result:
        times = self.now + self.dt * np.arange(len(rows))
        if not (report := self.problem.checker(rows, times, exact=False)).safe:
            fixed = np.zeros(rows.shape, bool)
            fixed[[0, -1]] = self.pinned[[0, -1]]
            fixed = self.pinned if len(rows) == len(self.pinned) else fixed
            if (found := corrected(self.problem, rows[:0], rows, fixed, self.target)) is not None:
                rows, report = found, self.problem.checker(found, times, exact=False)
        plan = Trajectory(torch.from_numpy(rows), self.channels, torch.from_numpy(times))
        return plan, replace(report, notes=report.notes + self.notes)


class Driven(Realization):
    """A drive follows a quadratic B-spline, whose control points are corrected within its limits.

    Args:
        tolerance: how far its limits may take it from the rows. If they take it further, it is given more time.
        until: among moving constraints, the time up to which it must be safe at its goal.
    """

    def __init__(
        self, problem: Problem, target: float, motion: PointMotion, velocity: Array, tolerance: float, until: float
    ) -> None:
        super().__init__(problem, target)
        assert motion.drive is not None
        self.motion, self.drive, self.velocity, self.tolerance, self.until = (
            motion,
            motion.drive,
            velocity,
            tolerance,
            until,
        )
        self.columns = [self.channels.index(axis) for axis in motion.axes]
        self.span = max(1, int(math.sqrt(4 * target / self.drive.acceleration) / motion.dt))
        """The drive's steps from one control point to the next: the spline is within half the target of their lines."""

    def __call__(self, rows: Array) -> Result:
        places, failure = rows[:, self.columns], Report(False, math.nan, reason="the robot cannot follow the motion")
        checker = self._checker(places[[0, -1]])
        for stretch in STRETCHES:
            if (points := self._control_points(checker, places, stretch, stretch == STRETCHES[-1])) is not None:
                dense = self.motion.waited(self._spline(points), self.until - self.now)
                trajectory, report = self.motion.realise(dense, self.velocity, self.now)
                if report.safe:
                    return trajectory, report
                failure = report
        return None, failure

    def _checker(self, ends: Array) -> Checker:
        """For control points: with the drive's limits, and with room for the spline and for the drive's tracker."""
        scene, axes, drive = self.problem.scene, self.motion.axes, self.drive
        rows = self.motion.values(np.pad(ends, ((0, 0), (0, 2 * len(axes)))))
        spare = min(self.motion.checker(row[None], np.array([self.now])).clearance for row in rows)
        body = scene.body
        body = (
            Disc(body.radius + min(drive.error + self.target / 2, max(spare, 0) / 2))
            if isinstance(body, Disc)
            else body
        )
        limits = [
            Speed(
                max(EFFORT * drive.speed, float(np.abs(self.velocity).max())),
                each=True,
                on=axes,
                name="the drive's speed",
            ),
            Acceleration(EFFORT * drive.acceleration, each=True, on=axes, name="the drive's acceleration"),
        ]
        return Checker.of(replace(scene, constraints=[*scene.constraints, *limits], robot=body), self.channels, True)

    @cached_property
    def _roles(self) -> Roles:
        return Roles(self.problem.scene, self.channels, self.drive)

    def _control_points(self, checker: Checker, places: Array, stretch: float, last_try: bool) -> Array | None:
        tau, duration = self.span * self.motion.dt, (len(places) - 1) * self.dt * stretch
        count = max(math.ceil(duration / tau), 4)
        per_span = (len(places) - 1) / count
        smooth = gaussian_filter1d(places, per_span / 2, axis=0, mode="nearest")
        points = between(smooth, ((np.arange(count + 2) - 0.5) * per_span).clip(0, len(places) - 1))
        if self.motion.timed:
            points = np.pad(points, ((0, max(math.ceil((self.until - self.now) / tau) - count, 0)), (0, 0)), "edge")
        carried = self.motion.carried(places[0], self.velocity)
        points[:2], points[-2:] = places[0] + np.array([[-0.5], [0.5]]) * tau * carried, places[-1]
        rows = self.motion.values(np.hstack([points, np.tile(carried, (len(points), 1)), 0 * points]))
        stencil = self._roles.stencil(tau) if self._roles.reads_derived else NO_STENCIL
        problem = MotionProblem(checker, Layout(rows[:2], 0, self.now + 1.5 * tau, tau, stencil), None, RATCHET)
        if not last_try and self._hurried(problem, rows[2:]):
            return None
        fixed = np.zeros(rows[2:].shape, bool)
        fixed[-2:] = True
        shifts = shifts_at(checker.binding, rows[0], self.columns)
        if problem.attempt(rows[2:]).passed:
            commands = rows[2:]
        elif attempt := Corrector(problem, shifts, self.target / 2, fixed, spread=1.0)(rows[2:]):
            commands = attempt.commands
        else:
            return None
        points[2:] = commands[:, self.columns]
        return (
            points
            if self.motion.timed or furthest_from(points, places, self.tolerance / 4)[0] <= self.tolerance
            else None
        )

    @staticmethod
    def _hurried(problem: MotionProblem, rows: Array) -> bool:
        """Whether the limits on rates are exceeded for so much of the way that no small change will meet them."""
        return bool(np.quantile(problem.utilization(rows)[1:3], 0.8, axis=1).max() > 1.2)

    def _spline(self, points: Array) -> Array:
        """The places at each of the drive's steps, up to and including one at rest."""
        share = np.arange(self.span)[:, None] / self.span
        first, middle, last = (points[start : len(points) - 2 + start, None] for start in range(3))
        dense = first * (1 - share) ** 2 / 2 + middle * (0.5 + share - share**2) + last * share**2 / 2
        return np.vstack([dense.reshape(-1, points.shape[1]), points[-2:]])
