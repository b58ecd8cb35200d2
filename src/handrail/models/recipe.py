"""The network and the loss that `handrail train` uses for demonstrations of no known task."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from handrail.errors import InputError
from handrail.models.data import Demonstrations, Windows
from handrail.models.model import Config, Model
from handrail.models.training import Loss, denoising_loss

SKIP = "_"
"""The name of a column that is left out."""
STEPS, BATCH = 4000, 64
DT = 0.1
"""The seconds between the data's steps, unless they are given."""
LONGEST, COVERED = 512, 0.9
"""By default a plan spans as many steps as this share of the episodes need, and at most `LONGEST`."""
MAX_ROWS = 128
"""A plan that spans more steps keeps every second one, or every third, and so on."""
WIDTHS, PATCH = (32, 64, 128), 2
ROW_MULTIPLE = PATCH * 2 ** (len(WIDTHS) - 1)
DIFFUSION_STEPS = 64
SLOPE = 10.0
"""The weight of the error in a step from row to row, beside that in a row. It keeps samples smooth."""


def named_columns(data: Demonstrations, names: Sequence[str]) -> tuple[Demonstrations, list[str]]:
    """The columns that `names` stand for, and their names: all columns, or else those of the observation."""
    width, kept = data.rows.shape[1], [index for index, name in enumerate(names) if name != SKIP]
    if len(names) not in (width, width - data.actions):
        raise InputError(
            f"it has {data.actions} columns of action and {width - data.actions} of observation, and {len(names)} are "
            f"named: name the observation's, or all {width}, with {SKIP} for each one to leave out"
        )
    columns = np.array(kept, int) + width - len(names)
    if not (columns >= data.actions).any():
        raise InputError("name at least one column of the observation: a plan starts from those")
    rows = np.ascontiguousarray(data.rows[:, columns])
    return Demonstrations(rows, data.ends, int((columns < data.actions).sum())), [names[index] for index in kept]


def prepare(
    data: Demonstrations, channels: list[str], span: int | None, dt: float, goal: bool, objective: str, batch: int
) -> tuple[Model, Loss]:
    """An untrained planner of `data`, and its loss.

    Args:
        span: how many of the data's steps a plan covers. An episode that ends sooner rests at its last row.
        dt: the seconds between those steps.
        goal: whether a plan's last observation is given, as its first is.
    """
    if data.lengths.max() < 2:
        raise InputError("no episode has more than one step")
    span = span or min(math.ceil(np.quantile(data.lengths, COVERED)), LONGEST)
    stride = math.ceil(span / MAX_ROWS)
    horizon = ROW_MULTIPLE * math.ceil(span / stride / ROW_MULTIPLE)
    rows, observed = [0, horizon - 1][: 1 + goal], channels[data.actions :]
    network = {"type": "unet", "widths": WIDTHS, "patch": PATCH, "condition": len(rows) * len(observed)}
    low, high = data.rows.min(0).tolist(), data.rows.max(0).tolist()
    config = Config(network, channels, low, high, horizon, dt * stride, objective, DIFFUSION_STEPS, rows, observed)
    windows, weights = Windows(data, horizon, stride, resting=True), torch.ones(len(channels))
    return Model(config), denoising_loss(windows, batch, weights, SLOPE * (torch.arange(len(channels)) >= data.actions))
