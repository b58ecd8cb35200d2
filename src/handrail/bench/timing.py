"""Timing a call."""

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

ENOUGH = 0.3
"""A call is repeated until this many seconds are spent."""


def seconds(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The median time of a call. The first warms up, and counts only if it is slow enough not to need that."""
    times: list[float] = []
    while sum(times) < ENOUGH or (len(times) < 4 and sum(times) < 5 * ENOUGH):
        began = perf_counter()
        function(*arguments, **options)
        times.append(perf_counter() - began)
    return median(times[1:] or times)
