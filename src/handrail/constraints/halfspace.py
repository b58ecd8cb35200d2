"""One side of a plane."""

from typing import Any

from handrail import validate
from handrail.arrays import Values, dot, norm, zeros
from handrail.constraints.base import Constraint
from handrail.constraints.fixed import Fixed
from handrail.constraints.tensors import portable
from handrail.errors import InputError


class HalfSpace(Constraint):
    """Keeps in the side where `normal . p <= offset`: the normal points at what is forbidden."""

    kind = "halfspace"
    default_keep = "in"
    stacked = ("inward", "level")
    lipschitz = 1.0
    normal, offset = Fixed(), Fixed()
    curvature = "concave"

    def __init__(self, normal: Any, offset: float, **common: Any) -> None:
        direction = validate.vector("normal", normal)
        length = norm(direction)
        if not length > 1e-100:
            raise InputError("normal must not be zero")
        self.dimension = len(direction)
        super().__init__(**common)
        length = length if self.keep == "in" else -length
        self.inward, self.level = -direction / length, validate.number("offset", offset) / length
        self.magnitude = abs(float(self.level))

    @portable
    def linearize(self, points: Values) -> tuple[Values, Values]:
        value = dot(points, self.inward) + self.level
        return value, zeros((*value.shape, points.shape[-1]), points) + self.inward
