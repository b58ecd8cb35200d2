"""Handrail's own constraints, which the compiled code evaluates."""

from abc import abstractmethod
from functools import cache
from typing import Any, cast

import numpy as np

from handrail.arrays import Values, like_input, to_numpy
from handrail.constraints.base import Constraint
from handrail.geometry.builder import Bound, Terms, WorldBuilder
from handrail.geometry.forms import Bounds, Form
from handrail.geometry.margins import least_margins


class Builtin(Constraint):
    """A subclass describes itself in `compiled_form`. One of a user's that overrides its methods is called."""

    lipschitz = 1.0

    @abstractmethod
    def compiled_form(self, on_linkage: bool) -> Form | None:
        """Its form, where it binds a linkage or else bare channels."""

    def form(self, on_linkage: bool) -> Form | None:
        return None if _is_overridden(cast(type, type(self))) else self.compiled_form(on_linkage)

    def linearize(self, points: Values) -> tuple[Values, Values]:
        """`distance` and its gradient, for an array or a tensor. Its margin and its motion play no part."""
        width = np.shape(points)[-1]
        values, gradients = self.measure(to_numpy(points).reshape(-1, width))
        return like_input(points, values.reshape(points.shape[:-1]), gradients.reshape(points.shape))

    def measure(self, points: Any) -> tuple[Any, Any]:
        """The same for an array (point, dimension) in float64."""
        builder, columns = WorldBuilder(), range(points.shape[1])
        for part in self.parts():
            assert isinstance(part, Builtin)
            own = [self.on.index(name) for name in part.on] if self.on else columns
            if isinstance(form := part.compiled_form(False), Bounds):
                builder.add_rule(form, 0, own, Terms(0))
            elif form is not None:
                builder.add_shape(form, Terms(0, planar=len(own) < 3), (Bound(builder.add_point(own, 0.0)),))
        values, _, gradients = least_margins(*builder.build(), points, None, 1, exact=True)
        return values[:, 0], gradients[:, 0]


@cache
def _is_overridden(kind: type) -> bool:
    methods = (getattr(kind, name) for name in ("distance", "linearize", "barrier"))
    return not all(method.__module__.startswith("handrail.") for method in methods)
