"""Margins and gradients at many configurations, for methods that steer each waypoint by itself."""

import math

import numpy as np

from handrail.geometry.clearance import Query, couple_at, element_bound, new_work
from handrail.geometry.compiler import compiled, helper, inlined
from handrail.geometry.kinematics import Motion, deviation, forward, pull_back
from handrail.geometry.primitives import power_norm
from handrail.geometry.references import by_reference
from handrail.geometry.rules import rule_margin, tap
from handrail.geometry.scan import gradient, scan, source_of
from handrail.geometry.tables import END, MIDDLE, NONE, START, STRICT, Record, Table, Work, World
from handrail.geometry.vectors import ZERO, Vector, flattened, rotate, scale, transform, untransform, vector

FAR = 1e6
"""The margin of a rate at a row that has too few rows before it."""
THROW = 40.0
"""The farthest, in radii, that one step on a ball's barrier may throw a point from near its centre."""
ENTRY = np.dtype([("rule", "i8"), ("first", "i8"), ("end", "i8"), ("element", "i8"), ("cutoff", "f8")])
"""One margin: of a rule; of the pair `first` against one `element`; or the least of the pairs from `first` to `end`,
where nothing beyond `cutoff` is looked at."""
AT_MIDDLE = Query(MIDDLE, MIDDLE, MIDDLE, 1.0, 0.0, STRICT)


@helper
def _ball_barrier(world: World, work: Work, pair: Record, element: int) -> tuple[float, Vector, Vector]:
    """SafeDiffuser's `sum(|(p - center) / radius| ** power) - 1`, with a tangent in place of its flat middle."""
    shape, solid, couple = (
        world.shapes[element],
        world.solids[pair.solid],
        couple_at(world, work, pair, element, MIDDLE),
    )
    point, power = transform(couple.pose, vector(solid.center)), shape.power
    length, direction = power_norm(flattened(untransform(couple.place, point), couple.planar), power)
    radius, inner = (shape.radius, 1.0) if power == 2 else (shape.size[0], shape.size[1] / shape.size[0])
    radius += (solid.radius + shape.margin) / inner
    size = min(length / radius, 1e15 ** (1 / power))
    touched = max(size, (power * THROW) ** (-1 / max(power - 1, 1e-3)))
    rise = touched ** (power - 1)
    value = rise * (touched + power * (size - touched)) - 1
    return value, scale(rotate(couple.place, direction), rise * power / radius), point


@inlined
def _geometric(world: World, work: Work, entry: Record, barrier: bool, out: Table) -> float:
    if entry.element != NONE:
        pair, shape = world.pairs[entry.first], world.shapes[entry.element]
        if barrier and shape.power and not shape.contains:
            value, normal, point = _ball_barrier(world, work, pair, entry.element)
        else:
            value, normal, point = element_bound(
                world, work, pair, entry.element, AT_MIDDLE, Motion(0.0, 0.0, 0.0), math.inf
            )
        if len(out):
            pull_back(world.joints, work.frames[MIDDLE], world.solids[pair.solid].body, 0, point, normal, out)
        return value
    least = entry.cutoff
    for pair in world.pairs[entry.first : entry.end]:
        value, element = scan(world, work, pair, AT_MIDDLE, least, True, NONE)
        if element != NONE:
            least = value
            for column in range(len(out)):
                out[column] = 0.0
            if len(out):
                gradient(world, work, pair, element, MIDDLE, out)
    return least


@helper
def _fill(
    own_world: World,
    own_work: Work,
    rules: Table,
    entries: Table,
    path: Table,
    barrier: bool,
    values: Table,
    gradients: Table,
) -> None:
    world, work = by_reference(own_world), by_reference(own_work)
    for row in range(len(path)):
        total = 0.0
        for column in range(path.shape[1]):
            work.configs[MIDDLE, column] = path[row, column]
            total += path[row, column]
        forward(world.joints, work.configs[MIDDLE], work.frames[MIDDLE])
        for index in range(len(entries)):
            entry, out = entries[index], gradients[row, index] if len(gradients) else work.configs[0, :0]
            if not abs(total) < 1e150:
                values[row, index] = math.nan
            elif entry.rule == NONE:
                values[row, index] = _geometric(world, work, entry, barrier, out)
            elif row < rules[entry.rule].order:
                values[row, index] = FAR
            else:
                order = rules[entry.rule].order
                values[row, index] = rule_margin(world, work, rules[entry.rule], path, path[:0], row, 1.0, out)
                for column in range(len(out) if order else 0):
                    out[column] *= tap(path, row, order, 0)
                if rules[entry.rule].first == rules[entry.rule].end:  # a link's speed has used the slots
                    for column in range(path.shape[1]):
                        work.configs[MIDDLE, column] = path[row, column]
                    forward(world.joints, work.configs[MIDDLE], work.frames[MIDDLE])


@compiled
def _fill_all(
    world: World, rules: Table, entries: Table, paths: Table, barrier: bool, values: Table, gradients: Table
) -> None:
    work = new_work(world, paths.shape[2])
    for index in range(len(paths)):
        _fill(world, work, rules, entries, paths[index], barrier, values[index], gradients[index])


