"""Turns one filter's calls into the entries of a log."""

import math
from functools import lru_cache
from pathlib import Path
from time import time as wall_clock

from handrail.arrays import Array
from handrail.filter.plant import Plant
from handrail.filter.result import FilterReport
from handrail.filter.rollout_plant import RolloutPlant
from handrail.filter.state import Decision, FilterState
from handrail.logs.format import CALL, CALL_HEAD, Episode, json_line
from handrail.logs.writer import LogWriter

Observation = tuple[FilterState | None, int, bytes, float, float]
"""The state that it belongs to, the rows executed, the position, the filter's time and the wall clock."""
UNOBSERVED: Observation = None, 0, b"", 0.0, math.nan
HEAD_SIZE, _pack = CALL_HEAD.size, CALL_HEAD.pack


class Recorder:
    """Found at a filter's `.log`. An observation waits for its decision, so that a call takes one write.

    A new `FilterState` is a new episode.

    Args:
        member: which robot of a batch. By default one that the log has not had.
    """

    def __init__(self, writer: LogWriter, member: int | None = None) -> None:
        self.writer, self.member = writer, next(writer.members) if member is None else member
        self._state: FilterState | None = None
        self._waiting: Observation | None = None
        self._episode = 0
        writer.feeders.add(self)

    @classmethod
    def of(cls, log: "Recorder | LogWriter | str | Path | None", member: int | None = None) -> "Recorder | None":
        """A recorder as it is, or a new one for a log."""
        if isinstance(log, Recorder):
            return log
        writer = LogWriter.of(log)
        return None if writer is None else cls(writer, member)

    @property
    def path(self) -> Path:
        """The file."""
        return self.writer.path

    @property
    def error(self) -> str:
        """Why the log has ended early, if it has."""
        return self.writer.error

    def close(self) -> None:
        """End the log. The filter goes on without it."""
        self.writer.close()

    def observed(self, state: FilterState, executed: int, position: Array | None) -> None:
        """Since the last entry, `executed` rows were sent, and then the robot was measured, or was not."""
        if self._waiting is not None:
            self.flush()
        self._waiting = state, executed, b"" if position is None else position.tobytes(), state.time, wall_clock()

    def decided(self, plant: Plant, state: FilterState, decision: Decision, report: FilterReport) -> None:
        """A decision is being handed over."""
        if state is not self._state:
            self._begin(plant, state)
        _, executed, position, _, began = self._waiting or UNOBSERVED
        self._waiting, now, commands, count = None, wall_clock(), decision.commands, 0
        tail = _words(report.outcome, report.cause, report.constraint, report.link, report.reason)
        if report.outcome != "passed" and decision.offered is not None:
            offered = decision.offered[-decision.rows :]  # a queue has lost its first rows
            count, tail = len(offered), offered.tobytes() + tail
        body = position + commands.tobytes() + tail
        length = HEAD_SIZE + len(body)
        head = _pack(
            length, -length, CALL, self._episode, executed, len(position) >> 3, decision.rows, len(commands), count,
            decision.candidate, report.safe, state.time, now, now - began, report.clearance, report.deviation,
            report.allowance, report.strayed,
        )  # fmt: skip
        self.writer.append(head + body)

    def flush(self) -> None:
        """Write an observation that no decision has followed. One from before an episode's first call is dropped."""
        waiting, self._waiting = self._waiting, None
        if waiting is not None and (state := waiting[0]) is self._state and state is not None:
            _, executed, position, time, clock = waiting
            length = HEAD_SIZE + len(body := position + _words("", "", None, None, ""))
            counts, numbers = (executed, len(position) >> 3, 0, 0, 0, 0), (time, clock, *[math.nan] * 4, state.strayed)
            self.writer.append(_pack(length, -length, CALL, self._episode, *counts, False, *numbers) + body)

    __del__ = flush

    def __reduce__(self) -> tuple[type, tuple[LogWriter]]:
        """A copy is another robot's, in the same log."""
        return Recorder, (self.writer,)

    def _begin(self, plant: Plant, state: FilterState) -> None:
        if self._waiting is not None and self._waiting[0] is not state:
            self.flush()
        assert state.history is not None
        self._state, self._episode = state, next(self.writer.episodes)
        states = list(plant.dynamics.states) if isinstance(plant, RolloutPlant) else None
        start, dt = state.history[-1].tolist(), float(plant.dt)
        self.writer.begin(Episode(self._episode, self.member, list(plant.channels), states, dt, plant.timed, start))


@lru_cache(maxsize=256)
def _words(outcome: str, cause: str, constraint: str | None, link: str | None, reason: str) -> bytes:
    return json_line([outcome, cause, constraint, link, reason])
