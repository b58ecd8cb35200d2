"""Networks that estimate the return of a noisy plan (batch, horizon, channel), as (batch,)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from handrail.models.embedding import Embedding
from handrail.models.unet import Stage


class ValueConvolution(nn.Module):
    """The shape of Diffuser's value network: stages that each halve the rows, of which the last two have one block."""

    def __init__(self, channels: int, horizon: int, widths: Sequence[int], embed: int = 32) -> None:
        super().__init__()
        self.embedding = Embedding(embed, 0, "mish")
        self.stages = nn.ModuleList(
            Stage(a, b, 2 if i < len(widths) - 2 else 1, embed, "mish", nn.Conv1d(b, b, 3, 2, 1))
            for i, (a, b) in enumerate(pairwise([channels, *widths]))
        )
        features = widths[-1] * -(-horizon // 2 ** len(widths))
        self.head = nn.Sequential(nn.Linear(features + embed, features // 2), nn.Mish(), nn.Linear(features // 2, 1))

    def forward(self, sample: Tensor, time: Tensor, condition: Tensor | None = None) -> Tensor:
        embedding = self.embedding(time, None)
        x, activated = sample.mT, nn.functional.mish(embedding)
        for stage in self.stages:
            x, _ = stage(x, activated)
        return self.head(torch.cat([x.flatten(1), embedding], -1))[:, 0]


class ValueMlp(nn.Module):
    """A perceptron over every `stride`-th row, with a learned shift for each of the `steps` noise levels."""

    def __init__(self, channels: int, horizon: int, width: int, steps: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.enter = nn.Linear(channels * -(-horizon // stride), width)
        self.shifts = nn.Parameter(torch.zeros(steps, width))
        self.head = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, sample: Tensor, time: Tensor, condition: Tensor | None = None) -> Tensor:
        return self.head(self.enter(sample[:, :: self.stride].flatten(1)) + self.shifts[time])[:, 0]
