"""A scene's constraints as the 3-D view draws them. It works from their compiled forms, which are what is checked."""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.channels import AXES
from handrail.constraints import Constraint, Orientation
from handrail.errors import require
from handrail.geometry.forms import Convex, Elements
from handrail.geometry.tables import BALLS, BOX, CYLINDER, GRID, PLANE, SUPERBALL
from handrail.plot.viewer_meshes import COARSE, Mesh, directions, grown, hull, merged

CORNERS = np.array([*product((-1.0, 1.0), repeat=3)])
EDGES = np.array([(a, b) for a, b in product(range(8), repeat=2) if a < b and a ^ b in (1, 2, 4)])
MAX_WALLS = 200_000
"""A map with more runs of blocked cells has only their outlines drawn."""
LATTICE = {1: 400, 2: 150, 3: 30}
"""The points along each axis from which a user's function is followed to its boundary."""


@dataclass
class Figure:
    """The surfaces and balls of one constraint, where it is before it moves, and those of its margin."""

    meshes: list[Mesh] = field(default_factory=list)
    margins: list[Mesh] = field(default_factory=list)
    balls: Array = field(default_factory=lambda: np.zeros((0, 4)))
    """(ball, 4): a centre and a radius, without the margin."""

    def __bool__(self) -> bool:
        return bool(self.meshes or len(self.balls))


class Piece(NamedTuple):
    """A part of a constraint that has a place in space."""

    part: Constraint
    axes: list[int]
    """The world's axes that its own coordinates are. It has no end along the others."""
    form: Convex | Elements | None

    def embedded(self, points: Array) -> Array:
        """Its own points (..., its dimension or more) in the world, at 0 along the other axes."""
        return points[..., : len(self.axes)] @ np.eye(3)[self.axes]

    def bounds(self, near: Array) -> Array:
        """(2, 3): a box that shows it, with NaN where it has no end. A plane shows at its point nearest to `near`."""
        form, margin = self.form, self.part.margin
        if isinstance(form, Convex) and form.kind == PLANE:
            normal = self.embedded(form.pose[2])
            points = (near - normal * ((near - self.embedded(form.pose[3])) @ normal))[None]
        elif isinstance(form, Convex):
            points = self.embedded(_outline(form, len(self.axes), 0.0 if form.contains else margin, COARSE))
        elif isinstance(form, Elements) and len(form.items):
            points = self.embedded(form.boxes[0, :6].reshape(2, 3) + (form.boxes[0, 6] + margin) * CORNERS[[0, -1]])
        else:
            return np.full((2, 3), np.nan)
        return np.where(np.isin(range(3), self.axes), [points.min(0), points.max(0)], np.nan)


def corners_of(box: Array) -> Array:
    """The corners (8, 3) of a box (2, 3)."""
    return np.where(CORNERS < 0, box[0], box[1])


def pieces(whole: Constraint, on_linkage: bool, dimension: int) -> list[Piece]:
    """Those of a constraint, in a scene that has a linkage or else a disc in so many dimensions."""
    found = []
    for part in [whole] if whole.form(True) is not None else whole.parts():
        on = part.on or AXES[: part.dimension or dimension]
        placed = set(on) <= set(AXES) and (part.dimension or 3) <= 3 and (part.geometric or not on_linkage)
        if placed and not part.order and not isinstance(part, Orientation):
            form = part.form(True)
            assert isinstance(form, Convex | Elements | None)
            found.append(Piece(part, [AXES.index(name) for name in on], form))
    return found


def figure(own: list[Piece], box: Array, detail: int) -> Figure:
    """What has no end is cut off at the `box` (2, 3)."""
    drawn = Figure()
    for piece in own:
        form, margins = piece.form, [0.0, piece.part.margin][: 2 if piece.part.margin else 1]
        if isinstance(form, Elements) and form.kind == BALLS:
            drawn.balls = np.vstack([drawn.balls, np.column_stack([piece.embedded(form.items), form.items[:, 3]])])
            continue
        for margin, meshes in zip(margins, (drawn.meshes, drawn.margins), strict=False):
            if form is None:
                points = _boundary(piece, box, margin)
                drawn.balls = np.vstack([drawn.balls, np.column_stack([points, np.zeros(len(points))])])
            elif isinstance(form, Elements) and form.interior == GRID:
                meshes += _walls(piece, form, box, margin)
            elif isinstance(form, Elements):
                meshes.append(_shell(piece, form, margin))
            elif form.kind == PLANE:
                meshes += _forbidden_side(piece, form, box, margin)
            else:
                points = _outline(form, len(piece.axes), -margin if form.contains else margin, detail)
                meshes.append(hull(_extruded(piece, points, box)))
    return drawn


