"""An axis-aligned box."""

from typing import Any

import torch
from torch import Tensor

from handrail import validate
from handrail.constraints.base import Constraint
from handrail.constraints.halfspace import HalfSpace
from handrail.errors import InputError


class Box(Constraint):
    """A box whose full extent is `size`. A side of 0 makes a sheet."""

    kind = "box"
    stacked = ("center", "half")
    lipschitz = 1.0

    def __init__(self, center: Any, size: Any, **common: Any) -> None:
        self.center = validate.vector("center", center)
        self.dimension = len(self.center)
        self.half = validate.vector("size", size, self.dimension) / 2
        if (self.half < 0).any():
            raise InputError(f"size must not be negative: {size}")
        self.magnitude = float((self.center.abs() + self.half).max())
        super().__init__(**common)
        self.curvature = "convex" if self.keep == "out" else "concave"

    def linearize(self, points: Tensor) -> tuple[Tensor, Tensor]:
        offset = points - self.center
        beyond = offset.abs() - self.half
        outside = beyond.clamp(min=0)
        length = torch.linalg.vector_norm(outside, dim=-1, keepdim=True)
        depth, face = beyond.max(-1, keepdim=True)
        clear = length > 0
        gradient = torch.where(clear, outside / length, torch.zeros_like(beyond).scatter_(-1, face, 1.0)).copysign(
            offset
        )
        value = torch.where(clear, length, depth)[..., 0]
        return (value, gradient) if self.keep == "out" else (-value, -gradient)

    def parts(self) -> list[Constraint]:
        if self.keep == "out":
            return [self]
        axes = torch.eye(len(self.center), dtype=torch.float64)
        faces = [HalfSpace(n, float(n @ self.center + n.abs() @ self.half), on=self.on) for n in (*axes, *-axes)]
        for face in faces:
            face.magnitude = self.magnitude
        return [*map(self.inherit, faces), self]  # the box itself gives the true distance beyond a corner
