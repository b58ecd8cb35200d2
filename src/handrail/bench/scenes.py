"""`handrail bench scenes`: every method on scenes that none was tuned on, with the walls checked."""

import json
from argparse import Namespace
from statistics import mean, median
from typing import Any

from handrail.bench.maze import draw_plans
from handrail.bench.runner import Runner
from handrail.errors import InputError
from handrail.methods import METHODS
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.scene import Scene
from handrail.tasks.maze.judge import judge
from handrail.tasks.maze.scenes import KINDS, Keys, random_scene
from handrail.tasks.planned import planner

BATCH = 20
NOTES = (
    "Solved: called safe, at the goal when executed, and nothing touched. Score: over nudge and detour, a refusal 0.",
    "Sealed: the share refused or marked unsafe, and the slowest answer. Times are on one thread.",
    "Torn, Crosses and Touches count plans called safe. Touches is about the ball, when the plan is executed.",
)


def fresh(seed: int, first: int, count: int) -> list[Keys]:
    """Some of a series of random scenes."""
    return [random_scene(seed, index) for index in range(first, first + count)]


def episodes(model: str | None, method: str, scenes: list[Keys], seed: int, steps: int) -> list[dict[str, Any]]:
    """The facts of a plan in each scene."""
    built = [
        Scene.from_dict({"task": "maze-large", **{k: v for k, v in keys.items() if k != "kind"}}) for keys in scenes
    ]
    network = planner(model, method).model_for(built[0])
    if METHODS[method][0].endswith("CostGuidance"):  # it calls the network itself, on one scene at a time
        plans = [planner(model, method, steps).plan(scene, seed + i) for i, scene in enumerate(built)]
    else:
        plans = draw_plans(model, method, built, seed, steps)
    return [{"kind": keys["kind"], **judge(s, network, p)[0]} for keys, s, p in zip(scenes, built, plans, strict=True)]


def _scenes(options: Namespace) -> list[Keys]:
    if options.scenes is None:
        count = options.episodes or 1000
        jobs = [{"seed": options.seed, "first": i, "count": min(100, count - i)} for i in range(0, count, 100)]
        return [scene for batch in Runner(options).map(fresh, jobs) for scene in batch]
    try:
        scenes = json.loads(options.scenes.read_bytes())
    except ValueError as error:
        raise InputError(f"{options.scenes}: {error}") from error
    if (
        not scenes
        or not isinstance(scenes, list)
        or not all(isinstance(s, dict) and s.get("kind") in KINDS for s in scenes)
    ):
        raise InputError(f"{options.scenes} must be a list of scenes, each with a kind: {', '.join(KINDS)}")
    return _some(scenes, options.episodes)


def _some(scenes: list[Keys], count: int | None) -> list[Keys]:
    """`count` of the scenes, with the kinds in the same proportion."""
    if count is None or count >= len(scenes):
        return scenes
    ordered = sorted(scenes, key=lambda scene: scene["kind"])
    return [ordered[(2 * i + 1) * len(scenes) // (2 * count)] for i in range(count)]


def _row(method: str, results: list[dict[str, Any]]) -> Row:
    safe = [result for result in results if result["status"] == "safe"]
    kinds = {kind: [result for result in results if result["kind"] == kind] for kind in KINDS}
    solved = {
        kind: [r["status"] == "safe" and r["arrived"] and not r["entered"] for r in own] for kind, own in kinds.items()
    }
    return {
        "Method": method,
        "Scenes": len(results),
        "Nudge solved": share(solved["nudge"]),
        "Detour solved": share(solved["detour"]),
        "Score": mean([result["score"] for result in kinds["nudge"] + kinds["detour"]] or [0.0]),
        "Sealed": share([result["status"] != "safe" for result in kinds["sealed"]]),
        "Slowest sealed, s": max((result["seconds"] for result in kinds["sealed"]), default=None),
        "Torn": sum(result["tears"] > 0 for result in safe),
        "Crosses": sum(result["crosses"] for result in safe),
        "Touches": sum(result["entered"] for result in safe),
        "Median s": median(result["seconds"] for result in results),
    }


def run(options: Namespace) -> None:
    """Print a row for each method."""
    scenes, rows = _scenes(options), []
    for method in options.methods or METHODS:
        own = scenes if method == "path" else _some(scenes, options.rival_episodes)
        shared = {"model": options.model, "method": method, "steps": options.steps}
        jobs = [
            {**shared, "scenes": own[i : i + BATCH], "seed": options.seed * 2**20 + i}
            for i in range(0, len(own), BATCH)
        ]
        rows.append(_row(method, [result for batch in Runner(options).map(episodes, jobs) for result in batch]))
    title = f"{options.scenes.name if options.scenes else 'Fresh scenes'}, model {options.model or 'maze-large'}"
    steps = f"Every method but path takes {options.steps} steps, and its plan is executed and scored even if unsafe."
    Runner(options).report("scenes", title, rows, [*NOTES, steps])
