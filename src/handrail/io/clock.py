"""Finds the time among a table's columns, and converts it to seconds."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from handrail.channels import TIME
from handrail.errors import InputError
from handrail.io.columns import Columns, label

NAMES = (
    *(TIME, "time from start", "time", "elapsed time", "time elapsed", "elapsed", "sim time", "simulation time"),
    *("header stamp", "stamp", "timestamp", "time stamp", "timestamps", "times", "ts", "ros time", "unix time"),
    *("epoch time", "datetime", "date time", "", "%time"),
)
"""The usual names of the time, the most trusted first. The empty one is a unit alone, such as `seconds`."""
IN_SECONDS = NAMES[:3]
"""With no unit, these are taken to be in seconds."""
UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisec", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "usecs", "micros", "microsec", "microseconds"), 1e6),
    **dict.fromkeys(("ns", "nsec", "nsecs", "nanos", "nanosec", "nanosecs", "nanoseconds"), 1e9),
    **dict.fromkeys(("min", "minutes"), 1 / 60),
}
"""How many of each unit make a second."""
EPOCH = (9e8, 5e9)
"""The seconds since 1970 that a computer's clock shows between 1998 and 2128."""
SLOW_STEP, SLOW_SPAN = 2.0, 20.0
"""A stamp with no unit whose steps and span reach these is more likely in milliseconds than in seconds."""
ABSURD_STEP = 100.0
"""Rows this many seconds apart put any unit in doubt that is not named."""
JITTER = 0.25
"""The steps of an evident time differ by at most this share of their median."""
HINT = re.compile(r"time|stamp|clock|elapsed|epoch|\bdate\b|\b(t|[mnu]?secs?|(milli|micro|nano)?seconds)\b")
STEP = re.compile(r"dt|delta ?t(ime)?|duration|time ?step")
NOT_TIME = re.compile(r"\b[va]?[xyz]\b|joint|grip|finger|pos|vel|angle|yaw|theta|index|idx|\bid\b|seq|frame|step|row")
CLOCK_FACE = re.compile(r"(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


class Candidate(NamedTuple):
    """A column with one of the `NAMES`, and its entry of `UNITS` if it names one."""

    name: str
    column: int
    unit: float | None


@dataclass
class Clock:
    """How to get seconds from a block of columns.

    Attributes:
        numbers: the columns that add up to the time, each with its entry of `UNITS`.
        texts: in their place, the one column of dates, durations or times of day.
        origin: the first row, in the same form, if the time counts from there.
    """

    numbers: dict[int, float]
    texts: list[int]
    origin: dict[int, np.ndarray]

    def seconds(self, block: Mapping[int, np.ndarray]) -> np.ndarray:
        """The times (row,)."""
        for i in self.texts:
            return (_moments(block[i]) - self.origin.get(i, np.timedelta64(0))) / np.timedelta64(1, "s")
        return np.sum([(block[i] - self.origin.get(i, 0.0)) / unit for i, unit in self.numbers.items()], 0)


def candidates(names: Sequence[str]) -> list[Candidate]:
    """The columns that are named like the time, the most trusted first."""
    found = []
    for column, text in enumerate(names):
        words, unit = _words(text), None
        if len(words) > (words == ["s"] or words == ["min"]) and words[-1] in UNITS:
            unit = UNITS[words.pop()]
            words = words[:-1] if words[-1:] == ["in"] else words
        name = "%time" if label(text).lower() == "%time" else " ".join(words[words[:1] == ["field"] :])
        if name == "%time" or (words[:1] == ["field"] and unit is None and name in ("header stamp", "time from start")):
            unit = 1e9  # as `rostopic` writes times
        if name in NAMES and (name or unit):
            found.append(Candidate(name, column, unit))
    return sorted(found, key=lambda own: (NAMES.index(own.name), label(names[own.column]) != TIME, own.unit or 1))


def find_clock(table: Columns, used: Collection[int]) -> Clock | None:
    """The time of a table whose columns `used` are channels, or None if it has none.

    Raises:
        InputError: if a column is evidently the time and has none of the `NAMES`, or its unit is in doubt.
    """
    found = candidates(table.names)
    clocks = (
        _clock(table, [own for own in found if own.name == name]) for name in dict.fromkeys(own.name for own in found)
    )
    stopped = None
    for clock in clocks:  # many programs leave a message's own stamp at 0
        columns = [table.head(i) for i in (*clock.numbers, *clock.texts)]
        if any(len(cells) < 2 or (cells != cells[0]).any() for cells in columns):
            return clock
        stopped = stopped or clock
    if stopped is None:
        for column, name in enumerate(table.names):
            if column not in used and _is_evidently_time(name, table.head(column), column == 0):
                called = repr(name) if name else str(column + 1)
                raise InputError(f"column {called} looks like the time: give it in seconds, named t, or remove it")
    return stopped


def refuse_unnamed_time(rows: np.ndarray, channels: int) -> None:
    """Raise if `rows` (row, column) have more columns than the `channels` that are read, and the first is a time.

    A last column that stays the same is taken for a height, with x and y before it.
    """
    if rows.shape[1] <= channels or len(rows) < 3 or not np.ptp(rows[:, -1]):
        return
    if (rows[0, 0] == 0 or rows[0, 0] > EPOCH[0]) and _ticks(rows[:, 0]):
        raise InputError("the first column looks like the time: name the columns, with t for it")


def _clock(table: Columns, found: list[Candidate]) -> Clock:
    """The clock in the columns of one name: whole seconds and nanoseconds as ROS splits them, or else the first."""
    (name, column, unit), text = found[0], label(table.names[found[0].column])
    if [label(table.names[own.column]) for own in found].count(text) > 1:
        raise InputError(f"the header names {text} twice")
    cells = table.head(column)
    if cells.dtype.kind not in "fiu" and len(cells):
        first = _moments(cells[:1])[0]
        is_date = first.dtype.kind == "M" or (cells.dtype.kind != "m" and first >= np.timedelta64(1, "h"))
        return Clock({}, [column], {column: first} if is_date else {})
    cells = cells.astype(np.float64)
    if unit is None and len(cells):
        unit = next((own for own in (1.0, 1e3, 1e6, 1e9) if EPOCH[0] < cells[0] / own < EPOCH[1]), None)
        steps = np.diff(cells) / (unit or 1)
        doubtful = ABSURD_STEP if unit or name in IN_SECONDS else SLOW_STEP
        if text != TIME and len(steps) and np.median(steps) >= doubtful and steps.sum() >= SLOW_SPAN:
            raise InputError(f"{text!r} may not be in seconds: name its unit, as in '{text} (s)' or '{text} (ms)'")
    numbers = {column: unit or 1.0}
    if numbers[column] == 1 and not (cells % 1).any():
        numbers |= {own.column: own.unit or 1 for own in found[1:] if _is_fraction(table, own)}
    is_date = text != TIME and len(cells) and cells[0] / numbers[column] > EPOCH[0]
    return Clock(numbers, [], {i: table.head(i)[0] for i in numbers} if is_date else {})


def _is_fraction(table: Columns, own: Candidate) -> bool:
    """Whether a column is in parts of a second, and stays below one."""
    cells, unit = table.head(own.column), own.unit or 1
    return unit > 1 and cells.dtype.kind in "fiu" and bool((cells < unit).all())


def _moments(cells: np.ndarray) -> np.ndarray:
    """Dates, durations, or either as text, as NumPy's dates or durations."""
    if cells.dtype.kind in "mM":
        return cells
    moments: list[np.datetime64 | np.timedelta64] = []
    for cell in map(str, cells):
        if face := CLOCK_FACE.fullmatch(cell):
            seconds = np.dot([float(part or 0) for part in face.groups()], (86400, 3600, 60, 1))
            moments.append(np.timedelta64(round(seconds * 1e9), "ns"))
            continue
        try:
            date = datetime.fromisoformat(cell)
        except ValueError:
            raise InputError(f"the time {cell!r:.40} is neither a number, h:mm:ss nor a date like 2026-01-31") from None
        moments.append(np.datetime64(date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date, "ns"))
    return np.array(moments)


def _is_evidently_time(name: str, cells: np.ndarray, is_first: bool) -> bool:
    """Whether a column rises and is named like a time; or rises, is no count of rows, and is first or evenly spaced."""
    words = " ".join(_words(name))
    if len(cells) < 2 or cells.ndim != 1:
        return False
    if cells.dtype.kind not in "fiu":
        return (cells.dtype.kind in "mM" or bool(HINT.search(words))) and len(set(map(str, cells))) == len(cells)
    steps = np.diff(cells.astype(np.float64))
    if STEP.fullmatch(words) and not (steps == 1).all():
        return True
    if not (steps > 0).all() or STEP.fullmatch(words):
        return False
    if HINT.search(words):
        return True
    counts_rows = not (cells % 1).any() and (steps.min() == 1 or words in ("", "unnamed 0"))
    return not counts_rows and not NOT_TIME.search(words) and (is_first or (len(cells) > 2 and _ticks(cells)))


def _ticks(values: np.ndarray) -> bool:
    """Whether `values` rise from 0 or more in nearly equal steps."""
    steps = np.diff(values)
    return bool(values[0] >= 0 and steps.min() > 0 and np.ptp(steps) <= JITTER * np.median(steps))


def _words(name: str) -> list[str]:
    """The words of a name in snake case, camel case or with dots, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
