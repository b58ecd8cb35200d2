"""Sets up the searches of `path` and `route` for a scene, and turns what they ask for into draws."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from handrail.arrays import Array, to_numpy
from handrail.checking import Report
from handrail.drive import Drive
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.filter.roles import Roles
from handrail.methods.base import Method
from handrail.models.model import Model
from handrail.planning.batch import Searching
from handrail.planning.boundary import BoundaryConditions, at_rest
from handrail.planning.consensus import furthest_from
from handrail.planning.maps import holds_the_map
from handrail.planning.path_search import BEFORE_STITCHING, More, PathSearch
from handrail.planning.plan import Plan, PlanReport
from handrail.planning.point_motion import PointMotion
from handrail.planning.realization import Driven, Predicted, Realization
from handrail.planning.route.problem import RouteProblem
from handrail.planning.route.search import RouteSearch
from handrail.planning.sampler import Draw, Sampler
from handrail.planning.shooting import Shooting
from handrail.planning.survey import Survey
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space
from handrail.trajectory import Trajectory

PATH_STEPS, FURTHER_STEPS, ROUTE_STEPS = 16, 8, 2
"""The denoising steps for the first sample, for further ones and a survey's, which vouch for each other, and for a
hint."""
REACH, TARGET = 0.04, 0.0016
"""How far from the samples a plan may go, and the clearance that it aims at, as shares of the model's range."""
FOLLOWING = 0.4
"""A drive's limits may take it this share of the reach from a path."""
STITCHED_EFFORT = 0.95
"""The share of a drive's acceleration with which joined pieces are timed."""
BY_ROUTE = "The model's samples gave no plan, so the classical planner route was asked."


class Request(NamedTuple):
    """The arguments of `Planner.plan`."""

    seed: int
    start: Any = None
    now: float = 0.0
    until: float | None = None
    previous: Trajectory | None = None


