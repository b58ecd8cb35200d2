"""From a model's samples to the actions that its caller receives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from handrail.errors import InputError
from handrail.normalizer import Normalizer


@dataclass(frozen=True)
class Units:
    """Methods steer by the affine `normalizer`. Verdicts use the policy's own `unnormalize`, where it has one."""

    normalizer: Normalizer
    unnormalize: Callable[[Tensor], Tensor] | None = None

    @classmethod
    def of(cls, normalizer: Any, width: int) -> "Units":
        """From None, a `Normalizer`, or an object whose `unnormalize` takes tensors that are `width` wide."""
        if normalizer is None or isinstance(normalizer, Normalizer):
            return cls(normalizer or Normalizer())
        if not callable(getattr(normalizer, "unnormalize", None)):
            raise InputError(f"normalizer must be a handrail.Normalizer or have unnormalize, not {normalizer!r:.60}")
        if "scale" in getattr(normalizer, "params_dict", ()):  # diffusion_policy's knows its width
            width = len(normalizer.params_dict["scale"])
        try:
            with torch.no_grad():
                low, high = (normalizer.unnormalize(torch.full((1, 1, width), end))[0].cpu() for end in (-1.0, 1.0))
        except (KeyError, AttributeError, RuntimeError, AssertionError) as error:
            raise InputError(f"the normaliser has no statistics for {width} action columns: {error}") from error
        return cls(measured(Normalizer.from_limits(low.squeeze(0), high.squeeze(0))), normalizer.unnormalize)

    @cached_property
    def known_width(self) -> int:
        """How many action columns the statistics are for, or 0 if they are the same for all."""
        return max(self.normalizer.scale.shape[-1:] + self.normalizer.offset.shape[-1:], default=0)

    @cached_property
    def separable(self) -> bool:
        """Whether `physical` takes any part of a batch."""
        return self.unnormalize is None and max(self.normalizer.scale.ndim, self.normalizer.offset.ndim) < 3

    def width(self, sample: Tensor) -> int:
        """How many of the sample's columns are actions. The others are padding."""
        return self.known_width or sample.shape[-1]

    def columns(self, count: int, rows: slice = slice(None)) -> Normalizer:
        """The normaliser of the first `count` columns, for some `rows` of the batch."""
        parts = self.normalizer.scale, self.normalizer.offset
        if all(part.ndim == 0 or (part.ndim < 3 and part.shape[-1] == count) for part in parts):
            return self.normalizer
        return Normalizer(*((x[rows] if x.ndim == 3 else x)[..., :count] if x.ndim else x for x in parts))

    def physical(self, sample: Tensor) -> Tensor:
        """The actions that `sample` stands for."""
        actions = sample[..., : self.width(sample)]
        if self.unnormalize is not None:
            return self.unnormalize(actions)
        return self.normalizer.physical(actions if actions.itemsize >= 4 else actions.float())

    def fit(self, sample: Tensor, channels: int) -> None:
        """Refuse statistics that do not belong to `sample`."""
        width = self.width(sample)
        rows = {part.shape[-2] for part in (self.normalizer.scale, self.normalizer.offset) if part.ndim > 1}
        if not channels <= width <= sample.shape[-1] or rows - {1, sample.shape[1]}:
            raise InputError(
                f"the normaliser has shape {tuple(self.normalizer.scale.shape)}, "
                f"for {channels} channels and samples of shape {tuple(sample.shape)}"
            )


def measured(normalizer: Normalizer) -> Normalizer:
    """`normalizer`, unless its statistics cannot have come from data."""
    if not normalizer.scale.any():
        raise InputError("the normaliser's statistics are placeholders: every action has a range of 0")
    return normalizer
