"""Measured numbers with their 95% confidence intervals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

UPPER = 0.975
"""The quantile at which a two-sided 95% interval ends."""


@dataclass(frozen=True)
class Figure:
    """A cell of a table. NaN stands for whatever is not known."""

    value: float
    low: float = math.nan
    high: float = math.nan
    published: float = math.nan
    spread: float = math.nan
    """The ± that was published with it."""
    percent: bool = False
    """Whether it is a share from 0 to 1, which is printed as a percentage."""


def share(flags: Iterable[Any]) -> Figure:
    """The share of independent `flags` that are true, with Wilson's interval."""
    trues = [bool(flag) for flag in flags]
    if not trues:
        return Figure(math.nan, percent=True)
    count, value, z = len(trues), sum(trues) / len(trues), float(special.ndtri(UPPER))
    middle, half = value + z**2 / (2 * count), z * math.sqrt(value * (1 - value) / count + (z / (2 * count)) ** 2)
    low, high = (end / (1 + z**2 / count) for end in (middle - half, middle + half))
    return Figure(value, low if value else 0.0, high if value < 1 else 1.0, percent=True)


def mean(values: Iterable[float], percent: bool = False) -> Figure:
    """The mean of independent `values`, with Student's interval. With `percent`, they are shares."""
    array = np.array([*values], float)
    if len(array) < 2:
        return Figure(float(array[0]) if len(array) else math.nan, percent=percent)
    value = float(array.mean())
    half = float(special.stdtrit(len(array) - 1, UPPER) * array.std(ddof=1) / math.sqrt(len(array)))
    low, high = (max(value - half, 0.0), min(value + half, 1.0)) if percent else (value - half, value + half)
    return Figure(value, low, high, percent=percent)


def median(values: Iterable[float]) -> Figure:
    """The median of independent `values`, with the interval between two order statistics. That takes six values."""
    array = np.sort(np.array([*values], float))
    if not len(array):
        return Figure(math.nan)
    outside = int((special.bdtr(np.arange(len(array)), len(array), 0.5) <= 1 - UPPER).sum())
    ends = array[[outside - 1, -outside]].tolist() if outside else []
    return Figure(float(np.median(array)), *ends)


def sign_test(first: Iterable[Any], second: Iterable[Any]) -> tuple[int, int, float]:
    """For paired flags: how often only the first is true, how often only the second, and the two-sided p-value."""
    gains = [bool(one) - bool(other) for one, other in zip(first, second, strict=True)]
    won, lost = gains.count(1), gains.count(-1)
    return won, lost, min(2 * float(special.bdtr(min(won, lost), won + lost, 0.5)), 1.0)
