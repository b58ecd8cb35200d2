"""Constraints in physical units. They know nothing of diffusion."""

from handrail.constraints.ball import Ball
from handrail.constraints.base import Constraint
from handrail.constraints.box import Box
from handrail.constraints.cylinder import Capsule, Cylinder
from handrail.constraints.function import Function
from handrail.constraints.grid import Grid
from handrail.constraints.halfspace import HalfSpace, Plane
from handrail.constraints.limit import Limit
from handrail.constraints.mesh import Mesh
from handrail.constraints.orientation import Orientation
from handrail.constraints.rate import Acceleration, Jerk, Speed

__all__ = [
    "Acceleration",
    "Ball",
    "Box",
    "Capsule",
    "Constraint",
    "Cylinder",
    "Function",
    "Grid",
    "HalfSpace",
    "Jerk",
    "Limit",
    "Mesh",
    "Orientation",
    "Plane",
    "Speed",
]
