"""The arm's Diffusion Policy: a perceptron that denoises 16 set points, as offsets from the present one."""

import torch
from torch import Tensor

from handrail.errors import InputError
from handrail.models.data import Demonstrations, Windows
from handrail.models.model import Config, Model
from handrail.models.training import Loss
from handrail.tasks.arm.geometry import CHANNELS, DT

HORIZON, OBSERVED = 16, 19
NETWORK = {"type": "mlp", "horizon": HORIZON, "width": 256, "blocks": 3, "embed": 96, "condition": OBSERVED}
EXTENT = [1.5] * 7 + [0.03]
"""The largest offset of each joint."""


def prepare(data: Demonstrations, objective: str, batch: int) -> tuple[Model, Loss]:
    """An untrained policy and its loss, which grows like the error itself so that millimetres still count."""
    if data.rows.shape[1] != (needed := 2 * len(CHANNELS) + OBSERVED):
        raise InputError(f"the data has {data.rows.shape[1]} columns, and the arm's demonstrations have {needed}")
    config = Config(NETWORK, list(CHANNELS), [-x for x in EXTENT], EXTENT, HORIZON, DT, objective, 100, task="arm")
    windows, width = Windows(data, HORIZON), len(CHANNELS)
    weights = torch.tensor([1.0] * 7 + [0.1])

    def loss(model: Model, generator: torch.Generator) -> Tensor:
        rows = windows.draw(batch, generator).to(model.pinned.device)
        clean = model.normalizer.normalized(rows[..., :width] - rows[:, :1, width : 2 * width])
        time = torch.randint(config.steps, (batch,), generator=generator).to(rows.device)
        levels = rows.new_tensor([[level.signal, level.noise] for level in model.levels])
        signal, noise = levels[time].T[..., None, None]
        noisy = signal * clean + noise * torch.randn(clean.shape, generator=generator).to(rows.device)
        error = (model.network(noisy, time, rows[:, 0, 2 * width :]) - clean) * weights.to(rows.device)
        return (error.square().mean((1, 2)) + 1e-5).sqrt().mean()

    return Model(config), loss
