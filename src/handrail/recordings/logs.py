"""A filter's log as a recording."""

from collections.abc import Iterator, Sequence

import numpy as np

from handrail.arrays import Array
from handrail.logs.format import Episode
from handrail.logs.reader import CUT_SHORT, Call, Log
from handrail.recordings.block import Block
from handrail.recordings.naming import SI, Naming
from handrail.recordings.recording import Recording

SIGNALS = SENT, MEASURED, PROPOSED = "sent", "measured", "proposed"
BLOCK_ROWS = 2**12
SHORTEST_STEP = 1e-6
"""Where a caller's clock leaves rows no time, each still takes this share of `dt`."""
ROLLED_OUT = "The actions are not positions, so only the measured states are audited, each with its next action."


class LogRecording(Recording):
    """Row 0 is an episode's start, and row n its nth command. The last call's actions are taken to have been sent."""

    def blocks(self) -> Iterator[Block]:
        signals, log, runs = self.chosen(SIGNALS, (SENT, MEASURED)), Log(self.path), dict[int, _Run]()
        for call in log:
            run, self.done = runs.get(call.episode.member), log.done
            if run is None or run.episode is not call.episode:
                yield from self._flush(run, True) if run else ()
                run = runs[call.episode.member] = _Run(call, signals)
            run.add(call)
            if run.waiting >= BLOCK_ROWS:
                yield from self._flush(run, False)
        for run in runs.values():
            yield from self._flush(run, True)
        self.notes += [CUT_SHORT] * (not log.closed)

    def _flush(self, run: "_Run", final: bool) -> Iterator[Block]:
        episode = run.episode
        if final:
            run.finish()
        self.notes += [ROLLED_OUT] * (run.rolled and ROLLED_OUT not in self.notes)
        for signal, parts in run.parts.items():
            if parts:
                values, numbers, times = map(np.concatenate, zip(*parts, strict=True))
                if signal not in run.namings:
                    names = [*(episode.states or ()), *episode.channels][: values.shape[1]]
                    run.namings[signal] = Naming(self.scene, names, SI, self.extra)
                naming, clock = run.namings[signal], times if episode.timed else None
                own = naming.channels, naming(values), numbers, clock, episode.dt, episode.member
                yield Block(episode.number, signal, *own)
            parts.clear()
        run.waiting = 0


class _Run:
    """One episode's rows, as values (row, column), their numbers and their times."""

    def __init__(self, call: Call, signals: Sequence[str]) -> None:
        self.episode: Episode = call.episode
        self.rolled, self.waiting = call.episode.states is not None, 0
        self.parts: dict[str, list[tuple]] = {own: [] for own in signals if own == MEASURED or not self.rolled}
        self.namings: dict[str, Naming] = {}
        self.row, self.time, self.command = 0, call.time, np.array(call.episode.start)
        self.proposed, self.actions = call.proposed[:0], call.actions[:0]
        """The last call's rows that are still to be sent."""
        self.measured: tuple[Array, float] | None = None
        self._put(self.command[None], self.command[None], [0], [call.time])

    def add(self, call: Call) -> None:
        dt, count = self.episode.dt, len(call.sent)
        if count:
            self._send(call.sent, min(max((call.time - self.time) / count, SHORTEST_STEP * dt), dt))
        if call.time - self.time >= dt:  # the robot has waited, and an obstacle may have moved
            self._put(self.command[None], self.command[None], [self.row], [call.time])
            self.time = call.time
        if call.outcome:
            self.proposed, self.actions = call.proposed, call.actions
        if call.measured is not None and MEASURED in self.parts:
            self._measure(call.measured, max(call.time, self.time))
        self.time = max(call.time, self.time)

    def finish(self) -> None:
        if len(self.actions):
            self._send(self.actions, self.episode.dt)

    def _send(self, rows: Array, step: float) -> None:
        """Rows that the policy did not propose, such as those of a stop, stand in its signal too."""
        count, proposed = np.arange(1, len(rows) + 1), rows
        if PROPOSED in self.parts:
            own = self.proposed[: len(rows)]
            proposed = np.vstack([np.where(np.isfinite(own), own, rows[: len(own)]), rows[len(own) :]])
        self._put(rows, proposed, self.row + count, self.time + step * count)
        self.row, self.time, self.command = self.row + len(rows), self.time + step * len(rows), rows[-1]
        self.proposed, self.actions = self.proposed[len(rows) :], self.actions[len(rows) :]

    def _measure(self, position: Array, time: float) -> None:
        if self.rolled:
            position = np.append(position, self.actions[0] if len(self.actions) else self.command)
        before, latest = self.measured or (position if self.rolled else position[: len(self.command)], -np.inf)
        position = np.append(position[: len(before)], before[len(position) :])
        time = max(time, latest + SHORTEST_STEP * self.episode.dt)
        self.measured = position, time
        self.parts[MEASURED].append((position[None], [self.row], [time]))
        self.waiting += 1

    def _put(
        self, sent: Array, proposed: Array, numbers: Sequence[int] | Array, times: Sequence[float] | Array
    ) -> None:
        for signal, rows in ((SENT, sent), (PROPOSED, proposed)):
            if signal in self.parts:
                self.parts[signal].append((rows, numbers, times))
        self.waiting += len(sent)
