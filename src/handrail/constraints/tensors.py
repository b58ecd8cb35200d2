"""Lets a constraint be written in torch alone, or once for numpy and torch."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from handrail.arrays import NUMPY, Values, host, real
from handrail.dispatch import Function, full_precision


def portable(method: Function) -> Function:
    """Marks a constraint's method as one that takes arrays and tensors alike. Its own numbers follow the points."""

    @wraps(method)
    def call(self: Any, points: Values, *others: Values, **options: Any) -> Any:
        points = real(points)
        return method(self.to(points), points, *others, **options)

    vars(call)["portable"] = True
    return call  # type: ignore[return-value]


def bridged(method: Any) -> Callable[..., Any]:
    """A method that takes only tensors, as one that takes arrays too."""

    @wraps(method)
    def call(self: Any, points: Values, *others: Values, **options: Any) -> Any:
        if not isinstance(points, NUMPY):
            return method.__get__(self)(points, *others, **options)
        import torch

        points = real(points)
        with torch.inference_mode(False), torch.no_grad(), full_precision():
            tensors = [torch.from_numpy(np.array(values, order="C")) for values in (points, *others)]
            result = method.__get__(self.to(tensors[0]))(*tensors, **options)
        if isinstance(result, tuple):
            return tuple(None if part is None else host(part, points.dtype) for part in result)
        return host(result, points.dtype)

    vars(call)["portable"] = True
    return call
