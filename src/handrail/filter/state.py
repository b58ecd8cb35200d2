"""What a safety filter remembers of an episode, and what it is asked and answers in one call."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.filter.bypass import Bypass

HISTORY = 4
"""The commands that are kept: as many as a limit on the jerk of a velocity looks back."""
STUCK_TIME = 1.0
"""A filter is stuck when for this many seconds the robot has covered under `STUCK_SHARE` of what was asked of it."""
STUCK_SHARE = 0.1
STALLED_SHARE = 0.3
"""One call has stalled if it covers less than this share."""


class Request(NamedTuple):
    """Actions to filter, in float64."""

    candidates: Array
    """(candidate, row, channel), the best first."""
    rows: int
    """How many rows are handed over. The others are a look-ahead: they are steered, and need not be safe."""
    received: Callable[[Array], Array] | None = None
    """The numbers that the caller will receive for some commands (row, channel), after its rounding and clipping."""
    fixed: Array | None = None
    """(row, channel): true for entries that must not change."""
    correct: bool = True
    """Whether what is unsafe is corrected, and not only stopped."""
    keep_unsafe: bool = False
    ranked: bool = True
    """Whether the candidates after the first are in order. If not, those nearest to the last choice come first."""


class Decision(NamedTuple):
    """An answer that has not been committed to."""

    commands: Array
    """The actions, and then the stop."""
    rows: int
    """How many of them are actions."""
    fields: dict[str, Any]
    """Those of its report."""
    candidate: int = 0
    offered: Array | None = None
    """The actions of that candidate."""
    memory: Any = None
    """Whatever else the next call should know."""


@dataclass
class Progress:
    """How far the robot has got since the filter began to intervene, beside how far it was asked to go."""

    anchor: Array | None = None
    """Where the count began, or None if that is at the next call's start."""
    asked: float = 0.0
    seconds: float = 0.0
    stalled: bool = False
    stuck: bool = False
    pace: float = 0.0
    """The distance a second that the last call asked for."""

    def after(self, start: Array, end: Array, asked: float, seconds: float, dropped: float) -> "Progress":
        """The same once the robot goes from `start` to `end`, where it was asked to cover the distance `asked`.

        The last `dropped` seconds of the call before were never sent.
        """
        stalled, pace = float(np.linalg.norm(end - start)) < STALLED_SHARE * asked, asked / seconds
        anchor, dropped = start if self.anchor is None else self.anchor, min(dropped, self.seconds)
        asked, seconds = self.asked - self.pace * dropped + asked, self.seconds - dropped + seconds
        if seconds < STUCK_TIME * (1 - 1e-9):
            return Progress(anchor, asked, seconds, stalled, self.stuck and stalled, pace)
        return Progress(stalled=stalled, stuck=float(np.linalg.norm(end - anchor)) < STUCK_SHARE * asked)


@dataclass
class FilterState:
    """Its arrays are replaced and never changed, so a shallow copy is a snapshot."""

    history: Array | None = None
    """(`HISTORY`, channel): the last commands that were sent, the newest last."""
    ahead: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """What has been checked and not yet sent: the rest of the last actions, and then their stop."""
    unsent: int = 0
    """How many of those rows are actions."""
    position: Array | None = None
    """The last measurement, or None if there has been none."""
    time: float = 0.0
    given_time: float | None = None
    """The last time that the caller gave."""
    offered: Array | None = None
    """The last row of the policy's own actions whose time has come."""
    offering: Array | None = None
    """The policy's actions for the rows that are ahead."""
    top_steps: tuple[float, float] = (0.0, 0.0)
    """The policy's longest step so far: over its channels together, and in any one."""
    progress: Progress | None = None
    plan: Array | None = None
    """The chosen candidate's rows that are still to come, its look-ahead included."""
    bypass: Bypass = field(default_factory=Bypass)
    cramped: bool | None = None
    """Whether the robot started within its allowance of something and has yet to get clear, once that is known."""
    fault: str = ""
    """Why nothing but the stop may be sent now."""
    strayed: float = 0.0
    memory: Any = None
    """What the plant kept of the last decision, and `elapsed` the rows that have been sent since."""
    elapsed: int = 0

    def hand_over(self, decision: Decision) -> None:
        """The decision's commands are now what lies ahead."""
        self.ahead, self.unsent, self.offering = decision.commands, decision.rows, decision.offered

    def send(self, count: int) -> Array:
        """Take the next `count` rows as sent, and return them. Beyond the stop, the last row is sent again."""
        sent = self.ahead[:count]
        if count > len(sent) and self.history is not None:
            sent = np.vstack(
                [
                    sent.reshape(-1, self.history.shape[1]),
                    np.tile(sent[-1] if len(sent) else self.history[-1], (count - len(sent), 1)),
                ]
            )
        if count and self.history is not None:
            self.history = sent[-HISTORY:] if count >= HISTORY else np.concatenate([self.history[count:], sent])
        if count and self.offering is not None and len(self.offering):
            self.offered, self.offering = self.offering[min(count, len(self.offering)) - 1], self.offering[count:]
        self.plan = None if self.plan is None else self.plan[count:]
        self.ahead, self.unsent = self.ahead[count:], max(self.unsent - count, 0)
        return sent
