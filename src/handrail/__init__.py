"""Make pretrained diffusion and flow planners and policies obey new constraints, and check the result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handrail.auditing.audit import audit
    from handrail.auditing.violation import Violation
    from handrail.backends import rehearsal
    from handrail.bench.benchmark import Benchmark
    from handrail.checking.check import check
    from handrail.checking.report import Report
    from handrail.clouds import Cloud
    from handrail.constraints import (
        Acceleration,
        Ball,
        Box,
        Capsule,
        Constraint,
        Cylinder,
        Function,
        Grid,
        HalfSpace,
        Jerk,
        Limit,
        Mesh,
        Orientation,
        Plane,
        Speed,
    )
    from handrail.drive import Drive
    from handrail.dynamics import Dynamics
    from handrail.errors import HandrailError, InputError, UnsafeError
    from handrail.filter.safety_filter import SafetyFilter
    from handrail.hosts.action_filter import ActionFilter
    from handrail.hosts.attach import guard
    from handrail.hosts.poses import PoseGuard
    from handrail.hosts.shield import Shield
    from handrail.logs.reader import Log
    from handrail.logs.summary import summarize
    from handrail.methods import get_method
    from handrail.methods.base import Method, Step
    from handrail.models.adapter import WrappedModel
    from handrail.models.learned import LearnedDynamics
    from handrail.models.model import Model
    from handrail.normalizer import Normalizer
    from handrail.planning import Plan, Planner
    from handrail.planning.replanner import Replanner
    from handrail.problem import Problem
    from handrail.robots.body import Disc
    from handrail.robots.robot import Robot
    from handrail.scene import Scene
    from handrail.servo import Servo
    from handrail.space import Space
    from handrail.trajectory import Trajectory

__version__ = "0.2.0"

# Names load at first use, so that the command line starts without torch.
_HOMES = {
    "auditing.audit": "audit",
    "auditing.violation": "Violation",
    "checking": "Report check",
    "clouds": "Cloud",
    "constraints": "Acceleration Ball Box Capsule Constraint Cylinder Function Grid HalfSpace Jerk Limit Mesh "
    "Orientation Plane Speed",
    "backends": "rehearsal",
    "bench.benchmark": "Benchmark",
    "dynamics": "Dynamics",
    "errors": "HandrailError InputError UnsafeError",
    "filter.safety_filter": "SafetyFilter",
    "hosts.action_filter": "ActionFilter",
    "hosts.attach": "guard",
    "hosts.poses": "PoseGuard",
    "logs.reader": "Log",
    "logs.summary": "summarize",
    "methods": "get_method",
    "methods.base": "Method Step",
    "hosts.shield": "Shield",
    "models.adapter": "WrappedModel",
    "models.learned": "LearnedDynamics",
    "models.model": "Model",
    "normalizer": "Normalizer",
    "planning": "Plan Planner",
    "drive": "Drive",
    "planning.replanner": "Replanner",
    "problem": "Problem",
    "robots.body": "Disc",
    "robots.robot": "Robot",
    "scene": "Scene",
    "servo": "Servo",
    "space": "Space",
    "trajectory": "Trajectory",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'handrail' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"handrail.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(_MODULES)
