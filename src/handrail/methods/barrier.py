"""Barrier steps: SafeDiffuser's RoS, ReS and TVS, and the finite-time barrier for flows.

A step is a single integrator. Each waypoint takes the u nearest to `proposed - sample`, in the model's coordinates,
that meets `grad h . u >= floor(h)` for every constraint, with h and its gradient taken at `sample`.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from handrail.methods.base import Method, Step
from handrail.methods.qp import solve
from handrail.problem import Problem
from handrail.tracing import recording

REACH = 4.0
"""Twice the range of a normalised channel."""
BLOCK = 2**21
"""The most rows of QPs held at once."""


@dataclass(frozen=True)
class Robust(Method):
    """RoS: `grad h . u >= -alpha h` at every step, with h lowered by `lowered`."""

    alpha: float = 1.0
    lowered: float = 0.01
    last: int | None = None
    """Act only in this many final steps."""

    def floor(self, h: Tensor, step: Step) -> Tensor:
        """The least change of h that the step may make."""
        return -self.alpha * h

    def relaxation(self, step: Step) -> float:
        """The weight of each row's relaxation variable."""
        return 0.0

    def step(self, step: Step, problem: Problem) -> Tensor:
        if not problem.columns or (self.last is not None and step.index >= self.last):
            return step.proposed
        space = problem.space
        before, after = space.states(step.sample), space.states(step.proposed)
        size = max(1, BLOCK // (before.shape[1] * len(problem.orders)))
        if len(before) <= size:
            shift = self._shift(before, after, step, problem)
        else:
            blocks = zip(before.split(size), after.split(size), strict=True)
            shift = torch.cat([self._shift(*block, step, problem) for block in blocks])
        return space.shifted(step.proposed, problem.spread(shift))

    def _shift(self, before: Tensor, after: Tensor, step: Step, problem: Problem) -> Tensor:
        scale = problem.freedom(before)
        h, gradient = problem.linearize(before, problem.clock(before), barrier=True)
        made = torch.linalg.vecdot(gradient, problem.read(after - before).unsqueeze(-2))
        floor = self.floor(h - self.lowered, step)
        rows, wanted = gradient * scale.unsqueeze(1), (floor - made).masked_fill_(problem.frozen(before), 0.0)
        u = solve(rows, wanted, self.relaxation(step)).u
        if recording() or u.abs().max().item() > REACH:
            u = _unwedged(u, rows, wanted, (floor > 0).any(-1, keepdim=True))
        return u * scale


def _unwedged(u: Tensor, rows: Tensor, wanted: Tensor, violating: Tensor) -> Tensor:
    """Rows that nearly contradict each other meet only far away, and step after step that ends at infinity.

    A `violating` waypoint that would go beyond `REACH`, and twice as far as any one row asks, obeys that row alone.
    """
    lengths = torch.linalg.vector_norm(rows, dim=-1)
    demand, row = (wanted / lengths).nan_to_num(0.0, 0.0, 0.0).max(-1, keepdim=True)
    alone = torch.nn.functional.normalize(rows.take_along_dim(row[..., None], -2)[..., 0, :], dim=-1) * demand
    return torch.where(violating & (u.abs().amax(-1, keepdim=True) > (2 * demand).clamp(min=REACH)), alone, u)


@dataclass(frozen=True)
class Relaxed(Robust):
    """ReS: each row is relaxed with `weight` until the last `strict` steps."""

    weight: float = 100.0
    strict: int = 10

    def relaxation(self, step: Step) -> float:
        return self.weight if step.index >= self.strict else 0.0


@dataclass(frozen=True)
class TimeVarying(Robust):
    """TVS: the barrier is `h + gamma(i)`, and gamma falls from `depth` to exactly 0 along a sigmoid round `middle`."""

    depth: float = 1.01
    middle: float = 5.0

    def gamma(self, index: int) -> float:
        """The allowance before step `index`; -1 is the final sample."""
        rise, end = (1 / (1 + math.exp(self.middle - i)) for i in (index, -1))
        return self.depth * (rise - end) / (1 - end)

    def floor(self, h: Tensor, step: Step) -> Tensor:
        now, then = self.gamma(step.index), self.gamma(step.index - 1)
        return -self.alpha * (h + now) - (then - now)


@dataclass(frozen=True)
class FiniteTime(Robust):
    """`grad h . u >= -epsilon sgn(h) |h| ** rho`, a step being one unit of time, relaxed in the first half.

    A violation of depth d is gone after `settling(d)` strict steps. Above 0, h may fall only as far as 0: the
    continuous law never crosses it, but a whole step of it would.
    """

    epsilon: float = 0.5
    rho: float = 0.9
    weight: float = 100.0
    relaxed: float = 0.5
    """The share of the steps over which the relaxation fades from `weight` to 0."""

    def settling(self, depth: float) -> float:
        """The most strict steps that a violation of this depth survives."""
        return depth ** (1 - self.rho) / (self.epsilon * (1 - self.rho))

    def floor(self, h: Tensor, step: Step) -> Tensor:
        pull = self.epsilon * h.abs() ** self.rho
        return torch.where(h < 0, pull, -pull.minimum(h))

    def relaxation(self, step: Step) -> float:
        elapsed = (step.count - step.index) / step.count
        return self.weight * (1 - elapsed / self.relaxed) if elapsed < self.relaxed else 0.0
