"""One episode of a scripted policy behind a safety filter, judged by MuJoCo."""

from collections import Counter
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Acceleration
from handrail.filter.safety_filter import SafetyFilter
from handrail.scene import Scene
from handrail.tasks.tracking.jobs import OBSTACLE, Job, arm_job, point_job
from handrail.tasks.tracking.servos import ServoRobot, Tuning

PERIODS = (0.1, 0.05, 1 / 30)
CHUNKS = (8, 16)
ARRIVING, RESTING = 30.0, 20.0
"""The seconds allowed for each."""
LEAD = 0.25
"""A policy that goes by the measured position sets its targets this many seconds ahead, or a sag would undo them."""
NEAR = 0.02
"""How near, in metres, the robot must come to where it would rest at the goal."""
AFTER_THE_KILL = 3.0
"""The seconds for which the robot is followed once its policy has died."""
ACCELERATIONS = (1.5, 6.0)
"""One episode in three has a limit on acceleration from this range, in m/s² or rad/s²."""


class Policy:
    """Heads straight for the goal: from its own last action or, if it `observes`, from the measured position."""

    def __init__(self, job: Job, dt: float, rows: int, observes: bool) -> None:
        self.job, self.last, self.observes = job, job.start, observes
        self.ahead = job.speed * (dt * np.arange(1, rows + 1) + LEAD * observes)

    def __call__(self, position: Array) -> Array:
        start = position if self.observes else self.last
        distance = max(float(np.linalg.norm(self.job.goal - start)), 1e-12)
        chunk = start + (self.job.goal - start) * np.minimum(self.ahead / distance, 1)[:, None]
        self.last = chunk[-1]
        return chunk


def episode(
    kind: str, seed: int, single: bool, tracking: str | None = "learned", killed: bool = False
) -> dict[str, Any]:
    """The facts of one episode. An odd seed presses, and an even one passes a ball.

    Args:
        kind: `point` or `arm`.
        single: the policy gives one action at a time, and not chunks.
        tracking: the filter's, or None for no filter.
        killed: the policy dies at a random moment, and the robot is sent the rest of its last result and the stop.
    """
    random, presses = np.random.default_rng([kind == "arm", seed]), bool(seed % 2)
    job, tuning = (arm_job if kind == "arm" else point_job)(random, presses), Tuning.random(random)
    dt, rows, observes = float(random.choice(PERIODS)), int(random.choice(CHUNKS)), bool(random.integers(2))
    limits = [Acceleration(random.uniform(*ACCELERATIONS), on=job.channels[:7])] * bool(random.random() < 1 / 3)
    death = random.uniform(0, 2 * np.linalg.norm(job.goal - job.start) / job.speed) if killed else np.inf
    robot = ServoRobot(job.xml, job.start, tuning, np.random.default_rng(seed), 7 if kind == "arm" else None)
    policy, outcomes, unsafe, strayed = Policy(job, dt, 1 if single else rows, observes), Counter[str](), 0, 0
    guard = SafetyFilter(Scene([job.obstacle, *limits], job.robot), job.channels, dt, tracking or "exact")
    rest, arrived, gaps = _rest_at_goal(job, tuning, seed), None, []
    while robot.data.time < (RESTING if presses else ARRIVING) and not robot.touched and (presses or arrived is None):
        actions, stop = policy(position := robot.measure()), job.start[None][:0]
        if tracking:
            result = guard(actions, position)
            actions, stop, report = result.actions, result.stop, result.report
            outcomes[report.outcome] += 1
            unsafe, strayed = unsafe + (not report.safe), strayed + bool(report.strayed)
        if dies := robot.data.time + dt * len(actions) > death:
            actions = np.vstack([actions, stop, np.tile([*actions, *stop][-1], (round(AFTER_THE_KILL / dt), 1))])
        for action in actions:
            robot.send(action, dt)
            if arrived is None and np.linalg.norm(job.place(robot.joints) - rest) < NEAR:
                arrived = robot.data.time
            gaps += [robot.gap(OBSTACLE)] if presses and robot.data.time > RESTING - 1 else []
        if dies:
            break
    facts = {"kind": kind, "seed": seed, "presses": presses, "touched": robot.touched, "seconds": arrived}
    return facts | {"gap": max(gaps, default=None), "outcomes": dict(outcomes), "unsafe": unsafe, "strayed": strayed}


def _rest_at_goal(job: Job, tuning: Tuning, seed: int) -> Array:
    """Where the robot would hang under the goal as its command, with nothing in its way."""
    robot = ServoRobot(job.xml, job.start, tuning, np.random.default_rng(seed), 7 if len(job.start) > 3 else None)
    model, data = robot.model, robot.data
    data.qpos[: robot.count] = job.goal
    robot.mujoco.mj_forward(model, data)
    sag = (data.qfrc_gravcomp - data.qfrc_bias)[: robot.count] / model.actuator_gainprm[:, 0]
    return job.place(job.goal + sag)
