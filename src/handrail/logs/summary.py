"""What a log says of a whole run."""

import math
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.logs.reader import CUT_SHORT, Call, Log

BLAMES = re.compile(
    r"stuck on (.+?): |(.+) is violated by |too close to (.+) to prove|nothing is proved against (.+?): |(.+) gives NaN"
    r"|the robot is in (.+), and goes no deeper",
    re.DOTALL,
)
"""The causes that name a constraint."""
NUMBER = re.compile(r"(?<![\w.])-?\d+\.\d+(e[-+]\d+)?")
MAX_SHOWN = 20
"""The most causes that are printed."""


@dataclass(frozen=True)
class Summary:
    """How often a filter stepped in, why, and how well the robot followed."""

    episodes: int = 0
    calls: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    """The calls with each outcome."""
    unsafe: int = 0
    """The calls whose result was not proved safe."""
    blamed: dict[str, int] = field(default_factory=dict)
    """The changed calls that each constraint caused, or else each other cause, the most first."""
    tracking_rms: dict[str, float] = field(default_factory=dict)
    """For each channel, of the measured position less the last command before it."""
    tracking_max: dict[str, float] = field(default_factory=dict)
    strayed: int = 0
    """The measurements that were outside what the filter had allowed for."""
    seconds: float = 0.0
    """The length of all episodes, on the filter's clock."""
    stuck_seconds: float = 0.0
    slowest_call: float = 0.0
    """In seconds, from a measurement to its result."""
    closed: bool = False
    """Whether the log was closed, and not cut short."""

    @property
    def changed(self) -> float:
        """The share of calls whose actions did not pass untouched."""
        return 1 - self.outcomes.get("passed", 0) / self.calls if self.calls else 0.0

    def to_dict(self) -> dict[str, Any]:
        """The fields, and `changed`."""
        return {**asdict(self), "changed": self.changed}

    def __str__(self) -> str:
        outcomes = ", ".join(f"{count:,} {name}" for name, count in self.outcomes.items() if name != "passed")
        blamed = [f"{count:,} {name}" for name, count in self.blamed.items()]
        blamed[MAX_SHOWN:] = [f"and {len(blamed) - MAX_SHOWN:,} more"] * (len(blamed) > MAX_SHOWN)
        tracking = [
            f"{name}: {rms:.3g} rms, {self.tracking_max[name]:.3g} at most" for name, rms in self.tracking_rms.items()
        ]
        sections = {
            "calls": [f"{self.calls:,} in {self.episodes:,} episode{'s' * (self.episodes != 1)}, {self.seconds:.2f} s"],
            "changed": [f"{self.changed:.1%}" + f" ({outcomes})" * bool(outcomes)],
            "to blame": blamed,
            "stuck": [f"{self.stuck_seconds:.2f} s"],
            "not safe": [f"{self.unsafe:,} calls"],
            "tracking": tracking + [f"outside its allowance {self.strayed:,} times"] * bool(self.strayed),
            "slowest call": [f"{1000 * self.slowest_call:.3g} ms"],
            "note": [CUT_SHORT] * (not self.closed),
        }
        return "\n".join(
            f"{title * (not index):<14}{line}" for title, lines in sections.items() for index, line in enumerate(lines)
        )


def blame(cause: str) -> str:
    """The constraint that a report's `cause` names or, if it names none, the cause without its measurements."""
    found = BLAMES.match(cause)
    return found[found.lastindex or 0] if found else NUMBER.sub("...", cause)


def summarize(path: str | Path) -> Summary:
    """The summary of a log, in one pass and in flat memory."""
    log, tally = Log(path), _Tally()
    for call in log:
        tally.add(call)
    return tally.summary(log.closed)


@dataclass
class _Robot:
    """One member of a batch, as of its last entry."""

    call: Call
    command: Array
    stuck: bool = False


class _Tally:
    def __init__(self) -> None:
        self.robots: dict[int, _Robot] = {}
        self.outcomes, self.blamed = Counter[str](), Counter[str]()
        self.errors: dict[str, list[float]] = {}
        """For each channel: the count, the sum of squares and the largest."""
        self.episodes = self.unsafe = self.strayed = 0
        self.seconds = self.stuck = self.slowest = 0.0

    def add(self, call: Call) -> None:
        episode, robot = call.episode, self.robots.get(call.episode.member)
        if robot is not None and robot.call.episode is episode:
            self._wait(robot, call.time - robot.call.time)
            robot.call, robot.command = call, call.sent[-1] if len(call.sent) else robot.command
            if call.measured is not None and episode.states is None:
                self._track(episode.channels, call.measured.tolist(), robot.command.tolist())
        else:
            self._finish(robot)
            self.robots[episode.member] = robot = _Robot(call, np.array(episode.start))
            self.episodes += 1
        self.strayed += call.strayed > 0
        if call.outcome:
            robot.stuck = call.outcome == "stuck"
            self.outcomes[call.outcome] += 1
            self.unsafe += not call.safe
            self.slowest = max(self.slowest, call.seconds)
            if call.outcome != "passed":
                self.blamed[blame(call.cause)] += 1

    def summary(self, closed: bool) -> Summary:
        for robot in self.robots.values():
            self._finish(robot)
        return Summary(
            self.episodes,
            self.outcomes.total(),
            dict(self.outcomes.most_common()),
            self.unsafe,
            dict(self.blamed.most_common()),
            {name: math.sqrt(squares / count) for name, (count, squares, _) in self.errors.items()},
            {name: largest for name, (_, _, largest) in self.errors.items()},
            self.strayed,
            self.seconds,
            self.stuck,
            self.slowest,
            closed,
        )

    def _track(self, channels: list[str], measured: list[float], command: list[float]) -> None:
        for name, position, target in zip(channels, measured, command, strict=False):
            own, error = self.errors.setdefault(name, [0, 0.0, 0.0]), abs(position - target)
            own[:] = own[0] + 1, own[1] + error * error, max(own[2], error)

    def _wait(self, robot: _Robot, seconds: float) -> None:
        self.seconds += seconds
        self.stuck += seconds * robot.stuck

    def _finish(self, robot: _Robot | None) -> None:
        """An episode's last actions are taken to have been sent."""
        if robot is not None:
            self._wait(robot, len(robot.call.actions) * robot.call.episode.dt)
