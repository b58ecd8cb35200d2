"""Planning with a trajectory model: sample, correct, check, and refuse what does not pass."""

from handrail.planning.plan import Plan
from handrail.planning.planner import Planner

__all__ = ["Plan", "Planner"]
