"""The intervals of a path in which its rules are violated: limits on channels, and on their rates."""

from collections.abc import Iterator

import numpy as np

from handrail.arrays import Array
from handrail.auditing.intervals import Interval, described, runs
from handrail.auditing.isolation import Isolation
from handrail.checking import Checker
from handrail.geometry.clearance import ROUNDING
from handrail.geometry.margins import ENTRY, entry_margins
from handrail.geometry.tables import LINK_SPEED, NONE, Settings

AT_ONCE = 64
"""The most rules whose margins are held in memory together."""
MANY_ROWS = 64
"""A shorter path is quicker to prove row by row."""


def rule_intervals(isolation: Isolation, path: Array) -> Iterator[Interval]:
    """Those of a finite `path` (row, channel + 1). Intervals of one constraint may overlap."""
    checker = isolation.rules
    if not len(checker.rules) or _hold(checker, path):
        return
    for done in range(0, len(checker.rules), AT_ONCE):
        rules = checker.rules[done : done + AT_ONCE]
        entries = np.array([(index, 0, 0, NONE, 0.0) for index in range(len(rules))], ENTRY)
        margins = entry_margins(checker.binding.world, rules, entries, path[None, :, :-1], path[:, -1])[0][0]
        for index in np.flatnonzero(~(margins >= 0).all(0)):
            order, number = rules[["order", "source"]][index].tolist()
            source, owner, values = checker.binding.sources[number], int(isolation.owners[number]), margins[:, index]
            for first, last in runs(~(values >= 0)):
                deepest = first + int(values[first : last + 1].argmin())
                start = first - order if order else _crossing(values, first, -1)
                end = last if order else _crossing(values, last, 1)
                depth, row = -float(values[deepest]), deepest - order / 2
                reason = f"{source.name} is violated by {depth:.4g}"
                yield Interval(owner, start, end, depth, row, source.name, source.part.link, reason)
                if not order and len((whole := isolation.alone(owner)).binding.world.pairs):
                    yield described(whole, owner, path, start, end)  # a box's corner is further than its faces


def _hold(checker: Checker, path: Array) -> bool:
    """Whether all rules are proved. Those on values or speeds are first tried on one box that holds every row's."""
    rules, columns = checker.rules, np.ascontiguousarray(path.T)
    left = np.ones(len(rules), bool)
    for order in range(2 if len(path) > MANY_ROWS else 0):
        if (own := (rules["order"] == order) & (rules["kind"] != LINK_SPEED)).any():
            values = np.diff(columns) / np.diff(columns[-1]) if order else columns
            low, high = values.min(1), values.max(1)
            box, widths = np.zeros((2, order + 1, len(columns)))  # a speed is a step from 0 that takes a second
            box[-1], widths[-1] = (low + high) / 2, (high - low) / 2 + ROUNDING * np.maximum(-low, high)
            left &= ~(own & Checker(checker.binding, rules[own]).prove(box, Settings(), widths).passed)
    return not left.any() or Checker(checker.binding, rules[left]).prove(path, Settings()).passed


def _crossing(values: Array, row: int, way: int) -> float:
    """Where a margin that is linear between rows reaches 0, on the step from a violated `row` one `way`."""
    if not 0 <= row + way < len(values):
        return row
    return row + way * float(values[row] / (values[row] - values[row + way]))
