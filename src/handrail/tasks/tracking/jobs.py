"""Random jobs for a point and for an arm: to pass a ball on the way to a goal, or to press on a wall or a table."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.channels import AXES
from handrail.constraints import Ball, Box, Constraint
from handrail.robots.body import Disc
from handrail.robots.robot import Robot
from handrail.rotations import with_z_along
from handrail.tasks.arm.geometry import CHANNELS, MJCF, polar, pose_over, tips

RADIUS = 0.02
"""The point's, in metres."""
OBSTACLE = "obstacle"


@dataclass
class Job:
    """A policy moves the set point in a straight line from `start` to `goal`."""

    xml: str
    robot: Disc | Robot
    channels: tuple[str, ...]
    obstacle: Constraint
    start: Array
    goal: Array
    speed: float

    def place(self, joints: Array) -> Array:
        """Where the point or the arm's tip is."""
        return tips(joints[None])[0] if isinstance(self.robot, Robot) else joints


@cache
def arm() -> Robot:
    """The arm task's robot."""
    return Robot.load(MJCF)


def point_job(random: np.random.Generator, presses: bool) -> Job:
    """In two or three dimensions, at 0.15 to 0.8 m/s."""
    count = int(random.integers(2, 4))
    heading, aside = (own / np.linalg.norm(own) for own in random.standard_normal((2, count)))
    distance, extra = random.uniform(0.3, 0.7), np.zeros(3 - count)
    if presses:
        normal = heading + random.uniform(0, 0.6) * aside
        turn = with_z_along(np.append(normal / np.linalg.norm(normal), extra))
        obstacle, geom = _slab(np.append(distance * heading, extra), turn, count)
    else:
        radius = random.uniform(0.04, 0.15)
        center = distance * heading + aside * radius * random.choice([0, random.uniform(0, 0.9)], p=[0.1, 0.9])
        obstacle, geom = Ball(center, radius), f'type="sphere" size="{radius}" pos="{_spaced([*center, *extra])}"'
    joints = "".join(
        f'<joint name="{name}" type="slide" axis="{_spaced(axis)}"/>'
        for name, axis in zip(AXES[:count], np.eye(3), strict=False)
    )
    actuators = "".join(f'<position joint="{name}"/>' for name in AXES[:count])
    xml = (
        f'<mujoco><option timestep="0.002" integrator="implicitfast"/><worldbody><geom name="{OBSTACLE}" {geom}/>'
        f'<body gravcomp="1">{joints}<geom size="{RADIUS}" mass="1"/></body></worldbody>'
        f"<actuator>{actuators}</actuator></mujoco>"
    )
    goal = heading * (distance + random.uniform(*((0.05, 0.3) if presses else (0.4, 0.6))))
    return Job(xml, Disc(RADIUS), AXES[:count], obstacle, np.zeros(count), goal, random.uniform(0.15, 0.8))


def arm_job(random: np.random.Generator, presses: bool) -> Job:
    """The hand sweeps past a ball, or reaches below a table or through a wall, at 0.3 to 1.2 rad/s."""
    side, radius, height = random.choice([-1, 1]), random.uniform(0.42, 0.58), random.uniform(0.15, 0.3)
    here, there = (polar(radius, sign * random.uniform(0.6, 1.0), height) for sign in (side, -side))
    obstacle: Constraint
    if not presses:
        size = random.uniform(0.03, 0.07)
        center = polar(
            radius + random.uniform(-0.08, 0.08), random.uniform(-0.1, 0.1), height + random.uniform(-0.04, 0.03)
        )
        obstacle, geom = Ball(center, size), f'type="sphere" size="{size}" pos="{_spaced(center)}"'
    elif random.random() < 0.5:
        there = here + random.uniform([-0.1, -0.1, -0.1 - height], [0.05, 0.1, -0.02 - height])
        obstacle, geom = _slab(np.array([0.3, 0, -0.02]), with_z_along(np.array([0.0, 0, -1])), 3)
    else:
        there = polar(radius, -side * random.uniform(0.3, 0.6), height)
        obstacle, geom = _slab(np.array([0.5, -0.17 * side, 0.3]), with_z_along(np.array([0.0, -side, 0])), 3)
    xml = MJCF.read_text(encoding="utf-8").replace(
        "</worldbody>", f'<geom name="{OBSTACLE}" class="world" {geom}/></worldbody>'
    )
    return Job(xml, arm(), CHANNELS, obstacle, pose_over(here), pose_over(there), random.uniform(0.3, 1.2))


def _slab(surface: Array, turn: Array, count: int) -> tuple[Constraint, str]:
    """A thick, wide box behind a place on its `surface`, whose normal into it is the z of `turn`."""
    from scipy.spatial.transform import Rotation

    center, half = surface + 0.5 * turn[:, 2], [3.0, 3.0, 0.5]
    geom = f'type="box" size="{_spaced(half)}" pos="{_spaced(center)}" xyaxes="{_spaced(turn.T[:2].ravel())}"'
    if count == 2:
        return Box(center[:2], [1.0, 6.0], rpy=[0, 0, np.arctan2(turn[1, 2], turn[0, 2])]), geom
    return Box(center, np.multiply(half, 2), xyzw=Rotation.from_matrix(turn).as_quat()), geom


def _spaced(values: Any) -> str:
    return " ".join(map(str, values))
