"""Branch and bound for the least clearance between one group of constraints and a motion."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from handrail.binding import Group, rates
from handrail.checking.bounds import convex_bound, euclidean_bound, lipschitz_bound
from handrail.constraints import Constraint

SPLIT = 8
ROUNDS = 24
TOLERANCE = 2e-5
"""How exactly the clearance is found, in physical units. Its sign is pursued further."""
BLOCK = 2**18
"""The most distances computed at once."""
MANY = 2**13
STRETCHES = (1024, 64, 8)
"""With more than `MANY` distances to compute, whole stretches of these many lines are ruled out first."""
PRECISION_BUDGET = 2**17
PROOF_BUDGET = 2**23
"""The distances spent, beyond those at the rows, on the clearance's last digits and on its sign."""


@dataclass
class Least:
    """The least clearance seen and where, and the least that has not been ruled out."""

    value: float = math.inf
    bound: float = math.inf
    row: float = 0.0
    entry: int = 0
    """The index into the group's (sphere, member) pairs."""

    def see(self, values: Tensor, rows: Tensor) -> None:
        """Take in clearances (..., sphere, member) at `rows` (...). NaN counts as the worst."""
        if not values.numel() or math.isnan(self.value):
            return
        value, index = values.flatten().min(0)
        if not float(value) >= self.value:
            position, self.entry = divmod(int(index), values.shape[-1] * values.shape[-2])
            self.value, self.row = float(value), float(rows.flatten()[position])


