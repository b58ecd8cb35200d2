"""Replanning in a world that changes, with a checked way to stop always in hand."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.interpolate import CubicSpline

from handrail import validate
from handrail.arrays import Array
from handrail.checking import Report
from handrail.drive import Drive
from handrail.errors import InputError
from handrail.optimize.stopping import BRAKING, ramp
from handrail.planning.boundary import position_channels
from handrail.planning.planner import Planner
from handrail.planning.route.problem import RouteProblem
from handrail.scene import Scene
from handrail.trajectory import Trajectory


@dataclass
class Command:
    """What to follow until the next update, and after it if that never comes: it ends at rest."""

    trajectory: Trajectory
    report: Report
    """The verdict on `trajectory` in the scene of this update."""
    stopping: bool
    """Whether it only stops, because no plan passed in time."""
    reason: str = ""


class Replanner:
    """Call `update` every `period` seconds with the scene as it is then, and follow the command that it returns.

    A command is one period of the plan and then a stop, checked together. So the robot never holds a motion that it
    cannot end safely, as long as what the scene says of moving constraints holds for a period plus the time to stop.

    Args:
        period: the seconds between updates.
        deadline: an update that takes longer gives the stop that is already in hand. By default there is none.
        wait: a plan that arrives sooner than this many seconds from now must stay safe at the goal until then.
    """

    def __init__(self, planner: Planner, period: float = 0.2, deadline: float | None = None, wait: float = 1.0) -> None:
        if planner.method.search == "samples":
            raise InputError("replanning needs the method path or route")
        self.planner, self.period = planner, validate.number("period", period, 0, strict=True)
        self.deadline = math.inf if deadline is None else validate.number("deadline", deadline, 0)
        self.wait = validate.number("wait", wait, 0)
        self._plan: Trajectory | None = None
        self._command: Trajectory | None = None

    def update(self, scene: Scene, state: Any, now: float, seed: int = 0) -> Command:
        """The next command, from `state`: the position and then the velocity."""
        deadline = time.perf_counter() + self.deadline
        scene = Scene.of(scene)
        model, drive = self.planner.model_for(scene), self.planner.dynamics_for(scene)
        axes = position_channels(model)
        if (
            not isinstance(drive, Drive)
            or scene.goal is None
            or not RouteProblem.fits(model.config.channels, axes, drive)
        ):
            raise InputError("replanning needs a goal, and a drive that says how the robot can stop")
        problem = RouteProblem(scene, model.config.channels, axes, model.config.dt, drive)
        values = validate.vector("state", state, 2 * len(axes))
        place, velocity = np.split(values, 2)
        now = validate.number("now", now)
        with torch.inference_mode():
            problem.learn_limits(place[None, None], now)
            stop = self._stop(problem, place, velocity, now)
            rest = self._rest(problem, self._plan, place, now)
            reason = "the update was late"
            if rest is not None and np.linalg.norm(rest[-1] - scene.goal[: len(axes)]) < problem.cell / 10:
                report = problem.realise(problem.waited(rest, self.wait), velocity, now)[1]
                if (
                    report.safe
                    and (command := self._commit(problem, rest, velocity, now))
                    and time.perf_counter() <= deadline
                ):
                    return self._hand(command)
            if time.perf_counter() < deadline:
                previous = None if rest is None else Trajectory(torch.from_numpy(rest), axes)
                plan = self.planner.plan(
                    scene, seed, values, now, now + self.wait, previous, deadline - time.perf_counter()
                )
                if plan.trajectory is None:
                    reason = plan.report.reason
                elif time.perf_counter() <= deadline:
                    self._plan, reason = plan.trajectory, "the plan leaves no safe way to stop"
                    if command := self._commit(problem, plan.trajectory.select(*axes).numpy(), velocity, now):
                        return self._hand(command)
            return self._hand(replace(stop, reason=reason))

    def _hand(self, command: Command) -> Command:
        self._command = command.trajectory
        return command

    @staticmethod
    def _rest(problem: RouteProblem, motion: Trajectory | None, place: Array, now: float) -> Array | None:
        """What remains of a motion, moved to start at `place`, if the robot is still on it."""
        if motion is None or motion.times is None or now < motion.times[0]:
            return None
        places = motion.select(*problem.axes).numpy()
        rest = places[min(round((now - float(motion.times[0])) / problem.dt), len(places) - 1) :]
        moving = np.flatnonzero(np.abs(np.diff(rest, axis=0)).max(1, initial=0) > 1e-9 * problem.cell)
        rest = np.vstack([rest[: moving[-1] + 2 if len(moving) else 1], rest[-1]])
        return rest + (place - rest[0]) if np.linalg.norm(place - rest[0]) < problem.cell else None

    def _commit(self, problem: RouteProblem, places: Array, velocity: Array, now: float) -> Command | None:
        """One period along `places` and then a stop, if that is safe."""
        rows = min(math.ceil(self.period / problem.dt - 1e-9), len(places) - 1)
        speed = (places[rows] - places[rows - 1]) / problem.dt
        for ending in _stops(problem, places[rows:], speed):
            whole = problem.waited(np.vstack([places[:rows], ending]), self.period)
            trajectory, report = problem.realise(whole, velocity, now)
            if report.safe:
                return Command(trajectory, report, stopping=False)
        return None

    def _stop(self, problem: RouteProblem, place: Array, velocity: Array, now: float) -> Command:
        """The stop in hand, or a straight one, checked again: the first that is safe, or else the least unsafe.

        To be hit after coming to rest is less unsafe than to be hit on the way.
        """
        held = self._rest(problem, self._command, place, now)
        options = [*([] if held is None else [held]), *_stops(problem, place[None], problem.carried(place, velocity))]
        ranked = []
        for places in options:
            command = Command(*problem.realise(problem.waited(places, self.period), velocity, now), stopping=True)
            if command.report.safe:
                return command
            rests = problem.timed and problem.realise(places, velocity, now)[1].safe
            ranked.append((rests, np.nan_to_num(command.report.clearance, nan=-math.inf), command))
        return max(ranked, key=lambda item: item[:2])[2]


def _stops(problem: RouteProblem, ahead: Array, velocity: Array) -> list[Array]:
    """Ways to rest from `ahead[0]`: in a straight line, then along `ahead`, ever more gently."""
    steps = (
        math.ceil(
            np.abs(velocity).max() / (BRAKING * problem.acceleration * problem.dt) * (2 if problem.kinetic else 1)
        )
        + 1
    )
    before = np.outer([-2, -1, 0], velocity * problem.dt)
    ways = [ahead[0] + np.vstack([before[-1], ramp(steps - 1, False) @ before])[[*range(steps), -1, -1]]]
    for longer in (1.5, 3.0) if len(ahead) > 2 else ():
        rows = np.concatenate([[0], np.linspace(1, 0, int(longer * steps) + 1)[1:].cumsum()])
        along = CubicSpline(np.arange(len(ahead)), ahead)(np.minimum(np.append(rows, rows[-1]), len(ahead) - 1))
        pushes = np.diff(np.vstack([along[0] - velocity * problem.dt, along]), 2, axis=0) / problem.dt**2
        if np.abs(pushes).max() <= problem.acceleration:
            ways.append(along)
    return ways
