"""An axis-aligned box."""

from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Values, at_least, at_most, largest, library, norm, offsets
from handrail.constraints.base import Constraint
from handrail.constraints.fixed import Fixed
from handrail.constraints.halfspace import HalfSpace
from handrail.constraints.tensors import portable
from handrail.dispatch import recording
from handrail.errors import InputError


class Box(Constraint):
    """A box whose full extent is `size`. A side of 0 makes a sheet."""

    kind = "box"
    stacked = ("center", "half")
    lipschitz = 1.0
    size = Fixed()

    def __init__(self, center: Any, size: Any, **common: Any) -> None:
        self.center: Values = validate.vector("center", center)
        self.dimension = len(self.center)
        self.half: Values = validate.vector("size", size, self.dimension) / 2
        if (self.half < 0).any():
            raise InputError(f"size must not be negative: {size}")
        self.magnitude = float((abs(self.center) + self.half).max())
        super().__init__(**common)
        self.curvature = "convex" if self.keep == "out" else "concave"

    @portable
    def linearize(self, points: Values) -> tuple[Values, Values]:
        xp, offset = library(points), offsets(points, self.center)
        beyond = abs(offset) - self.half
        outside = at_least(beyond, 0.0)
        value = norm(outside)
        gradient, inside = outside / at_least(value, 1e-300)[..., None], value == 0
        if recording() or inside.any():
            some = ... if recording() else inside
            face = beyond[some].argmax(-1)[..., None] == xp.arange(points.shape[-1], device=points.device)
            gradient[some] = xp.where(inside[some][..., None], face, gradient[some])
            value = value + at_most(largest(beyond), 0.0)
        gradient = xp.copysign(gradient, offset)
        return (value, gradient) if self.keep == "out" else (-value, -gradient)

    def parts(self) -> list[Constraint]:
        if self.keep == "out":
            return [self]
        axes = np.eye(len(self.center))
        faces = [HalfSpace(n, float(n @ self.center + abs(n) @ self.half), on=self.on) for n in (*axes, *-axes)]
        for face in faces:
            face.magnitude = self.magnitude
        return [*map(self.inherit, faces), self]  # the box itself gives the true distance beyond a corner
