"""From actions to the motion that they cause, its margin and its verdict."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from handrail.arrays import cast
from handrail.checking import Report
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space
from handrail.trajectory import Trajectory

CHUNK = 8
"""A coast is rolled out this many steps at a time."""


@dataclass
class Trial:
    """One sequence of actions, rolled out."""

    actions: Tensor
    motion: Trajectory
    margin: float
    """The least margin that the actions decide, less the dynamics' uncertainty. Minus infinity if it is not finite."""
    settled: bool
    report: Report | None = None


class Roller:
    """Rolls actions out in a scene. A motion's channels are the states, and the actions that have other names."""

    def __init__(self, scene: Scene, dynamics: Dynamics) -> None:
        if not isinstance(dynamics, Dynamics):
            raise InputError(f"dynamics must be a handrail.Dynamics, not {dynamics!r:.60}")
        if missing := [name for name in ("actions", "states", "dt") if not hasattr(dynamics, name)]:
            raise InputError(f"{type(dynamics).__name__} must set {' and '.join(missing)}")
        self.dynamics = dynamics
        self._shown = [i for i, name in enumerate(dynamics.actions) if name not in dynamics.states]
        self.channels = (*dynamics.states, *(dynamics.actions[i] for i in self._shown))
        self.problem = Problem(scene, Space(self.channels, dt=dynamics.dt))
        self.problem.checker.chosen = chosen = frozenset(range(len(dynamics.states), len(self.channels)))
        groups = self.problem.groups
        self._acted = torch.tensor([not chosen.isdisjoint(own.columns) for own in groups for _ in range(own.entries)])
        """Whether each entry reads an action, and so depends on the candidate in the first row too."""

    @property
    def limits(self) -> tuple[Tensor, Tensor] | None:
        """The dynamics' `action_limits` as they are now."""
        return _limits(self.dynamics)

    def clamped(self, actions: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        """The nearest numbers of `dtype` to `actions` that are within the robot's limits, in float64."""
        if (limits := self.limits) is None:
            return actions.to(dtype).double()
        low, high = (end.to(actions) for end in limits)
        rounded = actions.clamp(low, high).to(dtype)
        if rounded.dtype == torch.float64:
            return rounded
        excess = rounded.double() - rounded.double().clamp(low, high)
        return torch.where(excess != 0, rounded.nextafter((-excess * math.inf).to(dtype)), rounded).double()

    def roll(self, state: Tensor, actions: Tensor, time: float) -> list[Trial]:
        """A trial for each of `actions` (batch, step, action). Actions that are not finite are not simulated."""
        broken = ~(actions.isfinite().flatten(1).all(1) & state.isfinite().all())
        applied, states, lengths = self._simulate(state.nan_to_num(0, 0, 0), actions.nan_to_num(0, 0, 0).to(state))
        states = torch.cat([state.expand(len(actions), 1, -1), states], 1)
        rows = torch.cat([states, torch.cat([applied, applied[:, -1:]], 1)[..., self._shown]], -1).double()
        rows[broken] = math.nan
        times = time + self.dynamics.dt * torch.arange(rows.shape[1], dtype=torch.float64, device=rows.device)
        margins = self._margins(rows, times).cummin(1).values.nan_to_num(-math.inf, math.inf, -math.inf)
        return [
            Trial(
                actions[i],
                Trajectory(rows[i, : length + 1], self.channels, times[: length + 1]),
                float(margins[i, length - 1]),
                length < actions.shape[1] + self.dynamics.coast or not self.dynamics.coast,
            )
            for i, length in enumerate(lengths.tolist())
        ]

    def passes(self, trial: Trial) -> bool:
        """Whether it is safe. A violation between rows lowers its margin, so that a correction can see it."""
        if not trial.margin >= 0:
            return False
        if not (report := self.verdict(trial)).safe and report.row:
            trial.margin = report.clearance if math.isfinite(report.clearance) else -math.inf
        return report.safe

    def verdict(self, trial: Trial, exact: bool = False) -> Report:
        """The checker's report on the motion, which is not safe either if the uncertainty leaves no margin."""
        if trial.report is None:
            report = self.problem.checker(trial.motion.rows, trial.motion.times, True, exact)
            notes = report.notes + self.dynamics.notes
            if not trial.settled:
                notes += (f"The robot had not settled {self.dynamics.coast} steps after its last action.",)
            if report.safe and trial.margin < 0:
                reason = f"the motion is {-trial.margin:.4g} short of its margins and the dynamics' uncertainty"
                report = replace(report, safe=False, clearance=trial.margin, reason=reason)
            trial.report = replace(report, notes=notes)
        return trial.report

    @torch.no_grad()
    def _simulate(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The actions and the states with the coast, and how many steps of each count."""
        dynamics, steps = self.dynamics, actions.shape[1]
        states = torch.as_tensor(dynamics.rollout(state, actions))
        if states.shape != (expected := (len(actions), steps, len(state))):
            raise InputError(f"rollout returned the shape {tuple(states.shape)}, not {expected}")
        states, lengths = states.to(actions), torch.full((len(actions),), steps, device=actions.device)
        going, idle = ~dynamics.settled(states[:, -1]), dynamics.idle(actions[:, -1:])
        while (count := min(CHUNK, steps + dynamics.coast - states.shape[1])) and going.any():
            more = states[:, -1:].repeat(1, count, 1)
            more[going] = cast(dynamics.rollout(states[going, -1], idle[going].expand(-1, count, -1)), more)
            moving = (~dynamics.settled(more)).cumprod(1).sum(1)
            lengths += going * (moving + 1).clamp(max=count)
            states, going = torch.cat([states, more], 1), going & (moving == count)
        return torch.cat([actions, idle.expand(-1, states.shape[1] - steps, -1)], 1), states, lengths

    def _margins(self, rows: Tensor, times: Tensor) -> Tensor:
        """(batch, step): the least margin after each step. An uncertain state costs its size along the gradient."""
        problem, uncertainty = self.problem, self.dynamics.uncertainty(rows.shape[1] - 1)
        finite = rows[:, 1:].isfinite().all(-1)
        if not problem.columns:
            return torch.where(finite, math.inf, -math.inf)
        rows = rows.nan_to_num(0.0, 0.0, 0.0)
        if uncertainty is None:
            margins = problem.margins(rows, times)
        else:
            margins, gradients = problem.linearize(rows, times)
            errors = torch.nn.functional.pad(uncertainty.to(rows), (0, len(self._shown), 1, 0))
            margins = margins - (gradients.abs() * problem.read(errors)[:, None]).sum(-1)
        margins[:, 1] = margins[:, 1].minimum(margins[:, 0].masked_fill(~self._acted.to(rows.device), math.inf))
        return margins[:, 1:].amin(-1).masked_fill(~finite, -math.inf)


def _limits(dynamics: Dynamics) -> tuple[Tensor, Tensor] | None:
    if dynamics.action_limits is None:
        return None
    try:
        low, high = (torch.as_tensor(end).double().expand(len(dynamics.actions)) for end in dynamics.action_limits)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"action_limits must be (low, high), each for {', '.join(dynamics.actions)}") from error
    return low, high
