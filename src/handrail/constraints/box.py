"""A box."""

from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, to_numpy
from handrail.changes import ReadOnly
from handrail.constraints.base import Constraint
from handrail.constraints.fixed import Fixed
from handrail.constraints.halfspace import HalfSpace
from handrail.constraints.shape import Shape
from handrail.errors import InputError
from handrail.geometry.forms import Convex
from handrail.geometry.tables import BOX


class Box(Shape):
    """A box whose full extent along its own axes is `size`. A side of 0 makes a sheet."""

    kind = "box"
    size, half = Fixed(), Fixed()

    def __init__(self, center: Any, size: Any, rpy: Any = None, xyzw: Any = None, **common: Any) -> None:
        self.place(center, rpy, xyzw)
        vars(self)["half"] = ReadOnly.of(validate.vector("size", size, self.dimension) / 2)
        if (self.half < 0).any():
            raise InputError(f"size must not be negative: {size}")
        super().__init__(**common)
        self.curvature = "convex" if self.keep == "out" else "concave"

    def compiled_form(self, on_linkage: bool) -> Convex | None:
        if len(half := self.half.tolist()) > 3:
            return None
        inside = self.keep == "in"
        return Convex(BOX, self.pose, self.endless(half), 0.0, 0.0, inside, self.magnitude(sum(half)), exact=inside)

    def parts(self) -> list[Constraint]:
        """To keep in it is to keep behind each face. The box itself gives the true distance beyond a corner."""
        if self.keep == "out" or (len(self.center) > 3 and self.track):
            return [self]
        center, count = to_numpy(self.center), len(self.center)
        axes = np.eye(count) if self._turn is None else self._turn.T[:count, :count]
        faces = [
            HalfSpace(sign * axis, float(sign * axis @ center + half), on=self.on)
            for sign in (1, -1)
            for axis, half in zip(axes, self.half.tolist(), strict=True)
        ]
        return [*map(self.inherit, faces), *[self] * (count <= 3)]

    def measure(self, points: Array) -> tuple[Array, Array]:
        if len(self.center) <= 3:
            return super().measure(points)
        offset, sign = points - to_numpy(self.center), 1 if self.keep == "out" else -1
        beyond = np.abs(offset) - to_numpy(self.half)
        outside, face = beyond.clip(0), np.eye(len(self.center))[beyond.argmax(1)]
        length = np.linalg.norm(outside, axis=1, keepdims=True)
        gradient = np.copysign(np.where(length > 0, outside / length.clip(1e-300), face), offset)
        return sign * (length[:, 0] + beyond.max(1).clip(max=0)), sign * gradient
