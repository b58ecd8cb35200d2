"""How a network is told the noise level and what is known."""

import math

import torch
from torch import Tensor, nn

ACTIVATIONS = {"mish": nn.Mish, "silu": nn.SiLU}


class Embedding(nn.Module):
    """Sinusoids of the step (batch,), with an optional condition (batch, condition), to a vector (batch, width)."""

    frequencies: Tensor

    def __init__(self, width: int, condition: int, activation: str) -> None:
        super().__init__()
        half = width // 2
        frequencies = torch.exp(torch.arange(half, dtype=torch.float32) * -math.log(1e4) / (half - 1))
        self.register_buffer("frequencies", frequencies.view(torch.int32), False)  # as bits, which `half()` spares
        self.layers = nn.Sequential(
            nn.Linear(2 * half + condition, 4 * width), ACTIVATIONS[activation](), nn.Linear(4 * width, width)
        )

    def forward(self, time: Tensor, condition: Tensor | None) -> Tensor:
        angles = time[:, None] * self.frequencies.view(torch.float32)
        known = [] if condition is None else [condition]
        return self.layers(torch.cat([angles.sin(), angles.cos(), *known], -1).to(next(self.parameters()).dtype))
