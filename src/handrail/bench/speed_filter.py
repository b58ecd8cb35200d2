"""`SafetyFilter` on a Panda among boxes, with self-collision, counted in steps of mink in the same scene."""

from collections.abc import Callable
from time import thread_time

import numpy as np

from handrail.arrays import Array
from handrail.checking import check
from handrail.constraints import Box
from handrail.errors import require
from handrail.filter.safety_filter import SafetyFilter
from handrail.results.table import Row
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.tasks.arm.geometry import CHANNELS, MJCF, polar, pose_over

DT, SPEED, LAG = 1 / 30, 0.8, 0.1
"""The seconds between rows, the policy's radians a second, and the time constant with which the robot follows."""
SIDES = (0.05, 0.15)
"""The range of the sides of twelve boxes, in metres. More boxes have the same volume in all."""
WORKSPACE = (-0.2, -0.8, 0.0), (0.8, 0.8, 0.8)
SECONDS = 4.0
"""The length of one episode."""


def rows(quick: bool) -> list[Row]:
    """Times are the processor's. After each episode, mink takes a step from each of its positions."""
    robot, table = Robot.load(MJCF), []
    for name, length, count in (("single action", 1, 12), ("chunk of 16", 16, 12), ("chunk of 16", 16, 1000)):
        if quick and count > 12:
            continue
        seeds = range(2 if quick else 40 if length > 1 and count == 12 else 10)
        passed, own, peer = np.array([call for seed in seeds for call in _calls(robot, length, count, seed)]).T
        step = float(np.median(peer))
        for case, times, share in (
            ("passes, median", own[passed > 0], 50),
            ("is changed, median", own[passed == 0], 50),
            ("slowest", own, 100),
        ):
            value = float(np.percentile(times, share)) if len(times) else np.nan
            row: Row = {"Call": f"{name}, {case}", "Boxes": count, "Calls": len(times), "µs": 1e6 * value}
            table.append(row | {"mink, µs": 1e6 * step, "In steps of mink": value / step})
    return table


def _calls(robot: Robot, length: int, count: int, seed: int) -> list[tuple[bool, float, float]]:
    """For each call of a sweep across the boxes: whether it passed, its seconds, and mink's for twelve boxes."""
    random = np.random.default_rng(seed)
    start, goal = (pose_over(polar(random.uniform(0.4, 0.6), side, random.uniform(0.2, 0.4))) for side in (-1.2, 1.2))
    boxes = _boxes(robot, np.array([start, goal]), count, random)
    guard, peer = SafetyFilter(Scene([*boxes], robot), CHANNELS, DT), _mink(boxes[:12], goal)
    sent, position, calls = start, start, []
    for _ in range(round(SECONDS / DT / length)):
        distance = max(float(np.linalg.norm(goal - sent)), 1e-9)
        actions = sent + (goal - sent) * np.minimum(SPEED * DT * np.arange(1, length + 1) / distance, 1)[:, None]
        began = thread_time()
        result = guard(actions, position)
        calls.append((result.report.outcome == "passed", thread_time() - began, position))
        for sent in result.actions:
            position = position + (sent - position) * (1 - np.exp(-DT / LAG))
    peer(start)
    return [(passed, own, peer(position)) for passed, own, position in calls]


def _boxes(robot: Robot, poses: Array, count: int, random: np.random.Generator) -> list[Box]:
    """Random boxes that are 5 cm or more from the robot in each of the `poses`."""
    boxes: list[Box] = []
    while len(boxes) < count:
        box = Box(random.uniform(*WORKSPACE), random.uniform(*SIDES, 3) * (12 / count) ** (1 / 3))
        scene = Scene([box.changed(margin=0.05)], robot)
        boxes += [box] * all(check(scene, pose[None], channels=CHANNELS).safe for pose in poses)
    return boxes


def _mink(boxes: list[Box], goal: Array) -> Callable[[Array], float]:
    """A function that times one step of mink towards `goal` from a position, under its limits on collisions."""
    mink, mujoco = require("mink", "bench"), require("mujoco", "arm")
    spec = mujoco.MjSpec.from_file(str(MJCF))
    for box in boxes:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=box.pose[3], size=box.half, conaffinity=15)
    model = spec.compile()
    moving, still = (np.flatnonzero((model.geom_bodyid > 0) == own).tolist() for own in (True, False))
    limits = [mink.ConfigurationLimit(model), mink.CollisionAvoidanceLimit(model, [(moving, still), (moving, moving)])]
    configuration, task = mink.Configuration(model), mink.PostureTask(model, 1.0)
    task.set_target(np.append(goal, goal[-1]))

    def step(position: Array) -> float:
        joints, began = np.append(position, position[-1]), thread_time()
        configuration.update(joints)
        mink.solve_ik(configuration, [task], DT, "daqp", limits=limits)
        return thread_time() - began

    return step
