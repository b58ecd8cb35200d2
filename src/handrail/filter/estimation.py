"""What the measured positions say of how a robot follows its commands.

Each channel is estimated by itself. Every model of the bank runs on the commands that were sent, and is scored by its
squared errors. Those that score nearly as well as the best stay plausible. Each model has a Kalman filter for its
offset: a constant, and a sag in proportion to the joint's gravity load. The filters share one covariance. What even the
best model leaves unexplained is put down to noise, to the channel's own activity and to the other joints', and the size
of each is learned.

A channel's *activity* is the furthest that it has lately been from its command, or that the command moves in
`STRIDE_TIME`.
"""

import math
from typing import NamedTuple

import numpy as np

from handrail.filter.servo_models import Bank
from handrail.geometry.compiler import compiled, helper, inlined, vectorized
from handrail.geometry.tables import Record, Table

TRACKED, COMMANDED, GRIPPER = range(3)
"""A channel follows a servo; is what it is told to be; or is a gripper, which may stop anywhere on its way."""
PLAUSIBLE = 12.0
"""A model is ruled out when its sum of squared errors, in standard deviations, is this far above the best."""
WORST_ERROR, WORST_SCORE = 14.0, 40.0
"""The most that one measurement adds to a score, and that a score stays above the best: a robot can change."""
MEMORY = 0.15
"""Measurements that are fewer seconds apart than this share their errors, and so count for less."""
FORGETTING = 0.1
"""The share of the scores that each second of informative motion forgets."""
ACTIVITY_TIME = 0.5
"""The time constant, in seconds, with which activity fades."""
SAG_TIME = 0.15
"""The same for how a robot sags from where it was first measured."""
STRIDE_TIME = 0.1
"""In seconds, or one row if that is longer. A robot that keeps up is still disturbed in proportion to its speed."""
DRIFT, DRIFT_TIME = 0.05, 20.0
"""An offset may wander by this share of the activity in a second, and by the noise in so many seconds."""
LEARNING_TIME, FASTEST_LEARNING = 1.5, 0.3
"""The seconds over which the unexplained errors are averaged, and the largest share that one measurement has."""
LEAST_ERRORS = (2e-4, 0.06, 0.005)
"""The least that is assumed of the noise, and of the shares of its own and of the others' activity."""
QUIET = 0.1
"""If the squared errors of all coupled channels are below this share of what was expected, all have less noise."""
STRAYED = 4.0
"""A measurement has left the allowance if it is this many standard deviations beyond every plausible model."""
STRAYED_TIME = 1.5
"""The time constant, in seconds, with which that is forgotten."""
RULED_OUT = 1e200
SCORE, CONSTANT, SAG = range(3)

CHANNEL = np.dtype(
    [
        ("kind", "i8"), ("coupled", "?"), ("command", "f8"), ("measured", "f8"), ("activity", "f8"), ("load", "f8"),
        ("covariance", "f8", (3,)), ("variances", "f8", (3,)), ("best", "i8"), ("best_delay", "i8"), ("excess", "f8"),
        ("strayed", "f8"), ("missed", "f8"), ("axis", "?"),
    ],
    align=True,
)  # fmt: skip
"""`covariance` is that of the constant and the sag: their variances, and what they share. `variances` are those
of the three unexplained errors. `best` is the best model, and `excess` how far the last measurement had strayed.
`strayed` is the furthest that one has lately. `missed` is how far, beyond its noise, the last one lay above the
plausible models, or below them if it is negative."""


class Belief(NamedTuple):
    """All that is known of one robot's tracking."""

    channels: Table
    positions: Table
    """(channel, tick, model): each model's positions at the last ticks, the newest last. A delay is a step back."""
    velocities: Table
    """(channel, model)"""
    fits: Table
    """(channel, delay, 3, model): each model's `SCORE`, `CONSTANT` and `SAG`."""
    clock: Table
    """(2,): the seconds since the episode began, and since the last measurement."""


@vectorized
def simulate(transitions: Table, command: float, before: Table, velocities: Table, after: Table) -> None:
    """Take every model one tick on, from the positions `before` to `after`."""
    for model in range(len(velocities)):
        error, velocity = before[model] - command, velocities[model]
        after[model] = command + transitions[0, model] * error + transitions[1, model] * velocity
        velocities[model] = transitions[2, model] * error + transitions[3, model] * velocity


@inlined
def expected(positions: Table, fits: Table, model: int, share: float, load: float) -> float:
    """A model's position with a `share` of its offset under a `load`. `fits` is (3, model)."""
    return positions[model] + share * (fits[CONSTANT, model] + load * fits[SAG, model])


@vectorized
def extremes(positions: Table, fits: Table, share: float, load: float) -> tuple[float, float]:
    """The least and the greatest that is `expected` by a plausible model."""
    low, high = RULED_OUT, -RULED_OUT
    for model in range(len(positions)):
        plausible, own = fits[SCORE, model] <= PLAUSIBLE, expected(positions, fits, model, share, load)
        low = min(low, own if plausible else RULED_OUT)
        high = max(high, own if plausible else -RULED_OUT)
    return low, high


