"""How a constraint moves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, Constants, Values, host, is_tensor, library, norm
from handrail.errors import InputError


@dataclass(eq=False)
class Track:
    """A displacement that is linear between knots. It rests before the first and after the last, unless `endless`."""

    times: Array
    offsets: Array
    """(knot, dimension) or, in a stack, (knot, member, dimension)."""
    endless: bool = False

    def __post_init__(self) -> None:
        self._velocities = (self.offsets[1:] - self.offsets[:-1]) / self._wide(self.times[1:] - self.times[:-1])
        self._constants = Constants(self.times[1:-1], self.times, self.offsets, self._velocities)

    @classmethod
    def of(cls, velocity: Any, track: Any, dimension: int | None, center: Any) -> "Track | None":
        """The track for a constraint's `velocity` or `track` argument, if it has one."""
        if velocity is not None and track is not None:
            raise InputError("give a velocity or a track, not both")
        if velocity is not None:
            rate = validate.vector("velocity", velocity, dimension)
            return cls(np.array([0.0, 1.0]), np.stack([0 * rate, rate]), endless=True)
        if track is None:
            return None
        if not (isinstance(track, list | tuple | np.ndarray) or is_tensor(track)) or len(track) < 2:
            raise InputError("track must be two or more rows of a time and a position")
        width = dimension + 1 if dimension else len(validate.vector("each row of track", track[0]))
        rows = np.stack([validate.vector("each row of track (a time and a position)", row, width) for row in track])
        if not (np.diff(rows[:, 0]) > 0).all():
            raise InputError("the times of a track must increase")
        return cls(rows[:, 0].copy(), rows[:, 1:] - (0 if center is None else host(center)))

    @classmethod
    def stack(cls, members: Sequence["Track"]) -> "Track":
        """One track for several that have the same `key`."""
        return replace(members[0], offsets=np.array([member.offsets for member in members]).swapaxes(0, 1))

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for tracks that turn at the same times."""
        return self.times.tobytes(), self.offsets.shape, self.endless

    @property
    def speed(self) -> Array:
        """The top speed, of each member in a stack."""
        return norm(self._velocities).max(0)

    def _wide(self, values: Values) -> Values:
        return values[..., None, None] if self.offsets.ndim > 2 else values[..., None]

    def magnitude(self, times: Array) -> float:
        """The size of the numbers from which the displacements at `times` are computed."""
        pieces = np.searchsorted(self.times[1:-1], [times.min(), times.max()])
        used = slice(pieces[0], pieces[1] + 2)
        speed = np.abs(self._velocities[used.start : used.stop - 1]).max()
        return float(np.abs(self.offsets[used]).max() + speed * np.abs(times).max())

    def at(self, times: Values) -> Values:
        """The displacement (..., [member,] dimension) at `times` (...), in their dtype."""
        turns, knots, offsets, velocities = self._constants.like(times)
        times = times + 0.0 if self.endless else times.clip(knots[0], knots[-1])
        piece = library(times).searchsorted(turns, times.reshape(-1)).reshape(times.shape)
        return offsets[piece] + self._wide(times - knots[piece]) * velocities[piece]
