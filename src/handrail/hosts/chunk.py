"""One guarded call: steering its steps, and the verdict on what it hands over."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from handrail.checking import Report
from handrail.errors import InputError, UnsafeError
from handrail.hosts.fallback import SHARES, braked
from handrail.hosts.units import Units
from handrail.hosts.verdict import GuardReport
from handrail.methods.base import Step
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space

if TYPE_CHECKING:
    from handrail.hosts.state import Guard

ROWS_ONLY = "No dynamics were given: this covers only the commanded or predicted rows, not how the robot follows them."
NO_START = "The robot's position is unknown: the motion to the first row is unchecked."
NO_SPEED = "The robot's speed is unknown: the acceleration into the first row is unchecked."


class Abandoned(Exception):
    """Ends the denoising of a chunk whose deadline has passed."""


class Chunk:
    """The scene, the robot's position and the time as they are at the start of a call, for samples shaped `like`."""

    def __init__(
        self, guard: "Guard", like: Tensor, units: Units, window: slice, current: Tensor | None, pinned: Tensor | None
    ) -> None:
        self.guard, self.units, self.window, self.like = guard, units, window, like
        self.abandoned, self.last = False, like
        self._changed: Tensor | None = None
        count = len(guard.channels)
        if like.ndim != 3 or like.shape[-1] < count or not len(range(like.shape[1])[window]):
            raise InputError(f"a sample must be (batch, time, {count} channels), not {tuple(like.shape)}")
        units.fit(like, count)
        self.current = guard.position(len(like), current)
        if pinned is not None and pinned.shape not in (like.shape[1:], (like.shape[1], 1)):
            raise InputError(f"pinned has shape {tuple(pinned.shape)}, for samples of shape {tuple(like.shape)}")
        self.pinned = None if pinned is None else pinned.to(like.device, torch.bool).expand(like.shape[1:])
        self.lanes = [(rows, self._problem(scene, rows)) for rows, scene in guard.scenes(len(like))]

    def _problem(self, scene: Scene, rows: slice) -> Problem:
        guard, count = self.guard, len(self.guard.channels)
        current = None if self.current is None else self.current[rows, :count]
        pinned = None if self.pinned is None else self.pinned[:, :count]
        normalizer, now = self.units.columns(count, rows), guard.now()
        space = Space(guard.channels, normalizer, guard.actions, current, pinned, self.window, guard.dt, now or 0.0)
        problem = Problem(scene, space)
        moving = [group for group in problem.groups if group.shape.track or group.clock is not None]
        if moving and now is None and current is not None:
            raise InputError(f"{moving[0].names[0]} moves: set the guard's time, to say what time it is in the scene")
        unchecked = [NO_START] if current is None else [NO_SPEED] if 2 in problem.orders else []
        problem.checker.notes += (ROWS_ONLY, *unchecked)
        problem.checker.exact = False
        return problem

    def steer(self, step: Step) -> Tensor:
        """The sample to go on from."""
        if self.abandoned:
            raise Abandoned
        method = self.guard.method
        with _full_precision(step.sample):
            if len(self.lanes) == 1:
                steered = method.step(step, self.lanes[0][1])
            else:
                steered = torch.cat([method.step(_part(step, rows), problem) for rows, problem in self.lanes])
        self.last = self._noting(step.proposed, steered)
        return self.last

    def _noting(self, before: Tensor, after: Tensor) -> Tensor:
        if after is not before:
            changed = (after != before).flatten(1).any(1)
            self._changed = changed if self._changed is None else self._changed | changed
        return after

    def actions(self, sample: Tensor) -> Tensor:
        """What the robot is given for `sample`: un-normalised, then clipped."""
        return self.clipped(self.units.physical(sample))

    def clipped(self, actions: Tensor) -> Tensor:
        """Physical actions within the guard's `clip`."""
        clip = self.guard.clip
        return actions if clip is None else actions.clamp(*(end.to(actions) for end in clip))

    def check(self, actions: Tensor, index: int) -> Report:
        """The verdict on member `index` of a batch of physical actions."""
        rows, problem = self.lanes[index if len(self.lanes) > 1 else 0]
        if rows == slice(None) and len(actions) > 1 and (current := problem.space.current) is not None:
            problem = problem.moved(current=current[index])
        own = actions[index : index + 1].to("cpu", torch.float64)
        if own.shape[-1] > (count := len(self.guard.channels)) and not own[:, self.window].isfinite().all():
            return Report(False, float("nan"), reason="an action is not finite", notes=problem.checker.notes)
        return problem.check_states(problem.space.absolute(own[..., :count]))[0]

    def finish(self, sample: Tensor) -> tuple[Tensor, list[GuardReport]]:
        """The sample to hand over, and a report on each member. An unsafe one gives way to a fallback."""
        with torch.no_grad(), _full_precision(sample):
            parts = [self.guard.method.finish(sample[rows], problem) for rows, problem in self.lanes]
        sample = self._noting(sample, parts[0] if len(parts) == 1 else torch.cat(parts))
        changed = [False] * len(sample) if self._changed is None else self._changed.tolist()
        actions, reports = self.actions(sample), []
        for index in range(len(sample)):
            report = GuardReport(
                **vars(self.check(actions, index)), outcome="corrected" if changed[index] else "passed"
            )
            if not report.safe and not self.guard.keep_unsafe:
                stops = [share * (report.row or 0.0) for share in SHARES]
                sample, report = self._fall_back(sample, index, f"{report.reason} {report.place}".strip(), stops)
            reports.append(report)
        return sample, reports

    def hold(self, cause: str) -> tuple[Tensor, list[GuardReport]]:
        """The same with no sample to start from: every member holds."""
        sample, reports = self.like, []
        for index in range(len(sample)):
            sample, report = self._fall_back(sample, index, cause, [])
            reports.append(report)
        return sample, reports

    def _fall_back(self, sample: Tensor, index: int, cause: str, stops: list[float]) -> tuple[Tensor, GuardReport]:
        """The first of the brakes that is safe, or else the hold, whose report may say that it is unsafe too."""
        if self.current is None:
            raise UnsafeError(f"no safe sample ({cause}), and no position to hold: give the guard current=")
        width, kind = self.units.width(sample), self.guard.actions
        normalizer = self.units.columns(width, slice(index, index + 1))
        wanted = normalizer.physical(sample[index : index + 1, :, :width].double())[0]
        frozen = 0 if self.pinned is None else int(self.pinned[self.window, :width].all(1).cumprod(0).sum())
        for stop in [*(stop for stop in stops if stop - frozen > 0.1), 0.0]:
            slowed = braked(wanted, self.current[index], kind, stop, self.window, frozen)
            tried = sample.clone()
            tried[index : index + 1, :, :width] = normalizer.normalized(slowed[None])
            tried = tried if self.pinned is None else torch.where(self.pinned, sample, tried)
            if (report := self.check(actions := self.actions(tried), index)).safe:
                break
        else:
            slack = 8 * torch.finfo(sample.dtype).eps * (slowed.abs() + normalizer.like(slowed)[0].abs().max())
            if frozen or not ((actions[index].to(slowed) - slowed).abs() <= slack)[self.window].all():
                raise UnsafeError(f"no safe sample ({cause}), and frozen or clipped actions leave no way to hold")
        return tried, GuardReport(**vars(report), outcome="brake" if stop else "hold", cause=cause)


def _part(step: Step, rows: slice) -> Step:
    """Some members of a step. The network still sees the whole batch, which its conditioning belongs to."""
    whole = step.denoise

    def denoise(sample: Tensor) -> Tensor:
        assert whole is not None
        return whole(torch.cat([step.sample[: rows.start], sample, step.sample[rows.stop :]]))[rows]

    tensors = step.sample[rows], step.proposed[rows], step.clean[rows]
    return Step(*tensors, step.transition, step.index, step.count, whole and denoise)


def _full_precision(like: Tensor) -> AbstractContextManager:
    device = like.device.type
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()
