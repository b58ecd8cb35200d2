"""The one quadratic program, exact and batched, for any number of rows:

    minimise |u|² + |r|²   subject to   rows @ u + relax * r >= bounds

With `relax` = 0 there is no r. The solver is Goldfarb and Idnani's dual active set method.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from handrail.tracing import recording

DEPENDENT = 1e-11
"""A unit row whose squared distance from the span of the active rows is below this counts as lying in it."""
COMPROMISE = 1e-6
"""The squared relaxation of unit rows that contradict each other."""
RECORDED_ROWS = 8
"""Up to this many rows, a recorded solve takes a fixed number of rounds, and never waits for the device."""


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


def solve(rows: Tensor, bounds: Tensor, relax: float = 0.0) -> Solution:
    """Solve one problem for each `rows` (..., row, dimension) and `bounds` (..., row).

    One or two rows have a closed form. Of more, seldom over two are active, so the likeliest pair is tried in it.
    Whatever that does not settle goes to the active set method.
    """
    if recording() and 0 < bounds.shape[-1] <= RECORDED_ROWS:
        exact, status = _any_rows(rows.flatten(0, -3).double(), bounds.flatten(0, -2).double(), relax**2, fixed=True)
        return Solution(exact.to(rows.dtype).view(*bounds.shape[:-1], -1), status.view(bounds.shape[:-1]))
    xp = _library(rows)
    u, status = (
        rows.new_zeros(*bounds.shape[:-1], rows.shape[-1]),
        bounds.new_zeros(bounds.shape[:-1], dtype=torch.int8),
    )
    a, b, out = (x.numpy(force=True) if xp is np else x.detach() for x in (rows, bounds, u))
    violated = xp.where(xp.einsum("...r->...", b.clip(min=0)) != 0)  # NaN counts
    if len(violated[0]):
        a, b = xp.asarray(a[violated], dtype=xp.float64), xp.asarray(b[violated], dtype=xp.float64)
        with np.errstate(all="ignore"):
            answer, trusted = (closed_form if b.shape[1] <= 2 else _likely_pair)(xp, a, b, relax**2)
            if not trusted.all():
                exact, states = _any_rows(torch.as_tensor(a[~trusted]), torch.as_tensor(b[~trusted]), relax**2)
                answer[~trusted] = exact.numpy() if xp is np else exact
                status[tuple(index[~trusted] for index in violated)] = states
            out[violated] = xp.asarray(answer, dtype=out.dtype)
    return Solution(u, status)


def _library(like: Tensor) -> Any:
    """On a CPU the quick steps run on numpy's views of the tensors: on so few numbers, calls are the whole cost."""
    return np if like.is_cpu and like.itemsize >= 4 else torch


def closed_form(xp: Any, a: Any, b: Any, soft: float) -> tuple[Any, Any]:
    """The answers for one or two rows, as arrays of the library `xp`, and whether each can be trusted.

    Two multipliers come from Cramer's rule. One that is negative is 0, and the other then stands alone.
    """
    squares = (a * a).sum(-1) + soft
    multipliers, sine = b / squares, 1.0
    if b.shape[1] == 2:
        overlap = (a[:, :1] * a[:, 1:]).sum(-1) / squares
        sine = 1 - overlap[:, 0] * overlap[:, 1]
        both = (multipliers - overlap * xp.fliplr(multipliers)) / sine[:, None]
        multipliers = xp.where(xp.fliplr(both) > 0, both, multipliers)
    u = (a * (multipliers * (multipliers > 0))[..., None]).sum(1)
    return u, sine + 0 * u.sum(-1) > 1e-8  # zero rows, NaN and infinity fail this too


