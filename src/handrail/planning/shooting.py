"""Actions whose rollout follows some rows, for any `Dynamics`: Gauss-Newton shooting with finite differences."""

import math
from dataclasses import replace

import numpy as np
import torch

from handrail.arrays import Array, to_numpy
from handrail.checking import Report
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.geometry.margins import as_path
from handrail.geometry.sweep import NO_WIDTHS
from handrail.geometry.tables import Settings
from handrail.planning.realization import Realization, Result
from handrail.problem import Problem
from handrail.trajectory import Trajectory

KNOTS = 24
"""A change of the actions is straight between this many knots."""
ROUNDS = 12
PROBE = 1e-3
"""The step of a finite difference, as a share of the action's range in the model's data."""
DAMPINGS = np.array([1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0])
"""Each round tries a step with each of these."""
OTHER_STATES, VIOLATION, GOAL = 0.03, 30.0, 30.0
"""What an error counts for, beside one in a place: in another state, inside the target clearance, and at the goal."""
ARRIVED = 2.0
"""The goal is reached within this many times the target clearance."""


class Shooting(Realization):
    """Each row holds a state and the action that is taken in it.

    Args:
        places: the columns that say where the robot is.
        ranges: (channel,): the range of each channel in the model's data.
        goal: (channel,): true where the last row is a goal.
    """

    def __init__(
        self, problem: Problem, target: float, dynamics: Dynamics, places: list[int], ranges: Array, goal: Array
    ) -> None:
        super().__init__(problem, target)
        if missing := [name for name in (*dynamics.actions, *dynamics.states) if name not in self.channels]:
            raise InputError(f"the dynamics have {', '.join(missing)}, and the model has {', '.join(self.channels)}")
        if set(dynamics.actions) & set(dynamics.states):
            raise InputError("a plan holds actions beside states, so the dynamics must give them other names")
        if not math.isclose(dynamics.dt, self.dt, rel_tol=1e-6):
            raise InputError(f"the dynamics step by {dynamics.dt:g} s, and the model's rows by {self.dt:g} s")
        self.dynamics, self.places, self.ranges, self.goal = dynamics, places, np.where(ranges > 0, ranges, 1.0), goal
        self.actions, self.states = ([*map(self.channels.index, own)] for own in (dynamics.actions, dynamics.states))
        self.size = float(self.ranges[places].max())
        self.weights = np.zeros(len(ranges))
        self.weights[self.states] = OTHER_STATES / self.ranges[self.states]
        self.weights[places] = 1 / self.size

    def __call__(self, rows: Array) -> Result:
        actions, times = rows[:-1, self.actions], self.now + self.dt * np.arange(len(rows))
        widths = NO_WIDTHS
        if (uncertainty := self.dynamics.uncertainty(len(actions))) is not None:
            widths = np.zeros((len(rows), rows.shape[1] + 1))
            widths[1:, self.states] = to_numpy(uncertainty)
        checker, arrives = self.problem.checker, [own for own in self.places if self.goal[own]]
        for share in (0.5, 2.0, 6.0):  # of the target; the lines between rows may need more than the rows
            clearance = share * self.target + (np.linalg.norm(widths[:, self.places], axis=1) if len(widths) else 0)
            (motion,) = self._rollouts(rows, (actions := self._descend(rows, actions, times, clearance))[None])
            report = checker.report(checker.prove(path := as_path(motion, times), Settings(), widths), path)
            if (missed := float(np.linalg.norm((motion - rows)[-1, arrives]))) > ARRIVED * self.target:
                return None, Report(False, math.nan, reason=f"the dynamics end {missed:.3g} from the goal")
            if report.safe:
                break
        plan = Trajectory(torch.from_numpy(motion), self.channels, torch.from_numpy(times))
        return plan, replace(report, notes=(*report.notes, *self.dynamics.notes))

    def _rollouts(self, rows: Array, actions: Array) -> Array:
        """(batch, row, channel): `rows` with these `actions` (batch, step, action) and the states that they cause."""
        start, given = torch.from_numpy(rows[0, self.states]), torch.from_numpy(np.ascontiguousarray(actions))
        try:
            states = self.dynamics.rollout(start, given)
        except RuntimeError:  # a network of single precision
            states = self.dynamics.rollout(start.float(), given.float())
        motions = np.repeat(rows[None], len(actions), 0)
        motions[:, 1:, self.states] = to_numpy(states)
        motions[..., self.actions] = actions[:, [*range(actions.shape[1]), -1]]
        return motions

    def _within_limits(self, actions: Array) -> Array:
        limits = self.dynamics.action_limits
        return actions if limits is None else actions.clip(*map(to_numpy, limits))

    def _residuals(self, rows: Array, actions: Array, times: Array, clearance: Array | float) -> Array:
        """(batch, residual). The actions are taken as they are."""
        motions = self._rollouts(rows, actions)
        errors = (motions - rows) * self.weights
        errors[:, -1] *= np.where(self.goal, GOAL, 1.0)
        margins = self.problem.margins(motions, times).min(2, initial=np.inf)
        shortfalls = VIOLATION / self.size * (clearance - margins).clip(0)
        return np.nan_to_num(np.hstack([errors.reshape(len(errors), -1), shortfalls]), nan=1e6)

    def _descend(self, rows: Array, actions: Array, times: Array, clearance: Array | float) -> Array:
        count = min(KNOTS, len(actions))
        hats = np.array(
            [np.interp(np.linspace(0, count - 1, len(actions)), range(count), own) for own in np.eye(count)]
        )
        basis = np.einsum("ks,ab->kasb", hats, np.diag(self.ranges[self.actions])).reshape(-1, *actions.shape)
        actions = self._within_limits(actions)
        for _ in range(ROUNDS):
            inward = np.where(
                (self._within_limits(actions + PROBE * basis) == actions + PROBE * basis).all((1, 2)), 1, -1
            )
            probes = self._within_limits(actions + PROBE * inward[:, None, None] * basis)
            own, *others = self._residuals(rows, np.concatenate([actions[None], probes]), times, clearance)
            jacobian = (np.array(others) - own) * inward[:, None] / PROBE
            curvatures, directions = np.linalg.eigh(jacobian @ jacobian.T)
            steps = -(directions.T @ jacobian @ own) / (curvatures + DAMPINGS[:, None]) @ directions.T
            tried = self._within_limits(actions + np.tensordot(steps, basis, 1))
            costs = np.square(self._residuals(rows, tried, times, clearance)).sum(1)
            actions = tried[costs.argmin()] if costs.min() < own @ own else actions
            if costs.min() > 0.97 * own @ own:
                break
        return actions
