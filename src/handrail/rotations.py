"""Rotations as people write them."""

import math
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.errors import InputError

UNIT_SLACK = 0.02
"""How far from 1 the length of a quaternion may be, as when it was typed with two decimals."""


def about(axis: Array, angle: float) -> Array:
    """The 3x3 matrix of a turn about a unit axis."""
    x, y, z = axis
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross


def from_rpy(rpy: Any) -> Array:
    """The 3x3 matrix of turns about the fixed x, y and z axes, in that order."""
    roll, pitch, yaw = map(about, np.eye(3), rpy)
    return yaw @ pitch @ roll


def from_quaternion(xyzw: Any) -> Array:
    """The 3x3 matrix of a quaternion of any length above 0."""
    size = float(np.linalg.norm(xyzw[:3]))
    return about(np.divide(xyzw[:3], size or 1.0), 2 * math.atan2(size, xyzw[3]))


def with_z_along(axis: Array) -> Array:
    """A rotation whose third column is the unit `axis`."""
    other = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    other /= np.linalg.norm(other)
    return np.column_stack([np.cross(other, axis), other, axis])


def rotation(rpy: Any = None, xyzw: Any = None) -> Array:
    """The 3x3 matrix of what a user gave: angles in radians, a unit quaternion, or neither."""
    if rpy is not None and xyzw is not None:
        raise InputError("give rpy or xyzw, and not both")
    if xyzw is None:
        angles = validate.vector("rpy", (0, 0, 0) if rpy is None else rpy, 3)
        return from_rpy([validate.angle("rpy", angle, math.tau) for angle in angles])
    quaternion = validate.vector("xyzw", xyzw, 4)
    if abs((length := np.linalg.norm(quaternion)) - 1) > UNIT_SLACK:
        raise InputError(f"xyzw must be a unit quaternion, and its length is {length:.3g}")
    return from_quaternion(quaternion)
