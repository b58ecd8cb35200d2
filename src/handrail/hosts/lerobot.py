"""LeRobot's policies. All have their chunks corrected, and Diffusion, pi0, pi0.5 and SmolVLA are also steered."""

import copy
from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from handrail.arrays import Array, to_numpy
from handrail.errors import InputError
from handrail.hosts.chunk import Chunk, restated
from handrail.hosts.eager import eager
from handrail.hosts.guard import Guard
from handrail.hosts.layout import SampleLayout
from handrail.hosts.processors import ACTION, STATE, Processors
from handrail.hosts.real_time import RealTimeChunks
from handrail.hosts.scheduler import GuardedScheduler, SchedulerHost
from handrail.hosts.tiling import Redraw, at_once_or_in_turn, tiled
from handrail.sampling.loop import Step, same_autocast
from handrail.sampling.noise import Level, Transition

FLOWS = ("pi0", "pi05", "smolvla")
LOOK_AHEAD = 32
"""The most rows beyond those that are executed that are corrected with them, where a policy has many more."""
Batch = dict[str, Any]


class QueueHost:
    """What all kinds share: `select_action` hands out queued actions only while they are still safe."""

    def __init__(self, policy: Any, guard: Guard, processors: Processors) -> None:
        self.policy, self.config, self.guard, self.processors = policy, policy.config, guard, processors
        self.select, self.selecting = policy.select_action, False
        self.start: float | None = None
        self.origin: Array | None = None
        """Where the robot was when the queued chunk was drawn."""
        self.real_time = RealTimeChunks(guard)
        self.queue.clear()
        guard.patch(policy, "select_action", self.select_action)
        guard.follow_reset(policy)

    @property
    def queue(self) -> deque[Tensor]:
        """The policy's own; `reset` replaces it. One that ensembles its chunks has none."""
        if hasattr(self.policy, "_action_queue"):
            return self.policy._action_queue
        return getattr(self.policy, "_queues", {}).get(ACTION, deque())

    @eager
    def begin(self, batch: Batch, like: Tensor, window: slice, pinned: Tensor | None = None) -> Chunk:
        """Start a chunk from the state in `batch`."""
        observed = self.processors.position(batch) if self.guard.current is None else None
        chunk = self.guard.begin(like, SampleLayout(self.processors.units(), window, pinned), observed)
        self.origin = self.origin if self.queue else chunk.form.origins
        return chunk

    @eager
    def _still_safe(self, batch: Batch) -> bool:
        """Check the queue again, and report on it.

        Relative actions may be added to the position now, or to that at the chunk's start. Both must be safe.
        """
        guard, robot = self.guard, self.guard.robot
        if robot is not None and robot.report is not None and robot.report.outcome == "passed":
            return True  # the robot checks each action itself
        queued, before, reports = torch.stack(list(self.queue), 1), guard.decisions, guard.reports
        chunk = self.begin(batch, queued, slice(None))
        actions = to_numpy(chunk.actions(queued))
        if robot is not None:
            guard.reports = reports
            return not chunk.blocked(actions)
        decisions = both = chunk.judge(actions)
        if guard.actions == "relative" and self.origin is not None:
            moved = (self.origin - chunk.form.origins) / chunk.form.readings.gains
            both = decisions + chunk.judge(actions + moved[:, None])
        if len(before) != len(queued) or not (guard.keep_unsafe or all(own.fields["safe"] for own in both)):
            guard.executed = 0
            return False
        guard.commit([restated(old, new) for old, new in zip(before, decisions, strict=True)])
        return True

    def zeros(self, batch: Batch, rows: int) -> Tensor:
        """A chunk of the right size, on the right device."""
        seen = batch[STATE] if STATE in batch else next(x for x in batch.values() if isinstance(x, Tensor))
        return torch.zeros(len(seen), rows, self.processors.width, device=seen.device)

    def select_action(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        """Check what is queued against the scene and the position as they are now, and plan again if that fails."""
        self.start, self.selecting = perf_counter(), True
        try:
            if self.queue and not self._still_safe(batch):
                self.queue.clear()
            action = self.next_action(batch, *args, **kwargs)
            self.guard.executed = 1
            return action
        finally:
            self.start, self.selecting = None, False

    def next_action(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        """The policy's own `select_action`."""
        return self.select(batch, *args, **kwargs)

    def guarded_chunk(
        self,
        batch: Batch,
        like: Tensor,
        draw: Callable[[], Tensor],
        options: dict[str, Any],
        start: float,
        redraw: Redraw | None = None,
    ) -> Tensor:
        """The chunk that `draw` gives, shaped `like`. A caller who takes it whole may execute it all."""
        guard, left = self.guard, options.get("prev_chunk_left_over")
        real_time = "inference_delay" in options and getattr(getattr(self.config, "rtc_config", None), "enabled", False)
        if not real_time or guard.robot is not None:  # a guarded robot checks the rows that it is really sent
            chunk = self.begin(batch, like, slice(self.config.n_action_steps if self.selecting else None))
            return guard.run(chunk, draw, start, None if real_time else redraw)
        if guard.actions != "absolute":
            raise InputError(f"real-time chunking drops rows, which shifts {guard.actions} actions: guard the robot")
        relative = None if self.processors.relative is None else self.processors.units()
        bridge = self.real_time.bridge(like, left, self._at_rest(batch, like), relative)

        def begin(known: Tensor, pinned: Tensor | None) -> Chunk:
            return self.begin(batch, known, slice(None), pinned)

        return self.real_time(begin, draw, bridge, options["inference_delay"] or 0, start, relative)

    @eager
    def _at_rest(self, batch: Batch, like: Tensor) -> Tensor:
        """The sample (batch, 1, column) that commands the robot's position."""
        position = self.guard.position(len(like), "current", self.processors.position(batch))
        if position is None or position.shape[1] != like.shape[2]:
            raise InputError(f"real-time chunking needs the robot's position, with all {like.shape[2]} columns")
        return self.processors.units().normalizer.normalized(torch.from_numpy(position)[:, None])[:, :1]


class ChunkHost(QueueHost):
    """Any policy, such as ACT: it corrects what the policy has queued or ensembled, and chunks that are taken whole."""

    def __init__(self, policy: Any, guard: Guard, processors: Processors) -> None:
        name = type(policy).__name__
        if guard.deadline is not None or (guard.method.steers and not guard.method.corrects):
            need = "a deadline must end its denoising" if guard.deadline else "this method steers its denoising"
            raise InputError(f"{need}, which a guard cannot do for {name}: leave that out")
        super().__init__(policy, guard, processors)
        self.predict = policy.predict_action_chunk
        self.drawn: Tensor | None = None
        guard.patch(policy, "predict_action_chunk", self.predict_action_chunk)

    def predict_action_chunk(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        """The policy's own. Within `select_action`, it is `next_action` that checks."""
        start = perf_counter()
        self.drawn = drawn = self.predict(batch, *args, **kwargs)
        if self.selecting:
            return drawn
        if drawn.ndim != 3 or len(drawn) != len(like := self.zeros(batch, drawn.shape[1])):
            raise InputError(f"this policy's chunk has shape {tuple(drawn.shape)}, not (batch, row, column)")
        return self.guarded_chunk(batch, like, lambda: drawn, kwargs, start)

    def next_action(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        if self.queue:
            return super().next_action(batch, *args, **kwargs)
        self.drawn = None
        rows = torch.stack([super().next_action(batch, *args, **kwargs), *self.queue], 1)
        self.queue.clear()
        count, later = rows.shape[1], rows[:, :0]
        if (ensembler := getattr(self.policy, "temporal_ensembler", None)) is not None:
            later = ensembler.ensembled_actions
        elif self.drawn is not None and torch.equal(self.drawn[:, :count], rows):
            later = self.drawn[:, count:]
        sample = torch.cat([rows, later[:, :LOOK_AHEAD]], 1)
        checked = self.guard.run(self.begin(batch, sample, slice(count)), lambda: sample)
        self.queue.extend(checked[:, 1:count].unbind(1))
        return checked[:, 0]


class DiffusionHost(QueueHost):
    """Hooks `generate_actions`, which lies below both `select_action` and `predict_action_chunk`."""

    def __init__(self, policy: Any, guard: Guard, processors: Processors) -> None:
        super().__init__(policy, guard, processors)
        model = policy.diffusion
        self.generate, steps = model.generate_actions, SchedulerHost(model.noise_scheduler, guard)
        guard.patch(model, "noise_scheduler", GuardedScheduler(steps))
        guard.patch(model, "generate_actions", self.generate_actions)
        self.sample, self.conditioning = model.conditional_sample, None
        guard.patch(model, "conditional_sample", self.conditional_sample)
        self.predict, self.given = policy.predict_action_chunk, Batch()
        guard.patch(policy, "predict_action_chunk", self.predict_action_chunk)
        if guard.method.needs_denoiser:
            steps.watch(model.unet)

    def predict_action_chunk(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        """The policy's own. It may plan from observations that it has queued, but the robot is where `batch` says."""
        self.given = {STATE: batch[STATE]} if STATE in batch else {}
        try:
            return self.predict(batch, *args, **kwargs)
        finally:
            self.given = {}

    def conditional_sample(self, *args: Any, global_cond: Any = None, **kwargs: Any) -> Tensor:
        """The policy's own. Its encoded observations are kept for further candidates."""
        self.conditioning = global_cond
        return self.sample(*args, global_cond=global_cond, **kwargs)

    def generate_actions(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        """The policy's own, with the rows after the window as a look-ahead."""
        start, first = self.start or perf_counter(), self.config.n_obs_steps - 1
        window = slice(first, first + self.config.n_action_steps)
        chunk = self.begin(batch | self.given, self.zeros(batch, self.config.horizon), window)

        def draw() -> Tensor:
            self.generate(batch, *args, **kwargs)
            if chunk.last is chunk.like:
                raise InputError("the policy's noise_scheduler was replaced after it was guarded: guard it again")
            return chunk.last

        def redraw(copies: int) -> Tensor:
            batch = len(chunk.like)
            return self.sample(batch * copies, global_cond=tiled(self.conditioning, batch, copies))

        return self.guard.run(chunk, draw, start, redraw)[:, window]


class FlowHost(QueueHost):
    """Steers through the velocity, and finishes the chunk after real-time chunking has changed that."""

    def __init__(self, policy: Any, guard: Guard, processors: Processors) -> None:
        if getattr(policy.config, "adapt_to_pi_aloha", False):
            raise InputError("adapt_to_pi_aloha is not supported: its actions are not an affine map of the samples")
        super().__init__(policy, guard, processors)
        name = "_get_action_chunk" if hasattr(policy, "_get_action_chunk") else "predict_action_chunk"
        self.predict, self.velocity = getattr(policy, name), policy.model.denoise_step
        self.done = self.count = 0
        self.call: dict[str, Any] = {}
        """The arguments of the latest step."""
        guard.patch(policy, name, self.predict_chunk)
        guard.patch(policy.model, "denoise_step", self.denoise_step)

    def predict_chunk(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        """The policy's own."""
        start, config = self.start or perf_counter(), self.config
        like = self.zeros(batch, config.chunk_size)

        def draw() -> Tensor:
            steps = config.num_steps if hasattr(config, "num_steps") else config.num_inference_steps
            self.done, self.count = 0, kwargs.get("num_steps") or steps
            return self.predict(batch, *args, **kwargs)

        redraw = partial(at_once_or_in_turn, self._more, at_once=len(like) == 1)
        try:
            return self.guarded_chunk(batch, like, draw, kwargs, start, redraw)
        finally:
            self.call = {}

    @eager
    def _more(self, copies: int) -> Tensor:
        """Further samples for the observations that the backbone has just encoded."""
        call, self.done = tiled(self.call, 1, copies), 0
        if copies > 1 and hasattr(cache := call["past_key_values"], "batch_repeat_interleave"):
            call["past_key_values"] = cache = copy.deepcopy(cache)
            cache.batch_repeat_interleave(copies)
        sample, time, kept = torch.randn_like(call.pop("x_t")), call.pop("timestep"), self.call
        try:
            for done in range(self.count):
                now = torch.full_like(time, 1 - done / self.count)
                sample = sample - self.denoise_step(x_t=sample, timestep=now, **call) / self.count
        finally:
            self.call = kept
        return sample[..., : self.processors.width]

    def denoise_step(self, *args: Any, x_t: Tensor, **kwargs: Any) -> Tensor:
        """The velocity whose Euler step lands where the method wants."""
        field: Callable[..., Tensor] = partial(self.velocity, *args, **kwargs)
        velocity = field(x_t=x_t)
        return self._steered(velocity, field, x_t, kwargs)

    @eager
    def _steered(self, velocity: Tensor, field: Callable[..., Tensor], x_t: Tensor, kwargs: dict[str, Any]) -> Tensor:
        if (chunk := self.guard.drawing) is None:
            return velocity
        self.done, self.call = self.done + 1, kwargs | {"x_t": x_t}
        move = Transition(Level.flow(1 - (self.done - 1) / self.count), Level.flow(1 - self.done / self.count))

        def denoise(sample: Tensor) -> Tensor:
            return move.source.clean(field(x_t=sample), sample, "flow")

        with torch.no_grad():
            proposed, clean = x_t - velocity / self.count, move.source.clean(velocity, x_t, "flow")
            again = same_autocast(denoise, x_t.device)
            steered = chunk.steer(Step(x_t, proposed, clean, move, self.count - self.done, self.count, again))
        return velocity if steered is proposed else (velocity - (steered - proposed) * self.count).to(velocity.dtype)


def attach(policy: Any, guard: Guard, preprocessor: Any = None, postprocessor: Any = None) -> None:
    """Guard `policy` in place."""
    name = getattr(policy, "name", None)
    if not (hasattr(policy, "select_action") and hasattr(policy, "predict_action_chunk")):
        raise InputError(f"LeRobot's {type(policy).__name__} is neither a policy nor a robot")
    processors = Processors(policy.config, preprocessor, postprocessor)
    if processors.relative is not None and guard.actions != "absolute":
        raise InputError(f"the postprocessor makes the actions absolute, not {guard.actions}: leave actions= out")
    if processors.state is None and guard.current is None and guard.robot is None:
        raise InputError(f"{STATE} does not have the actions' width: give current=, the robot's position")
    (FlowHost if name in FLOWS else DiffusionHost if name == "diffusion" else ChunkHost)(policy, guard, processors)
