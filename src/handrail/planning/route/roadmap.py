"""The places that the model goes, as a graph, and the cheapest way through those that the scene leaves free."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from handrail.arrays import Array
from handrail.planning.route.problem import RouteProblem

Indices = NDArray[np.int64]
REACH = 6
"""How far from the model's paths a route may go, in cells."""
MAX_CELLS = 8_000_000
BLOCKED = 1e4
"""The cost of a step through a constraint. Such steps only serve to find what stands in the way."""


@dataclass
class Way:
    """The cheapest way from the start to the goal."""

    places: Array | None
    """None if the model's paths do not join the two."""
    obstacle: str | None
    """The constraint that it has to pass through, if any."""
    frontier: Array
    """If it is not free: free places at the edge of what is known, on the side that has fewer."""


class Roadmap:
    """A lattice over the model's range. Only cells near a path that the model has drawn are nodes."""

    def __init__(self, problem: RouteProblem, low: Array, high: Array) -> None:
        self.problem = problem
        self.cell = max(problem.cell, float(np.prod(high - low + problem.cell) / MAX_CELLS) ** (1 / len(low)))
        self.low = low - (REACH + 2) * self.cell
        self.shape = np.ceil((high - low) / self.cell).astype(int) + 2 * REACH + 5
        self.strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        self.away = np.full(self.shape.prod(), np.inf, dtype=np.float32)  # to the nearest path, in cells
        self.node = np.full(len(self.away), -1, dtype=np.int32)
        self.moves = np.array([move for move in itertools.product((-1, 0, 1), repeat=len(low)) if any(move)])
        self.lengths = np.linalg.norm(self.moves, axis=1)
        stamp = np.indices((2 * REACH + 1,) * len(low)).reshape(len(low), -1).T - REACH
        apart = np.linalg.norm(stamp, axis=1)
        self._stamp, self._apart = stamp[apart <= REACH] @ self.strides, apart[apart <= REACH].astype(np.float32)
        self.cells, self.entry = np.zeros(0, dtype=int), np.zeros(0, dtype=int)
        self.places, self.normal = np.zeros((0, len(low))), np.zeros((0, len(low)))
        self.margin, self.blocked = np.zeros(0), np.zeros(0, dtype=bool)

    def locate(self, places: Array) -> Indices:
        """The cells of `places` (..., axis)."""
        index = np.rint((places - self.low) / self.cell).astype(int)
        return np.clip(index, REACH + 1, self.shape - REACH - 2) @ self.strides

    def add(self, points: Array) -> None:
        """Take in the cells round `points` (..., axis)."""
        visited = np.unique(self.locate(points))
        np.minimum.at(self.away, (visited[:, None] + self._stamp).ravel(), np.tile(self._apart, len(visited)))
        new = np.flatnonzero((self.away < np.inf) & (self.node < 0))
        self.node[new] = np.arange(len(new)) + len(self.cells)
        places = np.stack(np.unravel_index(new, self.shape), 1) * self.cell + self.low
        margin, entry, normal = np.full(len(new), np.inf), np.zeros(len(new), dtype=int), 0 * places
        if self.problem.still and len(new):
            margin, normal, entry, _ = (part[:, 0] for part in self.problem.still.nearest(places, 1))
            margin = margin / self.cell
        added = {"cells": new, "places": places, "margin": margin, "entry": entry, "normal": normal, "blocked": new < 0}
        for name, values in added.items():
            setattr(self, name, np.concatenate([getattr(self, name), values]))

    def block(self, place: Array) -> None:
        """Close the passage at a place, because no checked motion through it was found."""
        self.blocked |= np.abs(self.places - place).max(1) <= 1.5 * self.cell

    def edges(self) -> tuple[Indices, Array, NDArray[np.bool_]]:
        """For each (node, move): the node that it leads to, or -1; its cost; and whether it is free."""
        neighbours = self.node[self.cells[:, None] + self.moves @ self.strides]
        free = (self.margin > 0) & ~self.blocked
        clear = free[neighbours] & free[:, None]
        near = np.flatnonzero(free & (self.margin < math.sqrt(len(self.low))))  # a thin wall may lie between two nodes
        other = neighbours[near]
        falls = np.maximum(-self.normal[near] @ self.moves.T, 0)
        rises = np.maximum((self.normal[other] * self.moves).sum(-1), 0)
        clear[near] &= rises * self.margin[near, None] + falls * np.minimum(self.margin[other], 2) >= rises * falls
        loyalty = 0.003 if self.problem.mapped else 0.3
        node_cost = 1 + loyalty * self.away[self.cells] ** 2 + 3 * np.clip(1 - self.margin / 0.8, 0, 1) ** 2
        return neighbours, node_cost[neighbours] * self.lengths, clear

    def nearest(self, place: Array) -> int:
        """The node that a free place is joined to: the nearest free one on its side of whatever is close."""
        around = self.node[self.locate(place) + self._stamp[self._apart <= 2.3]]
        offset = (place - self.places[around]) / self.cell
        behind = (self.margin[around] <= 0) | (self.margin[around] + (offset * self.normal[around]).sum(1) < -0.3)
        return int(around[(np.linalg.norm(offset, axis=1) + 10 * behind).argmin()])

    def search(self, start: Array, goal: Array) -> Way:
        """The cheapest way between two places, which must have been added."""
        neighbours, costs, clear = self.edges()
        source, target = self.nearest(start), self.nearest(goal)
        known = neighbours >= 0
        distances, previous = _shortest(neighbours, np.where(clear & known, costs, np.inf), source)
        if distances[target] < np.inf:
            return Way(np.vstack([start, self.places[_trace(previous, target)[1:-1]], goal]), None, self.places[:0])
        from_goal = _shortest(neighbours, np.where(clear & known, costs, np.inf), target)[0]
        rim = ~known.all(1) & (self.margin > 0)
        frontier = min((self.places[rim & (side < np.inf)] for side in (distances, from_goal)), key=len)
        node_costs = (
            BLOCKED
            * (1 + self.away[self.cells])
            * (1 + 20 * self.problem.still.maps[self.entry] if self.problem.still else 1)
        )
        distances, previous = _shortest(
            neighbours, np.where(known, costs + ~clear * node_costs[neighbours], np.inf), source
        )
        if distances[target] == np.inf or not self.problem.still:
            return Way(None, None, frontier)
        way = np.array(_trace(previous, target))
        depth = (
            np.minimum(self.margin[way], 1)
            + 1e3 * self.problem.still.maps[self.entry[way]]
            - 1e6 * (self.margin[way] < 1)
        )
        return Way(self.places[way], self.problem.still.names[self.entry[way[depth.argmin()]]], frontier)


def _shortest(neighbours: Indices, costs: Array, source: int) -> tuple[Array, Indices]:
    count, moves = neighbours.shape
    rows = np.arange(0, count * moves + 1, moves, dtype=np.int32)
    graph = csr_array((costs.ravel(), np.maximum(neighbours, 0).ravel(), rows), shape=(count, count))
    return dijkstra(graph, indices=source, return_predecessors=True)


def _trace(previous: Indices, target: int) -> list[int]:
    steps, way = previous.tolist(), [target]
    while steps[way[-1]] >= 0:
        way.append(steps[way[-1]])
    return way[::-1]
