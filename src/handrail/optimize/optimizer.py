"""The trajectory optimiser: the smallest smooth change to some commands that satisfies a `MotionProblem`.

It is sequential quadratic programming. Each round linearises the margins where the path, or the robot's response to
it, is near a constraint, and finds the nearest commands that meet those and the limits on rates. It is local: it stays
on the side of each obstacle that its first guess takes.
"""

import numpy as np

from handrail.arrays import Array
from handrail.optimize.conditions import DIRECT, Conditions, add_contacts
from handrail.optimize.contacts import find_contacts
from handrail.optimize.metric import Metric
from handrail.optimize.motion import Attempt, MotionProblem
from handrail.optimize.step import nearest_commands

ROUNDS = 10
"""The most rounds from one first guess."""
TRUST = 3.0
"""The longest step, as a multiple of the shift that the worst contact alone needs, beyond the way back to the reference."""
LOOK = 1.5
"""Contacts are sought this many times as far as the next step is expected to go."""
NEAR = 8.0
"""And at least this many times as far as the target clearance."""
SETTLED = 0.15
"""A result is good enough when its last step was shorter than this share of the whole correction."""
CONDITIONS = 2048
"""Room for this many conditions, and as many more for every 64 rows."""


class TrajectoryOptimizer:
    """Corrects commands (row, channel).

    Args:
        units: (channel, channel): turns a shift of the commands into a distance in the scene's units.
        target: the clearance aimed at, in those units.
    """

    def __init__(self, problem: MotionProblem, metric: Metric, units: Array, target: float) -> None:
        self.problem, self.metric, self.units, self.target = problem, metric, units, target
        rows, channels = metric.weights.shape
        capacity = CONDITIONS * (1 + rows // 64)
        self._conditions = Conditions.empty(capacity, capacity * channels * min(rows, 32))

    def run(self, reference: Array, guess: Array, rounds: int = ROUNDS) -> Attempt | None:
        """The commands nearest to `reference` that the checker passes, from a first `guess`; or None."""
        problem, conditions, target, units = self.problem, self._conditions, self.target, self.units
        commands, best, conditions.count[0] = guess, None, 0
        correction = step = 0.0 if guess is reference else _longest(guess - reference, units)
        for done in range(rounds):
            least, needed = self._linearize(commands, max(LOOK * step, NEAR * target))
            nearest = nearest_commands(
                problem.checker.binding.world,
                problem.checker.rules,
                problem.layout,
                self.metric,
                conditions,
                reference,
                target / 20,
            )
            change = nearest - commands
            step = _longest(change, units)
            if not step < np.inf:
                break
            if step > (limit := TRUST * needed + correction) and least < 0:
                nearest, step = commands + change * (limit / step), limit
            commands, correction = nearest, _longest(nearest - reference, units)
            if (attempt := problem.attempt(commands)).passed:
                best, conditions.count[0] = attempt, 0
                if step <= max(SETTLED * correction, target) or (guess is reference and not done):
                    break
            elif best is not None and done > ROUNDS // 2:
                break
        return best

    def _linearize(self, commands: Array, reach: float) -> tuple[float, float]:
        """Add the contacts' conditions. Returns their least margin, and the longest shift that one needs."""
        problem, mix, length, target = self.problem, self.metric.mix, self.metric.length, self.target
        checker, layout, path = problem.checker, problem.layout, problem.path(commands)
        contacts = find_contacts(checker, path, problem.settings, reach, target)
        least, needed = add_contacts(self._conditions, layout, path, commands, *contacts, DIRECT, mix, target, length)
        if problem.response is not None:
            own = problem.forecast(commands, path, gradients=True)
            contacts = find_contacts(checker, own.path, own.settings, reach, target, own.reserve, own.references)
            more = add_contacts(
                self._conditions, layout, path, commands, *contacts, own.sensitivity, mix, target, length
            )
            least, needed = min(least, more[0]), max(needed, more[1])
        return least, needed


def _longest(shifts: Array, units: Array) -> float:
    own = shifts @ units
    return float(np.sqrt((own * own).sum(1).max()))
