"""The planner: a model, a method and a budget."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.drive import Drive
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.methods import get_method
from handrail.methods.base import Method
from handrail.models.model import Model
from handrail.planning.batch import in_blocks, interleaved
from handrail.planning.plan import Plan
from handrail.planning.sampler import Sampler
from handrail.planning.searches import Request, Searches
from handrail.planning.survey import Survey
from handrail.registry import get_task
from handrail.scene import Scene
from handrail.trajectory import Trajectory


class Planner:
    """Plans in a scene and checks the plan. With `path`, the default, and with `route`, what is not safe is refused.

    Args:
        model: a `Model`, a bundled name, a folder or a Hugging Face id. By default, the model of the scene's task.
        method: a name or a `Method`. Any other method gives a sample, which may be marked unsafe.
        steps: denoising steps. `path` takes 16, `route` takes 2, and other methods take all of the model's.
        sampler: `ddpm` or `ddim`, for a diffusion model.
        budget: the most samples that a search draws for one plan. It makes a seed repeat.
        deadline: seconds after which a search starts nothing new.
        drive: a robot that can follow any curve within its limits. By default, the task's.
        dynamics: any other robot. With either, the actions of a plan from `path` produce the motion that was checked.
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
        dynamics: Dynamics | None = None,
    ) -> None:
        self.model = model if model is None or isinstance(model, Model) else Model.load(model)
        self.method, self.steps, self.sampler, self.dynamics = get_method(method), steps, sampler, dynamics or drive
        if not isinstance(self.dynamics, Dynamics | None):
            raise InputError(f"dynamics must be a handrail.Dynamics, not {self.dynamics!r:.60}")
        self.budget = validate.integer("budget", budget, 1, 1_000_000)
        self.deadline = math.inf if deadline is None else validate.number("deadline", deadline, 0)
        self.watch: Callable[[Tensor], None] | None = None
        """Called with the samples, in physical units, after each denoising step."""
        self._surveys: dict[tuple[Any, ...], Survey] = {}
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

    def dynamics_for(self, scene: Scene) -> Dynamics | None:
        """The robot's dynamics: those given, or those of the scene's task, or those of the model's."""
        trained_on = self.model_for(scene).config.task
        task = scene.setting or (get_task(trained_on) if trained_on else None)
        return self.dynamics or (task.dynamics if task and isinstance(task.dynamics, Drive) else None)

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
            previous: the rest of an earlier plan, for a search to start from before it draws any sample.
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
            if self.method.search == "samples":
                plans = self._best_samples(scenes, request)
            else:
                own = Searches(model, self.method, self.steps, self.sampler, self.budget, deadline, self._surveys)
                searches = [
                    own.search(scene, self.dynamics_for(scene), request._replace(seed=request.seed + i))
                    for i, scene in enumerate(scenes)
                ]
                plans = interleaved(searches, Sampler(model, request.seed, self.sampler, self.watch).rows)
        return [replace(plan, seconds=(time.perf_counter() - began) / len(plans)) for plan in plans]

    def sample(self, scenes: Sequence[Scene], seed: int = 0, start: Any = None, now: float = 0.0) -> list[Plan]:
        """One sample for each scene, drawn as one batch, steered by the method and checked. Nothing is retried."""
        began, model = time.perf_counter(), self.model_for(scenes[0])
        steps = self.steps or Searches.usual_steps(model, self.method)
        plans = list(Sampler(model, seed, self.sampler, self.watch).plans(scenes, self.method, start, now, steps))
        return [replace(plan, seconds=(time.perf_counter() - began) / len(plans), candidates=1) for plan in plans]

    def _best_samples(self, scenes: list[Scene], request: Request) -> list[Plan]:
        """A sample for each scene or, where that is unsafe, the first safe or least unsafe further candidate."""
        plans, count = self.sample(scenes, request.seed, request.start, request.now), self.method.candidates
        sampler = Sampler(self.model_for(scenes[0]), request.seed + 2**40, self.sampler, self.watch)
        for index, scene in enumerate(scenes):
            if count and plans[index].status == "unsafe":
                more = sampler.plans([scene] * count, self.method, request.start, request.now, self.steps, True)
                best = max(
                    [plans[index], *more],
                    key=lambda plan: np.nan_to_num(min(plan.report.clearance, 0), nan=-np.inf) + plan.safe,
                )
                plans[index] = replace(best, candidates=1 + count)
        return plans
