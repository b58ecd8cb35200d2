"""Checked plans alone, in batches, and among ever more constraints. The network takes a GPU if there is one."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from time import perf_counter

import numpy as np

from handrail.constraints import Ball, Box, Constraint
from handrail.models.distributed import device
from handrail.models.model import Model
from handrail.planning import Planner
from handrail.planning.batch import BLOCK
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.scene import Scene
from handrail.tasks.maze.scenes import published, random_scene

DISTINCT = 80
"""How many random scenes there are. Larger batches repeat them, with other seeds."""


def rows(quick: bool) -> list[Row]:
    """Means over whole calls. A pool is warmed up first, as one that a program keeps would be."""
    planner, count, cores = Planner(Model.load("maze-large").to(device())), 4 if quick else 1024, os.cpu_count() or 1
    fresh = [random_scene(1, index) for index in range(min(count, DISTINCT))]
    fresh = [{key: value for key, value in keys.items() if key != "kind"} for keys in fresh]
    sets = {"published": [published()], "random, with walls": fresh}
    table = []
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        for name, keys in sets.items():
            scenes = [Scene.from_dict(keys[i % len(keys)]) for i in range(count)]
            table.append(_row(name, planner, scenes[:DISTINCT], 1))
            table.append(_row(name, planner, scenes[: 4 * DISTINCT], BLOCK))
            if not quick:
                planner.plan_all(scenes[:1] * BLOCK * cores, pool=pool)
                table.append(_row(name, planner, scenes, count, pool) | {"Processes": cores})
    return [*table, *_crowds(planner, ((30, 0),) if quick else ((1, 0), (30, 0), (1000, 0), (10_000, 0), (30, 15)))]


def _row(name: str, planner: Planner, scenes: list[Scene], batch: int, pool: Executor | None = None) -> Row:
    planner.plan(scenes[0])
    began = perf_counter()
    if batch == 1:
        plans = [planner.plan(scene, seed) for seed, scene in enumerate(scenes)]
    else:
        plans = planner.plan_all(scenes, pool=pool)
    each = (perf_counter() - began) / len(plans)
    row: Row = {"Scenes": name, "Network on": device().type, "Batch": batch, "Processes": 1}
    return row | {"ms a plan": 1e3 * each, "Plans a second": 1 / each, "Safe": share(plans)}


def _crowds(planner: Planner, sizes: tuple[tuple[int, int], ...]) -> Iterator[Row]:
    """Pebbles that are strewn over the maze, but for the middle of its corridors. Some may roll."""
    for count, rolling in sizes:
        random, ends = np.random.default_rng(0), {key: published()[key] for key in ("task", "start", "goal")}
        places = random.uniform((0, 0), (8, 11), (8 * count + 50, 2))
        places = places[np.abs(places + 0.2 - np.round(places + 0.2)).min(1) > 0.22]
        places = places[np.linalg.norm(places[:, None] - [ends["start"], ends["goal"]], axis=2).min(1) > 0.3][:count]
        pebbles: list[Constraint] = [Ball(place, 0.02, velocity=random.normal(0, 0.2, 2)) for place in places[:rolling]]
        pebbles += [Ball(place, 0.02) for place in places[rolling::2]]
        pebbles += [Box(place, [0.03, 0.02]) for place in places[rolling + 1 :: 2]]
        name = f"pebbles: {len(pebbles):,}{f', {rolling} rolling' * bool(rolling)}"
        yield _row(name, planner, [Scene(pebbles, **ends)] * 8, 1)
