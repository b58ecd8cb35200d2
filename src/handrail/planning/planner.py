"""The planner: a model, a method and a budget."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.arrays import to_numpy
from handrail.drive import Drive
from handrail.errors import InputError
from handrail.methods import get_method
from handrail.methods.base import Method
from handrail.methods.path import Path as PathMethod
from handrail.models.model import Model
from handrail.planning.batch import Searching, in_blocks, interleaved
from handrail.planning.course import Course
from handrail.planning.drawing import Drawing
from handrail.planning.ends import Ends, position_channels
from handrail.planning.plan import Plan
from handrail.planning.route import RouteSearch
from handrail.registry import get_task
from handrail.scene import Scene
from handrail.trajectory import Trajectory

ROUTE_STEPS = 2
BEND_STEPS = 8
"""The denoising steps that `path` takes for a route, and for a plan that keeps its shape."""


class Request(NamedTuple):
    """The arguments of `Planner.plan`."""

    seed: int
    start: Any = None
    now: float = 0.0
    until: float | None = None
    previous: Trajectory | None = None


class Planner:
    """Plans in a scene and checks the plan. With `path`, the default, what is not safe is refused.

    Args:
        model: a `Model`, a bundled name, a folder or a Hugging Face id. By default, the model of the scene's task.
        method: a name or a `Method`. Any method but `path` gives one sample, which may be marked unsafe.
        steps: denoising steps. `path` takes a few, and other methods take all of the model's.
        sampler: `ddpm` or `ddim`, for a diffusion model.
        budget: the most samples that `path` draws before it refuses. It makes a seed repeat.
        deadline: seconds after which `path` starts nothing new.
        drive: the robot's dynamics and limits. By default, the task's.
    """

    def __init__(
        self,
        model: Model | str | Path | None = None,
        method: str | Method = "path",
        steps: int | None = None,
        sampler: str | None = None,
        budget: int = 56,
        deadline: float | None = None,
        drive: Drive | None = None,
    ) -> None:
        self.model = model if model is None or isinstance(model, Model) else Model.load(model)
        self.method, self.steps, self.sampler, self.drive = get_method(method), steps, sampler, drive
        self.budget = validate.integer("budget", budget, 1, 1_000_000)
        self.deadline = math.inf if deadline is None else validate.number("deadline", deadline, 0)
        self.watch: Callable[[Tensor], None] | None = None
        """Called with the samples, in physical units, after each denoising step."""
        self._bundled: dict[str, Model] = {}

    def model_for(self, scene: Scene) -> Model:
        """The model that plans in `scene`."""
        if self.model is not None:
            return self.model
        task = scene.setting
        if task is None or task.model is None:
            raise InputError(
                f"{'the scene has no task' if task is None else task.name + ' has no bundled model'}: give a model"
            )
        if task.model not in self._bundled:
            self._bundled[task.model] = Model.load(task.model)
        return self._bundled[task.model]

    def drive_for(self, scene: Scene) -> Drive | None:
        """The robot's dynamics: those given, or those of the scene's task, or those of the model's."""
        trained_on = self.model_for(scene).config.task
        task = scene.setting or (get_task(trained_on) if trained_on else None)
        return self.drive or (task.dynamics if task and isinstance(task.dynamics, Drive) else None)

    def plan(
        self,
        scene: Scene | str | Path,
        seed: int = 0,
        start: Any = None,
        now: float = 0.0,
        until: float | None = None,
        previous: Trajectory | None = None,
        deadline: float = math.inf,
    ) -> Plan:
        """A checked plan from the start to the goal. The same arguments give the same plan.

        Args:
            start: a position, or a position and a velocity, in place of the scene's start.
            now: the time at the start, on the clock of moving constraints.
            until: among moving constraints, the time up to which the plan holds the goal. By default, the end of
                the task's episode.
            previous: the rest of an earlier plan, for `path` to start from before it draws any sample.
            deadline: seconds for this call, if fewer than the planner's own.
        """
        request = Request(validate.integer("seed", seed), start, now, until, previous)
        return self._together([Scene.of(scene)], request, deadline)[0]

    def plan_all(self, scenes: Sequence[Scene | str | Path], seed: int = 0, pool: Executor | None = None) -> list[Plan]:
        """A checked plan for each scene, with the network called for many at once. The same call gives the same plans.

        Args:
            pool: processes to spread the scenes over, such as a `concurrent.futures.ProcessPoolExecutor`.
        """
        if isinstance(scenes, str) or not isinstance(scenes, Iterable):
            raise InputError(f"scenes must be a list of scenes, not {scenes!r:.60}")
        return in_blocks(self._block, [*map(Scene.of, scenes)], validate.integer("seed", seed), pool)

    def _block(self, scenes: Sequence[Scene], seed: int) -> list[Plan]:
        runs = groupby(scenes, self.model_for)
        return [plan for _, run in runs for plan in self._together(list(run), Request(seed), math.inf)]

    def _together(self, scenes: list[Scene], request: Request, deadline: float) -> list[Plan]:
        """Plans for scenes that have one model. Each is given an equal share of the time."""
        model, began = self.model_for(scenes[0]), time.perf_counter()
        deadline = began + min(deadline, self.deadline * len(scenes))
        with torch.inference_mode(not self.method.needs_denoiser):
            if isinstance(self.method, PathMethod):
                requests = [request._replace(seed=request.seed + i) for i in range(len(scenes))]
                searches = [self._search(scene, own, deadline) for scene, own in zip(scenes, requests, strict=True)]
                plans = interleaved(searches, self._drawing(model, request.seed, ROUTE_STEPS).paths)
            else:
                plans = self.sample(scenes, request.seed, request.start, request.now)
        return [replace(plan, seconds=(time.perf_counter() - began) / len(plans)) for plan in plans]

    def _search(self, scene: Scene, request: Request, deadline: float) -> Searching:
        """`path`: a route where there is a goal to reach, and else a sample that is bent."""
        model, drive = self.model_for(scene), self.drive_for(scene)
        (seed, start, now, until, previous), config, axes = request, model.config, position_channels(model)
        if scene.goal is None or not Course.fits(config.channels, axes, drive):
            return self._bend(scene, seed, start, now, deadline)
        ends = Ends(model, scene.start if start is None else start, scene.goal)
        course = Course(scene, config.channels, axes, config.dt, drive)
        if (refusal := ends.hopeless(course.checker, now)) is not None:
            return Plan(None, refusal)
        until = now + (task.duration if (task := scene.setting) else 0.0) if until is None else until
        earlier = None if previous is None else to_numpy(previous.select(*axes))
        search = RouteSearch(course, *ends.route(), now, until)
        return (yield from search.run(np.random.default_rng(seed), self.budget, deadline, earlier))

    def sample(self, scenes: Sequence[Scene], seed: int = 0, start: Any = None, now: float = 0.0) -> list[Plan]:
        """One sample for each scene, drawn as one batch, steered by the method and checked. Nothing is retried."""
        began, model = time.perf_counter(), self.model_for(scenes[0])
        plans = list(self._drawing(model, seed, BEND_STEPS).plans(scenes, self.method, start, now))
        return [replace(plan, seconds=(time.perf_counter() - began) / len(plans), candidates=1) for plan in plans]

    def _bend(self, scene: Scene, seed: int, start: Any, now: float, deadline: float) -> Plan:
        """`path` for a plan that keeps its shape and timing: the first safe one of ever larger batches."""
        used = 0
        plans: list[Plan] = []
        while not plans or (used < self.budget and time.perf_counter() < deadline and plans[0].trajectory):
            count = min(max(1, 3 * used), self.budget - used)
            plans += self.sample([scene] * count, seed * 1_000_003 + used, start, now)
            used += count
            if safe := next((plan for plan in plans if plan.safe), None):
                return replace(safe, candidates=used)
        best = max(plans, key=lambda plan: np.nan_to_num(plan.report.clearance, nan=-math.inf)).report
        reason = f"none of {used} candidates is safe: {best.reason}" if plans[0].trajectory else best.reason
        return Plan(None, replace(best, reason=reason), candidates=used)

    def _drawing(self, model: Model, seed: int, few: int) -> Drawing:
        """`path` takes a `few` steps, unless it is told how many."""
        usual = min(few, model.config.steps) if isinstance(self.method, PathMethod) else None
        return Drawing(model, seed, self.steps or usual, self.sampler, self.watch)
