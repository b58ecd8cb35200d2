"""The maze as a task."""

import math
from argparse import Namespace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from handrail.checking import check
from handrail.constraints import Constraint, Grid
from handrail.errors import InputError
from handrail.io.maps import read_map
from handrail.registry import get_task
from handrail.robots.body import Disc
from handrail.scene import Scene
from handrail.tasks.base import Outcome, Task
from handrail.tasks.maze.ball import Ball, feed_forward_tracker
from handrail.tasks.maze.demonstrator import Demonstrator
from handrail.tasks.maze.episode import Episode, Tracker, execute
from handrail.tasks.maze.layouts import CHANNELS, DT, LAYOUTS, RADIUS, Layout
from handrail.tasks.maze.simulator import Simulator
from handrail.trajectory import Trajectory

EPISODE = 10_000
"""The steps in one demonstration."""


class Maze(Task):
    """A ball pushed along x and y, in one of D4RL's mazes or on a user's map."""

    channels = CHANNELS
    robot = Disc(RADIUS)
    dynamics = Ball()

    def __init__(self, name: str, layout: Layout | None = None) -> None:
        self.name, self.layout = name, layout or LAYOUTS[name]
        self.model = name if name == "maze-large" else None
        self.duration = self.layout.steps * DT

    @cached_property
    def _walls(self) -> Grid:
        floor = self.layout.floor
        return Grid(floor.blocked, floor.resolution, floor.origin, name="walls")

    @cached_property
    def simulator(self) -> Simulator:
        """The task's one simulator."""
        return Simulator(self.layout)

    @cached_property
    def demonstrator(self) -> Demonstrator:
        """The task's one demonstrator."""
        return Demonstrator(self.layout)

    def walls(self) -> list[Constraint]:
        return [self._walls]

    def execute(self, scene: Scene, plan: Trajectory, tracker: Tracker = feed_forward_tracker) -> Episode:
        """Run a plan in the simulator, whose only solid things are the walls."""
        return execute(self.simulator, self.layout, plan, scene.goal or plan.select("x", "y")[-1].tolist(), tracker)

    def run(self, scene: Scene, model: str | None, method: str, seed: int, execute: bool) -> Outcome:
        from handrail.tasks.planned import planned

        outcome = planned(scene, model, method, seed)
        if execute and outcome.plan is not None:
            episode = self.execute(scene, outcome.plan)
            outcome.executed, outcome.executed_report = episode.trajectory, check(scene, episode.trajectory)
            outcome.details |= {
                "score": episode.score,
                "reached_goal": episode.arrived,
                "touched_wall": episode.touched,
            }
        return outcome

    def collect(self, options: Namespace) -> None:
        from handrail.io.datasets import write_demonstrations
        from handrail.jobs import run_jobs
        from handrail.models.data import Demonstrations

        steps = options.steps or 1_000_000
        lengths = np.diff([*range(0, steps, EPISODE), steps])
        jobs = [{"task": self.name, "steps": int(n), "seed": options.seed * 2**20 + i} for i, n in enumerate(lengths)]
        episodes = run_jobs(demonstration, jobs, options.journal, options.workers, options.ray)
        write_demonstrations(options.out, Demonstrations(np.concatenate(episodes), lengths.cumsum(), 2), self.name)

    def train(self, options: Namespace) -> None:
        import torch

        from handrail.io.datasets import read_demonstrations
        from handrail.models.distributed import device
        from handrail.models.training import Recipe, train
        from handrail.tasks.maze.recipe import prepare

        data = read_demonstrations(options.data)
        if data.rows.shape[1] != len(CHANNELS):
            raise InputError(f"{options.data} has {data.rows.shape[1]} columns, and a maze has {', '.join(CHANNELS)}")
        recipe = Recipe(options.steps or 8000, options.batch or 32, rate=3e-3, seed=options.seed)
        torch.manual_seed(options.seed)
        layout, task = self.layout, self.name if self.name in LAYOUTS else "maze-large"
        model, loss = prepare(data, task, layout.horizon, layout.stride, options.objective, recipe.batch)
        train(model.to(device()), loss, recipe, options.out, options.resume)


def demonstration(task: str, steps: int, seed: int) -> NDArray[np.float32]:
    """One episode of `collect`."""
    maze = get_task(task)
    assert isinstance(maze, Maze)
    return maze.demonstrator.episode(steps, seed)


def on_map(path: Path) -> Maze:
    """The ball on a map. A plan spans its width plus its height, and an episode lasts twice as long."""
    grid = read_map(path)
    return _on_grid(str(path.resolve()), grid)


@lru_cache(maxsize=4)
def _on_grid(name: str, grid: Grid) -> Maze:
    if grid.angle:
        raise InputError(f"{name}: the simulator needs a map whose origin has no yaw")
    west, east, south, north = grid.floor.extent
    stride = math.ceil((east - west + north - south) / 20)
    return Maze(name, Layout(grid.floor, 800 * stride, stride=stride))
