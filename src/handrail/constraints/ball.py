"""A ball of any power: `sum(|p - center| ** power) <= radius ** power`."""

import itertools
from collections.abc import Hashable
from functools import reduce
from typing import Any, Self

import torch
from torch import Tensor

from handrail import validate
from handrail.constraints.base import Constraint
from handrail.errors import InputError

THROW = 40.0
"""The farthest, in radii, that one step on the barrier's tangent may throw a point from near the centre."""


class Ball(Constraint):
    """A disc or sphere. A `power` of 4 makes a rounded square, and 1 a diamond."""

    kind = "ball"
    stacked = ("center", "radius", "nudge")
    lipschitz = 1.0

    def __init__(self, center: Any, radius: float, power: float = 2.0, **common: Any) -> None:
        self.center = validate.vector("center", center)
        self.radius = torch.tensor(validate.number("radius", radius, 0, strict=True), dtype=torch.float64)
        self.power = validate.number("power", power, 1)
        self.dimension = len(self.center)
        self.nudge = torch.zeros_like(self.center)  # one rounding error, which gives the very centre a direction
        self.nudge[0] = (self.radius * 2.0**-52).clamp(min=1e-150)
        self.magnitude = float(self.center.abs().max() + self.radius)
        super().__init__(**common)
        self.curvature = "convex" if self.keep == "out" else "concave"
        self._inner = min(1.0, self.dimension ** (0.5 - 1 / self.power))  # the largest round ball in a unit one
        if self.power != 2 and self.dimension > 3:
            raise InputError(f"a ball with a power other than 2 has at most 3 dimensions, not {self.dimension}")

    def stack_key(self) -> Hashable:
        return super().stack_key(), self.power

    def to(self, like: Tensor) -> Self:
        moved = super().to(like)
        moved.nudge = moved.nudge * (torch.finfo(like.dtype).eps / torch.finfo(self.nudge.dtype).eps)
        return moved

    def _norm(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The offset's norm of this power, with its axis kept, and the gradient of that norm."""
        offset = (points - self.center).add_(self.nudge)
        if self.power == 2:
            size = torch.linalg.vector_norm(offset, dim=-1, keepdim=True)
            return size, offset / size
        sizes = offset.abs()
        largest = reduce(torch.maximum, sizes.split(1, -1))
        sizes = sizes / largest
        rise = sizes.pow(self.power - 1)
        total = reduce(torch.add, (rise * sizes).split(1, -1))
        root = total.pow(1 / self.power)
        return largest * root, (rise * (root / total)).copysign(offset)

    def linearize(self, points: Tensor) -> tuple[Tensor, Tensor]:
        size, gradient = self._norm(points)
        value = size.squeeze(-1) - self.radius
        if self.keep == "in":
            return value * -self._inner, gradient * -self._inner
        if self.power == 2:
            return value, gradient
        length = torch.linalg.vector_norm(gradient, dim=-1, keepdim=True)
        return value / length.squeeze(-1), gradient / length

    def measure(self, points: Tensor) -> tuple[Tensor, Tensor | None]:
        """Kept out of, the distance is the largest of `n . (p - center) - support(n)` over unit normals n.

        Every n gives a lower bound, so the search for the best one can only err on the safe side.
        """
        value, normal = self.linearize(points)
        if self.power == 2 or self.keep == "in":
            return value, normal
        offset = points - self.center
        dimension = offset.shape[-1]
        ticks = torch.linspace(-1, 1, 17 if dimension < 3 else 7).tolist()
        spread = offset.new_tensor([[0.0, *rest] for rest in itertools.product(ticks, repeat=dimension - 1)])
        sizes, rank = offset.abs().sort(-1, descending=True)  # by symmetry the best n is ordered as the offset is
        best = torch.full_like(sizes, 0.5)
        best[..., 0], reach = 1.0, 0.5
        for _ in range(6 if dimension < 3 else 13):
            tried = (best[..., None, :] + reach * spread).clamp(0, 1)
            support = 1.0 if self.power == 1 else _power_norm(tried, self.power / (self.power - 1))[..., 0]
            gap = (tried * sizes[..., None, :]).sum(-1) - self.radius[..., None] * support
            found, index = (gap / torch.linalg.vector_norm(tried, dim=-1)).max(-1)
            best = tried.take_along_dim(index[..., None, None], -2)[..., 0, :]
            reach *= 1 / 8 if dimension < 3 else 0.4
        best = torch.empty_like(best).scatter(-1, rank, torch.nn.functional.normalize(best, dim=-1)).copysign(offset)
        return torch.maximum(found, value), torch.where((found > value)[..., None], best, normal)

    def barrier(self, points: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        """The published `sum(|(p - center) / radius| ** power) - 1`, with its tangent in place of its flat middle."""
        if self.keep == "in":
            return super().barrier(points, padding)
        power, radius = self.power, torch.add(self.radius, padding, alpha=1 / self._inner)
        size, gradient = self._norm(points)
        ratio = size.squeeze(-1) / radius
        at = ratio.clamp(min=(power * THROW) ** (-1 / max(power - 1, 1e-3)))
        rise = at.pow(power - 1).clamp(max=1e15)
        value = rise * torch.lerp(at, ratio, power) - 1
        return value, gradient * (rise * (power / radius))[..., None]


def _power_norm(scaled: Tensor, power: float) -> Tensor:
    """The norm, with its axis kept, of vectors whose largest entry is 1."""
    return scaled.abs().pow(power).sum(-1, keepdim=True).pow(1 / power)
