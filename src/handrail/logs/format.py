"""The layout of a log. All numbers are little-endian.

A log is the line `handrail log FORMAT`, and then entries. An entry is a `FRAME` and a payload, whose first byte is its
kind. An `EPISODE` holds JSON, with the fields of `Episode`. A `CALL` holds a `CALL_HEAD`; then, in float64, the
measured position, the commands and the proposed actions; and then, as a JSON list, the outcome, its cause, the nearest
constraint, the nearest link and the reason for an unsafe verdict. An `END` is written when the log is closed.
"""

import struct
from typing import NamedTuple

FORMAT = 1
MAGIC = b"handrail log "
FIRST_LINE = MAGIC + b"%d\n" % FORMAT
EPISODE, CALL, END = 1, 2, 3
FRAME = struct.Struct("<II")
"""The payload's length, and its CRC-32."""
CALL_HEAD = struct.Struct("<B7I?7d")
"""The kind and the episode; the rows executed since the last entry; the lengths of the position, the actions, the
commands and the proposed actions; the candidate; the verdict; and the time, the wall clock, the seconds taken, the
clearance, the deviation, the allowance and how far the robot strayed. With no commands, it is only a measurement."""


class Episode(NamedTuple):
    """What holds for one robot from one reset to the next."""

    number: int
    """From 0, in the order in which the file's episodes began."""
    member: int
    """Which robot of a batch."""
    channels: list[str]
    """Of the actions."""
    states: list[str] | None
    """Of a position, if the actions are not themselves positions."""
    dt: float
    timed: bool
    """Whether `dt` was given, and not assumed."""
    start: list[float]
    """The command before the first."""
