"""`handrail bench maze`: SafeDiffuser's Maze2D table, or every method in random scenes with the walls checked."""

import copy
import math
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from time import process_time
from typing import Any, ClassVar

import torch
from torch import Tensor

from handrail.bench.benchmark import PLANNER_RIVALS, Choices, Facts, Settings, load_network
from handrail.bench.comparison import Comparison
from handrail.bench.plans import Planning
from handrail.bench.published import MAZE, beside
from handrail.methods.base import Method, Step
from handrail.models.likelihood import variational_bound
from handrail.planning import Plan
from handrail.problem import Problem
from handrail.results.figures import mean, share
from handrail.results.table import Row
from handrail.robots.body import Disc
from handrail.scene import Scene
from handrail.tasks.maze.ball import feed_forward_tracker, published_tracker
from handrail.tasks.maze.episode import Tracker
from handrail.tasks.maze.judge import TEAR, judge
from handrail.tasks.maze.layouts import RADIUS
from handrail.tasks.maze.scenes import KINDS, Keys, published, random_scene
from handrail.tasks.planned import planner

SOLVABLE = [kind for kind, count in KINDS.items() if kind != "sealed" for _ in range(count)]


class Maze(Planning):
    """What the two tables share."""

    bundled = "maze-large"
    length = 0.3

    def executed(self, scene: Scene, plan: Plan, tracker: Tracker) -> Facts:
        """The facts of a plan that the ball follows, whatever its verdict."""
        facts = judge(scene, self.network(self.bundled), plan, tracker)[0]
        violated, kept = facts.get("entered", False), self.behaviour(plan, scene)
        return facts | {
            "success": facts.get("arrived", False) and not violated,
            "violated": violated,
            "behaviour": kept,
        }


class Published(Maze):
    """One scene, a point robot and the published tracker. The setting `walls` gives the real ball and checks them."""

    title = "Maze2D large, the published protocol"
    methods = ("path", "path,walls=true", *list(MAZE)[1:], "finite-time")
    settings: ClassVar[Mapping[str, Any]] = {**Planning.settings, "walls": False}
    batch, tunes = 25, False

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return [
            "The published figures are from Xiao et al., ICLR 2025. Their times are on a GPU, and these on one thread.",
            "Violated: the ball entered an obstacle. Success: it never did, and it ended at the goal. The protocol "
            "leaves 0.02 between obstacle and wall, and the walls unchecked, so the ball cannot take the short route.",
            "With walls=true the walls are checked, the robot has the ball's radius, and its tracker has feed-forward.",
            self.behaviour_note(),
            "S-spec and C-spec: the least barrier over all waypoints. Crosses: a segment is not proved clear.",
            "NLL: DDPM's variational bound, in bits an entry. The published one is a KL to one sample.",
            f"Trap k: k or more steps of a plan are longer than {TEAR} in the model's coordinates.",
        ]

    def episodes(self, method: Method, settings: Settings, seeds: Sequence[int]) -> list[Facts]:
        scene, steps = Scene.from_dict(published(settings["walls"])), None
        if method.search == "samples":
            settings = settings | {"steps": (steps := settings["steps"] or self.network(self.bundled).config.steps)}
        began = process_time()
        if method.search == "samples" and not method.candidates:
            plans = self.planner(method, settings).sample([scene] * len(seeds), seeds[0])
        else:
            plans = [self.plan(method, settings, scene, seed) for seed in seeds]
        timed = {"seconds": (process_time() - began) / len(seeds), "steps": steps}
        tracker = feed_forward_tracker if scene.walls else published_tracker
        results = [self.executed(scene, plan, tracker) | timed | _barriers(plan) for plan in plans]
        if not scene.walls:
            self._add_likelihoods(results, plans, seeds[0])
        return results

    def _add_likelihoods(self, results: list[Facts], plans: list[Plan], seed: int) -> None:
        model = load_network(self.model or self.bundled, False)
        made = [(facts, plan.trajectory) for facts, plan in zip(results, plans, strict=True) if plan.trajectory]
        if made and model.config.objective == "diffusion":
            rows = torch.arange(model.config.horizon)  # a shorter plan rests at its goal
            clean = model.normalizer.normalized(
                torch.stack([own.rows[rows.clamp(max=len(own) - 1)] for _, own in made])
            )
            bounds = variational_bound(model, clean.float(), torch.Generator().manual_seed(seed))
            for (facts, _), bound in zip(made, bounds, strict=True):
                facts["nll"] = bound

    def columns(self, name: str, results: Sequence[Facts]) -> Row:
        made = [facts for facts in results if facts["status"] != "refused"]
        measured = {
            "S-spec": min((facts["simple"] for facts in made), default=math.nan),
            "C-spec": min((facts["complex"] for facts in made), default=math.nan),
            "Score": mean(facts["score"] for facts in results),
            "s/step": mean(facts["seconds"] / facts["steps"] for facts in results if facts["steps"]).value,
            "NLL": mean(facts["nll"] for facts in made if "nll" in facts),
            **{f"Trap {count}": share(facts["tears"] >= count for facts in made) for count in (1, 2)},
            "Crosses": share(facts["crosses"] for facts in made),
            "Refused": len(results) - len(made),
        }
        return beside(measured, MAZE.get(name))


