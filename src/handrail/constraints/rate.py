"""Limits on how fast channels change from row to row."""

import copy
import math
from typing import Any

from handrail import validate
from handrail.arrays import Values, at_least, library, norm
from handrail.constraints.base import Constraint
from handrail.constraints.fixed import Fixed
from handrail.constraints.limit import bounds
from handrail.constraints.tensors import portable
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
    min, max = Fixed(), Fixed()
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

    @portable
    def linearize(self, points: Values) -> tuple[Values, Values]:
        xp, size = library(points), norm(points)
        low, high = self.bounds[0]
        above, below = size - (-math.inf if low is None else low), (math.inf if high is None else high) - size
        sign = 1.0 if self.keep == "in" else -1.0
        slope = sign / at_least(size, 1e-30)
        slope = xp.where(above < below, slope, -slope)
        return sign * xp.minimum(above, below), points * slope[..., None]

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
