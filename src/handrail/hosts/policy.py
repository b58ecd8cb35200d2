"""Any policy that has a `noise_scheduler`, such as those of diffusion_policy and 3D-Diffusion-Policy."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from handrail import validate
from handrail.errors import InputError, UnsafeError
from handrail.hosts.chunk import Chunk, restated
from handrail.hosts.guard import Guard
from handrail.hosts.layout import SampleLayout
from handrail.hosts.scheduler import GuardedScheduler, SchedulerHost
from handrail.hosts.tiling import at_once_or_in_turn, tiled
from handrail.hosts.units import Units

POSITION = "agent_pos"
"""The observation that holds the robot's position."""


class PolicyHost:
    """Wraps `conditional_sample` and `predict_action` where the policy has them, and else its scheduler alone."""

    def __init__(self, policy: Any, guard: Guard, normalizer: Any, window: slice | None, latency: int) -> None:
        self.policy, self.guard, self.normalizer = policy, guard, normalizer
        returned = _window(policy) if window is None else window
        self.latency = validate.integer("n_latency_steps", latency, 0)
        """How many of the returned rows the caller drops."""
        self.window = slice((returned.start or 0) + latency, returned.stop) if latency else returned
        self.observed: Tensor | None = None
        self.chunk: Chunk | None = None
        self.start: float | None = None
        self.checked: Tensor | None = None
        self.sample: Callable[..., Tensor] = getattr(policy, "conditional_sample", _absent)
        self.predict: Callable[..., Any] = getattr(policy, "predict_action", _absent)
        self.signature = inspect.signature(self.sample)
        self.units()

    def units(self) -> Units:
        """Read for every chunk, since loading a checkpoint replaces the statistics."""
        found = self.normalizer
        if found is None:
            try:
                found = self.policy.normalizer
                found = found["action"] if hasattr(found, "__getitem__") else found
            except (AttributeError, KeyError, TypeError):
                found = None
        if found is None:
            raise InputError(
                'the policy has no normalizer["action"]: load its statistics, or give normalizer= '
                "(handrail.Normalizer() if its samples are in physical units)"
            )
        return Units.of(found, getattr(self.policy, "action_dim", len(self.guard.channels)))

    def begin(self, like: Tensor, pinned: Tensor | None = None) -> Chunk:
        """Start a chunk."""
        units = self.units()
        fits = self.observed is not None and self.observed.shape[-1] == units.width(like)
        self.chunk = self.guard.begin(like, SampleLayout(units, self.window, pinned), self.observed if fits else None)
        return self.chunk

    def conditional_sample(self, *args: Any, **kwargs: Any) -> Tensor:
        """The policy's own, finished after it has written its masked entries back."""
        given = self.signature.bind(*args, **kwargs).arguments
        mask = given["condition_mask"]
        chunk = self.begin(given["condition_data"], mask.any(0) if mask.any() else None)

        def more(copies: int) -> Tensor:
            own, named = tiled((args, kwargs), len(mask), copies)
            return self.sample(*own, **named)

        redraw = partial(at_once_or_in_turn, more, at_once=True)
        sample = self.guard.run(chunk, lambda: self.sample(*args, **kwargs), self.start, redraw)
        self.checked = chunk.actions(sample)
        return sample

    def predict_action(self, *args: Any, **kwargs: Any) -> Any:
        """The policy's own. If it changes the actions after they were checked, they are checked again."""
        observation = next(iter((*args, *kwargs.values())), None)
        seen: Any = observation.get(POSITION) if isinstance(observation, Mapping) else None
        if getattr(seen, "ndim", 0) == 3:  # a copy, since the policy may normalise it in place
            self.observed = torch.as_tensor(seen)[:, : getattr(self.policy, "n_obs_steps", None)][:, -1].clone()
        self.start, self.chunk, self.checked = perf_counter(), None, None
        try:
            result = self.predict(*args, **kwargs)
        finally:
            self.observed = self.start = None
        self._confirm(result.get("action") if isinstance(result, Mapping) else result)
        return result

    def _confirm(self, actions: Any) -> None:
        chunk, guard = self.chunk, self.guard
        if chunk is None or not guard.reports:
            raise UnsafeError("the policy did not run its noise_scheduler to the last step, so nothing was checked")
        rows = len(range(chunk.like.shape[1])[self.window])
        if not isinstance(actions, Tensor) or actions.shape[:2] != (len(chunk.like), rows + self.latency):
            raise InputError(f"predict_action does not return the {rows} rows that were checked: give window=")
        actions = chunk.form.clipped(actions[:, self.latency :])
        if (
            self.checked is not None
            and self.checked.shape == actions.shape
            and (self.checked == actions.to(self.checked)).all()
        ):
            return
        decisions = [restated(old, new) for old, new in zip(guard.decisions, chunk.judge(actions), strict=True)]
        for old, new in zip(guard.reports, decisions, strict=True):
            if old.safe and not new.fields["safe"] and not guard.keep_unsafe:
                guard.reports, guard.executed = [], 0
                raise UnsafeError(
                    f"the policy changed its actions after sampling, and {new.fields['reason']}: "
                    "if it clips them, give clip="
                )
        guard.commit(decisions)


def attach(
    policy: Any, guard: Guard, normalizer: Any = None, window: slice | None = None, n_latency_steps: int | None = None
) -> None:
    """Guard `policy` in place."""
    latency = getattr(policy, "n_latency_steps", 0) if n_latency_steps is None else n_latency_steps
    host = PolicyHost(policy, guard, normalizer, window, latency)
    steps = SchedulerHost(policy.noise_scheduler, guard, host.begin)
    guard.patch(policy, "noise_scheduler", GuardedScheduler(steps))
    if {"condition_data", "condition_mask"} <= host.signature.parameters.keys():
        guard.patch(policy, "conditional_sample", host.conditional_sample)
    elif guard.deadline is not None:
        raise InputError("a deadline must end the loop, and this policy has no conditional_sample to end it in")
    if host.predict is not _absent:
        guard.patch(policy, "predict_action", host.predict_action)
    guard.follow_reset(policy)
    if guard.method.needs_denoiser:
        if not isinstance(getattr(policy, "model", None), torch.nn.Module):
            raise InputError("this method calls the network, and the policy has none at .model")
        steps.watch(policy.model)


def _absent() -> Any:
    raise NotImplementedError


def _window(policy: Any) -> slice:
    """The rows that `predict_action` returns. Where that cannot be confirmed, all rows ahead are checked."""
    if getattr(policy, "pred_action_steps_only", False) or not hasattr(policy, "n_action_steps"):
        return slice(None)
    first = getattr(policy, "n_obs_steps", 1) - bool(getattr(policy, "oa_step_convention", True))
    return slice(first, first + policy.n_action_steps if hasattr(policy, "predict_action") else None)