class RandomScenes(Maze):
    """Solvable scenes. Every method is told the walls, and its plan is followed by the feed-forward tracker.

    A rival chooses among its samples by the whole scene. Its setting `walls` says whether they steer it too, and
    `clearance` is added to the ball's radius while it plans.
    """

    title = "Maze2D large, random scenes"
    methods = ("path", "route", *PLANNER_RIVALS)
    settings: ClassVar[Mapping[str, Any]] = {**Planning.settings, "walls": False, "clearance": 0.0}

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return [
            "Violated: the ball touched a wall or an obstacle. Success: it never did, and it ended at the goal.",
            "Nudge: up to four obstacles narrow the shortest route. Detour: a box closes it. Each column is a success.",
            self.behaviour_note(),
            "By route: the model's samples gave no plan, and the classical planner made it. Seconds: the planning.",
        ]

    def choices(self, name: str, usual: Choices) -> Choices:
        steered: Choices = {} if name == "best-of-n" else {"walls": (False, True)}
        return super().choices(name, usual) | steered | {"clearance": (0.03, 0.0, 0.06)}

    def episode(self, method: Method, settings: Settings, seed: int) -> Facts:
        kind, keys = _scene(seed)
        scene = Scene.from_dict(keys)
        planned = copy.copy(scene)
        planned.robot = Disc(RADIUS + settings["clearance"])
        if (method.steers or method.finishes) and not (method.corrects or settings["walls"]):
            method = _SteeredBy(method, Scene(scene.constraints, planned.robot))
        plan = self.plan(method, settings, planned, seed)
        routed = plan.safe and getattr(plan.report, "source", None) == "route"
        return self.executed(scene, plan, feed_forward_tracker) | {"kind": kind, "routed": routed}

    def columns(self, name: str, results: Sequence[Facts]) -> Row:
        kinds = {own.title(): share(facts["success"] for facts in results if facts["kind"] == own) for own in SOLVABLE}
        routed = share(facts["routed"] for facts in results) if name in ("path", "route") else None
        return {**kinds, "Score": mean(facts["score"] for facts in results), "By route": routed}


@dataclass
class _SteeredBy(Method):
    """A method that is steered by another `scene` than the one that its samples are checked in."""

    method: Method
    scene: Scene

    def __post_init__(self) -> None:
        vars(self).update(needs_denoiser=self.method.needs_denoiser, candidates=self.method.candidates)

    def step(self, step: Step, problem: Problem) -> Tensor:
        return self.method.step(step, Problem(self.scene, problem.space))

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        return self.method.finish(sample, Problem(self.scene, problem.space))


def draw_plans(model: str | None, method: str, scenes: list[Scene], seed: int, steps: int | None = None) -> list[Plan]:
    """A plan for each scene: by the method's own search if it has one, and else as one batch."""
    own = planner(model, method, steps)
    if own.method.search != "samples":
        own = planner(model, method)
    elif not own.method.candidates:
        return own.sample(scenes, seed)
    return [own.plan(scene, seed + index) for index, scene in enumerate(scenes)]


def run(options: Namespace) -> None:
    """Print the table."""
    Comparison(options, RandomScenes if options.random else Published).run("maze-random" if options.random else "maze")


@lru_cache(maxsize=1024)
def _scene(seed: int) -> tuple[str, Keys]:
    """The kind and the keys of a random scene that is not sealed."""
    keys = random_scene(*divmod(seed, len(SOLVABLE)))
    return keys.pop("kind"), keys


def _barriers(plan: Plan) -> Facts:
    """The published barrier of each obstacle, at the plan's worst waypoint."""
    if plan.trajectory is None:
        return {}
    places, least = plan.trajectory.select("x", "y"), {}
    for item in published()["constraint"]:
        offsets = (places - places.new_tensor(item["center"])) / item["radius"]
        least[item["name"]] = offsets.abs().pow(item.get("power", 2)).sum(1).min() - 1
    return least
