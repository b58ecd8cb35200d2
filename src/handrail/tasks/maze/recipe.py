"""The network and the loss that `handrail train` uses for a maze or a floor plan."""

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt, gaussian_filter
from torch import Tensor

from handrail.models.data import Demonstrations, Windows
from handrail.models.model import Config, Model
from handrail.models.training import Loss, denoising_loss
from handrail.tasks.maze.layouts import CHANNELS, DT

CELL = 0.3
"""The size of a cell of the network's learned grid, in metres, unless that makes more than `MAX_CELLS` a side."""
MAX_CELLS = 160
FINE = 8
"""The map of where the demonstrations go is so many times finer."""
SELDOM = 0.15
"""They do not go where their traffic is below this share of its median."""
OFF_ROAD, KERB = 3.0, 0.1
"""An estimate that is d metres from where they go costs `OFF_ROAD` d (d + `KERB`)."""
AT_REST = 0.08
"""The share of the top speed below which the ball is at rest."""
FROM_REST, TO_REST = 6.0, 12.0
"""How many times more often a window is drawn if it starts at rest, and if it ends at rest."""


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
    windows = Windows(data, horizon, stride)
    windows.starts = _like_plans(windows)
    off_road = OffRoad(data.rows[:, 2:4], [FINE * own for own in cells])
    return Model(config), denoising_loss(windows, batch, weights, slope, off_road)


def _like_plans(windows: Windows) -> Tensor:
    """The windows' starts, resampled towards what a planner is asked for: a long way from rest to rest."""
    first, last = windows.starts, windows.starts + windows.offsets[-1]
    speeds = windows.rows[:, 4:].norm(dim=1).double()
    resting, covered = speeds < AT_REST * speeds.max(), speeds.cumsum(0)
    chances = (covered[last] - covered[first] + 1e-9) ** 3
    chances *= torch.where(resting[first], FROM_REST, 1) * torch.where(resting[last], TO_REST, 1)
    shares = chances.cumsum(0) / chances.sum()
    return first[torch.searchsorted(shares, (torch.arange(len(first)).double() + 0.5) / len(first))]


class OffRoad:
    """The cost of estimates that lie where no demonstration goes, as the mean of two ways round a wall does.

    Args:
        places: (step, 2): the demonstrations' positions, in metres.
        cells: the size of their map along each axis.
    """

    def __init__(self, places: np.ndarray, cells: list[int]) -> None:
        visits = np.histogramdd(places, cells)[0]
        traffic = gaussian_filter(visits, 1.0)
        seldom = traffic < SELDOM * np.median(traffic[visits > 0])
        distances = distance_transform_edt(seldom, np.ptp(places, axis=0) / cells)
        self.distances = torch.tensor(distances.T[None, None], dtype=torch.float32)

    def __call__(self, estimate: Tensor, clean: Tensor) -> Tensor:
        beyond = (self._distance(estimate) - self._distance(clean)).relu()
        return OFF_ROAD * (beyond * (beyond + KERB)).mean()

    def _distance(self, rows: Tensor) -> Tensor:
        self.distances = self.distances.to(rows.device)
        places = rows[..., 2:4].reshape(1, 1, -1, 2)
        found = torch.nn.functional.grid_sample(self.distances, places, padding_mode="border", align_corners=False)
        return found.view(rows.shape[:-1])
