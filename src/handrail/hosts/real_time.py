"""Real-time chunking: the robot runs on through its last chunk, and the rows whose time has passed are dropped.

LeRobot says neither how many rows it will drop, nor all that is left: it cuts or zero-pads that to a fixed length.
"""

import math
from collections.abc import Callable
from time import perf_counter

import torch
from torch import Tensor

from handrail.filter.position_plant import ASSUMED_DT
from handrail.hosts.chunk import Chunk
from handrail.hosts.eager import eager
from handrail.hosts.guard import Guard
from handrail.hosts.units import Units

SLACK = 2
"""The rows that may pass outside the guarded call, in the pre- and postprocessor."""
SAME_ROW = 1e-4
"""Two rows are the same if they differ by less than this, in the model's units."""
Begin = Callable[[Tensor, Tensor | None], Chunk]
"""Starts a chunk, given a sample with the values of its pinned entries and their mask."""


class RealTimeChunks:
    """Gives chunks (batch, row, column) that are safe whichever row the robot switches to them at."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self._last: Tensor | None = None
        """The last chunk, in physical units if its actions were relative to a state, and else in the model's."""

    def __call__(
        self,
        begin: Begin,
        draw: Callable[[], Tensor],
        bridge: Tensor,
        delay: int,
        start: float,
        relative: Units | None,
    ) -> Tensor:
        """The chunk for a robot that runs the `bridge` meanwhile, for `delay` rows by the caller's estimate."""
        drawn: list[Tensor] = []

        def sample() -> Tensor:
            drawn.append(draw())
            return _spliced(bridge, drawn[0], delay)

        chunk = begin(bridge, _first_rows(bridge, delay))
        result = self.guard.run(chunk, sample, start)
        return self._for_any_delay(begin, chunk, bridge, result, drawn[:1], delay, start, relative)

    @eager
    def _for_any_delay(
        self,
        begin: Begin,
        chunk: Chunk,
        bridge: Tensor,
        result: Tensor,
        drawn: list[Tensor],
        pinned: int,
        start: float,
        relative: Units | None,
    ) -> Tensor:
        guard, rows, first = self.guard, bridge.shape[1], result
        if drawn and all(report.outcome == "passed" for report in guard.reports):
            result, pinned = drawn[0], -1
        while not guard.keep_unsafe:
            latest = min(max(math.ceil((perf_counter() - start) / (guard.dt or ASSUMED_DT)) + SLACK, pinned), rows)
            delays = range(pinned + 1, max(latest, _count(chunk.pinned)) + 1)
            motions = (chunk.actions(_spliced(bridge, result, delay)) for delay in delays)
            if all(own.fields["safe"] for motion in motions for own in chunk.judge(motion)):
                break
            guard.executed, pinned = 0, min(delays[-1] + SLACK, rows)
            chunk = begin(bridge, _first_rows(bridge, pinned))
            finished = chunk.finish(_spliced(bridge, drawn[0] if drawn else first, pinned))
            for decision in (own for own in finished.decisions if own.fields["outcome"] == "passed"):
                decision.fields.update(outcome="corrected", cause="a switch to this chunk at a later row was not safe")
            guard.commit(finished.decisions)
            result = finished.sample
        self._last = result.clone() if relative is None else relative.normalizer.physical(result)
        return result

    @eager
    def bridge(self, like: Tensor, left: Tensor | None, rest: Tensor, relative: Units | None) -> Tensor:
        """What the robot runs if no new chunk comes, shaped `like` one. The guard is told how far it has got.

        Args:
            left: the start of what is left of the last chunk, (row, column) or (batch, row, column).
            rest: (batch, 1, column): the action that keeps a robot still which has had no chunk.
        """
        last = self._last if self.guard.reports and left is not None else None
        last = last if last is None or relative is None else relative.normalizer.normalized(last)
        given = like[:, :0] if left is None else left[..., : like.shape[2]].to(like).expand(len(like), -1, -1)
        real = given.ne(0).any(2).any(0).nonzero()
        given = given[:, : int(real.max()) + 1 if len(real) else 0]
        if last is not None and last.shape == like.shape and (sent := _offset(last.to(like), given)) is not None:
            self.guard.executed, given, rest = sent, last[:, sent:].to(like), last[:, -1:].to(like)
        rest = given[:, -1:] if given.shape[1] else rest.to(like)
        return torch.cat([given, rest.expand_as(like)], 1)[:, : like.shape[1]]


def _offset(chunk: Tensor, left: Tensor) -> int | None:
    """The row of `chunk` at which `left` begins, if it is part of it."""
    if not (count := left.shape[1]):
        return chunk.shape[1]
    if count > chunk.shape[1]:
        return None
    errors = (chunk.unfold(1, count, 1) - left.mT[:, None]).abs().amax((0, 2, 3))
    return int(errors.argmin()) if errors.min() <= SAME_ROW else None


def _spliced(bridge: Tensor, chunk: Tensor, delay: int) -> Tensor:
    return torch.cat([bridge[:, :delay].to(chunk), chunk[:, delay:]], 1)


def _first_rows(like: Tensor, count: int) -> Tensor | None:
    return (torch.arange(like.shape[1], device=like.device) < count)[:, None] if count else None


def _count(pinned: Tensor | None) -> int:
    return 0 if pinned is None else int(pinned[:, 0].sum())
