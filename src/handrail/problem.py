"""A scene seen through a space: what methods steer by."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from handrail.arrays import Array, Values, cast, joined, kept, kind, like_input, real, to_numpy, zeros
from handrail.binding import Binding, bind
from handrail.checking import Checker, Report
from handrail.constraints import Constraint
from handrail.geometry.builder import WorldBuilder
from handrail.geometry.margins import ENTRY, as_path, entry_margins
from handrail.geometry.tables import RATCHET, STRICT, Settings
from handrail.scene import Scene
from handrail.space import Space

BLOCK = 2**16
"""About how many margins are computed at once."""


class Problem:
    """The margins of a scene's constraints, as functions of a sample's states.

    Each constraint has one entry of the last axis for each of the robot's spheres. Gradients are with respect to
    `columns`, the channels that some constraint reads. A rate's margin belongs to the last row that it spans.
    The margins are computed on the CPU in float64, and come back as the states came.
    """

    def __init__(self, scene: Scene, space: Space) -> None:
        self.scene, self.space = scene, space
        self.checker = Checker.of(scene, space.channels, space.dt is not None)
        self.columns = self.checker.binding.columns
        self._masks: dict[tuple[Any, ...], list[Values]] = {}
        _compile()

    @cached_property
    def binding(self) -> Binding:
        """The scene with a robot as its spheres."""
        exact = self.checker.binding
        return bind(self.scene, exact.channels, exact.timed, spheres=True) if exact.linkage else exact

    @cached_property
    def _entries(self) -> tuple[Array, Array]:
        return self.binding.entries

    def _parts(self) -> list[Constraint]:
        customs = [custom.source for custom in self.binding.customs for _ in custom.radii]
        return [self.binding.sources[source].part for source in [*self._entries[1].tolist(), *customs]]

    @cached_property
    def orders(self) -> list[int]:
        """For each entry, the order of the differences in time that it reads."""
        return [part.order for part in self._parts()]

    @cached_property
    def distances(self) -> list[bool]:
        """For each entry, whether it is neither a rate nor one of the robot's own limits."""
        return [not (part.order or part.intrinsic) for part in self._parts()]

    @cached_property
    def obstacles(self) -> "Problem":
        """The same without the robot's own limits."""
        other, (entries, sources) = copy.copy(self), self._entries
        chosen = np.array([not source.part.intrinsic for source in self.binding.sources], bool)[sources]
        for name in ("orders", "distances"):
            vars(other).pop(name, None)
        other._entries = entries[chosen], sources[chosen]
        return other

    def moved(self, **changes: Any) -> "Problem":
        """The same constraints, in a space with other values such as `current` or `start_time`."""
        return Problem(self.scene, replace(self.space, **changes))

    def check(self, sample: Values, ahead: bool = False) -> list[Report]:
        """The verdict on the executed rows of each sample, or on all rows `ahead`, from the current position.

        A robot that is inside a margin there may move out of it.
        """
        motions, times = self.space.motion(to_numpy(self.space.states(sample)), ahead)
        settings, paths = Settings(easing=STRICT if self.space.current is None else RATCHET), as_path(motions, times)
        checker = self.checker.current()
        return [checker.report(checker.prove_out(path, settings), path) for path in paths]

    def margins(self, states: Values, times: Values | None) -> Values:
        """The margins (..., row, entry) of `states` (..., row, channel), at the rows alone. Negative is a violation."""
        return self.evaluate(states, times, getattr(states, "requires_grad", False), False)[0]

    def linearize(self, states: Values, times: Values | None, barrier: bool = False) -> tuple[Values, Values]:
        """The margins, or the barriers, and their gradients (..., row, entry, len(columns)) at each row."""
        values, gradients = self.evaluate(states, times, True, barrier)
        return values, self.read(gradients)

    def evaluate(self, states: Values, times: Values | None, slopes: bool, barrier: bool) -> tuple[Values, Values]:
        """The margins and, if `slopes` are asked for, their gradients by every channel."""
        outside = torch.compiler.disable(self._evaluate) if torch.compiler.is_compiling() else self._evaluate
        return outside(states, times, slopes, barrier)

    def _evaluate(self, states: Values, times: Values | None, slopes: bool, barrier: bool) -> tuple[Values, Values]:
        binding, shape = self.binding, states.shape[:-1]
        rows, clock = to_numpy(states).reshape(-1, *states.shape[-2:]), None if times is None else to_numpy(times)
        found = [entry_margins(binding.world, binding.rules, self._entries[0], rows, clock, slopes, barrier)]
        for custom in binding.customs:
            values, gradients = custom.linearize(as_path(rows, clock), barrier)
            found.append((values, gradients[..., :-1]))
        values = joined([own for own, _ in found], -1)
        values = values.reshape(*shape, values.shape[-1])
        if not slopes:
            return cast(values, real(states)), None
        return like_input(
            states, values, joined([own for _, own in found], -2).reshape(*values.shape, states.shape[-1])
        )

    def blockwise(self, function: Callable[..., Values], *states: Values) -> Values:
        """`function(*states)`, for so few members of the batch at a time that their margins take little memory."""
        first = states[0]
        size = max(1, BLOCK // (first.shape[1] * max(len(self.orders), 1)))
        blocks = ([own[start : start + size] for own in states] for start in range(0, max(len(first), 1), size))
        return joined([function(*block) for block in blocks], 0)

    def clock(self, states: Values) -> Values | None:
        """The times of a sample's rows, if any constraint needs them."""
        return self.space.times(states) if self.binding.moving or any(self.orders) else None

    def read(self, states: Values) -> Values:
        """The `columns` of `states`."""
        return states[..., self._index]

    def spread(self, values: Values) -> Values:
        """Values for `columns` (..., len(columns)) as values for all channels, 0 at the others."""
        if len(self.columns) == len(self.space.channels):
            return values
        spread = zeros((*values.shape[:-1], len(self.space.channels)), values)
        spread[..., self._index] = values
        return spread

    @cached_property
    def _index(self) -> slice | list[int]:
        """`columns`, as a slice if they are neighbours: that gives a view."""
        first, count = min(self.columns, default=0), len(self.columns)
        return slice(first, first + count) if self.columns == [*range(first, first + count)] else self.columns

    def freedom(self, states: Values) -> Values:
        """(row, len(columns)): the physical size of one of the model's units, and 0 where nothing may move."""
        return self._masks_like(states)[0]

    def frozen(self, states: Values) -> Values:
        """(row, 1): true for rows in which none of `columns` may move."""
        return self._masks_like(states)[1]

    def _masks_like(self, states: Values) -> list[Values]:
        if (key := (*kind(states), states.shape[1])) not in self._masks:
            scale = self.read(self.space.movable(states) * self.space.normalizer.like(states)[0])
            self._masks[key] = [kept(mask, states) for mask in (scale, (scale == 0).all(-1)[..., None])]
        return self._masks[key]


@cache
def _compile() -> None:
    """Compile or load the margins, so that no denoising step waits for that."""
    entry_margins(*WorldBuilder().build(), np.zeros(0, ENTRY), np.zeros((1, 1, 1)), None)
