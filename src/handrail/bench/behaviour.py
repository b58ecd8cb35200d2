"""How much of a model's own behaviour a motion keeps."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import cKDTree

from handrail.arrays import Array

POINTS = 200
"""Paths are compared at this many points, evenly spaced along each."""


def overlap(path: Array, references: Iterable[Array], tolerance: float) -> float:
    """How nearly `path` (row, axis) retraces the nearest of the `references`, from 0 to 1.

    It is the share of one path's length that lies within `tolerance` of the other, whichever way round is less. So
    both stopping short and wandering off lose.
    """
    if not np.isfinite(path).all():
        return 0.0
    own = _evenly(path)
    return max(min(_near(own, other, tolerance), _near(other, own, tolerance)) for other in map(_evenly, references))


def _evenly(path: Array) -> Array:
    lengths = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    return np.column_stack([np.interp(np.linspace(0, lengths[-1], POINTS), lengths, axis) for axis in path.T])


def _near(points: Array, others: Array, tolerance: float) -> float:
    return float((cKDTree(others).query(points)[0] <= tolerance).mean())
