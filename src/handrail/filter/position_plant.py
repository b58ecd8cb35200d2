"""A robot whose actions are the positions that it should go to."""

import copy
from collections.abc import Sequence
from typing import cast

import numpy as np

from handrail.arrays import Array
from handrail.binding import Binding, bind
from handrail.channels import AXES, NOT_PLACES
from handrail.checking import Checker
from handrail.constraints import Speed
from handrail.errors import InputError, UnsafeError
from handrail.filter.estimation import COMMANDED, GRIPPER, TRACKED
from handrail.filter.gravity import gravity_of
from handrail.filter.pace import LONGEST_JOINT_STEP, pace_limits
from handrail.filter.plant import Plant
from handrail.filter.position_search import PositionSearch
from handrail.filter.roles import Roles
from handrail.filter.servo_models import known_servo, unknown_servos
from handrail.filter.state import HISTORY, Decision, FilterState, Request
from handrail.filter.supports import find_supports
from handrail.filter.tracking import Tracker
from handrail.filter.unfolding import CLEAR, CREEP, CREEP_SLIDE, UNPROVED, Creeping
from handrail.geometry.tables import RATCHET, STRICT
from handrail.optimize.layout import Layout
from handrail.optimize.motion import MotionProblem
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.servo import Servo

ASSUMED_DT = 1 / 30
"""The seconds between rows when they are not given: the shortest that is usual, at which a lag spans most rows."""
FAR = 0.25
"""A position is far from the last command if it is outside the allowance by this, in metres or radians; by two of the
policy's steps; or by `FAR_SHARE` of its own size: whichever is most."""
FAR_SHARE = 0.02
UNRENEWED_SHARE = 0.08
"""A reading that has not changed at all is far at this share of that."""
LONGEST_TURN = 3.0
"""In radians a row, for a continuous joint: under pi, so that the robot's response can go only one way round."""
EXACT_SHARE = 0.04
"""A robot that is said to be exact has strayed at this share of that."""


