"""From commands that violate something to ones that do not: which first guesses to give the optimiser, in order."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from handrail.arrays import Array
from handrail.optimize.detours import Detours, Stretch, blocked_stretches
from handrail.optimize.metric import HELD, Metric
from handrail.optimize.motion import Attempt, MotionProblem
from handrail.optimize.optimizer import TrajectoryOptimizer
from handrail.optimize.shifts import Shifts

DETOURS = 3
"""The most detours that are optimised for one motion."""
SPREAD = 8
"""A correction is spread over the number of rows divided by this."""
STOP_WEIGHT = 1e-3
"""What a change of a row of the stop counts for, beside one of an action."""
SIDESTEP = 0.5
"""The first guess of a robot that has stalled lies this many of its steps to one side."""


class Corrector:
    """Corrects commands (row, channel) in one problem.

    Args:
        target: the clearance aimed at, in the scene's units.
        fixed: (row, channel), true for entries that may not change. With any, the commands are never slowed.
        stop: gives the rows that bring some commands to rest, if these are to be optimised along with them.
    """

    def __init__(
        self,
        problem: MotionProblem,
        shifts: Shifts,
        target: float,
        fixed: Array | None = None,
        stop: Callable[[Array], Array] | None = None,
    ) -> None:
        self.problem, self.shifts, self.target, self.fixed, self.stop = problem, shifts, target, fixed, stop
        self.movable = shifts.units.any(1)
        self.may_lag = fixed is None or not (fixed[1:] & ~fixed[:-1]).any()
        """Whether nothing is fixed but some first rows."""

    def __call__(self, reference: Array, stalled: bool = False, detours: bool = True) -> Attempt | None:
        """The smallest correction found that the checker passes.

        Args:
            stalled: whether the last corrections made no progress, as when a robot meets a ball head on.
            detours: whether to seek a way round what the commands run through, and not only to stop before it.
        """
        (paced,) = self._paced(reference)
        if paced is not reference and (attempt := self.problem.attempt(self._with_stop(paced)[0], reserve=True)).passed:
            return attempt
        for wanted, guess in self._guesses(reference, paced, stalled, detours):
            if attempt := self.optimize(wanted, guess):
                return attempt
        return None

    def optimize(self, reference: Array, guess: Array) -> Attempt | None:
        """The optimiser's result from one first guess."""
        rows, channels = reference.shape
        whole, *others = self._with_stop(reference, *[guess] * (guess is not reference))
        weights, mix = np.ones((len(whole), channels)), self.shifts.mix
        weights[rows:] = STOP_WEIGHT
        if self.fixed is not None:
            weights[:rows][self.fixed[:rows]] = HELD
            if (self.fixed[:, self.movable] != self.fixed[:, self.movable][:, :1]).any():
                mix = np.diag(np.linalg.norm(mix, axis=1))
        metric = Metric(weights, mix, max(1.0, rows / SPREAD), bool(len(self.problem.layout.head)))
        return TrajectoryOptimizer(self.problem, metric, self.shifts.units, self.target).run(
            whole, [whole, *others][-1]
        )

    def _with_stop(self, *motions: Array) -> list[Array]:
        """Each with its stop, and as many more rows at rest as make them equally long, with some to spare."""
        if self.stop is None:
            return list(motions)
        whole = [np.vstack([rows, self.stop(rows)]) for rows in motions]
        length = max(map(len, whole))
        length += 2 + (length - len(motions[0])) // 3
        return [rows[np.minimum(np.arange(length), len(rows) - 1)] for rows in whole]

    def _paced(self, commands: Array, *others: Array) -> list[Array]:
        paced = self.problem.paced(commands, *others) if self.may_lag else [commands, *others]
        if self.fixed is None or paced[0] is commands:
            return paced
        return [np.where(self.fixed, commands, rows) for rows in paced]

    def _guesses(self, reference: Array, paced: Array, stalled: bool, detours: bool) -> Iterator[tuple[Array, Array]]:
        """Pairs of what to stay near, and where to start from."""
        shape, start = self.problem.unpaced, self.problem.layout.head[self.problem.lead :]
        steps = np.diff(np.vstack([start, paced]), axis=0) @ self.shifts.units
        longest = float(np.sqrt(np.square(steps).sum(1).max(initial=0)))
        stretches = blocked_stretches(shape, paced, self.shifts.mix, self.target + longest / 16)
        crossed = [stretch for stretch in stretches if stretch.crosses]
        if not crossed:
            yield paced, paced + self._sidestep(steps.sum(0), longest, len(paced)) if stalled else paced
        if not stretches:
            return
        for guess in islice(self._detours(paced, crossed or stretches) if detours and len(paced) > 1 else (), DETOURS):
            slowed, wanted = self._paced(guess, paced)
            yield wanted, slowed
        if self.may_lag and (len(start) or stretches[0].start > 0):  # press towards the obstacle from before it
            rows = np.vstack([start, paced])[np.minimum(np.arange(len(paced)), stretches[0].start) + len(start)]
            rows = rows if self.fixed is None else np.where(self.fixed, paced, rows)
            yield np.where(self.movable | (not crossed), paced, rows), rows
        elif crossed:
            yield paced, paced

    def _free(self, rows: int) -> Array:
        return np.broadcast_to(
            self.movable if self.fixed is None else self.movable & ~self.fixed, (rows, len(self.movable))
        )

    def _sidestep(self, heading: Array, step: float, rows: int) -> Array:
        """A shift across `heading`, which is in the metric's units."""
        side = np.roll(heading, 1) * np.where(np.arange(len(heading)) % 2, 1, -1) * self.movable
        side -= heading * (side @ heading) / max(heading @ heading, 1e-300)
        return self.shifts.mix @ side * (SIDESTEP * step / max(np.linalg.norm(side), 1e-300)) * self._free(rows)

    def _detours(self, commands: Array, stretches: list[Stretch]) -> Iterator[Array]:
        """Guesses that go round every stretch: the smallest for each, and then other sides of the first."""

        def round_(rows: Array, stretch: Stretch) -> Iterator[Array]:
            return iter(
                Detours(self.problem.unpaced, rows, self._free(len(rows)), self.shifts.mix, stretch, self.target)
            )

        for stretch in reversed(stretches[1:]):
            commands = next(round_(commands, stretch), commands)
        return round_(commands, stretches[0])
