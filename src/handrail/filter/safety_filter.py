"""`handrail.SafetyFilter`."""

import copy
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, is_tensor, to_numpy
from handrail.constraints import Acceleration, Ball
from handrail.dynamics import Dynamics
from handrail.errors import InputError, unknown
from handrail.filter.plant import Plant
from handrail.filter.position_plant import PositionPlant
from handrail.filter.recorder import Recorder
from handrail.filter.result import FilterReport, FilterResult
from handrail.filter.rollout_plant import RolloutPlant
from handrail.filter.state import Decision, FilterState, Request
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.servo import Servo

TRACKING = ("learned", "exact")
FLOATS = (np.dtype("f2"), np.dtype("f4"))
MAX_NUMBERS = 2**24
"""The most numbers in one call's actions."""


class SafetyFilter:
    """Stands between any source of actions and a robot, and lets through only what is proved safe.

    It remembers what it sent, so each call continues from the last. Call `reset` before actions that do not.

    Args:
        scene: a scene or its file. It may be changed or assigned between calls.
        channels: the names of the actions' columns. By default the dynamics' actions, or the robot's joints.
        dt: the seconds between rows.
        tracking: `learned` allows for a robot that lags, rings and sags, and learns by how much from its positions.
            `exact` is for one that is where it was told to be.
        dynamics: how the robot moves under its actions, in place of `tracking`. A position is then its whole state.
        carried: how many more columns follow the named ones. No constraint reads them, and they need no position.
        log: a new file, or a folder for one, in which to record every call.
    """

    def __init__(
        self,
        scene: Scene | str | Path,
        channels: Sequence[str] | None = None,
        dt: float | None = None,
        tracking: str = "learned",
        dynamics: Dynamics | None = None,
        carried: int = 0,
        log: str | Path | None = None,
    ) -> None:
        self.scene, self.state = Scene.of(scene), FilterState()
        if tracking not in TRACKING:
            raise unknown("tracking", tracking, TRACKING)
        if not isinstance(dynamics, Dynamics | None):
            raise InputError(f"dynamics must be a handrail.Dynamics, not {dynamics!r:.60}")
        dt = None if dt is None else validate.number("dt", dt, 0, strict=True)
        if dynamics is not None and dt not in (None, getattr(dynamics, "dt", dt)):
            raise InputError(f"dt is {dt}, and the dynamics step by {dynamics.dt}")
        named = default_channels(self.scene, dynamics) if channels is None else validate.names("channels", channels)
        whole = (*named, *(f"column {len(named) + index + 1}" for index in range(carried)))
        self.plant: Plant
        if isinstance(dynamics, Servo):
            if dynamics.actions != named:
                raise InputError(f"the servo's channels must be the filter's: {', '.join(named)}")
            self.plant = PositionPlant(whole, len(named), dynamics.dt, False, dynamics)
        elif dynamics is None:
            self.plant = PositionPlant(whole, len(named), dt, tracking == "exact", None)
        else:
            self.plant = RolloutPlant(whole, dynamics)
        self.plant.bind(self.scene, self.state)
        self.report: FilterReport | None = None
        """The last result's."""
        _compile()
        self.log = Recorder.of(log)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("scene", "state", "plant", "report", "log"):
            raise InputError(f"a filter's {name} cannot be assigned: make a new filter")
        vars(self)[name] = Scene.of(value) if name == "scene" else Recorder.of(value) if name == "log" else value

    @property
    def channels(self) -> Sequence[str]:
        """The names of the actions' columns."""
        return self.plant.channels

    def __call__(
        self, actions: Any, position: Any, executed: int | None = None, time: float | None = None
    ) -> FilterResult:
        """Filter some actions. A call that raises changes nothing.

        Args:
            actions: one action (channel,), a chunk (row, channel), or candidates (candidate, row, channel) with the
                best first. An array or a tensor.
            position: as measured now, (channel,).
            executed: how many rows of the last result were sent, its stop's included. By default, all its actions.
            time: on the clock of moving constraints, which need it in an episode's first call. By default it goes on
                by `dt` for each row.
        """
        given = numbers("the actions", actions)
        if not 0 < given.ndim <= 3 or given.shape[-1] != len(self.plant.channels) or not 0 < given.size <= MAX_NUMBERS:
            raise InputError(f"the actions have shape {given.shape}, for the channels {', '.join(self.channels)}")
        if position is None:
            raise InputError("give the position, as it is measured now")
        self.observe(position, executed, time)
        candidates = np.array(given.reshape((1,) * (3 - given.ndim) + given.shape), order="C")
        narrow = isinstance(actions, np.ndarray) and actions.dtype in FLOATS
        like = actions if narrow or (is_tensor(actions) and actions.is_floating_point()) else given
        received = None if like.itemsize == 8 else partial(_rounded, like=like)
        decision = self.decide(Request(candidates, candidates.shape[1], received))
        report, commands, rows = self.commit(decision), _like(decision.commands, like), decision.rows
        return FilterResult(
            commands[:rows] if given.ndim > 1 else commands[0], commands[rows:], report, decision.candidate
        )

    def reset(self) -> None:
        """Start a new episode. What is known of the robot's tracking stays."""
        self.state, self.report = FilterState(), None

    def observe(self, position: Any, executed: int | None = None, time: float | None = None) -> None:
        """The first part of a call: take in what has happened since the last. With no position, carry on from that."""
        state, plant = self.state, self.plant
        count = (
            state.unsent if executed is None else validate.integer("executed", executed, 0, len(state.ahead) + 2**20)
        )
        if count and state.history is None:
            raise InputError(f"executed is {count}, and this is an episode's first call")
        time = None if time is None else validate.number("time", time)
        plant.bind(self.scene, state)
        if (
            position is not None
            and not np.isfinite(position := np.array(plant.read(numbers("the position", position)))).all()
        ):
            raise InputError("the position holds NaN or infinity")
        if time is None and state.given_time is None and plant.binding.moving:
            raise InputError(f"{plant.binding.moving} moves: give the time, to say what time it is in the scene")
        if time is not None and state.given_time is not None and time < state.given_time:
            raise InputError(
                f"the time went back from {state.given_time:g} to {time:g}: for a new episode, call reset()"
            )
        unmoved = position is None or (
            state.position is not None and np.array_equal(position, state.position[: len(position)])
        )
        if not count and unmoved and state.history is not None and time in (None, state.given_time):
            return
        state.time += count * plant.dt
        idle = 0.0
        if time is not None and (state.given_time is None or time > state.given_time):
            idle = 0.0 if state.given_time is None else max(time - state.time, 0.0)
            state.time = state.given_time = time
        plant.observe(state, state.send(count), idle, position)
        if self.log is not None:
            self.log.observed(state, count, position)

    def decide(self, request: Request) -> Decision:
        """The second part: what to send. Only `commit` remembers it, so several requests may be tried."""
        self.plant.bind(self.scene, self.state)
        return self.plant.decide(self.state, request)

    def blocks(self, request: Request) -> bool:
        """Whether the first candidate runs into a constraint, so that others are worth asking for."""
        return self.plant.blocks(self.state, request)

    def commit(self, decision: Decision) -> FilterReport:
        """The last part: the decision's actions are being handed over."""
        self.state.hand_over(decision)
        self.plant.remember(self.state, decision)
        vars(self)["report"] = report = FilterReport(**decision.fields)
        if self.log is not None:
            self.log.decided(self.plant, self.state, decision, report)
        return report

    def copy(self) -> "SafetyFilter":
        """A filter for another robot, which knows what this one does."""
        other = copy.copy(self)
        other.report, other.state, other.plant = None, copy.copy(self.state), self.plant.copy()
        other.log = copy.copy(self.log)
        return other


