"""A cylinder, and a capsule."""

from typing import Any

from handrail import validate
from handrail.constraints.fixed import Fixed
from handrail.constraints.shape import Shape
from handrail.geometry.forms import Convex
from handrail.geometry.tables import BOX, CYLINDER


class Cylinder(Shape):
    """A cylinder of full `length` along its own z."""

    kind = "cylinder"
    dimension = 3
    length = Fixed()

    def __init__(
        self, center: Any, radius: float, length: float, rpy: Any = None, xyzw: Any = None, **common: Any
    ) -> None:
        self.place(center, rpy, xyzw)
        self.radius = radius
        vars(self)["length"] = validate.number("length", length, 0)
        super().__init__(**common)
        self.curvature = "convex" if self.keep == "out" else "concave"

    def compiled_form(self, on_linkage: bool) -> Convex:
        size, magnitude = (self.radius, self.radius, self.length / 2), self.magnitude(self.radius + self.length)
        return Convex(CYLINDER, self.pose, size, contains=self.keep == "in", magnitude=magnitude)


class Capsule(Cylinder):
    """A cylinder with half a ball on each end. `length` leaves those out, as in URDF, SDF and MuJoCo."""

    kind = "capsule"

    def compiled_form(self, on_linkage: bool) -> Convex:
        return (
            super().compiled_form(on_linkage)._replace(kind=BOX, size=(0.0, 0.0, self.length / 2), radius=self.radius)
        )
