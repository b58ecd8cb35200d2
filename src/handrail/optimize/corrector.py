"""From commands that violate something to ones that do not: which first guesses to give the optimiser, in order."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.optimize.detours import Detours, Stretch, blocked_stretches
from handrail.optimize.metric import HELD, Metric
from handrail.optimize.motion import Attempt, MotionProblem
from handrail.optimize.optimizer import TrajectoryOptimizer
from handrail.optimize.retiming import between
from handrail.optimize.shifts import Shifts

DETOURS = 3
"""The most detours that are optimised for one motion."""
SPREAD = 8
"""A correction is spread over the number of rows divided by this."""
LOCAL_ROWS = 3
"""It may reach this many rows beyond a blocked stretch, or as many as the stretch has."""
SLOWER = (0.5, 0.2, 0.06)
"""The shares of its speed at which a motion is tried again, if the robot may not follow it closely enough."""
DEEP = 0.03
"""Links are not corrected from deeper than this many metres, where their gradients mislead: the robot falls behind."""
ARRIVED = 60.0
"""A robot is where its policy wants it if it is within this many times the target clearance: 6 cm for an arm."""
GAIN = 0.2
"""A correction must get this share of the target clearance nearer to the reference than staying still does."""
SIDESTEP = 0.5
"""The first guess of a robot that has stalled lies this many of its steps to one side."""


class Guess(NamedTuple):
    """Commands (row, channel) for one run of the optimiser."""

    reference: Array
    """What to stay near."""
    start: Array
    route: Array | None = None
    """What a slower motion follows, if not `start`."""
    goes_round: bool = False
    presses: bool = False
    """Whether the reference ends in an obstacle."""
    near: Array | None = None
    """(row,): the only rows that may move."""


class Corrector:
    """Corrects commands (row, channel) in one problem.

    Args:
        target: the clearance aimed at, in the scene's units.
        fixed: (row, channel), true for entries that may not change. With any, the commands are never slowed.
        spread: over how many rows a correction is spread. By default that goes by how many there are.
        widest: the largest detour.
    """

    def __init__(
        self,
        problem: MotionProblem,
        shifts: Shifts,
        target: float,
        fixed: Array | None = None,
        spread: float | None = None,
        widest: float = np.inf,
    ) -> None:
        self.problem, self.shifts, self.target, self.fixed = problem, shifts, target, fixed
        self.spread, self.widest = spread, widest
        self.movable: Array = np.asarray(shifts.units.any(1))
        self._grippers: Array = shifts.mix.any(1) & ~self.movable
        self.may_lag = fixed is None or not (fixed[1:] & ~fixed[:-1]).any()
        """Whether nothing is fixed but some first rows."""

    def __call__(self, reference: Array, stalled: bool = False, detours: bool = True) -> Attempt | None:
        """The smallest correction found that the checker passes.

        Args:
            stalled: whether the last corrections made no progress, as when a robot meets a ball head on.
            detours: whether to seek a way round what the commands run through, and not only to stop before it.
        """
        (paced,) = self._paced(reference, gently=True)
        if paced is not reference:
            paced = self._waiting(paced, paced, reference, self._grippers)
        if (
            paced is not reference
            and (attempt := self.problem.attempt(self.problem.with_stop(paced), reserve=True)).passed
        ):
            return attempt
        useless = None
        for guess in self._guesses(paced, stalled, detours):
            for attempt in self._results(guess):
                if guess.goes_round or self._gains(attempt, reference):
                    return self._still_gripping(attempt, reference)
                useless = attempt
            if useless:
                last = self.problem.layout.head[-1]
                stay = np.where(self.movable, last, self._waiting(paced, last, paced, ~self.movable))
                return still if (still := self.problem.attempt(self.problem.with_stop(stay))).passed else useless
        return None

    def alternatives(self, reference: Array) -> Iterator[Attempt]:
        """The results from each first guess, such as those on either side of an obstacle."""
        for guess in self._guesses(reference, False, True):
            yield from islice(self._results(guess), 1)

    def _still_gripping(self, attempt: Attempt, reference: Array) -> Attempt:
        """The same with the gripper `_waiting`, if that is safe too."""
        actions = attempt.commands[: len(reference)]
        waiting = self._waiting(actions, actions, reference, self._grippers)
        if waiting is actions or (waiting == actions).all():
            return attempt
        return own if (own := self.problem.attempt(self.problem.with_stop(waiting), True)).passed else attempt

    def _waiting(self, commands: Array, reached: Array, wanted: Array, channels: Array) -> Array:
        """`commands` with some `channels` kept as they were, wherever the robot has not `reached` what is `wanted`.

        A gripper must not let go where its policy never meant it to.
        """
        if not channels.any():
            return commands
        near = np.linalg.norm((reached - wanted) @ self.shifts.units, axis=1) <= ARRIVED * self.target
        rows = np.vstack([(self.problem.layout.head if len(self.problem.layout.head) else commands[:1])[-1], commands])
        return np.where(channels, rows[np.maximum.accumulate(np.arange(1, len(rows)) * near)], commands)

    def _gains(self, attempt: Attempt, reference: Array) -> bool:
        """Whether it is nearer to the reference than staying still is. If not, a robot that presses comes to rest."""
        head, units = self.problem.layout.head, self.shifts.units
        if not len(head) or self.fixed is not None:
            return True
        moved, still = (
            np.linalg.norm((rows - reference) @ units, axis=1)
            for rows in (attempt.commands[: len(reference)], head[-1])
        )
        gains, returns = still - moved - GAIN * self.target, still[-1] < still.max() / 2
        return bool(gains.mean() > 0 and (returns or gains[-1] > 0))

    def _results(self, guess: Guess) -> Iterator[Attempt]:
        """The optimiser's result from a first guess, and then from ever slower motions along its route."""
        reference, start, route = guess.reference, guess.start, guess.start if guess.route is None else guess.route
        slower = SLOWER if self.may_lag and self.problem.response is not None else ()
        optimizer = self._optimizer(guess)
        for share in (*slower, None):
            if attempt := optimizer.run(reference, start, share is not None):
                yield attempt
            if share is None or not optimizer.too_fast:
                return
            if share == SLOWER[0] and optimizer.shaped is not None and not guess.goes_round:
                route = optimizer.shaped
            reference = start = self._slowed(route, share)

    def _optimizer(self, guess: Guess) -> TrajectoryOptimizer:
        rows = len(guess.reference)
        weights, mix = np.ones((rows, len(self.movable))), self.shifts.mix
        if self.fixed is not None:
            weights[self.fixed[:rows]] = HELD
            if (self.fixed[:, self.movable] != self.fixed[:, self.movable][:, :1]).any():
                mix = np.diag(np.linalg.norm(mix, axis=1))
        if guess.near is not None:
            weights[~guess.near], rows = HELD, int(guess.near.sum())
        metric = Metric(
            weights, mix, self.spread or max(1.0, rows / SPREAD), bool(len(self.problem.layout.head)), 2 - guess.presses
        )
        retime = (lambda commands: self._paced(commands)[0]) if self.may_lag and self.problem.only_speeds else None
        return TrajectoryOptimizer(self.problem, metric, self.shifts.units, self.target, retime)

    def _slowed(self, commands: Array, share: float) -> Array:
        """The first `share` of the way of the `commands` that are not fixed, in as many rows."""
        frozen = 0 if self.fixed is None else int(self.fixed.all(1).sum())
        rows = np.vstack([self.problem.layout.head[-1:], commands])[frozen:]
        return np.vstack([commands[:frozen], between(rows, share * np.arange(1, len(rows)))])

    def _paced(self, commands: Array, *others: Array, gently: bool = False) -> list[Array]:
        paced = self.problem.paced(commands, *others, gently=gently) if self.may_lag else [commands, *others]
        if self.fixed is None or paced[0] is commands:
            return paced
        return [np.where(self.fixed, commands, rows) for rows in paced]

    def _guesses(self, paced: Array, stalled: bool, detours: bool) -> Iterator[Guess]:
        shape, start = self.problem.unpaced, self.problem.layout.head[self.problem.lead :]
        steps = np.diff(np.vstack([start, paced]), axis=0) @ self.shifts.units
        longest = float(np.sqrt(np.square(steps).sum(1).max(initial=0)))
        stretches = blocked_stretches(shape, paced, self.shifts.mix, self.target + longest / 16)
        crossed = [stretch for stretch in stretches if stretch.crosses]
        may_stop = bool(stretches) and self.may_lag and (len(start) > 0 or stretches[0].start > 0)
        depth = -min((float(stretch.contact["value"]) for stretch in stretches), default=0.0)
        deep = may_stop and depth > DEEP and self.problem.checker.binding.linkage is not None
        ends_blocked = bool(stretches) and stretches[-1].end == len(paced) - 1
        if not crossed and not (deep and ends_blocked):
            first = paced + self._sidestep(steps.sum(0), longest, len(paced)) if stalled else paced
            yield from self._local_first(Guess(paced, first, presses=ends_blocked), stretches)
        goes_round = detours and len(paced) > 1 and stretches and (crossed or not (deep and ends_blocked))
        for guess in islice(self._detours(paced, crossed or stretches) if goes_round else (), DETOURS):
            slowed, wanted = self._paced(guess, paced, gently=True)
            yield from self._local_first(Guess(wanted, slowed, goes_round=True), stretches)
        if may_stop:  # press towards the obstacle from before it
            rows = np.vstack([start, paced])[np.minimum(np.arange(len(paced)), stretches[0].start) + len(start)]
            rows = rows if self.fixed is None else np.where(self.fixed, paced, rows)
            wanted = np.where(
                self.movable,
                rows + (paced - rows) * (DEEP / depth if deep else 1),
                self._waiting(paced, rows, paced, ~self.movable),
            )
            yield Guess(wanted, rows, wanted, presses=True)
        elif crossed:
            yield Guess(paced, paced)

    def _local_first(self, guess: Guess, stretches: list[Stretch]) -> Iterator[Guess]:
        """For an exact robot, a guess is first tried with far rows held, and a last row that is clear."""
        rows = len(guess.start)
        if stretches and self.problem.response is None:
            near = (guess.start != guess.reference).any(1)
            for start, end, _, _ in stretches:
                reach = max(LOCAL_ROWS, end - start)
                near[max(start - reach, 0) : end + reach + 1] = True
            near[-1] &= stretches[-1].end == rows - 1 or (guess.start[-1] != guess.reference[-1]).any()
            if not near.all():
                yield guess._replace(near=near)
        yield guess

    def _free(self, rows: int) -> Array:
        return np.broadcast_to(
            self.movable if self.fixed is None else self.movable & ~self.fixed, (rows, len(self.movable))
        )

    def _sidestep(self, heading: Array, step: float, rows: int) -> Array:
        """A shift across `heading`, which is in the metric's units."""
        side = np.roll(heading, 1) * np.where(np.arange(len(heading)) % 2, 1, -1) * self.movable
        side -= heading * (side @ heading) / max(heading @ heading, 1e-300)
        return self.shifts.mix @ side * (SIDESTEP * step / max(float(np.linalg.norm(side)), 1e-300)) * self._free(rows)

    def _detours(self, commands: Array, stretches: list[Stretch]) -> Iterator[Array]:
        """Guesses that go round every stretch: the smallest for each, and then other sides of the first."""

        def round_(rows: Array, stretch: Stretch) -> Iterator[Array]:
            return iter(
                Detours(
                    self.problem.unpaced,
                    rows,
                    self._free(len(rows)),
                    self.shifts.mix,
                    stretch,
                    self.target,
                    self.widest,
                )
            )

        for stretch in reversed(stretches[1:]):
            commands = next(round_(commands, stretch), commands)
        return round_(commands, stretches[0])