@helper
def offsets(bank: Bank, fits: Table, load: float) -> tuple[float, float]:
    """The least and the greatest plausible offset under a `load`, given one channel's `fits`."""
    low, high = RULED_OUT, -RULED_OUT
    for delay in range(len(fits)):
        below, above = extremes(bank.steps[0], fits[delay], 1.0, load)  # a step response starts at 0
        low, high = min(low, below), max(high, above)
    return low, high


@inlined
def unexplained(channel: Record, own: float, others: float) -> float:
    """The variance of the error that comes with this activity of the channel itself and of the other joints."""
    return channel.variances[1] * own * own + (channel.variances[2] * others * others if channel.coupled else 0.0)


@inlined
def uncertainty(channel: Record, load: float) -> float:
    """The variance of any one model's offset under a load."""
    return max(channel.covariance[0] + load * (load * channel.covariance[1] + 2 * channel.covariance[2]), 0.0)


@inlined
def best_offset(belief: Belief, index: int, load: float) -> float:
    """The best model's offset under a load."""
    channel = belief.channels[index]
    fits = belief.fits[index, channel.best_delay]
    return fits[CONSTANT, channel.best] + load * fits[SAG, channel.best]


@inlined
def stride(bank: Bank, step: float) -> float:
    """The activity that a `step` of the command, in one row, counts as."""
    return abs(step) * max(STRIDE_TIME / (bank.tick * bank.ticks_per_row), 1.0)


@inlined
def developed(seconds: float) -> float:
    """The share of its offset that a robot has reached so long after it was first measured."""
    return (1 - math.exp(-seconds / SAG_TIME)) ** 2


