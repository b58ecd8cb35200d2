"""How a constraint moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, is_tensor, to_numpy
from handrail.errors import InputError


@dataclass(eq=False)
class Track:
    """A displacement that is linear between knots. It rests before the first and after the last, unless `endless`."""

    times: Array
    offsets: Array
    """(knot, dimension)"""
    endless: bool = False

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
        return cls(rows[:, 0].copy(), rows[:, 1:] - (0 if center is None else to_numpy(center)))

    def at(self, times: Array) -> Array:
        """The displacement (..., dimension) at `times` (...)."""
        if self.endless:
            return times[..., None] * self.offsets[1]
        return np.stack([np.interp(times, self.times, axis) for axis in self.offsets.T], -1)
