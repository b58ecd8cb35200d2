"""Keeps `torch.compile` out of a guard, so that it compiles the policy's network and nothing else."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
T = TypeVar("T")


def eager(function: Callable[Arguments, T]) -> Callable[Arguments, T]:
    """`torch.compiler.disable`, without the seconds that it takes to import a compiler which nobody uses."""
    disabled: list[Callable[Arguments, T]] = []

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> T:
        if not disabled:
            if "torch._dynamo" not in sys.modules:
                return function(*args, **kwargs)
            disabled.append(torch.compiler.disable(function))
        return disabled[0](*args, **kwargs)

    return call
