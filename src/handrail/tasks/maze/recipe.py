"""The network and the loss that `handrail train` uses for a maze or a floor plan."""

import numpy as np
import torch

from handrail.models.data import Demonstrations, Windows
from handrail.models.model import Config, Model
from handrail.models.training import Loss, denoising_loss
from handrail.tasks.maze.layouts import CHANNELS, DT

CELL = 0.3
"""The size of a cell of the network's learned grid, in metres, unless that makes more than `MAX_CELLS` a side."""
MAX_CELLS = 160


def prepare(
    data: Demonstrations, task: str | None, horizon: int, stride: int, objective: str, batch: int
) -> tuple[Model, Loss]:
    """An untrained model of `data`, and its loss.

    Positions weigh most. The recorded actions are mostly noise, and weigh least. The error in the step from one
    position to the next counts as the velocity that it amounts to, which keeps positions and velocities consistent.
    """
    low, high = data.rows.min(0), data.rows.max(0)
    extent, speeds = (high - low)[2:4], (high - low)[4:]
    cells = np.clip(extent / CELL, 4, MAX_CELLS).astype(int).tolist()
    network = {
        "type": "atlas",
        "horizon": horizon,
        "place": 2,
        "cells": cells,
        "width": 64,
        "stages": 3,
        "condition": 8,
    }
    config = Config(network, list(CHANNELS), low.tolist(), high.tolist(), horizon, DT * stride, objective, task=task)
    config.pinned_rows, config.pinned_channels = [0, horizon - 1], list(CHANNELS[2:])
    weights, slope = torch.tensor([0.05, 0.05, 0.0, 0.0, 1.0, 1.0]), torch.zeros(len(CHANNELS))
    weights[2:4] = 20 * torch.from_numpy(extent / extent.max()).square()
    slope[2:4] = 0.3 * torch.from_numpy(extent / speeds / config.dt).square()
    return Model(config), denoising_loss(Windows(data, horizon, stride), batch, weights, slope)