class Search:
    """Finds the least clearance of `states` (row, channel), with straight lines between rows.

    Lines whose lower bound cannot beat the least clearance seen are dropped. The others are split, until the bound
    meets the clearance or a budget ends. With `escape`, a pair that starts inside its margin only has to go no deeper.
    Clearances above `ceiling` are of no interest; with None, only the sign is.
    """

    def __init__(self, group: Group, states: Tensor, times: Tensor | None, escape: bool, ceiling: float | None) -> None:
        self.group, self.shape, self.padding = group, group.shape, group.padding
        self.least, self.ceiling, self.spent, self.blur = Least(), ceiling, 0, 0 * group.padding
        clock = states.new_zeros(len(states)) if times is None else times
        index = torch.arange(len(states), dtype=states.dtype, device=states.device)
        self.nodes = torch.cat([states, clock[:, None], index[:, None]], 1)  # time and row number are split alike
        if self.shape.track and not self.shape.track.endless:
            self._insert(self.shape.track.times.to(states))
        if escape and not self.shape.order and group.margins.any():
            start = self.shape.measure(self._points(self.nodes[:1]))[0][0] - self.padding
            within = (start < 1e-4 * group.margins) & (start > -group.margins)
            self.padding = self.padding + torch.where(
                within, (start - 1e-4 * group.margins).maximum(-group.margins), 0.0
            )

    def run(self) -> Least:
        """Search the whole motion."""
        least, nodes, order = self.least, self.nodes, self.shape.order
        if order:
            if len(nodes) > order:
                speeds = rates(self.group.select(nodes), nodes[:, -2], order)
                least.see(self.shape.distance(speeds[:, None, None]) - self.padding, nodes[:-order, -1] + order / 2)
            least.bound = least.value
            return least
        runs = (nodes if len(nodes) > 1 else nodes.expand(2, -1))[None]
        step = max(1, BLOCK // self.padding.numel())
        if len(nodes) * self.padding.numel() > MANY and self.group.linkage is None and self.shape.lipschitz is not None:
            for length in (length for length in STRETCHES if len(nodes) > 2 * length):
                runs = self._near(_stretches(runs, length), step)
                if not len(runs):
                    return least
        if runs.shape[1] > step + 1:
            runs = _stretches(runs, step)
        bounds = torch.cat([self._bound(block, True) for block in runs.split(max(1, step // runs.shape[1]))])
        if (lowest := float(bounds.min())) >= max(self._enough(), 0):
            least.bound = min(least.bound, lowest)
            return least
        starts, ends = runs[:, :-1].flatten(0, 1), runs[:, 1:].flatten(0, 1)
        shares = torch.linspace(0, 1, SPLIT + 1, dtype=nodes.dtype, device=nodes.device)[:, None]
        step = max(1, step // SPLIT)
        for _ in range(ROUNDS):
            if not len(open_ := self._open(bounds)):
                return least
            pieces = torch.lerp(starts[open_, None], ends[open_, None], shares)
            bounds = torch.cat([self._bound(block, False) for block in pieces.split(step)])
            starts, ends = pieces[:, :-1].flatten(0, 1), pieces[:, 1:].flatten(0, 1)
        least.bound = min(least.bound, float(bounds.min()))
        return least

    def _enough(self) -> float:
        """A bound from here up cannot change the clearance that is reported."""
        return -math.inf if self.ceiling is None else min(self.least.value, self.ceiling) - TOLERANCE

    def _near(self, runs: Tensor, step: int) -> Tensor:
        """The runs (run, node, column) that matter. A run lies within a ball round its middle node."""
        bounds, middle = [], runs.shape[1] // 2
        for block in runs.split(max(1, min(step, BLOCK // runs.shape[1]))):
            points = self._points(block)
            radius = torch.linalg.vector_norm(points - points[:, middle, None], dim=-1).amax(1)
            clearances = self._look(points[:, middle], block[:, middle, -1], True)[0] - self.padding
            bound = clearances - radius * (self.shape.lipschitz or 0.0) - self._blur(block, points)
            bounds.append(_lowest(bound))
        bound, violated = torch.cat(bounds), self.least.value < 0
        far = bound >= (self._enough() if violated else max(self._enough(), 0))
        self.least.bound = min(self.least.bound, float(bound.masked_fill(~far, math.inf).min()))
        return runs[~far]

    def _open(self, bounds: Tensor) -> Tensor:
        """The indices of the lines to split next. The bounds of the others become final."""
        least = self.least
        cost = (SPLIT + 1) * self.padding.numel()
        spare = PRECISION_BUDGET + 8 * len(self.nodes) * self.padding.numel() - self.spent
        chosen = (bounds < self._enough()).nonzero()[:, 0]
        if len(chosen) * cost * 2 > spare:
            chosen = chosen[bounds[chosen].argsort()[: max(spare, 0) // (2 * cost)]]
        if least.bound >= 0 and least.value >= float(self.blur.min()) and (self.ceiling or 0) >= 0:
            unproved = (bounds < 0).nonzero()[:, 0]
            if len(unproved) * cost < PROOF_BUDGET + spare:
                chosen = torch.cat([chosen, unproved]).unique()
        if math.isnan(least.value):
            chosen = chosen[:0]
        self.spent += len(chosen) * cost
        least.bound = min(least.bound, float(bounds.index_fill(0, chosen, math.inf).min()))
        return chosen

    def _points(self, nodes: Tensor) -> Tensor:
        return self.group.points(nodes, nodes[..., -2] if self.group.timed else None)

    def _look(self, points: Tensor, rows: Tensor, coarse: bool) -> tuple[Tensor, Tensor]:
        """The distances and, for a convex shape, their gradients. The least clearance among them is noted.

        A `coarse` look takes a shape's quick distance, which may lie low, and measures only where that is least.
        """
        shape = self.shape
        if not (coarse and type(shape).measure is not Constraint.measure and shape.curvature == "convex"):
            values, gradients = shape.measure(points)
            self.least.see(values - self.padding, rows)
            return values, points if gradients is None else gradients
        values, gradients = shape.linearize(points)
        clearances = values - self.padding
        if self.ceiling is None and float(clearances.min()) >= 0:
            self.least.see(clearances, rows)
        else:
            lowest = _lowest(clearances).argmin()
            self.least.see(shape.measure(points.flatten(0, -4)[lowest])[0] - self.padding, rows.flatten()[lowest])
        return values, gradients

    def _blur(self, nodes: Tensor, points: Tensor) -> Tensor:
        """How much rounding may hide (sphere, member), on the lines between `nodes`, whose `points` these are."""
        shape = self.shape
        if shape.rounding:
            size = float(points.abs().max())
            if self.group.linkage or shape.track:
                size += float(self.group.select(nodes).abs().max())
            if shape.track:
                size += float(nodes[..., -2].abs().max()) * shape.track.speed
            blur = shape.rounding * ((shape.lipschitz or 1.0) * (size + self.group.magnitudes) + self.padding)
            self.blur = self.blur.maximum(blur)
        return self.blur

    def _bound(self, nodes: Tensor, coarse: bool) -> Tensor:
        """A lower bound for each line between neighbours of `nodes` (run, node, column), flattened."""
        shape, linkage = self.shape, self.group.linkage
        points = self._points(nodes)
        values, gradients = self._look(points, nodes[..., -1], coarse)
        start, end, chord = values[:, :-1], values[:, 1:], points.diff(dim=1)
        if shape.curvature == "concave":
            bound = start.minimum(end)
        elif shape.curvature == "convex":
            bound = convex_bound(start, end, (gradients[:, :-1] * chord).sum(-1), (gradients[:, 1:] * chord).sum(-1))
        elif shape.lipschitz is None:
            bound = start.minimum(end)  # Constraint.fault has already ruled out a proof
        else:
            length = torch.linalg.vector_norm(chord, dim=-1)
            exact = shape.curvature == "euclidean"
            bound = (
                euclidean_bound(start, end, length) if exact else lipschitz_bound(start, end, length * shape.lipschitz)
            )
        if linkage is not None:
            joints = self.group.select(nodes)
            bound = bound - (shape.lipschitz or 1.0) * linkage.sag(joints[:, :-1], joints[:, 1:])[..., None]
        return _lowest(bound - (self.padding + (self._blur(nodes, points) if coarse else self.blur)))

    def _insert(self, knots: Tensor) -> None:
        """Add a node wherever the constraint turns, so that the motion relative to it is straight between nodes."""
        clock = self.nodes[:, -2].contiguous()
        knots = knots[(knots > clock[0]) & (knots < clock[-1])]
        after = torch.searchsorted(clock, knots)
        share = (knots - clock[after - 1]) / (clock[after] - clock[after - 1])
        nodes = torch.cat([self.nodes, torch.lerp(self.nodes[after - 1], self.nodes[after], share[:, None])])
        self.nodes = nodes[nodes[:, -1].argsort(stable=True)]


def _lowest(values: Tensor) -> Tensor:
    """The least over spheres and members, flattened, with NaN as the worst."""
    return values.flatten(-2).amin(-1).flatten().nan_to_num(-math.inf, math.inf, -math.inf)


def _stretches(runs: Tensor, length: int) -> Tensor:
    """Runs cut into runs of `length` lines. The last is filled up with its last node."""
    lines = runs.shape[1] - 1
    index = torch.arange(0, lines, length)[:, None] + torch.arange(length + 1)
    return runs[:, index.clamp(max=lines)].flatten(0, 1)