@helper
def _nearest(
    own_world: World,
    own_work: Work,
    rules: Table,
    configs: Table,
    row: int,
    exact: bool,
    values: Table,
    sources: Table,
    gradients: Table,
) -> None:
    """Fill one configuration's row of each output. Its last place is scratch for a newcomer."""
    world, work, count = by_reference(own_world), by_reference(own_work), len(values) - 1
    for column in range(configs.shape[1]):
        work.configs[MIDDLE, column] = configs[row, column]
    forward(world.joints, work.configs[MIDDLE], work.frames[MIDDLE])
    for index in range(len(world.pairs) + len(rules)):
        element = NONE
        for done in range(min(count, 2)):
            if index < len(world.pairs):
                pair = world.pairs[index]
                if (pair.exact and not exact) or (done and pair.group == NONE):
                    break
                values[count], element = scan(world, work, pair, AT_MIDDLE, values[count - 1], True, element)
                if element == NONE:
                    break
                for column in range(gradients.shape[1]):
                    gradients[count, column] = 0.0
                gradient(world, work, pair, element, MIDDLE, gradients[count])
                sources[count] = source_of(world, pair, element)
            elif done or rules[index - len(world.pairs)].order:
                break
            else:
                rule = rules[index - len(world.pairs)]
                values[count] = rule_margin(world, work, rule, configs, configs[:0], row, 1.0, gradients[count])
                sources[count] = rule.source
            for place in range(count, 0, -1):
                if values[place] < values[place - 1]:
                    values[place], values[place - 1] = values[place - 1], values[place]
                    sources[place], sources[place - 1] = sources[place - 1], sources[place]
                    for column in range(gradients.shape[1]):
                        own = gradients[place, column]
                        gradients[place, column], gradients[place - 1, column] = gradients[place - 1, column], own


@compiled
def _nearest_all(
    world: World, rules: Table, configs: Table, exact: bool, values: Table, sources: Table, gradients: Table
) -> None:
    """Fill the least margins at each of `configs` (config, channel + 1), the least first. Rates are left out.

    `values` and `sources` are (config, count + 1), and `gradients` (config, count + 1, channel + 1); the last place is
    scratch. `values` starts as the cutoff. A group gives at most two of its elements.
    """
    work = new_work(world, configs.shape[1])
    for row in range(len(configs)):
        _nearest(world, work, rules, configs, row, exact, values[row], sources[row], gradients[row])


@compiled
def strays(world: World, starts: Table, ends: Table, widths: Table) -> Table:
    """(line, solid): how far each solid can be from its chord, on lines (line, channel + 1) with these `widths`."""
    work, found = new_work(world, starts.shape[1]), np.empty((len(starts), len(world.solids)))
    for line in range(len(starts)):
        for column in range(starts.shape[1]):
            first, last = starts[line, column], ends[line, column]
            work.configs[START, column], work.configs[END, column] = first, last
            work.configs[MIDDLE, column] = (first + last) / 2
            work.widths[START, column] = work.widths[END, column] = widths[line, column]
        forward(world.joints, work.configs[MIDDLE], work.frames[MIDDLE])
        for index in range(len(world.solids)):
            curvature, allowance, _ = deviation(world.joints, world.solids[index], 0, work, START, MIDDLE, END, ZERO)
            found[line, index] = curvature / 8 + allowance
    return found


def as_path(states: Table, times: Table | None) -> Table:
    """`states` (..., channel) in float64, with a last column for their `times`."""
    path = np.empty((*states.shape[:-1], states.shape[-1] + 1))
    path[..., :-1], path[..., -1] = states, 0.0 if times is None else times
    return path


def least_margins(
    world: World,
    rules: Table,
    states: Table,
    times: Table | None,
    count: int,
    exact: bool = False,
    cutoff: float = math.inf,
) -> tuple[Table, Table, Table]:
    """The `count` least margins at each of `states` (state, channel), the least first. Rates are left out.

    Returns:
        The margins and their sources, each (state, count), and their gradients (state, count, channel). Where there
        are too few below `cutoff`, a margin is that. It is NaN at a state that is not finite.
    """
    values, sources = np.full((len(states), count + 1), cutoff), np.zeros((len(states), count + 1), np.int64)
    path, gradients = as_path(states, times), np.zeros((len(states), count + 1, states.shape[1] + 1))
    broken = ~(np.abs(path) < 1e150).all(1)
    path[broken] = 0
    _nearest_all(world, rules, path, exact, values, sources, gradients)
    values[broken] = np.nan
    return values[:, :-1], sources[:, :-1], gradients[:, :-1, :-1]


def entry_margins(
    world: World,
    rules: Table,
    entries: Table,
    states: Table,
    times: Table | None,
    gradients: bool = False,
    barrier: bool = False,
) -> tuple[Table, Table]:
    """The margins (path, row, entry) of `states` (path, row, channel).

    Their gradients (path, row, entry, channel) come second if they are asked for. A rate's is by the last row that it
    spans. With `barrier`, a ball gives its published barrier and not its margin.
    """
    paths, values = as_path(states, times), np.empty((*states.shape[:2], len(entries)))
    slopes = np.zeros((len(paths), states.shape[1] * gradients, len(entries), paths.shape[2]))
    _fill_all(world, rules, entries, paths, barrier, values, slopes)
    return values, slopes[..., :-1]
