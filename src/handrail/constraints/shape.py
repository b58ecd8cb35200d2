"""What the shapes that have a centre share: where they stand, and how they are turned."""

import math
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.changes import ReadOnly
from handrail.constraints.builtin import Builtin
from handrail.constraints.fixed import Fixed
from handrail.errors import InputError
from handrail.geometry.tables import ENDLESS
from handrail.rotations import rotation


class Shape(Builtin):
    """A shape round `center`, turned by `rpy` (about the fixed x, y and z axes, in radians) or a quaternion `xyzw`.

    Its `center` may be assigned, and so may a `radius`.
    """

    center: Array
    radius: float
    rpy, xyzw = Fixed(), Fixed()
    _turn: Array | None = None

    def place(self, center: Any, rpy: Any = None, xyzw: Any = None) -> None:
        """Set its centre, and so its dimension, and its rotation."""
        self.center = center
        self.dimension = len(self.center)
        if rpy is not None or xyzw is not None:
            self._turn = rotation(rpy, xyzw)
            if self.dimension not in (2, 3) or (self.dimension == 2 and not math.isclose(self._turn[2, 2], 1)):
                raise InputError(f"a {self.kind} turns in three dimensions, or in two about z alone")
            if self.dimension == 2:
                self._turn[2], self._turn[:, 2] = (0, 0, 1), (0, 0, 1)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "center":
            value = ReadOnly.of(validate.vector("center", value, self.dimension))
        elif name == "radius":
            value = validate.number("radius", value, 0, strict=True)
        super().__setattr__(name, value)

    @property
    def pose(self) -> Array:
        """(4, 3): its axes and then its centre. Coordinates that it lacks are 0."""
        pose = np.zeros((4, 3))
        pose[0, 0] = pose[1, 1] = pose[2, 2] = 1
        if self._turn is not None:
            pose[:3] = self._turn.T
        pose[3, : len(self.center)] = self.center
        return pose

    def endless(self, half: list[float]) -> tuple[float, float, float]:
        """Half sides in three dimensions: it has no end along the axes that it lacks."""
        x, y, z = [*half, ENDLESS, ENDLESS][:3]
        return x, y, z

    def magnitude(self, size: float) -> float:
        """The size of its numbers."""
        return max(map(abs, self.center.tolist())) + size
