"""Reads a log, an entry at a time."""

import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.errors import InputError
from handrail.io.reading import reading, streaming
from handrail.logs.format import CALL, CALL_HEAD, END, EPISODE, FIRST_LINE, FORMAT, FRAME, MAGIC, Episode

MAX_FIRST_LINE = 64
MAX_EXECUTED = 2**25
"""More rows than a filter lets one call say were sent."""
CUT_SHORT = "The log was not closed: it is read up to its last whole entry."
ZEROS = 2**20
"""The bytes that are read at a time, to see whether a file ends in nothing else."""


class Call(NamedTuple):
    """One call of a filter, or a measurement that no result followed. The last fields are those of its report."""

    episode: Episode
    time: float
    """On the scene's clock. The first action is for `dt` later."""
    wall_clock: float
    """Seconds since 1970."""
    seconds: float
    """From the measurement to the result, with the denoising between them. NaN if nothing new was measured."""
    sent: Array
    """(row, channel): what was really sent since the entry before."""
    measured: Array | None
    """The position after that."""
    proposed: Array
    """(row, channel): the actions that the filter was given. They are NaN where none came, as after a deadline."""
    actions: Array
    """(row, channel): those that it gave back. A measurement alone has none."""
    stop: Array
    candidate: int
    outcome: str
    """Empty for a measurement alone."""
    cause: str
    constraint: str | None
    link: str | None
    reason: str
    safe: bool
    clearance: float
    deviation: float
    allowance: float
    strayed: float


def is_log(path: Path) -> bool:
    """Whether a file begins as a log does, however early it was cut short."""
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        start = file.read(len(MAGIC))
    return start == MAGIC or (MAGIC.startswith(start) and path.suffix.lower() == ".log")


class Log:
    """Iterate over it for each `Call`. It may still be being written.

    Attributes:
        closed: whether the last pass came to the entry that closes a log.
        done: the share of the file that has been read.

    Raises:
        InputError: at an entry that is damaged, unless it is the last.
    """

    def __init__(self, path: str | Path) -> None:
        self.path, self.closed, self.done = Path(path), False, 0.0

    def __iter__(self) -> Iterator[Call]:
        return streaming(self.path, self._calls(), 256)

    def _calls(self) -> Iterator[Call]:
        self.closed, ahead, latest = False, dict[int, tuple[Episode, Array]](), dict[int, int]()
        with self.path.open("rb") as file:
            for kind, entry in self._entries(file):
                if kind == CALL:
                    yield _call(entry, ahead)
                elif kind == EPISODE:
                    episode = _episode(entry)
                    ahead.pop(latest.get(episode.member, -1), None)
                    ahead[episode.number], latest[episode.member] = (episode, np.zeros((0, 0))), episode.number
                elif kind == END and not file.read(1):
                    self.closed = True
                else:
                    raise InputError(f"the log is damaged, or joined to another, near byte {file.tell():,}")

    def _entries(self, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
        """The kind and the bytes of each whole entry."""
        line, size = file.readline(MAX_FIRST_LINE), self.path.stat().st_size
        if not FIRST_LINE.startswith(line):
            if not line.startswith(MAGIC):
                raise InputError("it is not a log of Handrail's")
            version = line[len(MAGIC) :].split(b"\n")[0].decode("ascii", "replace")
            raise InputError(f"the log has format {version!r:.20}, and this release reads format {FORMAT}")
        offset = len(line)
        while offset + FRAME.size <= size:
            length, negated, kind = FRAME.unpack(frame := file.read(FRAME.size))
            if (framed := FRAME.size < length == -negated) and offset + length > size:
                return
            if not (framed and (entry := frame + file.read(length - FRAME.size)).endswith(b"\n")):
                if any(block.strip(b"\0") for block in iter(lambda: file.read(ZEROS), b"")):
                    raise InputError(f"the log is damaged at byte {offset:,}: cut it there to read what comes before")
                return  # a power cut leaves zeros
            offset += length
            self.done = offset / size
            yield kind, entry


def _episode(entry: bytes) -> Episode:
    episode = Episode(**json.loads(entry[FRAME.size :]))
    validate.number("dt", episode.dt, 0, strict=True)
    for names in filter(None, (episode.channels, episode.states)):
        validate.names("channels", names)
    if len(episode.start) != len(episode.channels):
        raise InputError(f"the start of episode {episode.number} does not fit its channels")
    return episode


def _call(entry: bytes, ahead: dict[int, tuple[Episode, Array]]) -> Call:
    """`ahead` holds each episode that is under way, and the commands that it has yet to send."""
    head = CALL_HEAD.unpack_from(entry)
    number, executed, length, rows, count, offered, candidate, safe, time, clock, seconds = head[3:14]
    episode, waiting = ahead[number]
    width = len(episode.channels)
    numbers = np.frombuffer(entry, "<f8", length + (count + offered) * width, CALL_HEAD.size)
    table = numbers[length:].reshape(-1, width)
    words = _words(entry[CALL_HEAD.size + numbers.nbytes :])
    if executed > MAX_EXECUTED:
        raise InputError(f"a call says that {executed:,} rows were sent")
    if not len(waiting):  # the log began in the middle of an episode
        sent = table[:0]
    elif executed <= len(waiting):
        sent = waiting[:executed]
    else:
        sent = waiting[np.minimum(np.arange(executed), len(waiting) - 1)]
    ahead[number] = episode, table[:count] if count else waiting[min(executed, len(waiting) - 1) :]
    actions = proposed = table[:rows]
    if words[0] != "passed":
        proposed = np.full((rows, width), np.nan)
        proposed[:offered] = table[count:]
    measured = numbers[:length] if length else None
    return Call(
        episode, time, clock, seconds, sent, measured, proposed, actions, table[rows:count], candidate, *words, safe,
        *head[14:],
    )  # fmt: skip


@lru_cache(maxsize=256)
def _words(text: bytes) -> tuple[str, str, str | None, str | None, str]:
    outcome, cause, constraint, link, reason = json.loads(text)
    return str(outcome), str(cause), constraint, link, str(reason)
