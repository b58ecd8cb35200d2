"""From a path that violates something to one that does not: bend each blocked stretch, then see to the rates."""

import math
from itertools import islice

import numpy as np

from handrail.arrays import Array
from handrail.methods.bend import Bend, near_held
from handrail.methods.course import TOLERATED, Course, Stretch, between, is_linear
from handrail.methods.detours import detours
from handrail.problem import Problem
from handrail.robots.robot import Robot

ATTEMPTS = 3
"""The most detours that are bent for one stretch."""
CROWD = 20
"""So many like constraints are worth sorting into near and far."""
PACE = 0.9
"""The share of a speed limit at which a path that exceeds it is followed."""


def repaired(problem: Problem, path: Array, times: Array | None, free: Array, room: float, may_lag: bool) -> Array:
    """`path` (row, channel), corrected as far as that succeeds. The caller must check it.

    The first attempt leaves out what costs much and is seldom met: self-collision, and the far part of a crowd.
    """
    path, free = _spare_grippers(problem, path, free)
    if not free.any():
        return path
    if (unlikely := _unlikely(problem, path, times, room)).any():
        moved = _attempt(problem.among(~unlikely), path, times, free, room, may_lag)
        rest = Course(problem.among(unlikely), own := moved[:, problem.columns], times, free, room)
        if (moved != path).any() and rest.margins(own, rest.points(own, 0, len(own) - 1)).min() > room:
            return moved
    return _attempt(problem, path, times, free, room, may_lag)


def _unlikely(problem: Problem, path: Array, times: Array | None, room: float) -> Array:
    """Which entries the first attempt leaves out."""
    left_out = []
    for index, group in enumerate(problem.groups):
        own = np.full(group.padding.shape, group.shape.quiet and not is_linear(group))
        if len(group.names) > CROWD and not is_linear(group):
            closest = problem.only([index]).margins(path, times).min(0).reshape(own.shape).min(0)
            step = np.linalg.norm(np.diff(path[:, group.columns], axis=0), axis=1).max(initial=0)
            own[:] = closest > step + 8 * room - 4 * min(closest.min(), 0)
        left_out.append(own.ravel())
    return np.concatenate(left_out)


def _attempt(problem: Problem, path: Array, times: Array | None, free: Array, room: float, may_lag: bool) -> Array:
    columns = problem.columns
    course, moved = Course(problem, path[:, columns], times, free, room), path.copy()
    bent, halt = _clear(course, path[:, columns])
    if may_lag:  # what is not bent halts with the rest, so that a gripper does not open in the wrong place
        moved[halt:] = path[halt]
    moved[:, columns] = np.where(free.any(0), bent, moved[:, columns])
    reached = _pace(course, moved[:, columns]) if may_lag else None
    if reached is not None:  # and here it waits with the rest
        moved = np.where((reached == np.arange(len(path)))[:, None], moved, between(moved, reached))
    moved[:, columns] = _settle(course, moved[:, columns], reached is not None)
    return moved


def _spare_grippers(problem: Problem, path: Array, free: Array) -> tuple[Array, Array]:
    """A gripper is only kept within its range: to dodge with the fingers would drop or crush what they hold."""
    body, path, free = problem.scene.body, path.copy(), free.copy()
    named = {column for group in problem.groups if not (group.linkage or group.shape.quiet) for column in group.columns}
    grippers = body.grippers if isinstance(body, Robot) else {}
    for own, column in enumerate(problem.columns):
        if column not in named and (limits := grippers.get(problem.space.channels[column])):
            values, inset = path[:, column], 1e-4 * (limits[1] - limits[0])
            outside = (values != values.clip(*limits)) & (free[:, own] > 0)
            values[outside], free[:, own] = values[outside].clip(limits[0] + inset, limits[1] - inset), 0
    return path, free


def _clear(course: Course, path: Array) -> tuple[Array, int]:
    """`path`, bent round whatever blocks it, and the row where it halts: the last, unless no way round is found."""
    if not course.shapes.groups:
        return path, -1
    at, margins, blocked = _survey(course, path)
    stretches = _stretches(at, blocked, len(path))
    while stretches:
        stretch = stretches.pop(0)
        inside = (at >= stretch.start) & (at <= stretch.end)
        bent, shortfall = _round(course, path, stretch, at[inside], margins[inside])
        if shortfall > TOLERATED and stretches:
            stretches[0].start, stretches[0].low = stretch.start, stretch.low
        elif shortfall > TOLERATED:
            rows = np.minimum(np.arange(len(path)), stretch.start)
            stopped = np.where(course.free > 0, path[rows], path)
            stretch.end = stretch.high
            slid, left = Bend(course, path, stretch, stretch.widened(3)).run(stopped, tighten=1)
            return (slid, stretch.start) if left < shortfall else (bent, -1)
        else:
            path = bent
    return path, -1


