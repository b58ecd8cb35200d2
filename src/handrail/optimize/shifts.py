"""Which channels a correction may move, and how large a shift of them counts."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.binding import Binding
from handrail.geometry.kinematics import locate

JOINT_COST = 0.02
"""What turning a joint counts for by itself, as a share of the most that any turn moves the body."""
GRIPPER_MOBILITY = 1e-3
"""How readily a gripper's joint moves, beside another: it stays within its own limits, and does not dodge."""


class Shifts(NamedTuple):
    """A shift `mix @ e` of a row counts as `|e|`. That is `|shift @ units|`, a distance in the scene's units."""

    mix: Array
    units: Array


def shifts_at(binding: Binding, row: Array, movable: Collection[int], grippers: Collection[int] = ()) -> Shifts:
    """A shift of a robot's joints near `row` (channel,) is as large as it moves the links. Any other is as it is."""
    sizes = np.zeros(len(row))
    sizes[list(movable)] = 1
    mix, units = np.diag(sizes), np.diag(sizes)
    if binding.linkage is not None and (joints := [own for own in binding.linkage.columns if own in movable]):
        bodies, centers = binding.linkage.moving_centers
        jacobian = np.zeros((1, len(bodies), 3, len(row)))
        locate(
            binding.world.joints[: len(binding.linkage.robot.chain.table)], bodies, centers, row[None].copy(), jacobian
        )
        moves = jacobian.reshape(-1, len(row))[:, joints]
        inertia = moves.T @ moves * (2 / len(bodies))  # the hand moves about twice as far as the mean link
        inertia += np.eye(len(joints)) * (JOINT_COST * inertia.trace() + 1e-9)
        block = np.ix_(joints, joints)
        units[block] = factor = np.linalg.cholesky(inertia)
        mix[block] = np.linalg.inv(factor).T
    for column in grippers:
        mix[column, column] = GRIPPER_MOBILITY
    return Shifts(mix, units)
