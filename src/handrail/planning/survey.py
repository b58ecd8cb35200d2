"""Many samples between many places: the ways that a model knows, whatever the start and the goal."""

from collections.abc import Callable
from itertools import chain

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from handrail.arrays import Array
from handrail.planning.consensus import LEAST_QUORUM, Consensus, evenly

ROUNDS, FIRST_SAMPLES, SAMPLES = 4, 192, 96
"""The first round's ends are random. Later ones lie where earlier samples went, and only those rounds count."""
APART = 0.25
"""The typical distance between a sample's ends, as a share of the model's range."""
TRIMMED, FIRST_TRIMMED = 0.8, 3.0
"""So many times the reach is cut from each end of a sample: it is there because it was told to be."""
JUMP = 3.0
"""A sample whose step is this many times the reach has not joined its ends, and does not count."""
REGION, RARITY = 1.5, 1.5
"""An end's chance falls with this power of the traffic within so many times the reach."""
WANDER = 0.3
"""Ends are scattered by this share of the reach."""
BRISK = 0.995
"""The quantile of the model's speeds at which pieces are followed."""
LONG = 0.8
"""The quantile of the samples' lengths that counts as long."""


class Survey:
    """It does not depend on a scene, so a planner makes it once.

    Args:
        draw: the model's paths (path, row, axis) between pairs of places (path, 2, axis).
        limits: (2, axis): the least and the greatest place that the model knows.
    """

    def __init__(self, draw: Callable[[Array], Array], limits: Array, reach: float, dt: float) -> None:
        self.reach, random, (low, high) = reach, np.random.default_rng(0), limits
        spread, rounds = APART * float((high - low).max()), []
        starts = random.uniform(low, high, (FIRST_SAMPLES, len(low)))
        pairs = np.stack([starts, (starts + spread * random.standard_normal(starts.shape)).clip(low, high)], 1)
        for done in range(ROUNDS):
            paths = draw(pairs)
            steps = np.linalg.norm(np.diff(paths, axis=1), axis=2)
            trimmed = (
                self._trimmed(path, TRIMMED if done else FIRST_TRIMMED) for path in paths[steps.max(1) < JUMP * reach]
            )
            rounds.append([path for path in trimmed if len(path) > 1] or [limits[:1].repeat(2, 0)])
            if done < ROUNDS - 1:
                pairs = self._pairs([*chain(*(rounds[1:] or rounds))], spread, random).clip(low, high)
        self.consensus = Consensus([*chain(*rounds[1:])], reach)
        self.speed = max(float(np.quantile(steps, BRISK)) / dt, 1e-9)
        """A brisk speed of the model's."""

    def _trimmed(self, path: Array, reaches: float) -> Array:
        points = evenly(path, self.reach / 6)
        return points[round(6 * reaches) : -round(6 * reaches)]

    def _pairs(self, paths: list[Array], spread: float, random: np.random.Generator) -> Array:
        """Ends where several `paths` went, more often in regions where few did, and in the middle of those.

        They are never further apart along known ways than a long sample is: the model would have to invent a short cut.
        """
        consensus = Consensus(paths, self.reach)
        places, support = consensus.places, consensus.support
        busiest = np.array(
            [support[near].max() for near in consensus.tree.query_ball_point(places, REGION * self.reach)]
        )
        weights = (support >= LEAST_QUORUM) * (support / busiest) ** 2 / busiest.clip(
            consensus.quorum
        ) ** RARITY + 1e-12
        starts = random.choice(len(places), SAMPLES, p=weights / weights.sum())
        moves = consensus.moves(LEAST_QUORUM)
        graph = csr_array((np.linalg.norm(np.diff(places[moves], axis=1)[:, 0], axis=1), moves.T), (len(places),) * 2)
        longest = np.quantile([np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in paths], LONG)
        within = dijkstra(graph, False, starts) <= longest
        chances = within * weights * np.exp(-np.square(places - places[starts, None]).sum(2) / (2 * spread**2))
        pairs = places[np.column_stack([starts, [random.choice(len(places), p=own / own.sum()) for own in chances]])]
        return pairs + random.normal(0, WANDER * self.reach, pairs.shape)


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
