"""Potential-field classifier guidance (Lin), and its two rivals: the same without the gate, and cost guidance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from handrail import validate
from handrail.arrays import Values, at_least, cast, dot, library, padded
from handrail.backends import numpy_on_cpu, recording
from handrail.errors import InputError
from handrail.methods.base import Method, Step
from handrail.problem import Problem
from handrail.sampling.noise import Transition

REACH = 0.1
"""The default distance at which a constraint starts to push, in the model's units."""


@dataclass(frozen=True)
class PotentialField(Method):
    """Adds `scale * Σ * α(U) * F` to the mean of each step, with U and F taken at the noisy sample.

        U = sum of ½ η (1/d − 1/d₀)² for d < d₀        F = −∇U        α(U) = sigmoid(2U − C)

    The sum runs over waypoints, the robot's spheres and constraints; d is the clearance, floored. Below the floor F
    keeps the size that it has there, so that a waypoint inside an obstacle is still pushed out.
    """

    scale: float = 0.3
    C: float | str = 2.0
    """A number, or "sup" for the supremum of U."""
    gated: bool = True
    reach: float | None = None
    """d₀, in physical units. By default a tenth of the normaliser's largest scale."""
    eta: float | None = None
    """η. By default d₀², which frees U of units."""
    floor: float = 0.5
    """The least d, as a share of d₀."""

    def __post_init__(self) -> None:
        validate.number("scale", self.scale, 0)
        if self.C != "sup":
            validate.number('C, unless it is "sup",', self.C)
        for name in ("reach", "eta"):
            if getattr(self, name) is not None:
                validate.number(name, getattr(self, name), 0, strict=True)
        if validate.number("floor", self.floor, 0, strict=True) >= 1:
            raise InputError(f"floor is a share of the reach, and must be below 1, not {self.floor}")

    def score(self, sample: Values, problem: Problem) -> Values:
        """α(U) F, which is half the gradient of log p(no collision), with respect to the sample's named columns."""
        return _gradient(sample, problem, partial(self._forces, problem=problem))

    def _forces(self, margins: Values, problem: Problem) -> Values:
        reach = self.reach or _reach(problem, margins)
        eta = self.eta or reach**2
        inverse = 1 / at_least(margins, self.floor * reach)
        excess = (inverse - 1 / reach) * (margins < reach)
        forces = eta * excess * inverse**2
        if not self.gated:
            return forces
        highest = excess.shape[1] * excess.shape[2] * eta / 2 * ((1 / self.floor - 1) / reach) ** 2
        twice = eta * (excess**2).sum((1, 2))[:, None, None]
        return forces / (1 + library(margins).exp((highest if isinstance(self.C, str) else self.C) - twice))

    def step(self, step: Step, problem: Problem) -> Tensor:
        if not (problem := problem.obstacles).orders:  # a gripper near its stop would keep the gate open
            return step.proposed
        return problem.space.added(
            step.proposed, self.scale * score_gain(step.transition) * self.score(step.sample, problem)
        )


@dataclass(frozen=True)
class CostGuidance(Method):
    """`A ← A − scale * ∇D(clean estimate)`, with the gradient taken through the denoiser, and no Σ.

    D is the sum of `max(reach − clearance, 0)`, in the model's units.
    """

    needs_denoiser: ClassVar[bool] = True

    scale: float = 0.3
    reach: float | None = None
    """In physical units. By default a tenth of the normaliser's largest scale."""

    def __post_init__(self) -> None:
        validate.number("scale", self.scale, 0)
        if self.reach is not None:
            validate.number("reach", self.reach, 0, strict=True)

    def step(self, step: Step, problem: Problem) -> Tensor:
        if step.denoise is None:
            raise InputError("cost guidance differentiates the network, which this host cannot call")
        if not (problem := problem.obstacles).orders:
            return step.proposed
        descent = _gradient(step.clean, problem, partial(self._slopes, problem=problem))
        if descent.device.type == "cpu" and not recording() and not descent.any():
            return step.proposed
        denoise, space = step.denoise, problem.space
        with torch.inference_mode(False), torch.no_grad():  # in inference mode, torch 2.10's gradient is silently zero
            through = torch.func.grad(lambda sample: (space.named(denoise(sample)) * descent).sum())(step.sample)
        return space.added(step.proposed, self.scale * space.named(through).detach() * space.movable(descent))

    def _slopes(self, margins: Values, problem: Problem) -> Values:
        unit = _reach(problem, margins)
        return cast(margins < (self.reach or unit), margins) * (REACH / unit)


def score_gain(transition: Transition) -> float:
    """How far a step moves for each unit of score: Σ for DDPM, and else what the score does through the noise estimate.

    A score g moves the clean estimate by `g noise² / signal`. That is unbounded at pure noise, so the gain stops at
    `noise²`.
    """
    if transition.eta == 1 and (variance := transition.variance) > 0:
        return variance
    source, gain = transition.source, transition.clean_gain
    return source.noise**2 * gain / max(source.signal, gain, 1e-30)


def _reach(problem: Problem, like: Values) -> Values:
    scale = problem.space.normalizer.like(like)[0]
    largest = abs(problem.read(scale) if scale.ndim else scale).max()
    return REACH * (largest + (largest == 0))


@numpy_on_cpu
def _gradient(sample: Values, problem: Problem, weigh: Callable[[Values], Values]) -> Values:
    """The gradient of `sum(weights * margins)` over the rows that are not past, by the sample's named columns.

    The weights are `weigh(margins)`, and are held.
    """
    space = problem.space

    def by_state(states: Values) -> Values:
        times, total, orders = problem.clock(states), 0.0, problem.orders
        margins, gradients = problem.linearize(
            states[:, space.first :], None if times is None else times[space.first :]
        )
        weights = weigh(margins)
        for order in set(orders):
            own = slice(None) if len(set(orders)) == 1 else [i for i, other in enumerate(orders) if other == order]
            terms = dot(gradients[..., own, :].mT, weights[..., None, own])
            for _ in range(order):  # a rate's gradient is at its last row; those before get differences
                terms = terms - padded(terms[:, 1:], -2, 0, 1)
            total = total + terms
        return padded(total, -2, space.first)

    states = space.states(sample)
    return space.pull_back(problem.spread(problem.blockwise(by_state, states))) * space.movable(states)
