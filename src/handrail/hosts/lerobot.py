"""LeRobot's DiffusionPolicy, and its flow policies: pi0, pi0.5 and SmolVLA."""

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
from handrail.hosts.guard import Guard
from handrail.hosts.layout import SampleLayout
from handrail.hosts.processors import ACTION, STATE, Processors
from handrail.hosts.scheduler import GuardedScheduler, SchedulerHost
from handrail.sampling.loop import Step, same_autocast
from handrail.sampling.noise import Level, Transition

FLOWS = ("pi0", "pi05", "smolvla")
Batch = dict[str, Any]


class QueueHost:
    """What the two kinds share: `select_action` hands out queued actions only while they are still safe."""

    def __init__(self, policy: Any, guard: Guard, processors: Processors) -> None:
        self.policy, self.config, self.guard, self.processors = policy, policy.config, guard, processors
        self.select, self.selecting = policy.select_action, False
        self.start: float | None = None
        self.origin: Array | None = None
        """Where the robot was when the queued chunk was drawn."""
        self.queue.clear()
        guard.patch(policy, "select_action", self.select_action)
        guard.follow_reset(policy)

    @property
    def queue(self) -> deque[Tensor]:
        """The policy's own; `reset` replaces it."""
        return self.policy._action_queue if hasattr(self.policy, "_action_queue") else self.policy._queues[ACTION]

    def begin(self, batch: Batch, like: Tensor, window: slice, pinned: Tensor | None = None) -> Chunk:
        """Start a chunk from the state in `batch`."""
        observed = self.processors.position(batch) if self.guard.current is None else None
        chunk = self.guard.begin(like, SampleLayout(self.processors.units(), window, pinned), observed)
        self.origin = self.origin if self.queue else chunk.form.origins
        return chunk

    def _still_safe(self, batch: Batch) -> bool:
        """Check the queue again, and report on it.

        Relative actions may be added to the position now, or to that at the chunk's start. Both must be safe.
        """
        guard, queued = self.guard, torch.stack(list(self.queue), 1)
        before, chunk = guard.decisions, self.begin(batch, queued, slice(None))
        actions = to_numpy(chunk.actions(queued))
        decisions = both = chunk.judge(actions)
        if guard.actions == "relative" and self.origin is not None:
            both = decisions + chunk.judge(actions + (self.origin - chunk.form.origins)[:, None])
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
            action = self.select(batch, *args, **kwargs)
            self.guard.executed = 1
            return action
        finally:
            self.start, self.selecting = None, False


class DiffusionHost(QueueHost):
    """Hooks `generate_actions`, which lies below both `select_action` and `predict_action_chunk`."""

    def __init__(self, policy: Any, guard: Guard, processors: Processors) -> None:
        super().__init__(policy, guard, processors)
        model = policy.diffusion
        self.generate, steps = model.generate_actions, SchedulerHost(model.noise_scheduler, guard)
        guard.patch(model, "noise_scheduler", GuardedScheduler(steps))
        guard.patch(model, "generate_actions", self.generate_actions)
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

        return self.guard.run(chunk, draw, start)[:, window]


class FlowHost(QueueHost):
    """Steers through the velocity, and finishes the chunk after real-time chunking has changed that."""

    def __init__(self, policy: Any, guard: Guard, processors: Processors) -> None:
        if getattr(policy.config, "adapt_to_pi_aloha", False):
            raise InputError("adapt_to_pi_aloha is not supported: its actions are not an affine map of the samples")
        super().__init__(policy, guard, processors)
        name = "_get_action_chunk" if hasattr(policy, "_get_action_chunk") else "predict_action_chunk"
        self.predict, self.velocity = getattr(policy, name), policy.model.denoise_step
        self.done = self.count = 0
        guard.patch(policy, name, self.predict_chunk)
        guard.patch(policy.model, "denoise_step", self.denoise_step)

    def predict_chunk(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        """The policy's own. A caller who takes the whole chunk may execute it all, so then all of it is checked."""
        start, config = self.start or perf_counter(), self.config
        known, left = self.zeros(batch, config.chunk_size), kwargs.get("prev_chunk_left_over")
        pinned = None
        if left is not None and kwargs.get("inference_delay") and self.policy._rtc_enabled():
            prefix = left[..., : kwargs["inference_delay"], : known.shape[-1]]
            known[:, : prefix.shape[-2]] = prefix  # the robot runs these, not the new chunk's first rows
            pinned = (torch.arange(config.chunk_size, device=known.device) < prefix.shape[-2])[:, None]
        chunk = self.begin(batch, known, slice(config.n_action_steps if self.selecting else None), pinned)
        drawn: list[Tensor] = []

        def draw() -> Tensor:
            steps = config.num_steps if hasattr(config, "num_steps") else config.num_inference_steps
            self.done, self.count = 0, kwargs.get("num_steps") or steps
            drawn.append(self.predict(batch, *args, **kwargs))
            return drawn[0] if pinned is None else torch.where(pinned, known, drawn[0])

        sample = self.guard.run(chunk, draw, start)
        passed = pinned is not None and all(report.outcome == "passed" for report in self.guard.reports)
        return drawn[0] if passed and all(own.fields["safe"] for own in chunk.judge(chunk.actions(drawn[0]))) else sample

    def denoise_step(self, *args: Any, x_t: Tensor, **kwargs: Any) -> Tensor:
        """The velocity whose Euler step lands where the method wants."""
        field: Callable[..., Tensor] = partial(self.velocity, *args, **kwargs)
        velocity = field(x_t=x_t)
        if (chunk := self.guard.drawing) is None:
            return velocity
        self.done += 1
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
    if name not in ("diffusion", *FLOWS):
        raise InputError(f"LeRobot's {type(policy).__name__} is not supported. Choices: diffusion, {', '.join(FLOWS)}")
    processors = Processors(policy.config, preprocessor, postprocessor)
    if processors.relative is not None and guard.actions != "absolute":
        raise InputError(f"the postprocessor makes the actions absolute, not {guard.actions}: leave actions= out")
    if processors.state is None and guard.current is None:
        raise InputError(f"{STATE} does not have the actions' width: give current=, the robot's position")
    (FlowHost if name in FLOWS else DiffusionHost)(policy, guard, processors)
