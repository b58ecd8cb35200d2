"""Vectors and rigid transforms as tuples, which compiled code keeps in registers."""

import math
from typing import Any, TypeAlias

from handrail.geometry.compiler import fused

Vector: TypeAlias = tuple[float, float, float]
Pose: TypeAlias = tuple[Vector, Vector, Vector, Vector]
"""A frame's x, y and z axes, and then its origin."""
ZERO: Vector = (0.0, 0.0, 0.0)
X: Vector = (1.0, 0.0, 0.0)
Y: Vector = (0.0, 1.0, 0.0)
Z: Vector = (0.0, 0.0, 1.0)


@fused
def vector(values: Any) -> Vector:
    """The first three entries of an array."""
    return values[0], values[1], values[2]


@fused
def row_of(values: Any, row: int) -> Vector:
    """The first three entries of one row of an array."""
    return values[row, 0], values[row, 1], values[row, 2]


@fused
def store(values: Any, row: int, a: Vector) -> None:
    """Write `a` to one row of an array."""
    values[row, 0], values[row, 1], values[row, 2] = a


@fused
def pose_of(values: Any) -> Pose:
    """The pose in the first four rows of an array."""
    return row_of(values, 0), row_of(values, 1), row_of(values, 2), row_of(values, 3)


@fused
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@fused
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@fused
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@fused
def step(a: Vector, b: Vector, factor: float) -> Vector:
    """`a + factor * b`"""
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@fused
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@fused
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@fused
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@fused
def unit(a: Vector) -> Vector:
    """The direction of `a`, or x if it has none."""
    length = norm(a)
    return scale(a, 1 / length) if length > 1e-150 else X


@fused
def flattened(a: Vector, planar: bool) -> Vector:
    """`a`, projected onto the plane z = 0 if `planar`."""
    return a[0], a[1], 0.0 if planar else a[2]


@fused
def rotate(pose: Pose, a: Vector) -> Vector:
    """A direction in the pose's frame, in its parent's."""
    return step(step(scale(pose[0], a[0]), pose[1], a[1]), pose[2], a[2])


@fused
def unrotate(pose: Pose, a: Vector) -> Vector:
    """The inverse of `rotate`."""
    return dot(pose[0], a), dot(pose[1], a), dot(pose[2], a)


@fused
def transform(pose: Pose, a: Vector) -> Vector:
    """A point in the pose's frame, in its parent's."""
    return add(rotate(pose, a), pose[3])


@fused
def untransform(pose: Pose, a: Vector) -> Vector:
    """The inverse of `transform`."""
    return unrotate(pose, subtract(a, pose[3]))


@fused
def shifted(pose: Pose, offset: Vector) -> Pose:
    """`pose`, translated in its parent's frame."""
    return pose[0], pose[1], pose[2], add(pose[3], offset)
