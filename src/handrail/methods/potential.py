"""Potential-field classifier guidance (Lin), and its two rivals: the same without the gate, and cost guidance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from handrail import validate
from handrail.arrays import Values, at_least, at_most, cast, dot, largest, library, norm, padded
from handrail.backends import numpy_on_cpu, recording
from handrail.errors import InputError
from handrail.methods.base import Method, Step
from handrail.problem import Problem
from handrail.sampling.noise import Transition

REACH = 0.1
"""The default distance at which a constraint starts to push, in the model's units."""
LINK_REACH = 0.06
"""The field's for a robot's links, in metres. A longer one keeps a hand from goals that lie near a table."""


@dataclass(frozen=True)
class PotentialField(Method):
    """Pushes the clean estimate of each step along α(U) F, `repeats` times, each smoothed along time and capped.

        U = sum of ½ η (1/d − 1/d₀)² for d < d₀        F = −∇U        α(U) = sigmoid(2U − C)

    The sum runs over waypoints, the robot's spheres and constraints; d is the clearance, floored. Below the floor F
    keeps the size that it has there, so that a waypoint inside an obstacle is still pushed out.

    With `literal`, it is the paper's update: the mean of each step gains `scale * Σ * α(U) * F`, with U and F taken
    once, at the noisy sample.
    """

    scale: float = 0.3
    C: float | str = 2.0
    """A number, or "sup" for the supremum of U."""
    gated: bool = True
    reach: float | None = None
    """d₀, in physical units. By default `LINK_REACH`, or else a tenth of the normaliser's largest scale."""
    eta: float | None = None
    """η. By default d₀², which frees U of units."""
    floor: float = 0.5
    """The least d, as a share of d₀."""
    literal: bool = False
    repeats: int = 2
    final: int = 30
    """The pushes of the last step, which no later step can undo."""
    smoothing: float = 0.3
    """The deviation of the Gaussian that spreads a push along time, as a share of the rows."""
    cap: float = 0.5
    """The furthest that one push moves a waypoint, as a share of d₀."""

    def __post_init__(self) -> None:
        validate.number("scale", self.scale, 0)
        if self.C != "sup":
            validate.number('C, unless it is "sup",', self.C)
        validate.number("smoothing", self.smoothing, 0)
        for name in ("repeats", "final"):
            validate.integer(name, getattr(self, name), 0)
        for name in ("reach", "eta", "cap"):
            if getattr(self, name) is not None:
                validate.number(name, getattr(self, name), 0, strict=True)
        if validate.number("floor", self.floor, 0, strict=True) >= 1:
            raise InputError(f"floor is a share of the reach, and must be below 1, not {self.floor}")

    def score(self, sample: Values, problem: Problem) -> Values:
        """α(U) F, which is half the gradient of log p(no collision), with respect to the sample's named columns."""
        return _gradient(sample, problem, partial(self._forces, problem=problem))

    def _range(self, problem: Problem, like: Values) -> Values:
        return self.reach or (_reach(problem, like) if problem.binding.linkage is None else LINK_REACH)

    def _forces(self, margins: Values, problem: Problem) -> Values:
        reach = self._range(problem, margins)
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
        if self.literal:
            gain = self.scale * score_gain(step.transition)
            return problem.space.added(step.proposed, gain * self.score(step.sample, problem))
        shift = self._pushes(step.clean, problem, self.repeats if step.index else self.final)
        return problem.space.shifted(step.proposed, step.transition.clean_gain * shift)

    @numpy_on_cpu
    def _pushes(self, clean: Values, problem: Problem, count: int) -> Values:
        """How far the states of the clean estimate are moved, (batch, row, channel) in physical units."""
        space = problem.space
        states, forces = space.states(clean), partial(self._forces, problem=problem)
        reach, movable = self._range(problem, states), space.movable(states)
        anchors = (movable == 0).all(-1) if space.pinned is None else problem.frozen(states)[:, 0]
        kernel = _smoother(self.smoothing, cast(~anchors, states), space.current is not None)
        shift = library(states).zeros_like(states)
        for _ in range(count):
            force = _by_state(states + shift, problem, forces) * movable
            if not recording() and not force.any():
                break
            push = self.scale * reach**2 * (kernel @ force) * movable
            longest = largest(norm(push))[:, None, None]
            shift = shift + push / at_least(longest / (self.cap * reach), 1.0)
        return shift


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
    widest = abs(problem.read(scale) if scale.ndim else scale).max()
    return REACH * (widest + (widest == 0))


def _smoother(width: float, free: Values, placed: bool) -> Values:
    """(row, row): a Gaussian blur along time, with a deviation of `width` times the rows.

    It fades out towards rows at which `free` (row,) is 0 and, if it is `placed`, towards the robot before the first.
    """
    xp, deviation = library(free), max(width * len(free), 1e-3)
    rows = xp.ones_like(free).cumsum(0)
    apart = abs(rows[:, None] - rows) / deviation
    fade = xp.amin(at_most(apart + free, 1.0), 1)
    fade = xp.minimum(fade, rows / deviation) if placed else fade
    blur = xp.exp(-0.5 * at_most(apart, 10.0) ** 2)
    return fade[:, None] * blur / blur.sum(1)[:, None]


@numpy_on_cpu
def _gradient(sample: Values, problem: Problem, weigh: Callable[[Values], Values]) -> Values:
    """`_by_state`, as a gradient by the sample's named columns."""
    states = problem.space.states(sample)
    return problem.space.pull_back(_by_state(states, problem, weigh)) * problem.space.movable(states)


def _by_state(states: Values, problem: Problem, weigh: Callable[[Values], Values]) -> Values:
    """The gradient of `sum(weights * margins)` over the rows that are not past, by `states` (batch, row, channel).

    The weights are `weigh(margins)`, and are held.
    """
    first = problem.space.first

    def block(states: Values) -> Values:
        times, total, orders = problem.clock(states), 0.0, problem.orders
        margins, gradients = problem.linearize(states[:, first:], None if times is None else times[first:])
        weights = weigh(margins)
        for order in set(orders):
            own = slice(None) if len(set(orders)) == 1 else [i for i, other in enumerate(orders) if other == order]
            terms = dot(gradients[..., own, :].mT, weights[..., None, own])
            for _ in range(order):  # a rate's gradient is at its last row; those before get differences
                terms = terms - padded(terms[:, 1:], -2, 0, 1)
            total = total + terms
        return padded(total, -2, first)

    return problem.spread(problem.blockwise(block, states))
