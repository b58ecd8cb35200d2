"""The network and the loss that `handrail train` uses for a maze or a floor plan."""

import torch

from handrail.models.data import Demonstrations, Windows
from handrail.models.model import Config, Model
from handrail.models.training import Loss, denoising_loss
from handrail.tasks.maze.layouts import CHANNELS, DT

NETWORK = {
    "type": "unet",
    "widths": [32, 64, 96, 96],
    "embed": 64,
    "blocks": 1,
    "patch": 4,
    "activation": "silu",
    "condition": 8,
}


def prepare(
    data: Demonstrations, task: str | None, horizon: int, stride: int, objective: str, batch: int
) -> tuple[Model, Loss]:
    """An untrained model of `data`, and its loss.

    Positions weigh most. The recorded actions are mostly noise, and weigh least. The error in the step from one
    position to the next counts as the velocity that it amounts to, which keeps positions and velocities consistent.
    """
    low, high = data.rows.min(0), data.rows.max(0)
    ends = [0, horizon - 1]
    config = Config(
        NETWORK,
        list(CHANNELS),
        low.tolist(),
        high.tolist(),
        horizon,
        DT * stride,
        objective,
        256,
        ends,
        list(CHANNELS[2:]),
        task,
    )
    slope = torch.zeros(len(CHANNELS))
    slope[2:4] = 0.3 * torch.from_numpy((high - low)[2:4] / (high - low)[4:] / config.dt).square()
    weights = torch.tensor([0.05, 0.05, 6.0, 6.0, 1.0, 1.0])
    return Model(config), denoising_loss(Windows(data, horizon, stride), batch, weights, slope)