class PositionPlant(Plant):
    """Its commands are checked, and so is its response to them.

    Args:
        measured: how many of the first channels a position must hold.
        exact: the robot is where it was told to be.
        servo: how it follows its commands, in place of what would be learned.
    """

    def __init__(
        self,
        channels: Sequence[str],
        measured: int,
        dt: float | None,
        exact: bool,
        servo: Servo | None,
    ) -> None:
        self.channels, self.measured, self.timed, self.dt = channels, measured, dt is not None, dt or ASSUMED_DT
        self.exact, self.servo = exact, servo
        self.tracker: Tracker | None = None
        self._scene: Scene | None = None
        self._held: frozenset[str] | None = None
        self._supports: dict = {}

    def copy(self) -> "PositionPlant":
        other = copy.copy(self)
        other.tracker = self.tracker and self.tracker.copy()
        return other

    def remember(self, state: FilterState, decision: Decision) -> None:
        state.top_steps, state.progress, state.bypass, state.plan = decision.memory

    def bind(self, scene: Scene, state: FilterState) -> None:
        if self._scene is not scene or not self.binding.is_of(scene):
            roles = Roles(scene, self.channels)
            extra = pace_limits(tuple(self.channels[own] for own in roles.places))
            self._take(bind(scene, self.channels, self.timed, extra=extra), roles)
            self._scene, self._extra, self._rests = scene, extra, False
        body = self.binding.body
        if isinstance(body, Robot) and state.history is not None and not np.isnan(state.history[-1]).any():
            if body.description.held != self._held:
                self._held = body.description.held
                self._supports = find_supports(self.binding, state.history[-1], self._held) if self._held else {}
            if self._supports and not self._rests:
                self._take(Binding(scene, self.channels, self.timed, False, self._extra, self._supports), self.roles)
                self._rests = True

    def _take(self, binding: Binding, roles: Roles) -> None:
        for source in binding.sources:
            if isinstance(source.whole, Speed) and not source.whole.allows_rest:
                raise InputError(f"{source.name} forbids standing still, so the robot could never stop")
        if roles.reads_derived and not self.timed:
            raise InputError("a constraint is on a velocity, which must follow its position: give dt")
        self.binding, self.roles, robot = binding, roles, binding.body if isinstance(binding.body, Robot) else None
        self.shape_checker = Checker(binding, binding.rules[binding.rules["order"] == 0])
        self.places = np.array(roles.places, np.int64)
        self.order = int(binding.rules["order"].max(initial=1)) + roles.reads_derived
        """How many rows back its limits look."""
        speeds = {joint.name: joint.speed for joint in robot.chain.free} if robot else {}
        unlimited = [
            speeds.get(self.channels[own], 0) == np.inf or (self.channels[own] in speeds and not self.timed)
            for own in roles.places
        ]
        self.caps = np.where(unlimited, LONGEST_JOINT_STEP, np.inf)
        self.caps[np.isin(self.places, binding.continuous) & np.isinf(self.caps)] = LONGEST_TURN
        if not self.exact:
            self.tracker = self.tracker or self._new_tracker(robot)
            self.tracker.gravity = gravity_of(robot, self.channels) if robot and not self.servo else None

    def _new_tracker(self, robot: Robot | None) -> Tracker:
        kinds = np.array([COMMANDED if name in NOT_PLACES else TRACKED for name in self.channels])
        kinds[self.roles.derived], kinds[self.measured :] = COMMANDED, COMMANDED
        if self.servo:
            return Tracker(known_servo(self.servo), kinds)
        kinds[self.roles.grippers] = GRIPPER
        joints = {
            kind: [self.channels.index(own.name) for own in (robot.chain.free if robot else ()) if own.kind == kind]
            for kind in ("revolute", "prismatic")
        }
        axes = [own for own, name in enumerate(self.channels) if name in AXES and not robot]
        return Tracker(unknown_servos(self.dt), kinds, joints["revolute"], joints["prismatic"], axes)

    def read(self, position: Array) -> Array:
        least = max((own for own in range(self.measured) if own not in self.roles.derived), default=0) + 1
        if position.ndim != 1 or not (
            least <= len(position) <= len(self.channels) or (self.servo and len(position) == 2 * least)
        ):
            names = self.servo.states if self.servo else self.channels[: self.measured]
            raise InputError(f"the position has shape {position.shape}, for the channels {', '.join(names)}")
        return position

    def observe(self, state: FilterState, sent: Array, idle: float, position: Array | None) -> None:
        tracker, velocity, count = self.tracker, None, len(self.channels)
        if self.servo and position is not None and len(position) == len(self.servo.states):
            position, velocity = (
                position[: self.measured],
                np.append(position[self.measured :], [0.0] * (count - self.measured)),
            )
        state.fault, state.strayed = "", 0.0
        if state.history is None:
            if position is not None:
                if isinstance(self.binding.body, Robot):
                    self.binding.body.refuse_slips(self.channels, position[None])
                state.position = np.append(position, [np.nan] * (count - len(position)))
                self.start(state, state.position, velocity)
            return
        if tracker is not None and (len(sent) or idle):
            tracker.advance(sent, idle)
        if position is not None:
            position = position if len(position) == count else np.append(position, state.history[-1, len(position) :])
            self._measure(state, position, velocity)

    def start(self, state: FilterState, row: Array, velocity: Array | None = None) -> None:
        """Begin an episode with `row` as the last command. Its velocity channels, if it has any, say how it moves."""
        steps = np.zeros(len(row))
        for rate, place in self.roles.velocities.items():
            row[rate] = 0.0 if np.isnan(row[rate]) else row[rate]
            steps[place] = row[rate] * self.dt * self.timed
        state.history, self._held = row - steps * np.arange(HISTORY - 1, -1, -1)[:, None], None
        if self.tracker is not None:
            self.tracker.start(np.nan_to_num(row), steps / self.dt if velocity is None else velocity)

    def shift(self, state: FilterState, change: Array) -> None:
        """Move what was sent and what is in hand by `change` (channel,), for a set point that has drifted."""
        assert state.history is not None
        state.history, state.ahead = state.history + change, state.ahead.reshape(-1, len(change)) + change
        if self.tracker is not None:
            self.tracker.shift(change)

    def _measure(self, state: FilterState, position: Array, velocity: Array | None) -> None:
        assert state.history is not None
        tracker, last, places = self.tracker, state.history[-1], self.places
        renewed = state.position is None or position.tobytes() != state.position.tobytes()
        far = max(FAR, 2 * state.top_steps[0], FAR_SHARE * max(map(abs, last.tolist())))
        if tracker is None:
            excess = float(np.abs(position - last)[places].max(initial=0)) - EXACT_SHARE * far
        elif self.servo:
            excess = (
                float(np.abs(position - tracker.belief.positions[:, -1, 0])[places].max(initial=0)) - EXACT_SHARE * far
            )
            if renewed or excess <= 0:
                tracker.set_state(position, velocity)
        else:
            excess = tracker.measure(position, places, far if renewed else 0.0)
        state.position, state.strayed = position, max(excess, 0.0)
        if excess > (far if renewed else UNRENEWED_SHARE * far):
            what = "is far from the last command" if renewed else "has not changed, though the commands have moved on"
            state.fault = f"the position {what}: if the robot was moved, or this is a new episode, call reset()"

    def _search(self, state: FilterState, request: Request) -> PositionSearch:
        if self.tracker is not None:
            self.tracker.now = state.time
        return PositionSearch(self, state, request)

    def decide(self, state: FilterState, request: Request) -> Decision:
        if state.history is None or state.history[-1, -1] != state.history[-1, -1]:
            self._start_from(state, request)
        decision = self._search(state, request).decide()
        return self._unfolded(state, request, decision) if state.cramped is not False else decision

    def _unfolded(self, state: FilterState, request: Request, decision: Decision) -> Decision:
        """In place of a `decision` that gets a robot nowhere from a cramped start: see `unfolding`."""
        robot, progress = self.binding.body, decision.memory[1]
        if self.tracker is None or self.servo or not isinstance(robot, Robot) or state.fault or not request.correct:
            return decision
        assert state.history is not None
        slow, creeping = copy.copy(self), Creeping(self.tracker, state.history[-1], self.dt)
        rest = creeping.forecast(state.history[-1:])
        widths = CLEAR * rest.reserve if state.cramped else rest.allowance
        near = self.shape_checker.prove(rest.path, rest.settings._replace(easing=STRICT), widths)
        state.cramped = not near.passed
        if near.passed or progress is None or not progress.stalled:
            return decision
        slides = [self.channels.index(own.name) for own in robot.chain.free if own.kind == "prismatic"]
        slow.tracker = cast(Tracker, creeping)
        slow.caps = np.minimum(self.caps, self.dt * np.where(np.isin(self.places, slides), CREEP_SLIDE, CREEP))
        found = PositionSearch(slow, state, request).decide()
        if (found.commands[found.rows - 1] == state.history[-1])[self.places].all():
            return decision
        reason = UNPROVED.format(self.binding.sources[near.bound[2] if near.fault else near.worst[2]].name)
        found.fields.update(
            safe=False, reason=found.fields.get("reason") or reason, cause=found.fields["cause"] or reason
        )
        return found

    def blocks(self, state: FilterState, request: Request) -> bool:
        placed = state.history is not None and not np.isnan(state.history[-1]).any()
        head = state.history[-1:] if placed and state.history is not None else request.candidates[0, :0]
        layout = Layout(head, 0, state.time + self.dt, self.dt)
        problem = MotionProblem(self.shape_checker, layout, None, RATCHET * placed)
        return not state.fault and not problem.attempt(request.candidates[0]).passed

    def _start_from(self, state: FilterState, request: Request) -> None:
        """Take what was not measured from the actions' first row, or from the nearest to it that is safe."""
        first = request.candidates[0, 0]
        if state.history is not None and not np.isfinite(first[np.isnan(state.history[-1])]).all():
            raise UnsafeError("the actions are not finite, and the position has too few columns to hold them all")
        if state.history is None:
            first = PositionSearch.free_start(self, state, request)
        self.start(
            state,
            np.where(np.isnan(state.history[-1]), first, state.history[-1])
            if state.history is not None
            else first.copy(),
        )

    def stop(self, state: FilterState, request: Request, cause: str) -> Decision:
        if state.history is None or np.isnan(state.history[-1]).any():
            raise InputError(
                f"to stop with no actions to go by, the position must hold all {len(self.channels)} columns"
            )
        return self._search(state, request).fall_back(cause)

    def carry_on(self, state: FilterState) -> Decision | None:
        return self._search(state, Request(state.ahead[None, : state.unsent], state.unsent)).carry_on()
