"""One side of a plane."""

from typing import Any

import torch
from torch import Tensor

from handrail import validate
from handrail.constraints.base import Constraint
from handrail.errors import InputError


class HalfSpace(Constraint):
    """Keeps in the side where `normal . p <= offset`: the normal points at what is forbidden."""

    kind = "halfspace"
    default_keep = "in"
    stacked = ("inward", "level")
    lipschitz = 1.0
    curvature = "concave"

    def __init__(self, normal: Any, offset: float, **common: Any) -> None:
        direction = validate.vector("normal", normal)
        length = torch.linalg.vector_norm(direction)
        if not length > 1e-100:
            raise InputError("normal must not be zero")
        self.dimension = len(direction)
        super().__init__(**common)
        length = length if self.keep == "in" else -length
        self.inward, self.level = -direction / length, validate.number("offset", offset) / length
        self.magnitude = abs(float(self.level))

    def linearize(self, points: Tensor) -> tuple[Tensor, Tensor]:
        terms = points * self.inward
        return terms.sum(-1) + self.level, self.inward.expand_as(terms)
