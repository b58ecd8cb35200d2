"""The bounds on where a robot will be: the envelope of the plausible models' responses, widened by what they miss."""

import math

import numpy as np

from handrail.filter.estimation import (
    ACTIVITY_TIME,
    GRIPPER,
    PLAUSIBLE,
    RULED_OUT,
    SCORE,
    TRACKED,
    Belief,
    best_offset,
    developed,
    expected,
    extremes,
    offsets,
    simulate,
    stride,
    uncertainty,
    unexplained,
)
from handrail.filter.servo_models import Bank
from handrail.geometry.compiler import compiled, helper, inlined, vectorized
from handrail.geometry.tables import Record, Table
from handrail.optimize.conditions import RINGING

MOVING, NOISE, OFFSET = (2.0, 3.0), (1.0, 2.0), (1.5, 2.2)
"""How many standard deviations the allowance holds, and the reserve: of the error that comes with activity, of the
noise, and of the offset."""
FLOOR = (0.0005, 0.0015)
"""What each holds whatever is learned, in metres or radians."""
AGAIN = (0.5, 1.0)
"""The share that each holds of how far the robot has lately strayed."""
REACTION = 0.5
"""The reserve grows to its full size over this many seconds: new commands can do little about what comes sooner."""
CENTER, ALLOWANCE, RESERVE = range(3)
SWING, LEAST_SWING = 2.7, 1 / 3
"""What the swing of an axis past its command counts for as activity, to the other axes: an arm that carries a point
does not ring along them. Steady motion says nothing of that, so their error is never under a share of the swing."""
LOW, HIGH, ACTIVITY = range(3)
"""What the same array holds before it is widened."""


@vectorized
def _which(positions: Table, fits: Table, load: float, value: float) -> int:
    """The plausible model that expects `value`, but for rounding."""
    found, rounding = 0, 1e-12 * (1 + abs(value))
    for model in range(len(positions)):
        same = abs(expected(positions, fits, model, 1.0, load) - value) <= rounding
        found = max(found, model if same & (fits[SCORE, model] <= PLAUSIBLE) else 0)
    return found


