"""Actions that place a hand. The joints are those that the least motion from the set point gives."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from handrail.arrays import Array
from handrail.hosts.conventions.base import PRIOR_MOTION, Convention
from handrail.hosts.conventions.joints import DROID_LAG
from handrail.robots.poses import REACHED, Poses
from handrail.robots.robot import Robot


class Scaling(NamedTuple):
    """How a controller reads six numbers within ±1 as a step from the hand's measured pose, along the scene's axes."""

    metres: float
    radians: float
    by_norm: bool
    """Whether the translation and the rotation vector are limited in length, and not in each entry."""
    gain: float
    lag: float
    """As in a `Convention`."""


LIBERO = Scaling(0.05, 0.5, False, 0.2655, 0.05)
"""robosuite's OSC_POSE. Critically damped, with a stiffness of 150 and at 20 Hz, it makes that share of a step."""
DROID = Scaling(0.075, 0.15, True, 1.0, DROID_LAG)
"""DROID's `cartesian_velocity`."""

KEPT = 0.7
"""The weight that earlier chunks keep with each new one, in what is learned of the elbow. That depends on the pose."""


class HandPoses(Convention):
    """Rows of a link's position in the world, and its orientation."""

    def __init__(self, robot: Robot, link: str, rotation: str) -> None:
        self.poses = Poses(robot.over(arm_channels(robot)), link, rotation)
        self.channels, self.width = self.poses.robot.channels, self.poses.width
        self.integrated = np.zeros(len(self.channels), bool)

    def commands(self, actions: Array, start: Array) -> Array:
        joints, missed = self.poses.joints(torch.from_numpy(actions), torch.from_numpy(start))
        self.missed = bool(missed.max() > REACHED)
        return joints.numpy()

    def actions(self, commands: Array, start: Array, like: Array) -> Array:
        rows = like[np.minimum(np.arange(len(commands)), len(like) - 1)]
        return self.poses.poses(torch.from_numpy(commands), torch.from_numpy(rows)).numpy()

    def refuse_slips(self, actions: Array, position: Array) -> None:
        self.poses.refuse_slips(torch.from_numpy(actions), torch.from_numpy(position))


class HandSteps(HandPoses):
    """Rows of a translation and a rotation vector.

    A controller moves a redundant arm's elbow in a way of its own. That is learned, as a linear function of the step.
    """

    gain: float

    def __init__(self, robot: Robot, link: str, scaling: Scaling) -> None:
        super().__init__(robot, link, "xyzw")
        self.scaling, self.gain, self.lag, self.width = scaling, scaling.gain, scaling.lag, 6
        self.integrated[:] = True
        self._squares, self._products, self._elbow = np.zeros((3, len(self.channels), len(self.channels)))

    def learn(self, start: Array, expected: Array, made: Array) -> None:
        free = self.poses.null_space(start + made / 2)
        step, swivel = expected - free @ expected, free @ made
        super().learn(start, step, made - swivel)
        kept = KEPT ** min(float(np.linalg.norm(step)) / PRIOR_MOTION, 1.0)
        self._squares = kept * self._squares + np.outer(step, step)
        self._products = kept * self._products + np.outer(step, swivel)
        self._elbow = np.linalg.solve(self._squares + PRIOR_MOTION**2 * np.eye(len(step)), self._products)

    @property
    def step(self) -> Array:
        """(6,): how far an action of 1 moves the hand in one row."""
        return self.gain * np.repeat([self.scaling.metres, self.scaling.radians], 3)

    def limited(self, actions: Array) -> Array:
        if not self.scaling.by_norm:
            return actions.clip(-1, 1)
        return actions / np.linalg.norm(actions.reshape(-1, 2, 3), axis=2).clip(1).repeat(3, 1)

    def commands(self, actions: Array, start: Array) -> Array:
        steps, first = actions * self.step, self.poses.robot.pose(self.poses.link, start)
        turns = [first[:3, :3]]
        for turn in Rotation.from_rotvec(steps[:, 3:]).as_matrix():
            turns.append(turn @ turns[-1])
        places = first[:3, 3] + steps[:, :3].cumsum(0)
        poses = np.hstack([places, Rotation.from_matrix(turns[1:]).as_quat()])
        least = super().commands(poses, start)
        return super().commands(poses, least + (least - start) @ self._elbow) if self._elbow.any() else least

    def actions(self, commands: Array, start: Array, like: Array) -> Array:
        frames = self.poses.robot.pose(self.poses.link, np.vstack([start, commands]))
        turns = Rotation.from_matrix(frames[1:, :3, :3] @ frames[:-1, :3, :3].mT).as_rotvec()
        return np.hstack([np.diff(frames[:, :3, 3], axis=0), turns]) / self.step

    def refuse_slips(self, actions: Array, position: Array) -> None:
        """Steps are limited, whatever their size."""


def arm_channels(robot: Robot) -> tuple[str, ...]:
    """Its joints without its grippers', which then count at every opening."""
    return tuple(name for name in robot.channels if name not in robot.grippers)
