"""Bounds on channel values."""

from typing import Any

from handrail import validate
from handrail.constraints.base import Constraint
from handrail.constraints.box import Box
from handrail.constraints.builtin import Builtin
from handrail.constraints.fixed import Fixed
from handrail.constraints.halfspace import HalfSpace
from handrail.errors import InputError


def bounds(least: Any, most: Any, count: int) -> list[tuple[float | None, float | None]]:
    """`count` pairs from a `min` and a `max`, each of which is absent, a number or a number a channel."""
    if least is None and most is None:
        raise InputError("give min, max or both")

    def spread(what: str, value: Any) -> list[Any]:
        if value is None:
            return [None] * count
        several = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        return validate.vector(what, value, count).tolist() if several else [validate.number(what, value)] * count

    pairs = list(zip(spread("min", least), spread("max", most), strict=True))
    for low, high in pairs:
        if low is not None and high is not None and low > high:
            raise InputError(f"min {low:g} is above max {high:g}")
    return pairs


class Limit(Builtin):
    """Keeps each channel of `on` between `min` and `max`. The robot's radius plays no part."""

    kind = "limit"
    default_keep = "in"
    geometric = False
    min, max = Fixed(), Fixed()

    def __init__(self, on: Any, min: Any = None, max: Any = None, **common: Any) -> None:
        channels = validate.names("on", on)
        super().__init__(on=channels, **common)
        self.bounds = bounds(min, max, len(channels))
        if self.track:
            raise InputError("a limit cannot move: use a halfspace")

    def compiled_form(self, on_linkage: bool) -> None:
        """Its parts stand for it."""

    def parts(self) -> list[Constraint]:
        sides: list[Constraint] = []
        for channel, (low, high) in zip(self.on, self.bounds, strict=True):
            if self.keep == "out" and low is not None and high is not None:
                sides.append(Box([(low + high) / 2], [high - low], on=[channel]))
                continue
            for sign, bound in ((-1.0, low), (1.0, high)):
                if bound is not None:
                    side = HalfSpace([sign], sign * bound, on=[channel], keep=self.keep)
                    sides.append(side.changed(rounding=0.0))  # one subtraction, whose sign is exact
        return [self.inherit(side) for side in sides]
