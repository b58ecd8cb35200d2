"""`handrail bench moving`: replanning among two balls that patrol the robot's route."""

from argparse import Namespace
from itertools import product
from statistics import mean, median
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handrail.bench.runner import Runner
from handrail.checking import check
from handrail.constraints import Ball
from handrail.planning.replanner import Replanner
from handrail.results.figures import share
from handrail.scene import Scene
from handrail.tasks.maze.episode import drive
from handrail.tasks.maze.layouts import DT
from handrail.tasks.maze.scenes import random_ends
from handrail.tasks.maze.task import Maze
from handrail.tasks.planned import planner

PERIOD = 20
"""The simulator's steps between updates."""
FORECAST = 1.0
"""The seconds of each ball's track that the robot is told. It assumes a straight line after that."""
RESTING = 1e-3
"""Below this speed the robot counts as stopped."""
NOTES = (
    f"Each ball patrols 3 or 4 cells of the shortest route. The robot knows the next {FORECAST:g} s of it.",
    "`once` follows its first plan. Hit at rest: a ball rolled into the stopped robot, at the goal too.",
)


def patrol(route: NDArray, random: np.random.Generator, seconds: float) -> NDArray:
    """A track, rows `[t, x, y]`, that runs to and fro along a stretch of the route's inner cells."""
    length = random.integers(3, 5)
    first = random.integers(2, len(route) - length)
    places = route[first : first + length] - 0.2 + random.uniform(-0.2, 0.2, (length, 2))
    loop = np.roll(np.vstack([places, places[-2:0:-1]]), random.integers(2 * length), 0)
    places, speed = np.tile(loop, (int(seconds), 1)), random.uniform(0.5, 1.5)
    return np.column_stack([np.r_[0, np.linalg.norm(np.diff(places, axis=0), axis=1).cumsum()] / speed, places])


def forecast(track: NDArray, now: float) -> NDArray:
    """What is known of a track at `now`."""
    end = now + FORECAST
    times = np.unique([now, *track[(track[:, 0] > now) & (track[:, 0] < end), 0], end - 1e-3, end])
    known = np.column_stack([times, *(np.interp(times, track[:, 0], axis) for axis in track[:, 1:].T)])
    return np.vstack([known, known[-1] + (known[-1] - known[-2]) / (known[-1, 0] - known[-2, 0]) * FORECAST])


def episode(model: str | None, seed: int, replan: bool, method: str = "path") -> dict[str, Any]:
    """One episode in the simulator."""
    random = np.random.default_rng(seed)
    keys, route = random_ends(random)
    scene = Scene.from_dict(keys)
    task = scene.setting
    assert isinstance(task, Maze) and scene.start and scene.goal
    balls = [(random.uniform(0.12, 0.25), patrol(route, random, task.duration + 2 * FORECAST)) for _ in range(2)]
    replanner = Replanner(planner(model, method), PERIOD * DT if replan else task.duration)
    seconds: list[float] = []
    stops: list[bool] = []
    reference = np.zeros((1, 4))

    def pilot(step: int, state: NDArray) -> NDArray:
        nonlocal reference
        if step == 0 or (replan and step % PERIOD == 0):
            tracks = [(radius, forecast(track, step * DT)) for radius, track in balls]
            scene.constraints = [Ball(track[0, 1:], radius, track=track) for radius, track in tracks]
            began = perf_counter()
            command = replanner.update(scene, state, step * DT, seed + step)
            seconds.append(perf_counter() - began)
            stops.append(command.stopping)
            reference = command.trajectory.select("x", "y", "vx", "vy").numpy()
        return reference[np.minimum((step % PERIOD if replan else step) + np.arange(2), len(reference) - 1)]

    result = drive(task.simulator, task.layout, np.array([*scene.start, 0, 0]), scene.goal, pilot)
    scene.constraints = [Ball(track[0, 1:], radius, track=track) for radius, track in balls]
    path, times = result.trajectory.select("x", "y"), np.arange(len(result.trajectory)) * DT
    moves = np.flatnonzero(np.diff(np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1) > RESTING * DT, 0])).reshape(
        -1, 2
    )
    hit = result.touched or any(not check(scene, path[a : b + 1], times=times[a : b + 1]) for a, b in moves)
    resting = not hit and not check(scene, path, times=times)
    return {
        "hit": hit,
        "resting": resting,
        "arrived": result.arrived,
        "score": result.score,
        "stops": sum(stops),
        "seconds": seconds,
    }


def run(options: Namespace) -> None:
    """Print the table."""
    rows = []
    for method, replan in product(options.methods or ("path", "route"), (True, False)):
        jobs = [
            {"model": options.model, "seed": options.seed * 2**20 + i, "replan": replan, "method": method}
            for i in range(options.episodes)
        ]
        results = Runner(options).map(episode, jobs)
        seconds = [value for result in results for value in result["seconds"]]
        rows.append(
            {
                "Method": f"{method}, {'replanning' if replan else 'once'}",
                "Collisions while moving": sum(result["hit"] for result in results),
                "Hit at rest": sum(result["resting"] for result in results),
                "At the goal": share([result["arrived"] for result in results]),
                "Score": mean(result["score"] for result in results),
                "Stops an episode": mean(float(result["stops"]) for result in results),
                "Update, median s": median(seconds),
                "p99 s": float(np.quantile(seconds, 0.99)),
            }
        )
    Runner(options).report("moving", f"Two moving obstacles, {options.episodes} episodes", rows, NOTES)
