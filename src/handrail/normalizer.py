"""The affine map between a model's samples and physical units."""

from typing import Any

import numpy as np
import torch

from handrail.arrays import Constants, Values, real, to_numpy
from handrail.errors import InputError


class Normalizer:
    """`physical = sample * scale + offset`. Each is a number, a value a channel, or (time, channel)."""

    def __init__(self, scale: Any = 1.0, offset: Any = 0.0) -> None:
        self.scale = torch.as_tensor(scale, dtype=torch.float64)
        self.offset = torch.as_tensor(offset, dtype=torch.float64)
        scale, offset = to_numpy(self.scale), to_numpy(self.offset)
        if not (np.isfinite(scale).all() and np.isfinite(offset).all()):
            raise InputError("the normaliser's statistics hold NaN or infinity")
        self._constants = Constants(scale, offset, np.divide(1, scale, np.zeros_like(scale), where=scale != 0))

    @classmethod
    def from_limits(cls, low: Any, high: Any) -> "Normalizer":
        """The normaliser that maps [low, high] to [-1, 1]."""
        low, high = torch.as_tensor(low, dtype=torch.float64), torch.as_tensor(high, dtype=torch.float64)
        return cls((high - low) / 2, (high + low) / 2)

    def like(self, values: Values) -> list[Values]:
        """Scale, offset and 1 / scale (0 for a constant channel), to compute with `values`."""
        return self._constants.like(real(values))

    def physical(self, sample: Values) -> Values:
        """A sample in physical units."""
        scale, offset, _ = self.like(sample)
        return sample * scale + offset

    def normalized(self, physical: Values) -> Values:
        """Physical values in the model's units."""
        _, offset, inverse = self.like(physical)
        return (physical - offset) * inverse
