"""A robot's numbers as tensors that refuse to be changed, since a change would have no effect on a verdict."""

from typing import Any

import torch

from handrail.arrays import Array
from handrail.errors import InputError


class ReadOnlyTensor(torch.Tensor):
    """Whatever is computed from it is an ordinary tensor."""

    __torch_function__ = torch.nn.Parameter.__torch_function__  # type: ignore[assignment]

    def __setitem__(self, *_: Any) -> None:
        raise InputError("a robot's limits and radii cannot change: give the scene a Limit, or its shapes a margin")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __setitem__  # type: ignore[assignment]

    def __deepcopy__(self, memo: dict[int, Any]) -> "ReadOnlyTensor":
        return self


def read_only(values: Array) -> torch.Tensor:
    """A copy of `values`."""
    with torch.inference_mode(False):
        return torch.tensor(values.tolist(), dtype=torch.float64).as_subclass(ReadOnlyTensor)
