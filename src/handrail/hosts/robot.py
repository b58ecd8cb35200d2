"""Puts a safety filter into a LeRobot robot's `send_action`."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Condition, Thread
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.errors import InputError, UnsafeError, unknown
from handrail.filter.result import FilterReport
from handrail.filter.safety_filter import SafetyFilter
from handrail.filter.state import Request
from handrail.hosts.journal import LOGGER, Journal
from handrail.hosts.motors import Motors
from handrail.hosts.patches import Patches
from handrail.robots.robot import Robot
from handrail.robots.units import POSITION, JointUnits, refuse_missing
from handrail.scene import Scene

LEROBOT_FPS = 30
"""The rate of LeRobot's rollout, recording and async client, unless they are given another."""
FRESH = 0.5
"""An observation that is younger than this many rows serves as the measured position. Otherwise the motors are read."""
LATE = 2.0
"""When no command has come for this many rows, the rest of the last one's stop is sent."""
SAME = 1e-6
"""A robot has sent what it was given if its joints differ by no more radians or metres than this."""

_BY_SCENE: "WeakValueDictionary[int, RobotGuard]" = WeakValueDictionary()


class Clock(NamedTuple):
    """In seconds. A simulated robot may bring its own."""

    now: Callable[[], float] = time.perf_counter
    sleep: Callable[[float], None] = time.sleep


