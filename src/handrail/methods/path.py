"""The default method: correct a sample as one smooth path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.arrays import cast, to_numpy
from handrail.methods.base import Method, Step
from handrail.methods.repair import repaired
from handrail.problem import Problem
from handrail.robots.robot import Robot


@dataclass(frozen=True)
class Path(Method):
    """Bends the final sample wherever it violates a constraint, and slows it where a speed limit demands that.

    Shape and timing are otherwise kept, and a sample that is already safe comes back unchanged. `Planner` goes
    further for a scene with a goal: it also searches for a route, shortens it and retimes it.
    """

    room: float | None = None
    """The clearance aimed at, in physical units. By default a hundredth of the path's or the normaliser's extent,
    or a quarter of the radius of an arm's median sphere."""
    at: tuple[float, ...] = ()
    """When to bend the clean estimate as well, as the shares of the steps that remain."""

    def __post_init__(self) -> None:
        if self.room is not None:
            validate.number("room", self.room, 0, strict=True)

    def step(self, step: Step, problem: Problem) -> Tensor:
        if not step.index or step.index not in {int(share * step.count) for share in self.at}:
            return step.proposed
        change = self.finish(step.clean, problem) - step.clean
        return step.proposed + step.transition.clean_gain * change

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        reports = problem.check(sample, ahead=True)
        return self.repair(sample, problem, [index for index, report in enumerate(reports) if not report.safe])

    def compiled(self, **options: Any) -> Method:
        """It does its work once, on the CPU and after the loop, so there is nothing to compile."""
        return self

    def repair(self, sample: Tensor, problem: Problem, unsafe: Sequence[int]) -> Tensor:
        """`finish`, for a caller who already knows which members of the batch are `unsafe`."""
        if not unsafe or not problem.columns:
            return sample
        space = problem.space
        with np.errstate(all="ignore"):
            states = to_numpy(space.states(sample))
            paths, clock = space.motion(states, ahead=True)
            lead = paths.shape[1] - states.shape[1] + space.first  # 1 if the paths start at the current position
            free = np.zeros((paths.shape[1], len(problem.columns)))
            free[lead:] = abs(problem.freedom(states)[space.first :])
            may_lag = space.pinned is None or not space.pinned[space.first + 1 - lead :].any()
            shift = np.zeros(states.shape)
            for index in unsafe:
                if free.any() and (np.abs(path := paths[index]) <= validate.LARGEST).all():
                    room = self.room or _room(problem, path[:, problem.columns], float(free.max()))
                    shift[index, space.first :] = (repaired(problem, path, clock, free, room, may_lag) - path)[lead:]
        return space.shifted(sample, cast(np.where(np.isfinite(shift), shift, 0), sample, torch.float64))


def _room(problem: Problem, path: np.ndarray, unit: float) -> float:
    if isinstance(body := problem.scene.body, Robot):
        return max(0.25 * float(np.quantile(body.sizes, 0.5, method="lower")), 0.005)
    space = problem.space
    normalised = space.normalizer.scale.ndim and space.actions == "absolute"
    return 0.01 * (max(float(np.linalg.norm(np.ptp(path, axis=0))), unit if normalised else 0.0) or 1.0)
