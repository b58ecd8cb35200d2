"""The trajectory optimiser: the smallest smooth change to some commands that satisfies a `MotionProblem`.

It is sequential quadratic programming. Each round linearises the margins where the path, or the robot's response to
it, is near a constraint, and finds the nearest commands that meet those and the limits on rates. It is local: it stays
on the side of each obstacle that its first guess takes.
"""

from collections.abc import Callable

import numpy as np

from handrail.arrays import Array
from handrail.geometry.compiler import compiled
from handrail.optimize.conditions import DIRECT, Conditions, add_contacts
from handrail.optimize.contacts import find_contacts
from handrail.optimize.metric import Metric
from handrail.optimize.motion import Attempt, MotionProblem
from handrail.optimize.step import nearest_commands

ROUNDS = 8
"""The most rounds from one first guess."""
TRUST = 3.0
"""The longest step, as a multiple of the shift that the worst contact alone needs, beyond the way back to the reference."""
LOOK = 1.5
"""Contacts are sought this many times as far as the next step is expected to go."""
NEAR = 8.0
"""And at least this many times as far as the target clearance."""
SETTLED = 0.15
"""A result is good enough when its last step was shorter than this share of the whole correction."""
UNCERTAIN = 0.4
"""A motion is too fast if the response needs a shift of this share of its length, beyond what the commands need."""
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
        self.too_fast = False
        """Whether the last run failed on the robot's response, so that a slower motion may succeed."""

    def run(self, reference: Array, guess: Array, may_slow: bool = False) -> Attempt | None:
        """The commands nearest to `reference` that the checker passes, from a first `guess`; or None.

        If the caller `may_slow` the motion, a response that is far from safe ends the run at once.
        """
        problem, conditions, target, units = self.problem, self._conditions, self.target, self.units
        commands, best, conditions.count[0], self.too_fast = guess, None, 0, False
        correction = step = 0.0 if guess is reference else longest(guess, reference, units)
        length = longest(guess, (problem.layout.head if len(problem.layout.head) else guess)[-1:], units)
        rules = problem.checker.rules[:0] if self.retime else problem.checker.rules
        for done in range(ROUNDS):
            if not problem.spend():
                break
            own, response = self._linearize(commands, max(LOOK * step, NEAR * target))
            self.too_fast |= response > own + target
            if may_slow and best is None and response > own + UNCERTAIN * length + NEAR * target:
                break
            limit = TRUST * max(own, response, target) + correction
            farthest = (limit + correction + 2 * length) * float(np.abs(self.metric.mix).sum(1).max())
            world, layout = problem.checker.binding.world, problem.layout
            nearest, solved = nearest_commands(
                world, rules, layout, self.metric, conditions, reference, target / 20, farthest
            )
            if not solved:
                break
            if (step := longest(nearest, commands, units)) > limit and max(own, response) > target:
                nearest, step = commands + (nearest - commands) * (limit / step), limit
            commands, correction = nearest, longest(nearest, reference, units)
            if (attempt := problem.attempt(self.retime(commands) if self.retime else commands)).passed:
                best, conditions.count[0] = attempt, 0
                if step <= max(SETTLED * correction, target) or (guess is reference and not done):
                    break
                continue
            self.too_fast = attempt.verdict.passed
            if step < target / 20 or (best is not None and done >= ROUNDS // 2):
                break
        return best

    def _linearize(self, commands: Array, reach: float) -> tuple[float, float]:
        """Add the contacts' conditions. Returns the longest shift that one needs, of the commands and of the response."""
        problem, mix, length, target = self.problem, self.metric.mix, self.metric.length, self.target
        checker, layout, path = problem.checker, problem.layout, problem.path(commands)
        contacts = find_contacts(checker, path, problem.settings, reach, target)
        needed = add_contacts(self._conditions, layout, path, commands, *contacts, DIRECT, mix, target, length)
        if problem.response is None:
            return needed, 0.0
        own = problem.forecast(commands, path, gradients=True)
        contacts = find_contacts(checker, own.path, own.settings, reach, target, own.reserve, own.references)
        return needed, add_contacts(
            self._conditions, layout, path, commands, *contacts, own.sensitivity, mix, target, length
        )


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
