"""How a constraint moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.errors import InputError


@dataclass(frozen=True, eq=False)
class Track:
    """A displacement that is linear between knots. It rests before the first and after the last, unless `endless`."""

    times: Tensor
    offsets: Tensor
    endless: bool = False

    @classmethod
    def of(cls, velocity: Any, track: Any, dimension: int | None, center: Tensor | None) -> "Track | None":
        """The track for a constraint's `velocity` or `track` argument, if it has one."""
        if velocity is not None and track is not None:
            raise InputError("give a velocity or a track, not both")
        if velocity is not None:
            rate = validate.vector("velocity", velocity, dimension)
            return cls(torch.tensor([0.0, 1.0], dtype=torch.float64), torch.stack([0 * rate, rate]), endless=True)
        if track is None:
            return None
        if not isinstance(track, list | tuple | np.ndarray | Tensor) or len(track) < 2:
            raise InputError("track must be two or more rows of a time and a position")
        width = dimension + 1 if dimension else len(validate.vector("each row of track", track[0]))
        rows = torch.stack([validate.vector("each row of track (a time and a position)", row, width) for row in track])
        if not (rows[:, 0].diff() > 0).all():
            raise InputError("the times of a track must increase")
        return cls(rows[:, 0].contiguous(), rows[:, 1:] - (0 if center is None else center))

    @property
    def speed(self) -> float:
        """The most that it moves along an axis in a second."""
        return float((self.offsets.diff(dim=0).abs() / self.times.diff()[:, None]).max())

    def at(self, times: Tensor) -> Tensor:
        """The displacement (..., dimension) at `times` (...), in their dtype."""
        knots, offsets = self.times.to(times), self.offsets.to(times)
        after = torch.searchsorted(knots, times.contiguous()).clamp(1, len(knots) - 1)
        share = (times - knots[after - 1]) / (knots[after] - knots[after - 1])
        return torch.lerp(offsets[after - 1], offsets[after], (share if self.endless else share.clamp(0, 1))[..., None])
