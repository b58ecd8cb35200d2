"""The operations that numpy and torch spell differently, so that the methods are written once for both.

Nothing here imports torch: whoever has a tensor has done that.
"""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = Any
"""A numpy array or a tensor. Results are of the same kind, with the same dtype and on the same device."""
NUMPY: Any = (np.ndarray, np.generic)
FEW = 400
"""Below this many numbers, the quickest call to numpy beats the quickest loop."""


def is_tensor(value: Any) -> bool:
    """Whether it is a torch tensor."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def library(values: Values) -> Any:
    """numpy or torch, for the functions that both name alike."""
    return np if isinstance(values, NUMPY) else sys.modules["torch"]


def kind(values: Values) -> tuple[Any, Any]:
    """Equal for arrays that can be computed with together."""
    return values.device, values.dtype


def to_numpy(values: Any, dtype: Any = np.float64) -> Array:
    """Numbers of any kind as a numpy array. It may share their memory."""
    if type(values) is not np.ndarray and is_tensor(values):
        values = (values.float() if values.itemsize < 4 and values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values, dtype)


def real(values: Values) -> Values:
    """Whole numbers as float64, and others as they are."""
    if isinstance(values, NUMPY):
        return values if values.dtype.kind == "f" else values.astype(np.float64)
    return values if values.is_floating_point() else values.double()


def cast(values: Any, like: Values, dtype: Any = None) -> Values:
    """`values` in the library and on the device of `like`, and in its dtype unless another is given."""
    dtype = like.dtype if dtype is None else dtype
    if isinstance(like, NUMPY):
        return to_numpy(values, dtype)
    return library(like).as_tensor(values, dtype=dtype, device=like.device)


def kept(values: Values, like: Values) -> Values:
    """The same for a constant, which may outlive inference mode.

    Whole numbers and flags stay what they are.
    """
    if isinstance(like, NUMPY):
        array = to_numpy(values, None)
        return array.astype(like.dtype, copy=False) if array.dtype.kind == "f" else array
    torch = library(like)
    with torch.inference_mode(False):
        tensor = torch.as_tensor(values)
        return tensor.to(like.device, like.dtype if tensor.is_floating_point() else tensor.dtype, copy=True)


def like_input(inputs: Values, values: Array, gradients: Array) -> tuple[Values, Values]:
    """Values and their `gradients` by the last axis of `inputs`, as arrays or tensors like those.

    Where the inputs are being differentiated, so are the values, to first order.
    """
    inputs = real(inputs)
    values, gradients = cast(values, inputs), cast(gradients, inputs)
    if getattr(inputs, "requires_grad", False):
        change = inputs - inputs.detach()
        values = values + (
            gradients * change.reshape(*change.shape[:-1], *[1] * (gradients.ndim - change.ndim), -1)
        ).sum(-1)
    return values, gradients


class Constants:
    """Arrays that are cast once for each kind of values."""

    def __init__(self, *arrays: Values) -> None:
        self._arrays = arrays
        self._cast: dict[tuple[Any, Any], list[Values]] = {}

    def like(self, values: Values) -> list[Values]:
        """The arrays, to compute with `values`."""
        if (key := kind(values)) not in self._cast:
            self._cast[key] = [kept(array, values) for array in self._arrays]
        return self._cast[key]


def axis_major(values: Values) -> Values:
    """The same values, with the last axis slowest in memory.

    numpy's loops then run along the many points and not the two or three coordinates, several times faster.
    """
    return np.asfortranarray(values) if isinstance(values, NUMPY) else values


def zeros(shape: Sequence[int], like: Values) -> Values:
    """Zeros, laid out as `axis_major` does."""
    return np.zeros(shape, like.dtype, "F") if isinstance(like, NUMPY) else like.new_zeros(shape)


def joined(parts: list[Values], axis: int) -> Values:
    """The parts end to end, with no copy if there is only one."""
    return parts[0] if len(parts) == 1 else library(parts[0]).concatenate(parts, axis)


def padded(values: Values, axis: int, before: int, after: int = 0, fill: float = 0.0) -> Values:
    """`values` with more entries along `axis`, which counts from the end."""
    if not (before or after):
        return values
    shape = list(values.shape)
    shape[axis] += before + after
    result = zeros(shape, values) + fill if fill else zeros(shape, values)
    result[(..., slice(before, shape[axis] - after), *[slice(None)] * (-1 - axis))] = values
    return result


def dot(first: Values, second: Values) -> Values:
    """Along the last axis."""
    if not isinstance(first, NUMPY):
        return (first * second).sum(-1)
    return np.vecdot(first, second) if first.size + second.size < FEW else np.einsum("...i,...i", first, second)


def norm(values: Values) -> Values:
    """The length along the last axis."""
    return (
        np.sqrt(dot(values, values))
        if isinstance(values, NUMPY)
        else library(values).linalg.vector_norm(values, dim=-1)
    )


def unit(values: Values) -> Values:
    """The direction along the last axis, and 0 where there is none."""
    return values / at_least(norm(values), 1e-30)[..., None]


def largest(values: Values, axis: int | tuple[int, ...] = -1) -> Values:
    """NaN wins."""
    return np.maximum.reduce(values, axis) if isinstance(values, NUMPY) else values.amax(axis)


def least(values: Values, axis: int | tuple[int, ...] = -1) -> Values:
    """NaN wins."""
    return np.minimum.reduce(values, axis) if isinstance(values, NUMPY) else values.amin(axis)


def at_least(values: Values, floor: Any) -> Values:
    """NaN stays."""
    return np.maximum(values, floor) if isinstance(values, NUMPY) else values.clamp(min=floor)


def at_most(values: Values, ceiling: Any) -> Values:
    """NaN stays."""
    return np.minimum(values, ceiling) if isinstance(values, NUMPY) else values.clamp(max=ceiling)


def along(values: Values, index: Values, axis: int) -> Values:
    """The entries at `index` along `axis`. Both have as many axes."""
    return np.take_along_axis(values, index, axis) if isinstance(values, NUMPY) else values.take_along_dim(index, axis)


def solved(matrices: Values, sides: Values) -> Values:
    """x with `matrices @ x = sides` (..., n). A tensor's errors are not looked for, which would wait for its device."""
    if isinstance(matrices, NUMPY):
        return np.linalg.solve(matrices, sides[..., None])[..., 0]
    return library(matrices).linalg.solve_ex(matrices, sides[..., None]).result[..., 0]
