"""The default method: correct the clean estimate as one smooth path."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from handrail.methods.base import Method, Step
from handrail.methods.bend import Bend
from handrail.problem import Problem

MAX_POINTS = 512
"""Lines between rows are subdivided only while the path has fewer points than this."""


@dataclass(frozen=True)
class Path(Method):
    """Bends the clean estimate at a few late steps, and then the final sample, wherever they violate a constraint.

    Shape and timing are kept, and a sample that is already safe comes back unchanged. `Planner` goes further for a
    scene with a goal: it also searches for a route, shortens it and retimes it.
    """

    room: float | None = None
    """The clearance aimed at, in physical units. By default a hundredth of the path's or the normaliser's extent."""
    at: tuple[float, ...] = (0.3,)
    """When to bend the clean estimate, as the shares of the steps that remain."""

    def step(self, step: Step, problem: Problem) -> Tensor:
        if not step.index or not problem.columns or step.index not in {int(share * step.count) for share in self.at}:
            return step.proposed
        space = problem.space
        states = space.states(step.clean).double()
        margins = problem.margins(states, space.times(states.shape[1], states.device))[:, space.first :]
        violating = (margins < 0).flatten(1).any(1).tolist()
        if not any(violating):
            return step.proposed
        shift = torch.stack(
            [self.shift(problem, states, i) if bad else 0 * states[i] for i, bad in enumerate(violating)]
        )
        return space.shifted(step.proposed, step.transition.clean_gain * shift)

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        states = problem.space.states(sample).double()
        unsafe = [not report.safe for report in problem.check_states(states, ahead=True)]
        if not any(unsafe) or not problem.columns:
            return sample
        shift = torch.stack([self.shift(problem, states, i) if bad else 0 * states[i] for i, bad in enumerate(unsafe)])
        return problem.space.shifted(sample, shift.nan_to_num(0.0, 0.0, 0.0))

    def shift(self, problem: Problem, states: Tensor, index: int) -> Tensor:
        """The shift (row, channel) that bends path `index` of `states`, from the current position on."""
        space = problem.space
        paths, times = space.motion(states, ahead=True)
        path, lead = paths[index], paths.shape[1] - states.shape[1] + space.first
        free = torch.nn.functional.pad(problem.freedom(states)[space.first :].abs(), (0, 0, lead, 0))
        places = problem.read(path)
        if not places.isfinite().all() or not free.any():
            return torch.zeros_like(states[index])
        extent = float((places.amax(0) - places.amin(0)).norm())
        unit = float(free.max()) if space.normalizer.scale.ndim and space.actions == "absolute" else 0.0
        room = self.room or 0.01 * (max(extent, unit) or 1.0)
        longest = float(places.diff(dim=0).norm(dim=1).max()) if len(path) > 1 else 0.0
        parts = 1 if 2 in problem.orders else max(1, min(math.ceil(longest / room), MAX_POINTS // len(path)))
        shift = Bend(problem, path, times, free, room, parts).run()
        return torch.nn.functional.pad(shift[lead:], (0, 0, space.first, 0))
