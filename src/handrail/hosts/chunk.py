"""One guarded call: steering its steps, and handing its sample to the safety filters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from handrail.arrays import Array, joined, to_numpy
from handrail.backends import full_precision
from handrail.errors import UnsafeError
from handrail.filter.safety_filter import SafetyFilter
from handrail.filter.state import Decision, Request
from handrail.hosts.actions import ActionFormat, Rewriter
from handrail.hosts.deadline import Abandoned
from handrail.hosts.eager import eager
from handrail.hosts.layout import SampleLayout
from handrail.hosts.members import Members
from handrail.hosts.tiling import Redraw
from handrail.methods.base import Method
from handrail.problem import Problem
from handrail.sampling.loop import Step

MOST_DRAWN = 256
"""The most further samples for a whole batch, though each member may have two."""
FALLBACKS = ("brake", "hold")


class Finished(NamedTuple):
    """A sample to hand over, in the caller's layout, and each member's decision. None has been committed to."""

    sample: Tensor
    decisions: list[Decision]


class Chunk:
    """A batch of samples shaped `like`, for robots that have just been observed. `like` holds any pinned values."""

    def __init__(
        self,
        members: Members,
        method: Method,
        layout: SampleLayout,
        form: ActionFormat,
        like: Tensor,
        keep_unsafe: bool,
    ) -> None:
        self.members, self.method, self.layout, self.form, self.keep_unsafe = members, method, layout, form, keep_unsafe
        self.like = self.last = like
        self.filters: Sequence[SafetyFilter] = members.filters
        self.abandoned = False
        self.redraw: Redraw | None = None
        self._blocked: list[tuple[slice, Problem]] = []
        """The members for which further candidates are being drawn."""
        upright = layout.upright(like)
        self.rows, self.width = len(form.rows(upright)), layout.units.width(upright)
        self.pinned = self._fixed = None
        if layout.pinned is not None:
            self.pinned = layout.upright(layout.pinned).to(like.device, torch.bool).expand(upright.shape[1:])
            self._fixed = to_numpy(self.pinned, bool)[layout.window.start :, : self.width]
        self._changed: Tensor | None = None

    @cached_property
    def problems(self) -> list[tuple[slice, Problem]]:
        """What a method steers by: each scene's problem, with the members of the batch that are in it."""
        return self.members.problems(self.form, self.pinned, not self.method.corrects and self.method.steers)

    @property
    def steers(self) -> bool:
        """Whether the steps that are being made now are steered."""
        if self._blocked:
            return self.method.explores
        return self.method.steers and (self.redraw is None or not self.method.candidates)

    @eager
    def steer(self, step: Step) -> Tensor:
        """The sample to go on from."""
        if not self.steers:
            return self.go_on(step.proposed)
        own = step.transposed() if self.layout.channels_first else step
        if self._blocked:
            return self.go_on(self.layout.upright(self._explore(own)))
        with full_precision():
            whole = len(self.problems) == 1
            parts = [self.method.step(own if whole else _part(own, rows), problem) for rows, problem in self.problems]
        steered = self._noting(own.proposed, joined(parts, 0))
        return self.go_on(step.proposed if steered is own.proposed else self.layout.upright(steered))

    def _explore(self, step: Step) -> Tensor:
        steered, batch = step.proposed.clone(), len(self.filters)
        with full_precision():
            for member, problem in self._blocked:
                rows = slice(member.start, None, batch)
                steered[rows] = self.method.step(replace(_part(step, rows), exploring=True), problem)
        return steered

    @eager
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

    @eager
    def actions(self, sample: Tensor) -> Tensor:
        """The physical actions (batch, executed row, column) of one of the caller's samples."""
        return self.form.actions(self.layout.upright(sample))[:, self.layout.window]

    @eager
    def finish(self, given: Tensor) -> Finished:
        """What to hand over for the sample that has been drawn."""
        sample = upright = self.layout.upright(given)
        self.layout.confirm(sample, len(self.members.channels))
        if self.method.finishes:
            with torch.no_grad(), full_precision():
                parts = [self.method.finish(sample[rows], problem) for rows, problem in self.problems]
            sample = self._noting(sample, joined(parts, 0))
        rewriters = self._rewriters(sample)
        if self.redraw is not None and self.method.candidates:
            self._draw_more(self.redraw, rewriters)
        decisions = self.members.each(lambda member: self._decide(rewriters[member]))
        changed = [False] * len(sample) if self._changed is None else self._changed.tolist()
        for decision, steered in zip(decisions, changed, strict=True):
            if decision.fields["outcome"] == "passed" and (steered or decision.candidate):
                cause = (
                    "the method steered the sample" if steered else "the first sample was blocked, and another was not"
                )
                decision.fields.update(outcome="corrected", cause=cause)
        sample = self._rewritten(sample, rewriters, decisions)
        return Finished(given if sample is upright else self.layout.upright(sample), decisions)

    @eager
    def hold(self, cause: str) -> Finished:
        """The same with no sample to start from: every member stops."""
        sample = self.layout.upright(self.like)
        rewriters = self._rewriters(sample)
        pairs = zip(self.filters, rewriters, strict=True)
        decisions = [own.plant.stop(own.state, self._request(rewriter), cause) for own, rewriter in pairs]
        return Finished(self.layout.upright(self._rewritten(sample, rewriters, decisions)), decisions)

    @eager
    def judge(self, actions: Tensor | Array) -> list[Decision]:
        """The decisions that hand over physical `actions` (batch, row, column) as they are, safe or not."""
        commands = self.form.absolute(to_numpy(actions))
        return [
            own.decide(Request(rows[None], len(rows), correct=False, keep_unsafe=True))
            for own, rows in zip(self.filters, commands, strict=True)
        ]

    def blocked(self, actions: Array) -> bool:
        """Whether physical `actions` (batch, row, column) run into a constraint, for any member."""
        pairs = zip(self.filters, self.form.absolute(actions), strict=True)
        return any(own.blocks(Request(rows[None], len(rows))) for own, rows in pairs)

    def _draw_more(self, redraw: Redraw, rewriters: list[Rewriter]) -> None:
        """Give further candidates to the members whose samples are blocked."""
        pairs, batch = zip(self.filters, rewriters, strict=True), len(rewriters)
        if not (blocked := [own.member for guard, own in pairs if guard.blocks(self._request(own))]):
            return
        self._blocked = self.members.problems(self.form, self.pinned, False, blocked)
        try:
            drawn = self.layout.upright(redraw(min(self.method.candidates, max(MOST_DRAWN // batch, 2))))
        finally:
            self._blocked = []
        if self.form.units.separable and self.form.kind == "absolute":
            commands = self.form.commands(drawn)
        else:
            commands = np.concatenate([self.form.commands(own) for own in drawn.split(batch)])
        for member in blocked:
            rewriters[member].add_candidates(drawn[member::batch], commands[member::batch])

    def _rewriters(self, sample: Tensor) -> list[Rewriter]:
        offered = self.form.commands(sample)
        return [Rewriter(self.form, sample, member, own, self.pinned) for member, own in enumerate(offered)]

    def _request(self, rewriter: Rewriter) -> Request:
        corrects = self.method.corrects or self.members.rolls_out
        return Request(rewriter.candidates, self.rows, rewriter, self._fixed, corrects, ranked=False)

    def _decide(self, rewriter: Rewriter) -> Decision:
        guard, request = self.filters[rewriter.member], self._request(rewriter)
        unplaced = guard.state.history is None
        try:
            has_choice = request.correct or len(request.candidates) > 1
            decision = guard.decide(request._replace(keep_unsafe=self.keep_unsafe and not has_choice))
            fell_back = decision.fields["outcome"] in FALLBACKS
            if self.keep_unsafe:
                return guard.decide(request._replace(keep_unsafe=True)) if fell_back else decision
            self._refuse_unless_held(guard, decision, unplaced and fell_back)
        except Exception:
            if unplaced:  # it has taken its start from a sample that is not handed over
                guard.reset()
            raise
        return decision

    def _refuse_unless_held(self, guard: SafetyFilter, decision: Decision, nowhere_to_hold: bool) -> None:
        """A result that is not safe is handed over only if it is the robot's stop."""
        cause = decision.fields["cause"] or decision.fields.get("reason")
        if nowhere_to_hold:
            raise UnsafeError(f"no safe sample ({cause}), and no position to hold: give the guard current=")
        if decision.fields["safe"] or decision.fields["outcome"] in ("passed", "corrected"):
            return
        if self.members.rolls_out:
            raise UnsafeError(f"no safe actions were found ({cause}), and these dynamics give no safe way to hold")
        assert guard.state.history is not None
        frozen = self._fixed is not None and self._fixed[0].all()
        last = torch.from_numpy(self.form.readings.written(guard.state.history[-1]))
        if frozen or (self.form.kind == "absolute" and not torch.allclose(self.form.clipped(last), last)):
            raise UnsafeError(f"no safe sample ({cause}), and frozen or clipped actions leave no way to hold")

    def _rewritten(self, sample: Tensor, rewriters: list[Rewriter], decisions: list[Decision]) -> Tensor:
        """The sample that gives the decisions' actions. It is `sample` itself if that does."""
        rows, encoded = self.rows, None
        for member, (decision, rewriter) in enumerate(zip(decisions, rewriters, strict=True)):
            if not np.array_equal(decision.commands[:rows], rewriter.offered[:rows]):
                encoded = np.full((len(sample), rows, self.width), np.nan) if encoded is None else encoded
                encoded[member] = rewriter.encoded(decision.commands[:rows])
        if encoded is None:
            return sample
        result = self.form.overwritten(sample, encoded, self.pinned)
        for member, (decision, got) in enumerate(zip(decisions, self.form.commands(result)[:, :rows], strict=True)):
            if not np.array_equal(decision.commands[:rows], got):  # a normaliser that rounds otherwise in a batch
                again = self.filters[member].decide(Request(got[None].copy(), rows, correct=False, keep_unsafe=True))
                decisions[member] = restated(decision, again)
                if decision.fields["safe"] and not again.fields["safe"] and not self.keep_unsafe:
                    raise UnsafeError(f"the sample's precision cannot hold safe actions: {again.fields.get('reason')}")
        return result


def restated(decision: Decision, again: Decision) -> Decision:
    """A newer verdict, with the outcome and the cause of the decision that made the actions."""
    kept = {name: decision.fields[name] for name in ("outcome", "cause", "deviation") if name in decision.fields}
    return again._replace(fields=again.fields | kept, offered=decision.offered, memory=decision.memory)


def _part(step: Step, rows: slice) -> Step:
    """The step of some members. The network is still called with the whole batch, which its conditioning fits."""
    denoise = step.denoise
    if denoise is None:
        return step.part(rows)

    def own(sample: Tensor) -> Tensor:
        members = torch.arange(len(step.sample), device=sample.device)[rows]
        return denoise(step.sample.index_copy(0, members, sample.to(step.sample.dtype)))[rows]

    return replace(step.part(rows), denoise=own)
