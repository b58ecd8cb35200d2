"""A noisy driver that rolls the ball between random places, and rests at some of them."""

import math

import numpy as np
from numpy.typing import NDArray

from handrail.errors import InputError, require
from handrail.floorplan import FloorPlan
from handrail.tasks.maze.layouts import RADIUS, Layout
from handrail.tasks.maze.simulator import Simulator

SPACING = 0.1
"""The roads' cell size, in metres, where the floor plan's is coarser."""
ROOM = 0.5
"""The driver prefers to keep this far from walls."""


class Roads:
    """Shortest routes over the largest connected part of a floor plan that the ball fits through."""

    def __init__(self, floor: FloorPlan) -> None:
        ndimage, sparse = require("scipy.ndimage", "maze"), require("scipy.sparse", "maze")
        self._search = require("scipy.sparse.csgraph", "maze").dijkstra
        split = math.ceil(floor.resolution / SPACING)
        fine = FloorPlan(floor.blocked.repeat(split, 0).repeat(split, 1), floor.resolution / split, floor.origin)
        room = (ndimage.distance_transform_edt(np.pad(~fine.blocked, 1))[1:-1, 1:-1] - 0.5) * fine.resolution
        parts, count = ndimage.label(room >= 2 * RADIUS)
        if not count:
            raise InputError(f"the map has no free space wider than {4 * RADIUS:g} m for the ball to roll in")
        usable = parts == np.bincount(parts[parts > 0]).argmax()
        cells = np.argwhere(usable)
        self.places, self.spacing = fine.centers(cells), fine.resolution
        index = np.full(np.add(usable.shape, 2), -1)
        index[1:-1, 1:-1][usable] = np.arange(len(cells))
        toll = 1 + 8 * np.clip(1 - room[usable] / ROOM, 0, None)
        steps = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j])
        neighbours = index[tuple((cells[:, None] + steps + 1).transpose(2, 0, 1))]
        source, step = np.nonzero(neighbours >= 0)
        cost = np.hypot(*steps.T)[step] * toll[source]
        self._graph = sparse.csr_array((cost, (source, neighbours[source, step])), shape=(len(cells),) * 2)

    def route(self, start: int, goal: int) -> list[list[float]]:
        """The positions along the cheapest way between two of `places`."""
        towards = self._search(self._graph, indices=goal, return_predecessors=True)[1]
        way = [start]
        while way[-1] != goal:
            way.append(towards[way[-1]])
        return self.places[way].tolist()


class Demonstrator:
    """Makes episodes of rows `[ax, ay, x, y, vx, vy]` on the simulator."""

    def __init__(self, layout: Layout) -> None:
        self.roads, self._simulator = Roads(layout.floor), Simulator(layout)

    def episode(self, steps: int, seed: int) -> NDArray[np.float32]:
        """One episode, which depends only on `seed`."""
        random, roads = np.random.default_rng(seed), self.roads
        here = int(random.integers(len(roads.places)))
        (x, y), vx, vy = roads.places[here].tolist(), 0.0, 0.0
        self._simulator.reset((x, y, vx, vy))
        rows: list[tuple[float, ...]] = []
        while len(rows) < steps:
            goal = int(random.integers(len(roads.places)))
            way, index = roads.route(here, goal), 0
            speed, reach = random.uniform(3.2, 4.6), random.uniform(0.55, 0.75)
            rest = int(random.integers(20, 160)) if random.random() < 0.5 else 1
            for noise_x, noise_y in random.normal(0, 0.3, (200 + int(100 * roads.spacing * len(way)), 2)).tolist():
                while index < len(way) - 1 and math.dist(way[index], (x, y)) < reach:
                    index += 1
                dx, dy = way[index][0] - x, way[index][1] - y
                gap = math.hypot(dx, dy)
                gain = min(6.0, speed / max(gap, 1e-6))
                ax = min(max(0.8 * (gain * dx - vx) + noise_x, -1.0), 1.0)
                ay = min(max(0.8 * (gain * dy - vy) + noise_y, -1.0), 1.0)
                rows.append((ax, ay, x, y, vx, vy))
                x, y, vx, vy = self._simulator.step(ax, ay)
                rest -= index == len(way) - 1 and gap < 0.1
                if rest <= 0:
                    break
            here = int(np.square(roads.places - (x, y)).sum(1).argmin())
        return np.array(rows[:steps], dtype=np.float32)
