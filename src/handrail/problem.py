"""A scene seen through a space: what methods steer by, and what hosts check."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from handrail.arrays import Array, Values, block_size, cast, host, joined, kept, kind, padded, real, zeros
from handrail.binding import Group, spanning, take
from handrail.checking import Checker, Report
from handrail.dispatch import quickest
from handrail.scene import Scene
from handrail.space import Space

FAR = 1e6
"""The margin given to a rate at rows that have too few rows before them."""


class Problem:
    """The margins of a scene's constraints, as functions of a sample's states.

    Each (sphere, constraint) pair is one entry of the last axis. Gradients are with respect to `columns`, the
    channels that some constraint reads. A rate's margin belongs to the last row that it spans.
    """

    def __init__(self, scene: Scene, space: Space) -> None:
        self.scene, self.space = scene, space
        self.checker = Checker(scene, space.channels, space.dt is not None)
        self.groups = self.checker.groups
        self.columns = sorted({column for group in self.groups for column in group.columns})
        self.orders = _orders(self.groups)
        self._timed = any(group.timed for group in self.groups)
        self._cast: dict[tuple[Any, Any], list[Group]] = {}
        self._subsets: dict[tuple[int, ...], Problem] = {}
        self._free: dict[tuple[Any, ...], list[Values]] = {}

    def moved(self, **changes: Any) -> "Problem":
        """The same constraints, in a space with other values such as `current` or `start_time`."""
        other = copy.copy(self)
        other.space, other._free, other._subsets = replace(self.space, **changes), {}, {}
        return other

    def only(self, indices: Sequence[int]) -> "Problem":
        """The margins of some of `groups` alone, with gradients for the same `columns`."""
        key = tuple(indices)
        if key not in self._subsets:
            self._subsets[key] = self._with([self.groups[i] for i in key])
        return self._subsets[key]

    def among(self, kept: Array) -> "Problem":
        """The margins of the constraints that have an entry among those (entry,) that are `kept`."""
        groups, start = [], 0
        for group in self.groups:
            members = kept[start : (start := start + group.entries)].reshape(group.padding.shape).any(0)
            if members.any():
                groups.append(group if members.all() else group.only(np.flatnonzero(members)))
        return self._with(groups)

    def _with(self, groups: list[Group]) -> "Problem":
        other = copy.copy(self)
        other.groups, other.orders, other._cast, other._subsets = groups, _orders(groups), {}, {}
        return other

    def check(self, sample: Values, ahead: bool = False) -> list[Report]:
        """The verdict on the executed motion of each sample, or on all rows `ahead`, from the current position."""
        motions, times = self.space.motion(host(self.space.states(sample)), ahead)
        return self.checker.many(motions, times, self.space.current is not None)

    @quickest
    def margins(self, states: Values, times: Values | None) -> Values:
        """The margins (..., row, entry) of `states` (..., row, channel), at the rows alone. Negative is a violation."""
        states, values = real(states), []
        for group in self._groups(states):
            order = group.shape.order
            points = group.rates(states, times) if order else group.points(states, times)
            own = _entries(group.shape.distance(points) - group.padding)
            values.append(padded(own, -2, order and min(order, states.shape[-2]), fill=FAR))
        return joined(values, -1) if values else states[..., :0]

    @quickest
    def linearize(self, states: Values, times: Values | None, barrier: bool = False) -> tuple[Values, Values]:
        """The margins, or the barriers, and their gradients (..., row, entry, len(columns)) at each row."""
        states = real(states)
        pairs = [self._linearize(group, states, times, barrier) for group in self._groups(states)]
        if not pairs:
            return states[..., :0], states[..., :0, None][..., :0]
        return joined([value for value, _ in pairs], -1), joined([gradient for _, gradient in pairs], -2)

    def blockwise(self, function: Callable[..., Values], *states: Values) -> Values:
        """`function(*states)`, for so few members of the batch at a time that their margins take little memory."""
        first = states[0]
        size = max(1, block_size(first) // (first.shape[1] * max(len(self.orders), 1)))
        blocks = ([own[start : start + size] for own in states] for start in range(0, max(len(first), 1), size))
        return joined([function(*block) for block in blocks], 0)

    def clock(self, states: Values) -> Values | None:
        """The times of a sample's rows, if any constraint needs them."""
        return self.space.times(states) if self._timed else None

    def read(self, states: Values) -> Values:
        """The `columns` of `states`."""
        return take(states, self.columns)

    def freedom(self, states: Values) -> Values:
        """(row, len(columns)): the physical size of one of the model's units, and 0 where nothing may move."""
        return self._masks(states)[0]

    def frozen(self, states: Values) -> Values:
        """(row, 1): true for rows in which none of `columns` may move."""
        return self._masks(states)[1]

    def _masks(self, states: Values) -> list[Values]:
        key = (*kind(states), states.shape[1])
        if key not in self._free:
            scale = self.read(self.space.movable(states) * self.space.normalizer.like(states)[0])
            self._free[key] = [kept(mask, states) for mask in (scale, (scale == 0).all(-1)[..., None])]
        return self._free[key]

    def spread(self, values: Values) -> Values:
        """Values for `columns` (..., len(columns)) as values for all channels, 0 at the others."""
        return _spread(values, self.columns, list(range(len(self.space.channels))))

    def _linearize(self, group: Group, states: Values, times: Values | None, barrier: bool) -> tuple[Values, Values]:
        shape, jacobian = group.shape, None
        if group.linkage is not None:
            centers, jacobian = group.linkage.linearize(group.select(states))
            points = group.place(centers, times)
        else:
            points = group.rates(states, times) if shape.order else group.points(states, times)
        if barrier:
            value, gradient = shape.barrier(points, group.padding)
        else:
            value, gradient = shape.linearize(points)
            value = value - group.padding
        if group.clock is not None:
            gradient = joined([gradient[..., : group.clock], gradient[..., group.clock + 1 :]], -1)
        if jacobian is not None:
            gradient = gradient @ jacobian[..., : gradient.shape[-1], :]
        if shape.order and times is not None:
            steps = cast(times[..., shape.order :] - times[..., shape.order - 1 : -1], gradient)
            gradient = gradient / steps[..., None, None, None] ** shape.order
        value = _entries(value)
        gradient = _spread(gradient.reshape(*value.shape, gradient.shape[-1]), group.columns, self.columns)
        lead = shape.order and min(shape.order, states.shape[-2])
        return padded(value, -2, lead, fill=FAR), padded(gradient, -3, lead)

    def _groups(self, like: Values) -> list[Group]:
        if (key := kind(like)) not in self._cast:
            self._cast[key] = [group.to(like) for group in self.groups]
        return self._cast[key]


def _orders(groups: list[Group]) -> list[int]:
    return [*chain.from_iterable([group.shape.order] * group.entries for group in groups)]


def _entries(values: Values) -> Values:
    """(..., sphere, member) as (..., entry)."""
    return values.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])


def _spread(values: Values, own: list[int], columns: list[int]) -> Values:
    if own == columns:
        return values
    slots, spread = [columns.index(column) for column in own], zeros((*values.shape[:-1], len(columns)), values)
    if (span := spanning(slots)) is not None:
        spread[..., span] = values
    else:
        for i, slot in enumerate(slots):
            spread[..., slot] = values[..., i]
    return spread
