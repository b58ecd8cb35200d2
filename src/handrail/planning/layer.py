"""Some of a scene's constraints, for a search that needs only the nearest few at each point."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from handrail.arrays import Array, largest, least, norm
from handrail.binding import Group
from handrail.constraints import Constraint, Grid
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space

FEW = 2**15
"""With more distances than this, the points are split in two, and each half keeps the constraints near it."""
Piece = tuple[Array | slice, Problem, Array]
"""Some points, the constraints that can be nearest to them, and the entries that those are."""


class Layer:
    """States are (point, channel), and times (point,)."""

    def __init__(self, constraints: list[Constraint], scene: Scene, channels: Sequence[str]) -> None:
        self._arguments = constraints, scene, channels
        groups = self.problem.groups if constraints else []
        self.names = [name for group in groups for name in group.names]
        self.maps = np.array([isinstance(group.shape, Grid) for group in groups for _ in group.names])

    @cached_property
    def problem(self) -> Problem:
        """All of the constraints."""
        constraints, scene, channels = self._arguments
        return Problem(Scene(constraints, scene.body), Space(channels, dt=1.0))

    def __bool__(self) -> bool:
        return bool(self.names)

    def margin(self, states: Array, times: Array | None = None) -> Array:
        """The least margin at each point."""
        found = np.empty(len(states))
        for rows, problem, _ in self._pieces(states, times, 1):
            found[rows] = least(problem.margins(states[rows], None if times is None else times[rows]))
        return found

    def nearest(self, states: Array, count: int, times: Array | None = None, tick: float = 0.0) -> list[Array]:
        """For up to `count` constraints at each point: margins, gradients, entries, and changes within `tick`."""
        shape = (len(states), min(count, len(self.problem.orders)))
        found = [np.empty(shape), np.empty((*shape, states.shape[1])), np.empty(shape, int), np.zeros(shape)]
        for rows, problem, entries in self._pieces(states, times, shape[1]):
            margins, gradients = problem.linearize(states[rows], None if times is None else times[rows])
            chosen = np.arange(len(margins))[:, None], _smallest(margins, shape[1])
            found[0][rows], found[1][rows], found[2][rows] = (
                margins[chosen],
                problem.spread(gradients[chosen]),
                entries[chosen[1]],
            )
            if tick and times is not None:
                found[3][rows] = (problem.margins(states[rows], times[rows] + tick) - margins)[chosen]
        return found

    def _pieces(self, states: Array, times: Array | None, count: int) -> Iterator[Piece]:
        problem, entries = self.problem, np.arange(len(self.problem.orders))
        if len(states) * len(entries) <= FEW or len(entries) <= 4 * count:
            yield slice(None), problem, entries
            return
        waiting = [(np.arange(len(states)), problem, entries)]
        while waiting:
            rows, problem, entries = waiting.pop()
            own, clock = states[rows], np.zeros(1) if times is None else times[rows]
            low, high = least(own, 0), largest(own, 0)
            margins = problem.margins((low + high)[None] / 2, np.array([clock.min() + clock.max()]) / 2)[0]
            reach = np.concatenate([_reach(group, norm(high - low) / 2, np.ptp(clock) / 2) for group in problem.groups])
            kept = ~(margins - reach > np.partition(margins + reach, count - 1)[count - 1])
            kept[np.argpartition(margins, count - 1)[:count]] = True
            problem, entries = problem.among(kept), entries[kept]
            if len(rows) * len(entries) <= FEW or len(rows) < 8:
                yield rows, problem, entries
            else:
                order = own[:, (high - low).argmax()].argpartition(len(rows) // 2)
                waiting += [(rows[half], problem, entries) for half in np.array_split(order, 2)]


def _reach(group: Group, distance: float, seconds: float) -> Array:
    """The most that each of the group's margins can change within a distance and a time."""
    if group.shape.lipschitz is None or group.linkage is not None or group.clock is not None:
        return np.full(group.entries, math.inf)
    moved = np.zeros(len(group.names)) if group.track is None else seconds * group.track.speed
    return group.shape.lipschitz * (distance + moved)


def _smallest(margins: Array, count: int) -> Array:
    """The indices (point, count) of the least margins, the least first."""
    if margins.shape[1] <= count:
        return np.arange(count)[None]
    return margins.argmin(1)[:, None] if count == 1 else margins.argsort(1)[:, :count]
