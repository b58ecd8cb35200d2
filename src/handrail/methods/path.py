"""The default method, `path`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from handrail import validate
from handrail.arrays import Array, cast, to_numpy
from handrail.geometry.margins import as_path, least_margins
from handrail.methods.base import Method, Step
from handrail.methods.correction import corrected
from handrail.problem import Problem

LINK_TARGET, TARGET = 0.001, 0.01
"""The clearance that `finish` aims at: in metres for a robot's links, and else as a share of the path's extent."""
STEERED_STEPS = 4
"""At most so many steps push the clean estimate, evenly spread over the last `LATE` of them."""
LATE = 0.7
PUSHES = (2.0, 12.0)
"""The gentlest and the hardest push, as multiples of a violation's depth."""
PUSH_SPREAD = 1 / 16
"""A push is spread over this share of the rows."""


@dataclass(frozen=True)
class Path(Method):
    """Keeps what the model has learned. A safe sample comes back unchanged, and effort is spent only on others.

    It first asks the model for more candidates, some of them steered. What is still unsafe gets the smallest smooth
    correction. A `Planner` goes on to join pieces of samples, and refuses to go where the model never does.
    """

    corrects: ClassVar[bool] = True
    search: ClassVar[str] = "path"

    room: float | None = None
    """The clearance that a plan's correction aims at, in physical units. A guard learns its own."""
    at: tuple[float, ...] = ()
    """For a host that cannot draw again: when to correct the clean estimate, as shares of the steps that remain."""
    candidates: int = 32
    reach: float | None = None
    """How far from the model's samples a plan may go. By default, a twenty-fifth of the range of the model's data."""

    def __post_init__(self) -> None:
        validate.integer("candidates", self.candidates, 0, 4096)
        for name in ("room", "reach"):
            if getattr(self, name) is not None:
                validate.number(name, getattr(self, name), 0, strict=True)

    @property
    def steers(self) -> bool:
        return bool(self.at)

    @property
    def explores(self) -> bool:
        return True

    def step(self, step: Step, problem: Problem) -> Tensor:
        if step.exploring and step.index in _steered(step.count):
            change = self._pushed(step.clean, problem) - step.clean
        elif step.index and not step.exploring and step.index in {int(share * step.count) for share in self.at}:
            change = self.finish(step.clean, problem) - step.clean
        else:
            return step.proposed
        return step.proposed + step.transition.clean_gain * change

    def _pushed(self, clean: Tensor, problem: Problem) -> Tensor:
        """Candidates pushed out of the constraints, each harder than the one before. The first half are left alone."""
        half, space, binding = len(clean) // 2, problem.space, problem.checker.binding
        states = to_numpy(space.states(clean[half:]))
        path = as_path(states, problem.clock(states)).reshape(-1, states.shape[2] + 1)
        margins, _, slopes = least_margins(binding.world, binding.rules, path[:, :-1], path[:, -1], 1, cutoff=0.0)
        for custom in binding.customs:
            values, gradients = custom.linearize(path)
            margins, slopes = np.hstack([margins, values]), np.hstack([slopes, gradients[..., :-1]])
        deepest = np.arange(len(path)), np.nan_to_num(margins).argmin(1)
        depths, slopes = np.nan_to_num(-margins[deepest]).clip(0)[:, None], np.nan_to_num(slopes[deepest])
        pushes = (slopes * depths / np.square(slopes).sum(1, keepdims=True).clip(1e-6)).reshape(states.shape)
        pushes = gaussian_filter1d(pushes, max(PUSH_SPREAD * states.shape[1], 0.5), axis=1, mode="nearest")
        shift = np.zeros((len(clean), *states.shape[1:]))
        shift[half:] = pushes * np.geomspace(*PUSHES, len(states))[:, None, None] * space.movable(states)
        return space.shifted(clean, cast(shift, clean, torch.float64))

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        space = problem.space
        unsafe = [index for index, report in enumerate(problem.check(sample, ahead=True)) if not report.safe]
        if not unsafe or not problem.columns:
            return sample
        states = to_numpy(space.states(sample))
        paths, shift, lead = space.motion(states, ahead=True)[0], np.zeros(states.shape), int(space.current is not None)
        fixed = None if space.pinned is None else to_numpy(space.pinned, bool)[space.first :]
        for index in unsafe:
            head, rows = paths[index, :lead].copy(), paths[index, lead:].copy()
            if (found := corrected(problem, head, rows, fixed, self.room or _target(problem, rows))) is not None:
                shift[index, space.first :] = found - rows
        return space.shifted(sample, cast(shift, sample, torch.float64))

    def compiled(self, **options: Any) -> Method:
        """Its work is in compiled kernels already."""
        return self


def _steered(count: int) -> set[int]:
    return set(np.linspace(LATE * count, 0, STEERED_STEPS + 1)[:-1].astype(int).clip(1).tolist())


def _target(problem: Problem, rows: Array) -> float:
    if problem.checker.binding.linkage is not None:
        return LINK_TARGET
    return TARGET * (float(np.linalg.norm(np.nan_to_num(np.ptp(rows[:, problem.columns], axis=0)))) or 1.0)
