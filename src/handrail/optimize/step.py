"""One round of the optimiser: the nearest commands that meet the contacts' conditions and the limits on rates."""

import numpy as np

from handrail.geometry.clearance import new_work
from handrail.geometry.compiler import compiled, helper
from handrail.geometry.references import by_reference
from handrail.geometry.rules import rule_margin
from handrail.geometry.tables import Table, Work, World
from handrail.optimize.active_set import DIVERGED, SOLVED, ActiveSet, new_active_set, solve
from handrail.optimize.conditions import Conditions, apply_row, direct_row, keep_active
from handrail.optimize.layout import Layout, fill_path
from handrail.optimize.metric import Metric

RATE_RESERVE, NORM_RESERVE = 0.005, 0.1
"""The share of a limit on a rate that a correction aims to leave unused. A norm's is only approached by tangents."""
PASSES = 16
"""The most times that violated rates are added as conditions. A limit on a norm takes several tangents."""


@helper
def _add_rates(
    world: World,
    work: Work,
    rules: Table,
    layout: Layout,
    flat: Table,
    path: Table,
    conditions: Conditions,
    gradient: Table,
) -> bool:
    """Add the tangent of each limit on a rate that `path` violates, or nearly. False if there is none."""
    count = conditions.used[0]
    for rule in rules:
        reserve = (NORM_RESERVE if rule.end != rule.first + 1 else RATE_RESERVE) * abs(
            rule.high if rule.high < np.inf else rule.low
        )
        for row in range(max(len(layout.head), rule.order), len(path) if rule.order and reserve < np.inf else 0):
            if not rule_margin(world, work, rule, path, path[:0], row, 1.0, gradient[:0]) < reserve / 8:
                continue
            margin = rule_margin(world, work, rule, path, path[:0], row, 1.0, gradient)
            index = direct_row(conditions, layout, path, float(row), rule.order, gradient)
            if index >= 0:  # in steps of the commands, so that its shortfall compares with a contact's
                own, size = conditions.table[index], layout.dt**rule.order
                for place in range(own.start, own.end):
                    conditions.weights[place] *= size
                own.bound, own.softness = apply_row(conditions, index, flat) + (reserve - margin) * size, 0.0
    return conditions.used[0] > count


@helper
def _solve(
    own_world: World,
    own_work: Work,
    rules: Table,
    layout: Layout,
    metric: Metric,
    active: ActiveSet,
    conditions: Conditions,
    reference: Table,
    tolerance: float,
    farthest: float,
    commands: Table,
    flat: Table,
    path: Table,
    gradient: Table,
) -> bool:
    world, work = by_reference(own_world), by_reference(own_work)
    for _ in range(PASSES):
        status = solve(active, conditions, metric, reference, tolerance, farthest, flat)
        fill_path(layout, commands, path)
        if not (status == SOLVED and _add_rates(world, work, rules, layout, flat, path, conditions, gradient)):
            break
    keep_active(conditions)
    return status != DIVERGED


@compiled
def nearest_commands(
    world: World,
    rules: Table,
    layout: Layout,
    metric: Metric,
    conditions: Conditions,
    reference: Table,
    tolerance: float,
    farthest: float,
) -> tuple[Table, bool]:
    """The commands (row, channel) nearest to `reference`, and whether any lie within `farthest` of it.

    Only the conditions that bear a force are left.
    """
    commands, columns = np.empty(reference.shape), reference.shape[1] + 1
    path, work = np.empty((len(layout.head) + len(reference) + layout.tail, columns)), new_work(world, columns)
    active, flat, gradient = new_active_set(metric), commands.ravel(), np.empty(columns)
    solved = _solve(
        world,
        work,
        rules,
        layout,
        metric,
        active,
        conditions,
        reference.ravel(),
        tolerance,
        farthest,
        commands,
        flat,
        path,
        gradient,
    )
    return commands, solved
