"""The problem that one scene sets for the members of a batch that are in it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from handrail.arrays import to_numpy
from handrail.checking import Report
from handrail.errors import InputError
from handrail.normalizer import Normalizer
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.servo import Servo, ServoSpace
from handrail.space import Space

if TYPE_CHECKING:
    from handrail.hosts.state import Guard

ROWS_ONLY = "No dynamics were given: this covers only the commanded or predicted rows, not how the robot follows them."
MODELLED = "This covers the motion that the given dynamics predict, and not what follows its last row."
NO_START = "The robot's position is unknown: the motion to the first row is unchecked."
NO_TIME = "The guard's time is not set: the first row is taken to be at time 0 of the moving constraints."
NO_SPEED = "The acceleration into the first row is unchecked."


@dataclass
class Lane:
    """`rows` of the batch, and their problem."""

    rows: slice
    problem: Problem

    @classmethod
    def of(
        cls,
        guard: "Guard",
        scene: Scene,
        rows: slice,
        normalizer: Normalizer,
        window: slice,
        current: Tensor | None,
        pinned: Tensor | None,
    ) -> "Lane":
        """`current` is for these rows alone. It and `pinned` may have columns beyond the guard's channels."""
        count, now = len(guard.channels), guard.now(None if current is None else scene)
        place = None if current is None else current[:, :count]
        pinned = None if pinned is None else pinned[:, :count]
        common: tuple[Any, ...] = guard.channels, normalizer, guard.actions, place, pinned, window, guard.dt, now
        if isinstance(guard.dynamics, Servo):
            if current is None or current.shape[1] != 2 * count:
                raise InputError(f"with a servo, current must hold {', '.join(guard.dynamics.states)}")
            problem = Problem(scene, ServoSpace(*common, servo=guard.dynamics, velocity=current[:, count:]))
        else:
            problem = Problem(scene, Space(*common))
        unchecked = [NO_START] if current is None else [NO_SPEED] if 2 in problem.orders else []
        unchecked += [NO_TIME] if guard.time is None and guard.moving(scene) else []
        problem.checker.notes += (ROWS_ONLY if guard.dynamics is None else MODELLED, *unchecked)
        return cls(rows, problem)

    def member(self, index: int) -> "Lane":
        """The lane of member `index` of the batch alone, for physical actions."""
        space, own = self.problem.space, slice(index, index + 1)
        if space.current is None or len(space.current) == 1:
            return Lane(own, self.problem)
        moving = {"velocity": space.velocity[own]} if isinstance(space, ServoSpace) else {}
        return Lane(own, self.problem.moved(current=space.current[own], **moving))

    @np.errstate(all="ignore")
    def check(self, actions: Tensor, ahead: bool = False) -> list[Report]:
        """The verdicts on its members of a batch of physical actions. Their rows count actions, from the start."""
        space, checker, own = self.problem.space, self.problem.checker, to_numpy(actions[self.rows])
        reports = checker.many(*space.executed(space.named(own), ahead), escape=space.current is not None)
        if isinstance(space, ServoSpace):
            reports = [replace(report, row=report.row and report.row / space.servo.substeps) for report in reports]
        if own.shape[-1] > len(space.channels):
            for index in np.flatnonzero(~np.isfinite(own[:, space.window]).all((1, 2))):
                reports[index] = Report(False, np.nan, reason="an action is not finite", notes=checker.notes)
        return reports
