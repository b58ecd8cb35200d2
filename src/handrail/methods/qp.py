"""The one quadratic program, exact and batched, for any number of rows:

    minimise |u|² + |r|²   subject to   rows @ u + relax * r >= bounds

With `relax` = 0 there is no r. The solver is Goldfarb and Idnani's dual active set method.
"""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

DEPENDENT = 1e-11
"""A unit row whose squared distance from the span of the active rows is below this counts as lying in it."""
COMPROMISE = 1e-6
"""The squared relaxation of unit rows that contradict each other."""


class Status(IntEnum):
    """How one problem ended. The answer is finite in every case."""

    SOLVED = 0
    ZERO_ROW = 1
    """A violated row has no direction. It is left out, and the others hold."""
    CONTRADICTORY = 2
    """No u meets all rows. The answer has, to within `COMPROMISE`, the least sum of squared distances to them."""
    NOT_FINITE = 3
    """A row holds NaN or infinity. It is left out, and the others hold."""


class Solution(NamedTuple):
    """The answers (..., dimension) and their `Status` values (...)."""

    u: Tensor
    status: Tensor


def solve(rows: Tensor, bounds: Tensor, relax: float = 0.0, closed_form: bool = False) -> Solution:
    """Solve one problem for each `rows` (..., row, dimension) and `bounds` (..., row).

    `closed_form` solves one or two rows by formula, and hands over whatever that cannot solve.
    """
    batch, (count, dimension) = bounds.shape[:-1], rows.shape[-2:]
    u = rows.new_zeros(batch.numel(), dimension)
    status = torch.zeros(len(u), dtype=torch.int8, device=u.device)
    if count and len(violated := (~(bounds.amax(-1) <= 0)).flatten().nonzero()[:, 0]):
        a, b = rows.reshape(-1, count, dimension)[violated].double(), bounds.reshape(-1, count)[violated].double()
        answer, solved = _two_rows(a, b, relax**2) if closed_form and count == 2 else _one_row(a, b, relax**2)
        if not solved.all():
            rest = (~solved).nonzero()[:, 0]
            answer[rest], status[violated[rest]] = _any_rows(a[rest], b[rest], relax**2)
        u[violated] = answer.to(u.dtype)
    return Solution(u.view(*batch, dimension), status.view(batch))


def _one_row(a: Tensor, b: Tensor, soft: float) -> tuple[Tensor, Tensor]:
    """The answer if only the most violated row is active, and whether that is so."""
    squares = a.square().sum(-1) + soft
    row = (b * squares.rsqrt()).argmax(-1, keepdim=True)
    u = a.take_along_dim(row[..., None], 1) * (b / squares).gather(1, row)[..., None]
    slack = ((a * u).sum(-1) - b).scatter_(1, row, 0.0)
    return u[:, 0], slack.amin(-1) + 0 * u.sum((1, 2)) >= 0


def _two_rows(a: Tensor, b: Tensor, soft: float) -> tuple[Tensor, Tensor]:
    """Both multipliers by Cramer's rule. One that is negative is 0, and the other then stands alone."""
    squares, cross = a.square().sum(-1) + soft, a.prod(1).sum(-1, keepdim=True)
    product = squares.prod(-1, keepdim=True)
    determinant = product - cross.square()
    both = (b * squares.flip(1) - b.flip(1) * cross) / determinant
    multipliers = torch.where(both.flip(1) > 0, both, b / squares).clamp(min=0)
    u = (a * multipliers[..., None]).sum(1)
    return u, (determinant > 1e-8 * product)[:, 0] & u.sum(-1).isfinite()


def _any_rows(a: Tensor, b: Tensor, soft: float) -> tuple[Tensor, Tensor]:
    squares = a.square().sum(-1) + soft
    broken = ~squares.isfinite() | b.isnan() | (b == torch.inf)
    zero = squares < 1e-200
    status = torch.where(broken.any(-1), Status.NOT_FINITE, (zero & (b > 0)).any(-1) * Status.ZERO_ROW).to(torch.int8)
    absent = broken | zero | (b == -torch.inf)
    scale = squares.rsqrt()
    a, b = (a * scale[..., None]).masked_fill(absent[..., None], 0.0), (b * scale).masked_fill(absent, -1.0)
    softness = (soft / squares).masked_fill(absent, 0.0)
    u, failed = _active_set(a, b, softness)
    if failed.any():
        u[failed] = _active_set(a[failed], b[failed], softness[failed] + COMPROMISE)[0]
        status[failed] = status[failed].clamp(min=Status.CONTRADICTORY)
    return u, status


def _active_set(a: Tensor, b: Tensor, soft: Tensor) -> tuple[Tensor, Tensor]:
    """The answers for unit rows, and which problems have none.

    Each round pushes on one violated row, keeping the active rows tight. The push ends when that row holds, and it
    becomes active, or when an active row's multiplier reaches 0, and that row leaves.
    """
    answers, failed = torch.zeros_like(a[:, 0]), torch.ones(len(a), dtype=torch.bool, device=a.device)
    alive = torch.arange(len(a), device=a.device)
    multipliers, active = torch.zeros_like(b), torch.zeros_like(b, dtype=torch.bool)
    pushed = torch.full((len(a), 1), -1, device=a.device)
    stuck = torch.zeros_like(failed)
    for _ in range(20 + 10 * a.shape[1]):
        u = (multipliers[:, None] @ a)[:, 0]
        short = b - (a @ u[..., None])[..., 0] - soft * multipliers
        worst, candidate = short.masked_fill(active, -torch.inf).max(-1, keepdim=True)
        done = ((pushed < 0) & (worst <= 1e-12 * u.abs().amax(-1, keepdim=True)))[:, 0]
        answers[alive], failed[alive] = u, ~done
        pushed = torch.where(pushed < 0, candidate, pushed)
        going = (~done & ~stuck).nonzero()[:, 0]
        if not len(going):
            break
        alive, a, b, soft, multipliers, active, pushed, short = (
            x[going] for x in (alive, a, b, soft, multipliers, active, pushed, short)
        )
        used, slots = active.double().topk(max(1, int(active.sum(-1).max())))
        normals, row = a.take_along_dim(slots[..., None], 1) * used[..., None], a.take_along_dim(pushed[..., None], 1)
        own = soft.gather(1, slots) * used
        gram = normals @ normals.mT + torch.diag_embed(own + 1 - used)
        yields = torch.linalg.solve_ex(gram, normals @ row.mT).result[..., 0]
        free = (row - yields[:, None] @ normals).square().sum(-1)
        stiffness = free + (own * yields.square()).sum(-1, keepdim=True) + soft.gather(1, pushed)
        full = torch.where(stiffness > DEPENDENT, short.gather(1, pushed) / stiffness, torch.inf)
        room = torch.where(yields > 1e-9, multipliers.gather(1, slots) / yields, torch.inf)
        partial, leaving = room.min(-1, keepdim=True)
        length = full.minimum(partial)
        stuck = ~length[:, 0].isfinite()
        length = length.nan_to_num(0.0, 0.0, 0.0)
        multipliers = multipliers.scatter_add(1, slots, -length * yields.nan_to_num(0.0)).scatter_add(1, pushed, length)
        joins = (full <= partial) & ~stuck[:, None]
        active = active.scatter(1, torch.where(joins, pushed, slots.gather(1, leaving)), joins)
        multipliers, pushed = multipliers.clamp(min=0), pushed.masked_fill(joins, -1)
    return answers, failed
