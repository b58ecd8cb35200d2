"""`handrail bench maze`: SafeDiffuser's Maze2D table, beside the published figures."""

import math
from argparse import Namespace
from dataclasses import replace
from statistics import mean, median
from typing import Any

import torch

from handrail.bench.runner import Runner
from handrail.models.likelihood import variational_bound
from handrail.planning import Plan
from handrail.planning.searches import PATH_STEPS
from handrail.results.figures import Figure, share
from handrail.results.table import Row
from handrail.scene import Scene
from handrail.tasks.maze.ball import feed_forward_tracker, published_tracker
from handrail.tasks.maze.judge import judge
from handrail.tasks.maze.scenes import published
from handrail.tasks.planned import planner

BATCH = 25
COLUMNS = ("S-spec", "C-spec", "Score", "s/step", "NLL", "Trap 1", "Trap 2")
PUBLISHED = {
    "none": "-0.983 -0.894 1.598 0.006 4.50",
    "truncate": "-1e-7 -0.759 1.577 0.024 4.49",
    "cg": "-0.789 -0.979 0.384 0.053 6.96",
    "cg-eps": "-0.853 -0.995 0.383 0.061 6.98",
    "invode": "14.0 2e-5 -0.025 0.018",
    "ros": "0.010 0.010 1.519 0.106 4.58 100% 100%",
    "ros-cf": "0.010 0.010 1.536 0.007 4.48 100% 100%",
    "res": "0.010 0.010 1.557 0.107 4.43 46% 17%",
    "res-cf": "0.010 0.010 1.544 0.007 4.62 36% 16%",
    "tvs": "0.003 0.003 1.543 0.107 4.53 47% 21%",
    "tvs-cf": "0.003 0.003 1.588 0.007 4.46 48% 18%",
    "res-l10": "0.010 0.010 1.527 0.011 4.57 39% 8%",
    "finite-time": "",
    "path": "",
}
"""Xiao et al., SafeDiffuser, ICLR 2025, in the order of `COLUMNS`."""
NOTES = (
    "In brackets: the published figure. S-spec and C-spec are the least barrier over all waypoints of all seeds.",
    "Crosses: a segment of the plan is not proved clear. Enters: nor is the ball's path under the published tracker.",
    "The protocol leaves the walls unchecked, and 0.02 between obstacle and wall, so the real ball cannot pass there.",
    "s/step is one plan on one thread, checking included; the published times are on a GPU.",
    "NLL is DDPM's variational bound in bits an entry; the published one is a KL to one sample, and does not compare.",
    "Trap k is the share of plans with k or more steps longer than 0.2 in the model's coordinates.",
)


def draw_plans(model: str | None, method: str, scenes: list[Scene], seed: int, steps: int | None = None) -> list[Plan]:
    """A plan for each scene: `path` by its full search, and any other method as one batch."""
    if method == "path":
        return [planner(model, method).plan(scene, seed + i) for i, scene in enumerate(scenes)]
    return planner(model, method, steps).sample(scenes, seed)


def episodes(model: str | None, method: str, walls: bool, seed: int, count: int) -> list[dict[str, Any]]:
    """The facts of `count` plans in the published scene."""
    scene = Scene.from_dict(published(walls))
    network = planner(model, method).model_for(scene)
    plans = draw_plans(model, method, [scene] * count, seed)
    results = [judge(scene, network, plan, feed_forward_tracker if walls else published_tracker)[0] for plan in plans]
    made = [(result, plan.trajectory) for result, plan in zip(results, plans, strict=True) if plan.trajectory]
    for result, trajectory in made:
        for item in published()["constraint"]:
            offsets = (trajectory.select("x", "y") - torch.tensor(item["center"], dtype=torch.float64)) / item["radius"]
            result[item["name"]] = float(offsets.abs().pow(item.get("power", 2)).sum(1).min() - 1)
    if made and network.config.objective == "diffusion" and not walls:
        rows = torch.arange(network.config.horizon)  # a shorter plan rests at its goal
        clean = network.normalizer.normalized(
            torch.stack([t.rows[rows.clamp(max=len(t) - 1)] for _, t in made])
        ).float()
        bounds = variational_bound(network, clean, torch.Generator().manual_seed(seed)).tolist()
        for (result, _), bound in zip(made, bounds, strict=True):
            result["nll"] = bound
    return results


def step_time(model: str | None, method: str) -> float:
    """The seconds a denoising step of a single plan."""
    scene, own = Scene.from_dict(published()), planner(model, method)
    steps = PATH_STEPS if method == "path" else own.model_for(scene).config.steps
    return median(own.plan(scene, seed).seconds for seed in range(9 if method == "path" else 1)) / steps


def _row(method: str, results: list[dict[str, Any]], seconds: float) -> Row:
    made = [result for result in results if result["status"] != "refused"]
    figures = [
        *(min((result[name] for result in made), default=math.nan) for name in ("simple", "complex")),
        mean(result["score"] for result in results),
        seconds,
        mean([result.get("nll", math.nan) for result in made] or [math.nan]),
        *(share([result["tears"] >= k for result in made]) for k in (1, 2)),
    ]
    theirs = dict(zip(COLUMNS, map(float, PUBLISHED.get(method, "").replace("%", "e-2").split()), strict=False))
    row = {
        name: replace(
            value if isinstance(value, Figure) else Figure(value),
            published=theirs.get(name, math.nan),
        )
        for name, value in zip(COLUMNS, figures, strict=True)
    }
    return {"Method": method, **row, **_violations(results)}


def _violations(results: list[dict[str, Any]]) -> Row:
    made = [result for result in results if result["status"] != "refused"]
    return {
        "Crosses": share([result["crosses"] for result in made]),
        "Enters": share([result["entered"] for result in made]),
        "Longest step": max((result["longest"] for result in made), default=math.nan),
        "Refused": len(results) - len(made),
    }


def run(options: Namespace) -> None:
    """Print the table and, for `path`, the same scene with the walls checked."""

    def results(methods: list[str], walls: bool) -> list[list[dict[str, Any]]]:
        firsts = range(0, options.episodes, BATCH)
        batches = [{"seed": options.seed * 2**20 + i, "count": min(BATCH, options.episodes - i)} for i in firsts]
        jobs = [{"model": options.model, "method": m, "walls": walls, **batch} for m in methods for batch in batches]
        flat = [result for batch in Runner(options).map(episodes, jobs) for result in batch]
        return [flat[i : i + options.episodes] for i in range(0, len(flat), options.episodes)]

    methods = options.methods or list(PUBLISHED)
    everything = results(methods, walls=False)
    times = Runner(options).map(step_time, [{"model": options.model, "method": method} for method in methods])
    rows = [_row(*parts) for parts in zip(methods, everything, times, strict=True)]
    Runner(options).report("maze", f"Maze2D large, the published protocol, {options.episodes} seeds", rows, NOTES)
    if "path" in methods:
        (real,) = results(["path"], walls=True)
        row = {"Method": "path", "Score": mean(result["score"] for result in real), **_violations(real)}
        title = "The same scene with the walls checked, the real ball and the feed-forward tracker"
        Runner(options).report("maze-walls", title, [row], ["Enters counts walls too. A refusal scores 0."])