class RobotGuard:
    """Found at `.guard` on a guarded robot. Every command passes its filter, after the robot's own clipping.

    It gives the scene's robot the calibration of the real one. The scene may be changed or assigned at any time.

    Args:
        dt: the seconds between commands. Commands that keep coming sooner wait their turn.
        tracking, log: as in `SafetyFilter`.
    """

    def __init__(
        self,
        robot: Any,
        scene: Scene | str | Path,
        dt: float = 1 / LEROBOT_FPS,
        tracking: str = "learned",
        log: str | Path | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.scene, self.dt, self.tracking = scene, validate.number("dt", dt, 0, strict=True), tracking
        self.clock, self.motors, self.removed = clock or Clock(), Motors(robot), False
        self.report: FilterReport | None = None
        """On the last command."""
        self._log = log
        self.commands = 0
        """How many have been sent."""
        self._send, self._journal, self._turn = robot.send_action, Journal(), Condition()
        self._filter: SafetyFilter | None = None
        self._calibrated: Robot | None = None
        self._stopper: Thread | None = None
        self.reset()
        self._body()
        if not self.motors.await_calibration:
            self._bind()
        self._patch = patch = Patches()
        self._connect, self._disconnect = getattr(robot, "connect", None), getattr(robot, "disconnect", None)
        for name in ("send_action", "get_observation", "connect", "disconnect"):
            if hasattr(robot, name):
                patch(robot, name, getattr(self, name))
        patch(robot, "guard", self)

    @staticmethod
    def of(scene: Any) -> "RobotGuard | None":
        """That of a guarded robot, or of the latest robot that was guarded with this very scene."""
        found = getattr(scene, "guard", None) or _BY_SCENE.get(id(scene))
        fits = isinstance(found, RobotGuard) and (found.scene is scene or hasattr(scene, "guard"))
        return found if fits and found and not found.removed else None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("dt", "tracking") and name in vars(self):
            raise InputError(f"a robot guard's {name} cannot be assigned: call remove(), and guard the robot again")
        if name == "scene":
            _BY_SCENE[id(value := Scene.of(value))] = self
        vars(self)[name] = value

    def _body(self) -> Robot:
        if not isinstance(body := Scene.of(self.scene).robot, Robot):
            raise InputError("to guard a robot, the scene needs a [robot] table with its URDF or MJCF")
        return body

    def _bind(self) -> SafetyFilter:
        """The filter, for the scene as it is now."""
        scene = Scene.of(self.scene)
        if (body := self._body()) is not self._calibrated:
            body = self.motors.calibrate(body)
            units = JointUnits(body, self.motors.names, stated=True)
            refuse_missing(body, units.channels, units.names)
            if self._filter is not None and not units.converts_as(self.units):
                raise InputError("the scene's robot has other joints or units now: guard the robot again")
            for name, (low, high) in self.motors.limits().items():
                column = units.names.index(name)
                units.low[column], units.high[column] = max(units.low[column], low), min(units.high[column], high)
            self.units: JointUnits = units
            scene.robot = self._calibrated = body
        if self._filter is None:
            self._filter = SafetyFilter(scene, self.units.channels, self.dt, self.tracking, log=self._log)
        elif self._filter.scene is not scene:
            self._filter.scene = scene
        return self._filter

    @property
    def filter(self) -> SafetyFilter:
        """Its channels are the joints of the robot's `action_features`, in radians and metres."""
        with self._turn:
            return self._bind()

    @property
    def measured(self) -> Array | None:
        """(channel,): the position at the last command, in radians and metres."""
        return None if self._filter is None else self._filter.state.position

    def reset(self) -> None:
        """Start a new episode, as after the robot was moved by hand. What is known of its tracking stays."""
        with self._turn:
            self._start: float | None = None
            self._slot, self._sent, self.report = -math.inf, 0, None
            self._reading: Mapping[str, Any] = {}
            self._read_at = -math.inf
            self._stop: Array = np.zeros((0, 0))
            if self._filter is not None:
                self._filter.reset()

    def remove(self) -> None:
        """Bring the robot to its checked stop, and leave it as it was before it was guarded."""
        self._finish()
        self.removed = True
        if self._filter is not None and self._filter.log is not None:
            self._filter.log.close()
        self._patch.undo()

    def connect(self, *args: Any, **kwargs: Any) -> Any:
        """The robot's own. It begins an episode, and refuses a reading that fits no pose."""
        assert self._connect is not None
        result = self._connect(*args, **kwargs)
        with self._turn:
            self.reset()
            if not self.motors.await_calibration:
                self._bind()
                self.units.refuse_impossible(self._row(self.motors.read()))
        return result

    def disconnect(self, *args: Any, **kwargs: Any) -> Any:
        """The robot's own, after the checked stop."""
        assert self._disconnect is not None
        try:
            self._finish()
        finally:
            result = self._disconnect(*args, **kwargs)
        return result

    def get_observation(self) -> Any:
        """The robot's own. Its joints are kept for the next command."""
        with self._turn:
            asked = self.clock.now()
            observation = self.motors.observe()
            self._reading = {name: observation[name] for name in self.motors.names if name in observation}
            self._read_at = asked
            return observation

    def send_action(self, action: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Send what the filter makes of `action`, and return that. A joint that it lacks keeps its last command."""
        if not isinstance(action, Mapping):
            raise InputError(f"an action must be a dictionary of {', '.join(self.motors.names)}, not {action!r:.60}")
        given = {name: value for name, value in action.items() if str(name).endswith(POSITION)}
        for name in given.keys() - self.motors.names:
            raise unknown("joint in the action:", name, self.motors.names)
        with self._turn:
            guard, dt = self._bind(), self.dt
            if (early := self._slot - self.clock.now()) > 0:  # one command may come a row early, as after a pause
                self.clock.sleep(early)
            if self.motors.clips or self.clock.now() - self._read_at > FRESH * dt:
                self._reading = self.motors.read()
            given, slot = self.motors.clipped(given, self._reading), max(self._slot + dt, self.clock.now())
            last = self._observe(guard, slot)
            self._sent, self._read_at = 0, -math.inf
            wanted = self._row(dict(zip(self.units.names, self.units.to_readings(last), strict=True)) | given)
            offered = np.where([name in given for name in self.units.names], self.units.reached(wanted), last)
            decision = guard.decide(Request(offered[None, None], 1, self._received))
            self.report, command = guard.commit(decision), decision.commands[0]
            self._stop = self._stop[:0]
            result = self._write(command, given, command == offered, *args, **kwargs)
            self._slot = slot
            if (decision.commands[-1] != command).any():
                self._stop = decision.commands[1:]
                self._watch()
            self._journal.note(self.report)
            return result

    def snapshot(self) -> SafetyFilter:
        """A copy of the filter that has taken in the last command and the latest position, for a policy to plan on."""
        with self._turn:
            guard = self._bind().copy()
            guard.log = None
            if self._read_at == -math.inf:
                self._reading, self._read_at = self.motors.read(), self.clock.now()
            self._observe(guard, max(self._slot + self.dt, self._read_at))
            return guard

    def _observe(self, guard: SafetyFilter, now: float) -> Array:
        """Tell a filter what was sent, the latest reading and the time. Returns its last command."""
        reading = self._row(self._reading)
        if guard.state.history is None:
            self.units.refuse_impossible(reading)
        self._start = now if self._start is None else self._start
        guard.observe(self.units.to_joints(reading), self._sent, now - self._start)
        assert guard.state.history is not None
        return guard.state.history[-1]

    def _row(self, values: Mapping[str, Any]) -> Array:
        try:
            return np.array([float(values[name]) for name in self.units.names])
        except KeyError as error:
            raise InputError(f"the robot's observation has no {error.args[0]}") from error
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"each joint's value must be one number: {error}") from error

    def _received(self, commands: Array) -> Array:
        """The motors go no further than their calibrated ranges."""
        readings = self.units.to_readings(commands)
        beyond = (readings < self.units.low) | (readings > self.units.high)
        return np.where(beyond, self.units.reached(readings), commands) if beyond.any() else commands

    def _write(self, command: Array, given: Mapping[str, Any], kept: Any, *args: Any, **kwargs: Any) -> Any:
        """Send a checked `command`. The columns that were `kept` go in the very numbers that were `given`."""
        action = dict(zip(self.units.names, self.units.to_readings(command).tolist(), strict=True))
        action |= {
            name: given[name] for name, same in zip(self.units.names, kept, strict=True) if same and name in given
        }
        with self.motors.unclipped():
            result = self._send(dict(action), *args, **kwargs)
        self._sent, self.commands = self._sent + 1, self.commands + 1
        if isinstance(result, Mapping) and result != action:
            sent = self.units.reached(self._row(action | dict(result)))
            if not np.abs(sent - self.units.reached(self._row(action))).max() <= SAME:
                self.report, name = None, self.units.names[int(np.abs(sent - command).argmax())]
                raise UnsafeError(f"the robot changed {name} after it was checked: turn the robot's own clipping off")
        return result

    def _watch(self) -> None:
        """The robot is moving under a limit on its acceleration, so something must send its stop if commands cease."""
        if self._stopper is None:
            self._stopper = Thread(target=self._stop_if_late, name="handrail-stop", daemon=True)
            self._stopper.start()

    def _stop_if_late(self) -> None:
        with self._turn:
            try:
                while len(self._stop):
                    if (early := self._slot + (LATE if self._sent == 1 else 1) * self.dt - self.clock.now()) > 0:
                        self._turn.wait(early)
                    else:
                        self._send_stop_row()
            except Exception as error:
                LOGGER.error("handrail: the stop could not be sent: %s", error)
            self._stopper = None

    def _send_stop_row(self) -> None:
        row, self._stop = self._stop[0], self._stop[1:]
        self._write(row, {}, np.zeros(len(row), bool))
        self._slot = max(self._slot + self.dt, self.clock.now())

    def _finish(self) -> None:
        with self._turn:
            while len(self._stop):
                self.clock.sleep(max(self._slot + self.dt - self.clock.now(), 0.0))
                self._send_stop_row()
