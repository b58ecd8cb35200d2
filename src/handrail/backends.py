"""Which library a method's step runs in, and whether it may look at values."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from handrail.arrays import NUMPY, is_tensor

Function = TypeVar("Function", bound=Callable[..., Any])
_REHEARSING = ContextVar("rehearsing", default=False)


def recording() -> bool:
    """Whether calls must not depend on values: under `torch.compile`, in a CUDA graph, and in a rehearsal."""
    torch: Any = sys.modules.get("torch")
    return hasattr(torch, "compile") and (
        torch.compiler.is_compiling()
        or _REHEARSING.get()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )


@contextmanager
def rehearsal() -> Iterator[None]:
    """Within it, the batched QP makes the calls that it makes when recorded. Warm up in it before a CUDA graph."""
    token = _REHEARSING.set(True)
    try:
        yield
    finally:
        _REHEARSING.reset(token)


def numpy_on_cpu(function: Function) -> Function:
    """Runs a function on numpy's views of its tensors, if they are plain numbers on the CPU: numpy's calls cost less.

    The function returns an array or a tuple of them. NaN and infinity arise without a warning, as in torch.
    """
    silent = np.errstate(all="ignore")(function)

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if not (tensors := [value for value in (*arguments, *options.values()) if is_tensor(value)]):
            return silent(*arguments, **options)
        plain = all(value.is_cpu and not value.requires_grad and value.itemsize >= 4 for value in tensors)
        if recording() or not plain or any(map(is_tensor, options.values())):
            return function(*arguments, **options)
        result = silent(*[value.numpy() if is_tensor(value) else value for value in arguments], **options)
        tensor = sys.modules["torch"].from_numpy
        if isinstance(result, NUMPY):
            return tensor(np.asarray(result, order="C"))
        return getattr(result, "_make", tuple)([tensor(np.asarray(part, order="C")) for part in result])

    return call  # type: ignore[return-value]


@contextmanager
def full_precision() -> Iterator[None]:
    """Turns torch's autocast off, wherever it is on."""
    torch = sys.modules["torch"]
    with ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "xpu")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield
