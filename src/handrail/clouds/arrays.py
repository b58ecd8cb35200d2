"""Checks on the arrays that clouds and cameras are made from."""

from typing import Any

import numpy as np

from handrail.arrays import to_numpy
from handrail.errors import InputError

MAX_POINTS = 20_000_000
LARGEST = 1e12
"""A coordinate beyond this is a writer's mark for a missing value."""


def numbers(what: str, value: Any) -> np.ndarray:
    """A list, array or tensor as an array of real numbers, in its own dtype where NumPy has that."""
    try:
        array = to_numpy(value, None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers, with rows of one length") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{what} must be an array of numbers, not {value!r:.60}".replace("\n", " "))
    return array


def point_rows(points: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points (..., 3) as rows (n, 3) of float64, and which of them are valid."""
    array = numbers("points", points)
    if array.size and array.shape[-1:] != (3,):
        raise InputError(f"points must have shape (n, 3), not {array.shape}")
    allowed(array.size // 3)
    array = np.require(array.reshape(-1, 3), np.float64, ["C", "W"])
    if array.min(initial=0) >= -LARGEST and array.max(initial=0) <= LARGEST:
        return array, np.ones(len(array), bool)
    return array, (np.abs(array) <= LARGEST).all(1)


def as_points(shape: tuple[int, ...]) -> None:
    """Refuse a table whose rows are plainly no points: one that is transposed, or an image."""
    rows, columns = (0, 0, *shape)[-2:]
    if len(shape) < 2 or columns < 3 or (columns > 16 and rows < 8 * columns):
        raise InputError(f"its numbers must have shape (n, 3), a row for each point, not {shape}")


def allowed(count: int) -> int:
    """A number of points, unless it is too many."""
    if count > MAX_POINTS:
        raise InputError(f"a cloud holds at most {MAX_POINTS:,} points, not {count:,}")
    return count


def rigid(pose: Any) -> np.ndarray:
    """A 4x4 or 3x4 rotation and translation, as a 4x4 matrix. None is the identity."""
    matrix = np.eye(4) if pose is None else numbers("pose", pose).astype(np.float64)
    if matrix.size not in (12, 16) or matrix.shape not in ((matrix.size,), (matrix.size // 4, 4)):
        raise InputError(f"pose must be a 4x4 matrix, not of shape {matrix.shape}")
    matrix = np.concatenate([matrix.reshape(-1, 4), [[0.0, 0.0, 0.0, 1.0]]])[:4]
    if not (np.abs(matrix) <= LARGEST).all():
        raise InputError("pose must hold finite numbers")
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise InputError("the last row of pose must be 0 0 0 1: it may be transposed")
    turn = matrix[:3, :3]
    if np.abs(turn.T @ turn - np.eye(3)).max() > 2e-2 or np.linalg.det(turn) < 0:
        raise InputError("the first three columns of pose must be a rotation")
    matrix[3] = 0, 0, 0, 1
    return matrix


def region(bounds: Any) -> np.ndarray:
    """The least and greatest corners (2, 3) of a box. None is everywhere."""
    corners = numbers("bounds", [[-LARGEST] * 3, [LARGEST] * 3] if bounds is None else bounds).astype(np.float64)
    if corners.shape != (2, 3) or not (corners[0] < corners[1]).all():
        raise InputError("bounds must be [[x, y, z], [x, y, z]]: the least corner, then the greatest")
    return np.ascontiguousarray(corners.clip(-LARGEST, LARGEST))
