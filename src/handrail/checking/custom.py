"""Branch and bound for a constraint that is known only by its values and a bound on how fast they change."""

import math

import numpy as np

from handrail.arrays import Array, dot, norm
from handrail.binding import Custom
from handrail.checking.bounds import convex_bound, euclidean_bound, lipschitz_bound
from handrail.geometry.clearance import ROUNDING
from handrail.geometry.sweep import TOLERANCE, Finding
from handrail.geometry.tables import DEEPEST, EXACT, RATCHET, Settings

PIECES = 8
"""An open line is cut into this many."""
ROUNDS = 24
BLOCK = 2**16
"""The most distances computed at once."""
DISTANCES_IN_A_SCAN = 4
"""How many of its distances count as one scan of a sweep's budget."""
PRECISION_BUDGET = 2**17
"""The distances spent on the clearance's last digits."""
EASING_SLACK = 0.05
"""An eased violation is sampled to be no deeper, and proved to be deeper by at most this share of itself."""


class CustomSearch:
    """Finds the least clearance along a path. In a finding, the pair is `-2 - sphere`.

    A *node* is a row of the path, then its widths, then the row's number. A *run* is some nodes along one line.
    """

    def __init__(self, custom: Custom, path: Array, widths: Array, references: Array, settings: Settings) -> None:
        self.custom, self.settings, self.width = custom, settings, path.shape[1]
        rows = slice(settings.lead, len(path) - settings.tail)
        nodes = np.column_stack([path, widths if len(widths) else 0 * path, np.arange(len(path))])[rows]
        self.nodes = self._with_turns(nodes)
        self.least: Finding = (math.inf, 0.0, custom.source, -2)
        self.bound = self.least
        self.levels = np.zeros((len(path), len(custom.radii)))
        """(row, sphere): the violation that is excused on the step after each row."""
        if settings.easing == RATCHET:
            self.levels[rows] = np.maximum.accumulate(self._clearances(nodes)[0]).clip(max=0)
        elif settings.easing == DEEPEST:
            now, resting = self._clearances(np.column_stack([*references, np.zeros(2)]))[0].clip(max=0)
            self.levels[:], self.levels[: settings.transient] = resting, np.minimum(now, resting)

    def run(self) -> tuple[Finding, Finding, bool]:
        """The least clearance seen, a lower bound on it, and whether anything was eased."""
        nodes, spheres = self.nodes, len(self.custom.radii)
        runs = np.stack([nodes[:-1], nodes[1:]], 1) if len(nodes) > 1 else nodes[None, [0, 0]]
        spent, size = -8 * len(nodes) * spheres, (PIECES + 1) * spheres
        for done in range(ROUNDS + 1):
            step = max(1, BLOCK // (runs.shape[1] * spheres))
            bounds = np.concatenate([self._bounds(runs[start : start + step]) for start in range(0, len(runs), step)])
            chosen, least = np.zeros(bounds.size, bool), self.least[0]
            if self.settings.goal == EXACT:
                chosen = bounds.ravel() < least - TOLERANCE
                chosen[bounds.ravel().argsort()[max(PRECISION_BUDGET - spent, 0) // (2 * size) :]] = False
            unproved = bounds.ravel() < 0
            if (
                least >= 0 <= self.bound[0]
                and unproved.sum() * size + spent < DISTANCES_IN_A_SCAN * self.settings.budget
            ):
                chosen |= unproved
            chosen &= done < ROUNDS and not math.isnan(least) and bounds.max() > -math.inf
            if (left := np.where(chosen, math.inf, bounds.ravel())).min() < self.bound[0]:
                run, line = divmod(int(left.argmin()), bounds.shape[1])
                self.bound = float(left.min()), float(runs[run, line, -1]), self.custom.source, self.least[3]
            if not chosen.any():
                break
            run, line = chosen.reshape(bounds.shape).nonzero()
            runs, spent = np.linspace(runs[run, line], runs[run, line + 1], PIECES + 1, axis=1), spent + len(run) * size
        return self.least, self.bound, bool((self.levels < 0).any())

    def _with_turns(self, nodes: Array) -> Array:
        """Adds a node wherever the constraint turns, so that the motion relative to it is straight between nodes."""
        if (track := self.custom.part.track) is None or track.endless:
            return nodes
        clock = nodes[:, self.width - 1]
        knots = track.times[(track.times > clock[0]) & (track.times < clock[-1])]
        turns = np.column_stack([np.interp(knots, clock, column) for column in nodes.T])
        return np.insert(nodes, np.searchsorted(clock, knots), turns, 0)

    def _clearances(self, nodes: Array) -> tuple[Array, Array, list[Array]]:
        """At `nodes` (..., column): the clearances (..., sphere), the points, and what the constraint gave."""
        custom, path = self.custom, nodes[..., : self.width]
        points, flat = custom.points(path), nodes.reshape(-1, nodes.shape[-1])
        given = custom.part.evaluate("linearize" if custom.part.curvature == "convex" else "distance", points)
        allowance = custom.slope * custom.strays(flat[:, : self.width], flat[:, : self.width], flat[:, self.width : -1])
        return given[0] - custom.padding(self.settings.margins) - allowance.reshape(given[0].shape), points, given

    def _bounds(self, runs: Array) -> Array:
        """A lower bound (run, line) on the clearance between neighbouring nodes. The least at the nodes is noted."""
        custom, part, (values, points, given) = self.custom, self.custom.part, self._clearances(runs)
        levels = self.levels[runs[:, :1, -1].astype(int)] * (1 + 1e-9)
        values = values - levels
        worst = np.unravel_index(values.argmin(), values.shape)
        if not values[worst] >= self.least[0] and not math.isnan(self.least[0]):
            self.least = float(values[worst]), float(runs[worst[:2]][-1]), custom.source, -2 - int(worst[2])
        start, end, chord = given[0][:, :-1], given[0][:, 1:], points[:, 1:] - points[:, :-1]
        if part.curvature == "convex":
            bound = convex_bound(start, end, dot(given[1][:, :-1], chord), dot(given[1][:, 1:], chord))
        elif part.curvature == "concave" or part.lipschitz is None:  # with no bound, its fault rules out a proof
            bound = np.minimum(start, end)
        elif part.curvature == "euclidean":
            bound = euclidean_bound(start, end, norm(chord))
        else:
            bound = lipschitz_bound(start, end, norm(chord) * part.lipschitz)
        first, last = (own.reshape(-1, runs.shape[-1]) for own in (runs[:, :-1], runs[:, 1:]))
        strays = custom.strays(
            first[:, : self.width], last[:, : self.width], np.maximum(first, last)[:, self.width : -1]
        )
        if part.lipschitz is None and (strays.any() or custom.radii.any()):  # nothing is known beside the line
            bound = np.full_like(bound, -np.inf)
        padding = custom.padding(self.settings.margins)
        padding = padding + ROUNDING * (custom.slope * np.abs(points).max() + padding + np.abs(start))
        bound = bound - custom.slope * strays.reshape(bound.shape) - padding - levels * (1 + EASING_SLACK)
        return np.fmax(bound.min(-1), -np.inf)
