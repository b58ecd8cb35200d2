"""Pieces of a model's samples, joined where they agree."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from handrail.arrays import Array
from handrail.planning.consensus import Consensus, evenly

DOUBT = 2.0
"""A place with just its quorum costs this much more to pass than one on which very many agree."""
DEPTH_COST = 20.0
"""The same for one that lies as deep in a constraint as the reach."""
HOOK = 2.5
"""A start or a goal is joined to places within this many times the reach."""


class Ways:
    """A graph of the places of several `groups` of samples. The first group has the most."""

    def __init__(self, groups: Sequence[Consensus], reach: float) -> None:
        self.groups, self.reach = groups, reach
        self.places = np.vstack([own.places for own in groups])
        self.costs = np.hstack(
            [np.where(own.agreed, 1 + DOUBT * (own.quorum / own.support) ** 2, np.inf) for own in groups]
        )
        offsets = np.cumsum([0, *(len(own.places) for own in groups)])
        moves = [own.moves(own.quorum) + offset for own, offset in zip(groups, offsets, strict=False)]
        for one, other in combinations(range(len(groups)), 2):
            near = groups[one].tree.sparse_distance_matrix(groups[other].tree, groups[0].radius, output_type="ndarray")
            links = np.column_stack([near["i"] + offsets[one], near["j"] + offsets[other]])
            moves += [links, links[:, ::-1]]
        self.moves = np.vstack(moves)

    def cheapest(self, start: Array, goal: Array, depths: Array) -> Array | None:
        """The cheapest way (point, axis), or None.

        Args:
            depths: (place,): how deep each lies in a constraint. Deeper than the reach, it is closed.
        """
        count, radius, places = len(self.places), self.groups[0].radius, np.vstack([self.places, start, goal])
        node_costs = np.where(depths < self.reach, self.costs + DEPTH_COST * (depths.clip(0) / self.reach) ** 2, np.inf)
        hooks = []
        for end in (count, count + 1):
            distances = np.where(node_costs < np.inf, np.linalg.norm(self.places - places[end], axis=1), np.inf)
            near = np.flatnonzero(distances <= min(distances.min() + radius, HOOK * self.reach))
            hooks.append(np.column_stack([np.full(len(near), end), near]))
        edges = np.vstack([self.moves, hooks[0], hooks[1][:, ::-1]])
        lengths = np.linalg.norm(np.diff(places[edges], axis=1)[:, 0], axis=1) + 1e-12
        costs = lengths * np.append(node_costs, [1.0, 1.0])[edges].mean(1)
        graph = csr_array((costs[costs < np.inf], edges[costs < np.inf].T), shape=(count + 2, count + 2))
        previous, way = dijkstra(graph, indices=count, return_predecessors=True)[1].tolist(), [count + 1]
        while previous[way[-1]] >= 0:
            way.append(previous[way[-1]])
        if way[-1] != count:
            return None
        points = evenly(places[way[::-1]], radius / 2)
        points[1:-1] = gaussian_filter1d(points, 2.0, axis=0, mode="nearest")[1:-1]
        return self.groups[0].centered(points)
