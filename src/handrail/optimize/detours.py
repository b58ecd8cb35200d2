"""First guesses for a stretch of path that runs through an obstacle.

Following each point's own gradient would send neighbours round opposite sides, and tear the path. So the whole
stretch is moved to one side, and the sides and sizes are tried from the smallest up.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.geometry.kinematics import locate
from handrail.geometry.margins import least_margins
from handrail.geometry.tables import NONE
from handrail.optimize.contacts import find_contacts
from handrail.optimize.motion import MotionProblem
from handrail.optimize.retiming import between

OPPOSITE = -0.7
"""The cosine below which a robot leaves an obstacle on the side opposite to where it entered."""
GROWTH = 1.45
"""The ratio between the sizes tried."""
WIDEST = 1.5
"""The largest detour, as a multiple of the extent of the path itself."""
SWEEPS = 48
"""The most guesses for one stretch that are looked at along their whole length."""
STIFFEST = 0.25
"""A direction in which the blocked link moves less readily than this share of its easiest is not tried."""


class Stretch(NamedTuple):
    """Commands `start` and `end` are the clear ones round some blocked points. -1 is the fixed start."""

    start: int
    end: int
    contact: np.void
    """The deepest."""
    crosses: bool


def blocked_stretches(
    problem: MotionProblem, commands: Array, mix: Array, near: float, intrinsic: bool = True
) -> list[Stretch]:
    """The runs of points that are within `near` of a constraint. Runs with no room to come back between are one.

    Without `intrinsic`, a robot's own limits are left out.
    """
    contacts, gradients = find_contacts(problem.checker, problem.path(commands), problem.settings, near, near)
    counted = np.array([intrinsic or not source.part.intrinsic for source in problem.checker.binding.sources], bool)
    order = np.flatnonzero((contacts["order"] == 0) & counted[contacts["source"]])
    order = order[contacts["row"][order].argsort()]
    contacts, rows = contacts[order], contacts["row"][order] - len(problem.layout.head)
    directions = gradients[order, :-1] @ mix
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-300)
    stretches, gaps = [], np.flatnonzero(np.diff(rows) > max(4, len(commands) / 16)) + 1
    for own in np.split(np.arange(len(rows)), gaps) if len(rows) else []:
        some = own[:: 1 + len(own) // 256]
        alike = (contacts["pair"][some, None] == contacts["pair"][some]) & (
            contacts["source"][some, None] == contacts["source"][some]
        )
        opposed = own[:: 1 + len(own) // 256][((directions[some] @ directions[some].T < OPPOSITE) & alike).any(1)]
        chosen = opposed if len(opposed) else own
        start, end = math.ceil(rows[own[0]]) - 1, min(math.floor(rows[own[-1]]) + 1, len(commands) - 1)
        deepest = contacts[chosen[contacts["value"][chosen].argmin()]]
        stretches.append(Stretch(max(start, -bool(len(problem.layout.head))), end, deepest, bool(len(opposed))))
    return stretches


class Detours:
    """Guesses round one stretch of `commands` (row, channel). Only the entries that are `free` move."""

    def __init__(
        self,
        problem: MotionProblem,
        commands: Array,
        free: Array,
        mix: Array,
        stretch: Stretch,
        target: float,
        widest: float = math.inf,
    ) -> None:
        self.problem, self.stretch, self.target, start = problem, stretch, target, problem.layout.head[problem.lead :]
        self.rows, self.offset = np.vstack([start, commands]), len(start)
        self.free = np.vstack([np.zeros(start.shape, bool), free])
        self.first, self.last = stretch.start + self.offset, stretch.end + self.offset
        self.times = problem.layout.start + problem.layout.dt * (np.arange(len(self.rows)) - self.offset)
        self.sides, places = self._sides(mix)
        self.step = max(
            float(np.linalg.norm(places[self.last] - places[self.first])) / max(self.last - self.first, 1), target
        )
        smallest = max(4 * target, self.step / 4, -float(stretch.contact["value"]) / 2)
        largest = max(min(WIDEST * float(np.linalg.norm(np.ptp(places, axis=0))), widest), 3 * smallest)
        self.sizes = smallest * GROWTH ** np.arange(min(24, math.log(largest / smallest, GROWTH) + 1))

    def __iter__(self) -> Iterator[Array]:
        """Commands that are clear round the stretch, the smallest first; and at last the nearest to clear."""
        shifts, problem = (self.sizes[:, None, None] * self.sides).reshape(-1, self.rows.shape[1]), self.problem
        if not len(shifts):
            return
        margins, best, taken = self._margins(shifts), (-np.inf, self.rows), set()
        clear = np.flatnonzero(margins > 0)
        clear = clear[np.lexsort((-margins[clear], clear // len(self.sides)))]  # of one size, the side with more room
        for index, wide in [(index, wide) for index in clear for wide in (False, True)][:SWEEPS]:
            if (side := index % len(self.sides)) in taken:
                continue
            guess, first, last = self._detour(shifts[index], self.sizes[index // len(self.sides)], wide)
            path, lead = problem.path(guess[self.offset :]), problem.lead + first
            verdict = problem.checker.prove(
                path, problem.settings._replace(lead=lead, tail=len(path) - 1 - lead - last + first)
            )
            if verdict.passed:
                taken.add(side)
                yield guess[self.offset :]
            elif verdict.least[0] > best[0]:
                best = verdict.least[0], guess
        if best[0] > -np.inf:
            yield best[1][self.offset :]

    def least_shift(self) -> Array | None:
        """The smallest shift (channel,) of the whole stretch that clears it by the target, if any does."""
        shifts = (self.sizes[:, None, None] * self.sides).reshape(-1, self.rows.shape[1])
        return next(iter(shifts[self._margins(shifts, 7) >= self.target]), None) if len(shifts) else None

    def _margins(self, shifts: Array, samples: int = 3) -> Array:
        """(shift,): the least margin at some samples of the stretch after each shift."""
        at, binding = np.linspace(self.first, self.last, 2 * samples + 1)[1::2], self.problem.checker.binding
        states = (between(self.rows, at) + shifts[:, None] * self.free[np.ceil(at).astype(int)]).reshape(
            -1, shifts.shape[1]
        )
        times = np.tile(np.interp(at, np.arange(len(self.times)), self.times), len(shifts))
        cutoff = self.target if binding.linkage else max(self.target, self.sizes[-1])
        margins = least_margins(binding.world, self.problem.checker.rules, states, times, 1, cutoff=cutoff)[0][:, 0]
        for custom in binding.customs:
            margins = np.minimum(margins, custom.linearize(np.column_stack([states, times]))[0].min(1))
        return margins.reshape(len(shifts), -1).min(1)

    def _jacobian(self) -> Array:
        """(axis, channel): how the blocked part of the robot moves, in the middle of the stretch."""
        binding, contact = self.problem.checker.binding, self.stretch.contact
        source, (row,) = (
            binding.sources[contact["source"]],
            between(self.rows, np.array([(self.first + self.last) / 2])),
        )
        if contact["pair"] != NONE:
            solid, jacobian = (
                binding.world.solids[binding.world.pairs[contact["pair"]]["solid"]],
                np.zeros((1, 1, 3, len(row) + 1)),
            )
            locate(
                binding.world.joints,
                solid["body"][None],
                solid["center"][None].copy(),
                np.append(row, 0.0)[None],
                jacobian,
            )
            return jacobian[0, 0, : source.part.dimension, :-1]
        for custom in binding.customs:
            if custom.source == contact["source"] and custom.spheres is not None:
                moves = custom.spheres.linearize(row[None, custom.columns])[1][
                    0, contact["element"], : custom.part.dimension
                ]
                return moves @ np.eye(len(row))[custom.columns]
        return np.eye(len(row))[source.columns]

    def _sides(self, mix: Array) -> tuple[Array, Array]:
        """Shifts (side, channel) that move the blocked part by 1 across its way, and its places (row, axis)."""
        jacobian = self._jacobian()
        places, track = (
            self.rows @ jacobian.T,
            self.problem.checker.binding.sources[self.stretch.contact["source"]].part.track,
        )
        if track and track.offsets.shape[1] == places.shape[1]:
            places = places - track.at(self.times)
        chord = places[self.last] - places[self.first]
        axes = np.eye(len(chord))[np.abs(chord).argsort()]
        across = (
            np.linalg.qr(np.vstack([chord, axes]).T)[0].T[1:] if np.linalg.norm(chord) > 1e-3 * self.target else axes
        )
        if not len(across):
            return self.rows[:0], places
        turn, ease, ways = np.linalg.svd(across @ jacobian @ mix, full_matrices=False)
        usable = ease > STIFFEST * ease[0]
        ways = (
            ways[usable] / ease[usable, None] if ease[-1] < 0.99 * ease[0] else turn @ ways / ease[0].clip(1e-300)
        ) @ mix.T
        diagonals = [(one + sign * other) / 2**0.5 for one, other in combinations(ways[:2], 2) for sign in (1, -1)]
        return np.array([sign * side for side in (*ways, *diagonals) for sign in (1, -1)]).reshape(-1, len(mix)), places

    def _detour(self, shift: Array, size: float, wide: bool) -> tuple[Array, int, int]:
        """Move over by `shift`, pass, and move back; and the first and last row of that. A `wide` one starts early."""
        ramp, end_row = max(3, math.ceil(1.5 * size / self.step)), len(self.rows) - 1
        first, last = max(self.first - ramp, 0), min(self.last + ramp, end_row)
        start, end = (first, last) if wide else (self.first, self.last)
        quarter = max(1, (last - first) // 4)
        rises, falls = not (self.first == 0 and self.free[0].any()), not (self.last == end_row and self.free[-1].any())
        out = min(max(start, first + quarter), last - quarter * (1 + falls)) if rises else first
        back = min(max(end, out + quarter), last - quarter) if falls else last
        knots, rows = (
            [first, *np.clip([out, max(out, back)], first + 1e-9, last - 1e-9), last],
            np.arange(first, last + 1),
        )
        share, guess = np.interp(rows, knots, [not rises, 1, 1, not falls]), self.rows.copy()
        guess[rows] = between(self.rows, np.interp(rows, knots, [first, start, end, last])) + share[:, None] * shift
        return np.where(self.free, guess, self.rows), first, last
