"""The one way to choose among candidates that a filter is offered."""

import numpy as np

from handrail.arrays import Array
from handrail.optimize.contacts import find_contacts
from handrail.optimize.motion import Attempt, MotionProblem

CORRECTED = 3
"""The most candidates that are corrected in one call."""


def in_order(candidates: Array, plan: Array | None, places: Array) -> list[int]:
    """The first candidate, and then the others by how near they stay to an earlier `plan`, or else to the first."""
    guide = candidates[0] if plan is None or not len(plan) else plan[: candidates.shape[1]]
    distances = np.square(candidates[1:, : len(guide)] - guide)[..., places].sum((1, 2))
    return [0, *(1 + distances.argsort(kind="stable")).tolist()]


def violation(problem: MotionProblem, commands: Array) -> float:
    """The summed depths by which `commands` (row, channel) violate the constraints. It foretells their correction."""
    contacts, _ = find_contacts(problem.checker, problem.path(commands), problem.settings, 0.0, 0.0)
    return -float(contacts["value"][contacts["row"] % 1 == 0].sum() + contacts["value"].min(initial=0))


def least_violating(problem: MotionProblem, candidates: Array, refused: dict[int, Attempt]) -> list[int]:
    """The few `candidates` that are worth correcting, the most hopeful first. Ties go to the one that came first."""
    usable = [index for index, attempt in refused.items() if not attempt.verdict.fault]
    if len(usable) <= CORRECTED:
        return usable
    depths = [violation(problem, np.nan_to_num(candidates[index])) for index in usable]
    return [usable[index] for index in np.argsort(depths, kind="stable")[:CORRECTED]]
