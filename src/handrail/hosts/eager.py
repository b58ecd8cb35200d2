"""Keeps `torch.compile` out of a guard, so that it compiles the policy's network and nothing else."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

Method = TypeVar("Method", bound=Callable[..., Any])
_MARKED: list[tuple[type, str]] = []


class _Mark:
    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __set_name__(self, owner: type, name: str) -> None:
        setattr(owner, name, self.method)
        _MARKED.append((owner, name))


def eager(method: Method) -> Method:
    """Mark a method for `exclude_from_compiling`."""
    return cast(Method, _Mark(method))


def exclude_from_compiling(always: bool) -> None:
    """Put the marked methods under `torch.compiler.disable`.

    That imports the compiler, which takes seconds. So unless it is `always` to be done, it waits for someone else to.
    """
    while _MARKED and (always or "torch._dynamo" in sys.modules):
        owner, name = _MARKED.pop()
        setattr(owner, name, torch.compiler.disable(getattr(owner, name)))
