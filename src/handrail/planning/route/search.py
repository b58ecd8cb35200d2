"""Stitch the model's samples into a route, make it quick, and check it."""

import math
import time
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from handrail.arrays import Array
from handrail.checking import Report
from handrail.planning.plan import Plan
from handrail.planning.route.curve import Curve
from handrail.planning.route.problem import RouteProblem
from handrail.planning.route.roadmap import REACH, Roadmap, Way
from handrail.planning.route.time_optimal import TimeOptimalSolver
from handrail.planning.route.timetable import timetable

ATTEMPTS = ((3, 2), (6, 2))
"""For each try at one route: the collocation points in a span, and how many times the curve is improved and checked."""
ROUTES = 4
"""The most routes that are tried and given up."""


class RouteSearch:
    """One search from a state to a goal.

    Args:
        limits: the least and greatest position that the model knows.
        now: the time at the start.
        until: among moving constraints, the time up to which the robot must be safe at the goal.
    """

    def __init__(
        self, problem: RouteProblem, start: Array, velocity: Array, goal: Array, limits: Array, now: float, until: float
    ) -> None:
        self.problem, self.start, self.velocity, self.goal = problem, start, velocity, goal
        self.limits = np.vstack([limits, start, goal])
        self.now, self.until = now, until
        self.failure: Report | None = None

    def run(
        self, random: np.random.Generator, budget: int, deadline: float, known: Array | None
    ) -> Generator[Array, Array, Plan]:
        """Ask for samples only while no route passes. `known` are places of an earlier plan, which count as one.

        It asks with pairs of places (path, 2, axis), and is sent the model's paths (path, row, axis) between them.
        """
        problem, ends = self.problem, np.stack([self.start, self.goal])
        paths, used = ((yield ends[None]), 1) if known is None else (known[None], 0)
        problem.learn_limits(paths, self.now)
        if known is not None and (
            plan := self.follow(np.vstack([self.start, known, self.goal]), len(known) * problem.dt)
        ):
            return plan
        roadmap, routes = Roadmap(problem, self.limits.min(0), self.limits.max(0)), 0
        roadmap.add(np.vstack([paths.reshape(-1, paths.shape[-1]), ends]))
        while True:
            way = roadmap.search(self.start, self.goal)
            free = way.places is not None and way.obstacle is None
            if way.places is not None and free:
                if plan := self._travel(roadmap, way.places):
                    return replace(plan, candidates=used)
                routes += 1
            late = time.perf_counter() > deadline
            if late or routes >= ROUTES or (not free and (used >= budget or not len(way.frontier))):
                return Plan(None, self._refusal(way, used, late), candidates=used)
            if free and self._block(roadmap):
                continue
            if count := min(max(3, used), 8, budget - used):
                roadmap.add((yield self._pairs(roadmap, way.frontier, count, random)))
                used += count

    def _travel(self, roadmap: Roadmap, way: Array) -> Plan | None:
        """A checked motion along a free way or, among moving constraints, wherever the roadmap lets it pass them."""
        problem = self.problem
        reached = np.concatenate([[0], np.linalg.norm(np.diff(way, axis=0), axis=1).cumsum()])
        pace = min(0.85 * problem.speed, math.sqrt(10 * problem.cell * problem.acceleration))
        if problem.moving:
            tick = roadmap.cell / (0.7 * pace)
            places = timetable(roadmap, self.start, self.goal, self.now, self.until, tick)
            if places is None:
                self.failure = Report(
                    False, math.nan, problem.moving.names[0], reason="the moving constraints leave no way"
                )
                return None
            return self.follow(places, len(places) * tick)
        ramp = pace / problem.acceleration
        duration = reached[-1] / pace + ramp
        clock = np.linspace(0, duration, len(way) + 8)
        rising = np.maximum(clock / ramp, np.linalg.norm(self.velocity) / pace)
        covered = np.minimum(1, np.minimum(rising, (duration - clock) / ramp)).cumsum()
        covered = (covered - covered[0]) / max(covered[-1] - covered[0], 1e-9) * reached[-1]
        return self.follow(np.column_stack([np.interp(covered, reached, axis) for axis in way.T]), duration)

    def follow(self, guess: Array, duration: float) -> Plan | None:
        """The quickest checked motion near a timed guess, if one is found."""
        problem = self.problem
        rounds = (
            12 if problem.kinetic or problem.moving else 6 if problem.mapped else 3
        )  # a curve in a corridor has little to do
        for collocation_points, tries in ATTEMPTS:
            curve = Curve(
                problem, guess, duration, problem.carried(self.start, self.velocity), self.now, collocation_points
            )
            solver = TimeOptimalSolver(curve, self._earliest())
            for _ in range(tries):
                solver.improve(rounds)
                for slowed in (
                    (1.0, 1.05, 1.15, 1.3, 1.6, 2.0) if problem.kinetic and not self.velocity.any() else (1.0,)
                ):
                    if not np.isfinite(curve.points).all():
                        return None
                    if plan := self._checked(curve.places(slowed)):
                        return plan
        return None

    def _checked(self, places: Array) -> Plan | None:
        """The plan that follows `places`, if it is safe, the robot can do it, and its tracker has room."""
        problem = self.problem
        places = problem.waited(places, self.until - self.now)
        trajectory, report = problem.realise(places, self.velocity, self.now)
        rolled = trajectory.rows.numpy()[:, [problem.channels.index(axis) for axis in problem.axes]]
        if report.safe and np.abs(rolled - places).max() > 0.05 * problem.cell:
            report = Report(False, math.nan, reason="the robot cannot follow the motion")
        elif report.safe and problem.drive and problem.still and report.clearance < problem.drive.error:
            closest = problem.still.problem.checker(rolled)
            if closest.clearance < min(problem.drive.error, problem.still.margin(rolled[[0, -1]]).min() / 2):
                report = replace(closest, safe=False, reason=f"{closest.constraint} leaves the tracker no room")
        if report.safe:
            return Plan(trajectory, report)
        self.failure = report
        return None

    def _earliest(self) -> float:
        """How long after the start a moving constraint last covers the goal."""
        if not self.problem.moving:
            return 0.0
        clock = np.arange(self.now, self.until + self.problem.dt, self.problem.dt)
        covered = clock[self.problem.moving.margin(np.tile(self.goal, (len(clock), 1)), clock) < 0]
        return float(covered[-1] - self.now) if len(covered) else 0.0

    def _block(self, roadmap: Roadmap) -> bool:
        """Close the place where the last motion failed, if a still constraint was the cause."""
        failure = self.failure
        if (
            failure is None
            or failure.constraint not in self.problem.still.names
            or len(failure.point) < len(self.start)
        ):
            return False
        roadmap.block(np.array([failure.point[axis] for axis in self.problem.axes]))
        return True

    def _pairs(self, roadmap: Roadmap, frontier: Array, count: int, random: np.random.Generator) -> Array:
        """Where to sample next: from the edge of what is known, towards the ends and towards new places.

        Without a map, a random place may lie in a wall, so both ends are places that the model has been to.
        """
        ends = np.stack([self.start, self.goal])
        visited = roadmap.places[(roadmap.away[roadmap.cells] == 0) & (roadmap.margin > 0)]
        sources = targets = np.vstack([visited, ends])
        if self.problem.mapped:
            places = random.uniform(self.limits.min(0), self.limits.max(0), (64 * count, len(self.start)))
            room = self.problem.still.margin(places)
            new = places[(room > roadmap.cell) & (roadmap.away[roadmap.locate(places)] > REACH / 2)]
            sources, targets = frontier if len(frontier) else sources, new if len(new) else targets
        sources, offered = random.choice(sources, count), random.choice(targets, (count, 3))
        targets = offered[np.arange(count), np.linalg.norm(offered - sources[:, None], axis=2).argmin(1)]
        targets[::4] = ends[np.linalg.norm(sources[::4, None] - ends, axis=2).argmax(1)]
        return np.stack([sources, targets], 1)

    def _refusal(self, way: Way, used: int, late: bool) -> Report:
        effort = "before the deadline" if late else f"in {used} candidate{'s' * (used != 1)}"
        notes = self.problem.checker.notes
        if self.failure is not None:
            return replace(self.failure, reason=f"no safe motion found {effort}: {self.failure.reason}", notes=notes)
        cause = (
            f"{way.obstacle} is in the way" if way.obstacle else "the model's paths do not join the start to the goal"
        )
        return Report(False, math.nan, way.obstacle, reason=f"no route found {effort}: {cause}", notes=notes)
