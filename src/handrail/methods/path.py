"""The default method: correct a sample as one smooth path."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.arrays import cast, to_numpy
from handrail.filter.roles import Roles
from handrail.geometry.tables import RATCHET
from handrail.methods.base import Method, Step
from handrail.optimize.corrector import Corrector
from handrail.optimize.layout import Layout
from handrail.optimize.motion import MotionProblem
from handrail.optimize.shifts import shifts_at
from handrail.problem import Problem


@dataclass(frozen=True)
class Path(Method):
    """Bends the final sample wherever it violates a constraint, and slows it where a speed limit demands that."""

    corrects: ClassVar[bool] = True

    candidates: int = 16
    room: float | None = None
    at: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.room is not None:
            validate.number("room", self.room, 0, strict=True)

    @property
    def steers(self) -> bool:
        return bool(self.at)

    def step(self, step: Step, problem: Problem) -> Tensor:
        if not step.index or step.index not in {int(share * step.count) for share in self.at}:
            return step.proposed
        change = self.finish(step.clean, problem) - step.clean
        return step.proposed + step.transition.clean_gain * change

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        space = problem.space
        unsafe = [index for index, report in enumerate(problem.check(sample, ahead=True)) if not report.safe]
        if not unsafe or not problem.columns:
            return sample
        states, roles = to_numpy(space.states(sample)), Roles(problem.scene, space.channels)
        paths, shift, lead = space.motion(states, ahead=True)[0], np.zeros(states.shape), int(space.current is not None)
        fixed = None if space.pinned is None else to_numpy(space.pinned, bool)[space.first :]
        dt = space.dt or 1.0
        for index in unsafe:
            head, rows = paths[index, :lead].copy(), paths[index, lead:].copy()
            if np.isfinite(rows).all():
                motion = MotionProblem(
                    problem.checker, Layout(head, 0, space.start_time + lead * dt, dt), None, lead * RATCHET
                )
                room = self.room or (
                    0.001
                    if problem.checker.binding.linkage
                    else 0.01 * float(np.linalg.norm(np.ptp(rows[:, problem.columns], axis=0)))
                )
                shifts = shifts_at(problem.checker.binding, rows[0], roles.movable, roles.grippers)
                if attempt := Corrector(motion, shifts, room or 0.01, fixed)(rows):
                    shift[index, space.first :] = attempt.commands - rows
        return space.shifted(sample, cast(shift, sample, torch.float64))

    def compiled(self, **options: Any) -> Method:
        """It does its work once, on the CPU and after the loop, so there is nothing to compile."""
        return self
