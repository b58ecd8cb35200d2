"""Branch and bound for the least clearance between one group of constraints and a motion."""

import math
from collections.abc import Iterator

import numpy as np

from handrail.arrays import Array, norm
from handrail.binding import Group
from handrail.checking.least import Least
from handrail.checking.lines import BLOCK, blur, floors, lowest, points_of, rates_of, sag, with_turns

SPLITS = (8, 64)
FEW = 2**9
"""A line is split in the larger number of pieces if that makes no more than `FEW` distances."""
ROUNDS = 24
TOLERANCE = 2e-5
"""How exactly the clearance is found, in physical units. Its sign is pursued further."""
MANY = 2**12
STRETCHES = (1024, 64, 8)
"""With more than `MANY` distances to compute, whole stretches of these many lines are ruled out first."""
PRECISION_BUDGET = 2**17
PROOF_BUDGET = 2**23
"""The distances spent, beyond those at the rows, on the clearance's last digits and on its sign."""
_SHARES = {pieces: np.linspace(0, 1, pieces + 1)[:, None] for pieces in SPLITS}


class Search:
    """Finds the least clearance of `nodes`, with straight lines between them.

    Lines whose lower bound cannot beat the least clearance seen are dropped. The others are split, until the bound
    meets the clearance or a budget ends. With `escape`, a pair that starts inside its margin only has to go no deeper.
    Clearances above `ceiling` are of no interest; with None, only the sign is.
    """

    def __init__(self, group: Group, nodes: Array, escape: bool, ceiling: float | None) -> None:
        self.group, self.shape, self.padding, self.nodes = group, group.shape, group.padding, with_turns(group, nodes)
        self.least, self.ceiling, self.blur = Least(name=group.names[0]), ceiling, 0 * group.padding
        self.spare = PRECISION_BUDGET + 8 * len(nodes) * self.group.entries
        self.escape = escape and not self.shape.order and bool(group.margins.any())

    def run(self) -> Least:
        """Search the whole motion."""
        least, nodes = self.least, self.nodes
        if self.shape.order:
            speeds, rows = rates_of(self.group, nodes)
            for block in self._blocks(len(rows), 1):
                clearances = self.shape.distance(speeds[block]) - self.padding
                least.see(clearances, rows[block], self.group.names)
            least.bound = least.value
            return least
        runs = (nodes if len(nodes) > 1 else nodes[[0, 0]])[None]
        for length in STRETCHES if self.shape.lipschitz is not None else ():
            many = runs[..., 0].size * self.group.entries > MANY and runs.shape[1] > (length > 8) * 2 * length
            if many and not len(runs := self._near(_stretches(runs, length))):
                return least
        runs = _stretches(runs, max(1, BLOCK // self.group.entries))
        for done in range(ROUNDS + 1):
            blocks = self._blocks(*runs.shape[:2])
            bounds = np.concatenate([self._bound(runs[block], not done) for block in blocks])
            if done == ROUNDS or bounds.min() >= max(self._enough(), 0):
                break
            run, line = self._open(bounds)
            if not len(run):
                return least
            start, end = runs[run, line, None], runs[run, line + 1, None]
            runs = start + _SHARES[SPLITS[len(run) * self.group.entries * SPLITS[1] <= FEW]] * (end - start)
            runs[:, -1:] = end
            self.spare -= runs[..., 0].size * self.group.entries
        least.prove(bounds)
        return least

    def _blocks(self, runs: int, nodes: int) -> Iterator[slice]:
        step = max(1, BLOCK // (nodes * self.group.entries))
        return (slice(start, start + step) for start in range(0, runs, step))

    def _enough(self) -> float:
        """A bound from here up cannot change the clearance that is reported."""
        return -math.inf if self.ceiling is None else min(self.least.value, self.ceiling) - TOLERANCE

    def _near(self, runs: Array) -> Array:
        """The runs (run, node, column) that matter. Members that do not matter to any of them are dropped too.

        A run lies within a ball round its middle node.
        """
        by_run, by_member, middle = [], np.full(len(self.group.names), np.inf), runs.shape[1] // 2
        for block in self._blocks(len(runs), -(-runs.shape[1] // (1 if self.group.track else len(by_member)))):
            nodes = runs[block]
            points = points_of(self.group, nodes)
            radius = norm(points - points[:, middle, None]).max(1) * (1 + 2.0**-48)
            if self.group.linkage is not None:
                radius = radius + np.max(sag(self.group, nodes), 1)
            clearances = self._look(points[:, middle], nodes[:, middle, -1], True)[0] - self.padding
            bound = clearances - radius * (self.shape.lipschitz or 0.0) - self._blur(nodes, points)
            by_run.append(lowest(bound))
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
        least, flat, cost = self.least, bounds.ravel(), (SPLITS[0] + 1) * self.group.entries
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

    def _look(self, points: Array, rows: Array, coarse: bool) -> tuple[Array, Array | None]:
        """The distances and, for a convex shape, their gradients. The least clearance among them is noted.

        A `coarse` look takes a shape's quick distance, which may lie low, and measures only where that is least.
        """
        shape, names = self.shape, self.group.names
        if not (coarse and shape.rough):
            values, gradients = shape.measure(points)
            self._ease(values[0, 0] if rows.ndim == 2 and rows[0, 0] == 0 else None)
            self.least.see(values - self.padding, rows, names)
            return values, gradients
        values, gradients = shape.linearize(points)
        self._ease(None)
        clearances = values - self.padding
        if self.ceiling is None and clearances.min() >= 0:
            self.least.see(clearances, rows, names)
        else:
            worst = (*np.unravel_index(lowest(clearances).argmin(), rows.shape), None)
            self.least.see(shape.measure(points[worst])[0] - self.padding, rows[worst], names)
        return values, gradients

    def _ease(self, start: Array | None) -> None:
        """Before the first clearance is taken, allow for the `escape`. `start` is the first node's distances."""
        if self.escape:
            start = self.shape.measure(points_of(self.group, self.nodes[:1]))[0][0] if start is None else start
            start, margins, self.escape = start - self.padding, self.group.margins, False
            within = (start < 1e-4 * margins) & (start > -margins)
            self.padding = self.padding + np.where(within, np.maximum(start - 1e-4 * margins, -margins), 0)

    def _blur(self, nodes: Array, points: Array) -> Array:
        self.blur = np.maximum(self.blur, blur(self.group, nodes, points))
        return self.blur

    def _bound(self, runs: Array, coarse: bool) -> Array:
        """A lower bound (run, line) for each line between neighbours of `runs` (run, node, column)."""
        points = points_of(self.group, runs)
        bound = floors(self.group, runs, points, *self._look(points, runs[..., -1], coarse))
        return lowest(bound - (self.padding + (self._blur(runs, points) if coarse else self.blur)))


def _stretches(runs: Array, length: int) -> Array:
    """Runs cut into runs of at most `length` lines. The last is filled up with its last node."""
    if (lines := runs.shape[1] - 1) <= length:
        return runs
    index = np.arange(0, lines, length)[:, None] + np.arange(length + 1)
    return runs.transpose(2, 0, 1).take(index, 2, mode="clip").reshape(runs.shape[2], -1, length + 1).transpose(1, 2, 0)
