"""Demonstrations in memory, and the windows that training cuts from them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from handrail.errors import InputError


@dataclass
class Demonstrations:
    """Episodes laid end to end."""

    rows: NDArray[np.float32]
    """(steps, channel), each row an action and then the observation that it was taken in."""
    ends: NDArray[np.int64]
    """The index after each episode's last row."""
    actions: int = 0
    """How many of the first channels are the action."""
    rewards: NDArray[np.float32] | None = None
    """(steps,)"""
    failed: NDArray[np.bool_] | None = None
    """(episode,): whether it ended in a terminal state, such as a fall, and was not merely cut off."""

    def __post_init__(self) -> None:
        if not np.isfinite(self.rows).all():
            raise InputError(f"row {int(np.argmin(np.isfinite(self.rows).all(1)))} of the data holds NaN or infinity")
        if not len(self.ends) or self.ends[-1] != len(self.rows) or (np.diff(self.ends, prepend=0) < 0).any():
            raise InputError(f"the episode ends must rise to the number of rows, {len(self.rows)}")


class Windows:
    """Every run of `horizon` rows, `stride` steps apart, that lies inside one episode."""

    def __init__(self, data: Demonstrations, horizon: int, stride: int = 1) -> None:
        self.rows = torch.from_numpy(data.rows)
        self.offsets = torch.arange(horizon) * stride
        span = (horizon - 1) * stride
        lengths = np.diff(data.ends, prepend=0)
        self.starts = torch.from_numpy(np.flatnonzero(np.arange(len(data.rows)) + span < np.repeat(data.ends, lengths)))
        if not len(self.starts):
            raise InputError(f"a window needs {span + 1} steps, and the longest episode has {lengths.max(initial=0)}")

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """`count` random windows, (count, horizon, channel), in physical units."""
        return self.at(self.choose(count, generator))

    def choose(self, count: int, generator: torch.Generator) -> Tensor:
        """The first rows of `count` random windows."""
        return self.starts[torch.randint(len(self.starts), (count,), generator=generator)]

    def at(self, starts: Tensor) -> Tensor:
        """The windows that begin at these rows."""
        return self.rows[starts[:, None] + self.offsets]
