"""One whole plan as the outcome of a scene."""

from dataclasses import replace
from functools import lru_cache

from handrail.checking import check
from handrail.planning import Planner
from handrail.scene import Scene
from handrail.tasks.base import Outcome


def planned(scene: Scene, model: str | None, method: str, seed: int) -> Outcome:
    """Plan in `scene`, with a model that stays loaded for the next one."""
    plan = planner(model, method).plan(scene, seed)
    report = plan.report
    if plan.trajectory is not None:  # the planner stops at the verdict; the stored clearance has all its digits
        exact = check(scene, plan.trajectory)
        report = replace(exact, notes=report.notes) if exact.safe == report.safe else report
    return Outcome(plan.status, plan.seconds, report, plan.trajectory, details={"candidates": plan.candidates})


@lru_cache(maxsize=4)
def planner(model: str | None, method: str, steps: int | None = None) -> Planner:
    """A planner that is kept for the rest of this command."""
    return Planner(model, method, steps)
