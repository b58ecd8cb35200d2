"""What the policy sees: the pusher and the block in several frames, so that a small network has little to derive."""

import math

import torch
from torch import Tensor

SIZE = 512.0
GOAL = (256.0, 256.0, math.pi / 4)
CORNERS = ((-60, 0), (60, 0), (60, 30), (15, 30), (15, 120), (-15, 120), (-15, 30), (-60, 30))
"""The block's outline in its own frame, in pixels."""
CENTER = (0.0, 45.0)


def turned(points: Tensor, angle: Tensor) -> Tensor:
    """`points` (..., 2) rotated by `angle` (...)."""
    cos, sin, (x, y) = angle.cos(), angle.sin(), points.unbind(-1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def outline(pose: Tensor) -> Tensor:
    """The corners (..., 8, 2) of a block at `pose` (..., 3): x, y and angle."""
    return pose[..., None, :2] + turned(pose.new_tensor(CORNERS), pose[..., None, 2])


def to_edges(points: Tensor, corners: Tensor) -> Tensor:
    """The way (batch, 8, 2) from each of `points` (batch, 2) to each edge of an outline."""
    edges = corners.roll(-1, -2) - corners
    along = (((points[:, None] - corners) * edges).sum(-1) / edges.square().sum(-1)).clamp(0, 1)
    return corners + along[..., None] * edges - points[:, None]


def mirrored(points: Tensor) -> Tensor:
    """`points` (..., 2) reflected in the goal's axis. That is a diagonal of the table, so the task stays the same."""
    return SIZE - points.flip(-1)


def features(state: Tensor, previous: Tensor) -> Tensor:
    """The environment state (batch, feature) for `state` (batch, 5) and the one a step before it.

    A state is the pusher's x and y, then the block's x, y and angle.
    """
    pusher, pose, angle, goal = state[:, :2], state[:, 2:], state[:, 4], state.new_tensor(GOAL)
    center = state.new_tensor(CENTER)
    middle = pose[:, :2] + turned(center, angle)
    error, twist = goal[:2] + turned(center, goal[2]) - middle, angle - goal[2]
    corners, speed = outline(pose), pusher - previous[:, :2]
    nearest = to_edges(pusher, corners)
    gaps = nearest.norm(dim=-1)
    towards = (torch.softmax(-gaps / 4, -1)[..., None] * nearest / gaps[..., None].clamp(min=1)).sum(1)
    vectors = torch.stack([middle - pusher, error, (error / 20).tanh(), speed, (speed / 5).tanh(), towards], 1)
    left = (outline(goal) - corners)[:, [0, 1, 4]]
    parts = [
        vectors,
        turned(vectors, -angle[:, None]),
        ((corners - pusher[:, None]) / 60).tanh(),
        (-gaps / 30).exp(),
        ((gaps.amin(-1, keepdim=True) - 15) / 10).tanh(),
        (turned(left, -angle[:, None]) / 30).tanh(),
        torch.stack([twist.sin(), twist.cos(), (2 * twist).sin(), (2 * twist).cos(), (6 * twist.sin()).tanh()], -1),
    ]
    return torch.cat([part.flatten(1) for part in parts], -1)
