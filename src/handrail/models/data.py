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

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The steps of each episode."""
        return np.diff(self.ends, prepend=0)

    def episodes(self, chosen: NDArray[np.bool_]) -> "Demonstrations":
        """Only the episodes for which `chosen` (episode,) is true."""
        return self.shortened(self.lengths * chosen)

    def shortened(self, lengths: NDArray[np.int64]) -> "Demonstrations":
        """The first `lengths` (episode,) steps of each episode. One that keeps none is left out."""
        lengths = lengths.clip(0, self.lengths)
        kept = np.arange(len(self.rows)) < np.repeat(self.ends - self.lengths + lengths, self.lengths)
        rewards = None if self.rewards is None else self.rewards[kept]
        failed = None if self.failed is None else (self.failed & (lengths == self.lengths))[lengths > 0]
        return Demonstrations(self.rows[kept], np.cumsum(lengths[lengths > 0]), self.actions, rewards, failed)

    def deviations(self) -> tuple[list[float], list[float]]:
        """Each channel's mean less and plus its standard deviation: the limits of a Gaussian normaliser."""
        mean, deviation = self.rows.mean(0, dtype=float), self.rows.std(0, dtype=float)
        return (mean - deviation).tolist(), (mean + deviation).tolist()


class Windows:
    """Every run of `horizon` rows, `stride` steps apart, that lies inside one episode.

    With `resting`, a window may start at any step but an episode's last, and stays at that one once it is there.
    """

    def __init__(self, data: Demonstrations, horizon: int, stride: int = 1, resting: bool = False) -> None:
        self.rows = torch.from_numpy(data.rows)
        self.offsets = torch.arange(horizon) * stride
        span, lengths = 1 if resting else (horizon - 1) * stride, data.lengths
        self.lasts = torch.from_numpy(np.repeat(data.ends - 1, lengths))
        self.starts = (torch.arange(len(data.rows)) + span <= self.lasts).nonzero()[:, 0]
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
        return self.rows[(starts[:, None] + self.offsets).minimum(self.lasts[starts, None])]
