"""How a host's samples are laid out, and the slips that would have them misread."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from handrail.arrays import to_numpy
from handrail.errors import InputError
from handrail.hosts.units import Units

SMOOTHER = 0.2
"""A finished sample runs along its last axis if its second differences there are under this share of the other's."""
LEAST_ROWS = 8
"""The shortest axis that is suspected of being time."""


@dataclass(frozen=True)
class SampleLayout:
    """Its methods take samples that are (batch, time, column), as `upright` gives them."""

    units: Units
    window: slice = field(default_factory=lambda: slice(None))
    """The rows that are executed."""
    pinned: Tensor | None = None
    """True for entries that the caller holds fixed. It is shaped like one of the caller's samples."""
    channels_first: bool | None = False
    """Whether the caller's samples are (batch, channel, time). With None they are not, and must not look so."""

    def upright(self, values: Tensor) -> Tensor:
        """The caller's tensor with time before the columns, or the other way round."""
        return values.mT if self.channels_first and values.ndim > 1 else values

    def fit(self, sample: Tensor, channels: int) -> None:
        """Refuse samples that do not go with the channels, the window, the normaliser or the mask."""
        shape = tuple(sample.shape)
        if len(shape) == 3 and self._may_be_transposed(sample, channels):
            rows, columns, known = *shape[1:], self.units.known_width
            if rows == known != columns if known else columns >= 2 * rows:
                raise _transposed(sample)
        if len(shape) != 3 or shape[2] < channels or not shape[1]:
            raise InputError(f"a sample must be (batch, time, {channels} channels), not {shape}")
        if not len(range(shape[1])[self.window]):
            raise InputError(f"the window {self.window} holds none of a sample's {shape[1]} rows")
        self.units.fit(sample, channels)
        if self.pinned is not None and self.upright(self.pinned).shape not in (shape[1:], (shape[1], 1)):
            raise InputError(f"pinned has shape {tuple(self.pinned.shape)}, for samples of shape {shape}")

    def confirm(self, sample: Tensor, channels: int) -> None:
        """Refuse a finished sample that is a smooth motion only along its last axis."""
        if self._may_be_transposed(sample, channels) and sample.shape[2] >= LEAST_ROWS and sample.shape[1] > 2:
            values = to_numpy(sample[:8, :, : self.units.width(sample)])
            down, across = (np.abs(np.diff(values, 2, axis)).sum() for axis in (1, 2))
            if values.shape[2] >= LEAST_ROWS and across < SMOOTHER * down and np.ptp(values, axis=2).any():
                raise _transposed(sample)

    def _may_be_transposed(self, sample: Tensor, channels: int) -> bool:
        return self.channels_first is None and min(sample.shape[1:]) >= channels < sample.shape[2] + (
            sample.shape[1] == sample.shape[2]
        )


def _transposed(sample: Tensor) -> InputError:
    return InputError(
        f"samples of shape {tuple(sample.shape)} seem to be (batch, channel, time): "
        "give channels_first=True or, if they are not, channels_first=False"
    )