@inlined
def _row_at(bank: Bank, tick: int, rows: int) -> int:
    """The command that is in force just before a tick."""
    return min((tick - 1) // bank.ticks_per_row, rows - 1)


@inlined
def _load_at(bank: Bank, channel: Record, loads: Table, tick: int, index: int) -> float:
    return loads[_row_at(bank, tick, len(loads)), index] if tick else channel.load


@helper
def _respond(bank: Bank, belief: Belief, index: int, commands: Table, ticks: int, history: Table) -> None:
    """Fill `history` (tick, model) with one channel's past and future positions. Its last row is scratch."""
    kept = belief.positions.shape[1]
    for tick in range(kept + 1):
        source, own = (
            belief.positions[index, tick] if tick < kept else belief.velocities[index],
            history[tick if tick < kept else -1],
        )
        for model in range(len(own)):
            own[model] = source[model]
    for tick in range(ticks):
        command = commands[_row_at(bank, tick + 1, len(commands)), index]
        simulate(bank.transitions, command, history[kept + tick - 1], history[-1], history[kept + tick])


@helper
def _enclose(
    bank: Bank,
    belief: Belief,
    index: int,
    commands: Table,
    loads: Table,
    ticks: Table,
    history: Table,
    bounds: Table,
    models: Table,
) -> float:
    """Fill one channel's `LOW`, `HIGH` and `ACTIVITY`, and its `models`. Returns its overshoot within a row."""
    channel, fits, newest = belief.channels[index], belief.fits[index], belief.positions.shape[1] - 1
    overshoot, alive, activity = 0.0, 0, channel.activity
    for delay in range(len(fits)):
        least, most = extremes(bank.overshoots, fits[delay], 0.0, 0.0)
        overshoot, alive = max(overshoot, most), alive | (least < RULED_OUT) << delay
    for node in range(len(ticks)):
        low, high, lowest, highest = RULED_OUT, -RULED_OUT, 0, 0
        share, load = 1.0 if node else developed(belief.clock[0]), _load_at(bank, channel, loads, ticks[node], index)
        for delay in range(len(fits)):
            if alive >> delay & 1:
                below, above = extremes(history[newest + ticks[node] - bank.delays[delay]], fits[delay], share, load)
                lowest, highest = delay if below < low else lowest, delay if above > high else highest
                low, high = min(low, below), max(high, above)
        for side in range(2 if len(models) else 0):
            delay = highest if side else lowest
            positions = history[newest + ticks[node] - bank.delays[delay]]
            models[node, index, side, 0] = _which(positions, fits[delay], load, high if side else low)
            models[node, index, side, 1] = bank.delays[delay]
        if node:
            row = _row_at(bank, ticks[node], len(commands))
            step = commands[row, index] - (commands[row - 1, index] if row else channel.command)
            command = commands[row, index] + best_offset(belief, index, load)
            step *= ticks[node] <= len(commands) * bank.ticks_per_row
            peak = command + overshoot * step  # a stiff servo's overshoot is over before the node
            if overshoot * step and (peak > high if step > 0 else peak < low):
                low, high = min(low, peak), max(high, peak)
                if len(models):
                    models[node, index, int(step > 0), 0], models[node, index, int(step > 0), 1] = RINGING, row
            activity /= 1 + (ticks[node] - ticks[node - 1]) * bank.tick / ACTIVITY_TIME
            activity = max(activity, stride(bank, step), abs(low + high - 2 * command) / 2)
        bounds[LOW, node, index], bounds[HIGH, node, index], bounds[ACTIVITY, node, index] = low, high, activity
    return overshoot


@helper
def _disturb(
    bank: Bank, belief: Belief, index: int, commands: Table, ticks: Table, bounds: Table, others: Table
) -> None:
    """Raise `others` (channel, node) to the activity with which one channel disturbs the rest."""
    channel, swing = belief.channels[index], 0.0
    offset, before = best_offset(belief, index, channel.load), (bounds[LOW, 0, index] + bounds[HIGH, 0, index]) / 2
    for node in range(1, len(ticks)):
        middle = (bounds[LOW, node, index] + bounds[HIGH, node, index]) / 2
        away = middle - offset - commands[_row_at(bank, ticks[node], len(commands)), index]
        swing /= 1 + (ticks[node] - ticks[node - 1]) * bank.tick / ACTIVITY_TIME
        if channel.axis and away * (middle - before) > 0:
            swing = max(swing, abs(away))
        before = middle
        for other in range(len(others)):
            if other != index:
                weight = max(SWING, LEAST_SWING / math.sqrt(belief.channels[other].variances[2]))
                others[other, node] = max(others[other, node], bounds[ACTIVITY, node, index], weight * swing)


@inlined
def _standing(channel: Record, uncertain: float, tier: int) -> float:
    return (
        FLOOR[tier]
        + AGAIN[tier] * channel.strayed
        + NOISE[tier] * math.sqrt(channel.variances[0])
        + OFFSET[tier] * math.sqrt(uncertain)
    )


@helper
def _widen(bank: Bank, belief: Belief, index: int, loads: Table, ticks: Table, others: Table, bounds: Table) -> None:
    """Turn one channel's envelope into its `CENTER`, `ALLOWANCE` and `RESERVE`. The last node is a hold's rest."""
    channel, learns = belief.channels[index], len(bank.delays) > 1
    fallen, risen, last_low, last_high = 0.0, 0.0, bounds[LOW, 0, index], bounds[HIGH, 0, index]
    for node in range(len(ticks)):
        low, high, own = bounds[LOW, node, index], bounds[HIGH, node, index], bounds[ACTIVITY, node, index]
        fallen, risen, last_low, last_high = fallen + abs(low - last_low), risen + abs(high - last_high), low, high
        uncertain = uncertainty(channel, _load_at(bank, channel, loads, ticks[node], index))
        other = others[node] if node and others[node] > own else 0.0
        if not node and not belief.clock[1]:
            least, most = (
                channel.measured - 2 * math.sqrt(channel.variances[0]),
                channel.measured + 2 * math.sqrt(channel.variances[0]),
            )
            low, high = min(max(low, least), most), min(max(high, least), most)
        elif channel.missed:  # an error of the models lasts for a while
            missed = channel.missed * math.exp(-((ticks[node] * bank.tick / ACTIVITY_TIME) ** 2))
            low, high = low + min(missed, 0.0), high + max(missed, 0.0)
        below = (
            math.sqrt(unexplained(channel, min(own, 2 * fallen), other)) * learns
        )  # no error comes before any motion
        above = math.sqrt(unexplained(channel, min(own, 2 * risen), other)) * learns
        bounds[CENTER, node, index] = (low + high + MOVING[0] * (above - below)) / 2
        least = MOVING[0] * (above + below) / 2 + (_standing(channel, uncertain, 0) if node else FLOOR[0]) * learns
        spare = (MOVING[1] - MOVING[0]) * min(above, below)
        spare += (_standing(channel, uncertain, 1) - _standing(channel, uncertain, 0)) * learns
        bounds[ALLOWANCE, node, index] = (high - low) / 2 + least
        bounds[RESERVE, node, index] = (
            (high - low) / 2 + least + spare * min(ticks[node] * bank.tick / REACTION, 1.0) ** 2
        )
    (low, high), uncertain = offsets(bank, belief.fits[index], channel.load), uncertainty(channel, channel.load)
    bounds[CENTER, -1, index] = channel.command + (low + high) / 2
    for tier in range(2):
        bounds[ALLOWANCE + tier, -1, index] = (high - low) / 2 + _standing(channel, uncertain, tier) * learns


@inlined
def _untracked(bank: Bank, channel: Record, index: int, commands: Table, ticks: Table, bounds: Table) -> None:
    low, high = min(channel.measured, channel.command), max(channel.measured, channel.command)
    for node in range(-1, len(ticks)):  # the rest under a hold comes first
        command = commands[_row_at(bank, ticks[node], len(commands)), index] if node > 0 else channel.command
        low, high = (min(low, command), max(high, command)) if channel.kind == GRIPPER else (command, command)
        bounds[CENTER, node, index] = (low + high) / 2
        bounds[ALLOWANCE, node, index] = bounds[RESERVE, node, index] = (high - low) / 2


@compiled
def envelope(
    bank: Bank, belief: Belief, commands: Table, loads: Table, ticks: Table, now: float, models: Table
) -> tuple[Table, Table, Table, float]:
    """The bounds on the response to `commands` (row, channel), under which the joints bear `loads`, at `ticks` (node,).

    `models` (node, channel, 2, 2), unless it is empty, gets the model behind each bound, as in a `Sensitivity`.

    Returns:
        The `CENTER`, the `ALLOWANCE` and the `RESERVE`, each (node + 1, channel + 1) with a last node to ignore; the
        references of a `Forecast`; the overshoots of a `Sensitivity`; and the furthest from its command that the
        allowance lets a channel be.
    """
    channels, furthest = belief.channels, 0.0
    bounds, overshoots = np.zeros((3, len(ticks) + 1, len(channels) + 1)), np.zeros(len(channels))
    history = np.empty((belief.positions.shape[1] + ticks[-1] + 1, bank.transitions.shape[1]))
    others, references = np.zeros((len(channels), len(ticks))), np.empty((2, 2, 2, len(channels) + 1))
    for index in range(len(channels)):
        if channels[index].kind == TRACKED:
            _respond(bank, belief, index, commands, ticks[-1], history)
            overshoots[index] = _enclose(bank, belief, index, commands, loads, ticks, history, bounds, models)
            if channels[index].coupled:
                _disturb(bank, belief, index, commands, ticks, bounds, others)
    for index in range(len(channels)):
        if channels[index].kind != TRACKED:
            _untracked(bank, channels[index], index, commands, ticks, bounds)
            continue
        _widen(bank, belief, index, loads, ticks, others[index], bounds)
        for node in range(1, len(ticks)):
            away = abs(bounds[CENTER, node, index] - commands[_row_at(bank, ticks[node], len(commands)), index])
            furthest = max(furthest, away + bounds[ALLOWANCE, node, index])
    for node in range(len(ticks) + 1):
        bounds[CENTER, node, -1] = now + (ticks[node] * bank.tick if node < len(ticks) else 0.0)
    for column in range(len(channels) + 1):
        for which in range(2):
            for tier in range(2):
                references[tier, 0, which, column] = bounds[CENTER, -which, column]
                references[tier, 1, which, column] = bounds[ALLOWANCE + tier, -which, column]
    return bounds, references, overshoots, furthest
