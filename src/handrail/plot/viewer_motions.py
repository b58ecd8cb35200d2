"""What the 3-D view plays: one signal of one episode each, with its violations."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.auditing.audit import BLOCK_ROWS
from handrail.auditing.episode import EpisodeAudit
from handrail.auditing.intervals import Interval, between
from handrail.auditing.search import BlockSearch
from handrail.channels import AXES
from handrail.checking import Checker
from handrail.checking.check import resolved
from handrail.errors import InputError
from handrail.geometry.margins import as_path
from handrail.geometry.tables import EXACT, Settings
from handrail.logs.reader import Log, is_log
from handrail.recordings import open_recording
from handrail.recordings.block import Block
from handrail.recordings.logs import PROPOSED, SENT, SIGNALS
from handrail.robots.robot import Robot
from handrail.scene import Scene

MAX_ROWS = 2**22
"""Of all the signals of one recording's episode."""
UNTIMED_SECONDS = 5.0
"""How long motions with no times take, unless another has times."""
DATE = 1e6
"""A clock that starts after so many seconds tells the date. Where nothing moves, it is shown from 0."""


@dataclass
class Choice:
    """What to read of a recording. The fields but the first are those of `handrail.audit`."""

    episode: int | None = None
    signals: Sequence[str] | None = None
    channels: Sequence[str] | None = None
    units: str | None = None


@dataclass
class Calls:
    """What a filter said of each call in an episode, after the row that the call began at."""

    rows: list[int] = field(default_factory=list)
    words: list[str] = field(default_factory=list)

    def at(self, row: float) -> str:
        """Of the call that sent the step to `row`."""
        return self.words[max(bisect_left(self.rows, row) - 1, 0)] if self.words else ""


class Motion:
    """A block in a scene. Its `clock` (row,) is in the view's seconds, and is set by `synchronize`."""

    def __init__(self, scene: Scene, name: str, block: Block, calls: Calls | None = None) -> None:
        self.name, self.block, self.calls, self.clock = name, block, calls or Calls(), block.numbers
        self.sent: Motion | None = None
        """What was sent, if this is another signal of a log."""
        self.span = float(block.numbers[0]), float(block.numbers[-1])
        """The first and last row of its recording."""
        self.path, self.indices = as_path(block.rows, block.times), np.arange(float(len(block.rows)))
        self.checker = Checker.of(scene, block.channels, block.times is not None)
        linkage = self.checker.binding.linkage
        self.robot = linkage.robot if linkage else None
        needed = self.robot.channels if self.robot else [own for own in AXES if own in block.channels]
        if len(broken := np.flatnonzero(~np.isfinite(self.path).all(1))):
            raise InputError(f"row {block.numbers[broken[0]]:.0f} is not finite, so it cannot be drawn")
        if not needed:
            raise InputError("it has none of x, y and z, so it cannot be drawn")
        self.needed, self.columns = needed, [block.channels.index(own) for own in needed]
        self._search = BlockSearch(self.checker.binding)
        audit, starts = EpisodeAudit(name, self._search), range(0, len(block.rows), BLOCK_ROWS)
        found = [own for done in starts for own in audit.add(block.part(slice(done, done + BLOCK_ROWS)))]
        self.violations = sorted([*found, *audit.finish()], key=lambda own: own.start)
        self.closest = None
        """The report on the closest approach to a place, if it has no violation."""
        if not self.violations and not (np.diff(block.numbers) > 1).any():
            places = Checker(self.checker.binding, self.checker.rules[self.checker.rules["order"] == 0])
            self.closest = places.report(places.prove(self.path, Settings(EXACT)), self.path)

    @property
    def proposed(self) -> bool:
        """Whether it is what a policy proposed, which no robot did."""
        return self.block.signal == PROPOSED

    @property
    def closest_time(self) -> float | None:
        """When its closest approach is, on the view's clock."""
        if self.closest is None or self.closest.row is None:
            return None
        return self.at(self.clock, self.closest.row)

    @cached_property
    def moments(self) -> Array:
        """(violation, 3): when each starts, is deepest and ends, on the view's clock."""
        if self.block.times is None:
            own, places = self.block.numbers, [(one.start, one.row, one.end) for one in self.violations]
            return np.interp(np.reshape(places, (-1, 3)), own, self.clock)
        times = np.array([(one.start_time, one.time, one.end_time) for one in self.violations], float).reshape(-1, 3)
        return times - (self.block.times[0] - self.clock[0])

    def index(self, time: float) -> float:
        """The place among its rows at a time. Between sparse measurements, it is that of the last one."""
        index = float(np.interp(time, self.clock, self.indices))
        before, numbers = int(index + 1e-9), self.block.numbers
        return float(before) if numbers[min(before + 1, len(numbers) - 1)] - numbers[before] > 1 else index

    def at(self, values: Array, index: float) -> float:
        """One of its series (row,), such as its clock, at a place among its rows."""
        return float(between(values[:, None], np.array([index]))[0, 0])

    def configurations(self, indices: Array) -> Array:
        """(len(indices), channel): a linkage's joints, or else x, y and z."""
        values = between(self.path, indices)[:, self.columns]
        return values if self.robot else values @ np.eye(3)[[AXES.index(own) for own in self.needed]]

    def faults(self, time: float) -> list[Interval]:
        """What is violated at a time."""
        found = list(self._search(between(self.path, np.array([self.index(time)])), np.zeros(0, bool), None))
        for index in np.flatnonzero((self.moments[:, 0] <= time) & (time <= self.moments[:, 2])):
            own = self.violations[index]
            if all(other.constraint != own.constraint for other in found):  # as a rate, which no one pose violates
                found.append(Interval(0, 0, 0, own.depth, 0, own.constraint, own.link, own.reason))
        return found


