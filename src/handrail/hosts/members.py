"""The robots behind one guard: a safety filter for each member of its batches."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from handrail.arrays import Array
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.filter.recorder import Recorder
from handrail.filter.rollout_plant import RolloutPlant
from handrail.filter.safety_filter import SafetyFilter
from handrail.hosts.actions import ActionFormat
from handrail.hosts.readings import Readings
from handrail.hosts.robot import RobotGuard
from handrail.logs.writer import LogWriter
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space

T = TypeVar("T")


class Members:
    """Filters for actions that are `width` wide, of which `channels` name the first columns."""

    def __init__(
        self,
        scene: Scene,
        channels: Sequence[str],
        width: int,
        dt: float | None,
        tracking: str,
        dynamics: Dynamics | None,
    ) -> None:
        self.readings = Readings(scene, channels, width)
        if self.readings.converts and dynamics is not None:
            raise InputError("dynamics work in radians and metres, so the scene's robot must not state other units")
        self.channels, self.width = tuple(self.readings.channels), width
        self._first = SafetyFilter(scene, self.channels, dt, tracking, dynamics, width - len(channels))
        self.dt = dt if dynamics is None else dynamics.dt
        self.rolls_out = isinstance(self._first.plant, RolloutPlant)
        """Whether the actions are rolled out through dynamics, and are not themselves the robot's positions."""
        self.filters: list[SafetyFilter] = []
        self.origins = np.zeros((0, width))
        """(member, column): where each robot's actions start from, or NaN where that is not known."""
        self._commands = 0
        """How many a guarded robot had sent when it was last followed."""

    @property
    def under_way(self) -> bool:
        """Whether an episode has begun."""
        return any(own.state.history is not None for own in self.filters)

    def place(self, scenes: Sequence[Scene], log: LogWriter | None = None) -> None:
        """Put each member in its scene. A batch of another size is other robots, in a new episode."""
        if len(scenes) != len(self.filters):
            self.filters = [self._first.copy() for _ in scenes]
        for member, (own, scene) in enumerate(zip(self.filters, scenes, strict=True)):
            self.readings.confirm(scene)
            if own.scene is not scene:
                own.scene = scene
            if (own.log and own.log.writer) is not log:
                own.log = Recorder.of(log, member)

    def follow(self, robot: RobotGuard, current: Array | None) -> None:
        """In place of `observe`: plan from the state of a guarded robot, which has the last word."""
        own, plan = robot.snapshot(), self.filters[0].state.plan
        own.state.plan = None if plan is None else plan[robot.commands - self._commands :]
        self.filters, self._commands = [own], robot.commands
        self._find_origins(None if current is None else self.readings.measured(current))

    def observe(self, current: Array | None, measured: Array | None, executed: int | None, time: float | None) -> None:
        """Take in what has happened. `current` and `measured` are (member, column), or None if they are not known."""
        under_way = self.under_way
        for position in () if under_way or measured is None else measured:
            self.readings.refuse_impossible(position)
        current, measured = (None if own is None else self.readings.measured(own) for own in (current, measured))
        for member, own in enumerate(self.filters):
            position, now = None if measured is None else measured[member], time
            if position is not None and not self.rolls_out and own.plant.servo is None:
                position = position[: self.width]
            if position is None and own.state.position is None and own.plant.timed:
                # The time is then that of the first row, and the filter's is that of the command before.
                started = own.state.given_time is not None
                now = None if time is None and started else (time or 0.0) - own.plant.dt
            own.observe(position, executed if own.state.history is not None or not under_way else None, now)
        self._find_origins(current)

    def _find_origins(self, current: Array | None) -> None:
        self.origins = np.full((len(self.filters), self.width), np.nan)
        for member, own in enumerate(self.filters):
            if own.state.history is not None:
                self.origins[member] = own.state.history[-1]
        if current is not None:
            known = min(current.shape[1], self.width if self._first.plant.servo is None else len(self.channels))
            self.origins[:, :known] = current[:, :known]

    def each(self, work: Callable[[int], T]) -> list[T]:
        """`work` for every member."""
        return [work(member) for member in range(len(self.filters))]

    def problems(
        self, form: ActionFormat, pinned: Tensor | None, needed: bool, only: Sequence[int] | None = None
    ) -> list[tuple[slice, Problem]]:
        """Each scene's problem, with the members that are in it; or that of each of `only` some members.

        Where they are not `needed`, a sample that has no states gets an empty scene.
        """
        count, scenes = len(self.channels), [own.scene for own in self.filters]
        shared = only is None and all(scene is scenes[0] for scene in scenes)
        starts = None if self.rolls_out or np.isnan(self.origins[:, :count]).any() else self.origins[:, :count]
        found = []
        for rows in [slice(0, len(scenes))] if shared else [slice(own, own + 1) for own in only or range(len(scenes))]:
            now = self.filters[rows.start].state.time + (self.dt or 0.0) * (starts is None and not self.rolls_out)
            current = None if starts is None else torch.from_numpy(starts[rows])
            held = None if pinned is None else pinned[:, :count]
            space = Space(
                self.channels, form.normalizer(count, rows), form.kind, current, held, form.window, self.dt, now
            )
            try:
                found.append((rows, Problem(scenes[rows.start], space)))
            except InputError as error:
                if needed:
                    raise InputError(
                        f"this method steers predicted states, and the sample has none: {error}"
                    ) from error
                found.append((rows, Problem(Scene(), space)))
        return found
