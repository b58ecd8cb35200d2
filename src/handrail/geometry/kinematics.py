"""Forward kinematics of a tree of joints, its Jacobian, and bounds on how far a solid can move."""

import math
from typing import NamedTuple

import numpy as np

from handrail.geometry.compiler import compiled, helper, inlined
from handrail.geometry.tables import Record, Table, Work
from handrail.geometry.vectors import (
    ZERO,
    Pose,
    Vector,
    X,
    Y,
    Z,
    cross,
    dot,
    norm,
    pose_of,
    rotate,
    row_of,
    scale,
    step,
    store,
    subtract,
    transform,
    vector,
)


class Motion(NamedTuple):
    """Bounds on how far the points of a solid go along a line in the channels."""

    moved: float
    """From where they are at its middle."""
    strayed: float
    """From their chords."""
    bent: float
    """The part of that which is not due to widths, and so shrinks when the line is split."""


@inlined
def frame(frames: Table, body: int) -> Pose:
    """The pose of a body among `frames` (body, 4, 3)."""
    return pose_of(frames[body])


@helper
def forward(joints: Table, config: Table, frames: Table) -> None:
    """Fill `frames` (body, 4, 3) with each body's pose in the world at `config` (channel,)."""
    for body in range(len(joints)):
        x, y, z, origin = X, Y, Z, ZERO
        if body:
            joint = joints[body]
            parent, mount = frame(frames, joint.parent), pose_of(joint.origin)
            value = joint.gain * config[joint.column] + joint.offset
            x, y, z = rotate(parent, mount[0]), rotate(parent, mount[1]), rotate(parent, mount[2])
            origin = transform(parent, mount[3])
            if joint.turns:
                cos, sin = math.cos(value), math.sin(value)
                x, y = step(scale(x, cos), y, sin), step(scale(y, cos), x, -sin)
            else:
                origin = step(origin, z, value)
        own = frames[body]
        store(own, 0, x)
        store(own, 1, y)
        store(own, 2, z)
        store(own, 3, origin)


@inlined
def joint_velocity(joints: Table, frames: Table, body: int, point: Vector) -> Vector:
    """The velocity of a point beyond a joint, when that joint moves at unit speed."""
    axis = row_of(frames[body], 2)
    return cross(axis, subtract(point, row_of(frames[body], 3))) if joints[body].turns else axis


@helper
def pull_back(joints: Table, frames: Table, body: int, base: int, point: Vector, force: Vector, out: Table) -> None:
    """Add `force @ J` to `out` (channel,). J is the Jacobian of a point of `body`, by the joints below `base`."""
    while body != base:
        joint = joints[body]
        out[joint.column] += joint.gain * dot(force, joint_velocity(joints, frames, body, point))
        body = joint.parent


@inlined
def _ranges(joint: Record, work: Work, start: int, end: int) -> tuple[float, float, float]:
    """A joint's travel between two slots, and its half width at each."""
    gain, column = abs(joint.gain), joint.column
    travel = gain * abs(work.configs[end, column] - work.configs[start, column])
    return travel, gain * work.widths[start, column], gain * work.widths[end, column]


@helper
def displacement(joints: Table, solid: Record, base: int, work: Work, start: int, middle: int, end: int) -> Motion:
    """How far any point of a solid can go, in the frame of `base`.

    It holds for every configuration that is within the widths of the straight line from `start` to `end`.
    """
    body, frames, moved, swept, bent, loose = solid.body, work.frames[middle], 0.0, 0.0, 0.0, 0.0
    center = transform(frame(frames, body), vector(solid.center))
    while body != base:
        joint = joints[body]
        travel, first, last = _ranges(joint, work, start, end)
        excursion = travel / 2 + max(first, last)
        if excursion:
            lever = 1.0
            if joint.turns:
                lever = norm(joint_velocity(joints, frames, body, center)) + solid.extent + moved
                bent += travel * (travel * lever + 2 * swept) / 8  # as in `deviation`, for any normal
            moved, swept, loose = moved + excursion * lever, swept + travel * lever, loose + max(first, last) * lever
        body = joint.parent
    return Motion(moved, bent + loose, bent)


