"""Assembles the tables of a `World` from joints, solids and the forms of constraints."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from handrail.geometry.ball_tree import box_tree
from handrail.geometry.forms import UPRIGHT, Bounds, Convex, Elements, half_extents
from handrail.geometry.hulls import Solid
from handrail.geometry.margins import ENTRY
from handrail.geometry.tables import (
    BALLS,
    ENDLESS,
    FACETS,
    GROUP,
    HOLLOW,
    JOINT,
    LINK_SPEED,
    NONE,
    PAIR,
    PLANE,
    RULE,
    SEED,
    SEED_GRID,
    SHAPE,
    SHAPES,
    SOLID,
    TERM,
    TRACK,
    VERTEX,
    Table,
    World,
)

SHAPES_IN_A_LEAF = 2
NEXT_AXIS = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0]])
"""A mount that points a joint along x, and then, applied again, along y and along z."""
EVERYWHERE = np.array([[-ENDLESS] * 3 + [ENDLESS] * 3 + [0.0]])


class Bound(NamedTuple):
    """A solid that a constraint binds. The other fields are those of a `PAIR` record."""

    solid: int
    relief: float = 0.0
    commanded: bool = False


class Terms(NamedTuple):
    """What all constraints have."""

    source: int
    margin: float = 0.0
    track: int = NONE
    planar: bool = False


class WorldBuilder:
    """Each `add_` method returns the index of what it added. `build` may be called once."""

    def __init__(self) -> None:
        self.joints: list[tuple[Any, ...]] = [(0, 0, False, 0.0, 0.0, UPRIGHT)]
        self.solids: list[tuple[int, Solid]] = []
        self._points: dict[tuple[float, ...], int] = {}
        self._tracks: list[tuple[Table, Table, bool]] = []
        self._convex: dict[tuple[Any, ...], list[tuple[Convex, Terms]]] = {}
        self._elements: list[tuple[Elements, Terms, tuple[Bound, ...]]] = []
        self._self_pairs: list[tuple[Any, ...]] = []
        self._rules: list[tuple[Any, ...]] = []
        self._terms: list[tuple[int, float]] = []

    def add_joint(self, parent: int, column: int, turns: bool, gain: float, offset: float, origin: Table) -> int:
        """A body, and the joint that moves it."""
        self.joints.append((parent, column, turns, gain, offset, origin))
        return len(self.joints) - 1

    def add_solid(self, body: int, solid: Solid) -> int:
        """A solid that is fixed in a body."""
        self.solids.append((body, solid))
        return len(self.solids) - 1

    def add_point(self, columns: Sequence[int], radius: float) -> int:
        """A sphere whose x, y and z are up to three columns of the path."""
        if (key := (*columns, radius)) not in self._points:
            body = 0
            for column in columns:
                body = self.add_joint(body, column, False, 1.0, 0.0, NEXT_AXIS)
            self._points[key] = self.add_solid(body, Solid.sphere(radius))
        return self._points[key]

    def add_track(self, times: Table, offsets: Table, endless: bool) -> int:
        """Displacements (knot, up to 3) at `times` (knot,)."""
        self._tracks.append((times, offsets, endless))
        return len(self._tracks) - 1

    def add_shape(self, form: Convex | Elements, terms: Terms, bound: tuple[Bound, ...]) -> None:
        """An obstacle or a region, and the solids that it binds."""
        if isinstance(form, Elements):
            self._elements += [(form, terms, bound)] * bool(len(form.items))
            return
        loose = form.kind == PLANE or form.contains or terms.track != NONE
        alone = len(self._convex) if form.kind == PLANE or form.contains else None
        key = bound, terms.planar and form.kind != PLANE, form.exact, loose, alone
        self._convex.setdefault(key, []).append((form, terms))

    def add_self_pair(self, solid: int, other: int, base: int, margin: float, source: int) -> None:
        """Two solids that must not meet. Both hang from the body `base`."""
        self._self_pairs.append((solid, NONE, other, base, margin, 0.0, True, False, False, source))

    def add_rule(
        self, form: Bounds, order: int, reads: Sequence[int], terms: Terms, padding: float = 0.0, own: bool = False
    ) -> None:
        """Bounds on the columns that it `reads`, or on the speed of that solid. A robot's `own` limits are quiet."""
        first = end = reads[0]
        if form.kind != LINK_SPEED:
            weights = [1.0] * len(reads) if form.weights is None else form.weights.tolist()
            first = len(self._terms)
            self._terms += [(column, weight) for column, weight in zip(reads, weights, strict=True) if weight]
            end = len(self._terms)
        padding += form.rounding * (abs(form.high) + padding + terms.margin) if form.rounding else 0.0
        bounds = form.low, form.high, form.sign, terms.margin, padding, form.rounding
        self._rules.append((form.kind, order, first, end, *bounds, own, own or order > 0, terms.source))

    def build(self) -> tuple[World, Table]:
        """The world, and its rules."""
        self._shapes: list[Table] = []
        self._trees: list[tuple[Table, Table]] = []
        self._groups: list[tuple[Any, ...]] = []
        self._pairs: list[tuple[Any, ...]] = []
        self._nodes = shapes = 0
        for (bound, planar, exact, loose, _), members in self._convex.items():
            self._add_convex_group(members, shapes, planar, loose)
            self._pair(bound, exact)
            shapes += len(members)
        items: dict[int, list[Table]] = {BALLS: [], FACETS: []}
        cells: list[Table] = []
        for form, terms, bound in self._elements:
            grid = sum(map(len, cells)), *form.cells.shape
            interior = form.interior, form.inverted, form.pose, form.resolution, grid
            magnitude = float(np.abs(form.boxes[0]).max())
            self._add_group(
                form.kind, form.boxes, form.links, sum(map(len, items[form.kind])), terms, magnitude, interior
            )
            self._pair(bound, False)
            items[form.kind].append(form.items)
            cells.append(form.cells.ravel())
        joints, (solids, vertices, edges, seeds) = np.array(self.joints, JOINT), _solid_tables(self.solids)
        world = World(
            joints, solids, vertices, edges, seeds, _joined(self._shapes, (0,), SHAPE),
            _joined(items[BALLS], (0, 4)), _joined(items[FACETS], (0, 3, 3)), _joined(cells, (0,), bool),
            *self._track_tables(), np.array(self._groups, GROUP), _joined([boxes for boxes, _ in self._trees], (0, 7)),
            _joined([links for _, links in self._trees], (0, 4), np.int32),
            np.array(self._pairs + self._self_pairs, PAIR), np.array(self._terms, TERM), _reach(joints, solids),
        )  # fmt: skip
        return world, np.array(self._rules, RULE)

    def entries(self, world: World, rules: Table) -> tuple[Table, Table]:
        """The margins that methods see, as `ENTRY` records, and the source of each. Call it after `build`."""
        rows: list[Table] = []
        cutoffs = {terms.source: form.cutoff for form, terms, _ in self._elements}
        ends = np.cumsum([len(shapes) for shapes in self._shapes]).tolist()
        for index, pair in enumerate(world.pairs[: len(self._pairs)]):
            group = world.groups[pair["group"]]
            if group["kind"] != SHAPES:
                rows.append(np.array([[NONE, index, index + 1, NONE, cutoffs[group["source"]], group["source"]]]))
            elif not pair["exact"]:
                own = np.arange(group["offset"], ends[pair["group"]])
                rows.append(np.stack(np.broadcast_arrays(NONE, index, 0, own, 0.0, world.shapes["source"][own]), 1))
        for source in np.unique(sources := world.pairs["source"][len(self._pairs) :]):
            own = len(self._pairs) + np.flatnonzero(sources == source)
            rows.append(np.array([[NONE, own[0], own[-1] + 1, NONE, np.inf, source]]))
        rows.append(np.stack(np.broadcast_arrays(np.arange(len(rules)), 0, 0, NONE, 0.0, rules["source"]), 1))
        table = np.vstack(rows)
        table, entries = table[table[:, -1].argsort(kind="stable")], np.empty(len(table), ENTRY)
        for name, column in zip(ENTRY.names or (), table.T, strict=False):
            entries[name] = column
        return entries, table[:, -1].astype(int)

    def _add_convex_group(self, members: list[tuple[Convex, Terms]], offset: int, planar: bool, loose: bool) -> None:
        shapes = np.array([form.record(own.margin, own.track, own.source) for form, own in members], SHAPE)
        boxes, links = EVERYWHERE, np.array([[0, len(shapes), 0, 0]], np.int32)
        if not loose:
            half = half_extents(shapes) + shapes["margin"][:, None]
            order, boxes, links = box_tree(shapes["pose"][:, 3] - half, shapes["pose"][:, 3] + half, SHAPES_IN_A_LEAF)
            shapes = shapes[order]
        self._shapes.append(shapes)
        interior = HOLLOW, False, UPRIGHT, 1.0, (0, 0, 0)
        magnitude = float((shapes["magnitude"] + shapes["margin"]).max())
        self._add_group(SHAPES, boxes, links, offset, Terms(NONE, planar=planar), magnitude, interior)

    def _add_group(
        self, kind: int, boxes: Table, links: Table, offset: int, terms: Terms, magnitude: float, interior: tuple
    ) -> None:
        own = terms.planar, terms.margin, magnitude, terms.track, terms.source
        self._groups.append((kind, self._nodes, offset, *own, *interior))
        self._trees.append((boxes, links))
        self._nodes += len(boxes)

    def _pair(self, bound: tuple[Bound, ...], exact: bool) -> None:
        group = len(self._groups) - 1
        self._pairs += [
            (own.solid, group, NONE, 0, 0.0, own.relief, False, own.commanded, exact, NONE) for own in bound
        ]

    def _track_tables(self) -> tuple[Table, Table]:
        knots, tracks = np.zeros((sum(len(times) for times, *_ in self._tracks), 4)), []
        first = 0
        for times, offsets, endless in self._tracks:
            own = knots[first : first + len(times)]
            own[:, : offsets.shape[1]], own[:, 3] = offsets, times
            steps = own[1:] - own[:-1]
            speed = (np.sqrt(np.square(steps[:, :3]).sum(1)) / steps[:, 3]).max()
            tracks.append((first, first := first + len(times), endless, speed * (1 + 1e-12)))
        return np.array(tracks, TRACK), knots


