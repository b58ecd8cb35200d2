"""Timing a call."""

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

ENOUGH = 0.3
"""A call is repeated until this many seconds are spent."""


def once(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The seconds that one call takes."""
    began = perf_counter()
    function(*arguments, **options)
    return perf_counter() - began


def seconds(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The median time of a call. The first warms up, and counts only if it is slow enough not to need that."""
    times: list[float] = []
    spent = 0.0
    while spent < ENOUGH or (len(times) < 4 and spent < 5 * ENOUGH):
        times.append(once(function, *arguments, **options))
        spent += times[-1]
    return median(times[1:] or times)
