"""Where several samples of a model agree. One sample may cut through what the model knows to avoid; many do not."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from handrail.arrays import Array
from handrail.optimize.retiming import between

RADIUS = 1 / 3
"""Samples agree on a place if they pass within this share of the reach, or further if they are that sparse."""
QUORUM, LEAST_QUORUM = 0.015, 3
"""The share of the samples that must agree, and the least number."""
KERNEL = 1.7
"""The middle of the samples is their mean under a Gaussian of this many radii."""
WIDE = 2.0
"""A mean cuts bends. They are taken wide again by this many times what one blur cuts, and by a radius at most."""
INSIDE = 2.0
"""What a shift to the inside of a sharp bend counts for. A model bends round something."""
BEND, SHARP = 2.5, 0.25
"""A bend is measured over this many times the reach each way, and is sharp at this share of that off its chord."""
MOST_POINTS = 1000
"""The most points that a path is divided into."""


def evenly(path: Array, spacing: float) -> Array:
    """Points along `path` (row, axis) that are at most `spacing` apart, its ends included."""
    covered = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    count = min(int(covered[-1] / spacing) + 2, MOST_POINTS)
    return between(path, np.interp(np.linspace(0, covered[-1], count), covered, np.arange(len(path))))


def furthest_from(path: Array, other: Array, precision: float) -> tuple[float, int]:
    """How far `path` strays from the line through `other`, whatever their timing, and at which row."""
    distances = cKDTree(evenly(other, precision)).query(path)[0]
    return float(distances.max()), int(distances.argmax())


def departure(path: Array, sample: Array, reach: float) -> tuple[float, int]:
    """The same from a model's `sample`, where cutting one of its bends counts for more."""
    points, span = evenly(sample, reach / 16), round(16 * BEND)
    distances, near = cKDTree(points).query(path)
    spans = np.minimum(np.minimum(near, len(points) - 1 - near), span)
    bends = (points[near - spans] + points[near + spans]) / 2 - points[near]
    inward = ((path - points[near]) * bends).sum(1) / (distances * SHARP * BEND * reach * spans / span).clip(1e-300)
    costs = distances * np.interp(inward, [0, 1], [1, INSIDE])
    return float(costs.max()), int(costs.argmax())


class Consensus:
    """Some `paths` (row, axis), as *places*: small clusters of their points, with how many paths pass each.

    Args:
        reach: how far a correction may go from the samples.
    """

    def __init__(self, paths: Sequence[Array], reach: float) -> None:
        parts = [evenly(path, RADIUS * reach / 2) for path in paths]
        self.points, self.owners = np.vstack(parts), np.repeat(np.arange(len(parts)), [len(own) for own in parts])
        self.quorum = min(max(LEAST_QUORUM, round(QUORUM * len(paths))), len(paths))
        tree = cKDTree(self.points)
        self.radius = max(RADIUS * reach, 2 * self._sparseness(tree))
        places, support, covered = [], [], np.zeros(len(self.points), bool)
        for index in np.random.default_rng(0).permutation(len(covered)).tolist():
            if not covered[index]:
                near = tree.query_ball_point(self.points[index], self.radius)
                own = self.points[near]
                covered[near] |= np.square(own - self.points[index]).sum(1) < (0.7 * self.radius) ** 2
                places.append(own.mean(0))
                support.append(len(set(self.owners[near].tolist())))
        self.places, self.support = np.array(places), np.array(support)
        self.tree = cKDTree(self.places)

    def _sparseness(self, tree: cKDTree) -> float:
        """How far a typical point is from its quorum."""
        probes = self.points[:: len(self.points) // 64 + 1]
        distances, near = tree.query(probes, [*range(1, min(12 * self.quorum, len(self.points)) + 1)])
        firsts = (np.sort(np.unique(owners, return_index=True)[1]) for owners in self.owners[near])
        reached = [first[self.quorum - 1] if len(first) >= self.quorum else -1 for first in firsts]
        return float(np.median(distances[np.arange(len(probes)), reached]))

    @cached_property
    def agreed(self) -> Array:
        """(place,): whether it has its quorum."""
        return self.support >= self.quorum

    @cached_property
    def _agreed_tree(self) -> cKDTree:
        return cKDTree(self.places[self.agreed])

    def moves(self, support: int) -> Array:
        """(move, 2): the pairs of places with so much `support` between which some path goes."""
        return self._moves[(self.support[self._moves] >= support).all(1)]

    @cached_property
    def _moves(self) -> Array:
        labels = self.tree.query(self.points)[1]
        moves = np.column_stack([labels[:-1], labels[1:]])[np.diff(self.owners) == 0]
        return np.unique(moves[moves[:, 0] != moves[:, 1]], axis=0)

    def agrees(self, path: Array, radii: float = 1.5) -> bool:
        """Whether all of `path` (row, axis) lies within so many radii of agreed places."""
        return bool(self._agreed_tree.query(evenly(path, self.radius))[0].max() <= radii * self.radius)

    def centered(self, path: Array) -> Array:
        """`path` (row, axis) moved sideways to the middle of the samples near it. Its ends and its timing stay."""
        width = KERNEL * self.radius
        covered = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
        if covered[-1] < width:
            return path
        points = evenly(path, self.radius)
        along, moved = np.linspace(0, covered[-1], len(points)), points
        blur = np.exp(-np.square((along[:, None] - along) / width) / 2)
        blur /= blur.sum(1, keepdims=True)
        for last in (False, False, True):
            distances, near = self.tree.query(moved, [*range(1, min(48, len(self.places)) + 1)])
            weights = np.exp(-np.square(distances / width) / 2) * self.support[near] ** 2 * self.agreed[near]
            pull = (weights[..., None] * (self.places[near] - moved[:, None])).sum(1)
            pull /= weights.sum(1, keepdims=True) + self.quorum**2 / 2  # where no samples are, the path stays
            smooth = blur @ moved
            if last:
                outward = WIDE * (smooth - blur @ smooth)
                pull += outward / np.linalg.norm(outward / self.radius, axis=1, keepdims=True).clip(1)
            heading = np.gradient(smooth, axis=0)
            heading /= np.linalg.norm(heading, axis=1, keepdims=True).clip(1e-300)
            moved = moved + pull - heading * (pull * heading).sum(1, keepdims=True)
        fade = np.minimum(np.minimum(along, along[::-1]) / (3 * width), 1)[:, None]
        return path + np.column_stack([np.interp(covered, along, own) for own in (fade * (moved - points)).T])
