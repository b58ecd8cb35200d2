"""A limit on how far a link may tilt."""

import math
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.constraints.builtin import Builtin
from handrail.constraints.fixed import Fixed
from handrail.errors import InputError
from handrail.geometry.forms import UPRIGHT, Convex
from handrail.geometry.tables import BOX


class Orientation(Builtin):
    """Keeps `axis`, which is fixed in `link`, within the angle `max` of `direction`, which is fixed in the world.

    The tip of the unit axis must stay in a ball round the tip of the unit direction. Clearances are in radians.
    """

    kind = "orientation"
    default_keep = "in"
    dimension = 3
    axis, direction, max = Fixed(), Fixed(), Fixed()

    def __init__(self, link: str, axis: Any, direction: Any, max: float, **common: Any) -> None:
        super().__init__(link=link, **common)
        if not link or self.on or self.track:
            raise InputError("an orientation needs a link, and takes no on, velocity or track")
        limit = validate.angle("max", validate.number("max", max, 0, strict=True), math.pi)
        vars(self).update(axis=_unit("axis", axis), direction=_unit("direction", direction), max=limit)

    def compiled_form(self, on_linkage: bool) -> Convex:
        pose = np.vstack([UPRIGHT[:3], self.direction])
        return Convex(BOX, pose, (0.0, 0.0, 0.0), _chord(self.max), contains=self.keep == "in", magnitude=3.0)

    @property
    def chord_margin(self) -> float:
        """Its margin, as a change of the ball's radius."""
        return abs(_chord(self.max + (self.margin if self.keep == "out" else -self.margin)) - _chord(self.max))

    def in_own_units(self, clearance: float) -> float:
        sign = 1 if self.keep == "out" else -1
        edge = _chord(self.max) + sign * self.chord_margin
        angle = sign * (_angle(edge + sign * clearance) - _angle(edge))
        return angle if angle else clearance


def _chord(angle: float) -> float:
    return 2 * math.sin(min(angle, math.pi) / 2)


def _angle(chord: float) -> float:
    return 2 * math.asin(min(max(chord / 2, -1.0), 1.0))


def _unit(what: str, value: Any) -> Array:
    direction = validate.vector(what, value, 3)
    if not (length := np.linalg.norm(direction)) > 1e-100:
        raise InputError(f"{what} must not be zero")
    return direction / length