@helper
def _advance(bank: Bank, belief: Belief, commands: Table, idle: int, history: Table) -> None:
    length, kept = bank.ticks_per_row, belief.positions.shape[1]
    ticks = len(commands) * length + idle
    for index in range(len(belief.channels)):
        channel, positions, velocities = belief.channels[index], belief.positions[index], belief.velocities[index]
        for tick in range(kept):
            for model in range(history.shape[1]):
                history[tick, model] = positions[tick, model]
        newest = kept - 1
        for tick in range(ticks):
            if tick % length == 0 and tick < len(commands) * length:
                channel.activity = max(
                    channel.activity, stride(bank, commands[tick // length, index] - channel.command)
                )
                channel.command = commands[tick // length, index]
            before, newest = newest, newest + 1 if newest < kept else 0
            simulate(bank.transitions, channel.command, history[before], velocities, history[newest])
            lag = abs(history[newest, channel.best] - channel.command)
            channel.activity = max(channel.activity * (1 - bank.tick / ACTIVITY_TIME), lag)
        for tick in range(kept):
            source = history[(ticks + tick) % len(history)]
            for model in range(len(source)):
                positions[tick, model] = source[model]
    belief.clock[0] += ticks * bank.tick
    belief.clock[1] += ticks * bank.tick


@compiled
def advance(bank: Bank, belief: Belief, commands: Table, idle: int) -> None:
    """Run the models on the `commands` (row, channel) that were sent, and then for `idle` more ticks."""
    _advance(bank, belief, commands, idle, np.empty((belief.positions.shape[1] + 1, belief.positions.shape[2])))


@helper
def _predicted(bank: Bank, belief: Belief, index: int, share: float, load: float) -> tuple[float, float]:
    """The least and the greatest position that a plausible model gives a channel now."""
    low, high = RULED_OUT, -RULED_OUT
    for delay in range(len(bank.delays)):
        below, above = extremes(
            belief.positions[index, -1 - bank.delays[delay]], belief.fits[index, delay], share, load
        )
        low, high = min(low, below), max(high, above)
    return low, high


class Update(NamedTuple):
    """What one measurement of a channel does to each model, given that model's error."""

    share: float
    """Of the offset, that has developed."""
    variance: float
    weight: float
    """How much of an independent measurement it is."""
    kept: float
    """The share of the earlier score."""
    constant: float
    sag: float
    """The Kalman gains."""


@vectorized
def _add_errors(positions: Table, fits: Table, measured: float, load: float, update: Update) -> float:
    least = RULED_OUT
    for model in range(len(positions)):
        error = measured - expected(positions, fits, model, update.share, load)
        square = error * error / update.variance
        score = update.kept * fits[SCORE, model] + update.weight * min(square, WORST_ERROR) + 1e-6 * min(square, 1e3)
        fits[SCORE, model], least = score, min(least, score)
        fits[CONSTANT, model] += update.constant * error
        fits[SAG, model] += update.sag * error
    return least


@helper
def _refit(bank: Bank, belief: Belief, index: int, update: Update) -> float:
    """Score the models, and move their offsets. Returns the error that the one which is now the best had."""
    channel, fits, least = belief.channels[index], belief.fits[index], RULED_OUT
    for delay in range(len(fits)):
        positions = belief.positions[index, -1 - bank.delays[delay]]
        own = _add_errors(positions, fits[delay], channel.measured, channel.load, update)
        least, channel.best_delay = min(least, own), delay if own < least else channel.best_delay
    for model in range(fits.shape[2]):
        if fits[channel.best_delay, SCORE, model] == least:
            channel.best = model
    for delay in range(len(fits)):
        for model in range(fits.shape[2]):
            fits[delay, SCORE, model] = min(fits[delay, SCORE, model] - least, WORST_SCORE)
    positions = belief.positions[index, -1 - bank.delays[channel.best_delay]]
    left = channel.measured - expected(positions, fits[channel.best_delay], channel.best, update.share, channel.load)
    return left / (1 - update.share * (update.constant + channel.load * update.sag))


@inlined
def _others_activity(channels: Table, index: int) -> float:
    largest = 0.0
    for other in range(len(channels)):
        if other != index and channels[other].coupled:
            largest = max(largest, channels[other].activity)
    return largest


@helper
def _learn(bank: Bank, belief: Belief, index: int) -> tuple[float, float]:
    """Returns how much the measurement tells of the noise, and its squared error as a share of what was expected."""
    channel, share, seconds = belief.channels[index], developed(belief.clock[0]), belief.clock[1]
    covariance, variances, load = channel.covariance, channel.variances, channel.load
    covariance[0] += (
        channel.excess**2 + (variances[0] / DRIFT_TIME + (DRIFT * channel.activity) ** 2 * variances[1]) * seconds
    )
    channel.strayed = max(channel.strayed * math.exp(-seconds / STRAYED_TIME), channel.excess)
    offset, uncertain = best_offset(belief, index, load), uncertainty(channel, load)
    away, others = abs(channel.measured - share * offset - channel.command), _others_activity(belief.channels, index)
    own = channel.activity = max(channel.activity, away - 2 * math.sqrt(variances[0] + uncertain))
    parts = variances[0], variances[1] * own * own, variances[2] * others * others if channel.coupled else 0.0
    noise = parts[0] + parts[1] + parts[2] + (1 - share) ** 2 * (uncertain + offset * offset) / 4
    total = noise + share * share * uncertain
    diluted = total + (noise - parts[0]) * max(MEMORY * 4 / seconds - 1, 0.0)  # a model's error is not averaged away
    constant, sag = share * (covariance[0] + load * covariance[2]), share * (covariance[2] + load * covariance[1])
    count, kept = min(seconds / MEMORY, 1.0), 1 - min(FORGETTING * seconds, 0.1) * parts[1] / noise
    error = _refit(bank, belief, index, Update(share, total, count, kept, constant / diluted, sag / diluted))
    covariance[0] -= constant * constant / diluted
    covariance[1] -= sag * sag / diluted
    covariance[2] -= constant * sag / diluted
    surprise = min(error * error / total, 25.0) - 1
    rate = min(seconds / LEARNING_TIME * (4.0 if surprise > 3 else 1.0), FASTEST_LEARNING)
    for part in range(3):
        variances[part] = max(variances[part] * (1 + rate * surprise * parts[part] / total), LEAST_ERRORS[part] ** 2)
    return count * parts[0] / total, surprise + 1


@helper
def _missed(bank: Bank, belief: Belief, index: int, share: float) -> float:
    channel = belief.channels[index]
    low, high = _predicted(bank, belief, index, share, channel.load)
    noise = math.sqrt(channel.variances[0])
    return channel.measured - min(max(channel.measured, low - noise), high + noise)


@compiled
def measure(bank: Bank, belief: Belief, position: Table, loads: Table, places: Table, far: float) -> float:
    """Learn from a `position` (channel,), at which the joints bear these `loads`.

    Returns:
        The furthest that one of the channels `places` was outside its allowance. If that is beyond `far`, nothing is
        learned.
    """
    channels, share, worst = belief.channels, developed(belief.clock[0]), 0.0
    for index in range(len(channels)):
        channel = channels[index]
        channel.excess = 0.0
        if channel.kind == TRACKED:
            low, high = _predicted(bank, belief, index, share, loads[index])
            variance = (
                channel.variances[0]
                + uncertainty(channel, loads[index])
                + unexplained(channel, channel.activity, _others_activity(channels, index))
            )
            seen, early = position[index], (1 - share) * abs(best_offset(belief, index, loads[index]))
            channel.excess = max(max(low - seen, seen - high) - early - STRAYED * math.sqrt(variance), 0.0)
    for index in places:
        worst = max(worst, channels[index].excess)
    if worst > far:
        return worst
    evidence = squares = 0.0
    for index in range(len(channels)):
        channels[index].measured, channels[index].load = position[index], loads[index]
        if channels[index].kind == TRACKED and belief.clock[1] > 0:
            weight, square = _learn(bank, belief, index)
            evidence += weight * channels[index].coupled
            squares += weight * channels[index].coupled * square
            channels[index].missed = _missed(bank, belief, index, share)
    quieter = min((1 + squares / QUIET) / (1 + evidence), 1.0)
    for index in range(len(channels)):
        if channels[index].coupled:
            channels[index].variances[0] = max(channels[index].variances[0] * quieter, LEAST_ERRORS[0] ** 2)
    belief.clock[1] = 0.0
    return worst
