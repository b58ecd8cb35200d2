"""What a sample means."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from handrail import validate
from handrail.dynamics import Dynamics
from handrail.errors import InputError, unknown
from handrail.normalizer import Normalizer

ACTIONS = ("absolute", "relative", "delta")


@dataclass
class Space:
    """Turns samples (batch, time, column), in a model's units, into states (batch, time, channel), in physical ones."""

    channels: Sequence[str]
    """The names of the first columns. Any further columns are padding."""
    normalizer: Normalizer = field(default_factory=Normalizer)
    actions: str = "absolute"
    """`relative` rows are offsets from `current`; `delta` rows are steps, summed from the window's start."""
    current: Tensor | None = None
    """Where the robot is, (channel,) or (batch, channel). The motion from here to the first row counts too."""
    pinned: Tensor | None = None
    """(time, channel), true for entries that no method may move."""
    window: slice = field(default_factory=lambda: slice(None))
    """The rows that will be executed. Those before it are past; those after it are a look-ahead."""
    dt: float | None = None
    start_time: float = 0.0
    """The time of `current` or, without it, of the window's first row."""
    dynamics: Dynamics | None = None

    def __post_init__(self) -> None:
        self.channels = validate.names("channels", self.channels)
        if self.actions not in ACTIONS:
            raise unknown("kind of actions", self.actions, ACTIONS)
        if self.actions != "absolute" and self.current is None:
            raise InputError(f"{self.actions} actions need the robot's current position")
        if self.current is not None and self.current.shape[-1:] != (len(self.channels),):
            raise InputError(
                f"the current position has shape {tuple(self.current.shape)}, for {len(self.channels)} channels"
            )
        if self.dt is not None:
            validate.number("dt", self.dt, 0, strict=True)

    @property
    def first(self) -> int:
        """The first row that is not past."""
        return self.window.start or 0

    def named(self, sample: Tensor) -> Tensor:
        """The named columns of `sample`."""
        if sample.ndim != 3 or sample.shape[-1] < len(self.channels) or sample.shape[1] <= self.first:
            raise InputError(
                f"a sample must be (batch, time, {len(self.channels)} channels), not {tuple(sample.shape)}"
            )
        return sample if sample.shape[-1] == len(self.channels) else sample[..., : len(self.channels)]

    def states(self, sample: Tensor) -> Tensor:
        """Absolute physical values of every row, in single precision or better."""
        named = self.named(sample)
        return self.absolute(self.normalizer.physical(named if named.itemsize >= 4 else named.float()))

    def absolute(self, actions: Tensor) -> Tensor:
        """The states that physical `actions` lead to."""
        if self.actions == "absolute" or self.current is None:
            return actions
        if self.actions == "delta":
            actions = torch.nn.functional.pad(actions[:, self.first :].cumsum(1), (0, 0, self.first, 0))
        return actions + self.current.to(actions)[..., None, :]

    def shifted(self, sample: Tensor, shift: Tensor) -> Tensor:
        """`sample` with its states moved by `shift` (batch, time, channel). Entries that need not change do not."""
        if self.actions == "delta":
            shift = shift.diff(dim=1, prepend=torch.zeros_like(shift[:, :1]))
        return self.added(sample, shift * self.normalizer.like(shift)[2])

    def added(self, sample: Tensor, change: Tensor) -> Tensor:
        """`sample` plus a change of its named columns, in the model's units."""
        if padding := sample.shape[-1] - change.shape[-1]:
            change = torch.nn.functional.pad(change, (0, padding))
        return (sample + change).to(sample.dtype)

    def pull_back(self, gradient: Tensor) -> Tensor:
        """A gradient with respect to the states, as one with respect to the sample's named columns."""
        if self.actions == "delta":
            gradient = torch.nn.functional.pad(
                gradient[:, self.first :].flip(1).cumsum(1).flip(1), (0, 0, self.first, 0)
            )
        return gradient * self.normalizer.like(gradient)[0]

    def movable(self, like: Tensor) -> Tensor:
        """(time, channel): 1 where a method may move the states `like`, and 0 at pinned entries and past rows."""
        free = like.new_ones(like.shape[1], len(self.channels))
        free[: self.first] = 0
        return free if self.pinned is None else free.masked_fill(self.pinned.to(like.device), 0.0)

    def times(self, rows: int, device: torch.device | None = None) -> Tensor | None:
        """The time of each of a sample's rows, in float64."""
        if self.dt is None:
            return None
        steps = torch.arange(rows, dtype=torch.float64, device=device) - self.first + (self.current is not None)
        return self.start_time + steps * self.dt

    def motion(self, states: Tensor, ahead: bool = False) -> tuple[Tensor, Tensor | None]:
        """The current position and then the executed rows, or all rows `ahead`; and their times."""
        rows = states[:, self.first :] if ahead else states[:, self.window]
        if self.current is not None:
            rows = torch.cat([self.current.to(rows).expand(len(rows), -1)[:, None], rows], 1)
        if self.dt is None:
            return rows, None
        return rows, self.start_time + torch.arange(rows.shape[1], dtype=torch.float64, device=rows.device) * self.dt

    def executed(self, actions: Tensor, ahead: bool = False) -> tuple[Tensor, Tensor | None]:
        """The motion that physical `actions` cause over the window, or over all rows `ahead`; and its times."""
        return self.motion(self.absolute(actions), ahead)
