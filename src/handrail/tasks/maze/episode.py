"""Executing a plan in the simulator, and scoring it as D4RL does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from handrail.tasks.maze.ball import feed_forward_tracker
from handrail.tasks.maze.layouts import CHANNELS, DT, GOAL_RADIUS, Layout
from handrail.tasks.maze.simulator import Simulator
from handrail.trajectory import Trajectory

Tracker = Callable[[NDArray, NDArray], NDArray]
Reference = Callable[[int, NDArray], NDArray]
"""Given the step and the state, the two reference states: for now and for the next step."""


@dataclass
class Episode:
    """What the ball did."""

    trajectory: Trajectory
    touched: bool
    """Whether MuJoCo found it against a wall."""
    arrived: bool
    """Whether it ended within the goal's radius."""
    score: float | None
    """D4RL's, for a maze that has one."""


def drive(
    simulator: Simulator,
    layout: Layout,
    start: NDArray,
    goal: Sequence[float],
    reference_at: Reference,
    tracker: Tracker = feed_forward_tracker,
    steps: int | None = None,
) -> Episode:
    """Run an episode from the state `start`. Steps beyond the layout's own do not score."""
    rows, touched = np.zeros((max(layout.steps, steps or 0) + 1, len(CHANNELS))), False
    rows[0, 2:] = start
    simulator.reset(tuple(start))
    for step, row in enumerate(rows[:-1]):
        row[:2] = tracker(row[2:], reference_at(step, row[2:])).clip(-1, 1)
        rows[step + 1, 2:] = simulator.step(*row[:2])
        touched = touched or simulator.touching
    there = np.linalg.norm(rows[1:, 2:4] - goal[:2], axis=1) <= GOAL_RADIUS
    score = None
    if layout.returns:
        score = float(there[: layout.steps].sum() - layout.returns[0]) / (layout.returns[1] - layout.returns[0])
    times = np.arange(len(rows)) * DT
    return Episode(Trajectory(rows, CHANNELS, times), touched, bool(there[-1]), score)


def execute(
    simulator: Simulator,
    layout: Layout,
    plan: Trajectory,
    goal: Sequence[float],
    tracker: Tracker = feed_forward_tracker,
) -> Episode:
    """Track a whole plan, and then hold its last position."""
    assert plan.times is not None
    clock = (plan.times - plan.times[0]).numpy()
    ticks = np.arange(max(layout.steps, round(clock[-1] / DT) + 50) + 1) * DT
    columns = plan.select(*CHANNELS[2:]).numpy().T
    reference = np.column_stack([np.interp(ticks, clock, column) for column in columns])
    reference[ticks > clock[-1] + DT / 2, 2:] = 0
    steps = len(ticks) - 1 if clock[-1] / DT > layout.steps + 2 else None
    return drive(simulator, layout, reference[0], goal, lambda step, _: reference[step : step + 2], tracker, steps)
