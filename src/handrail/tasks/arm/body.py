"""The arm as the guard sees it."""

from functools import cache

from handrail.constraints import Constraint
from handrail.robots.robot import Robot
from handrail.tasks.arm.geometry import MJCF


class Bare(Robot):
    """A robot without limits of its own."""

    def constraints(self) -> list[Constraint]:
        return []


@cache
def _loaded() -> Robot:
    return Robot.load(MJCF, exempt=["base"], max_speed=1.2)


@cache
def robot(holding: bool = False, bare: bool = False) -> Robot:
    """The arm at about half the Panda's top speed, with or without the can in its hand."""
    arm = _loaded()
    for name, depth in (("can's top", 0.0025), ("can's foot", 0.0475)) if holding else ():
        arm = arm.holding("tip", (0, 0, depth), 0.033, name=name)
    return Bare(arm.description, arm.exempt) if bare else arm
