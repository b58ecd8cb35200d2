"""Appends entries to a new log."""

import itertools
import logging
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn, Protocol
from weakref import WeakSet

from handrail.errors import InputError
from handrail.io.lock import claimed
from handrail.logs.format import END, EPISODE, FIRST_LINE, Episode, plain_entry

LAST_ENTRY = plain_entry(END, {})
UNUSED = FIRST_LINE + LAST_ENTRY
"""A log that was closed before its first call, as after a mistake in the other settings. Only this is replaced."""
_OPEN: "WeakSet[LogWriter]" = WeakSet()


class Feeder(Protocol):
    """Whoever may still hold something for the log."""

    def flush(self) -> None:
        """Write that."""


class LogWriter:
    """Each entry goes to the system in one write, so a killed process loses none that it has finished.

    A write that fails ends the log, and is reported through `logging`. It never raises: the robot comes first.

    Args:
        path: a new file, or a folder in which to make one that is named after the time.

    Attributes:
        error: why the log has ended early, if it has.
    """

    def __init__(self, path: str | Path) -> None:
        self._file: Any = None
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"log must be a path, not {path!r:.60}")
        self.path, self.error = Path(path), ""
        if self.path.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            self.path /= f"{datetime.now():%Y%m%d-%H%M%S-%f}-{os.getpid()}.log"
        self.feeders: WeakSet[Feeder] = WeakSet()
        self.episodes, self.members = itertools.count(), itertools.count()
        try:
            self._file = _created(self.path)
        except FileExistsError as error:
            raise InputError(f"{error.filename} exists, and a log never replaces a file: choose another name") from None
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path} cannot be written: {getattr(error, 'strerror', error)}") from error
        _OPEN.add(self)

    @classmethod
    def of(cls, log: "LogWriter | str | Path | None") -> "LogWriter | None":
        """A log as it is, or a new one at a path."""
        return log if isinstance(log, LogWriter | None) else cls(log)

    def begin(self, episode: Episode) -> None:
        """Write the entry that opens an episode."""
        self.append(plain_entry(EPISODE, episode._asdict()))

    def append(self, entry: bytes) -> None:
        """Write one entry, unless the log has ended."""
        if (file := self._file) is None:
            return
        try:
            done = file.write(entry)
            while done < len(entry):  # the next write says why
                done += file.write(entry[done:])
        except (OSError, ValueError) as error:
            self._end(getattr(error, "strerror", None) or str(error))
            logging.getLogger("handrail").error("handrail: the log %s ends here: %s", self.path, self.error)

    def close(self) -> None:
        """End the log. Its filters go on without it."""
        if self._file is not None:
            for feeder in list(self.feeders):
                feeder.flush()
            self.append(LAST_ENTRY)
            self._end(self.error)

    __del__ = close

    def __deepcopy__(self, memory: dict) -> "LogWriter":
        return self

    def __reduce__(self) -> NoReturn:
        raise InputError(f"the log {self.path} has one writer, so its filter cannot go to another process")

    def _end(self, error: str) -> None:
        file, self._file, self.error = self._file, None, error
        with suppress(OSError, AttributeError):
            file.close()


def _created(path: Path) -> Any:
    """A new log, open and unbuffered."""
    with claimed(path.parent, path.name):
        if path.is_file() and path.stat().st_size == len(UNUSED) and path.read_bytes() == UNUSED:
            path.unlink()
        file = path.open("xb", buffering=0)
    try:
        file.write(FIRST_LINE)
    except OSError:
        file.close()
        path.unlink()
        raise
    return file


def _leave_to_the_parent() -> None:
    for log in _OPEN:
        log._end("it belongs to the process that this one was forked from")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_the_parent)
