"""A bound scene as the compiled code reads it: a few flat tables of records.

Lengths are in the scene's units, and angles in radians. A *path* is an array (row, channel + 1) whose last column is
the time. A `source` is the index of the constraint that a record came from.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Table: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One row of a structured array. Compiled code reads its fields as attributes."""

NONE = -1
"""An index that points at nothing."""
ENDLESS = 1e140
"""The half size of a shape along an axis that it does not have."""
SEED_GRID = 24
"""A hull's hill climb starts where its direction meets a cube whose faces have this many cells along each side."""

BOX, CYLINDER, SUPERBALL, PLANE = range(4)
"""The kinds of shape. A ball and a capsule are boxes with sides of 0 and a radius."""
SHAPES, BALLS, FACETS, SOLIDS = range(4)
"""The kinds of element that a group holds, each in a table of its own."""
HOLLOW, MESH, GRID = range(3)
"""How to tell whether a point is inside a group's facets."""
LINEAR, NORM, LINK_SPEED = range(3)
"""The kinds of rule."""


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


_VECTOR, _POSE = ("f8", (3,)), ("f8", (4, 3))

JOINT = _record(parent="i8", column="i8", turns="?", gain="f8", offset="f8", origin=_POSE)
"""Row k moves body k, about or along the z axis of `origin`, by `gain * path[column] + offset`. Body 0 is the world."""
SOLID = _record(
    body="i8", first="i8", end="i8", seeds="i8", radius="f8", center=_VECTOR, extent="f8", spine=("f8", (2, 3)),
    girth="f8", inner=_VECTOR,
)  # fmt: skip
"""The convex hull of some vertices, grown by `radius`. The vertices lie within `extent` of `center`, and within `girth`
of the segment `spine`. `inner` is a point inside the hull. `seeds` is its first `SEED`, or `NONE` with no edges."""
SEED = _record(vertex="u2", shortfall="u2")
"""For one cell of directions: a vertex that lies far along all of them, and by how much it may not be the furthest."""
SHORTFALL_UNIT, UNKNOWN_SHORTFALL = 2.0**-16, 2**16 - 1
"""The unit is a share of the solid's extent."""
VERTEX = _record(position=_VECTOR, first="u4", end="u4")
"""`first` and `end` span its neighbours on the hull in `World.edges`. A hull with no edges is searched in full."""
SHAPE = _record(
    kind="i8", pose=_POSE, size=_VECTOR, radius="f8", power="f8", contains="?", margin="f8", magnitude="f8",
    track="i8", source="i8",
)  # fmt: skip
"""A convex obstacle with half sides `size`, grown by `radius`; or, if it `contains` the robot, a region to stay in.
A plane's z axis points to its free side. `magnitude` is the size of its numbers, for their rounding error."""
TRACK = _record(first="i8", end="i8", endless="?", speed="f8")
"""Rows of `World.knots`, each a displacement and then its time."""
GROUP = _record(
    kind="i8", root="i8", offset="i8", planar="?", margin="f8", magnitude="f8", track="i8", source="i8",
    interior="i8", inverted="?", pose=_POSE, resolution="f8", cells=("i8", (3,)),
)  # fmt: skip
"""Elements under one bounding-volume tree, whose indices count from `root` and `offset`. A `planar` group reaches
through all z. A grid has its `pose`, its `resolution`, and in `cells` its first index, its width and its height."""
PAIR = _record(
    solid="i8", group="i8", other="i8", base="i8", margin="f8", relief="f8", quiet="?", commanded="?", exact="?",
    source="i8",
)  # fmt: skip
"""A solid that must keep clear of a group, or by `margin` of an `other` solid; both hang from the body `base`. It may
come closer by `relief`. A `quiet` pair is reported only if violated. A `commanded` one binds the commands, and not the
robot's response to them. An `exact` one only refines the depth of a violation."""
RULE = _record(
    kind="i8", order="i8", first="i8", end="i8", low="f8", high="f8", sign="f8", margin="f8", padding="f8",
    rounding="f8", quiet="?", commanded="?", source="i8",
)  # fmt: skip
"""Bounds on the `order`th differences in time of some channels, which are `World.terms[first:end]`: on their weighted
sum, or on their norm. For a link's speed, `first` and `end` are the solid at its origin.
A `sign` of -1 keeps out of the bounds."""
TERM = _record(column="i8", weight="f8")
CONTACT = _record(row="f8", order="i8", value="f8", source="i8", pair="i8", element="i8", normal=_VECTOR)
"""A margin at a fractional row or, for a rate, over the `order` steps that end at that row."""


class World(NamedTuple):
    """The robot and the obstacles."""

    joints: Table
    solids: Table
    vertices: Table
    edges: Table
    seeds: Table
    shapes: Table
    balls: Table
    """(ball, 4): a centre and a radius."""
    facets: Table
    """(facet, 3, 3): triangles. A wall of a map is one with two corners alike."""
    cells: Table
    tracks: Table
    knots: Table
    groups: Table
    boxes: Table
    links: Table
    """`boxes` and `links` are the nodes of the groups' trees, as in `ball_tree`."""
    pairs: Table
    terms: Table
    reach: float
    """A bound on the distance from the origin to any point of a linkage, but for its slides. 0 for a point."""


START, MIDDLE, END, FIRST_REFERENCE, SECOND_REFERENCE = range(5)
SLOTS = 5
"""The configurations that a search holds at once: those of an interval, and two that an easing refers to."""


class Work(NamedTuple):
    """The scratch memory of one search."""

    configs: Table
    """(slot, channel + 1)"""
    widths: Table
    """(slot, channel + 1): how far each channel may be from its value."""
    frames: Table
    """(slot, body, 4, 3)"""
    rows: Table
    """(slot,): the row of the path that each slot's frames are of, or NaN."""
    simplex: Table
    nodes: Table
    witness: Table
    """(2, 3): the last scan's normal, and its nearest point on the robot."""


VERDICT, EXACT, CONTACTS = range(3)
"""What a sweep looks for: the sign of the least clearance, its value, or all that is near."""
STRICT, RATCHET, DEEPEST, RESTING = range(4)
"""Easings. Under `RATCHET`, an element that the first row violates may stay violated, but never more than at the row
before. Under `DEEPEST`, it may be violated as much as at the worse of two given references, and under `RESTING` as
much as at the second."""


class Settings(NamedTuple):
    """How to sweep a path."""

    goal: int = VERDICT
    easing: int = STRICT
    lead: int = 0
    tail: int = 0
    """The first `lead` rows and the last `tail` ones count only towards rates."""
    margins: float = 1.0
    """The share of the constraints' margins that counts: 1 or 0."""
    response: bool = False
    """Whether the path is a robot's response to its commands, which `commanded` pairs and rules do not bind."""
    budget: int = 2**21
    """The most scans that refine the search. What is still open then is not proved."""
    transient: int = 0
    """After this row, the easing `DEEPEST` becomes `RESTING`."""
    reach: float = 0.0
    target: float = 0.0
    """Contacts are the clearances within `reach` at rows, and between them where half the `target` is unproved."""
