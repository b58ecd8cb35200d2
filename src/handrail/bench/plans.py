"""`handrail bench plans`: any model, in a user's own scene files."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from time import process_time
from typing import Any, ClassVar

from handrail.arrays import Array, to_numpy
from handrail.bench.behaviour import overlap
from handrail.bench.benchmark import Benchmark, Choices, Facts, Settings, load_network
from handrail.bench.comparison import Comparison
from handrail.bench.runner import is_for_tuning
from handrail.errors import InputError
from handrail.io.scene import named_files
from handrail.methods.base import Method
from handrail.models.model import Model
from handrail.planning import Plan, Planner
from handrail.planning.boundary import position_channels
from handrail.planning.searches import PATH_STEPS
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.scene import Scene

BUDGET = Planner().budget
REFERENCES = 8
"""The unguided samples that a plan is compared with."""
LENGTH = 0.1
"""Obstacles are taken to be about this share of the model's largest half-range across."""


class Planning(Benchmark):
    """What the benchmarks of `Planner` share. The setting `steps` is a row's denoising steps."""

    settings: ClassVar[Mapping[str, Any]] = {"steps": None}
    budget = BUDGET
    bundled: str | None = None
    """The model, unless another is named."""

    def choices(self, name: str, usual: Choices) -> Choices:
        return {**usual, "steps": (PATH_STEPS, 2 * PATH_STEPS)}

    def planner(self, method: Method, settings: Settings) -> Planner:
        """The planner of a row. One that searches is kept, with what it has learned of the model."""
        model = self.network(self.bundled)
        if method.search != "samples":
            return _searching(model, method, settings["steps"])
        return Planner(model, method, min(settings["steps"] or PATH_STEPS, model.config.steps))

    def plan(self, method: Method, settings: Settings, scene: Scene, seed: int) -> Plan:
        """A plan, with its processor time."""
        planner, began = self.planner(method, settings), process_time()
        plan = planner.plan(scene, seed)
        return replace(plan, seconds=process_time() - began)

    def behaviour(self, plan: Plan, scene: Scene) -> float:
        """The plan's overlap with the nearest of the trained model's own samples between the same ends."""
        if plan.trajectory is None:
            return 0.0
        model = load_network(self.model or self.bundled, False)
        ends = [None if end is None else tuple(end) for end in (scene.start, scene.goal)]
        return overlap(to_numpy(plan.trajectory.select(*_axes(model))), _unguided(model, *ends), self.length)

    def behaviour_note(self) -> str:
        """What that measures."""
        return (
            f"Behaviour: the share of a plan that retraces, within {self.length:.2g}, the nearest of {REFERENCES} "
            "unguided samples. A refusal keeps nothing."
        )


class Plans(Planning):
    """The seeds take the `scenes` in turn, or the `tuning` scenes."""

    title = "Plans in the given scenes"

    def __init__(self, scenes: Sequence[str], tuning: Sequence[str]) -> None:
        self.sources = [str(file) for path in (*scenes, *tuning) for file in named_files(Path(path))]
        self.scenes, self.tuning = ([Scene.load(path) for path in paths] for paths in (scenes, tuning))
        self.bundled, self.tunes = getattr(self.scenes[0].setting, "model", None), bool(tuning)
        if {*scenes} & {*tuning}:
            raise InputError(f"{min({*scenes} & {*tuning})} is both a test's scene and one for tuning")

    @cached_property
    def length(self) -> float:  # type: ignore[override]
        model = self.network(self.bundled)
        return LENGTH * max(float(model.normalizer.scale[model.config.channels.index(axis)]) for axis in _axes(model))

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        judged = "Success: the plan is proved safe. Violated: a plan came back that is not. Nothing is executed."
        return [judged, self.behaviour_note(), *["To tune the rivals, give --tuning-scenes."] * (not self.tunes)]

    def episode(self, method: Method, settings: Settings, seed: int) -> Facts:
        scenes = self.tuning if is_for_tuning(seed) else self.scenes
        scene = scenes[seed % len(scenes)]
        plan = self.plan(method, settings, scene, seed)
        facts = {"success": plan.safe, "violated": plan.status == "unsafe", "behaviour": self.behaviour(plan, scene)}
        return {**facts, "seconds": plan.seconds, "scene": seed % len(scenes), "status": plan.status}

    def columns(self, name: str, results: Sequence[Facts]) -> Row:
        return {"Refused": share(facts["status"] == "refused" for facts in results)}


def run(options: Namespace) -> None:
    """Print the table."""
    scenes, tuning = ([str(path.resolve()) for path in paths] for paths in (options.scenes, options.tuning_scenes))
    Comparison(options, Plans, scenes=scenes, tuning=tuning).run("plans")


def _axes(model: Model) -> list[str]:
    return position_channels(model) or model.config.channels


@lru_cache(maxsize=4)
def _searching(model: Model, method: Method, steps: int | None) -> Planner:
    return Planner(model, method, steps)


@lru_cache(maxsize=2048)
def _unguided(model: Model, start: tuple[float, ...] | None, goal: tuple[float, ...] | None) -> list[Array]:
    planner = Planner(model, "none", min(PATH_STEPS, model.config.steps))
    plans = planner.sample([Scene(start=start, goal=goal)] * REFERENCES)
    return [to_numpy(plan.trajectory.select(*_axes(model))) for plan in plans if plan.trajectory is not None]
