"""The baselines of the SafeDiffuser paper. The paper sketches them; each docstring says how it is read here."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from handrail import validate
from handrail.arrays import Values, cast, dot, library, padded, unit
from handrail.backends import numpy_on_cpu, recording
from handrail.methods.base import Method, Step
from handrail.methods.qp import solve
from handrail.problem import Problem


@dataclass(frozen=True)
class Truncate(Method):
    """After every step, moves each violating waypoint to the nearest boundary, by `rounds` Newton steps."""

    rounds: int = 4
    margin: float = 0.0
    """How much further out, in physical units."""

    def __post_init__(self) -> None:
        validate.number("margin", self.margin, 0)

    def step(self, step: Step, problem: Problem) -> Tensor:
        return self._projected(step.proposed, problem)

    @numpy_on_cpu
    def _projected(self, result: Values, problem: Problem) -> Values:
        def newton(states: Values) -> Values:
            margins, gradients = problem.linearize(states, problem.clock(states))
            wanted = (_tightening(self.margin, problem, margins) - margins) * ~problem.frozen(states)
            return solve(gradients * (problem.freedom(states) != 0)[:, None], wanted).u

        for _ in range(self.rounds if problem.columns else 0):
            shift = problem.blockwise(newton, problem.space.states(result))
            if not recording() and not shift.any():
                break
            result = problem.space.shifted(result, problem.spread(shift))
        return result


@dataclass(frozen=True)
class CostGradient(Method):
    """Classifier guidance: adds `scale * variance * gradient` of `sum(min(margin - within, 0))` to each step.

    The gradient is taken at the noisy sample, in the model's coordinates, with each margin in the model's units.
    Under DDIM and flows, which have no variance, it enters through the clean estimate.
    """

    scale: float = 100.0
    within: float = 0.0
    """`cg-eps` also pushes on waypoints that are this near to the boundary, in physical units."""

    def step(self, step: Step, problem: Problem) -> Tensor:
        return self._pushed(step.sample, step.proposed, step, problem) if problem.columns else step.proposed

    @numpy_on_cpu
    def _pushed(self, sample: Values, proposed: Values, step: Step, problem: Problem) -> Values:
        def score(states: Values) -> Values:
            (margins, gradients), freedom = problem.linearize(states, problem.clock(states)), problem.freedom(states)
            return (unit(gradients * freedom[:, None]) * (margins < self.within)[..., None]).sum(-2) * freedom

        space, move = problem.space, step.transition
        gain = move.variance or min(move.clean_gain * move.source.noise**2 / max(move.source.signal, 1e-9), 1.0)
        return space.shifted(
            proposed, problem.spread(self.scale * gain * problem.blockwise(score, space.states(sample)))
        )


@dataclass(frozen=True)
class InvariantOde(Method):
    """Rolls the finished sample out as an ODE in time, under a barrier: it plays no part in the denoising.

    The vector field is the sample's own step from row to row plus a pull of `gain` back to the sample, and each step
    is filtered by `grad h . u >= -alpha h`. The paper learns a neural ODE for that field.
    """

    reactive: ClassVar[bool] = False
    """Whether h is the clearance, and the step is the nearest in physical units and not in the model's."""

    alpha: float = 0.3
    gain: float = 0.1
    margin: float = 0.0
    """h is lowered by this much."""

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        return self._followed(sample, problem) if problem.columns else sample

    @numpy_on_cpu
    def _followed(self, sample: Values, problem: Problem) -> Values:
        xp, space = library(sample), problem.space
        states, times = space.motion(cast(space.states(sample), sample, xp.float64), ahead=True)
        lead, freedom = int(space.current is not None), cast(problem.freedom(sample), states)[space.first :]
        freedom = padded(cast(freedom != 0, states) if self.reactive else freedom, -2, lead)
        shift, span = xp.zeros_like(states), max(problem.orders)
        for row in range(1, states.shape[1]):
            rows = slice(max(row - 1 - span, 0), row)
            h, gradient = problem.linearize(
                states[:, rows] + shift[:, rows], None if times is None else times[rows], not self.reactive
            )
            h, gradient = h[:, -1] - _tightening(self.margin, problem, h), gradient[:, -1]
            lag = (1 - self.gain) * problem.read(shift[:, row - 1]) * (freedom[row] != 0)
            move = problem.read(states[:, row] - states[:, row - 1] - shift[:, row - 1]) + lag
            wanted = -self.alpha * h - dot(gradient, move[:, None])
            shift[:, row] = problem.spread(lag + solve(gradient * freedom[row], wanted).u * freedom[row])
        return space.shifted(sample, padded(shift[:, lead:], -2, space.first))


def _tightening(margin: float, problem: Problem, like: Values) -> Values:
    """`margin` for each entry that is a distance, and 0 for rates and for the robot's own limits."""
    return margin and margin * cast(np.array(problem.distances), like)
