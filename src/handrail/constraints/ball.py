"""A ball of any power: `sum(|p - center| ** power) <= radius ** power`."""

import itertools
import math
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, Values, at_least, at_most, cast, dot, host, largest, library, norm, offsets, unit
from handrail.constraints.base import Constraint
from handrail.constraints.fixed import Fixed
from handrail.constraints.tensors import portable
from handrail.errors import InputError

THROW = 40.0
"""The farthest, in radii, that one step on the barrier's tangent may throw a point from near the centre."""


class Ball(Constraint):
    """A disc or sphere. A `power` of 4 makes a rounded square, and 1 a diamond."""

    kind = "ball"
    stacked = ("center", "radius", "power", "inner")
    lipschitz = 1.0
    power = Fixed()
    _padded: tuple[Values, ...] | None = None
    """A padding, and the constants of the barrier for it."""

    def __init__(self, center: Any, radius: float, power: float = 2.0, **common: Any) -> None:
        self.center: Values = validate.vector("center", center)
        self.dimension = len(self.center)
        radius, power = validate.number("radius", radius, 0, strict=True), validate.number("power", power, 1)
        self.round = power == 2
        if not self.round and self.dimension > 3:
            raise InputError(f"a ball with a power other than 2 has at most 3 dimensions, not {self.dimension}")
        self.radius: Values = np.float64(radius)
        vars(self)["power"] = np.float64(power)
        self.inner: Values = np.float64(min(1.0, self.dimension ** (0.5 - 1 / power)))
        """The radius of the largest round ball inside a unit one of this power."""
        self.magnitude = max(map(abs, self.center.tolist())) + radius
        super().__init__(**common)
        self.curvature = "convex" if self.keep == "out" else "concave"

    @property
    def rough(self) -> bool:
        return super().rough and not (self.round and type(self).measure is Ball.measure)

    def fault(self) -> str | None:
        return None if self.radius > 0 else "its radius was set to no more than 0"

    def stack_key(self) -> Any:
        return super().stack_key(), self.round

    def _norm(self, points: Values) -> tuple[Values, Values]:
        """The norm of this power of the offset from the centre, and its gradient."""
        offset = offsets(points, self.center)
        # One rounding error gives the very centre a direction.
        offset[..., 0] += self.radius * 2.0**-52 + (1e-150 if points.itemsize == 8 else 1e-18)
        if self.round:
            size = norm(offset)
            return size, offset / size[..., None]
        sizes = abs(offset)
        longest = largest(sizes)
        sizes = sizes / longest[..., None]
        rise = sizes ** (self.power[..., None] - 1)
        total = dot(rise, sizes)
        root = total ** (1 / self.power)
        return longest * root, library(points).copysign(rise * (root / total)[..., None], offset)

    @portable
    def linearize(self, points: Values) -> tuple[Values, Values]:
        size, gradient = self._norm(points)
        value = size - self.radius
        if self.keep == "in":
            return value * -self.inner, gradient * -self.inner[..., None]
        if self.round:
            return value, gradient
        length = norm(gradient)
        return value / length, gradient / length[..., None]

    @portable
    def measure(self, points: Values) -> tuple[Values, Values | None]:
        value, normal = self.linearize(points)
        if self.round or self.keep == "in":
            return value, normal
        planes = _farthest_plane(host(points - self.center), host(self.radius), host(self.power))
        xp, (found, best) = library(points), (cast(part, points) for part in planes)
        return xp.maximum(found, value), xp.where((found > value)[..., None], best, normal)

    @portable
    def barrier(self, points: Values, padding: Values) -> tuple[Values, Values]:
        """The published `sum(|(p - center) / radius| ** power) - 1`, with its tangent in place of its flat middle."""
        if self.keep == "in":
            return super().barrier(points, padding)
        power = 2.0 if self.round else self.power
        if (padded := self._padded) is None or padded[0] is not padding:
            inverse = 1 / (self.radius + padding / self.inner)
            middle = (self.power * THROW) ** (-1 / at_least(self.power - 1, 1e-3))
            padded = self._padded = padding, inverse, power * inverse, middle, 1e15 ** (1 / self.power)
        (size, direction), (_, inverse, slope, middle, far) = self._norm(points), padded
        size = at_most(size * inverse, far)
        touched = at_least(size, middle)
        rise = touched if self.round else touched ** (power - 1)
        return rise * (touched + power * (size - touched)) - 1, direction * (rise * slope)[..., None]


def _farthest_plane(offset: Array, radius: Array, power: Array) -> tuple[Array, Array]:
    """The signed distance to a ball and its normal: the largest `n . offset - support(n)` over unit normals n.

    Every n gives a lower bound, so the search for the best one can only err on the safe side.
    """
    shape, dimension = offset.shape, offset.shape[-1]
    ticks = np.linspace(-1, 1, 17 if dimension < 3 else 7)
    spread = np.array([[0.0, *rest] for rest in itertools.product(ticks, repeat=dimension - 1)]).T[:, None]
    dual = np.minimum(power / np.maximum(power - 1, 1e-15), 1e15)
    radius, dual = (np.broadcast_to(x, shape[:-1]).reshape(-1, 1) for x in (radius, dual))
    sizes = np.abs(offset).reshape(-1, dimension).T
    rank, each = (-sizes).argsort(0), np.arange(math.prod(shape[:-1]))  # by symmetry n is ordered as the offset is
    sizes, best, reach = sizes[rank, each], np.full(sizes.shape, 0.5), 0.5
    best[0] = 1.0
    for _ in range(6 if dimension < 3 else 13):
        tried = (best[..., None] + reach * spread).clip(0, 1)
        support = (1 + (tried[1:] ** dual).sum(0)) ** (1 / dual)
        gaps = ((tried * sizes[..., None]).sum(0) - radius * support) / np.sqrt((tried * tried).sum(0))
        index = gaps.argmax(1)
        best, reach = tried[:, each, index], reach * (1 / 8 if dimension < 3 else 0.4)
    normal = np.empty_like(best)
    normal[rank, each] = best
    return gaps[each, index].reshape(shape[:-1]), np.copysign(unit(normal.T).reshape(shape), offset)
