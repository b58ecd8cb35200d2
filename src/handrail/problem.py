"""A scene seen through a space: what methods steer by, and what hosts check."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from handrail.binding import Group, rates, take
from handrail.checking import Checker, Report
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
        self.orders = [group.shape.order for group in self.groups for _ in range(group.padding.numel())]
        self._timed = any(group.timed for group in self.groups)
        self._cast: dict[tuple[torch.dtype, torch.device], list[Group]] = {}
        self._subsets: dict[tuple[int, ...], Problem] = {}
        self._free: dict[tuple[torch.dtype, torch.device, int], tuple[Tensor, Tensor]] = {}

    def moved(self, **changes: Any) -> "Problem":
        """The same constraints, in a space with other values such as `current` or `start_time`."""
        other = copy.copy(self)
        other.space, other._free, other._subsets = replace(self.space, **changes), {}, {}
        return other

    def only(self, indices: Sequence[int]) -> "Problem":
        """The margins of some of `groups` alone, with gradients for the same `columns`."""
        key = tuple(indices)
        if key not in self._subsets:
            other = self._subsets[key] = copy.copy(self)
            other.groups, other._cast, other._subsets = [self.groups[i] for i in key], {}, {}
            other.orders = [group.shape.order for group in other.groups for _ in range(group.padding.numel())]
        return self._subsets[key]

    def check(self, sample: Tensor, exact: bool | None = None) -> list[Report]:
        """The verdict on the executed motion of each sample, from the current position if that is known."""
        return self.check_states(self.space.states(sample), exact=exact)

    def check_states(self, states: Tensor, ahead: bool = False, exact: bool | None = None) -> list[Report]:
        """The same for physical states; with `ahead`, for the rows after the window too."""
        motions, times = self.space.motion(states.double(), ahead)
        return [self.checker(motion, times, self.space.current is not None, exact) for motion in motions]

    def margins(self, states: Tensor, times: Tensor | None) -> Tensor:
        """The margins (..., row, entry) of `states` (..., row, channel), at the rows alone. Negative is a violation."""
        values = []
        for group in self._groups(states):
            order = group.shape.order
            points = self._rates(group, states, times) if order else group.points(states, times)
            values.append(_lead((group.shape.distance(points) - group.padding).flatten(-2), order, -2, FAR))
        return torch.cat(values, -1) if values else states[..., :0]

    def linearize(self, states: Tensor, times: Tensor | None, barrier: bool = False) -> tuple[Tensor, Tensor]:
        """The margins, or the barriers, and their gradients (..., row, entry, len(columns)) at each row."""
        pairs = [self._linearize(group, states, times, barrier) for group in self._groups(states)]
        if len(pairs) < 2:
            return pairs[0] if pairs else (states[..., :0], states[..., :0, None][..., :0])
        return torch.cat([value for value, _ in pairs], -1), torch.cat([gradient for _, gradient in pairs], -2)

    def clock(self, states: Tensor) -> Tensor | None:
        """The times of a sample's rows, if any constraint needs them."""
        return self.space.times(states.shape[1], states.device) if self._timed else None

    def read(self, states: Tensor) -> Tensor:
        """The `columns` of `states`."""
        return take(states, self.columns)

    def freedom(self, states: Tensor) -> Tensor:
        """(row, len(columns)): the physical size of one of the model's units, and 0 where nothing may move."""
        return self._masks(states)[0]

    def frozen(self, states: Tensor) -> Tensor:
        """(row, 1): true for rows in which none of `columns` may move."""
        return self._masks(states)[1]

    def _masks(self, states: Tensor) -> tuple[Tensor, Tensor]:
        key = (states.dtype, states.device, states.shape[1])
        if key not in self._free:
            with torch.inference_mode(False):
                scale = self.read(self.space.movable(states) * self.space.normalizer.like(states)[0])
                self._free[key] = scale, (scale == 0).all(-1, keepdim=True)
        return self._free[key]

    def spread(self, values: Tensor) -> Tensor:
        """Values for `columns` (..., len(columns)) as values for all channels, 0 at the others."""
        return _spread(values, self.columns, list(range(len(self.space.channels))))

    def _linearize(self, group: Group, states: Tensor, times: Tensor | None, barrier: bool) -> tuple[Tensor, Tensor]:
        shape, jacobian = group.shape, None
        if group.linkage is not None:
            centers, jacobian = group.linkage.linearize(group.select(states))
            points = group.place(centers, times)
        else:
            points = self._rates(group, states, times) if shape.order else group.points(states, times)
        if barrier:
            value, gradient = shape.barrier(points, group.padding)
        else:
            value, gradient = shape.linearize(points)
            value = value - group.padding
        if group.clock is not None:
            gradient = torch.cat([gradient[..., : group.clock], gradient[..., group.clock + 1 :]], -1)
        if jacobian is not None:
            gradient = gradient @ jacobian[..., : gradient.shape[-1], :]
        if shape.order and times is not None:
            gradient = gradient / times.diff()[..., shape.order - 1 :, None, None, None].to(gradient) ** shape.order
        gradient = _spread(gradient.flatten(-3, -2), group.columns, self.columns)
        return _lead(value.flatten(-2), shape.order, -2, FAR), _lead(gradient, shape.order, -3, 0.0)

    def _groups(self, like: Tensor) -> list[Group]:
        key = (like.dtype, like.device)
        if key not in self._cast:
            with torch.inference_mode(False):
                self._cast[key] = [group.to(like) for group in self.groups]
        return self._cast[key]

    @staticmethod
    def _rates(group: Group, states: Tensor, times: Tensor | None) -> Tensor:
        assert times is not None  # binding refuses a rate without times
        return rates(group.select(states), times, group.shape.order)[..., None, None, :]


def _lead(values: Tensor, rows: int, axis: int, fill: float) -> Tensor:
    """`values` with `rows` more rows before them along `axis`."""
    return torch.nn.functional.pad(values, (0, 0) * (-1 - axis) + (rows, 0), value=fill) if rows else values


def _spread(values: Tensor, own: list[int], columns: list[int]) -> Tensor:
    if own == columns:
        return values
    slots = [columns.index(column) for column in own]
    if slots and slots == [*range(slots[0], slots[0] + len(slots))]:
        return torch.nn.functional.pad(values, (slots[0], len(columns) - 1 - slots[-1]))
    spread = values.new_zeros(*values.shape[:-1], len(columns))
    spread[..., slots] = values
    return spread
