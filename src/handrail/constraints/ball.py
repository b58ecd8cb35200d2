"""A ball of any power: `sum(|p - center| ** power) <= radius ** power`."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import torch
from torch import Tensor

from handrail import validate
from handrail.constraints.base import Constraint
from handrail.errors import InputError
from handrail.tracing import recording

THROW = 40.0
"""The farthest, in radii, that one step on the barrier's tangent may throw a point from near the centre."""


class Ball(Constraint):
    """A disc or sphere. A `power` of 4 makes a rounded square, and 1 a diamond."""

    kind = "ball"
    stacked = ("center", "radius", "power", "inner", "nudge")
    lipschitz = 1.0

    def __init__(self, center: Any, radius: float, power: float = 2.0, **common: Any) -> None:
        self.center = validate.vector("center", center)
        self.dimension = len(self.center)
        radius, power = validate.number("radius", radius, 0, strict=True), validate.number("power", power, 1)
        self.round = power == 2
        if not self.round and self.dimension > 3:
            raise InputError(f"a ball with a power other than 2 has at most 3 dimensions, not {self.dimension}")
        inner = min(1.0, self.dimension ** (0.5 - 1 / power))  # the largest round ball inside a unit one
        self.radius, self.power, self.inner = torch.tensor([radius, power, inner], dtype=torch.float64)
        self.nudge = torch.zeros_like(self.center)  # one rounding error, which gives the very centre a direction
        self.nudge[0] = max(radius * 2.0**-52, 1e-150)
        self.magnitude = float(self.center.abs().max()) + radius
        super().__init__(**common)
        self.curvature = "convex" if self.keep == "out" else "concave"
        self._padded: tuple[Tensor, ...] | None = None

    def stack(self, members: Sequence[Self]) -> Self:
        joined = super().stack(members)
        joined.round = all(member.round for member in members)
        return joined

    def to(self, like: Tensor) -> Self:
        moved = super().to(like)
        moved.nudge = moved.nudge * (torch.finfo(like.dtype).eps / torch.finfo(self.nudge.dtype).eps)
        return moved

    def _norm(self, offset: Tensor) -> tuple[Tensor, Tensor]:
        """The norm of this power, with its axis kept, and its gradient."""
        if self.round:
            size = torch.linalg.vector_norm(offset, dim=-1, keepdim=True)
            return size, offset / size
        sizes, power = offset.abs(), self.power[..., None]
        largest = reduce(torch.maximum, sizes.split(1, -1))
        sizes = sizes / largest
        rise = _raised(sizes, power - 1)
        total = reduce(torch.add, (rise * sizes).split(1, -1))
        root = total.pow(1 / power)
        return largest * root, (rise * (root / total)).copysign(offset)

    def linearize(self, points: Tensor) -> tuple[Tensor, Tensor]:
        size, gradient = self._norm((points - self.center).add_(self.nudge))
        value = size.squeeze(-1) - self.radius
        if self.keep == "in":
            return value * -self.inner, gradient * -self.inner[..., None]
        if self.round:
            return value, gradient
        length = torch.linalg.vector_norm(gradient, dim=-1, keepdim=True)
        return value / length.squeeze(-1), gradient / length

    def measure(self, points: Tensor) -> tuple[Tensor, Tensor | None]:
        value, normal = self.linearize(points)
        if self.round or self.keep == "in":
            return value, normal
        odd = (self.power != 2).nonzero()[:, 0] if self.power.ndim else ...
        own = (..., odd) if self.power.ndim else (...,)
        found, best = _farthest_plane((points - self.center)[*own, :], self.radius[odd], self.power[odd])
        normal[*own, :] = torch.where((found > value[own])[..., None], best, normal[*own, :])
        value[own] = found.maximum(value[own])
        return value, normal

    def barrier(self, points: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        """The published `sum(|(p - center) / radius| ** power) - 1`, with its tangent in place of its flat middle."""
        if self.keep == "in":
            return super().barrier(points, padding)
        if self._padded is None or self._padded[0] is not padding:
            power, inverse = self.power[..., None], 1 / (self.radius + padding / self.inner)[..., None]
            middle = (power * THROW) ** (-1 / (power - 1).clamp(min=1e-3))
            far, flat = 1e15 ** (1 / power), (middle**power)[..., 0]
            self._padded = padding, inverse, power - 1, power * inverse, far, middle, flat
        _, inverse, exponent, slope, far, middle, flat = self._padded

        def published(scaled: Tensor) -> tuple[Tensor, Tensor]:
            sizes = scaled.abs().clamp_(max=far)
            rise = sizes if self.round else _raised(sizes, exponent)
            return torch.linalg.vecdot(rise, sizes), rise.copysign(scaled) * slope

        offset = points - self.center
        total, gradient = published(offset * inverse)
        if recording() or (total < flat).any():
            nudged = offset + self.nudge
            touched = nudged * (middle / (self._norm(nudged)[0] * inverse)).clamp(min=1)
            total, gradient = published(touched * inverse)
            total = total + torch.linalg.vecdot(gradient, offset - touched)
        return total - 1, gradient


def _raised(base: Tensor, exponent: Tensor) -> Tensor:
    """`base ** exponent`. torch vectorises it only when both are laid out alike."""
    return base.pow(exponent.expand_as(base).contiguous())


def _farthest_plane(offset: Tensor, radius: Tensor, power: Tensor) -> tuple[Tensor, Tensor]:
    """The signed distance to a ball and its normal: the largest `n . offset - support(n)` over unit normals n.

    Every n gives a lower bound, so the search for the best one can only err on the safe side.
    """
    dimension = offset.shape[-1]
    ticks = torch.linspace(-1, 1, 17 if dimension < 3 else 7).tolist()
    spread = offset.new_tensor([[0.0, *rest] for rest in itertools.product(ticks, repeat=dimension - 1)])
    dual = (power / (power - 1)).clamp(max=1e15)[..., None]
    sizes, rank = offset.abs().sort(-1, descending=True)  # by symmetry the best n is ordered as the offset is
    best = torch.full_like(sizes, 0.5)
    best[..., 0], reach = 1.0, 0.5
    for _ in range(6 if dimension < 3 else 13):
        tried = (best[..., None, :] + reach * spread).clamp(0, 1)
        support = tried.pow(dual[..., None]).sum(-1).pow(1 / dual)
        gap = (tried * sizes[..., None, :]).sum(-1) - radius[..., None] * support
        found, index = (gap / torch.linalg.vector_norm(tried, dim=-1)).max(-1)
        best = tried.take_along_dim(index[..., None, None], -2)[..., 0, :]
        reach *= 1 / 8 if dimension < 3 else 0.4
    return found, torch.empty_like(best).scatter(-1, rank, torch.nn.functional.normalize(best, dim=-1)).copysign(offset)
