"""Between the poses of an end effector and the joints that give them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail.arrays import Array
from handrail.errors import InputError, require, unknown
from handrail.robots.chain import Points
from handrail.robots.robot import Robot

ROTATIONS = {"none": 0, "xyzw": 4, "wxyz": 4, "rotvec": 3, "rpy": 3, "6d": 6}
"""How many columns each way to write an orientation takes. `6d` is the first two rows of the matrix."""
LEVER = 0.2
"""An error in orientation counts as the distance by which it moves a point this far away."""
PRECISION = 1e-4
REACHED = 10 * PRECISION
"""A pose that is missed by more metres than this is out of reach."""
FAR = 10.0
"""A pose this many metres from the hand is in another unit."""
TURNED, ALIGNED = 1.0, 0.5
"""A first quaternion is in the other order if it is this many radians from the hand's, and then within that many."""
ROUNDS, LONGEST_STEP, DAMPING = 40, 0.3, 1e-4


class Poses:
    """Rows of `link`'s position and orientation in the world, and then of the joints that do not move it, if any.

    With the rotation `none`, the orientation stays as it is at the start.
    """

    def __init__(self, robot: Robot, link: str, rotation: str) -> None:
        if rotation not in ROTATIONS:
            raise unknown("rotation", rotation, ROTATIONS)
        self.robot, self.link, self.rotation = robot, robot.description.link(link), rotation
        self.width = 3 + ROTATIONS[rotation]
        self._marks = Points(robot.chain, [link] * 4, LEVER * np.eye(4, 3, -1))
        self.others = np.flatnonzero(~robot.chain.drives[self._marks.bodies[0]]).tolist()
        """The channels that do not move the link, such as a gripper's."""

    def joints(self, poses: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        """The joints (..., channel) within their limits, and the distance (...) by which they miss each pose.

        Damped Gauss-Newton steps lead from `start` to every row of `poses` at once, so the elbow stays on its side.
        """
        if poses.shape[-1] not in (self.width, self.width + len(self.others)):
            more = "".join(f", {self.robot.channels[i]}" for i in self.others)
            raise InputError(
                f"a pose has {poses.shape[-1]} columns, not {self.width} ({self.rotation}) and then{more or ' none'}"
            )
        flat = poses.reshape(-1, poses.shape[-1])
        joints = start.expand(*poses.shape[:-1], -1).reshape(len(flat), -1).clone()
        turned = (
            self._matrices(flat[:, 3 : self.width]) if self.width > 3 else self.robot.pose(self.link, joints)[:, :3, :3]
        )
        wanted = flat[:, None, :3] + torch.nn.functional.pad(LEVER * turned.mT, (0, 0, 1, 0))
        damping = DAMPING * torch.eye(joints.shape[1], dtype=joints.dtype)
        for done in range(ROUNDS + 1):
            marks, jacobian = map(torch.from_numpy, self._marks.linearize(joints.numpy()))
            missed = (wanted - marks).norm(dim=-1).amax(-1)
            if done == ROUNDS or not missed.max() > PRECISION:
                break
            jacobian = jacobian.flatten(1, 2)
            pull = jacobian.mT @ (wanted - marks).reshape(-1, 12, 1)
            low, high = self.robot.limits.T[..., None]
            loose = ~(((joints[..., None] <= low) & (pull < 0)) | ((joints[..., None] >= high) & (pull > 0)))
            jacobian = jacobian * loose.mT
            step = torch.linalg.solve(jacobian.mT @ jacobian + damping, pull * loose)[..., 0]
            step = step * (LONGEST_STEP / step.abs().amax(-1, keepdim=True)).clamp(max=1)
            joints = (joints + step).clamp(*self.robot.limits.T)
        if flat.shape[1] > self.width:
            joints[:, self.others] = flat[:, self.width :]
        return joints.view(*poses.shape[:-1], -1), missed.view(poses.shape[:-1])

    def null_space(self, joints: Array) -> Array:
        """(channel, channel): the projection onto the motions from `joints` that leave the link where it is."""
        jacobian = self._marks.linearize(np.ascontiguousarray(joints[None]))[1].reshape(12, -1)
        free = np.linalg.svd(jacobian)[2][6:]
        return free.T @ free

    def refuse_slips(self, poses: Tensor, joints: Tensor) -> None:
        """Raise an `InputError` if `poses` (row, column) cannot be meant as written, for a robot at `joints`."""
        hand = self.robot.pose(self.link, joints)
        if (away := float((poses[:, :3] - hand[:3, 3]).norm(dim=1).min())) > FAR:
            raise InputError(f"the poses are {away:.0f} m from {self.link}: they must be in metres, not millimetres")
        if self.rotation in ("xyzw", "wxyz") and poses.shape[1] >= self.width:
            other, first = ("wxyz", -1) if self.rotation == "xyzw" else ("xyzw", 1)
            both = torch.stack([poses[0, 3:7], poses[0, 3:7].roll(first)])
            read, swapped = _rotation().from_matrix((self._matrices(both) @ hand[:3, :3].T).numpy()).magnitude()
            if read > TURNED and swapped < ALIGNED:
                raise InputError(f"the first pose turns {self.link} by {read:.1f} rad: its quaternion seems {other}")

    def poses(self, joints: Tensor, like: Tensor) -> Tensor:
        """The rows for `joints`, written as those of `like` are."""
        flat, given = joints.reshape(-1, joints.shape[-1]), like.reshape(-1, like.shape[-1])[:, 3 : self.width]
        matrices = self.robot.pose(self.link, flat)
        turns = _rotation().from_matrix(matrices[:, :3, :3].numpy())
        match self.rotation:
            case "xyzw" | "wxyz":
                own = torch.from_numpy(turns.as_quat()).roll(int(self.rotation == "wxyz"), 1)
                own = torch.where((own * given).sum(1, keepdim=True) < 0, -own, own)
            case "rotvec":
                own = torch.from_numpy(turns.as_rotvec())
                other = own - 2 * np.pi * torch.nn.functional.normalize(own, dim=1)  # the same turn, the other way
                own = torch.where(((other - given).norm(dim=1) < (own - given).norm(dim=1))[:, None], other, own)
            case "rpy":
                own = torch.from_numpy(turns.as_euler("xyz"))
                own += 2 * np.pi * ((given - own) / (2 * np.pi)).nan_to_num(0.0, 0.0, 0.0).round()
            case _:
                own = matrices[:, :2, :3].flatten(1)[:, : given.shape[1]]
        return torch.cat([matrices[:, :3, 3], own, flat[:, self.others]], 1)[:, : like.shape[-1]].reshape(like.shape)

    def _matrices(self, columns: Tensor) -> Tensor:
        match self.rotation:
            case "6d":
                first = torch.nn.functional.normalize(columns[:, :3], dim=1)
                third = torch.nn.functional.normalize(torch.linalg.cross(first, columns[:, 3:]), dim=1)
                return torch.stack([first, torch.linalg.cross(third, first), third], 1)
            case "rotvec":
                turns = _rotation().from_rotvec(columns.numpy())
            case "rpy":
                turns = _rotation().from_euler("xyz", columns.numpy())
            case _:
                if not (columns.norm(dim=1) > 1e-6).all():
                    raise InputError("a quaternion is zero")
                turns = _rotation().from_quat(columns.roll(-int(self.rotation == "wxyz"), 1).numpy())
        return torch.from_numpy(turns.as_matrix())


def _rotation() -> Any:
    return require("scipy.spatial.transform", "robots").Rotation
