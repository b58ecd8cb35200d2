"""Pieces of many samples, joined where they agree: the ways that a model knows, whatever the start and the goal."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from handrail.arrays import Array
from handrail.planning.consensus import Consensus, evenly

ROUNDS, SAMPLES = 4, 96
"""The first round's ends are random. Later ones lie where earlier samples went, and only those rounds count."""
APART = 0.25
"""The typical distance between a sample's ends, as a share of the model's range."""
TRIMMED = 1.2
"""So many times the reach is cut from each end of a sample: it is there because it was told to be."""
JUMP = 3.0
"""A sample whose step is this many times the reach has not joined its ends, and does not count."""
DOUBT = 2.0
"""A place with just its quorum costs this much more to pass than one on which very many agree."""
HOOK = 2.5
"""A start or a goal is joined to places within this many times the reach."""


class Survey:
    """It does not depend on a scene, so a planner makes it once.

    Args:
        draw: the model's paths (path, row, axis) between pairs of places (path, 2, axis).
        limits: (2, axis): the least and the greatest place that the model knows.
    """

    def __init__(self, draw: Callable[[Array], Array], limits: Array, reach: float, dt: float) -> None:
        self.reach, random, (low, high) = reach, np.random.default_rng(0), limits
        spread, kept, steps = APART * float((high - low).max()), list[Array](), []
        starts = random.uniform(low, high, (SAMPLES, len(low)))
        pairs = np.stack([starts, (starts + spread * random.standard_normal(starts.shape)).clip(low, high)], 1)
        for done in range(ROUNDS):
            paths = draw(pairs)
            steps.append(np.linalg.norm(np.diff(paths, axis=1), axis=2))
            whole = [self._trimmed(path) for path in paths[steps[-1].max(1) < JUMP * reach]]
            kept = (kept if done > 1 else []) + [path for path in whole if len(path) > 1]
            self.consensus = consensus = Consensus(kept or [limits[:1].repeat(2, 0)], reach)
            pairs = self._pairs(consensus, spread, random)
        self.speed = max(float(np.quantile(steps, 0.85)) / dt, 1e-9)
        """A brisk speed of the model's."""
        labels = consensus.tree.query(consensus.points)[1]
        moves = np.column_stack([labels[:-1], labels[1:]])[np.diff(consensus.owners) == 0]
        self._edges = np.unique(moves[consensus.agreed[moves].all(1) & (moves[:, 0] != moves[:, 1])], axis=0)

    def _trimmed(self, path: Array) -> Array:
        points = evenly(path, self.reach / 6)
        return points[round(6 * TRIMMED) : -round(6 * TRIMMED)]

    @staticmethod
    def _pairs(consensus: Consensus, spread: float, random: np.random.Generator) -> Array:
        """Ends where at least two samples went, and more often where few did."""
        places, support = consensus.places, consensus.support
        weights = (support > 1) / support.clip(consensus.quorum) + 1e-12
        starts = places[random.choice(len(places), SAMPLES, p=weights / weights.sum())]
        chances = weights * np.exp(-np.square(places - starts[:, None]).sum(2) / (2 * spread**2)) + 1e-300
        return np.stack([starts, places[[random.choice(len(places), p=own / own.sum()) for own in chances]]], 1)

    def way(self, start: Array, goal: Array, depths: Array) -> Array | None:
        """The cheapest way (point, axis) that the samples agree on, or None.

        Args:
            depths: (place,): how deep each of the consensus's places lies in a constraint. Deeper than the reach, it
                is closed.
        """
        consensus, count = self.consensus, len(self.consensus.places)
        places = np.vstack([consensus.places, start, goal])
        tolls = 1 + DOUBT * (consensus.quorum / consensus.support) ** 2 + 20 * (depths.clip(0) / self.reach) ** 2
        tolls = np.append(np.where(consensus.agreed & (depths < self.reach), tolls, np.inf), [1.0, 1.0])
        hooks = []
        for end in (count, count + 1):
            distances = np.where(tolls[:count] < np.inf, np.linalg.norm(places[:count] - places[end], axis=1), np.inf)
            near = np.flatnonzero(distances <= min(distances.min() + consensus.radius, HOOK * self.reach))
            hooks.append(np.column_stack([np.full(len(near), end), near]))
        edges = np.vstack([self._edges, hooks[0], hooks[1][:, ::-1]])
        costs = np.linalg.norm(np.diff(places[edges], axis=1)[:, 0], axis=1) * tolls[edges].mean(1) + 1e-12
        graph = csr_array((costs[costs < np.inf], edges[costs < np.inf].T), shape=(count + 2, count + 2))
        previous, way = dijkstra(graph, indices=count, return_predecessors=True)[1].tolist(), [count + 1]
        while previous[way[-1]] >= 0:
            way.append(previous[way[-1]])
        if way[-1] != count:
            return None
        points = evenly(places[way[::-1]], consensus.radius / 2)
        points[1:-1] = gaussian_filter1d(points, 2.0, axis=0, mode="nearest")[1:-1]
        return consensus.centered(points)


def timed(path: Array, dt: float, speed: float, acceleration: float, first_speed: float = 0.0) -> Array:
    """Rows `dt` apart along `path` (point, axis), which end at rest and slow down for its bends."""
    points = evenly(path, speed**2 / acceleration / 16)
    steps = np.diff(points, axis=0)
    lengths = np.linalg.norm(steps, axis=1).clip(1e-12)
    turns = np.linalg.norm(np.diff(steps / lengths[:, None], axis=0), axis=1) / lengths[1:]
    curvatures = gaussian_filter1d(turns, 3.0, mode="nearest") if len(turns) else turns
    squares = np.concatenate([[first_speed**2], np.minimum(acceleration / curvatures.clip(1e-12), speed**2), [0.0]])
    gained = 2 * acceleration * np.append(0, lengths.cumsum())
    squares = np.minimum(
        np.minimum.accumulate(squares - gained) + gained, np.minimum.accumulate((squares + gained)[::-1])[::-1] - gained
    )
    speeds = np.sqrt(squares.clip(0))
    times = np.append(0, (2 * lengths / (speeds[1:] + speeds[:-1]).clip(1e-3 * speed)).cumsum())
    at = np.linspace(0, times[-1], int(times[-1] / dt) + 3)
    return np.column_stack([np.interp(at, times, axis) for axis in points.T])
