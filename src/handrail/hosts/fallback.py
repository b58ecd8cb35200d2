"""What takes the place of an unsafe chunk: braking along its path or, at the least, holding still."""

import torch
from torch import Tensor

SHARES = (0.7, 0.3)
"""Where to try to stop, as shares of the way to the violation."""


def braked(actions: Tensor, start: Tensor, kind: str, stop: float, window: slice, frozen: int = 0) -> Tensor:
    """Physical `actions` (row, column), slowed evenly along their own path, to rest at the end of the window.

    Args:
        start: where the robot is, in the first columns.
        kind: absolute, relative or delta.
        stop: how many rows of the path to cover; 0 holds. No step is longer than the path's own there.
        frozen: rows at the window's start that stay as they are; braking starts after them.
    """
    first, end, _ = window.indices(len(actions))
    first = min(first + frozen, end)
    actions = actions.nan_to_num(0.0, 0.0, 0.0)
    ahead = actions[first:]
    if not len(ahead):
        return actions
    if kind == "delta":
        ahead, origin = ahead.cumsum(0), torch.zeros_like(ahead[0])
    elif frozen:
        origin = actions[first - 1]
    elif kind == "relative":
        origin = torch.zeros_like(ahead[0])
    else:
        origin = torch.cat([start[: ahead.shape[1]].to(ahead), ahead[0, len(start) :]])
    path, rows = torch.cat([origin[None], ahead]), max(end - first, 1)
    left = (1 - torch.arange(len(path), dtype=path.dtype, device=path.device) / rows).clamp(min=0)
    along = min(max(stop - frozen, 0.0), rows / 2) * (1 - left**2)
    slowed = torch.lerp(path[along.long()], path[along.long() + 1], along.frac()[:, None])
    return torch.cat([actions[:first], slowed.diff(dim=0) if kind == "delta" else slowed[1:]])
