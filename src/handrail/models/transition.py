"""A network for one step of a robot."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu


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
        return self.unroll(rows[..., -len(self.change) :], rows[..., None, : -len(self.change)])[..., 0, :]

    def unroll(self, state: Tensor, actions: Tensor) -> Tensor:
        """The states (..., step, states) after each of `actions` (..., step, action)."""
        *hidden, last = [(layer.weight, layer.bias) for layer in self.layers if isinstance(layer, nn.Linear)]
        states, change = [], self.change
        for action in actions.unbind(-2):
            x = torch.cat([action, state], -1)
            for weights in hidden:  # calling the modules would cost as much again as their arithmetic
                x = silu(linear(x, *weights))
            states.append(state := state.addcmul(linear(x, *last), change))
        return torch.stack(states, -2)