@helper
def deviation(
    joints: Table, solid: Record, base: int, work: Work, start: int, middle: int, end: int, normal: Vector
) -> tuple[float, float, float]:
    """How far, along a unit `normal`, a point of a solid can be from the chord between its places at two slots.

    A normal of zero stands for any direction. With f(q) the point's coordinate along the normal, a hinge i above a
    joint j gives |d²f/dqi dqj| <= |normal x axis i| * lever j.

    Returns:
        A bound M on f's second derivative along the line from `start` to `end`, so that at a share s of the way f is
        within `M s (1 - s) / 2` of its chord; and the most that the widths can add, at `start` and at `end`.
    """
    frames, any_way = work.frames[middle], normal[0] == normal[1] == normal[2] == 0
    body, tilt, growth = solid.body, 0.0, 1.0
    while body != base:  # how far the hinges can tilt an axis below them, relative to the normal
        if joints[body].turns:
            travel, first, last = _ranges(joints[body], work, start, end)
            excursion = travel / 2 + max(first, last)
            tilt += excursion * norm(cross(normal, row_of(frames[body], 2)))
            growth *= 1 + excursion
        body = joints[body].parent
    body, center = solid.body, transform(frame(frames, solid.body), vector(solid.center))
    curvature = at_start = at_end = moved = swept = spread = loose_start = loose_end = 0.0
    while body != base:
        joint = joints[body]
        travel, first, last = _ranges(joint, work, start, end)
        excursion = travel / 2 + max(first, last)
        if excursion:
            velocity = joint_velocity(joints, frames, body, center)
            slope = norm(velocity) if any_way else abs(dot(normal, velocity))
            lever = 1.0
            mean = (travel + max(first, last)) / 2  # from the middle, averaged along the way out to the width
            if joint.turns:
                sine = 1.0 if any_way else norm(cross(normal, row_of(frames[body], 2)))
                tilt -= 0.0 if any_way else excursion * sine
                steepest = min(1.0, sine + max(tilt, 0.0) * growth)
                lever = norm(velocity) + solid.extent + moved
                slope += solid.extent * sine + steepest * (spread + mean * lever)
                curvature += steepest * travel * (travel * lever + 2 * swept)
                at_start += mean * steepest * loose_start
                at_end += mean * steepest * loose_end
            at_start += first * slope
            at_end += last * slope
            loose_start += first * lever
            loose_end += last * lever
            moved += excursion * lever
            swept += travel * lever
            spread += mean * lever
        body = joint.parent
    return curvature, at_start, at_end


@compiled
def locate(joints: Table, bodies: Table, local: Table, configs: Table, jacobians: Table) -> Table:
    """Where points that are fixed in `bodies` (point,) at `local` (point, 3) are at `configs` (pose, channel).

    `jacobians` (pose, point, 3, channel), which must be zero, is filled too unless it is empty.

    Returns:
        (pose, point, 3)
    """
    frames, places = np.empty((len(joints), 4, 3)), np.empty((len(configs), len(bodies), 3))
    for pose in range(len(configs)):
        _locate(joints, bodies, local, configs[pose], frames, places[pose], jacobians, pose)
    return places


@inlined
def _locate(
    joints: Table, bodies: Table, local: Table, config: Table, frames: Table, places: Table, jacobians: Table, pose: int
) -> None:
    forward(joints, config, frames)
    for index in range(len(bodies)):
        body = bodies[index]
        point = transform(frame(frames, body), row_of(local, index))
        store(places, index, point)
        while body and len(jacobians):
            joint, velocity = joints[body], joint_velocity(joints, frames, body, point)
            for axis in range(3):
                jacobians[pose, index, axis, joint.column] += joint.gain * velocity[axis]
            body = joint.parent