def default_channels(scene: Scene, dynamics: Dynamics | None = None) -> tuple[str, ...]:
    """The names of actions that were given none."""
    if dynamics is not None and hasattr(dynamics, "actions"):
        return tuple(dynamics.actions)
    if isinstance(body := scene.body, Robot):
        return body.default_channels()
    raise InputError('give channels, the names of the action columns, such as ["x", "y"]')


def numbers(what: str, values: Any) -> Array:
    """Any array, tensor or list of numbers, in float64."""
    try:
        return to_numpy(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, not {values!r:.60}".replace("\n", " ")) from error


def _like(commands: Array, like: Any) -> Any:
    return like.new_tensor(commands) if is_tensor(like) else commands.astype(like.dtype)


def _rounded(commands: Array, like: Any) -> Array:
    return to_numpy(like.new_tensor(commands, device="cpu") if is_tensor(like) else commands.astype(like.dtype))


@cache
def _compile() -> None:
    """Compile or load every kernel that a call may need, by filtering one blocked chunk."""
    plant, state = PositionPlant(("x", "y"), 2, 0.1, False, None), FilterState()
    plant.bind(Scene([*(Ball([index, 0.0], 0.2) for index in range(3)), Acceleration(5.0)]), state)
    plant.observe(state, state.ahead, 0.0, np.array([-0.5, 0.0]))
    decision = plant.decide(state, Request(np.linspace([-0.45, 0.0], [0.5, 0.0], 16)[None], 16))
    plant.observe(state, decision.commands[:1], 0.0, np.array([-0.49, 0.0]))
