"""Compiles the loops that arrays cannot express. The machine code is cached on disk after the first use."""

from collections.abc import Callable
from typing import Any, TypeVar

from handrail.errors import require

Loop = TypeVar("Loop", bound=Callable[..., Any])
_numba = require("numba", "clouds")


def compiled(function: Loop) -> Loop:
    """Compile with IEEE arithmetic, releasing the GIL."""
    return _numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def inlined(function: Loop) -> Loop:
    """Compile into each caller, which must be in the same file: the cache notices no change in another.

    It may not allocate. Counting references to its arrays would cost more than its own work.
    """
    return _numba.njit(forceinline=True, _nrt=False, error_model="numpy")(function)
