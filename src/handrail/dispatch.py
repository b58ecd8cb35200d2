"""Which library a call runs in, and whether it may look at values."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from handrail.arrays import NUMPY

Function = TypeVar("Function", bound=Callable[..., Any])
_REHEARSING = ContextVar("rehearsing", default=False)


def recording() -> bool:
    """Whether no value may be read: under `torch.compile` or `torch.func`, in a CUDA graph, and in a rehearsal."""
    torch: Any = sys.modules.get("torch")
    return hasattr(torch, "compile") and (
        torch.compiler.is_compiling()
        or _REHEARSING.get()
        or torch._C._are_functorch_transforms_active()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )


@contextmanager
def rehearsal() -> Iterator[None]:
    """Within it, steps make the calls that they make when recorded. Warm up in it before capturing a CUDA graph."""
    token = _REHEARSING.set(True)
    try:
        yield
    finally:
        _REHEARSING.reset(token)


def quickest(function: Function) -> Function:
    """Runs a function of `Values` on numpy's views of its tensors, if those are plain numbers on the CPU.

    It returns an array or a tuple of them. NaN and infinity arise without a warning, as in torch.
    """
    silent = np.errstate(all="ignore")(function)

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        torch: Any = sys.modules.get("torch")
        tensor = getattr(torch, "Tensor", ())
        given = [i for i, value in enumerate(arguments) if isinstance(value, tensor)]
        named = options and any(isinstance(value, tensor) for value in options.values())
        if not (given or named):
            return silent(*arguments, **options)
        if named or not _free(torch):
            return function(*arguments, **options)
        views = list(arguments)
        for i in given:
            if type(value := views[i]) is not tensor or not value.is_cpu or value.requires_grad or value.itemsize < 4:
                return function(*arguments, **options)
            views[i] = value.numpy()
        result = silent(*views, **options)
        if isinstance(result, NUMPY):
            return torch.from_numpy(np.asarray(result, order="C"))
        return getattr(result, "_make", tuple)([torch.from_numpy(np.asarray(part, order="C")) for part in result])

    return call  # type: ignore[return-value]


def _free(torch: Any) -> bool:
    """Whether nothing follows torch's calls, to record or to transform them."""
    return not (recording() or torch.autograd.forward_ad._current_level >= 0 or torch._C._is_tracing())


@contextmanager
def full_precision() -> Iterator[None]:
    """Turns torch's autocast off, wherever it is on."""
    torch = sys.modules["torch"]
    with ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "xpu")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield
