"""The trajectory optimiser: the smallest smooth change to some commands that satisfies a `MotionProblem`.

It is sequential quadratic programming. Each round linearises the margins where the path, or the robot's response to
it, is near a constraint, and finds the nearest commands that meet those and the limits on rates. It is local: it stays
on the side of each obstacle that its first guess takes.
"""

from collections.abc import Callable

import numpy as np

from handrail.arrays import Array
from handrail.geometry.compiler import compiled
from handrail.optimize.conditions import DIRECT, Conditions, Sensitivity, add_contacts, fold_stop
from handrail.optimize.contacts import find_contacts
from handrail.optimize.metric import Metric
from handrail.optimize.motion import Attempt, MotionProblem
from handrail.optimize.step import nearest_commands
from handrail.optimize.stopping import ramp

ROUNDS = 8
"""The most rounds from one first guess."""
TRUST = 3.0
"""The longest step, as a multiple of what the worst contact alone needs, beyond the way back to the reference."""
LOOK = 1.5
"""Contacts are sought this many times as far as the next step is expected to go."""
NEAR = 8.0
"""And at least this many times as far as the target clearance."""
SETTLED = 0.15
"""A result is good enough when its last step was shorter than this share of the whole correction."""
UNCERTAIN = 1.0
"""A motion is too fast if the response needs a shift of this share of its length, beyond what the commands need."""
TIGHTENING = 0.3
"""The bounds on a response grow with the correction, which the gradients miss. Each round therefore aims further by
this share of what the last one missed."""
CONVERGING = 0.7
"""A motion is too fast, too, if a round misses by more than this share of what the one before did."""
CONDITIONS = 2048
"""Room for this many conditions, and as many more for every 64 rows."""


class TrajectoryOptimizer:
    """Corrects commands (row, channel).

    Args:
        units: (channel, channel): turns a shift of the commands into a distance in the scene's units.
        target: the clearance aimed at, in those units.
        retime: slows commands to within the limits on speed. With it, the rounds leave those limits out.
    """

    def __init__(
        self,
        problem: MotionProblem,
        metric: Metric,
        units: Array,
        target: float,
        retime: Callable[[Array], Array] | None = None,
    ) -> None:
        self.problem, self.metric, self.units, self.target, self.retime = problem, metric, units, target, retime
        rows, channels = metric.weights.shape
        capacity = CONDITIONS * (1 + rows // 64)
        self._conditions = Conditions.empty(capacity, capacity * channels * min(rows, 32))
        self._with_stop = Conditions.empty(capacity, capacity * channels * 64) if problem.stopper else self._conditions
        self._mobility = float(np.abs(metric.mix).sum(1).max())
        self.shaped: Array | None = None
        """The commands of the last run once their own path had been corrected, if that came first."""
        self.too_fast = False
        """Whether the last run failed on the robot's response, so that a slower motion may succeed."""

    def run(self, reference: Array, guess: Array, may_slow: bool = False) -> Attempt | None:
        """The commands nearest to `reference` that the checker passes, from a first `guess`; or None.

        If the caller `may_slow` the motion, a response that is far from safe ends the run at once.
        """
        problem, conditions, target, units = self.problem, self._conditions, self.target, self.units
        commands, best, self.too_fast, extra, missed = guess, None, False, 0.0, np.inf
        conditions.used[0] = self._with_stop.used[0] = 0
        self.shaped = None
        correction = step = 0.0 if guess is reference else longest(guess, reference, units)
        length = longest(guess, (problem.layout.head if len(problem.layout.head) else guess)[-1:], units)
        rules = problem.checker.rules[:0] if self.retime else problem.checker.rules
        world, layout = problem.checker.binding.world, problem.layout._replace(tail=0)
        for done in range(ROUNDS):
            if not problem.spend():
                break
            reach, whole = max(LOOK * step, NEAR * target), problem.with_stop(commands)
            own, response = self._add_own(whole, reach), 0.0
            shapes = problem.response is not None and not done and own + correction > NEAR * target
            if problem.response is not None and not shapes:
                response = self._add_response(whole, reach, target + extra) - extra
            self.too_fast |= response > own + NEAR * target
            if may_slow and best is None and response > own + UNCERTAIN * length + NEAR * target:
                break
            if problem.stopper is not None:
                fold_stop(self._with_stop, whole, ramp(len(whole) - len(commands), problem.stopper.smooth), conditions)
            limit = TRUST * max(own, response, target) + correction
            farthest = (limit + correction + 2 * length) * self._mobility
            nearest, solved = nearest_commands(
                world, rules, layout, self.metric, conditions, reference, target / 20, farthest
            )
            if not solved:
                break
            if (step := longest(nearest, commands, units)) > limit and max(own, response) > target:
                nearest, step = commands + (nearest - commands) * (limit / step), limit
            commands, correction = nearest, longest(nearest, reference, units)
            if shapes:  # a reference that lies deep would be chased by swinging the commands, for the robot to lag
                reference = commands = self.retime(commands) if self.retime else commands
                self.shaped = commands
                correction, step = 0.0, min(step, own) / LOOK
                continue
            attempt = problem.attempt(problem.with_stop(self.retime(commands) if self.retime else commands), True)
            if attempt.passed:
                best, conditions.used[0] = attempt, 0
                if step <= max(SETTLED * correction, target) or step == correction or extra:
                    break
                continue
            self.too_fast = attempt.verdict.passed
            if self.too_fast and best is None:
                before, missed = missed, max(-attempt.clearance, 0.0)
                if may_slow and missed > max(CONVERGING * before, NEAR * target):
                    break
                reference, correction = commands, 0.0
                extra += TIGHTENING * min(missed, NEAR * target + length / 4)
            if step < target / 20 or (best is not None and done >= ROUNDS // 2):
                break
        return best

    def _add_own(self, commands: Array, reach: float) -> float:
        """Add the conditions on the commands' own path. Returns the longest shift that one of them needs."""
        problem, path = self.problem, self.problem.path(commands)
        contacts = find_contacts(problem.checker, path, problem.settings, reach, self.target)
        return self._add(path, commands, contacts, DIRECT, self.target)

    def _add_response(self, commands: Array, reach: float, target: float) -> float:
        """The same for the robot's response."""
        problem, path = self.problem, self.problem.path(commands)
        own = problem.forecast(commands, path, gradients=True)
        contacts = find_contacts(problem.checker, own.path, own.settings, reach + target, target, *own.widths(True))
        return self._add(path, commands, contacts, own.sensitivity, target)

    def _add(
        self, path: Array, commands: Array, contacts: tuple[Array, Array], sensitivity: Sensitivity, target: float
    ) -> float:
        layout, mix, length = self.problem.layout, self.metric.mix, self.metric.length
        return add_contacts(self._with_stop, layout, path, commands, *contacts, sensitivity, mix, target, length)


@compiled
def longest(commands: Array, others: Array, units: Array) -> float:
    """The longest shift from `others`, which may be one row, to `commands` (row, channel), in the scene's units."""
    most = 0.0
    for row in range(len(commands)):
        total = 0.0
        for column in range(units.shape[1]):
            own = 0.0
            for channel in range(len(units)):
                own += (commands[row, channel] - others[row % len(others), channel]) * units[channel, column]
            total += own * own
        most = max(most, total)
    return np.sqrt(most)
