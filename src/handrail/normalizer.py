"""The affine map between a model's samples and physical units."""

from typing import Any

import torch
from torch import Tensor

from handrail.errors import InputError


class Normalizer:
    """`physical = sample * scale + offset`. Each is a number, a value a channel, or (time, channel)."""

    def __init__(self, scale: Any = 1.0, offset: Any = 0.0) -> None:
        self.scale = torch.as_tensor(scale, dtype=torch.float64)
        self.offset = torch.as_tensor(offset, dtype=torch.float64)
        if not (self.scale.isfinite().all() and self.offset.isfinite().all()):
            raise InputError("the normaliser's statistics hold NaN or infinity")
        self._cast: dict[tuple[torch.dtype, torch.device], tuple[Tensor, Tensor, Tensor]] = {}

    @classmethod
    def from_limits(cls, low: Any, high: Any) -> "Normalizer":
        """The normaliser that maps [low, high] to [-1, 1]."""
        low, high = torch.as_tensor(low, dtype=torch.float64), torch.as_tensor(high, dtype=torch.float64)
        return cls((high - low) / 2, (high + low) / 2)

    def like(self, tensor: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Scale, offset and 1 / scale (0 for a constant channel), in the dtype and on the device of `tensor`."""
        key = (tensor.dtype, tensor.device)
        if key not in self._cast:
            with torch.inference_mode(False):
                inverse = torch.where(self.scale == 0, 0.0, 1 / self.scale)
                scale, offset, inverse = (x.to(tensor, copy=True) for x in (self.scale, self.offset, inverse))
            self._cast[key] = scale, offset, inverse
        return self._cast[key]

    def physical(self, sample: Tensor) -> Tensor:
        """A sample in physical units."""
        scale, offset, _ = self.like(sample)
        return torch.addcmul(offset, sample, scale)

    def normalized(self, physical: Tensor) -> Tensor:
        """Physical values in the model's units."""
        _, offset, inverse = self.like(physical)
        return (physical - offset) * inverse
