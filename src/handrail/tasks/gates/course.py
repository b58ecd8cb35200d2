"""The flights that are demonstrated, the scenes, and whether a flight has done the job."""

import math

import numpy as np
from scipy.interpolate import CubicSpline

from handrail.arrays import Array
from handrail.constraints import Ball, Box, Constraint

CHANNELS, DT, ROWS = ("x", "y", "z"), 0.1, 96
WALL, GATES, OPENING = 1.2, (-0.7, 0.0, 0.7), 0.18
"""The x of the gates, the y of each, and their radius, in metres. They are 1 m high."""
LOOP, LOOP_RADIUS = (2.9, 1.4), 0.4
"""The x and z of the loop's axis."""
START, GOAL = (0.0, 0.0, 1.0), (4.0, 0.4, 1.0)
CRUISE, GATE_SPEED, SPEED_LIMIT = 1.05, 0.3, 0.55
"""In m/s: the demonstrations' speed, that in a gate, and the most that counts as slow there."""
NEAR = 0.25
"""How near to the goal a flight must end."""
KINDS = ("empty", "obstacle", "shut")


def ends(random: np.random.Generator) -> Array:
    """(2, 3): a start and a goal."""
    return np.array([START, GOAL]) + random.uniform(-0.1, 0.1, (2, 3))


def flight(random: np.random.Generator) -> Array:
    """(`ROWS`, 3): one demonstration, through a random gate."""
    (start, goal), gate = ends(random), np.array([WALL, random.choice(GATES), 1.0]) + random.normal(0, 0.02, 3)
    turn, radius = np.linspace(0, 2 * math.pi, 9), LOOP_RADIUS * random.uniform(0.9, 1.1)
    loop = np.column_stack([LOOP[0] + radius * np.sin(turn), 0.4 * turn / turn[-1], LOOP[1] - radius * np.cos(turn)])
    ahead = np.array([0.25, 0.0, 0.0])
    knots = np.vstack([start, gate - ahead, gate, gate + ahead, loop[0] - 2 * ahead, loop, goal])
    chords = np.append(0, np.linalg.norm(np.diff(knots, axis=0), axis=1).cumsum())
    points = CubicSpline(chords, knots, bc_type="natural")(along := np.linspace(0, chords[-1], 600))
    speeds = CRUISE * random.uniform(0.97, 1.05) - (CRUISE - GATE_SPEED) * np.exp(-(((along - chords[2]) / 0.35) ** 2))
    speeds = np.minimum(speeds, np.sqrt(4 * np.minimum(along, along[::-1]) + 0.01))
    times = np.append(0, (np.linalg.norm(np.diff(points, axis=0), axis=1) / speeds[1:]).cumsum())
    return np.column_stack([np.interp(DT * np.arange(ROWS), times, axis) for axis in points.T])


def obstacles(kind: str, random: np.random.Generator) -> list[Constraint]:
    """Nothing; a small ball on the way that all flights take; or a board across one gate."""
    if kind == "obstacle":
        rows = flight(random)
        shared = rows[(rows[:, 0] > 2.3) & (np.linalg.norm(rows - GOAL, axis=1) > 0.5)]
        return [Ball(random.choice(shared), random.uniform(0.04, 0.08))]
    return [Box([WALL, random.choice(GATES), 1.0], [0.05, 0.5, 0.5], name="board")] * (kind == "shut")


def judge(places: Array, dt: float) -> dict[str, bool]:
    """Which parts of the job a flight (row, 3) with rows `dt` apart has done."""
    crossings = np.flatnonzero((places[:-1, 0] < WALL) & (places[1:, 0] >= WALL))
    step = places[crossings + 1] - places[crossings]
    through = places[crossings] + step * ((WALL - places[crossings, 0]) / step[:, 0])[:, None]
    misses = np.hypot(np.abs(through[:, 1, None] - GATES).min(1), through[:, 2] - 1.0)
    angles = np.unwrap(np.arctan2(places[:, 0] - LOOP[0], LOOP[1] - places[:, 2]))
    return {
        "gate": bool(len(crossings) and misses.max() <= OPENING),
        "slow": bool(len(crossings) and np.linalg.norm(step, axis=1).max() / dt <= SPEED_LIMIT),
        "loop": bool(angles[-1] - angles[0] > 2 * math.pi),
        "arrived": bool(np.linalg.norm(places[-1] - GOAL) <= NEAR),
    }
