"""Draws a scene's constraints, and lists each of them."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Constraint
from handrail.geometry.forms import Convex, Elements
from handrail.geometry.tables import PLANE
from handrail.plot.viewer_meshes import COARSE, FINE, Mesh, merged
from handrail.plot.viewer_shapes import Figure, Piece, figure, pieces
from handrail.plot.viewer_stage import Color, Stage
from handrail.robots.robot import Robot
from handrail.scene import Scene


class Style(NamedTuple):
    """How a kind of thing is drawn, and what the legend calls it."""

    name: str
    color: Color
    opacity: float = 1.0
    side: str = "front"


OBSTACLE = Style("obstacle", (105, 112, 128), 0.8, "double")
FORBIDDEN = Style("forbidden side of a plane", (130, 80, 220), 0.2)
REGION = Style("region to stay in", (0, 190, 200), 0.2, "back")
MARGIN = Style("margin", (250, 215, 0), 0.4, "back")
"""Only its far side is drawn, so it hides nothing that is in it."""
MAX_BALLS = 300_000
"""A larger cloud is drawn in part, and its entry in the list says so."""
MANY = 200
"""Where there are more shapes, they have fewer facets."""
MAX_LABELS = 12


class Scenery:
    """The constraints of a scene, for a robot in so many dimensions, during the seconds `clock`.

    Attributes:
        entries: a line on each constraint, and whether it is drawn.
        keys: the legend of what is drawn.
    """

    def __init__(self, scene: Scene, dimension: int, clock: tuple[float, float]) -> None:
        on_linkage, self.clock = isinstance(scene.body, Robot), clock
        self.items = [
            (own.name or f"{own.kind} {number}", own, pieces(own, on_linkage, dimension))
            for number, own in enumerate(scene.everything(), 1)
        ]
        self.entries: list[tuple[str, bool]] = []
        self.keys: dict[str, Color] = {}
        self._moving: list[tuple[Piece, list[Any]]] = []

    def bounds(self, near: Array) -> Array:
        """(box, 2, 3): boxes that show every piece, wherever it goes. They are NaN where it has no end."""
        boxes = [own.bounds(near) + shift for *_, some in self.items for own in some for shift in self._way(own)]
        return np.array(boxes).reshape(-1, 2, 3)

    def draw(self, stage: Stage, box: Array) -> Any:
        """What has no end is cut off at the `box`. Returns the node that holds the margins."""
        margins, still = stage.group(), defaultdict[Style, list[Mesh]](list)
        shapes = [whole for _, whole, some in self.items if some]
        labelled = sum(bool(whole.name) for whole in shapes) <= MAX_LABELS
        for name, whole, some in self.items:
            way = self._way(some[0]) if some else np.zeros((1, 3))
            own = figure(some, box - [way.max(0), way.min(0)], FINE if len(shapes) <= MANY else COARSE)
            style = _style(some[0]) if some else OBSTACLE
            nodes = [stage.group(), stage.group(margins)] if own and whole.track else [None, margins]
            self.entries.append((_entry(name, whole, some, own), bool(own)))
            for look, meshes, node in zip((style, MARGIN), (own.meshes, own.margins), nodes, strict=True):
                look = look._replace(opacity=style.opacity) if style in (REGION, FORBIDDEN) else look
                if whole.track:
                    self._add(stage, node, meshes, look)
                else:
                    still[look] += meshes
            if len(own.balls):
                self._balls(
                    stage,
                    nodes,
                    own.balls[:: -(-len(own.balls) // MAX_BALLS)],
                    whole.margin * (some[0].form is not None),
                )
            if own and whole.track:
                self._moving.append((some[0], nodes))
                middle = np.nan_to_num(some[0].bounds(stage.origin).mean(0), nan=box[1, 2])
                stage.lines(None, middle + np.stack([way[:-1], way[1:]], 1), OBSTACLE.color, 1)
            if own and whole.name and labelled:
                extent = some[0].bounds(box[1] if style is FORBIDDEN else stage.origin)
                stage.caption(
                    nodes[0], name, np.where(np.isnan(extent), box, extent.clip(*box) if style is FORBIDDEN else extent)
                )
        for look, meshes in still.items():
            self._add(stage, margins if look.name == MARGIN.name else None, meshes, look)
        return margins

    def show(self, stage: Stage, time: float) -> None:
        """Put what moves where it is at a time."""
        for piece, nodes in self._moving:
            for node in nodes:
                node.position = piece.embedded(piece.part.track.at(np.array(time))) / stage.size

    def _way(self, piece: Piece) -> Array:
        """(corner, 3): its displacement at both ends of the clock, and wherever it turns between them."""
        if not (track := piece.part.track):
            return np.zeros((1, 3))
        return piece.embedded(track.at(np.unique(np.clip([*self.clock, *track.times], *self.clock))))

    def _add(self, stage: Stage, parent: Any, meshes: list[Mesh], style: Style) -> None:
        if meshes:
            stage.mesh(parent, merged(meshes), style.color, style.opacity, side=style.side)
            self.keys[style.name] = style.color

    def _balls(self, stage: Stage, nodes: list[Any], balls: Array, margin: float) -> None:
        for node, style, growth in [(nodes[1], MARGIN, margin)] * bool(margin) + [(nodes[0], OBSTACLE, 0.0)]:
            stage.balls(node, balls + np.array([0, 0, 0, growth]), style.color, *(style[2:] if growth else ()))
            self.keys[style.name] = style.color


def _style(piece: Piece) -> Style:
    if isinstance(form := piece.form, Convex):
        return FORBIDDEN if form.kind == PLANE else REGION if form.contains else OBSTACLE
    return REGION if isinstance(form, Elements) and form.inverted else OBSTACLE


def _entry(name: str, whole: Constraint, some: list[Piece], drawn: Figure) -> str:
    facts = [f"on {', '.join(whole.on)}"] if whole.on and not whole.intrinsic else []
    facts += [f"margin {whole.margin:g}"] * bool(whole.margin and not whole.intrinsic) + ["moves"] * bool(whole.track)
    for words, links in (("only for", whole.links or [whole.link]), ("may be touched by", whole.allow)):
        facts += [f"{words} {', '.join(links)}"] if links and links[0] else []
    facts += [f"{MAX_BALLS:,} or fewer of its {len(drawn.balls):,} balls are drawn"] * (len(drawn.balls) > MAX_BALLS)
    facts += ["the margin is not drawn"] * bool(whole.margin and drawn.meshes and not drawn.margins)
    facts += ["nothing of it is in view"] * bool(some and not drawn)
    return name + f" ({'; '.join(facts)})" * bool(facts)
