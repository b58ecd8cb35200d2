"""First guesses for a stretch of path that runs through an obstacle.

Following each point's own gradient would send neighbours round opposite sides, and tear the path. So the whole
stretch is moved to one side, and the sides and sizes are tried from the smallest up.
"""

import math
from collections.abc import Iterator
from itertools import combinations, islice, product

import numpy as np

from handrail.arrays import Array
from handrail.methods.course import TOLERATED, Course, Stretch, between

Guess = tuple[Array, int, int]
"""A path, and the first and last row of its change."""
GROWTH = 1.45
"""The ratio between the sizes tried."""
SCREENED = 24
"""How many shifts are looked at together, in the middle of the stretch alone."""
BATCHES = 12
"""The most batches of guesses that are then looked at along their whole length."""


def detours(course: Course, path: Array, stretch: Stretch, at: Array, margins: Array) -> Iterator[Guess]:
    """Paths that are clear, or at last those nearest to it."""
    sides, sizes, step = _sides(course, path, stretch, at, margins)
    middle = np.linspace(stretch.start, stretch.end, 7)[1::2]

    shifts = (sizes[:, None, None] * sides).reshape(-1, path.shape[1])
    depths = np.full((len(shifts), 2), np.inf)  # by shift, and by whether it is wide

    def guess(index: int, wide: int) -> Guess:
        ramp = max(3, math.ceil(1.5 * sizes[index // len(sides)] / step))
        return _detour(course, path, stretch, shifts[index], ramp, bool(wide))

    def hopeful() -> Iterator[tuple[int, int]]:
        for done in range(0, len(shifts), SCREENED):
            block = slice(done, done + SCREENED)
            depths[block, 0] = _depth(course, path + shifts[block, None] * (course.free > 0), middle)
            yield from product(done + np.flatnonzero(depths[block, 0] < course.room), range(2))

    waiting, most = hopeful(), min(max(120 // len(course.rooms), 4), 16)
    for batch in range(BATCHES):
        if not (keys := list(islice(waiting, min(2 << batch, most)))):
            break
        tried = [guess(*key) for key in keys]
        paths = np.array([bent for bent, _, _ in tried])
        for key, depth, found in zip(
            keys, _depth(course, paths, course.points(paths, *_span(tried))), tried, strict=True
        ):
            clear = depth < TOLERATED * course.room
            depths[key] = np.inf if clear else depth
            if clear:
                yield found
    yield from (guess(*divmod(key, 2)) for key in depths.argsort(None)[: np.isfinite(depths).sum()])


def _span(guesses: list[Guess]) -> tuple[int, int]:
    return min(guess[1] for guess in guesses), max(guess[2] for guess in guesses)


def _depth(course: Course, paths: Array, at: Array) -> Array:
    """How far each path is from having half the room, apart from what its held first row already lacks."""
    margins, floor = course.margins(paths, at), course.rooms / 2
    eased = np.searchsorted(at, 2) if at[0] == 0 and not course.free[0].any() else 0
    early = np.minimum(floor, margins[:, 0]) - margins[:, :eased].min(1, initial=np.inf)
    return np.maximum(early, floor - margins[:, eased:].min(1, initial=np.inf)).max(1)


def _sides(course: Course, path: Array, stretch: Stretch, at: Array, margins: Array) -> tuple[Array, Array, float]:
    """Shifts (side, column) that move the blocked part of the robot by 1 across its way, their sizes, and its step."""
    blocked = (margins < course.rooms / 2) & ~course.linear
    worst = np.where(blocked, margins, np.inf).min(0).argmin()
    group = course.shapes.groups[course.owner[worst]]
    own = [course.problem.columns.index(column) for column in group.columns]
    jacobian = np.eye(path.shape[1])[own]
    if group.linkage is not None and blocked.any():
        point, entry = blocked[:, course.owner == course.owner[worst]].nonzero()
        joints = group.select(course.states(between(path, at)))
        moves = group.linkage.linearize(joints)[1][point, entry // len(group.names)]
        jacobian = moves.mean(0)[: group.shape.dimension] @ jacobian
    places = path @ jacobian.T
    if group.track and (clock := course.clock(slice(None))) is not None:
        member = (worst - np.searchsorted(course.owner, course.owner[worst])) % len(group.names)
        places = places - group.track.at(clock)[:, member]
    chord = places[stretch.end] - places[stretch.start]
    length = float(np.linalg.norm(chord))
    axes = np.eye(len(chord))[np.abs(chord).argsort()]
    across = np.linalg.qr(np.vstack([chord, axes]).T)[0].T[1:] if length > 1e-3 * course.room else axes
    reach = across @ jacobian @ course.units
    if group.linkage is not None:  # an elbow cannot go every way, and the hand hardly every way alike
        turn, ease, _ = np.linalg.svd(reach, full_matrices=False)
        reach = turn.T[ease > 0.25 * ease[0]] @ reach
    ways = np.linalg.pinv(reach).T @ course.units.T if len(reach) else path[:0]
    diagonals = [(a + sign * b) / 2**0.5 for a, b in combinations(ways[:2], 2) for sign in (1, -1)]
    sides = np.array([sign * side for side in (*ways, *diagonals) for sign in (1, -1)]).reshape(-1, path.shape[1])
    smallest = max(2 * course.room, -float(margins[:, worst].min()))
    largest = max(40 * course.room, 1.5 * float(np.linalg.norm(np.ptp(places, axis=0))), 3 * smallest)
    sizes = smallest * GROWTH ** np.arange(min(24, math.log(largest / smallest, GROWTH) + 1))
    step = max(length / max(stretch.end - stretch.start, 1), course.room)
    return sides, sizes, step


def _detour(course: Course, path: Array, stretch: Stretch, shift: Array, ramp: int, wide: bool) -> Guess:
    """Move over by `shift` within `ramp` rows, pass, and move back. A `wide` one moves over before it goes on."""
    first, last = stretch.widened(ramp)
    start, end = (first, last) if wide else (stretch.start, stretch.end)
    quarter = max(1, (last - first) // 4)
    rises = not (stretch.start == 0 and course.free[0].any())
    falls = not (stretch.end == len(path) - 1 and course.free[-1].any())
    out = min(max(start, first + quarter), last - quarter * (1 + falls)) if rises else first
    back = min(max(end, out + quarter), last - quarter) if falls else last
    inner = np.clip([out, max(out, back)], first + 1e-9, last - 1e-9)
    knots, rows = [first, *inner, last], np.arange(first, last + 1)
    share = np.interp(rows, knots, [not rises, 1, 1, not falls])
    guess = path.copy()
    guess[rows] = between(path, np.interp(rows, knots, [first, start, end, last])) + share[:, None] * shift
    return np.where(course.free > 0, guess, path), first, last
