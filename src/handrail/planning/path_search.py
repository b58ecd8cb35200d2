"""The method `path` for a whole plan: the model's sample, or another, or a small correction, or pieces of several."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.checking import Checker, Report
from handrail.constraints import Constraint
from handrail.methods.correction import with_velocities
from handrail.optimize.corrector import Corrector
from handrail.optimize.layout import Layout
from handrail.optimize.motion import MotionProblem
from handrail.optimize.retiming import between
from handrail.optimize.shifts import shifts_at
from handrail.planning.consensus import INSIDE, Consensus, departure, evenly, furthest_from
from handrail.planning.layer import Layer
from handrail.planning.plan import Plan, PlanReport
from handrail.planning.realization import Realization
from handrail.planning.survey import Survey, timed
from handrail.planning.ways import Ways
from handrail.problem import Problem
from handrail.scene import Scene

FIRST_ROUND = 8
"""The samples that are drawn when the first fails. Each later round doubles their number."""
BEFORE_STITCHING = 1 + 2 * FIRST_ROUND
"""After so many, further samples between the same ends seldom find another way."""
CORRECTED = 2
"""The most candidates that are corrected in one round."""
SMALL = 4.0
"""An obstacle is small if its radius is under about this many times the reach."""
WAYS = 6
"""The most ways through the survey that are tried."""
CLOSED = 1.3
"""Where one fails, the places within so many times the reach are closed, and as many more each time that it recurs."""
KNOTS = 96
"""A path's shape is corrected at no more rows than this."""
RUN_UP = 0.2
"""Pieces that are joined gain the model's speed in this many seconds, or as soon as a drive can."""


class More(NamedTuple):
    """A search asks for so many samples, and gets their rows (sample, row, channel)."""

    samples: int
    steered: bool
    further: bool
    """Whether the first sample has been drawn."""


