"""Limits on how fast channels change from row to row."""

import math
from typing import Any

from handrail import validate
from handrail.constraints.base import Constraint
from handrail.constraints.builtin import Builtin
from handrail.constraints.fixed import Fixed
from handrail.constraints.limit import bounds
from handrail.errors import InputError
from handrail.geometry.forms import Bounds
from handrail.geometry.tables import LINK_SPEED, NORM


class Speed(Builtin):
    """Keeps the speed between rows, over the channels of `on` together, between `min` and `max`.

    With `each`, every channel is limited by itself, and the bounds may be lists. It needs the rows' times.
    With `link`, it limits the speed of that link's origin at every moment, in metres a second.
    """

    kind = "speed"
    default_keep = "in"
    geometric = False
    order = 1
    min, max, each = Fixed(), Fixed(), Fixed()

    def __init__(self, max: Any = None, min: Any = None, each: bool = False, **common: Any) -> None:
        super().__init__(**common)
        vars(self)["each"] = validate.flag("each", each)
        if self.each and not self.on:
            raise InputError("each = true needs on")
        if (
            self.links
            or self.allow
            or (self.link and (self.order > 1 or self.on or min is not None or self.keep != "in"))
        ):
            raise InputError("only a speed takes a link, and then only with max")
        if self.track:
            raise InputError(f"a limit on {self.kind} cannot move")
        self.bounds = bounds(min, max, len(self.on) if self.each and self.on else 1)
        if any(bound is not None and bound < 0 for pair in self.bounds for bound in pair):
            raise InputError(f"a limit on {self.kind} is on its size, and must not be negative")

    def compiled_form(self, on_linkage: bool) -> Bounds:
        low, high = self.bounds[0]
        limits = -math.inf if low is None else low, math.inf if high is None else high
        return Bounds(LINK_SPEED if self.link else NORM, None, *limits, 1.0 if self.keep == "in" else -1.0)

    def parts(self) -> list[Constraint]:
        if not (self.each and self.on):
            return [self]
        pairs = zip(self.on, self.bounds, strict=True)
        return [self.changed(on=(channel,), bounds=[pair], each=False) for channel, pair in pairs]

    @property
    def allows_rest(self) -> bool:
        """Whether a robot that stands still obeys it."""
        return all(not low if self.keep == "in" else bool(low) for low, _ in self.bounds)


class Acceleration(Speed):
    """The same limits on the change of velocity at each row, divided by the mean of the two time steps there."""

    kind = "acceleration"
    order = 2


class Jerk(Speed):
    """The same limits on the change of that acceleration, divided by the mean of the three time steps there."""

    kind = "jerk"
    order = 3
