"""A network for one step of a robot."""

import torch
from torch import Tensor, nn


class TransitionMlp(nn.Module):
    """Maps rows `[action, state]` (..., channel) to the next states (..., states), all in the model's units.

    It predicts the change, in units of `change`, which training sets to the data's typical one.
    """

    change: Tensor

    def __init__(self, channels: int, states: int, width: int, layers: int) -> None:
        super().__init__()
        hidden = [part for i in range(layers) for part in (nn.Linear(width if i else channels, width), nn.SiLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(width, states))
        self.register_buffer("change", torch.ones(states))

    def forward(self, rows: Tensor, time: Tensor | None = None, condition: Tensor | None = None) -> Tensor:
        return rows[..., -len(self.change) :].addcmul(self.layers(rows), self.change)