@dataclass
class PathSearch:
    """One search. Rows are (row, channel) in physical units, and a *path* is their places (row, axis).

    Args:
        places: the columns that say where the robot is.
        reach: how far from the model's samples a correction may go.
        ends_at_goal: whether the last row is pinned.
        mapped: whether the scene holds the task's whole map, so that a correction needs no agreement from the model.
        survey: gives the model's survey, if one may be used.
    """

    problem: Problem
    realize: Realization
    places: list[int]
    reach: float
    ends_at_goal: bool
    mapped: bool
    budget: int
    deadline: float
    survey: Callable[[], Survey] | None
    acceleration: float = math.inf
    open: bool = False
    """Whether the model has no walls that anyone knows of, so that it may go further round something small."""
    used: int = 0
    failure: Report | None = None
    """Why the most hopeful try failed."""

    def run(self, previous: Array | None = None) -> Generator[More, Array, Plan]:
        """Effort is spent only while what came before has failed. `previous` rows count as a first sample."""
        if previous is not None and (plan := self._alone(previous, True)):
            return plan
        (first,) = yield from self._draw(1, False)
        self.first, plain = first, [first]
        if plan := self._alone(first, self.mapped or self.budget == 1):
            return plan
        while self._may_go_on and (count := min(max(FIRST_ROUND, self.used - 1), self.budget - self.used)):
            steered = count // 2 * (self.used > 1)
            plain += [*(yield from self._draw(count - steered, False))]
            others = [*(yield from self._draw(steered, True))] if steered else []
            if plan := self._choose(Consensus([own[:, self.places] for own in plain], self.reach), plain + others):
                return plan
            if self.survey is not None and self.used >= BEFORE_STITCHING:
                break
        if self.survey is not None and self._may_go_on and (plan := self._stitched(self.survey(), plain)):
            return plan
        if self.open and self._may_go_on and (plan := self._round_small(plain[0])):
            return plan
        return Plan(None, self._refusal(), candidates=self.used)

    @property
    def _may_go_on(self) -> bool:
        return time.perf_counter() < self.deadline

    def _draw(self, count: int, steered: bool) -> Generator[More, Array, Array]:
        self.used += count
        return (yield More(count, steered, self.used > count))

    @cached_property
    def _shapes(self) -> list[Constraint]:
        """The constraints on the places alone."""
        sources = self.problem.checker.binding.sources
        return [
            own.part.changed(name=own.name)
            for own in sources
            if not own.part.order and set(own.columns) <= {*self.places}
        ]

    @cached_property
    def _axes(self) -> list[str]:
        return [self.problem.space.channels[own] for own in self.places]

    @cached_property
    def _checker(self) -> Checker:
        """For a path's shape."""
        checker, scene = self.problem.checker, self.problem.scene
        whole = len(self._shapes) == len(checker.binding.sources) or checker.binding.linkage
        binding = Checker.of(scene if whole else Scene(self._shapes, scene.body), self._axes, True).binding
        return Checker(binding, binding.rules[binding.rules["order"] == 0])

    def _verdict(self, path: Array, exact: bool = True) -> Report:
        return self._checker(path, self.realize.now + self.realize.dt * np.arange(len(path)), exact)

    def _alone(self, rows: Array, may_correct: bool) -> Plan | None:
        """The plan from one sample, with nothing else known of the model."""
        path = rows[:, self.places]
        if (verdict := self._verdict(path, exact=False)).safe:
            return self._plan(rows, path, "sample")
        self.failure = verdict if self.failure is None else self.failure
        if may_correct and (found := self._corrected(path)) is not None and found[0] <= self.reach:
            return self._plan(rows, found[1], "corrected")
        return None

    def _choose(self, consensus: Consensus, candidates: list[Array], anywhere: bool = False) -> Plan | None:
        """The plan from the candidate that the samples agree with, and that needs the least correction.

        A correction stays within the reach, unless the consensus agrees with it `anywhere`.
        """
        ranked = []
        for rows in sorted(candidates, key=self._arrival) if self.mapped else candidates:
            own = rows[:, self.places]
            if self.mapped or anywhere or consensus.agrees(own):
                path = own if self.mapped else consensus.centered(own)
                near = np.linalg.norm(path - own, axis=1).max() <= consensus.radius and not anywhere
                if near and self._verdict(own, exact=False).safe and (plan := self._plan(rows, own, "candidate")):
                    return plan
                ranked.append((-np.nan_to_num(self._verdict(path).clearance, nan=-np.inf), rows, path))
        found = []
        for depth, rows, path in sorted(ranked, key=lambda entry: entry[0])[:CORRECTED]:
            if (anywhere or depth <= self.reach) and (result := self._corrected(path, anywhere)) is not None:
                if result[0] <= self.reach or (anywhere and self._is_known(consensus, result[1])):
                    found.append((*result, rows))
                if found and result[0] <= self.reach / 2:
                    break
        plans = (self._plan(rows, path, "corrected") for _, path, rows in sorted(found, key=lambda entry: entry[0]))
        return next(filter(None, plans), None)

    def _arrival(self, rows: Array) -> int:
        """The last row that is further than the reach from where `rows` end."""
        away = np.linalg.norm((rows - rows[-1])[:, self.places], axis=1) > self.reach
        return int(np.flatnonzero(away).max(initial=0)) if self.ends_at_goal else 0

    def _is_known(self, consensus: Consensus, path: Array) -> bool:
        return consensus.agrees(path, 1.0) and self._departure(path, consensus.centered(path))[0] <= self.reach

    def _corrected(self, path: Array, far: bool = False) -> tuple[float, Array] | None:
        """The least correction of a path's shape, after how far that strays. Unless it may go `far`, it is near."""
        at = np.linspace(0, len(path) - 1, min(len(path), KNOTS))
        knots, step = between(path, at), self.realize.dt * (len(path) - 1) / max(len(at) - 1, 1)
        problem = MotionProblem(self._checker, Layout(knots[:1], 0, self.realize.now + step, step))
        if problem.attempt(knots[1:]).passed:
            return 0.0, path
        fixed = np.zeros(knots[1:].shape, bool)
        fixed[-1] = self.ends_at_goal
        shifts = shifts_at(self._checker.binding, knots[0], range(len(self.places)))
        widest = math.inf if far else 2 * self.reach
        corrector = Corrector(problem, shifts, 1.5 * self.realize.target, fixed, spread=2.0, widest=widest)
        results = []
        for attempt in corrector.alternatives(knots[1:]):
            shift = np.vstack([0 * knots[:1], attempt.commands - knots[1:]])
            moved = path + np.column_stack([np.interp(np.arange(len(path)), at, own) for own in shift.T])
            results.append((max(self._departure(moved, path)[0], float(np.linalg.norm(shift[-1]))), moved))
            if results[-1][0] <= self.reach / 2:
                break
        return min(results, key=lambda result: result[0], default=None)

    def _departure(self, path: Array, sample: Array) -> tuple[float, int]:
        return furthest_from(path, sample, self.reach / 16) if self.mapped else departure(path, sample, self.reach)

    def _round_small(self, rows: Array) -> Plan | None:
        """A sample that is corrected by more than the reach, if all that it meets is small in every direction."""
        path, layer = rows[:, self.places], Layer(self._still, self.problem.scene, self._axes)
        points, axes = evenly(path, self.reach / 4), np.eye(len(self.places))
        met = points[layer.margin(points) < 0] if layer else points[:0]
        offsets = SMALL * self.reach * np.linspace(-2, 2, 9)[:, None, None] * axes  # four apart are a diameter apart
        if len(met):
            blocked = (layer.margin((met[:, None, None] + offsets).reshape(-1, len(axes))) < 0).reshape(len(met), 9, -1)
            if (blocked[:, :-4] & blocked[:, 4:]).any():
                return None
        found = self._corrected(path, far=True)
        if found is None or furthest_from(found[1], path, self.reach / 16)[0] > SMALL * self.reach:
            return None
        return self._plan(rows, found[1], "corrected") if found[0] <= INSIDE * SMALL * self.reach else None

    @cached_property
    def _still(self) -> list[Constraint]:
        return [part for part in self._shapes if not part.timed]

    def _stitched(self, survey: Survey, samples: list[Array]) -> Plan | None:
        """A wider correction where the model is known to go, or else a way through pieces of many samples."""
        if not self.mapped and (plan := self._choose(survey.consensus, samples[:FIRST_ROUND], anywhere=True)):
            return plan
        first, speed = self.first, survey.speed
        start, goal, acceleration = (
            first[0, self.places],
            first[-1, self.places],
            min(speed / RUN_UP, self.acceleration),
        )
        own = Consensus([rows[:, self.places] for rows in samples], self.reach)
        for way in self._ways(Ways([survey.consensus, own], self.reach), start, goal):
            path = timed(way, self.realize.dt, speed, acceleration, float(np.linalg.norm(self.realize.velocity)))
            rows = between(first, np.linspace(0, len(first) - 1, len(path)))
            if plan := self._plan(rows, path, "stitched"):
                return plan
        return None

    def _ways(self, ways: Ways, start: Array, goal: Array) -> Iterator[Array]:
        """Ways that are clear and within the reach. Where one needs more, that place is closed for the next."""
        places, layer = ways.places, Layer(self._still, self.problem.scene, self._axes)
        depths = -layer.margin(places) if layer else np.zeros(len(places))
        closed = places[:0]
        for _ in range(WAYS):
            if not self._may_go_on or (way := ways.cheapest(start, goal, depths)) is None:
                return
            found = self._corrected(way)
            if found is not None and found[0] <= self.reach:
                yield found[1]
            if not layer or (margins := layer.margin(way)).min() >= 0:
                return
            worst = margins.argmin()
            if found is not None:
                strayed = self._departure(found[1], way)[1]
                worst = min(np.flatnonzero(margins < 0), key=lambda row: abs(row - strayed))
            again = (np.linalg.norm(closed - way[worst], axis=1) < CLOSED * self.reach).sum()
            near = np.linalg.norm(places - way[worst], axis=1) < CLOSED * self.reach * (1 + again)
            depths, closed = np.where(near, np.inf, depths), np.vstack([closed, way[worst]])

    def _plan(self, rows: Array, path: Array, source: str) -> Plan | None:
        """The checked plan that follows `path`, with the other channels of `rows`."""
        moved = rows.copy()
        moved[:, self.places] = path
        moved = with_velocities(moved, rows, self.problem.space.channels, self.realize.dt, source == "stitched")
        trajectory, report = self.realize(moved)
        if trajectory is None or not report.safe:
            self.failure = report
            return None
        result, offered = trajectory.rows.numpy()[:, self.places], getattr(self, "first", rows)[:, self.places]
        deviation = 0.0 if np.array_equal(result, offered) else furthest_from(result, offered, self.reach / 64)[0]
        return Plan(trajectory, PlanReport(**vars(report), source=source, deviation=deviation), candidates=self.used)

    def _refusal(self) -> Report:
        failure = self.failure
        assert failure is not None
        effort = f"in {self.used} candidate{'s' * (self.used != 1)}" if self._may_go_on else "before the deadline"
        reason = f"no safe plan found {effort}, within {self.reach:.3g} of where the model goes: {failure.reason}"
        return replace(failure, safe=False, reason=reason, notes=self.problem.checker.notes)
