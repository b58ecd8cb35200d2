"""A ball of any power: `sum(|p - center| ** power) <= radius ** power`."""

from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, to_numpy
from handrail.constraints.fixed import Fixed
from handrail.constraints.shape import Shape
from handrail.errors import InputError
from handrail.geometry.forms import Convex
from handrail.geometry.tables import BOX, SUPERBALL


class Ball(Shape):
    """A disc or sphere. A `power` of 4 makes a rounded square, and 1 a diamond."""

    kind = "ball"
    power = Fixed()

    def __init__(self, center: Any, radius: float, power: float = 2.0, **common: Any) -> None:
        self.place(center)
        self.radius = radius
        vars(self)["power"] = validate.number("power", power, 1)
        if self.power != 2 and len(self.center) > 3:
            raise InputError(f"a ball with a power other than 2 has at most 3 dimensions, not {self.dimension}")
        super().__init__(**common)
        self.curvature = "convex" if self.keep == "out" else "concave"

    def compiled_form(self, on_linkage: bool) -> Convex | None:
        if (dimension := len(self.center)) > 3:
            return None
        contains, magnitude = self.keep == "in", self.magnitude(self.radius)
        if self.power == 2 or dimension == 1:
            return Convex(BOX, self.pose, self.endless([0.0] * dimension), self.radius, 2.0, contains, magnitude)
        inner = self.radius * min(1.0, dimension ** (0.5 - 1 / self.power))
        return Convex(SUPERBALL, self.pose, (self.radius, inner, 0.0), 0.0, self.power, contains, magnitude)

    def measure(self, points: Array) -> tuple[Array, Array]:
        if len(self.center) <= 3:
            return super().measure(points)
        offset, sign = points - to_numpy(self.center), 1 if self.keep == "out" else -1
        offset[:, 0] += 1e-150  # gives the very centre a direction
        length = np.linalg.norm(offset, axis=1)
        return sign * (length - self.radius), sign * offset / length[:, None]
