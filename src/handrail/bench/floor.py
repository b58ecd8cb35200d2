"""`handrail bench map`: plans between random places of a user's floor plan."""

from argparse import Namespace
from statistics import median
from typing import Any

import numpy as np

from handrail.bench.maze import draw_plans
from handrail.bench.runner import Runner
from handrail.errors import InputError
from handrail.registry import get_task
from handrail.results.figures import share
from handrail.scene import Scene
from handrail.tasks.maze.judge import judge
from handrail.tasks.maze.task import Maze
from handrail.tasks.planned import planner

STEPS = 32


def episode(task: str, model: str | None, method: str, seed: int) -> dict[str, Any]:
    """The facts of a plan between two places that the ball can roll between."""
    maze = get_task(task)
    if not isinstance(maze, Maze):
        raise InputError(f"{task} is not a map or a maze")
    start, goal = np.random.default_rng(seed).choice(maze.demonstrator.roads.places, 2)
    scene = Scene(start=start, goal=goal, task=task)
    return judge(scene, planner(model, method).model_for(scene), draw_plans(model, method, [scene], seed, STEPS)[0])[0]


def run(options: Namespace) -> None:
    """Print a row for each method."""
    rows = []
    for method in options.methods or ("none", "path", "route"):
        seeds = range(options.seed * 2**20, options.seed * 2**20 + options.episodes)
        jobs = [{"task": options.map, "model": options.model, "method": method, "seed": seed} for seed in seeds]
        results = Runner(options).map(episode, jobs)
        rows.append(
            {
                "Method": method,
                "Safe": share([result["status"] == "safe" for result in results]),
                "Executed clean, at the goal": share([r.get("arrived") and not r["entered"] for r in results]),
                "By route": share([result["source"] == "route" for result in results]),
                "Median s": median(result["seconds"] for result in results),
                "Most candidates": max(result["candidates"] for result in results),
            }
        )
    notes = [f"Every method but path and route takes {STEPS} steps."]
    Runner(options).report("map", f"{options.map}, {options.episodes} random starts and goals", rows, notes)
