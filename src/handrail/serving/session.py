"""One client's filter, and the answer to each of its observations."""

import math
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np

from handrail.errors import HandrailError, InputError
from handrail.hosts.action_filter import ActionFilter
from handrail.hosts.journal import Journal
from handrail.serving.messages import numbers_at, pack, unpack
from handrail.serving.position import JointKeys

ACTIONS, REPORT = "actions", "handrail"
MAX_ROWS = 4096
UNMEASURED = "the client sends no joints, so where the elbow is has only been estimated"


class Session:
    """A reply holds checked actions for the rows that the client executes, and their stop in all further rows.

    Args:
        ask: gives the policy server's answer to a message.
        executed: how many rows of each chunk the client executes.
        rows: how many a reply has until the server has given a chunk.
    """

    def __init__(
        self,
        guard: ActionFilter,
        position: JointKeys,
        ask: Callable[[bytes], bytes | str],
        executed: int,
        rows: int,
    ) -> None:
        self.guard, self.position, self.ask, self.executed, self.rows = guard, position, ask, executed, rows
        self._journal, self._start = Journal(), monotonic()

    def answer(self, message: Any) -> bytes:
        """The reply to one message.

        Raises:
            InputError: if it does not say where the robot is, so that not even a stop can be checked.
        """
        guard, reply = self.guard, dict[Any, Any]()
        try:
            position = self.position(unpack(message))
        except InputError as error:
            raise InputError(f"the observation is unusable: {error}") from error
        try:
            reply, actions = self._chunk(self.ask(message))
            result = guard(actions, position, time=self._time(), rows=self.executed)
            self.rows = len(actions)
        except (HandrailError, ArithmeticError, ValueError, RuntimeError) as error:  # as from numbers that overflow
            reply, result = {}, guard.stop(position, self.executed, str(error), time=self._time())
        report, rows = result.report, np.vstack([result.actions, result.stop])
        self._journal.note(report)
        if self.position.guessed and report.safe:
            report = replace(report, safe=False, reason=UNMEASURED)
        told = {"safe": bool(report.safe), "outcome": report.outcome, "cause": report.cause, "reason": report.reason}
        told["clearance"] = float(report.clearance) if math.isfinite(report.clearance) else None
        return pack(reply | {ACTIONS: rows[np.minimum(np.arange(self.rows), len(rows) - 1)], REPORT: told})

    def _chunk(self, answer: bytes | str) -> tuple[dict[Any, Any], Any]:
        try:
            actions = numbers_at(reply := unpack(answer), ACTIONS)
            if actions.ndim != 2 or not self.executed <= len(actions) <= MAX_ROWS:
                raise InputError(f"its actions have shape {actions.shape}, and {self.executed} rows are executed")
        except InputError as error:
            raise InputError(f"the policy server's answer is unusable: {error}") from error
        return reply, actions

    def _time(self) -> float | None:
        """Moving constraints go by the seconds since the client connected."""
        return monotonic() - self._start if self.guard.filter.plant.binding.moving else None
