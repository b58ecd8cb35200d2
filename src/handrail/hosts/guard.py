"""What all hosts share: the settings, the robots' safety filters, and the latest reports."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.arrays import Array
from handrail.dynamics import Dynamics
from handrail.errors import InputError, unknown
from handrail.filter.result import OUTCOMES, FilterReport
from handrail.filter.safety_filter import SafetyFilter, numbers
from handrail.filter.state import Decision
from handrail.hosts.actions import ActionFormat
from handrail.hosts.chunk import Chunk, Finished
from handrail.hosts.deadline import Worker
from handrail.hosts.eager import eager
from handrail.hosts.layout import SampleLayout
from handrail.hosts.members import Members
from handrail.hosts.patches import Patches
from handrail.hosts.robot import RobotGuard
from handrail.hosts.tiling import Redraw
from handrail.logs.writer import LogWriter
from handrail.methods import get_method
from handrail.methods.base import Method
from handrail.scene import Scene
from handrail.space import ACTIONS

STRUCTURAL = ("channels", "dt", "dynamics", "tracking")
"""Settings that the filters are built on."""
REDRAW_SHARE = 0.15
"""Further candidates are drawn only if the first sample took less than this share of the deadline."""
NO_TIME = "The guard's time is not set: its first row was taken to be at time 0 of the moving constraints."
_DRAWING: ContextVar[tuple["Guard", Chunk] | None] = ContextVar("drawing", default=None)


@dataclass(eq=False)
class Guard:
    """Found at `.guard` on whatever `handrail.guard` returns. Set `scene`, `current` and `time` between calls."""

    scene: Scene | Sequence[Scene]
    """One scene, or one for each member of a batch. It is read anew for every chunk and every queued action."""
    channels: Sequence[str]
    method: Method
    actions: str = "absolute"
    current: Any = None
    """Where the robot is, (channel,) or (batch, channel), or a function that says so."""
    measured: Any = None
    """The same, where `current` is the set point that relative or delta actions start from."""
    tracking: str = "learned"
    """As in `SafetyFilter`."""
    dt: float | None = None
    time: float | Callable[[], float] | None = None
    """What time it is in the scene, or a function that says so. Only moving constraints need it."""
    dynamics: Dynamics | None = None
    """How the robot follows the actions. `current` is then its whole state, and the verdict is on the rollout."""
    clip: Any = None
    """(low, high): the physical limits that actions are clipped to on their way to the robot."""
    deadline: float | None = None
    """The seconds that a chunk may take."""
    keep_unsafe: bool = False
    """Hand unsafe chunks over, marked so. Only for comparing methods in simulation."""
    log: Any = None
    """A new file, or a folder for one, in which to record every chunk. It then becomes the open `LogWriter`."""
    reports: list[FilterReport] = field(default_factory=list, init=False)
    """One for each member of the latest batch."""
    decisions: Sequence[Decision] = field(default=(), init=False, repr=False)
    """What those are reports of."""
    executed: int | None = field(default=None, init=False)
    """Set it before a call if not all rows of the last chunk were sent. The call sets it back to None."""
    robot: RobotGuard | None = field(default=None, init=False, repr=False)
    """That of a guarded robot whose scene and state this shares."""
    removed: bool = field(default=False, init=False)
    patch: Patches = field(default_factory=Patches, init=False, repr=False)
    """Sets an attribute of one object, until the guard is removed."""
    _members: Members | None = field(default=None, init=False, repr=False)
    _read: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    """What `current` and `measured` held at the last call, unless they have been set since."""
    _worker: Worker = field(default_factory=Worker, init=False, repr=False)

    def __post_init__(self) -> None:
        scenes = self.scenes(len(self.scene) if isinstance(self.scene, Sequence) else 1)
        self._members = members = self._new_members(scenes[0], len(self.channels))
        for scene in scenes[1:]:  # a constraint on a missing channel fails here
            self._new_members(scene, len(self.channels))
        vars(self)["dt"] = members.dt

    def __setattr__(self, name: str, value: Any) -> None:
        """Settings are checked whenever they are set."""
        if name in STRUCTURAL and (members := vars(self).get("_members")) and value != getattr(self, name):
            if members.under_way:
                raise InputError(f"{name} cannot change during an episode: call reset() first")
            self._members = None
        if name == "scene" and vars(self).get("robot"):
            self.robot.scene = value = Scene.of(value)  # type: ignore[union-attr]
        if name in ("current", "measured"):
            vars(self).get("_read", {}).pop(name, None)
        elif name == "channels":
            value = validate.names("channels", value)
        elif name == "actions" and value not in ACTIONS:
            raise unknown("kind of actions", value, ACTIONS)
        elif name == "scene" and not isinstance(value, list | tuple):
            value = Scene.of(value)
        elif name in ("dt", "deadline") and value is not None:
            value = validate.number(name, value, 0, strict=True)
        elif name == "keep_unsafe":
            value = validate.flag(name, value)
        elif name == "log":
            value = LogWriter.of(value)
        elif name == "method":
            if (value := get_method(value)).search == "route":
                raise InputError("the method route needs a goal and a map, and so a Planner: guard with path")
        elif name == "clip" and value is not None:
            ends = tuple(torch.tensor(numbers("clip", end)) for end in value) if isinstance(value, tuple | list) else ()
            if len(ends) != 2 or len({end.shape for end in ends if end.ndim}) > 1 or not (ends[0] <= ends[1]).all():
                raise InputError(f"clip must be (low, high), not {value!r:.60}")
            value = ends
        vars(self)[name] = value

    @property
    def report(self) -> FilterReport | None:
        """The latest report or, for a batch, the worst of them. None until a chunk is finished."""
        return min(self.reports, key=lambda r: (r.safe, -OUTCOMES.index(r.outcome), r.clearance), default=None)

    @property
    def filters(self) -> list[SafetyFilter]:
        """One for each member of the latest batch."""
        return self._members.filters if self._members else []

    @property
    def converts(self) -> bool:
        """Whether the actions are in units that the scene's robot states."""
        return self._members is not None and self._members.readings.converts

    @property
    def stops(self) -> list[Array]:
        """For each member, the absolute commands (row, column) to send after its chunk if no other comes."""
        if (members := self._members) is None:
            return []
        stops = (own.state.ahead[own.state.unsent :].reshape(-1, members.width) for own in members.filters)
        return [members.readings.written(stop.copy()) for stop in stops]

    @property
    def drawing(self) -> Chunk | None:
        """The chunk that this thread is denoising."""
        owner, chunk = _DRAWING.get() or (None, None)
        return chunk if owner is self else None

    def share(self, robot: RobotGuard) -> None:
        """From now on, plan from what this robot's filter knows. Its columns must be the robot's, in their order."""
        assert self._members is not None
        if self._members.channels != robot.units.channels:
            raise InputError(f"to share the robot's state, the channels must be {', '.join(robot.units.names)}")
        if (self.dt, self.tracking, self.dynamics) != (robot.dt, robot.tracking, None):
            raise InputError("a policy that shares a robot's state has its dt and tracking, and no dynamics")
        self.robot = robot

    def reset(self, member: int | None = None) -> None:
        """Start a new episode, for one `member` of the batch or for all. What is known of the tracking stays."""
        if member is not None:
            self.filters[validate.integer("member", member, 0, len(self.filters) - 1)].reset()
            return
        self.reports, self.executed, self._read = [], None, {}
        for own in self.filters:
            own.reset()

    def scenes(self, batch: int) -> list[Scene]:
        """The scene of each member of a batch."""
        if self.robot is not None:
            if batch != 1 or self.robot.removed:
                raise InputError("this guard shares a guarded robot's state, so it needs that guard and a batch of 1")
            vars(self)["scene"] = self.robot.filter.scene
        if isinstance(self.scene, Scene):
            return [self.scene] * batch
        if not self.scene or not all(isinstance(scene, Scene) for scene in self.scene):
            raise InputError(f"scene must be a Scene or a list of them, not {self.scene!r:.60}")
        if len(self.scene) != batch:
            raise InputError(f"there are {len(self.scene)} scenes for a batch of {batch}")
        return list(self.scene)

    def _new_members(self, scene: Scene, width: int) -> Members:
        members = Members(scene, self.channels, width, self.dt, self.tracking, self.dynamics)
        if members.rolls_out and self.actions != "absolute":
            raise InputError(f"the dynamics say what an action does: leave actions={self.actions!r} out")
        return members

    def position(self, batch: int, name: str = "current", observed: Any = None) -> Array | None:
        """`current` or `measured` or, without it, what the policy has `observed`, as (batch, column)."""
        own = getattr(self, name)
        given = observed if own is None else own() if callable(own) else own
        if given is None:
            return None
        values, least = numbers(f"the {name} position", given), 1 if self.dynamics else len(self.channels)
        if values.shape[:-1] not in ((), (1,), (batch,)) or values.shape[-1:] < (least,):
            raise InputError(
                f"the {name} position has shape {values.shape}, "
                f"for a batch of {batch} with {len(self.channels)} channels"
            )
        if not np.isfinite(values).all():
            raise InputError(f"the {name} position holds NaN or infinity")
        return np.array(np.broadcast_to(values, (batch, values.shape[-1])))

    def _observe(self, members: Members, observed: Any) -> None:
        """Tell the filters what has happened. A position that was not renewed is no measurement."""
        batch, read = len(members.filters), {}
        positions = {"current": self.position(batch, "current", observed), "measured": self.position(batch, "measured")}
        sent = (self.executed != 0 and any(own.state.unsent for own in members.filters)) or bool(self.executed)
        for name, values in positions.items():
            if values is not None and getattr(self, name) is not None and not callable(getattr(self, name)):
                read[name] = values.tobytes()
                positions[name] = None if sent and self._read.get(name) == read[name] else values
        current, measured = positions.values()
        if current is None and self.actions != "absolute":
            advice = "set current again after each chunk, or call reset()" if "current" in read else "give current="
            raise InputError(f"{self.actions} actions need the robot's current position: {advice}")
        time = self.time() if callable(self.time) else self.time
        members.observe(current, measured if self.measured is not None else current, self.executed, time)
        self._read, self.executed = read, None

    @eager
    def begin(self, like: Tensor, layout: SampleLayout, observed: Any = None) -> Chunk:
        """Start a chunk of samples shaped `like`. That holds the values of any pinned entries."""
        self.reports, upright = [], layout.upright(like)
        layout.fit(upright, len(self.channels))
        scenes, width = self.scenes(len(like)), layout.units.width(upright)
        if any(end.shape[-1:] not in ((), (1,), (width,)) for end in self.clip or ()):
            raise InputError(f"each end of clip must be one number, or {width}")
        if (members := self._members) is None or members.width != width:
            if members and members.under_way:
                raise InputError(f"the actions had {members.width} columns, and now have {width}: call reset() first")
            self._members = members = self._new_members(scenes[0], width)
        members.place(scenes, self.log)
        if self.robot is None:
            self._observe(members, observed)
        else:
            members.follow(self.robot, None if self.actions == "absolute" else self.position(1, "current", observed))
        origins = np.nan_to_num(members.origins)
        form = ActionFormat(layout.units, layout.window, self.actions, self.clip, origins, members.readings)
        return Chunk(members, self.method, layout, form, like, self.keep_unsafe)

    def run(
        self, chunk: Chunk, draw: Callable[[], Tensor], start: float | None = None, redraw: Redraw | None = None
    ) -> Tensor:
        """Finish the sample that `draw` denoises or, if the deadline comes first, give the stop.

        `start` is when the call began, by `perf_counter`.
        """
        chunk.redraw, start = redraw, start or perf_counter()

        def job() -> Finished:
            token = _DRAWING.set((self, chunk))
            try:
                sample = draw()
                if self.deadline is not None and perf_counter() - start > REDRAW_SHARE * self.deadline:
                    chunk.redraw = None
                return chunk.finish(sample)
            finally:
                _DRAWING.reset(token)

        if self.deadline is None:
            finished = job()
        elif not chunk.members.under_way:
            raise InputError("a deadline needs a position to hold: give the guard current=")
        else:
            held = chunk.hold(f"the deadline of {1000 * self.deadline:g} ms passed{self._worker.failure()}")
            try:
                finished = self._worker.run(job, chunk.like.device, start, self.deadline) or held
            finally:
                chunk.abandoned = True
        self.commit(finished.decisions)
        return finished.sample

    @eager
    def commit(self, decisions: Sequence[Decision]) -> None:
        """Each member's decision is being handed over."""
        self.decisions = decisions
        self.reports = [own.commit(decision) for own, decision in zip(self.filters, decisions, strict=True)]
        if self.time is None and self.filters[0].plant.binding.moving:
            self.reports = [replace(report, notes=(*report.notes, NO_TIME)) for report in self.reports]

    def follow_reset(self, policy: Any) -> None:
        """Start a new episode whenever `policy` is reset."""
        if callable(own := getattr(policy, "reset", None)):
            self.patch(policy, "reset", partial(self._reset_with, own))

    def _reset_with(self, reset: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.reset()
        return reset(*args, **kwargs)

    def remove(self) -> None:
        """Leave the policy, scheduler or function as it was before it was guarded."""
        self._worker.close()
        if self.log is not None:
            self.log.close()
        self.removed, self.reports = True, []
        self.patch.undo()
