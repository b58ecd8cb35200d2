"""The layout of a log. All numbers are little-endian.

A log is the line `handrail log FORMAT`, and then entries. An entry begins with a `FRAME` and ends with a line of JSON.
That of an `EPISODE` has the fields of `Episode`. A `CALL` has a `CALL_HEAD`; then, in float64, the measured position,
the commands and the proposed actions; and then a list of the outcome, its cause, the nearest constraint, the nearest
link and the reason for an unsafe verdict. An `END` is written when the log is closed.
"""

import json
import struct
from typing import Any, NamedTuple

FORMAT = 1
MAGIC = b"handrail log "
FIRST_LINE = MAGIC + b"%d\n" % FORMAT
EPISODE, CALL, END = 1, 2, 3
FRAME = struct.Struct("<iiB")
"""The entry's length; the same negated, which tells a damaged length from an entry that is cut short; and its kind."""
CALL_HEAD = struct.Struct(FRAME.format + "7I?7d")
"""The frame; the episode; the rows executed since the last entry; the lengths of the position, the actions, the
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


def json_line(content: Any) -> bytes:
    """What an entry ends with."""
    return json.dumps(content, separators=(",", ":")).encode() + b"\n"


def plain_entry(kind: int, content: Any) -> bytes:
    """An entry that holds nothing but JSON."""
    length = FRAME.size + len(line := json_line(content))
    return FRAME.pack(length, -length, kind) + line
