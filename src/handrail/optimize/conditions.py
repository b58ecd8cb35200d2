"""Contacts as linear conditions on the commands: `row . commands >= bound`, with the commands flattened."""

from typing import NamedTuple

import numpy as np

from handrail.geometry.compiler import compiled, helper, inlined, vectorized
from handrail.geometry.rules import tap
from handrail.geometry.tables import Table
from handrail.optimize.layout import Layout, command_row, is_derived

CONDITION = np.dtype(
    [
        ("first", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("bound", "f8"),
        ("softness", "f8"),
        ("force", "f8"),
        ("short", "f8"),
    ]
)
"""Its weights are `weights[start:end]`, on the commands from `first` on. It gives way by `softness * force`, and
`short` is by how much it was missed when it was last looked at."""
HARD, SOFT = 1e-7, 2e-4
"""How far a condition on the commands, and one on the robot's response, gives way: as a share of how far it pushes."""
STIFF = 1e-4
"""A channel that moves under this share as readily as others, such as a gripper's, moves only for a margin on such
channels alone. That aims at no clearance."""
WEAKEST = 0.03
"""A link that moves under this share as readily as the hand aims at no more clearance than it has."""
RINGING = -1
"""In a `Sensitivity`, the model that stands for an overshoot within one step."""


class Conditions(NamedTuple):
    """Rows that are 0 outside one stretch of the commands, end to end."""

    table: Table
    weights: Table
    used: Table
    """(1,)"""

    @classmethod
    def empty(cls, capacity: int, size: int) -> "Conditions":
        """Room for `capacity` rows, with `size` weights in all."""
        return cls(np.empty(capacity, CONDITION), np.empty(size), np.zeros(1, np.int64))


class Sensitivity(NamedTuple):
    """How the bounds on a robot's response change with its commands. Each bound is the response of one linear model."""

    ticks: Table
    """(node,): the time of each node of the response, in ticks from the start of the first command."""
    ticks_per_row: int
    models: Table
    """(node, channel, 2, 2): for the lower and for the upper bound, a column of `steps` and a delay in ticks."""
    steps: Table
    """(tick, model): each model's response to a unit step. After its last tick it is 1."""
    overshoots: Table
    """(channel,): the share of a step by which `RINGING` overshoots."""


DIRECT = Sensitivity(np.zeros(0, np.int64), 0, np.zeros((0, 0, 2, 2), np.int32), np.zeros((0, 0)), np.zeros(0))
"""For contacts of the commands themselves."""


@inlined
def open_row(conditions: Conditions, first: int, end: int) -> int:
    """Start a row of zeros over the commands from `first` to `end`. It is -1 if there is no room, or no command."""
    index = conditions.used[0]
    start = conditions.table[index - 1].end if index else 0
    if index == len(conditions.table) or start + end - first > len(conditions.weights) or end <= first:
        return -1
    row = conditions.table[index]
    row.first, row.start, row.end, row.force = first, start, start + end - first, 0.0
    for place in range(row.start, row.end):
        conditions.weights[place] = 0.0
    conditions.used[0] += 1
    return index


@vectorized
def _dot(weights: Table, values: Table) -> float:
    total = 0.0
    for place in range(len(weights)):
        total += weights[place] * values[place]
    return total


@inlined
def apply_row(conditions: Conditions, index: int, values: Table) -> float:
    """A row times the flat `values`."""
    row = conditions.table[index]
    return _dot(conditions.weights[row.start : row.end], values[row.first :])


@helper
def direct_row(conditions: Conditions, layout: Layout, path: Table, at: float, order: int, gradient: Table) -> int:
    """Add the row for a margin at a fractional row of the commands' own path, or for a rate that ends there."""
    channels, rows, stencil = path.shape[1] - 1, len(path) - len(layout.head) - layout.tail, layout.stencil
    last, share, spread = min(int(at) + (at > int(at)), len(path) - 1), at - int(at), int(len(stencil) > 0)
    taps = order + 1 if order else 1 + (share > 0)
    first = max(command_row(layout, rows, last - taps + 1 - spread), 0) * channels
    index = open_row(conditions, first, (command_row(layout, rows, last + spread) + 1) * channels)
    if index < 0:
        return index
    start = conditions.table[index].start - first
    for back in range(taps):
        row = last - back
        weight = tap(path, last, order, back) if order else 1.0 if taps == 1 else 1 - share if back else share
        for channel in range(channels if row >= len(layout.head) else 0):
            if not is_derived(stencil, channel):
                conditions.weights[start + command_row(layout, rows, row) * channels + channel] += (
                    weight * gradient[channel]
                )
                continue
            for offset in range(3):
                own = command_row(layout, rows, row + offset - 1)
                for other in range(channels if own >= 0 else 0):
                    conditions.weights[start + own * channels + other] += (
                        weight * gradient[channel] * stencil[channel, offset, other]
                    )
    return index


@inlined
def _step_response(sensitivity: Sensitivity, tick: int, model: int) -> float:
    return 0.0 if tick <= 0 else sensitivity.steps[tick, model] if tick < len(sensitivity.steps) else 1.0


@inlined
def _response_row(conditions: Conditions, sensitivity: Sensitivity, rows: int, at: float, gradient: Table) -> int:
    """Add the row for a margin at a fractional node of the robot's response."""
    channels, length, last = sensitivity.models.shape[1], sensitivity.ticks_per_row, int(at) + (at > int(at))
    reached = min((sensitivity.ticks[last] + length - 1) // length, rows)
    index = open_row(conditions, 0, reached * channels)
    for node in range(max(int(at), 1), last + 1 if index >= 0 else 0):
        weights = conditions.weights[conditions.table[index].start :]
        for channel in range(channels):
            force, side = (1 - abs(at - node)) * gradient[channel], int(gradient[channel] < 0)
            model, delay = sensitivity.models[node, channel, side, 0], sensitivity.models[node, channel, side, 1]
            if model == RINGING:  # here the delay is the row that is overshot
                weights[delay * channels + channel] += force * (1 + sensitivity.overshoots[channel])
                weights[max(delay - 1, 0) * channels + channel] -= force * sensitivity.overshoots[channel] * (delay > 0)
            elif force:
                tick = sensitivity.ticks[node] - delay
                for row in range(reached):
                    ended = _step_response(sensitivity, tick - (row + 1) * length, model) if row < rows - 1 else 0.0
                    weights[row * channels + channel] += force * (
                        _step_response(sensitivity, tick - row * length, model) - ended
                    )
    return index


@inlined
def stiffness(gradient: Table, mix: Table) -> float:
    """The squared length of a gradient, in the units in which `mix` measures a shift."""
    total = 0.0
    for column in range(mix.shape[1]):
        own = 0.0
        for channel in range(len(mix)):
            own += gradient[channel] * mix[channel, column]
        total += own * own
    return total


@inlined
def _sum_along(conditions: Conditions, index: int, gradient: Table) -> float:
    """The share of a step of all commands along a gradient that a row of the response has made by then."""
    row, channels, total, square = conditions.table[index], len(gradient) - 1, 0.0, 1e-300
    for place in range(row.end - row.start):
        total += conditions.weights[row.start + place] * gradient[place % channels]
    for channel in range(channels):
        square += gradient[channel] ** 2
    return max(total / square, 0.0)


@compiled
def add_contacts(
    conditions: Conditions,
    layout: Layout,
    path: Table,
    commands: Table,
    contacts: Table,
    gradients: Table,
    sensitivity: Sensitivity,
    mix: Table,
    target: float,
    length: float,
) -> float:
    """Add a condition for each contact that is not a rate's: that its margin, to first order, reaches `target`.

    `mix` and `length` are the metric's.

    Returns:
        The longest shift, in the units of `mix`, that one of them needs.
    """
    return _add_contacts(
        conditions, layout, path, commands.ravel(), contacts, gradients, sensitivity, mix, target, length
    )


@helper
def _add_contacts(
    conditions: Conditions,
    layout: Layout,
    path: Table,
    flat: Table,
    contacts: Table,
    gradients: Table,
    sensitivity: Sensitivity,
    mix: Table,
    target: float,
    length: float,
) -> float:
    longest, rows = 0.0, len(flat) // len(mix)
    for index in range(len(contacts)):
        contact, gradient = contacts[index], gradients[index]
        steepness = stiffness(gradient, mix)
        if contact.order or not (steepness > 0 or len(layout.stencil)):
            continue
        stiff = steepness < STIFF * _dot(gradient[:-1], gradient) and not len(layout.stencil)
        for channel in range(0 if stiff or len(layout.stencil) else len(mix)):
            gradient[channel] *= _dot(mix[channel], mix[channel]) >= STIFF
        if sensitivity.ticks_per_row:
            own = _response_row(conditions, sensitivity, rows, contact.row, gradient)
        else:
            own = direct_row(conditions, layout, path, contact.row, 0, gradient)
        if own >= 0:
            aim = target * min(_sum_along(conditions, own, gradient), 1.0) if sensitivity.ticks_per_row else target
            weak = contact.pair >= 0 and not stiff and not len(layout.stencil) and steepness < WEAKEST**2
            steepness = WEAKEST**2 if weak else steepness
            if stiff or weak:
                aim = contact.value if contact.value >= 0 else STIFF * target
            conditions.table[own].bound = apply_row(conditions, own, flat) + aim - contact.value
            conditions.table[own].softness = (SOFT if sensitivity.ticks_per_row else HARD) * steepness / (3 * length)
            longest = max(longest, (aim - contact.value) / np.sqrt(steepness) if steepness else 0.0)
    return longest


@compiled
def fold_stop(source: Conditions, whole: Table, weights: Table, conditions: Conditions) -> None:
    """Move conditions on commands and their stop, the `whole` (row, channel), to `conditions` on the commands alone.

    The stop's rows are `weights` (row, 3) on the three rows before it.
    """
    (rows, channels), flat = whole.shape, whole.ravel()
    rows -= len(weights)
    for index in range(source.used[0]):
        old = source.table[index]
        end = old.first + old.end - old.start
        first = min(old.first, max(rows - 3, 0) * channels) if end > rows * channels else old.first
        own = open_row(conditions, first, min(end, rows * channels))
        if own < 0:
            break
        new = conditions.table[own]
        for place in range(old.first, end):
            row, weight = place // channels, source.weights[old.start + place - old.first]
            if row < rows:
                conditions.weights[new.start + place - first] += weight
            for back in range(min(rows, 3) if row >= rows else 0):
                target = (rows - 1 - back) * channels + place % channels
                conditions.weights[new.start + target - first] += weight * weights[row - rows, 2 - back]
        new.softness = old.softness
        new.bound = old.bound - apply_row(source, index, flat) + apply_row(conditions, own, flat)
    source.used[0] = 0


@helper
def keep_active(conditions: Conditions) -> None:
    """Drop the conditions that bore no force."""
    count, conditions.used[0] = conditions.used[0], 0
    for index in range(count):
        old = conditions.table[index]
        first, start, end, bound, softness = old.first, old.start, old.end, old.bound, old.softness
        if old.force > 0:
            kept = conditions.used[0]
            new, place = conditions.table[kept], conditions.table[kept - 1].end if kept else 0
            new.first, new.start, new.end, new.bound, new.softness = first, place, place + end - start, bound, softness
            for offset in range(end - start):
                conditions.weights[place + offset] = conditions.weights[start + offset]
            conditions.used[0] += 1
