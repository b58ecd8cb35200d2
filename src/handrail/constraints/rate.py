"""Limits on how fast channels change from row to row."""

import copy
from typing import Any

import torch
from torch import Tensor

from handrail import validate
from handrail.constraints.base import Constraint
from handrail.constraints.limit import bounds
from handrail.errors import InputError


class Speed(Constraint):
    """Keeps the speed between rows, over the channels of `on` together, between `min` and `max`.

    With `each`, every channel is limited by itself, and the bounds may be lists. It needs the rows' times.
    """

    kind = "speed"
    default_keep = "in"
    geometric = False
    order = 1
    lipschitz = 1.0
    curvature = "concave"  # a rate is constant between rows
    rounding = 0.0

    def __init__(self, max: Any = None, min: Any = None, each: bool = False, **common: Any) -> None:
        super().__init__(**common)
        self.each = validate.flag("each", each)
        if self.each and not self.on:
            raise InputError("each = true needs on")
        if self.track:
            raise InputError(f"a limit on {self.kind} cannot move")
        self.bounds = bounds(min, max, len(self.on) if self.each and self.on else 1)
        if any(bound is not None and bound < 0 for pair in self.bounds for bound in pair):
            raise InputError(f"a limit on {self.kind} is on its size, and must not be negative")

    def linearize(self, points: Tensor) -> tuple[Tensor, Tensor]:
        size = torch.linalg.vector_norm(points, dim=-1)
        low, high = self.bounds[0]
        above, below = size - (-torch.inf if low is None else low), (torch.inf if high is None else high) - size
        sign = 1.0 if self.keep == "in" else -1.0
        slope = torch.where(above < below, sign, -sign) / size.clamp(min=1e-30)
        return sign * torch.minimum(above, below), points * slope[..., None]

    def parts(self) -> list[Constraint]:
        if not (self.each and self.on):
            return [self]
        parts = [copy.copy(self) for _ in self.on]
        for part, channel, pair in zip(parts, self.on, self.bounds, strict=True):
            part.on, part.bounds, part.each = (channel,), [pair], False
        return list(parts)


class Acceleration(Speed):
    """The same limits on the change of velocity at each row, divided by the mean of the two time steps there."""

    kind = "acceleration"
    order = 2
