"""Lower bounds on a distance along a straight line, from what is known at its two ends."""

import numpy as np

from handrail.arrays import Array


def lipschitz_bound(start: Array, end: Array, reach: Array) -> Array:
    """Where the steepest possible descents from both ends meet. `reach` is the length times the Lipschitz bound."""
    return np.minimum((start + end - reach) / 2, np.minimum(start, end))


def euclidean_bound(start: Array, end: Array, length: Array) -> Array:
    """The distance from the line to whatever lies outside the two empty balls round its ends.

    At a share s of the way, the squared distance is at least `(1 - s) start² + s end² - s (1 - s) length²`.
    """
    near, far = np.minimum(start, end), np.maximum(start, end)
    along = np.fmax((length - (far - near) * (far + near) / length) / 2, 0.0)
    across = np.sqrt((near - along) * (near + along) - 2.0**-48 * along * length)
    return np.where((near > 0) & (across > 0), across, np.minimum(lipschitz_bound(start, end, length), 0.0))


def convex_bound(start: Array, end: Array, leaving: Array, arriving: Array) -> Array:
    """The lowest point of the higher of two tangents, whose slopes over the whole line are `leaving` and `arriving`."""
    falls, rises = np.maximum(-leaving, 0.0), np.maximum(arriving, 0.0)
    crossing = (rises * start + falls * (end - arriving)) / (rises + falls)  # a mix of the tangents that is level
    each = np.maximum(start - falls, end - rises)
    return np.where(falls * rises > 0, np.maximum(crossing, each), each)
