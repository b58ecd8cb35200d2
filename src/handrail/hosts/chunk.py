"""One guarded call: steering its steps, and the verdict on what it hands over."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from handrail.arrays import joined
from handrail.backends import full_precision
from handrail.checking import Report
from handrail.errors import InputError, UnsafeError
from handrail.hosts.deadline import Abandoned
from handrail.hosts.fallback import SHARES, braked
from handrail.hosts.lanes import Lane
from handrail.hosts.units import Units
from handrail.hosts.verdict import GuardReport
from handrail.methods.base import Step
from handrail.methods.path import Path
from handrail.scene import Scene
from handrail.servo import ServoSpace

if TYPE_CHECKING:
    from handrail.hosts.state import Guard


class Chunk:
    """The scene, the robot's position and the time as they are at the start of a call, for samples shaped `like`."""

    def __init__(
        self, guard: "Guard", like: Tensor, units: Units, window: slice, current: Tensor | None, pinned: Tensor | None
    ) -> None:
        self.guard, self.units, self.window, self.like = guard, units, window, like
        self.abandoned, self.last = False, like
        self.repairs_only = type(guard.method) is Path and not guard.method.at
        """Whether the method leaves alone every step, and a final sample that is safe to its last row."""
        self._changed: Tensor | None = None
        self._fit(len(guard.channels))
        if pinned is not None and pinned.shape not in (like.shape[1:], (like.shape[1], 1)):
            raise InputError(f"pinned has shape {tuple(pinned.shape)}, for samples of shape {tuple(like.shape)}")
        self.pinned = None if pinned is None else pinned.to(like.device, torch.bool).expand(like.shape[1:])
        self.current = guard.position(len(like), current)
        self.lanes = [self._lane_of(scene, rows) for rows, scene in guard.scenes(len(like))]

    def _fit(self, count: int) -> None:
        """Refuse samples that do not go with the channels, the window, the normaliser or the clip."""
        shape = tuple(self.like.shape)
        if len(shape) != 3 or shape[2] < count or not shape[1]:
            raise InputError(f"a sample must be (batch, time, {count} channels), not {shape}")
        if shape[1] == count < shape[2] / 2 and self.units.assumed:
            raise InputError(
                f"samples of shape {shape} seem to be (batch, channel, time): transpose them or, if they are not, "
                "give a normalizer, such as handrail.Normalizer()"
            )
        if not len(range(shape[1])[self.window]):
            raise InputError(f"the window {self.window} holds none of a sample's {shape[1]} rows")
        self.units.fit(self.like, count)
        if any(end.shape[-1:] not in ((), (1,), (self.units.width(self.like),)) for end in self.guard.clip or ()):
            raise InputError(f"each end of clip must be one number, or {self.units.width(self.like)}")

    def _lane_of(self, scene: Scene, rows: slice) -> Lane:
        normalizer = self.units.columns(len(self.guard.channels), rows)
        current = None if self.current is None else self.current[rows]
        return Lane.of(self.guard, scene, rows, normalizer, self.window, current, self.pinned)

    def steer(self, step: Step) -> Tensor:
        """The sample to go on from."""
        if self.repairs_only:
            return self.go_on(step.proposed)
        method = self.guard.method
        with full_precision():
            if len(self.lanes) == 1:
                steered = method.step(step, self.lanes[0].problem)
            else:
                steered = torch.cat([method.step(_part(step, lane.rows), lane.problem) for lane in self.lanes])
        return self.go_on(self._noting(step.proposed, steered))

    def go_on(self, sample: Tensor) -> Tensor:
        """Keep the result of a step, unless the deadline has passed."""
        if self.abandoned:
            raise Abandoned
        self.last = sample
        return sample

    def _noting(self, before: Tensor, after: Tensor) -> Tensor:
        if after is not before:
            changed = (after != before).flatten(1).any(1)
            self._changed = changed if self._changed is None else self._changed | changed
        return after

    def _lane(self, index: int) -> Lane:
        return self.lanes[index if len(self.lanes) > 1 else 0]

    def actions(self, sample: Tensor) -> Tensor:
        """What the robot is given for `sample`: un-normalised, then clipped."""
        return self.clipped(self.units.physical(sample))

    def clipped(self, actions: Tensor) -> Tensor:
        """Physical actions within the guard's `clip`."""
        clip = self.guard.clip
        return actions if clip is None else actions.clamp(*(end.to(actions) for end in clip))

    def check(self, actions: Tensor, index: int) -> Report:
        """The verdict on member `index` of a batch of physical actions."""
        return self._lane(index).member(index).check(actions)[0]

    def check_all(self, actions: Tensor, ahead: bool = False) -> list[Report]:
        """The verdict on every member; with `ahead`, on the rows after the window too."""
        return [report for lane in self.lanes for report in lane.check(actions, ahead)]

    def finish(self, sample: Tensor) -> tuple[Tensor, list[GuardReport]]:
        """The sample to hand over, and a report on each member. An unsafe one gives way to a fallback."""
        method = self.guard.method
        if self.repairs_only and all(ahead := self.check_all(self.actions(sample), ahead=True)):
            return sample, [GuardReport(**vars(report)) for report in ahead]  # one check has served for two
        parts = []
        with torch.no_grad(), full_precision():
            for lane in self.lanes:
                if isinstance(method, Path) and self.repairs_only:
                    unsafe = [i for i, report in enumerate(ahead[lane.rows]) if not report.safe]
                    parts.append(method.repair(sample[lane.rows], lane.problem, unsafe))
                else:
                    parts.append(method.finish(sample[lane.rows], lane.problem))
            sample = self._noting(sample, joined(parts, 0))
        changed = [False] * len(sample) if self._changed is None else self._changed.tolist()
        reports = []
        for index, verdict in enumerate(self.check_all(self.actions(sample))):
            report = GuardReport(**vars(verdict), outcome="corrected" if changed[index] else "passed")
            if not report.safe and not self.guard.keep_unsafe:
                stops = [share * (report.row or 0.0) for share in SHARES]
                sample, report = self._fall_back(sample, index, f"{report.reason} {report.place}".strip(), stops)
            reports.append(report)
        return sample, reports

    def hold(self, cause: str) -> tuple[Tensor, list[GuardReport]]:
        """The same with no sample to start from: every member holds."""
        sample, reports = self.like, []
        if self._unheld(sample).numel():
            raise InputError(
                f"to hold without a sample, current must have all {self.units.width(sample)} action columns"
            )
        for index in range(len(sample)):
            sample, report = self._fall_back(sample, index, cause, [])
            reports.append(report)
        return sample, reports

    def _unheld(self, sample: Tensor) -> Tensor:
        """The first executed row's absolute actions that have no current value. A fallback starts from these."""
        known = len(self.guard.channels) if self.guard.dynamics or self.current is None else self.current.shape[1]
        return sample[:, self.window][:, 0, known : self.units.width(sample) if self.guard.actions == "absolute" else 0]

    def _fall_back(self, sample: Tensor, index: int, cause: str, stops: list[float]) -> tuple[Tensor, GuardReport]:
        """The first of the brakes that is safe, or else the hold, whose report may say that it is unsafe too."""
        if self.current is None:
            raise UnsafeError(f"no safe sample ({cause}), and no position to hold: give the guard current=")
        if not self._unheld(sample)[index].isfinite().all():
            raise UnsafeError(f"no safe sample ({cause}), and current has too few columns to hold them all")
        width = self.units.width(sample)
        normalizer = self.units.columns(width, slice(index, index + 1))
        wanted = normalizer.physical(sample[index : index + 1, :, :width].double())[0]
        frozen = 0 if self.pinned is None else int(self.pinned[self.window, :width].all(1).cumprod(0).sum())
        for outcome, slowed in self._ways_to_stop(wanted, index, stops, frozen):
            tried = sample.clone()
            tried[index : index + 1, :, :width] = normalizer.normalized(slowed[None])
            tried = tried if self.pinned is None else torch.where(self.pinned, sample, tried)
            report = GuardReport(
                **vars(self.check(actions := self.actions(tried), index)), outcome=outcome, cause=cause
            )
            if report.safe:
                return tried, report
        slack = 8 * max(torch.finfo(sample.dtype).eps, 1e-7) * (slowed.abs() + normalizer.like(slowed)[0].abs().max())
        if frozen or not ((actions[index].to(slowed) - slowed).abs() <= slack)[self.window].all():
            raise UnsafeError(f"no safe sample ({cause}), and frozen or clipped actions leave no way to hold")
        return tried, report

    def _ways_to_stop(
        self, wanted: Tensor, index: int, stops: list[float], frozen: int
    ) -> Iterator[tuple[str, Tensor]]:
        """Physical actions that stop the robot, the gentlest first."""
        assert self.current is not None
        space, kind = self._lane(index).member(index).problem.space, self.guard.actions
        start = self.current[index, : len(space.channels) if isinstance(space, ServoSpace) else None]
        for stop in stops if wanted[space.first :].isfinite().all() else []:  # a broken chunk has no path to follow
            if stop - frozen > 0.1:
                yield "brake", braked(wanted, start, kind, stop, self.window, frozen)
        yield "hold", (held := braked(wanted, start, kind, 0.0, self.window, frozen))
        if isinstance(space, ServoSpace) and not frozen:
            yield "hold", self.clipped(space.stopped(held))


def _part(step: Step, rows: slice) -> Step:
    """Some members of a step. The network still sees the whole batch, which its conditioning belongs to."""
    whole = step.denoise

    def denoise(sample: Tensor) -> Tensor:
        assert whole is not None
        return whole(torch.cat([step.sample[: rows.start], sample, step.sample[rows.stop :]]))[rows]

    return replace(step.part(rows), denoise=whole and denoise)
