"""How one robot follows its commands: learned from its positions, or given as a `Servo`."""

import copy
from collections.abc import Collection

import numpy as np

from handrail.arrays import Array
from handrail.filter.envelope import ALLOWANCE, CENTER, RESERVE, envelope
from handrail.filter.estimation import CHANNEL, TRACKED, Belief, advance, measure
from handrail.filter.gravity import Gravity
from handrail.filter.servo_models import Bank
from handrail.geometry.tables import DEEPEST, VERDICT, Settings
from handrail.optimize.conditions import DIRECT, Sensitivity
from handrail.optimize.motion import Forecast

NOISE, OWN_MOTION, OTHERS_MOTION = 0.002, 0.12, 0.03
"""The first assumption of the three unexplained errors: a standard deviation in metres or radians, and two shares."""
AXES_MOTION = 0.12
"""The last of them between a point's axes, which an arm's controller couples more than it does joints."""
POINT_OFFSET, JOINT_OFFSET = 0.007, 0.002
"""The standard deviation of a constant offset, of a bare channel and of a joint."""
SAG, SLIDE_SAG = 0.03, 0.005
"""A hinge sags by up to twice this many radians under its largest load, and a slide by twice this many metres."""
TRANSIENT = 0.7
"""The seconds within which a robot must have left a violation that it is in now, and that its command is not."""
BUDGET = 2**15
"""The most scans in one sweep of a forecast."""


class Tracker:
    """A `Response`, and what it has learned.

    Args:
        kinds: (channel,): `TRACKED`, `COMMANDED` or `GRIPPER`.
        hinges, slides: the channels that are a robot's joints.
        axes: those that are a point's coordinates. Like hinges, they may disturb each other: an arm may carry it.
    """

    def __init__(
        self,
        bank: Bank,
        kinds: Array,
        hinges: Collection[int] = (),
        slides: Collection[int] = (),
        axes: Collection[int] = (),
    ) -> None:
        self.bank, self.now = bank, 0.0
        self.gravity: Gravity | None = None
        self._nodes: dict[int, tuple[Array, Settings]] = {}
        channels, models = np.zeros(len(kinds), CHANNEL), bank.transitions.shape[1]
        channels["kind"], channels["variances"] = kinds, np.square([NOISE, OWN_MOTION, OTHERS_MOTION])
        sags = np.zeros(len(kinds))
        sags[list(hinges)], sags[list(slides)] = SAG, SLIDE_SAG
        channels["coupled"][[*hinges, *axes]] = channels["axis"][list(axes)] = True
        channels["variances"][list(axes), 2] = AXES_MOTION**2
        channels["coupled"] &= kinds == TRACKED
        channels["covariance"][:, 0] = np.where(sags > 0, JOINT_OFFSET, POINT_OFFSET) ** 2
        channels["covariance"][:, 1] = (sags / 2) ** 2
        positions = np.zeros((len(kinds), int(bank.delays[-1]) + 1, models))
        fits = np.zeros((len(kinds), len(bank.delays), 3, models))
        self.belief = Belief(channels, positions, positions[:, 0].copy(), fits, np.zeros(2))

    def copy(self) -> "Tracker":
        """One that learns by itself from here on."""
        other = copy.copy(self)
        other.belief = Belief(*(part.copy() for part in self.belief))
        return other

    def start(self, position: Array, velocity: Array | float = 0.0) -> None:
        """Begin an episode at `position`, which counts as the last command. What was learned stays."""
        channels = self.belief.channels
        channels["command"], channels["activity"], channels["load"] = position, 0.0, self._loads(position[None])[0]
        self.belief.clock[:], channels["missed"] = 0, 0.0
        self.set_state(position, velocity)

    def set_state(self, position: Array, velocity: Array | float | None) -> None:
        """Take a known servo's state as it is given. With no `velocity`, the model's own stays."""
        self.belief.channels["measured"], self.belief.positions[:] = position, position[:, None, None]
        if velocity is not None:
            self.belief.velocities.T[:] = velocity

    def shift(self, change: Array) -> None:
        """Move its commands and every model's response to them by `change` (channel,)."""
        self.belief.channels["command"] += change
        self.belief.positions[:] += change[:, None, None]

    def advance(self, commands: Array, idle: float = 0.0) -> None:
        """The robot was sent `commands` (row, channel), and then held the last for `idle` seconds."""
        advance(
            self.bank,
            self.belief,
            commands,
            min(int(idle / self.bank.tick + 0.5), int(self.bank.tail[-1])) if idle else 0,
        )

    def measure(self, position: Array, places: Array, far: float) -> float:
        """Learn from a position, and say how far it was outside the allowance. See `estimation.measure`."""
        return measure(self.bank, self.belief, position, self._loads(position[None])[0], places, far)

    def forecast(self, commands: Array, gradients: bool = False) -> Forecast:
        """Its response to `commands` (row, channel), the last of which is then held."""
        bank, (ticks, settings) = self.bank, self._nodes.get(len(commands)) or self._add_nodes(len(commands))
        models = np.empty((len(ticks), commands.shape[1], 2, 2), np.int32) if gradients else DIRECT.models
        if gradients:
            models[:] = bank.steps.shape[1] - 1, 0  # for the channels that are not tracked
        bounds, references, overshoots, furthest = envelope(
            bank, self.belief, commands, self._loads(commands), ticks, self.now, models
        )
        sensitivity = Sensitivity(ticks, bank.ticks_per_row, models, bank.steps, overshoots) if gradients else DIRECT
        return Forecast(
            bounds[CENTER, :-1],
            bounds[ALLOWANCE, :-1],
            bounds[RESERVE, :-1],
            references,
            furthest,
            settings,
            sensitivity,
        )

    def _add_nodes(self, rows: int) -> tuple[Array, Settings]:
        """The ticks at which a response is bounded: each row's end or, for a known servo, each tick; then the tail."""
        bank, end = self.bank, rows * self.bank.ticks_per_row
        ticks = np.concatenate(
            [np.arange(0, end + 1, bank.ticks_per_row if len(bank.delays) > 1 else 1), end + bank.tail]
        )
        transient = min(int(np.searchsorted(ticks * bank.tick, TRANSIENT)), len(ticks) - 2)
        self._nodes[rows] = ticks, Settings(VERDICT, DEEPEST, 0, 0, 1.0, True, BUDGET, transient)
        return self._nodes[rows]

    def _loads(self, rows: Array) -> Array:
        return np.zeros(rows.shape) if self.gravity is None else self.gravity.loads(rows)