def _pace(course: Course, path: Array) -> Array | None:
    """The fractional row that a robot has reached at each row's time, if the speed limits hold it back.

    It falls behind only where it must, and catches up as soon as it can.
    """
    speeds = np.array(course.rates.orders) == 1
    if not speeds.any() or len(path) < 2 or (margins := course.rate_margins(path)[1:, speeds]).min() >= 0:
        return None
    resting = course.rate_margins(0 * path)[1:, speeds]
    used = np.where(resting > 0, 1 - margins / resting.clip(1e-300), 0).max(1)
    earliest = np.concatenate([[0], (np.where(used > 1, used / PACE, np.minimum(used / PACE, 1))).cumsum()])
    rows = np.arange(len(path), dtype=float)
    return np.interp(rows, earliest + np.maximum.accumulate(rows - earliest), rows)


def _settle(course: Course, path: Array, retimed: bool) -> Array:
    """`path`, bent to meet the limits on rates too. One that was `retimed` may also have cut a corner."""
    if not course.rates.groups:
        return path
    bad = np.flatnonzero((course.rate_margins(path) < 0).any(1)).astype(float)
    if retimed and course.shapes.groups:
        at, _, blocked = _survey(course, path)
        bad = np.concatenate([bad, at[blocked]])
    if not len(bad):
        return path
    stretch, reach = Stretch(int(bad.min()), math.ceil(bad.max()), 0, len(path) - 1), 4
    while True:
        rows = stretch.widened(reach)
        bent, shortfall = Bend(course, path, Stretch(*rows, *rows), rows, rates=True).run(path)
        if not shortfall or rows == (0, len(path) - 1):
            return bent
        reach *= 3


def _survey(course: Course, path: Array) -> tuple[Array, Array, Array]:
    """Points along the path, their margins, and which of them are blocked or too close to tell."""
    at = course.points(path, 0, len(path) - 1)
    margins = course.margins(path, at)
    start, give = near_held(margins, at, np.flatnonzero(~course.free.any(1)))
    floor = np.where(course.linear, 0.0, course.rooms / 2)
    return at, margins, (margins - np.where(give < 1, np.minimum(start, floor), floor)).min(1) < 0


def _stretches(at: Array, blocked: Array, rows: int) -> list[Stretch]:
    """The runs of blocked points. Runs with too little between them to come back in are one."""
    edges = np.flatnonzero(np.diff(blocked, prepend=False, append=False)).reshape(-1, 2)
    stretches: list[Stretch] = []
    for first, after in edges:
        start, end = int(at[max(first - 1, 0)]), math.ceil(at[min(after, len(at) - 1)])
        if stretches and start - (before := stretches[-1]).end < max(
            3, min(end - start, before.end - before.start) / 2
        ):
            before.end = end
            continue
        if stretches:
            stretches[-1].high = start
        stretches.append(Stretch(start, end, 0, rows - 1))
    return stretches


def _round(course: Course, path: Array, stretch: Stretch, at: Array, margins: Array) -> tuple[Array, float]:
    """The path with one stretch bent, and its shortfall. A graze is pushed out, and a crossing takes a detour."""
    near = stretch.widened(max(3, math.ceil(0.75 * (stretch.end - stretch.start))))
    crosses, found = _crosses(course, path, at, margins), []
    if not crosses:
        found.append(Bend(course, path, stretch, near).run(path))
    if crosses or found[0][1]:
        for guess, start, end in islice(detours(course, path, stretch, at, margins), ATTEMPTS):
            found.append(Bend(course, path, stretch, (start, end)).run(guess, tighten=1 if course.arm else 2))
            if not found[-1][1]:
                return found[-1]
    if crosses:
        found.append(Bend(course, path, stretch, near).run(path))
    return min(found, key=lambda pair: pair[1])


def _crosses(course: Course, path: Array, at: Array, margins: Array) -> bool:
    """Whether some part of the robot leaves an obstacle on the side opposite to where it entered."""
    blocked = (margins < course.rooms / 2) & ~course.linear
    if not len(entries := np.flatnonzero(blocked.any(0))):
        return False
    entered = np.maximum(blocked[:, entries].argmax(0) - 1, 0)
    left = np.minimum(len(at) - blocked[::-1, entries].argmax(0), len(at) - 1)
    points, index = np.unique(np.concatenate([entered, left]), return_inverse=True)
    gradients = course.linearize(path, at[points])[1]
    into, out = np.split(gradients[index, np.tile(entries, 2)], 2)
    return bool(((into * out).sum(1) < -0.7 * np.linalg.norm(into, axis=1) * np.linalg.norm(out, axis=1)).any())
