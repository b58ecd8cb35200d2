"""Checks on the values that users pass in. Each returns the clean value or names what is wrong with it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from handrail.arrays import NUMPY, Array, is_tensor
from handrail.errors import InputError

LARGEST = 1e100
"""Beyond this, squares and products of coordinates would leave the range of float64."""


def number(what: str, value: Any, least: float = -math.inf, strict: bool = False) -> float:
    """A finite number that is at least `least`, or above it if `strict`."""
    if type(value) is not float and (isinstance(value, NUMPY) or is_tensor(value)) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= LARGEST:
        raise InputError(f"{what} must be a finite number, not {value!r:.60}")
    if float(value) < least or (strict and value == least):
        raise InputError(f"{what} must be {'above' if strict else 'at least'} {least:g}, not {value!r}")
    return float(value)


def integer(what: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    """A whole number within bounds."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most}, not {value!r:.60}")
    return int(value)


def vector(what: str, value: Any, size: int | None = None) -> Array:
    """A list of finite numbers, as float64."""
    items = value.tolist() if isinstance(value, np.ndarray) or is_tensor(value) else value
    if not isinstance(items, list | tuple) or not items:
        raise InputError(f"{what} must be a list of numbers, not {value!r:.60}")
    if size is not None and len(items) != size:
        raise InputError(f"{what} must have {size} numbers, not {len(items)}")
    return np.array([number(f"each entry of {what}", item) for item in items])


def names(what: str, value: Any) -> tuple[str, ...]:
    """One name or several distinct ones."""
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | dict) else (value,)
    if not items or not all(isinstance(item, str) and item for item in items):
        raise InputError(f"{what} must be a list of channel names, not {value!r:.60}")
    if len(set(items)) < len(items):
        raise InputError(f"{what} names a channel twice: {', '.join(items)}")
    return items


def flag(what: str, value: Any) -> bool:
    """True or false, and nothing that merely counts as one."""
    if not isinstance(value, bool):
        raise InputError(f"{what} must be true or false, not {value!r:.60}")
    return value


def window(value: Any) -> slice:
    """A slice of neighbouring rows, counted from 0."""
    ends = (value.start, value.stop) if isinstance(value, slice) and value.step in (None, 1) else (-1,)
    if not all(end is None or (isinstance(end, int) and end >= 0) for end in ends):
        raise InputError(f"window must be a slice of rows counted from 0, such as slice(1, 9), not {value!r:.60}")
    return value


def angle(what: str, value: Any, most: float) -> float:
    """An angle in radians. One that is larger than `most` is taken for a slip."""
    if abs(radians := number(what, value)) > most * (1 + 1e-3):
        raise InputError(
            f"{what} is in radians, and {radians:g} looks like degrees: that is {math.radians(radians):.4f}"
        )
    return radians
