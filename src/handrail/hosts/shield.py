"""`handrail.Shield`: the safety filter for a control loop that keeps its own state.

A method moves the states that a model predicts, and the robot still does what the actions say. Here the actions are
rolled out through a `Dynamics`, and corrected or rejected.
"""

import copy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.arrays import Array, to_numpy
from handrail.checking import Report
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.filter.result import FilterReport
from handrail.filter.rollout_plant import PROBES, ROUNDS, RolloutPlant
from handrail.filter.state import FilterState, Request
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space
from handrail.trajectory import Trajectory


@dataclass
class Shielded:
    """The actions to execute, if `report` is safe. If it is not, they are the least bad that were found."""

    actions: Tensor
    """(step, action)"""
    motion: Trajectory
    """The state now and after each action, with the actions, and then the coast."""
    report: FilterReport
    source: str
    """`kept` (the first candidate), `other`, `corrected`, `previous`, or `none` if nothing is safe."""
    correction: Tensor
    """`actions` less the first candidate."""
    state: FilterState = field(repr=False)
    """What the next call needs of this one."""


class Shield:
    """Turns candidate actions into safe ones. Its `scene` may be changed or assigned between calls.

    Args:
        probes: the rollouts from which each round of correction learns how the margins depend on the actions.
        rounds: the most rounds of correction.
    """

    def __init__(self, scene: Scene | str | Path, dynamics: Dynamics, probes: int = PROBES, rounds: int = ROUNDS) -> None:
        self.scene, self.dynamics = Scene.of(scene), dynamics
        self.probes = validate.integer("probes", probes, 1, 4096)
        self.rounds = validate.integer("rounds", rounds, 0, 1000)
        self._own: RolloutPlant | None = None
        self._plant(FilterState())

    def check(self, state: Tensor, actions: Tensor, time: float = 0.0) -> Report:
        """The verdict on the motion that `actions` (step, action) cause from `state` at `time`."""
        plant, own, given = self._observe(state, actions, time, None, 0)
        if len(given) > 1:
            raise InputError(f"check takes the actions (step, action) of one motion, not {len(given)}")
        if not np.isfinite(given).all():
            return Report(False, np.nan, reason="an action is not finite")
        allowed = given if (limits := plant.roller.limits) is None else given.clip(*limits)
        report = FilterReport(**plant.fields(own, plant.trials(own, allowed)[0]))
        if report.safe and (excess := np.abs(given - allowed)).max() > 1e-6 * (np.abs(allowed).max() + 1):
            name, beyond = self.dynamics.actions[excess.max((0, 1)).argmax()], float(excess.max())
            reason = f"{name} is {beyond:.4g} beyond the dynamics' action_limits"
            return Report(False, -beyond, "action_limits", reason=reason, notes=report.notes)
        return report

    def margins(self, motion: Trajectory) -> Tensor:
        """The least margin to each constraint at the rows of a result's motion, after the first."""
        problem = Problem(Scene.of(self.scene), Space(motion.channels, dt=self.dynamics.dt))
        return problem.margins(motion.rows, motion.times)[1:].amin(0)

    def __call__(
        self, state: Tensor, candidates: Tensor, time: float = 0.0, previous: Shielded | None = None, elapsed: int = 1
    ) -> Shielded:
        """The first of `candidates` (candidate, step, action), or of its corrections, that is safe from `state`.

        `previous` is the last result, of which `elapsed` actions have been executed. Its correction is tried first,
        and what is left of its actions is the fallback.
        """
        like = torch.as_tensor(candidates)
        plant, own, options = self._observe(state, like, time, previous, validate.integer("elapsed", elapsed))
        rounded = None if like.dtype == torch.float64 else lambda rows: to_numpy(torch.from_numpy(rows).to(like.dtype))
        decision = plant.decide(own, Request(options, options.shape[1], rounded))
        own.hand_over(decision)
        plant.remember(own, decision)
        trial, correction = decision.memory.trial, torch.from_numpy(decision.memory.correction)
        path = torch.from_numpy(trial.path[trial.settings.lead :])
        actions = torch.from_numpy(decision.commands[: decision.rows]).to(like, copy=True)
        motion = Trajectory(path[:, :-1], plant.names, path[:, -1])
        return Shielded(actions, motion, FilterReport(**decision.fields), decision.memory.source, correction, own)

    def _plant(self, state: FilterState) -> RolloutPlant:
        """The plant for the settings as they are now."""
        if self._own is None or self._own.dynamics is not self.dynamics:
            self._own = RolloutPlant(getattr(self.dynamics, "actions", ()), self.dynamics)
        self._own.probes, self._own.rounds = self.probes, self.rounds
        self._own.bind(Scene.of(self.scene), state)
        return self._own

    def _observe(
        self, state: Tensor, candidates: Tensor, time: float, previous: Shielded | None, elapsed: int
    ) -> tuple[RolloutPlant, FilterState, Array]:
        """The plant, the filter's state now, and a batch of actions in float64."""
        position, options = torch.as_tensor(state), torch.as_tensor(candidates)
        own, names = copy.copy(previous.state) if previous else FilterState(), self.dynamics.actions
        plant = self._plant(own)
        if options.ndim not in (2, 3) or options.shape[-1] != len(names) or not options.numel():
            raise InputError(f"the actions have shape {tuple(options.shape)}, for the channels {', '.join(names)}")
        if not options.is_floating_point():
            raise InputError("the actions must be floating-point numbers")
        plant.roller.single = torch.float64 not in (position.dtype, options.dtype)
        own.time = validate.number("time", time)
        plant.observe(own, own.send(elapsed if previous else 0), 0.0, plant.read(to_numpy(position).copy()))
        return plant, own, to_numpy(options).reshape(-1, *options.shape[-2:])
