"""One side of a plane, and the plane itself."""

from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.constraints.base import Constraint
from handrail.constraints.builtin import Builtin
from handrail.constraints.fixed import Fixed
from handrail.errors import InputError
from handrail.geometry.clearance import ROUNDING
from handrail.geometry.forms import Bounds, Convex
from handrail.geometry.tables import PLANE
from handrail.rotations import with_z_along


class HalfSpace(Builtin):
    """Keeps in the side where `normal . p <= offset`: the normal points at what is forbidden."""

    kind = "halfspace"
    default_keep = "in"
    curvature = "concave"
    normal, offset, inward, level = Fixed(), Fixed(), Fixed(), Fixed()
    rounding = ROUNDING
    """The error of its distance, relative to the size of the numbers."""

    def __init__(self, normal: Any, offset: float, **common: Any) -> None:
        direction = validate.vector("normal", normal)
        length = float(np.sqrt(direction @ direction))
        if not length > 1e-100:
            raise InputError("normal must not be zero")
        self.dimension = len(direction)
        super().__init__(**common)
        length = length if self.keep == "in" else -length
        vars(self).update(inward=-direction / length, level=validate.number("offset", offset) / length)

    def compiled_form(self, on_linkage: bool) -> Convex | Bounds | None:
        if not (on_linkage or self.track):
            return Bounds(weights=-self.inward, high=self.level, rounding=self.rounding)
        if len(self.inward) > 3:
            return None
        normal = np.append(self.inward, (0, 0))[:3]
        pose = np.vstack([with_z_along(normal).T, -self.level * normal])
        return Convex(PLANE, pose, (0.0, 0.0, 0.0), magnitude=abs(self.level))

    def measure(self, points: Array) -> tuple[Array, Array]:
        return Builtin.measure(self.changed(track=None), points)


class Plane(Builtin):
    """Keeps within `tolerance` of the plane `normal . p = offset`, as a tool's tip that wipes a table."""

    kind = "plane"
    default_keep = "in"
    normal, offset, tolerance = Fixed(), Fixed(), Fixed()

    def __init__(self, normal: Any, offset: float, tolerance: float, **common: Any) -> None:
        below, slack = HalfSpace(normal, offset), validate.number("tolerance", tolerance, 0, strict=True)
        self.dimension, self._sides = (
            below.dimension,
            [(-below.inward, below.level + slack), (below.inward, slack - below.level)],
        )
        super().__init__(**common)
        if self.keep != "in":
            raise InputError("a plane is kept in: to keep out of a slab, use a box")

    def compiled_form(self, on_linkage: bool) -> None:
        """Its parts stand for it."""

    def parts(self) -> list[Constraint]:
        return [self.inherit(HalfSpace(normal, offset, on=self.on)) for normal, offset in self._sides]
