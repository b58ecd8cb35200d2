"""`handrail bench style`: whether a drone still flies slowly through a gate, and then its loop. No scene says to."""

from argparse import Namespace
from functools import cache
from typing import Any

import numpy as np

from handrail.arrays import Array, to_numpy
from handrail.bench.benchmark import load_network
from handrail.bench.runner import Runner
from handrail.checking import check
from handrail.models.model import locate
from handrail.planning import Planner
from handrail.results.figures import share
from handrail.scene import Scene
from handrail.tasks.gates.course import CHANNELS, DT, KINDS, ends, judge, obstacles
from handrail.tasks.gates.flight import fly
from handrail.tasks.gates.task import POLICY, ROWS_EXECUTED
from handrail.tasks.set_point_policy import SetPointPolicy

UNTRAINED = 5
"""The flights in a cell of an untrained row."""
NOTES = (
    "A cell is the share of flights that pass a gate, slowly, fly the loop, reach the goal and violate nothing.",
    "Obstacle: a ball of 4 to 8 cm on the loop. Shut: a board across one of the three gates.",
    f"An untrained row has {UNTRAINED} flights a cell.",
    "The guard's drone lags behind its set points, and the guard is not told how. A refusal counts as a failure.",
)


@cache
def _planner(model: str, method: str, trained: bool) -> Planner:
    return Planner(load_network(model, not trained), method)


def episode(model: str, front: str, method: str, trained: bool, kind: str, seed: int) -> dict[str, Any]:
    """Which parts of the job one flight does, through the `front` Planner or guard."""
    random = np.random.default_rng([KINDS.index(kind), seed])
    (start, goal), places = ends(random), None
    scene = Scene(obstacles(kind, random), start=start, goal=goal)
    if front == "guard":
        network = load_network(str(locate(model) / POLICY), not trained)
        policy = SetPointPolicy(network, scene, None if method == "none" else method, ROWS_EXECUTED, seed)
        places, dt = fly(policy, start)
    elif (trajectory := _planner(model, method, trained).plan(scene, seed).trajectory) is not None:
        places, dt = to_numpy(trajectory.rows), DT
    return {"refused": True, "done": False} if places is None else _facts(scene, places, dt)


def _facts(scene: Scene, places: Array, dt: float) -> dict[str, Any]:
    facts = judge(places, dt) | {"safe": check(scene, places, channels=CHANNELS).safe}
    return facts | {"done": all(facts.values())}


def run(options: Namespace) -> None:
    """Print a row for each front and method, and one for the default with its network untrained."""
    runner, rows, episodes = Runner(options), [], []
    seeds, entrants = runner.seeds(options.episodes), [(own, True) for own in options.methods or ("none", "path")]
    for front in ("Planner", "guard"):
        for method, trained in (*entrants, ("path", False)):
            row: dict[str, Any] = {"Through": front, "Method": method + ", untrained" * (not trained)}
            shared = {"model": options.model or "gates", "front": front, "method": method, "trained": trained}
            own_seeds = seeds if trained else seeds[:UNTRAINED]
            for kind in KINDS:
                results = runner.map(episode, [{**shared, "kind": kind, "seed": seed} for seed in own_seeds])
                episodes += [
                    shared | {"kind": kind, "seed": s} | own for s, own in zip(own_seeds, results, strict=True)
                ]
                row[kind.capitalize()] = share(own["done"] for own in results)
            rows.append(row)
    runner.report("style", f"Gates and a loop, {len(seeds)} flights a cell", rows, NOTES, seeds, episodes)
