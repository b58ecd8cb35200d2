"""The load that gravity puts on each joint of a robot, which says which way it sags and where most."""

from collections.abc import Sequence

import numpy as np

from handrail.geometry.compiler import compiled, helper
from handrail.geometry.kinematics import forward, frame, pull_back
from handrail.geometry.tables import Table
from handrail.geometry.vectors import row_of, transform
from handrail.robots.robot import Robot

POSES = 200
"""The random poses among which a joint's largest load is sought."""
SAMPLES = 3
"""Along a chunk, loads are computed at this many rows and interpolated."""


class Gravity:
    """A link's mass is taken to be in proportion to its size. Gravity points along -z."""

    def __init__(self, robot: Robot, columns: Sequence[int], channels: int) -> None:
        mounted = robot.description.mounted(robot.chain.mounts)
        solids = [(robot.chain.mounts[link][0], solid) for link in mounted for solid in mounted[link]]
        self.joints, self.bodies = robot.chain.table.copy(), np.array([body for body, _ in solids])
        self.joints["column"] = np.array(columns)[self.joints["column"]]
        self.masses = np.array(
            [
                [*own.vertices.mean(0), np.prod(np.ptp(own.vertices, axis=0) + 2 * own.radius + 1e-3)]
                for _, own in solids
            ]
        )
        self.scales, poses = np.ones(channels), np.zeros((POSES, channels))
        poses[:, columns] = robot.chain.random(POSES)
        largest = np.abs([self.loads(pose[None])[0] for pose in poses]).max(0)
        self.scales = np.where(largest > 1e-4 * largest.max(), 1 / largest.clip(1e-300), 0.0)

    def loads(self, rows: Table) -> Table:
        """(row, channel): each load as a share of that joint's largest, with the sign of the way that it pushes."""
        return _loads(self.joints, self.bodies, self.masses, self.scales, rows)


def gravity_of(robot: Robot, channels: Sequence[str]) -> Gravity:
    """The same object for as long as the robot does not change."""
    kept = vars(robot).setdefault("_gravity", {})
    if (key := tuple(channels)) not in kept:
        kept[key] = Gravity(robot, [key.index(name) for name in robot.channels], len(key))
    return kept[key]


@helper
def _load(joints: Table, bodies: Table, masses: Table, row: Table, frames: Table, out: Table) -> None:
    forward(joints, row, frames)
    for index in range(len(bodies)):
        point = transform(frame(frames, bodies[index]), row_of(masses, index))
        pull_back(joints, frames, bodies[index], 0, point, (0.0, 0.0, -masses[index, 3]), out)


@compiled
def _loads(joints: Table, bodies: Table, masses: Table, scales: Table, rows: Table) -> Table:
    loads, frames, before = np.zeros(rows.shape), np.empty((len(joints), 4, 3)), 0
    for sample in range(min(SAMPLES, len(rows))):
        row = sample * (len(rows) - 1) // max(min(SAMPLES, len(rows)) - 1, 1)
        _load(joints, bodies, masses, rows[row], frames, loads[row])
        for channel in range(len(scales)):
            loads[row, channel] *= scales[channel]
            for between in range(before + 1, row):
                share = (between - before) / (row - before)
                loads[between, channel] = loads[before, channel] + share * (
                    loads[row, channel] - loads[before, channel]
                )
        before = row
    return loads