def load(scene: Scene, name: str, source: Any, choice: Choice) -> tuple[list[Motion], list[str]]:
    """The motions in a recording, or in whatever `handrail.check` takes; and notes on them."""
    if isinstance(source, str | Path):
        blocks, notes = _episode(scene, path := Path(source), choice)
        calls, label = _calls(path, blocks[0].episode) if is_log(path) else None, str(path)
    else:
        blocks, notes, calls, label = [], [], None, name
    try:
        if not blocks:
            rows, channels, times = resolved(scene, source)
            blocks = [Block(0, "", channels, rows, np.arange(len(rows)), times)]
        motions = [
            Motion(scene, f"{name} {own.signal}".strip(), own, calls if own.signal == SENT else None) for own in blocks
        ]
    except InputError as error:
        raise InputError(f"{label}: {error}") from error
    sent = next((own for own in motions if calls and own.block.signal == SENT), None)
    for motion in motions:
        motion.sent = None if motion is sent else sent
        motion.span = min(own.block.numbers[0] for own in motions), max(own.block.numbers[-1] for own in motions)
    return motions, [f"{name}: {note}" for note in notes]


def synchronize(motions: Sequence[Motion], moving: bool) -> tuple[float, float]:
    """Put motions on one clock, and return its first and last second. Those with no times are spread over it."""
    timed = [(own, own.block.times) for own in motions if own.block.times is not None]
    for own, times in timed:
        own.clock = times - (0.0 if moving or times[0] < DATE else times[0])
    first = min((float(own.clock[0]) for own, _ in timed), default=0.0)
    last = max((float(own.clock[-1]) for own, _ in timed), default=first)
    last = last if last > first else first + UNTIMED_SECONDS
    for own in (own for own in motions if own.block.times is None):
        own.clock = first + (last - first) * (own.block.numbers - own.span[0]) / max(own.span[1] - own.span[0], 1)
    return first, last


def _episode(scene: Scene, path: Path, choice: Choice) -> tuple[list[Block], list[str]]:
    signals = choice.signals or (SIGNALS if is_log(path) else None)
    recording = open_recording(scene, path, signals, choice.channels, choice.units)
    recording.extra += () if isinstance(scene.body, Robot) else AXES[:2]
    wanted, seen, count, parts = choice.episode, set[int](), 0, dict[str, list[Block]]()
    for block in recording:
        seen.add(block.episode)
        if block.episode == (wanted := block.episode if wanted is None else wanted):
            parts.setdefault(block.signal, []).append(block)
            if (count := count + len(block.rows)) > MAX_ROWS:
                raise InputError(f"{path}: the view shows at most {MAX_ROWS:,} rows of an episode: use handrail audit")
    if not parts:
        raise InputError(f"{path}: it has no episode {wanted}, among its {len(seen):,} from {min(seen)} to {max(seen)}")
    others = [f"Only episode {wanted} is shown, of {len(seen):,}. Choose with --episode."] * (len(seen) > 1)
    return [first.then(*rest) for first, *rest in parts.values()], [*others, *recording.notes]


def _calls(path: Path, episode: int) -> Calls:
    calls, row = Calls(), 0
    for call in (own for own in Log(path) if own.episode.number == episode):
        row += len(call.sent)
        if call.outcome:
            calls.rows.append(row)
            said = call.cause.startswith(call.outcome)
            calls.words.append(call.cause if said else call.outcome + f": {call.cause}" * bool(call.cause))
    return calls
