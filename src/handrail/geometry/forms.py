"""The forms in which a constraint reaches the compiled code."""

from typing import NamedTuple

import numpy as np

from handrail.geometry.ball_tree import box_tree
from handrail.geometry.tables import FACETS, HOLLOW, LINEAR, Table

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
