"""The smallest smooth, local shift of a path that clears every constraint.

The shift is a sum of cubic B-spline bumps. Their weights w minimise `|w|² + STIFFNESS * sum(shortfall²)` by
Gauss-Newton steps, where a shortfall is how far a point of the path is from clearing a constraint by `room`.
A bump that touches no shortfall keeps a weight of exactly 0, so rows far from any constraint stay put.
"""

from functools import lru_cache

import torch
from torch import Tensor

from handrail.problem import Problem

STIFFNESS = 2e3
BUMPS = 24
"""The most bumps along a path."""
SWERVES = (0.25, 0.5, 1.0, 1.6, 2.5)
"""The sideways shifts tried for a run of violating points, as multiples of its length plus its depth."""


@lru_cache(maxsize=64)
def _bumps(rows: int) -> Tensor:
    """(row, bump)"""
    spacing = max(2.0, (rows - 1) / BUMPS)
    apart = (
        torch.arange(rows, dtype=torch.float64)[:, None] / spacing - torch.arange(-1, (rows - 1) / spacing + 2)
    ).abs()
    return ((2 - apart).clamp(min=0) ** 3 - 4 * (1 - apart).clamp(min=0) ** 3) / 6


class Bend:
    """Bends one path (row, channel), in float64.

    Args:
        free: (row, len(problem.columns)); the size of a unit shift of each entry, and 0 where it is held.
        room: the clearance aimed at.
        parts: the points looked at on each line between rows.
    """

    def __init__(
        self, problem: Problem, path: Tensor, times: Tensor | None, free: Tensor, room: float, parts: int
    ) -> None:
        self.problem, self.room, self.parts = problem, room, parts
        self.path, self.times = path, times
        self.fine, self.clock = self._refine(path), None if times is None else self._refine(times)
        bumps = _bumps(len(path)).to(path.device)
        self.coarse = bumps[:, None, :] * (self._ease(free > 0) * free / free.amax().clamp(min=1e-300))[..., None]
        self.basis = self._refine(self.coarse)  # (point, column, bump)
        self.orders = torch.tensor(problem.orders, device=path.device)
        self.wanted = self._wanted()

    def _refine(self, values: Tensor) -> Tensor:
        if self.parts == 1:
            return values
        shares = (
            torch.arange(self.parts, device=values.device).to(values).view(-1, *[1] * (values.ndim - 1)) / self.parts
        )
        return torch.cat([torch.lerp(values[:-1, None], values[1:, None], shares).flatten(0, 1), values[-1:]])

    @staticmethod
    def _ease(free: Tensor) -> Tensor:
        """Rises smoothly from 0 at held entries to 1 a bump's width away, so that a shift does not jump there."""
        index = torch.arange(len(free), device=free.device, dtype=torch.float64)[:, None].expand(free.shape)
        before = index - index.masked_fill(free, -torch.inf).cummax(0).values
        after = index.masked_fill(free, torch.inf).flip(0).cummin(0).values.flip(0) - index
        share = (before.minimum(after) / max(2.0, len(free) / BUMPS)).clamp(max=1)
        return share * (2 - share)

    def _wanted(self) -> Tensor:
        """(point, entry): the margin aimed at. Next to a held point that has less, it rises gradually to `room`."""
        margins = self.problem.margins(self.fine, self.clock)
        self.start = margins
        give = self.basis.sum(-1).amax(-1, keepdim=True).clamp(max=1)
        held = margins[give[:, 0] == 0]
        least = held.amin(0).clamp(max=self.room) if len(held) else margins.new_full(margins.shape[1:], self.room)
        return torch.lerp(least.expand_as(margins), margins.new_tensor(self.room), give).masked_fill(
            self.orders > 0, 0.0
        )

    def _shifted(self, weights: Tensor) -> Tensor:
        return self.fine + self.problem.spread((self.basis * weights[..., None, :, :]).sum(-1))

    def _swerve(self) -> Tensor:
        """Starting weights (column, bump): each run of violating points leaves on one side, the one with most room.

        Following each point's own gradient would send neighbours round opposite sides, and tear the path.
        """
        problem, weights = self.problem, self.basis.new_zeros(self.basis.shape[1:])
        worst = (self.start - self.wanted)[:, self.orders == 0]
        if not worst.numel():
            return weights
        worst = worst.amin(-1)
        inside = torch.nn.functional.pad(worst < 0, (1, 1)).int().diff()
        places = problem.read(self.fine)
        for first, end in zip(
            (inside > 0).nonzero()[:8, 0].tolist(), (inside < 0).nonzero()[:8, 0].tolist(), strict=True
        ):
            depth = -float(worst[first:end].min())
            if depth < self.room / 2 or end == len(worst):
                continue
            chord = places[end] - places[max(first - 1, 0)]
            along = torch.nn.functional.normalize(chord, dim=0)
            axes = torch.eye(len(chord), dtype=chord.dtype, device=chord.device)
            sides = torch.nn.functional.normalize(axes - along[:, None] * along, dim=1)
            sides = sides[along.abs().argsort()[: len(chord) - 1]]
            if not len(sides):
                continue
            touched = self.basis[first:end].sum(0)
            profile = (touched / touched.amax().clamp(min=1e-300) * 3).clamp(max=1)
            sizes = chord.new_tensor(SWERVES) * (float(chord.norm()) + depth)
            shifts = (torch.cat([sides, -sides])[:, None] * sizes[:, None]).flatten(0, 1)
            tried = weights + torch.cat([0 * shifts[:1], shifts])[..., None] * profile
            short = (self.wanted - problem.margins(self._shifted(tried), self.clock))[..., self.orders == 0].clamp(
                min=0
            )
            blocked = (short - self.room / 2).clamp(min=0).amax(-1).sum(-1)
            weights = tried[(blocked * 100 + tried.flatten(1).norm(dim=1)).argmin()]
        return weights

    def _rows(self, point: Tensor, entry: Tensor) -> Tensor:
        """(pair, column, bump): how the weights move what each (point, entry) pair reads."""
        moved = self.basis[point]
        for order in set(self.problem.orders) - {0}:
            differences = torch.nn.functional.pad(self.basis.diff(order, 0), (0, 0, 0, 0, order, 0))
            moved = torch.where((self.orders[entry] == order)[:, None, None], differences[point], moved)
        return moved

    def run(self, rounds: int = 12, swerve: bool = True) -> Tensor:
        """The shift (row, channel). It is the best found, and the caller must check it."""
        weights = self._swerve() if swerve else self.basis.new_zeros(self.basis.shape[1:])
        pressed = torch.zeros_like(self.wanted, dtype=torch.bool)
        for done in range(rounds):
            margins, gradients = self._linearize(weights)
            short = self.wanted - margins
            if done > 1 and float(short.max()) < self.room / 2:
                break
            point, entry = (pressed | (short > -self.room - 0.5 * weights.abs().max())).nonzero().unbind(1)
            rows = (gradients[point, entry, :, None] * self._rows(point, entry)).flatten(1)
            weights = _least(rows, short[point, entry] + rows @ weights.flatten()).view_as(weights)
            pressed |= short > 0
        return self.problem.spread((self.coarse * weights).sum(-1))

    def _linearize(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Margins and gradients. A rate is taken between rows, and scaled to the shift of one row that cures it."""
        shifted = self._shifted(weights)
        margins, gradients = self.problem.linearize(shifted, self.clock)
        if any(self.problem.orders):
            rate = self.orders > 0
            steep = gradients.norm(dim=-1).clamp(min=1e-12) / self.parts ** self.orders.double()
            margins = torch.where(rate, margins / steep - 0.6 * self.room, margins)
            gradients = torch.where(rate[:, None], gradients / steep[..., None], gradients)
        return margins, gradients


def _least(rows: Tensor, bounds: Tensor) -> Tensor:
    """The w that minimises `|w|² + STIFFNESS * |max(bounds - rows @ w, 0)|²`, by Newton steps on the active rows."""
    weights = rows.new_zeros(rows.shape[1])
    identity = torch.eye(len(weights), dtype=rows.dtype, device=rows.device) / STIFFNESS
    active = bounds > 0
    for _ in range(8):
        pushing = rows[active]
        weights = torch.linalg.solve_ex(torch.addmm(identity, pushing.T, pushing), pushing.T @ bounds[active]).result
        previous, active = active, rows @ weights < bounds
        if torch.equal(previous, active):
            break
    return weights
