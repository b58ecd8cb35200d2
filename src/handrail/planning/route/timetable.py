"""The cheapest way through a roadmap in space and time, among moving constraints."""

import numpy as np

from handrail.arrays import Array
from handrail.planning.route.roadmap import Roadmap

CHUNK = 16
"""The time steps whose margins are computed at once."""
MAX_STEPS = 2_000


def timetable(roadmap: Roadmap, start: Array, goal: Array, now: float, until: float, tick: float) -> Array | None:
    """A place for each `tick` from `now`, at most a cell apart, after which the goal is free up to `until`."""
    moving, cell = roadmap.problem.moving, roadmap.cell
    neighbours, costs, clear = roadmap.edges()
    source, target = roadmap.nearest(start), roadmap.nearest(goal)
    nodes = np.flatnonzero(roadmap.margin > 0)
    index = np.full(len(roadmap.cells), -1)
    index[nodes] = np.arange(len(nodes))
    if min(index[source], index[target]) < 0:
        return None
    origins = np.column_stack([np.arange(len(nodes)), index[neighbours[nodes]]])
    fares = np.column_stack([np.zeros(len(nodes)), np.where(clear & (neighbours >= 0), 0.3 * costs, np.inf)[nodes]])
    clock = now + tick * np.arange(min(MAX_STEPS, max(2, int((until - now) / tick) + 2)))
    crossed = np.flatnonzero(moving.margin(np.tile(goal, (len(clock), 1)), clock) < 0.5 * cell)
    earliest = crossed[-1] + 1 if len(crossed) else 1
    cost = np.full(len(nodes), np.inf)
    cost[index[source]] = 0
    came_from, best, arrival, rows = [], np.inf, 0, np.arange(len(nodes))
    for step in range(1, min(MAX_STEPS, 2 * len(clock) + len(nodes) // 4)):
        if (step - 1) % CHUNK == 0:
            times = now + tick * (step + np.arange(CHUNK, dtype=float)).repeat(len(rows))
            room = moving.margin(np.tile(roadmap.places[nodes], (CHUNK, 1)), times).reshape(CHUNK, -1) / cell
            node_costs = np.where(room > 0, 1 + 20 * np.clip(1 - room / 2, 0, 1) ** 2, np.inf)
        offers = cost[origins] + fares
        choice = offers.argmin(1)
        cost = offers[rows, choice] + node_costs[(step - 1) % CHUNK]
        came_from.append(choice.astype(np.int8))
        if step >= earliest and cost[index[target]] < best:
            best, arrival = cost[index[target]], step
        if cost.min() >= best or step > arrival + 2 * CHUNK > 2 * CHUNK:
            break
    if not arrival:
        return None
    way = [index[target]]
    for choice in reversed(came_from[:arrival]):
        way.append(origins[way[-1], choice[way[-1]]])
    return np.vstack([start, roadmap.places[nodes[way[-2:0:-1]]], goal])
