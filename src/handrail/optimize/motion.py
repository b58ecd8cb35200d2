"""What some commands must satisfy: the scene, from a given start, for the commands and for the robot's response."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from handrail.arrays import Array
from handrail.checking import Checker, Verdict
from handrail.geometry.sweep import NO_REFERENCES, NO_WIDTHS
from handrail.geometry.tables import STRICT, Settings
from handrail.optimize.conditions import Sensitivity
from handrail.optimize.layout import NO_STENCIL, Layout, path_of
from handrail.optimize.retiming import between, progress, run_up, utilization
from handrail.optimize.stopping import Stopper

ROUNDS = 24
"""The most rounds of the optimiser in one problem, over all candidates and first guesses."""


class Forecast(NamedTuple):
    """Where the robot will be: within some widths of a path (node, channel + 1), from now until it has settled."""

    path: Array
    allowance: Array
    """The widths that a verdict rests on."""
    reserve: Array
    """Wider ones, which new commands aim for. They leave room for what the next measurement may show."""
    references: Array
    """(2, 2, 2, channel + 1): for the allowance and for the reserve, where it is now and where it would rest under
    its last command, and then the widths of those."""
    furthest: float
    """How far from its command the allowance lets any channel be."""
    settings: Settings
    """How to sweep it."""
    sensitivity: Sensitivity

    def widths(self, reserve: bool) -> tuple[Array, Array]:
        """The reserve or the allowance, and the references with the same."""
        return (self.reserve, self.references[1]) if reserve else (self.allowance, self.references[0])


class Response(Protocol):
    """How a robot follows its commands."""

    def forecast(self, commands: Array, gradients: bool = False) -> Forecast:
        """Its response to `commands` (row, channel), the last of which is then held."""


class Attempt(NamedTuple):
    """Some commands, and what the checker made of them."""

    commands: Array
    path: Array
    verdict: Verdict
    """On the commands' own path."""
    forecast: Forecast | None = None
    response: Verdict | None = None
    """On the forecast, if the commands passed."""

    @property
    def passed(self) -> bool:
        """Whether both did."""
        return self.verdict.passed and (self.response is None or self.response.passed)

    @property
    def clearance(self) -> float:
        """The least clearance seen, or minus infinity if that is not known."""
        least = min(self.verdict.least[0], np.inf if self.response is None else self.response.least[0])
        return least if least == least else -np.inf


class MotionProblem:
    """Commands are (row, channel) in float64.

    Args:
        easing: `RATCHET` if the start is given, and may lie in a violation.
        budget: the most scans that one sweep may take.
        moving: (channel,): with it, commands are followed by a stop in the channels where it is true.
        received: the numbers that will be handed over for some commands, which are the ones to check.
    """

    def __init__(
        self,
        checker: Checker,
        layout: Layout,
        response: Response | None = None,
        easing: int = STRICT,
        budget: int = 2**18,
        received: Callable[[Array], Array] | None = None,
        moving: Array | None = None,
    ) -> None:
        self.stopper = None if moving is None else Stopper(checker, layout, moving)
        self.checker, self.layout, self.response, self.received = checker, layout, response, received
        self.lead = max(len(layout.head) - 1, 0)
        self.settings = Settings(0, easing, self.lead, layout.tail, 1.0, False, budget)
        self.rounds = ROUNDS

    def spend(self) -> bool:
        """Count one round of the optimiser. False if there were none left."""
        self.rounds -= 1
        return self.rounds >= 0

    def with_stop(self, commands: Array) -> Array:
        """`commands`, and then the rows that bring them to rest."""
        return commands if self.stopper is None else np.concatenate([commands, self.stopper(commands)])

    def path(self, commands: Array) -> Array:
        """The head, the commands and the tail, with their times."""
        return path_of(self.layout, commands)

    def attempt(self, commands: Array, reserve: bool = False, rounded: bool = True) -> Attempt:
        """Ask the checker, with the response's `reserve` or with only its allowance.

        Commands that are `rounded` are first made into what will be received.
        """
        commands = self.received(commands) if rounded and self.received else commands
        path = path_of(self.layout, commands)
        verdict = self.checker.prove(path, self.settings, NO_WIDTHS, NO_REFERENCES)
        if verdict.passed and len(self.layout.stencil):  # the rates as they are written must hold too
            written = path_of(self.layout._replace(stencil=NO_STENCIL), commands)
            written[len(written) - self.layout.tail :] = path[len(written) - self.layout.tail :]
            if not (other := self.checker.prove(written, self.settings)).passed:
                return Attempt(commands, written, other)
        if self.response is None or not verdict.passed:
            return Attempt(commands, path, verdict)
        forecast = self.forecast(commands, path)
        response = self.checker.prove(forecast.path, forecast.settings, *forecast.widths(reserve))
        return Attempt(commands, path, verdict, forecast, response)

    def forecast(self, commands: Array, path: Array, gradients: bool = False) -> Forecast:
        """The robot's response to `commands`, whose `path` this is."""
        assert self.response is not None
        if len(self.layout.stencil):
            commands = np.ascontiguousarray(path[len(self.layout.head) :][: len(commands), :-1])
        return self.response.forecast(commands, gradients)

    def utilization(self, commands: Array) -> Array:
        """(order, row): the share of the limits on rates that is used, from the start on."""
        shares = utilization(self.checker.binding.world, self.checker.rules, self.path(commands))[:, self.lead :]
        shares[:, 0] = 0
        return shares

    def paced(self, commands: Array, *others: Array, gently: bool = False) -> list[Array]:
        """`commands` followed no faster than the speed limits allow, and `others` slowed in the same way.

        `gently`, they also gain speed along their path no faster than the limits on acceleration allow.
        """
        start = self.layout.head[self.lead :]
        count = len(start) + len(commands)
        reached = progress(self.utilization(commands)[1, :count])
        if gently and self.stopper is not None:
            summed = self.path(commands)  # its second differences are the steps
            summed = np.concatenate([summed[:1], summed])
            summed[0, -1] -= self.layout.dt
            summed[:, :-1] = (summed[:, :-1] - summed[0, :-1]).cumsum(0)
            speeds = utilization(self.checker.binding.world, self.checker.rules, summed)[2, self.lead + 1 :][:count]
            if np.isfinite(speeds).all() and speeds.any():
                reached = run_up(speeds, np.arange(count, dtype=float) if reached is None else reached)
        if reached is None or (reached == np.arange(count)).all():
            return [commands, *others]
        return [between(np.vstack([start, rows]), reached[len(start) :]) for rows in (commands, *others)]

    @cached_property
    def only_speeds(self) -> bool:
        """Whether going more slowly is enough to meet every limit on a rate."""
        rates = self.checker.rules[["order", "sign", "low"]].tolist()
        return not len(self.layout.stencil) and all(not order or (order == 1 and sign > 0 >= low) for order, sign, low in rates)

    @cached_property
    def unpaced(self) -> "MotionProblem":
        """The same for the commands' shape alone: with no limit on rates, and a robot that is exact."""
        checker = Checker(self.checker.binding, self.checker.rules[self.checker.rules["order"] == 0])
        return MotionProblem(checker, self.layout, None, self.settings.easing, self.settings.budget)