def _outline(form: Convex, dimension: int, margin: float, detail: int) -> Array:
    """Points (point, 3) whose hull is a shape, grown by a `margin` that may be negative."""
    ways, radius = directions(dimension, detail), form.radius + margin
    size = np.maximum(np.where(np.arange(3) < dimension, form.size, 0.0) + min(radius, 0.0), 0.0)
    if form.kind == CYLINDER:
        points = np.vstack([directions(2, detail) * size + [0, 0, end * size[2]] for end in (-1, 1)])
    elif form.kind == SUPERBALL:
        ways = np.vstack([ways, np.unique(CORNERS * (np.arange(3) < dimension), axis=0) / np.sqrt(dimension)])
        cube = ways / np.abs(ways).max(1, keepdims=True)
        points = size[0] * cube / np.linalg.norm(cube, form.power, axis=1, keepdims=True)
    else:
        assert form.kind == BOX
        points = np.unique(CORNERS * size, axis=0)
    return grown(points, max(radius, 0.0), ways) @ form.pose[:3] + form.pose[3]


def _extruded(piece: Piece, points: Array, box: Array) -> Array:
    """Its own points in the world, at both sides of the box along each axis that it lacks."""
    ends = np.unique(np.where(np.isin(range(3), piece.axes), 0.0, corners_of(box)), axis=0)
    return (piece.embedded(points)[:, None] + ends).reshape(-1, 3)


def _forbidden_side(piece: Piece, form: Convex, box: Array, margin: float) -> list[Mesh]:
    """The part of the box that is behind a plane; or with a margin, the part of the margin's plane that is in it."""
    corners = corners_of(box)
    heights = (corners - piece.embedded(form.pose[3])) @ piece.embedded(form.pose[2]) - margin
    first, last = EDGES[(heights[EDGES[:, 0]] < 0) != (heights[EDGES[:, 1]] < 0)].T
    shares = heights[first] / (heights[first] - heights[last])
    points = corners[first] + shares[:, None] * (corners[last] - corners[first])
    points = points if margin else np.vstack([points, corners[heights < 0]])
    return [hull(points)] if len(points) else []


def _walls(piece: Piece, form: Elements, box: Array, margin: float) -> list[Mesh]:
    """A block for each run of a map's blocked cells, with a rim of them for what lies outside it."""
    changes = np.diff(np.pad(np.pad(form.cells, 1, constant_values=True), ((0, 0), (1, 1))).view(np.int8), axis=1)
    low, high = np.argwhere(changes > 0) - 1, np.argwhere(changes < 0) - [0, 1]
    if len(low) > MAX_WALLS:
        quads = _extruded(piece, form.items[:, :2].reshape(-1, 3), box)
        faces = 4 * np.arange(len(form.items))[:, None, None] + [[0, 1, 2], [1, 3, 2]]
        return [] if margin else [Mesh(quads, faces.reshape(-1, 3))]
    square = CORNERS[::2] * [1, 1, 0]
    outline = grown(square, 0.5 * bool(margin), directions(2, COARSE))
    model, sides = hull(_extruded(piece, outline, CORNERS[[0, -1]])), np.stack([low, high], 1)
    own = model.vertices[:, piece.axes]
    cells = np.where(own < 0, sides[:, :1], sides[:, 1:]) * form.resolution + 2 * margin * (own - np.sign(own))
    heights = np.where(np.isin(range(3), piece.axes), 0.0, np.where(model.vertices < 0, *box))
    vertices = piece.embedded(cells @ form.pose[:2] + form.pose[3]) + heights
    faces = model.faces + len(own) * np.arange(len(low))[:, None, None]
    return [Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))]


def _shell(piece: Piece, form: Elements, margin: float) -> Mesh:
    """A mesh's facets; or, with a margin, each of them moved by that to both sides and joined at its corners."""
    corners = piece.embedded(form.items).reshape(-1, 3)
    faces = np.arange(len(corners)).reshape(-1, 3)
    if not margin:
        return Mesh(corners, faces)
    own = require("trimesh", "view").Trimesh(corners, faces)
    offsets = own.vertex_normals[own.faces]
    lean = np.abs(np.vecdot(offsets, own.face_normals[:, None])).clip(min=0.5)
    stretch = np.zeros(len(own.vertices))
    np.maximum.at(stretch, own.faces, 1 / lean)
    shift = margin * stretch[:, None] * own.vertex_normals
    return merged([Mesh(own.vertices + shift, own.faces), Mesh(own.vertices - shift, own.faces[:, ::-1])])


def _boundary(piece: Piece, box: Array, level: float) -> Array:
    """Points (point, 3) where a user's constraint has the value `level`: a lattice, after Newton's method."""
    low, high = box[:, piece.axes]
    ticks = np.linspace(low, high, LATTICE[len(low)]).T
    points = np.stack(np.meshgrid(*ticks), -1).reshape(-1, len(low))
    with np.errstate(all="ignore"):
        for _ in range(6):
            value, gradient = piece.part.evaluate("linearize", points)
            step = ((value - level) / np.vecdot(gradient, gradient))[:, None] * gradient
            points = points - np.nan_to_num(step)
        found = (np.linalg.norm(step, axis=1) < 1e-3 * np.max(high - low)) & ((low <= points) & (points <= high)).all(1)
    return _extruded(piece, points[found], box)
