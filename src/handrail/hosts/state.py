"""What all hosts share: the settings, what changes between calls, and the latest reports."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from handrail import validate
from handrail.binding import labelled
from handrail.channels import TIME
from handrail.dynamics import Dynamics
from handrail.errors import InputError, unknown
from handrail.hosts.chunk import Chunk
from handrail.hosts.deadline import Worker
from handrail.hosts.shielded import ShieldedChunk
from handrail.hosts.units import Units
from handrail.hosts.verdict import OUTCOMES, GuardReport
from handrail.methods import get_method
from handrail.methods.base import Method
from handrail.scene import Scene
from handrail.servo import Servo
from handrail.space import ACTIONS

_DRAWING: ContextVar[Chunk | None] = ContextVar("drawing", default=None)
_ABSENT = object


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
    reports: list[GuardReport] = field(default_factory=list, init=False)
    """One for each member of the latest batch."""
    removed: bool = field(default=False, init=False)
    _patches: list[tuple[Any, str, Any]] = field(default_factory=list, init=False, repr=False)
    _worker: Worker = field(default_factory=Worker, init=False, repr=False)

    def __post_init__(self) -> None:
        self.channels = validate.names("channels", self.channels)
        if self.actions not in ACTIONS:
            raise unknown("kind of actions", self.actions, ACTIONS)
        if self.dynamics is not None:
            if not isinstance(self.dynamics, Dynamics) or not set(self.dynamics.actions) <= set(self.channels):
                raise InputError(f"dynamics must be a Dynamics whose actions are among {', '.join(self.channels)}")
            if not self.shielded and self.dynamics.actions != self.channels:
                raise InputError(f"the servo's channels must be the guard's: {', '.join(self.channels)}")
            if self.shielded and self.actions != "absolute":
                raise InputError(f"the dynamics say what an action does: leave actions={self.actions!r} out")
            if self.dt not in (None, self.dynamics.dt):
                raise InputError(f"dt is {self.dt}, and the dynamics step by {self.dynamics.dt}")
            self.dt = self.dynamics.dt

    def __setattr__(self, name: str, value: Any) -> None:
        """Settings are checked whenever they are set."""
        if name in ("dt", "deadline") and value is not None:
            value = validate.number(name, value, 0, strict=True)
        elif name == "keep_unsafe":
            value = validate.flag(name, value)
        elif name == "method":
            value = get_method(value)
        elif name == "clip" and value is not None:
            ends = tuple(_numbers("clip", end) for end in value) if isinstance(value, tuple | list) else ()
            if len(ends) != 2 or len({end.shape for end in ends if end.ndim}) > 1 or not (ends[0] <= ends[1]).all():
                raise InputError(f"clip must be (low, high), not {value!r:.60}")
            value = ends
        vars(self)[name] = value

    @property
    def shielded(self) -> bool:
        """Whether the dynamics can only be rolled out. A servo's are affine, so methods steer through them."""
        return self.dynamics is not None and not isinstance(self.dynamics, Servo)

    @property
    def report(self) -> GuardReport | None:
        """The latest report or, for a batch, the worst of them. None until a chunk is finished."""
        return min(self.reports, key=lambda r: (r.safe, -OUTCOMES.index(r.outcome), r.clearance), default=None)

    @property
    def drawing(self) -> Chunk | None:
        """The chunk that this thread is denoising."""
        chunk = _DRAWING.get()
        return chunk if chunk is not None and chunk.guard is self else None

    def scenes(self, batch: int) -> list[tuple[slice, Scene]]:
        """Each scene, with the members of a batch that are in it."""
        if isinstance(self.scene, Scene):
            return [(slice(None), self.scene)]
        if not isinstance(self.scene, Sequence) or not all(isinstance(scene, Scene) for scene in self.scene):
            raise InputError(f"scene must be a Scene or a list of them, not {self.scene!r:.60}")
        if len(self.scene) != batch:
            raise InputError(f"there are {len(self.scene)} scenes for a batch of {batch}")
        return [(slice(i, i + 1), scene) for i, scene in enumerate(self.scene)]

    def position(self, batch: int, observed: Tensor | None) -> Tensor | None:
        """`current` or, without it, what the policy observes, as (batch, column)."""
        given = observed if self.current is None else self.current() if callable(self.current) else self.current
        if given is None:
            return None
        current, least = _numbers("the current position", given), 1 if self.dynamics else len(self.channels)
        if current.shape[:-1] not in ((), (1,), (batch,)) or current.shape[-1:] < (least,):
            raise InputError(
                f"the current position has shape {tuple(current.shape)}, "
                f"for a batch of {batch} with {len(self.channels)} channels"
            )
        if not current.isfinite().all():
            raise InputError("the current position holds NaN or infinity")
        return current.expand(batch, -1)

    def now(self, scene: Scene | None) -> float:
        """The time, which is 0 if it is not set. That is an error if a constraint of `scene` moves."""
        if self.time is not None:
            return validate.number("time", self.time() if callable(self.time) else self.time)
        if scene and (name := self.moving(scene)):
            raise InputError(f"{name} moves: set the guard's time, to say what time it is in the scene")
        return 0.0

    def moving(self, scene: Scene) -> str | None:
        """The name of the first constraint that reads the scene's clock."""
        for i, item in enumerate(scene.constraints if self.dt else ()):
            if item.track or (item.on and TIME in item.on and TIME not in self.channels):
                return labelled(scene.constraints)[i][0]
        return None

    def begin(
        self, like: Tensor, units: Units, window: slice, observed: Tensor | None = None, pinned: Tensor | None = None
    ) -> Chunk:
        """Start a chunk of samples shaped `like`. That holds the values of any `pinned` entries."""
        self.reports = []
        return (ShieldedChunk if self.shielded else Chunk)(self, like, units, window, observed, pinned)

    def run(self, chunk: Chunk, draw: Callable[[], Tensor], start: float | None = None) -> Tensor:
        """Finish the sample that `draw` denoises or, if the deadline comes first, give the hold."""

        def job() -> tuple[Tensor, list[GuardReport]]:
            token = _DRAWING.set(chunk)
            try:
                return chunk.finish(draw())
            finally:
                _DRAWING.reset(token)

        if self.deadline is None:
            sample, self.reports = job()
            return sample
        if chunk.current is None:
            raise InputError("a deadline needs a position to hold: give the guard current=")
        start = start or perf_counter()
        held = chunk.hold(f"the deadline of {1000 * self.deadline:g} ms passed{self._worker.failure()}")
        try:
            sample, self.reports = self._worker.run(job, chunk.like.device, start, self.deadline) or held
        finally:
            chunk.abandoned = True
        return sample

    def patch(self, owner: Any, name: str, value: Any) -> None:
        """Set an attribute of one object, until the guard is removed."""
        self._patches.append((owner, name, vars(owner).get(name, _ABSENT)))
        vars(owner)[name] = value

    def remove(self) -> None:
        """Leave the policy, scheduler or function as it was before it was guarded."""
        self._worker.close()
        self.removed, self.reports = True, []
        while self._patches:
            owner, name, before = self._patches.pop()
            if before is _ABSENT:
                del vars(owner)[name]
            else:
                vars(owner)[name] = before


def _numbers(what: str, values: Any) -> Tensor:
    try:
        return torch.as_tensor(values, dtype=torch.float64, device="cpu").detach().clone()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{what} must be numbers, not {values!r:.60}") from error
