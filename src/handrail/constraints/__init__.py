"""Constraints in physical units. They know nothing of diffusion."""

from handrail.constraints.ball import Ball
from handrail.constraints.base import Constraint
from handrail.constraints.box import Box
from handrail.constraints.function import Function
from handrail.constraints.grid import Grid
from handrail.constraints.halfspace import HalfSpace
from handrail.constraints.limit import Limit
from handrail.constraints.rate import Acceleration, Speed

__all__ = ["Acceleration", "Ball", "Box", "Constraint", "Function", "Grid", "HalfSpace", "Limit", "Speed"]