@dataclass
class Searches:
    """The settings of one call of a planner, whose `surveys` last from call to call."""

    model: Model
    method: Method
    steps: int | None
    sampler: str | None
    budget: int
    deadline: float
    surveys: dict[tuple[Any, ...], Survey]

    @staticmethod
    def usual_steps(model: Model, method: Method) -> int:
        """The denoising steps that a method takes unless it is told."""
        return min(model.config.steps, {"path": PATH_STEPS, "route": ROUTE_STEPS}.get(method.search, math.inf))  # type: ignore[return-value]

    def search(self, scene: Scene, dynamics: Dynamics | None, request: Request) -> Searching:
        """The method's search in one scene."""
        config, drive = self.model.config, dynamics if isinstance(dynamics, Drive) else None
        ends = BoundaryConditions(self.model, scene.start if request.start is None else request.start, scene.goal)
        space = Space(
            config.channels, self.model.normalizer, pinned=self.model.pinned, dt=config.dt, start_time=request.now
        )
        problem, task = Problem(scene, space), scene.setting
        if (refusal := ends.hopeless(problem.checker, request.now)) is not None:
            return Plan(None, refusal)
        until = request.now + (task.duration if task else 0.0) if request.until is None else request.until
        request = request._replace(until=until)
        mapped = holds_the_map(scene, config.task, ends.limits[:, ends.columns])
        routes = scene.goal is not None and drive is dynamics and RouteProblem.fits(config.channels, ends.axes, drive)
        if self.method.search == "route":
            if not routes:
                raise InputError("route needs a goal in 2 or 3 dimensions, and channels that follow from the position")
            if mapped is False:
                reason = "route is not told the walls that the model has learned: put them in the scene, or use path"
                return Plan(None, Report(False, math.nan, reason=reason))
            return (yield from self._route(scene, drive, ends, request, self.steps, self.budget))
        plan = yield from self._path(problem, dynamics, ends, request, mapped, bool(mapped and routes))
        if plan.safe or not (mapped and routes) or plan.candidates >= self.budget:
            return plan
        found = yield from self._route(scene, drive, ends, request, None, self.budget - plan.candidates)
        report = replace(found.report, notes=(*found.report.notes, BY_ROUTE))
        return replace(found, report=report, candidates=plan.candidates + found.candidates)

    def _route(
        self,
        scene: Scene,
        drive: Drive | None,
        ends: BoundaryConditions,
        request: Request,
        steps: int | None,
        budget: int,
    ) -> Searching:
        config, previous, first = self.model.config, request.previous, list[Array]()
        problem = RouteProblem(scene, config.channels, ends.axes, config.dt, drive)
        search = RouteSearch(problem, *ends.route(), request.now, request.until or 0.0)
        earlier = None if previous is None else to_numpy(previous.select(*ends.axes))

        def paths(rows: Array) -> Array:
            first.extend(rows[: not first, :, ends.columns])
            return rows[..., ends.columns]

        plan = yield from _asking(
            search.run(np.random.default_rng(request.seed), budget, self.deadline, earlier),
            lambda pairs: Draw(at_rest(self.model, pairs), min(steps or ROUTE_STEPS, config.steps)),
            paths,
        )
        if plan.trajectory is None:
            return plan
        places = to_numpy(plan.trajectory.select(*ends.axes))
        deviation = furthest_from(places, first[0], problem.cell / 4)[0] if first else 0.0
        return replace(plan, report=PlanReport(**vars(plan.report), source="route", deviation=deviation))

    def _path(
        self,
        problem: Problem,
        dynamics: Dynamics | None,
        ends: BoundaryConditions,
        request: Request,
        mapped: bool | None,
        may_route: bool,
    ) -> Searching:
        config, scene, ranges = self.model.config, problem.scene, np.ptp(ends.limits, axis=0)
        roles = Roles(scene, config.channels)
        places = [own for own in ends.columns if own in roles.places] or roles.places or [*range(len(ranges))]
        size, has_goal = float(ranges[places].max()) or 1.0, scene.goal is not None
        reach, target = getattr(self.method, "reach", None) or REACH * size, getattr(self.method, "room", None)
        realize = self._realization(problem, dynamics, ends, places, target or TARGET * size, reach, request)
        budget = min(self.budget, BEFORE_STITCHING) if may_route else self.budget
        search = PathSearch(problem, realize, places, reach, has_goal, bool(mapped), budget, self.deadline, None)
        search.open = mapped is None and getattr(self.method, "reach", None) is None
        key = self.model, self.steps, self.sampler, reach
        hurried = self.deadline < math.inf and key not in self.surveys
        hurried |= may_route and (request.previous is not None or bool(problem.binding.moving))
        if has_goal and places == ends.columns and not hurried:
            search.survey = lambda: self._survey(key, ends.limits[:, places], reach)
        if isinstance(realize, Driven):
            search.acceleration = STITCHED_EFFORT * realize.drive.acceleration
        steps, known, pinned = self.steps or self.usual_steps(self.model, self.method), ends.known(), self.model.pinned

        def draw(more: More) -> Draw:
            steer = (lambda step: self.method.step(replace(step, exploring=True), problem)) if more.steered else None
            return Draw(
                known.expand(more.samples, *pinned.shape), self._further_steps if more.further else steps, steer
            )

        previous = None
        if request.previous is not None and isinstance(realize, Driven):
            path = np.vstack([to_numpy(request.previous.select(*ends.axes)), ends.route()[2]])
            previous = realize.motion.values(np.pad(path, ((0, 0), (0, 2 * len(places)))))
            previous = previous[[*range(0, len(path) - 1, max(round(config.dt / realize.motion.dt), 1)), -1]]
        return _asking(search.run(previous), draw, lambda rows: ends.restore(torch.from_numpy(rows)).numpy())

    def _realization(
        self,
        problem: Problem,
        dynamics: Dynamics | None,
        ends: BoundaryConditions,
        places: list[int],
        target: float,
        reach: float,
        request: Request,
    ) -> Realization:
        config, scene, pinned = self.model.config, problem.scene, to_numpy(self.model.pinned, bool)
        if dynamics is None:
            return Predicted(problem, target, pinned, bool(pinned.any()) and not pinned.any(0).all())
        if (
            isinstance(dynamics, Drive)
            and scene.goal is not None
            and PointMotion.fits(config.channels, ends.axes, dynamics)
        ):
            motion = PointMotion(scene, config.channels, ends.axes, config.dt, dynamics)
            return Driven(problem, target, motion, ends.route()[1], FOLLOWING * reach, request.until or 0.0)
        return Shooting(problem, target, dynamics, places, np.ptp(ends.limits, axis=0), pinned[-1])

    @property
    def _further_steps(self) -> int:
        return min(self.steps or FURTHER_STEPS, self.model.config.steps)

    def _survey(self, key: tuple[Any, ...], limits: Array, reach: float) -> Survey:
        if key not in self.surveys:
            sampler, steps = Sampler(self.model, 0, self.sampler, None), self._further_steps
            self.surveys[key] = Survey(lambda pairs: sampler.paths(pairs, steps), limits, reach, self.model.config.dt)
        return self.surveys[key]


def _asking(
    search: Generator[Any, Array, Plan], draw: Callable[[Any], Draw], answer: Callable[[Array], Array]
) -> Searching:
    """A search whose questions become draws, and which is sent its `answer` to their rows."""
    try:
        question = next(search)
        while True:
            question = search.send(answer((yield draw(question))))
    except StopIteration as end:
        return end.value
