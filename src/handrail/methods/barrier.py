"""Barrier steps: SafeDiffuser's RoS, ReS and TVS, and the finite-time barrier for flows.

A step is a single integrator. Each waypoint takes the u nearest to `proposed - sample`, in the model's coordinates,
that meets `grad h . u >= floor(h)` for every constraint, with h and its gradient taken at `sample`.
"""

import math
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from handrail.arrays import (
    Values,
    along,
    at_least,
    at_most,
    axis_major,
    dot,
    largest,
    library,
    norm,
    unit,
)
from handrail.backends import numpy_on_cpu, recording
from handrail.methods.base import Method, Step
from handrail.methods.qp import solve
from handrail.problem import Problem

REACH = 4.0
"""Twice the range of a normalised channel."""


@dataclass(frozen=True)
class Robust(Method):
    """RoS: `grad h . u >= -alpha h` at every step, with h lowered by `lowered`."""

    alpha: float = 1.0
    lowered: float = 0.01
    last: int | None = None
    """Act only in this many final steps."""

    def floor(self, h: Values, step: Step) -> Values:
        """The least change of h that the step may make."""
        return -self.alpha * h

    def relaxation(self, step: Step) -> float:
        """The weight of each row's relaxation variable."""
        return 0.0

    def step(self, step: Step, problem: Problem) -> Tensor:
        if not problem.columns or (self.last is not None and step.index >= self.last):
            return step.proposed
        return self._filtered(step.sample, step.proposed, step, problem)

    @numpy_on_cpu
    def _filtered(self, sample: Values, proposed: Values, step: Step, problem: Problem) -> Values:
        space, proposed = problem.space, axis_major(proposed)
        before, after = space.states(axis_major(sample)), space.states(proposed)
        shift = problem.blockwise(partial(self._shift, step=step, problem=problem), before, after)
        return space.shifted(proposed, problem.spread(shift))

    def _shift(self, before: Values, after: Values, step: Step, problem: Problem) -> Values:
        scale = problem.freedom(before)
        h, gradient = problem.linearize(before, problem.clock(before), barrier=True)
        made = dot(gradient, problem.read(after - before)[..., None, :])
        floor = self.floor(h - self.lowered, step)
        rows, wanted = gradient * scale[..., None, :], (floor - made) * ~problem.frozen(before)
        u = solve(rows, wanted, self.relaxation(step)).u
        if recording() or abs(u).max() > REACH:
            far = ... if recording() else largest(abs(u)) > REACH
            u[far] = _unwedged(u[far], rows[far], wanted[far], (floor[far] > 0).any(-1))
        return u * scale


def _unwedged(u: Values, rows: Values, wanted: Values, violating: Values) -> Values:
    """Rows that nearly contradict each other meet only far away, and step after step that ends at infinity.

    A `violating` waypoint that would go beyond `REACH`, and twice as far as any one row asks, obeys that row alone.
    """
    xp, demands = library(u), wanted / norm(rows)
    demands = xp.where(xp.isfinite(demands), demands, 0.0)
    demand = largest(demands)
    alone = unit(along(rows, demands.argmax(-1)[..., None, None], -2)[..., 0, :]) * demand[..., None]
    return xp.where((violating & (largest(abs(u)) > at_least(2 * demand, REACH)))[..., None], alone, u)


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
        rise, end = (1 / (1 + math.e ** (self.middle - i)) for i in (index, -1))
        return self.depth * (rise - end) / (1 - end)

    def floor(self, h: Values, step: Step) -> Values:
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

    def floor(self, h: Values, step: Step) -> Values:
        pull = self.epsilon * abs(h) ** self.rho
        return library(h).where(h < 0, pull, -at_most(pull, h))

    def relaxation(self, step: Step) -> float:
        elapsed = (step.count - step.index) / step.count
        return self.weight * (1 - elapsed / self.relaxed) if elapsed < self.relaxed else 0.0
