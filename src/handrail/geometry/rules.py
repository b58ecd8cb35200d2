"""Margins of the rules: bounds on channels, on their differences in time, and on the speed of a link."""

import math

from handrail.geometry.compiler import helper, inlined
from handrail.geometry.kinematics import deviation, forward, frame, joint_velocity, pull_back
from handrail.geometry.tables import END, LINEAR, LINK_SPEED, MIDDLE, NORM, START, Record, Table, Work, World
from handrail.geometry.vectors import ZERO, norm, row_of, step, transform, unit, vector

MAX_ORDER = 3
SPEED_PIECES = 4096
"""The most pieces that a step is cut into, to bound a link's speed along it."""
SPEED_PRECISION = 1e-3
"""A link's top speed is bounded to within this share of its limit, unless its verdict needs more."""


@inlined
def tap(path: Table, row: int, order: int, back: int) -> float:
    """The weight of row `row - back` in the divided difference of this order that ends at `row`."""
    weight = 1.0
    for other in range(order + 1):
        if other != back:
            weight /= path[row - back, -1] - path[row - other, -1]
        weight *= max(other, 1)
    return weight


@inlined
def _difference(path: Table, row: int, order: int, column: int) -> float:
    if order == 1:
        return (path[row, column] - path[row - 1, column]) / (path[row, -1] - path[row - 1, -1])
    total = 0.0 if order else path[row, column]
    for back in range(1, order + 1):
        total += tap(path, row, order, back) * (path[row - back, column] - path[row, column])
    return total


@helper
def _link_speed(world: World, work: Work, rule: Record, path: Table, row: int, out: Table) -> float:
    """An upper bound on the speed of a link's origin during the step to `row`. `out` gets its gradient by the rates."""
    solid, joints, configs = world.solids[rule.first], world.joints, work.configs
    seconds, pieces = path[row, -1] - path[row - 1, -1], 1
    for column in range(path.shape[1]):
        work.widths[START, column] = work.widths[END, column] = 0.0
    while True:
        top = bound = 0.0
        for piece in range(pieces):
            for column in range(path.shape[1]):
                move = (path[row, column] - path[row - 1, column]) / pieces
                configs[START, column] = first = path[row - 1, column] + piece * move
                configs[MIDDLE, column], configs[END, column] = first + move / 2, first + move
            frames, velocity, body = work.frames[MIDDLE], ZERO, solid.body
            forward(joints, configs[MIDDLE], frames)
            point = transform(frame(frames, body), vector(solid.center))
            while body:
                rate = joints[body].gain * _difference(path, row, 1, joints[body].column)
                velocity, body = step(velocity, joint_velocity(joints, frames, body, point), rate), joints[body].parent
            turning = deviation(joints, solid, 0, work, START, MIDDLE, END, ZERO)[0] * pieces / seconds / 2
            own = norm(velocity) * (1 + 1e-15) + turning
            bound = max(bound, own) if own < math.inf else math.inf
            if norm(velocity) >= top:
                top = norm(velocity)
                for column in range(len(out)):
                    out[column] = 0.0
                pull_back(joints, frames, solid.body if len(out) else 0, 0, point, unit(velocity), out)
        limit = rule.high - rule.margin
        settled = bound - top <= max(SPEED_PRECISION * limit, (limit - top) / 4, (top - limit) / 16)
        if pieces >= SPEED_PIECES or not bound < math.inf or (settled and not top <= limit < bound):
            return bound
        pieces *= 4


@inlined
def _speed_allowance(world: World, rule: Record, path: Table, widths: Table, row: int) -> float:
    """How much faster than the path a link's origin can be during the step to `row`, within the widths."""
    solid, seconds = world.solids[rule.first], path[row, -1] - path[row - 1, -1]
    body, lever, allowance, speed, loose = solid.body, norm(vector(solid.center)), 0.0, 0.0, 0.0
    while body:
        joint = world.joints[body]
        gain, first, last = abs(joint.gain), widths[row - 1, joint.column], widths[row, joint.column]
        rate, width = gain * abs(_difference(path, row, 1, joint.column)), gain * max(first, last)
        own = lever if joint.turns else 1.0
        allowance += own * gain * (first + last) / seconds
        if joint.turns:  # its width turns the velocities from here on, and the widths below change its lever
            allowance += width * (speed + own * rate) + rate * loose
        else:
            furthest = max(abs(path[row - 1, joint.column]), abs(path[row, joint.column]))
            lever += gain * furthest + abs(joint.offset) + width
        speed, loose = speed + own * rate, loose + own * width
        body, lever = joint.parent, lever + norm(row_of(joint.origin, 3))
    return allowance


@inlined
def rule_margin(
    world: World, work: Work, rule: Record, path: Table, widths: Table, row: int, margins: float, out: Table
) -> float:
    """The margin of a rule at a row, or over the steps that end there.

    Args:
        widths: (row, channel + 1), or empty: how far each value may be from the path's.
        margins: the share of the rule's margin that counts.
        out: (channel + 1,), or empty: gets the gradient by the channels' differences of the rule's order.
    """
    size = error = 0.0
    for column in range(len(out)):
        out[column] = 0.0
    if rule.kind == LINK_SPEED:
        size = _link_speed(world, work, rule, path, row, out)
        error = _speed_allowance(world, rule, path, widths, row) if len(widths) else 0.0
    for index in range(rule.first, rule.end):
        term = world.terms[index]
        value, width = _difference(path, row, rule.order, term.column), 0.0
        for back in range(rule.order + 1 if len(widths) else 0):
            width += abs(tap(path, row, rule.order, back)) * widths[row - back, term.column]
        if len(out):
            out[term.column] = term.weight if rule.kind == LINEAR else value
        size += term.weight * value if rule.kind == LINEAR else value * value
        error += abs(term.weight) * (width + rule.rounding * abs(value))
    size = math.sqrt(size) if rule.kind == NORM else size
    above, below = size - rule.low, rule.high - size
    for column in range(len(out)):
        out[column] *= (rule.sign if above < below else -rule.sign) / (max(size, 1e-300) if rule.kind == NORM else 1.0)
    margin = rule.sign * min(above, below) - error - rule.padding - margins * rule.margin
    return -math.inf if math.isnan(size) or math.isnan(error) else margin
