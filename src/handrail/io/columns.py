"""Finds channels among the names of a table's columns."""

import re
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from handrail.errors import InputError

UNIT = re.compile(r" ?[(\[]([^\W\d][^()\[\]]*|°)[)\]]$")
SI = re.compile(r"(m|met(er|re)s?|rad(ians?)?)(/s(\^?2|²)?)?", re.IGNORECASE)
ROS_POSITION = re.compile(r"^(field\.)?((pose\.)*position\.|point\.|transform\.translation\.)?(?=[xyz]$)")
"""What `rostopic` puts before x, y and z in a point, a pose, an odometry or a transform."""


class Columns(Protocol):
    """A table with named columns, in a file or in memory."""

    names: list[str]

    def head(self, column: int) -> np.ndarray:
        """A column's first cells (row,): numbers, dates, durations or text."""

    def blocks(self, numbers: Sequence[int], texts: Sequence[int] = (), /) -> Iterator[dict[int, np.ndarray]]:
        """For each block of rows, the cells (row,) of the columns `numbers`, as float64, and of `texts`."""


def matches(names: Sequence[str], channels: Sequence[str]) -> dict[str, list[int]]:
    """The columns that each channel could be. An exact name beats one in another case, and that one with a unit."""
    exact = [label(name) for name in names]
    lowered = ["" if name in channels else name.lower() for name in exact]
    bare = [ROS_POSITION.sub("", UNIT.sub("", name)) for name in lowered]
    found = {}
    for channel in channels:
        tiers = (exact, channel), (lowered, channel.lower()), (bare, channel.lower())
        if best := next(filter(None, ([i for i, own in enumerate(tier) if own == word] for tier, word in tiers)), None):
            found[channel] = best
    return found


def chosen(names: Sequence[str], channels: Sequence[str]) -> dict[str, int]:
    """The column of each channel that has one. A name that repeats, or gives a unit other than SI's, is an error."""
    found = matches(names, channels)
    for channel, (first, *others) in found.items():
        if others:
            raise InputError(f"the header names {channel} {1 + len(others)} times")
        name = label(names[first])
        if (unit := UNIT.search(name)) and name.lower() != channel.lower() and not SI.fullmatch(unit[1]):
            raise InputError(f"{name!r} may be in another unit: convert it, or name it {channel}")
    return {channel: own[0] for channel, own in found.items()}


def label(name: str) -> str:
    """A column's name without the quotes and spaces round it."""
    return name.strip("\"' ")


def lacking(names: Sequence[str], channels: Sequence[str]) -> InputError:
    """The error for a table that has none of `channels`."""
    return InputError(f"its columns {', '.join(names):.120} have none of the names {', '.join(channels):.120}")
