"""Where a moving obstacle is: a displacement that is linear between knots."""

from handrail.geometry.compiler import helper, inlined
from handrail.geometry.tables import Record, Table
from handrail.geometry.vectors import Vector, norm, row_of, step, subtract

TIME = 3
"""The column of a knot that holds its time."""


@inlined
def _piece(track: Record, knots: Table, time: float) -> int:
    """The knot at the start of the straight piece that `time` is in, or is nearest to."""
    low, high = track.first, track.end - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if knots[middle, TIME] <= time else (low, middle)
    return low


@helper
def offset_at(track: Record, knots: Table, time: float) -> Vector:
    """The displacement at `time`. It rests before the first knot and after the last, unless the track is endless."""
    knot = _piece(track, knots, time)
    share = (time - knots[knot, TIME]) / (knots[knot + 1, TIME] - knots[knot, TIME])
    share = share if track.endless else min(max(share, 0.0), 1.0)
    return step(row_of(knots, knot), subtract(row_of(knots, knot + 1), row_of(knots, knot)), share)


@helper
def chord_deviation(track: Record, knots: Table, start: float, end: float) -> float:
    """How far the displacement strays from a steady motion between two times."""
    if track.endless or not end > start:
        return 0.0
    first, worst = offset_at(track, knots, start), 0.0
    chord = subtract(offset_at(track, knots, end), first)
    for knot in range(_piece(track, knots, start), _piece(track, knots, end) + 2):
        if start < knots[knot, TIME] < end:
            steady = step(first, chord, (knots[knot, TIME] - start) / (end - start))
            worst = max(worst, norm(subtract(row_of(knots, knot), steady)))
    return worst
