"""`handrail.ActionFilter`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.errors import InputError, unknown
from handrail.filter.position_plant import PositionPlant
from handrail.filter.result import FilterReport, FilterResult
from handrail.filter.safety_filter import MAX_NUMBERS, SafetyFilter, default_channels, numbers
from handrail.filter.state import Decision, Request
from handrail.hosts.conventions.base import Convention
from handrail.hosts.conventions.drift import Drift
from handrail.hosts.conventions.hand import DROID, LIBERO, HandPoses, HandSteps, arm_channels
from handrail.hosts.conventions.joints import DroidJoints, Joints
from handrail.robots.robot import Robot
from handrail.scene import Scene

FORMS = {"joints": None, "poses": None, "libero": 1 / 20, "droid": 1 / 15, "droid-joints": 1 / 15}
"""Each form of actions, and the seconds between its rows if it fixes those. Those that do end in a gripper's column."""
ELBOW = "The verdict is for a controller that reaches each pose by the least motion of the joints."


class ActionFilter:
    """A `SafetyFilter` for actions in the robot's own form and units. What comes back is in the form that went in.

    Args:
        form: `joints`: the columns are `channels`, where `NAME.vel` is a velocity, and `forward.vel`, `left.vel` and
            `turn.vel` drive a base. `poses`: a `link`'s position in the world, and its orientation in a `rotation` as
            for `PoseGuard`. `libero` and `droid`: steps of a `link`, scaled to ±1. `droid-joints`: such of the joints.
        dt, tracking, log: as for a `SafetyFilter`.
        carried: how many further columns pass through, such as a gripper's: one for LIBERO and DROID, and else none.
    """

    def __init__(
        self,
        scene: Scene | str | Path,
        form: str = "joints",
        channels: Sequence[str] | None = None,
        link: str | None = None,
        rotation: str | None = None,
        dt: float | None = None,
        tracking: str = "learned",
        carried: int | None = None,
        log: str | Path | None = None,
    ) -> None:
        if form not in FORMS:
            raise unknown("form of actions", form, FORMS)
        if (dt := FORMS[form] if dt is None else validate.number("dt", dt, 0, strict=True)) is None:
            raise InputError("give dt, the seconds between rows")
        scene = Scene.of(scene)
        self.convention = convention = _convention(scene, form, channels, link, rotation, dt)
        self.carried = int(bool(FORMS[form])) if carried is None else validate.integer("carried", carried, 0, 1000)
        self.width = convention.width + self.carried
        self.filter = SafetyFilter(scene, convention.channels, dt, tracking, carried=self.carried, log=log)
        """Its channels say what a position holds. Assign its `scene` to change that."""
        self.report: FilterReport | None = None
        self._drift, self._count = Drift(convention, dt), len(convention.channels)
        self._like: Array = np.zeros((1, self.width))
        """The latest actions."""

    def reset(self) -> None:
        """Start a new episode. What is known of the robot's tracking stays."""
        self.filter.reset()
        self._drift.reset()
        self.report = None

    def __call__(
        self,
        actions: Any,
        position: Any,
        executed: int | None = None,
        time: float | None = None,
        rows: int | None = None,
    ) -> FilterResult:
        """Filter one action (column,) or a chunk (row, column). The results are numpy arrays.

        Args:
            position: the measured joints in the robot's own units, after a base's x, y and heading. The carried
                columns may follow.
            executed, time: as for a `SafetyFilter`.
            rows: how many are to be sent. The others are a look-ahead: they are steered, and not returned.
        """
        given = numbers("the actions", actions)
        if not 0 < given.ndim <= 2 or given.shape[-1] != self.width or not 0 < given.size <= MAX_NUMBERS:
            raise InputError(f"the actions have shape {given.shape}, and each must have {self.width} columns")
        chunk, convention = np.array(given, ndmin=2), self.convention
        count = len(chunk) if rows is None else validate.integer("rows", rows, 1, len(chunk))
        if not np.isfinite(chunk).all():
            result = self.stop(position, count, "the actions hold NaN or infinity", executed, time)
            return result if given.ndim > 1 else replace(result, actions=result.actions[0])
        convention.refuse_slips(chunk[:, : convention.width], self._measured(position)[: self._count])
        start, fault = self._observe(position, executed, time)
        narrow = isinstance(actions, np.ndarray) and actions.dtype.kind == "f"
        self._like = chunk = self._limited(chunk).astype(actions.dtype if narrow else float)
        if fault:
            result = self._stopped(start, count, fault, safe=False)
        else:
            offered, missed = self._commands(chunk, start), convention.missed
            decision = self.filter.decide(Request(offered[None], count, lambda own: self._received(own, start)))
            kept = np.array_equal(decision.commands[:count], offered[:count])
            if kept and missed:
                decision.fields.update(outcome="corrected", cause="a pose is out of reach")
            result = self._result(decision, start)
            result = replace(result, actions=chunk[:count].copy()) if kept and not missed else result
        return result if given.ndim > 1 else replace(result, actions=result.actions[0])

    def stop(
        self, position: Any, rows: int, cause: str, executed: int | None = None, time: float | None = None
    ) -> FilterResult:
        """The checked stop, as so many `rows` of actions, for when the policy has given none."""
        start, fault = self._observe(position, executed, time)
        return self._stopped(start, validate.integer("rows", rows, 1), fault or cause, safe=not fault)

    def _measured(self, position: Any) -> Array:
        values, history = numbers("the position", position), self.filter.state.history
        if values.shape not in ((self._count,), (self._count + self.carried,)) or not np.isfinite(values).all():
            raise InputError(
                f"the position must be {self._count} finite numbers, for {', '.join(self.convention.channels)}: "
                f"it has shape {values.shape}"
            )
        own = self.convention.measured(values[: self._count], None if history is None else history[-1])
        return np.append(own, values[self._count :])

    def _observe(self, position: Any, executed: int | None, time: float | None) -> tuple[Array, str]:
        """The set point to go on from and, if the robot is nowhere near its last one, why it starts anew."""
        measured, state, count, fault = self._measured(position), self.filter.state, self._count, ""
        ahead, unsent, before = state.ahead, state.unsent, state.position
        self.filter.observe(measured, executed, time)
        renewed = before is None or not np.array_equal(before[:count], measured[:count])
        if state.fault and (renewed or self.convention.integrated.all()):  # a stale place is no place to be sent
            fault, time = "the robot is far from its last command, so a new episode begins where it is", state.time
            self.reset()
            self.filter.observe(measured, None, time)
            state, ahead = self.filter.state, ahead[:0]
        assert state.history is not None
        sent = ahead[: unsent if executed is None else executed].reshape(-1, count + self.carried)[:, :count]
        sent = np.vstack([sent, sent[-1:].repeat(min(max((executed or 0) - len(sent), 0), self._drift.rows), 0)])
        if (shift := self._drift(sent, state.history[-1, :count], measured[:count])).any():
            cast(PositionPlant, self.filter.plant).shift(state, np.pad(shift, (0, self.carried)))
        return state.history[-1, :count], fault

    def _stopped(self, start: Array, rows: int, cause: str, safe: bool) -> FilterResult:
        state = self.filter.state
        assert state.history is not None
        last = np.append(start, self._like[-1, self.convention.width :])
        state.history = np.where(np.isnan(state.history), last, state.history)
        request = Request(np.tile(state.history[-1], (1, rows, 1)), rows, lambda own: self._received(own, start))
        decision = self.filter.plant.stop(state, request, cause)
        if not safe:
            decision.fields.update(safe=False, reason=cause)
        return self._result(decision, start)

    def _result(self, decision: Decision, start: Array) -> FilterResult:
        report, actions = self.filter.commit(decision), self._actions(decision.commands, start)
        posed = isinstance(self.convention, HandPoses)
        self.report = report = replace(report, notes=(*report.notes, ELBOW)) if posed else report
        return FilterResult(actions[: decision.rows], actions[decision.rows :], report)

    def _limited(self, actions: Array) -> Array:
        width = self.convention.width
        return np.hstack([self.convention.limited(actions[:, :width]), actions[:, width:]])

    def _commands(self, actions: Array, start: Array) -> Array:
        """In C order, as the filter's kernels need."""
        width, actions = self.convention.width, actions.astype(float)
        own = self.convention.commands(np.ascontiguousarray(actions[:, :width]), start)
        return np.ascontiguousarray(np.hstack([own, actions[:, width:]]))

    def _actions(self, commands: Array, start: Array) -> Array:
        like = self._like[:, : self.convention.width].astype(float)
        own = self.convention.actions(np.ascontiguousarray(commands[:, : self._count]), start, like)
        return self._limited(np.hstack([own, commands[:, self._count :]])).astype(self._like.dtype)

    def _received(self, commands: Array, start: Array) -> Array:
        """What the robot makes of the actions that stand for `commands`. Not every form can say every motion."""
        return self._commands(self._actions(commands, start), start) if np.isfinite(commands).all() else commands


def _convention(
    scene: Scene, form: str, channels: Sequence[str] | None, link: str | None, rotation: str | None, dt: float
) -> Convention:
    robot, named = scene.body, form in ("joints", "droid-joints")
    if (link is None) != named or (rotation is None) == (form == "poses") or (channels is not None and not named):
        needs = "channels" if named else "link and rotation" if form == "poses" else "link"
        raise InputError(f"of channels, link and rotation, the form {form} takes {needs}")
    if named:
        names = default_channels(scene) if channels is None else validate.names("channels", channels)
        if form == "joints":
            return Joints(scene, names, dt)
        return DroidJoints(scene, arm_channels(robot) if channels is None and isinstance(robot, Robot) else names, dt)
    if not isinstance(robot, Robot) or link is None:
        raise InputError("poses need a scene whose robot has a URDF or an MJCF")
    robot.default_channels()  # the position has no names
    return (
        HandPoses(robot, link, rotation) if rotation else HandSteps(robot, link, LIBERO if form == "libero" else DROID)
    )
