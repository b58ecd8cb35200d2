"""The default method: correct a sample as one smooth path."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.methods.base import Method, Step
from handrail.methods.course import Course, between
from handrail.methods.repair import clear, pace, settle
from handrail.problem import Problem
from handrail.robots.body import Linkage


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
        shift = self._shifts(step.clean, problem)
        return (
            step.proposed if shift is None else problem.space.shifted(step.proposed, step.transition.clean_gain * shift)
        )

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        shift = self._shifts(sample, problem)
        return sample if shift is None else problem.space.shifted(sample, shift)

    def _shifts(self, sample: Tensor, problem: Problem) -> Tensor | None:
        """The shifts (batch, row, channel) of the states, or None if every path is safe."""
        states = problem.space.states(sample).double()
        reports = problem.check_states(states, ahead=True, exact=False) if problem.columns else []
        if all(reports):
            return None
        return torch.stack(
            [torch.zeros_like(states[i]) if safe else self.shift(problem, states, i) for i, safe in enumerate(reports)]
        )

    def shift(self, problem: Problem, states: Tensor, index: int) -> Tensor:
        """The shift (row, channel) that corrects path `index` of `states`, from the current position on."""
        space, like = problem.space, states
        paths, times = space.motion(states.detach(), ahead=True)
        path, lead = paths[index].cpu().numpy(), paths.shape[1] - states.shape[1] + space.first
        free = np.pad(problem.freedom(states)[space.first :].abs().cpu().numpy(), ((lead, 0), (0, 0)))
        if not (np.abs(path) <= validate.LARGEST).all() or not free.any():
            return torch.zeros_like(states[index])
        room = self.room or _room(problem, path[:, problem.columns], float(free.max()))
        course = Course(problem, None if times is None else times.cpu().numpy(), free, room)
        moved, columns = path.copy(), problem.columns
        with torch.autocast("cpu", enabled=False), np.errstate(all="ignore"):
            moved[:, columns] = clear(course, path[:, columns])
            may_lag = space.pinned is None or not space.pinned[space.first + 1 - lead :].any()
            reached = pace(course, moved[:, columns]) if may_lag else None
            if reached is not None:  # every channel waits, so that a gripper still closes in the right place
                moved = np.where((reached == np.arange(len(path)))[:, None], moved, between(moved, reached))
            moved[:, columns] = settle(course, moved[:, columns], reached is not None)
        shift = np.nan_to_num(moved - path, nan=0.0, posinf=0.0, neginf=0.0)[lead:]
        return torch.from_numpy(np.pad(shift, ((space.first, 0), (0, 0)))).to(like)


def _room(problem: Problem, path: np.ndarray, unit: float) -> float:
    if isinstance(body := problem.scene.body, Linkage):
        return max(0.25 * float(body.radii.median()), 0.005)
    space = problem.space
    normalised = space.normalizer.scale.ndim and space.actions == "absolute"
    return 0.01 * (max(float(np.linalg.norm(np.ptp(path, axis=0))), unit if normalised else 0.0) or 1.0)
