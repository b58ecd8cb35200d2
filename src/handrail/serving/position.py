"""Finds a robot's joints in its client's observations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from handrail.arrays import Array
from handrail.errors import InputError
from handrail.robots.poses import Poses
from handrail.serving.messages import numbers_at

POSE_ERROR = 0.005
"""An observed pose is one of the robot's if joints are found that give it to within this many metres."""


class JointKeys:
    """The arrays under some `keys`, one after another."""

    guessed = False
    """Whether several postures fit an observation."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = keys

    def __call__(self, observation: Mapping[Any, Any]) -> Array:
        return np.concatenate([numbers_at(observation, key).ravel() for key in self.keys]).astype(float)


class HandKeys(JointKeys):
    """For a client that sends only a position and a rotation vector, as LIBERO's does.

    The joints are those nearest to the posture `rest` (channel,), towards which such a controller pulls the elbow.

    Args:
        poses: of the link whose position it is.
        turned: the link whose orientation it is. It is fixed to the first.
    """

    def __init__(self, keys: Sequence[str], poses: Poses, turned: str, rest: Array) -> None:
        super().__init__(keys)
        self.poses, self.rest = Poses(poses.robot, poses.link, "rotvec"), rest
        frames = (poses.robot.pose(link, rest)[:3, :3] for link in (turned, poses.link))
        self.offset = Rotation.from_matrix(next(frames).T @ next(frames))
        self.guessed = len(rest) > 6

    def __call__(self, observation: Mapping[Any, Any]) -> Array:
        pose = super().__call__(observation)[:6]
        if len(pose) < 6 or not np.isfinite(pose).all():
            raise InputError(f"its {', '.join(self.keys)} must begin with a position and a rotation vector")
        pose[3:] = (Rotation.from_rotvec(pose[3:]) * self.offset).as_rotvec()
        joints, missed = self.poses.joints(torch.from_numpy(pose), torch.from_numpy(self.rest))
        if missed > POSE_ERROR:
            raise InputError("its hand's pose fits no posture of the robot: check the robot's position in the scene")
        return joints.numpy()
