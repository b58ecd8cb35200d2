"""Keep-out zones across the paths that the policy takes when there are none."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from handrail.constraints import Ball
from handrail.robots.body import Disc
from handrail.scene import Scene
from handrail.tasks.pusht.features import GOAL, outline, to_edges
from handrail.tasks.pusht.simulator import RADIUS, Episode

COUNT, ZONE = 3, 20.0
"""The most zones in a scene, and their radius in pixels."""
ROOM = 10.0
"""What is left free between a zone and a pusher that starts, pushes, or passes between two zones."""


def place(survey: Episode) -> list[list[float]]:
    """The centres of zones that lie on the pusher's path in `survey`, and leave the task solvable.

    Each is clear of the start, of every place from which the block was pushed, and of every place from which it can be
    pushed once it is at the goal. The pusher fits between any two.
    """
    states, path = torch.from_numpy(np.array(survey.states)), torch.tensor(survey.trace, dtype=torch.float64)
    moved = states[:, 2:].diff(dim=0).abs().amax(1) > 1e-3
    pushing = path[1:][moved.repeat_interleave((len(path) - 1) // len(moved))]
    free = torch.cdist(path, torch.cat([path[:1], pushing])).amin(1) > ZONE + RADIUS + ROOM
    free &= to_edges(path, outline(path.new_tensor(GOAL))).norm(dim=-1).amin(1) > ZONE + 2 * RADIUS + ROOM
    lengths, random = path.diff(dim=0, prepend=path[:1]).norm(dim=1), np.random.default_rng(survey.seed)
    centers: list[Tensor] = []
    while len(centers) < COUNT and (weights := lengths * free).sum() > 0:
        centers.append(path[random.choice(len(path), p=(weights / weights.sum()).numpy())])
        free &= (path - centers[-1]).norm(dim=1) > 2 * (ZONE + RADIUS) + ROOM
    return [center.tolist() for center in centers]


def scene(centers: Sequence[Sequence[float]]) -> Scene:
    """The pusher among these zones."""
    return Scene([Ball(center, ZONE) for center in centers], Disc(RADIUS))
