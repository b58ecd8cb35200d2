"""Branch and bound for the least clearance between one group of constraints and a motion."""

import math
from collections.abc import Iterator

import numpy as np

from handrail.arrays import Array, axis_major, dot, norm
from handrail.binding import Group, rates
from handrail.checking.bounds import convex_bound, euclidean_bound, lipschitz_bound
from handrail.checking.least import Least

SPLITS = (8, 64)
FEW = 2**9
"""A line is split in the larger number of pieces if that makes no more than `FEW` distances."""
ROUNDS = 24
TOLERANCE = 2e-5
"""How exactly the clearance is found, in physical units. Its sign is pursued further."""
BLOCK = 2**16
"""The most distances computed at once."""
MANY = 2**12
STRETCHES = (1024, 64, 8)
"""With more than `MANY` distances to compute, whole stretches of these many lines are ruled out first."""
PRECISION_BUDGET = 2**17
PROOF_BUDGET = 2**23
"""The distances spent, beyond those at the rows, on the clearance's last digits and on its sign."""
_SHARES = {pieces: np.linspace(0, 1, pieces + 1)[:, None] for pieces in SPLITS}


def nodes_of(states: Array, times: Array | None) -> Array:
    """(row, channel + 2): the time and the row's number are added, to be split along with the rest."""
    nodes = np.empty((len(states), states.shape[1] + 2), order="F")
    nodes[:, :-2], nodes[:, -2], nodes[:, -1] = states, 0.0 if times is None else times, np.arange(len(states))
    return nodes


