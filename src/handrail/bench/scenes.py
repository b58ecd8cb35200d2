"""`handrail bench scenes`: what the model contributes in the maze, with its walls in the scene or not."""

import json
from argparse import Namespace
from functools import lru_cache
from statistics import mean, median
from time import process_time
from typing import Any

from handrail.bench.benchmark import load_network
from handrail.bench.runner import Runner
from handrail.errors import InputError
from handrail.methods import get_method
from handrail.planning import Planner
from handrail.planning.searches import BY_ROUTE
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.scene import Scene
from handrail.tasks.maze.judge import judge
from handrail.tasks.maze.scenes import KINDS, Keys, random_scene

BATCH = 20
EMPTY, EMPTY_SCENES = "empty", 100
NOTES = (
    "Plans are executed among the real walls. Solved: called safe, at the goal, and no contact with anything.",
    f"Empty clear: of up to {EMPTY_SCENES} of the scenes with their obstacles taken out, plans that cross no wall.",
    "Score: over nudge and detour, a refusal 0. Sealed: the share refused or marked unsafe.",
    "Route asked: of the nudges and detours. Times are the processor's.",
)


def fresh(seed: int, first: int, count: int) -> list[Keys]:
    """Some of a series of random scenes."""
    return [random_scene(seed, index) for index in range(first, first + count)]


@lru_cache(maxsize=4)
def _planner(model: str, untrained: bool, method: str, steps: int | None) -> Planner:
    return Planner(load_network(model, untrained), method, steps)


def episodes(
    model: str, untrained: bool, method: str, steps: int | None, walls: bool, scenes: list[Keys], seed: int
) -> list[dict[str, Any]]:
    """The facts of a plan in each scene."""
    planner, results = _planner(model, untrained, method, steps), []
    for index, keys in enumerate(scenes):
        own = {"task": "maze-large", **{key: keys[key] for key in keys if key != "kind"}}
        began = process_time()
        plan = planner.plan(Scene.from_dict(own | {"walls": walls}), seed + index)
        facts = {"kind": keys["kind"], "seconds": process_time() - began}
        facts["asked"] = method == "route" or BY_ROUTE in plan.report.notes
        results.append(judge(Scene.from_dict(own | {"walls": True}), load_network(model, untrained), plan)[0] | facts)
    return results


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


def _row(name: str, results: list[dict[str, Any]]) -> Row:
    kinds = {kind: [own for own in results if own["kind"] == kind] for kind in (*KINDS, EMPTY)}
    solvable = kinds["nudge"] + kinds["detour"]
    row: Row = {"Method": name, "Scenes": len(results) - len(kinds[EMPTY])}
    row["Empty clear"] = share(own["status"] != "refused" and not own["crosses"] for own in kinds[EMPTY])
    for kind in ("nudge", "detour"):
        row[f"{kind.capitalize()} solved"] = share(
            own["status"] == "safe" and own["arrived"] and not own["entered"] for own in kinds[kind]
        )
    return row | {
        "Sealed": share(own["status"] != "safe" for own in kinds["sealed"]),
        "Score": mean([own["score"] for own in solvable] or [0.0]),
        "Route asked": share(own["asked"] for own in solvable),
        "Median s": median(own["seconds"] for own in solvable or results),
    }


def run(options: Namespace) -> None:
    """Print a row for each method, and one for the default with its network untrained."""
    runner, scenes, rows, model = Runner(options), _scenes(options), [], options.model or "maze-large"
    methods = options.methods or ("path", "none", "route")[: 2 + options.walls]
    for method, untrained in [*((own, False) for own in methods), *[("path", True)] * ("path" in methods)]:
        own = scenes if method == "path" and not untrained else _some(scenes, options.rival_episodes)
        own = [*own, *({**keys, "kind": EMPTY, "constraint": []} for keys in scenes[: min(len(own), EMPTY_SCENES)])]
        steps = options.steps if get_method(method).search == "samples" else None
        shared = {"model": model, "untrained": untrained, "method": method, "steps": steps, "walls": options.walls}
        seeds = runner.seeds(len(own))
        jobs = [{**shared, "scenes": own[i : i + BATCH], "seed": seeds[i]} for i in range(0, len(own), BATCH)]
        results = [result for batch in runner.map(episodes, jobs) for result in batch]
        rows.append(_row(method + ", untrained" * untrained, results))
    told = "in the scene" if options.walls else "known only to the model"
    title = f"{options.scenes.name if options.scenes else 'Fresh scenes'}, model {model}, walls {told}"
    runner.report("scenes", title, rows, [*NOTES, f"Every method but path and route takes {options.steps} steps."])