def _solid_tables(solids: list[tuple[int, Solid]]) -> tuple[Table, Table, Table, Table]:
    """The solids' records, vertices, edges and seeds."""
    hulls = tuple(solid for _, solid in solids if len(solid.edges))
    (edges, seeds), parts = _hull_tables(hulls), [solid.tables for _, solid in solids]
    records = _copied([np.zeros(0, SOLID), *(own[0] for own in parts)])
    vertices = _copied([np.zeros(0, VERTEX), *(own[1] for own in parts)])
    counts, lengths = records["end"].copy(), np.array([len(own[2]) for own in parts], int)
    records["body"], records["end"] = [body for body, _ in solids], counts.cumsum()
    records["first"] = records["end"] - counts
    records["seeds"][lengths > 0] = np.arange(0, len(seeds), 6 * SEED_GRID**2)
    for name in ("first", "end"):
        vertices[name] += (lengths.cumsum() - lengths).repeat(counts).astype(np.uint32)
    return records, vertices, edges, seeds


@lru_cache(4)
def _hull_tables(hulls: tuple[Solid, ...]) -> tuple[Table, Table]:
    """The edges and the seeds of some hulls. They are large, so the worlds of one robot share them."""
    edges = np.concatenate([np.zeros(0, np.uint32), *(hull.tables[2] for hull in hulls)])
    return edges, _copied([np.zeros(0, SEED), *(hull.tables[3] for hull in hulls)])


def _copied(parts: Sequence[Table]) -> Table:
    """Records end to end. As bytes, since numpy compares the fields of every part."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def _joined(parts: list[Table], empty: tuple[int, ...], dtype: Any = float) -> Table:
    if len(parts) < 2:
        return parts[0] if parts else np.zeros(empty, dtype)
    return _copied(parts) if parts[0].dtype.names else np.concatenate(parts)


def _reach(joints: Table, solids: Table) -> float:
    spans = np.abs(joints["origin"][:, 3]).sum() + (np.abs(solids["center"]).sum(1) + solids["extent"]).max(initial=0)
    return float(spans)
