"""The forms in which a constraint reaches the compiled code."""

from typing import Any, NamedTuple

import numpy as np

from handrail.geometry.ball_tree import box_tree
from handrail.geometry.tables import FACETS, GRID, HOLLOW, LINEAR, NONE, PLANE, SHAPE, SUPERBALL, Table

FACETS_IN_A_LEAF = 4
UPRIGHT = np.eye(4, 3)
"""The pose of the world's own frame: its axes and then its origin, as rows."""


class Convex(NamedTuple):
    """A convex shape. The fields are those of a `SHAPE` record."""

    kind: int
    pose: Table
    size: tuple[float, float, float]
    radius: float = 0.0
    power: float = 0.0
    """Of a ball, and 0 for any other shape."""
    contains: bool = False
    magnitude: float = 0.0
    exact: bool = False
    """Whether other parts already decide its sign, so that it only refines the depth of a violation."""

    def record(self, margin: float, track: int, source: int) -> tuple[Any, ...]:
        """The fields of its `SHAPE` record."""
        return *self[:6], margin, self.magnitude, track, source


class Elements(NamedTuple):
    """Many balls or facets in the order of their tree. The other fields are those of a `GROUP` record."""

    kind: int
    items: Table
    boxes: Table
    links: Table
    interior: int = HOLLOW
    inverted: bool = False
    pose: Table = UPRIGHT
    resolution: float = 1.0
    cells: Table = np.zeros((0, 0), bool)
    cutoff: float = np.inf
    """Methods look no further than this."""

    @classmethod
    def of_facets(cls, facets: Table, **others: object) -> "Elements":
        """Triangles (facet, 3, 3) under a new tree."""
        order, boxes, links = box_tree(facets.min(1), facets.max(1), FACETS_IN_A_LEAF)
        return cls(FACETS, np.ascontiguousarray(facets[order]), boxes, links, **others)  # type: ignore[arg-type]


class Bounds(NamedTuple):
    """Bounds on channels or their differences. The fields are those of a `RULE` record."""

    kind: int = LINEAR
    weights: Table | None = None
    """One for each channel that it reads. By default they are 1."""
    low: float = -np.inf
    high: float = np.inf
    sign: float = 1.0
    rounding: float = 0.0


Form = Convex | Elements | Bounds


def half_extents(shapes: Table) -> Table:
    """(shape, 3): the half sides of a box along the world's axes that holds each of some `SHAPE` records."""
    sizes = np.where(shapes["kind"][:, None] == SUPERBALL, shapes["size"][:, :1], shapes["size"])
    return np.einsum("ni,nij->nj", sizes, np.abs(shapes["pose"][:, :3])) + shapes["radius"][:, None]


def box_round(form: Form) -> Table | None:
    """(2, 3): the least and the greatest corner of a box that holds all that a form forbids, if there is one."""
    if isinstance(form, Convex) and form.kind != PLANE and not form.contains:
        return form.pose[3] + half_extents(np.array([form.record(0.0, NONE, NONE)], SHAPE)) * [[-1], [1]]
    if isinstance(form, Elements) and len(form.items) and form.interior != GRID and not form.inverted:
        return form.boxes[0, :6].reshape(2, 3) + form.boxes[0, 6] * np.array([[-1], [1]])
    return None