class Search:
    """Finds the least clearance of `nodes`, with straight lines between them.

    Lines whose lower bound cannot beat the least clearance seen are dropped. The others are split, until the bound
    meets the clearance or a budget ends. With `escape`, a pair that starts inside its margin only has to go no deeper.
    Clearances above `ceiling` are of no interest; with None, only the sign is.
    """

    def __init__(self, group: Group, nodes: Array, escape: bool, ceiling: float | None) -> None:
        self.group, self.shape, self.padding, self.nodes = group, group.shape, group.padding, nodes
        self.least, self.ceiling, self.blur = Least(name=group.names[0]), ceiling, 0 * group.padding
        self.spare = PRECISION_BUDGET + 8 * len(nodes) * self.padding.size
        if self.shape.track and not self.shape.track.endless:
            self._insert(self.shape.track.times)
        if escape and not self.shape.order and group.margins.any():
            start = self.shape.measure(self._points(self.nodes[:1]))[0][0] - self.padding
            within = (start < 1e-4 * group.margins) & (start > -group.margins)
            self.padding = self.padding + np.where(within, np.maximum(start - 1e-4 * group.margins, -group.margins), 0)

    def run(self) -> Least:
        """Search the whole motion."""
        least, nodes, order = self.least, self.nodes, self.shape.order
        if order:
            speeds, rows = rates(self.group.select(nodes), nodes[:, -2], order), nodes[:-order, -1] + order / 2
            for block in self._blocks(len(rows), 1):
                clearances = self.shape.distance(speeds[block, None, None]) - self.padding
                least.see(clearances, rows[block], self.group.names)
            least.bound = least.value
            return least
        runs = (nodes if len(nodes) > 1 else nodes[[0, 0]])[None]
        for length in STRETCHES if self.shape.lipschitz is not None else ():
            many = runs[..., 0].size * self.padding.size > MANY and runs.shape[1] > (length > 8) * 2 * length
            if many and not len(runs := self._near(_stretches(runs, length))):
                return least
        runs = _stretches(runs, max(1, BLOCK // self.padding.size))
        for done in range(ROUNDS + 1):
            blocks = self._blocks(*runs.shape[:2])
            bounds = np.concatenate([self._bound(runs[block], not done) for block in blocks])
            if done == ROUNDS or bounds.min() >= max(self._enough(), 0):
                break
            run, line = self._open(bounds)
            if not len(run):
                return least
            start, end = runs[run, line, None], runs[run, line + 1, None]
            runs = start + _SHARES[SPLITS[len(run) * self.padding.size * SPLITS[1] <= FEW]] * (end - start)
            runs[:, -1:] = end
            self.spare -= runs[..., 0].size * self.padding.size
        least.prove(bounds)
        return least

    def _blocks(self, runs: int, nodes: int) -> Iterator[slice]:
        step = max(1, BLOCK // (nodes * self.padding.size))
        return (slice(start, start + step) for start in range(0, runs, step))

    def _enough(self) -> float:
        """A bound from here up cannot change the clearance that is reported."""
        return -math.inf if self.ceiling is None else min(self.least.value, self.ceiling) - TOLERANCE

    def _near(self, runs: Array) -> Array:
        """The runs (run, node, column) that matter. Members that do not matter to any of them are dropped too.

        A run lies within a ball round its middle node.
        """
        by_run, by_member, middle = [], np.full(len(self.group.names), np.inf), runs.shape[1] // 2
        for block in self._blocks(len(runs), -(-runs.shape[1] // len(by_member))):
            nodes = runs[block]
            points = self._points(nodes)
            radius = norm(points - points[:, middle, None]).max(1) * (1 + 2.0**-48)
            if self.group.linkage is not None:
                radius = radius + self._sag(nodes).max(1)
            clearances = self._look(points[:, middle], nodes[:, middle, -1], True)[0] - self.padding
            bound = clearances - radius * (self.shape.lipschitz or 0.0) - self._blur(nodes, points)
            by_run.append(_lowest(bound))
            by_member = np.minimum(by_member, np.fmax(bound.min((0, 1)), -np.inf))
        bounds = np.concatenate(by_run)
        enough = self._enough() if self.least.value < 0 else max(self._enough(), 0)
        self.least.prove(bounds[bounds >= enough])
        self.least.prove(by_member[by_member >= enough])
        if 0 < len(members := np.flatnonzero(by_member < enough)) < len(by_member):
            self.group, self.padding, self.blur = (
                self.group.only(members),
                self.padding[:, members],
                self.blur[:, members],
            )
            self.shape = self.group.shape
        return runs[bounds < enough]

    def _open(self, bounds: Array) -> tuple[Array, ...]:
        """The indices of the lines to split next. The bounds of the others become final."""
        least, flat, cost = self.least, bounds.ravel(), (SPLITS[0] + 1) * self.padding.size
        chosen = flat < self._enough()
        if np.count_nonzero(chosen) > (most := max(self.spare, 0) // (2 * cost)):
            chosen[flat.argsort()[most:]] = False
        if least.bound >= 0 and least.value >= self.blur.min() and (self.ceiling or 0) >= 0:
            unproved = flat < 0
            if np.count_nonzero(unproved) * cost < PROOF_BUDGET + self.spare:
                chosen |= unproved
        chosen &= not math.isnan(least.value)
        least.prove(flat[~chosen])
        return chosen.reshape(bounds.shape).nonzero()

    def _points(self, nodes: Array) -> Array:
        return self.group.points(nodes, nodes[..., -2])

    def _sag(self, nodes: Array) -> Array:
        """How far each sphere may stray from its chord, (run, line, sphere, 1)."""
        assert self.group.linkage is not None
        joints = self.group.select(nodes)
        return axis_major(self.group.linkage.sag(joints[:, :-1], joints[:, 1:])[..., None])

    def _look(self, points: Array, rows: Array, coarse: bool) -> tuple[Array, Array]:
        """The distances and, for a convex shape, their gradients. The least clearance among them is noted.

        A `coarse` look takes a shape's quick distance, which may lie low, and measures only where that is least.
        """
        shape, names = self.shape, self.group.names
        if not (coarse and shape.rough):
            values, gradients = shape.measure(points)
            self.least.see(values - self.padding, rows, names)
            return values, points if gradients is None else gradients
        values, gradients = shape.linearize(points)
        clearances = values - self.padding
        if self.ceiling is None and clearances.min() >= 0:
            self.least.see(clearances, rows, names)
        else:
            lowest = (*np.unravel_index(_lowest(clearances).argmin(), rows.shape), None)
            self.least.see(shape.measure(points[lowest])[0] - self.padding, rows[lowest], names)
        return values, gradients

    def _blur(self, nodes: Array, points: Array) -> Array:
        """How much rounding may hide (sphere, member), on the lines between `nodes`, whose `points` these are."""
        shape = self.shape
        if shape.rounding:
            size = float(np.abs(points).max())
            if self.group.linkage or shape.track:
                size += float(np.abs(self.group.select(nodes)).max())
            if shape.track:
                size += shape.track.magnitude(nodes[..., -2])
            blur = shape.rounding * ((shape.lipschitz or 1.0) * (size + self.group.magnitudes) + self.padding)
            self.blur = np.maximum(self.blur, blur)
        return self.blur

    def _bound(self, nodes: Array, coarse: bool) -> Array:
        """A lower bound (run, line) for each line between neighbours of `nodes` (run, node, column)."""
        shape, points = self.shape, self._points(nodes)
        values, gradients = self._look(points, nodes[..., -1], coarse)
        start, end, chord = values[:, :-1], values[:, 1:], points[:, 1:] - points[:, :-1]
        if shape.curvature == "concave":
            bound = np.minimum(start, end)
        elif shape.curvature == "convex":
            bound = convex_bound(start, end, dot(gradients[:, :-1], chord), dot(gradients[:, 1:], chord))
        elif shape.lipschitz is None:
            bound = np.minimum(start, end)  # Constraint.fault has already ruled out a proof
        elif shape.curvature == "euclidean":
            bound = euclidean_bound(start, end, norm(chord))
        else:
            bound = lipschitz_bound(start, end, norm(chord) * shape.lipschitz)
        if self.group.linkage is not None:
            bound = bound - (shape.lipschitz or 1.0) * self._sag(nodes)
        return _lowest(bound - (self.padding + (self._blur(nodes, points) if coarse else self.blur)))

    def _insert(self, knots: Array) -> None:
        """Add a node wherever the constraint turns, so that the motion relative to it is straight between nodes."""
        nodes, clock = self.nodes, self.nodes[:, -2]
        knots = knots[(knots > clock[0]) & (knots < clock[-1])]
        after = np.searchsorted(clock, knots)
        share = (knots - clock[after - 1]) / (clock[after] - clock[after - 1])
        self.nodes = np.insert(nodes, after, nodes[after - 1] + share[:, None] * (nodes[after] - nodes[after - 1]), 0)


def _lowest(values: Array) -> Array:
    """The least over spheres and members, with NaN as the worst."""
    return np.fmax(np.minimum.reduce(values, (-2, -1)), -np.inf)


def _stretches(runs: Array, length: int) -> Array:
    """Runs cut into runs of at most `length` lines. The last is filled up with its last node."""
    if (lines := runs.shape[1] - 1) <= length:
        return runs
    index = np.arange(0, lines, length)[:, None] + np.arange(length + 1)
    return runs.transpose(2, 0, 1).take(index, 2, mode="clip").reshape(runs.shape[2], -1, length + 1).transpose(1, 2, 0)
