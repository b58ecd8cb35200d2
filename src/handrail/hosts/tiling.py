"""Further samples from a sampler that was written for one batch."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from handrail.backends import full_precision

Redraw = Callable[[int], Tensor]
"""Draws so many more samples for each member of the batch, with new noise: one whole batch after another."""
IN_TURN = 4
"""The most batches that are drawn one after another, from a sampler that cannot take them at once."""


def tiled(value: Any, batch: int, copies: int) -> Any:
    """`value` with each tensor in it whose first axis is the `batch` repeated so many times."""
    if isinstance(value, Tensor):
        return value.repeat(copies, *[1] * (value.ndim - 1)) if value.ndim and len(value) == batch else value
    if isinstance(value, Mapping):
        return {key: tiled(own, batch, copies) for key, own in value.items()}
    if type(value) in (list, tuple):
        return type(value)(tiled(own, batch, copies) for own in value)
    return value


def at_once_or_in_turn(draw: Redraw, copies: int, at_once: bool) -> Tensor:
    """`draw(copies)` if it may be tried `at_once` and works, or else a few calls of `draw(1)`.

    A user's network may hold conditioning of its own that fits only the batch that it was given.
    """
    if at_once:
        try:
            return draw(copies)
        except (RuntimeError, ValueError, IndexError, AssertionError):
            pass
    batches = [draw(1) for _ in range(min(copies, IN_TURN))]
    with full_precision():
        return torch.cat(batches)
