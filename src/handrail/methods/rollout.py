"""Binds the actions: only what a `Dynamics` rolls out to a safe motion is let through.

A method moves the states that a model predicts, and the robot still does what the actions say. Here the actions are
rolled out, and corrected or rejected. No derivative of the dynamics is needed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from handrail import validate
from handrail.checking import Report
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.methods.rollout_motion import Roller, Trial
from handrail.scene import Scene
from handrail.trajectory import Trajectory

KNOTS = 4
"""A random probe is straight between this many random actions."""
PROBE = 0.1
"""Its size, as a share of half the actions' range."""
OVERSHOOT = (1.2, 2.5)
"""The multiples of a linear estimate of the correction that are tried."""


@dataclass
class Shielded:
    """The actions to execute, if `report` is safe. If it is not, they are the least bad that were found."""

    actions: Tensor
    """(step, action)"""
    motion: Trajectory
    """The state now and after each action, with the actions, and then the coast."""
    report: Report
    source: str
    """`kept` (the first candidate), `other`, `corrected`, `previous`, or `none` if nothing is safe."""
    correction: Tensor
    """`actions` less the first candidate."""


class Shield:
    """Turns candidate actions into safe ones. It reads the scene once, when it is made.

    Args:
        probes: the rollouts from which each round of correction learns how the margin depends on the actions.
        rounds: the most rounds of correction.
    """

    def __init__(self, scene: Scene, dynamics: Dynamics, probes: int = 7, rounds: int = 3) -> None:
        self.dynamics, self._roller = dynamics, Roller(Scene.of(scene), dynamics)
        self.probes = validate.integer("probes", probes, 1, 4096)
        self.rounds = validate.integer("rounds", rounds, 0, 1000)

    def check(self, state: Tensor, actions: Tensor, time: float = 0.0) -> Report:
        """The verdict on the motion that `actions` (step, action) cause from `state` at `time`."""
        state, given = self._read(state, actions)
        if len(given) > 1:
            raise InputError(f"check takes the actions (step, action) of one motion, not {len(given)}")
        report = self._roller.verdict(self._roller.roll(state, clamped := self._roller.clamped(given), time)[0], True)
        if report.safe and (excess := (given - clamped).abs()).max() > 1e-6 * (clamped.abs().max() + 1):
            name, beyond = self.dynamics.actions[int(excess.amax((0, 1)).argmax())], float(excess.max())
            reason = f"{name} is {beyond:.4g} beyond the dynamics' action_limits"
            return Report(False, -beyond, "action_limits", reason=reason, notes=report.notes)
        return report

    def margins(self, motion: Trajectory) -> Tensor:
        """The least margin to each constraint at the rows of a result's motion, after the first."""
        return self._roller.problem.margins(motion.rows, motion.times)[1:].amin(0)

    def __call__(
        self, state: Tensor, candidates: Tensor, time: float = 0.0, previous: Shielded | None = None, elapsed: int = 1
    ) -> Shielded:
        """The first of `candidates` (candidate, step, action), or of its corrections, that is safe from `state`.

        `previous` is the last result, of which `elapsed` actions have been executed. Its correction is tried first,
        and what is left of its actions is the fallback.
        """
        given, elapsed = torch.as_tensor(candidates), validate.integer("elapsed", elapsed)
        state, options = self._read(state, given)
        tried: list[Trial] = []
        for kind, actions in self._proposals(options, previous, elapsed, tried):
            rounded = self._roller.clamped(actions, given.dtype)  # the numbers that would be handed over
            tried += (trials := self._roller.roll(state, rounded, time))
            if (passed := next(filter(self._roller.passes, trials), None)) is not None:
                source, chosen = kind, passed
                break
        else:
            source, chosen = "none", max(tried, key=lambda trial: trial.margin)
        report = self._roller.verdict(chosen)
        correction = (chosen.actions - tried[0].actions).nan_to_num(0.0, 0.0, 0.0)
        return Shielded(chosen.actions.to(given), chosen.motion, report, source, correction)

    def _read(self, state: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """The state in the precision that the dynamics will be called in, and a batch of actions in float64."""
        state, options = torch.as_tensor(state).detach(), torch.as_tensor(candidates).detach()
        states, actions = self.dynamics.states, self.dynamics.actions
        if state.shape != (len(states),):
            raise InputError(f"the state has shape {tuple(state.shape)}, for the channels {', '.join(states)}")
        if options.ndim not in (2, 3) or options.shape[-1] != len(actions) or not options.numel():
            raise InputError(f"the actions have shape {tuple(options.shape)}, for the channels {', '.join(actions)}")
        if not options.is_floating_point():
            raise InputError("the actions must be floating-point numbers")
        precision = torch.float64 if torch.float64 in (state.dtype, options.dtype) else torch.float32
        return state.to(options.device, precision), options.double().reshape(-1, *options.shape[-2:])

    def _proposals(
        self, options: Tensor, previous: Shielded | None, elapsed: int, tried: list[Trial]
    ) -> Iterator[tuple[str, Tensor]]:
        """Batches of actions, the most wanted first. The caller adds each batch's trials to `tried`."""
        yield "kept", options[:1]
        base, steps = tried[0], options.shape[1]
        if previous is not None and previous.source == "corrected":
            carried = _advanced(previous.correction.to(options), elapsed, steps, torch.zeros_like(options[0, 0]))
            yield "corrected", (base.actions + carried)[None]
        generator, known = torch.Generator().manual_seed(0), 1
        if len(others := options[1 : 1 + self.probes]):
            yield "other", others
        for _ in range(self.rounds):
            if (missing := self.probes - (len(tried) - known)) > 0:
                yield "corrected", base.actions + self._noise(base.actions, missing, generator)
            if (step := _step(base, tried[known:])) is not None:
                for multiple in OVERSHOOT:
                    yield "corrected", (base.actions + multiple * step)[None]
            base, known = max(tried, key=lambda trial: trial.margin), len(tried)
        if previous is not None:
            last = previous.actions.to(options)
            yield "previous", _advanced(last, elapsed, steps, self.dynamics.idle(last[-1]))[None]
        shares = options.new_tensor([0.25, 0.5, 0.75, 1.0])[:, None, None]
        yield "corrected", base.actions.lerp(self.dynamics.idle(base.actions[:1]), shares)

    def _noise(self, actions: Tensor, count: int, generator: torch.Generator) -> Tensor:
        limits = self._roller.limits
        spread = (actions - actions.mean(0)).abs().max().nan_to_num(0.0, 0.0)
        size = (limits[1] - limits[0]).to(actions) / 2 if limits else float(spread) or 1.0
        knots = torch.randn(count, actions.shape[1], KNOTS, generator=generator).to(actions)
        return PROBE * size * torch.nn.functional.interpolate(knots, len(actions), mode="linear", align_corners=True).mT


def _step(base: Trial, probes: list[Trial]) -> Tensor | None:
    """The least mix of the probes' changes that, if the margin is linear in them, brings it to 0.

    Where the probes are a model's own samples, the correction stays among motions that the model makes.
    """
    usable = [probe for probe in probes if math.isfinite(probe.margin - base.margin)]
    gains = base.actions.new_tensor([probe.margin - base.margin for probe in usable])
    if not gains.any():
        return None
    changes = torch.stack([probe.actions for probe in usable]) - base.actions
    return torch.tensordot(gains * -base.margin / gains.square().sum(), changes, 1)


def _advanced(actions: Tensor, elapsed: int, steps: int, filler: Tensor) -> Tensor:
    """`steps` rows of `actions` from `elapsed` on, filled up at the end."""
    return torch.cat([actions[elapsed:], filler.expand(steps, -1)])[:steps]