def _likely_pair(xp: Any, a: Any, b: Any, soft: float) -> tuple[Any, Any]:
    """The answers if only the most violated row and the one that then is are active, and whether that is so."""
    scale, each = (xp.einsum("prd,prd->pr", a, a) + soft) ** -0.5, xp.arange(len(b), device=b.device)[:, None]
    first = (b * scale).argmax(-1)[:, None]
    alone = a[each, first][:, 0] * (b[each, first] * scale[each, first] ** 2)
    short = (b - xp.einsum("prd,pd->pr", a, alone)) * scale
    short[each, first] = -math.inf
    pair = xp.hstack([first, short.argmax(-1)[:, None]])
    u, trusted = closed_form(xp, a[each, pair], b[each, pair], soft)
    slack = xp.einsum("prd,pd->pr", a, u) - b
    slack[each, pair] = 0.0
    return u, trusted & (slack >= 0).all(-1)


def _any_rows(a: Tensor, b: Tensor, soft: float, fixed: bool = False) -> tuple[Tensor, Tensor]:
    squares = a.square().sum(-1) + soft
    broken = ~squares.isfinite() | b.isnan() | (b == torch.inf)
    zero = squares < 1e-200
    status = torch.where(broken.any(-1), int(Status.NOT_FINITE), (zero & (b > 0)).any(-1) * int(Status.ZERO_ROW)).to(
        torch.int8
    )
    absent = broken | zero | (b == -torch.inf)
    scale = squares.rsqrt()
    a, b = (a * scale[..., None]).masked_fill(absent[..., None], 0.0), (b * scale).masked_fill(absent, -1.0)
    softness = (soft / squares).masked_fill(absent, 0.0)
    u, failed = _active_set(a, b, softness, fixed)
    if fixed or failed.any():
        again = slice(None) if fixed else failed
        compromise = _active_set(a[again], b[again], softness[again] + COMPROMISE, fixed)[0]
        u[again] = torch.where(failed[again, None], compromise, u[again])
    return u, status.maximum(failed.to(torch.int8) * int(Status.CONTRADICTORY))


def _active_set(a: Tensor, b: Tensor, soft: Tensor, fixed: bool) -> tuple[Tensor, Tensor]:
    """The answers for unit rows, and which problems have none.

    Each round pushes on one violated row, keeping the active rows tight. The push ends when that row holds, and it
    becomes active, or when an active row's multiplier reaches 0, and that row leaves. Finished problems drop out
    or, if the rounds are `fixed`, stand still.
    """
    answers, failed = torch.zeros_like(a[:, 0]), torch.ones(len(a), dtype=torch.bool, device=a.device)
    alive = torch.arange(len(a), device=a.device)
    multipliers, active = torch.zeros_like(b), torch.zeros_like(b, dtype=torch.bool)
    pushed = torch.full((len(a), 1), -1, device=a.device)
    stuck = torch.zeros_like(failed)
    for _ in range(3 * a.shape[1] if fixed else 20 + 10 * a.shape[1]):
        u = (multipliers[:, None] @ a)[:, 0]
        short = b - (a @ u[..., None])[..., 0] - soft * multipliers
        worst, candidate = short.masked_fill(active, -torch.inf).max(-1, keepdim=True)
        done = ((pushed < 0) & (worst <= 1e-12 * u.abs().amax(-1, keepdim=True)))[:, 0]
        answers[alive], failed[alive] = u, ~done
        pushed, going = torch.where(pushed < 0, candidate, pushed), (~done & ~stuck)[:, None]
        if not fixed:
            if not len(kept := going.nonzero()[:, 0]):
                break
            alive, a, b, soft, multipliers, active, pushed, short, going = (
                x[kept] for x in (alive, a, b, soft, multipliers, active, pushed, short, going)
            )
        used, slots = active.double().topk(a.shape[1] if fixed else max(1, int(active.sum(-1).max())))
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
        moves = going & length.isfinite()
        stuck, length = ~moves[:, 0], torch.where(moves, length, 0.0)
        multipliers = multipliers.scatter_add(1, slots, -length * yields.nan_to_num(0.0)).scatter_add(1, pushed, length)
        joins = full <= partial
        active = torch.where(
            moves, active.scatter(1, torch.where(joins, pushed, slots.gather(1, leaving)), joins), active
        )
        multipliers, pushed = multipliers.clamp(min=0), pushed.masked_fill(joins | ~moves, -1)
    return answers, failed
