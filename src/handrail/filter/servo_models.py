"""The ways in which a channel may follow its commands: a bank of second-order servos, each with several delays.

    acceleration = frequency² (command - position) - 2 damping frequency velocity

Some have *feed-forward*: they damp the velocity less the command's. These follow a steady motion with no lag, and
overshoot when it ends. Their second state is the integral of the first term, so that a step is no impulse.

A command holds for one row. Time passes in *ticks*, a whole number of which make a row.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.servo import Servo

SLOWEST, FASTEST = 4.0, 55.0
"""Natural frequencies, in radians a second."""
DAMPINGS = {0.15: 15, 0.26: 13, 0.42: 10, 0.65: 8, 0.95: 7, 1.55: 7}
"""Each damping ratio, and how many frequencies it has. The phase of a servo that rings needs more."""
LONGEST_LAG = 0.5
"""In seconds, behind a steady motion, before any delay. It limits the damping of the slow servos."""
FEED_FORWARD = {0.25: 6, 0.4: 6, 0.7: 4}
FASTEST_FED = 16.0
"""The same for the servos with feed-forward, and their highest frequency."""
STIFF = ((90.0, 0.25), (90.0, 0.7), (150.0, 1.0), (1e4, 1.0))
"""Further servos, up to one that is where it was told to be."""
LONGEST_DELAY = 0.12
"""In seconds. Half a row is added, for a controller that ramps from one command to the next."""
DELAYS = 7
LONGEST_TICK = 0.025
SETTLING = 1.7
"""The seconds for which a response is followed after its last command: a whole swing of the slowest servo."""
LONGEST_SETTLING = 10.0
"""The most for a user's servo, which is followed until a thousandth of its error is left."""
TAIL_SPACING = 1 / 9
"""After the last command, nodes are this share of the time since then apart, and at least a tick or 20 ms."""


class Bank(NamedTuple):
    """The models, for one length of a row."""

    tick: float
    ticks_per_row: int
    transitions: Array
    """(4, model): the entries of the matrix that takes (position - command, velocity) one tick on."""
    delays: Array
    """(delay,), in ticks."""
    steps: Array
    """(tick, model): the response to a unit step."""
    overshoots: Array
    """(model,): by how much it overshoots a unit step within one row."""
    tail: Array
    """The ticks after the last command's row at which the response is bounded."""


@lru_cache(maxsize=32)
def unknown_servos(dt: float) -> Bank:
    """The bank for a robot of which nothing is known."""
    count = math.ceil(dt / LONGEST_TICK - 1e-9)
    grid = [(rate, own) for own, number in DAMPINGS.items() for rate in np.geomspace(SLOWEST, FASTEST, number)]
    servos = [(rate, min(own, LONGEST_LAG * rate / 2)) for rate, own in grid]
    fed = [(rate, own) for own, number in FEED_FORWARD.items() for rate in np.geomspace(SLOWEST, FASTEST_FED, number)]
    rates, dampings = np.array([*fed, *servos, *STIFF]).T
    longest = math.ceil((LONGEST_DELAY + min(dt, 0.1) / 2) * count / dt - 1e-9)
    delays = np.unique(np.linspace(0, longest, DELAYS).round().astype(np.int64))
    ringing = dampings / np.sqrt(1 - dampings.clip(max=0.999) ** 2)
    overshoots = np.exp(-math.pi * ringing) * (math.pi * ringing / dampings / rates < 1.5 * dt)
    transitions = _exact(rates, dampings, dt / count)
    transitions[[0, 3], : len(fed)] = transitions[[3, 0], : len(fed)]
    return _bank(dt, count, transitions, delays, overshoots, SETTLING + longest * dt / count)


def known_servo(servo: Servo) -> Bank:
    """The bank of a user's servo alone."""
    tick = servo.dt / servo.substeps
    speeds = np.array([-tick * servo.stiffness, 1 - tick * servo.damping])
    matrix = np.array([[1, 0] + tick * speeds, speeds])
    settling = min(
        math.log(1e-3) / math.log(np.abs(np.linalg.eigvals(matrix)).max().clip(1e-9)) * tick, LONGEST_SETTLING
    )
    return _bank(servo.dt, servo.substeps, matrix.reshape(4, 1), np.zeros(1, np.int64), np.zeros(1), settling)


def _exact(rates: Array, dampings: Array, tick: float) -> Array:
    """(4, model): the matrix exponential of each servo over one tick."""
    decay, split = dampings * rates, rates * np.sqrt(dampings**2 - 1 + 1e-12j)
    slow, fast = np.exp((split - decay) * tick), np.exp((-split - decay) * tick)
    even, odd = ((slow + fast) / 2).real, ((slow - fast) / (2 * split)).real
    return np.array([even + decay * odd, odd, -(rates**2) * odd, even - decay * odd])


def _bank(dt: float, count: int, transitions: Array, delays: Array, overshoots: Array, settling: float) -> Bank:
    tick, tail = dt / count, [0]
    while tail[-1] * tick < settling:
        tail.append(tail[-1] + max(1, int(0.02 / tick) * (len(overshoots) > 1), int(TAIL_SPACING * tail[-1])))
    states = [np.array([-np.ones(len(overshoots)), np.zeros(len(overshoots))])]
    for _ in range(tail[-1] + count):
        states.append((transitions.reshape(2, 2, -1) * states[-1]).sum(1))
    steps = 1 + np.array(states)[:, 0]
    return Bank(tick, count, np.ascontiguousarray(transitions), delays, steps, overshoots, np.array(tail[1:]))
