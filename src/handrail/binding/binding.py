"""From a scene and channel names to the tables that the compiled code reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from handrail.binding.custom import Custom
from handrail.binding.linkage import BoundLinkage
from handrail.changes import Watched
from handrail.channels import AXES, NOT_PLACES, TIME
from handrail.constraints import Constraint, Orientation
from handrail.errors import InputError, unknown
from handrail.geometry.builder import Bound, Terms, WorldBuilder
from handrail.geometry.forms import Bounds, Convex, Elements, Form
from handrail.geometry.tables import NONE, Table
from handrail.robots.robot import Robot
from handrail.robots.scale import refuse_out_of_scale
from handrail.robots.self_collision import SelfCollision, add_pairs
from handrail.scene import Scene

UNTIMED = "The joints' speeds are unchecked: the trajectory has no times."
KEPT = 8
"""The most bindings that one scene keeps."""
Resting = Mapping[Constraint, Mapping[str, float]]
"""For some shapes, the links that may rest on them, and how deep each may sink in."""


class Source(NamedTuple):
    """One part of a constraint."""

    name: str
    part: Constraint
    whole: Constraint
    columns: list[int]
    """The channels that it reads."""


class Binding:
    """A scene as it is now, for trajectories with these channels.

    Args:
        timed: whether the trajectories have times.
        spheres: obstacles see the spheres round a robot's links, as the methods do, and not the links themselves.
        extra: further constraints, which come last.
    """

    def __init__(
        self,
        scene: Scene,
        channels: Sequence[str],
        timed: bool,
        spheres: bool = False,
        extra: Sequence[Constraint] = (),
        resting: Resting | None = None,
    ) -> None:
        self.channels, self.timed = tuple(channels), timed
        self._seen = list(scene.constraints), scene.robot, scene.task, scene.walls, Watched.revision
        self._builder, self._resting = WorldBuilder(), resting or {}
        self.body = body = scene.body
        self.linkage: BoundLinkage | None = None
        if isinstance(body, Robot):
            self.body = robot = body.over(self.channels)
            body.in_use = True
            refuse_out_of_scale(robot, scene.constraints)
            scene = scene if robot is body else replace(scene, robot=robot)
            self.linkage = BoundLinkage(self._builder, robot, self._columns("the robot", robot.channels), spheres)
        constraints, self.notes = scene.everything(), scene.notes()
        if not timed and any(item.intrinsic and item.order for item in constraints):
            constraints = [item for item in constraints if not (item.intrinsic and item.order)]
            self.notes += (UNTIMED,)
        self.sources: list[Source] = []
        self.customs: list[Custom] = []
        self.changing: list[tuple[Source, Form]] = []
        """The sources that are made of many elements, with the forms that they had."""
        for number, whole in enumerate([*constraints, *extra], 1):
            name, whole.in_use = whole.name or f"{whole.kind} {number}", True
            if whole.timed and not (timed or whole.intrinsic) and TIME not in self.channels:
                raise InputError(f"{name} depends on time, and the trajectory has none: give a t column, or dt")
            for part in whole.parts():
                self._add(name, part, whole)
        self.world, self.rules = self._builder.build()
        self.fallible = [
            own for own in self.sources if type(own.whole).fault is not Constraint.fault or own.whole.fault()
        ]
        """The sources against which nothing may be provable."""

    def is_of(self, scene: Scene) -> bool:
        """Whether it still stands for a scene, which may have changed."""
        constraints, robot, task, walls, revision = self._seen
        if revision != Watched.revision or robot != scene.robot or constraints != scene.constraints:
            return False
        same = all(source.part.form(False) is form for source, form in self.changing) if self.changing else True
        return same and task == scene.task and walls == scene.walls

    @cached_property
    def columns(self) -> list[int]:
        """The channels that some constraint reads."""
        return sorted({column for source in self.sources for column in source.columns})

    @cached_property
    def continuous(self) -> list[int]:
        """The channels that are hinges with no stops."""
        return [*map(self.channels.index, self.linkage.robot.continuous)] if self.linkage else []

    @cached_property
    def moving(self) -> str | None:
        """The name of the first constraint that reads the scene's clock."""
        clocked = (
            own for own in self.sources if own.part.track or (TIME in (own.part.on or ()) and TIME not in self.channels)
        )
        return next((own.name for own in clocked), None)

    @cached_property
    def entries(self) -> tuple[Table, Table]:
        """The compiled margins that methods see, and the source of each."""
        return self._builder.entries(self.world, self.rules)

    def links_of(self, pair: int) -> list[str]:
        """The robot's links in a pair: none, one, or the two of a self-collision."""
        if pair == NONE or self.linkage is None:
            return []
        solids = self.world.pairs[["solid", "other"]][pair].tolist()
        return [self.linkage.labels[solid] for solid in solids if solid in self.linkage.labels]

    def _columns(self, name: str, on: Sequence[str]) -> list[int]:
        """The time is the column after the channels, unless it is one of them."""
        for channel in on:
            if channel not in self.channels and not (channel == TIME and len(on) > 1):
                raise InputError(f"{name} is on an {unknown('channel', channel, self.channels)}")
        return [(*self.channels, TIME).index(channel) for channel in on]

    def _add(self, name: str, part: Constraint, whole: Constraint) -> None:
        linkage, index = self.linkage, len(self.sources)
        if (part.link or part.links or part.allow) and (linkage is None or part.on not in (None, AXES, AXES[:2])):
            raise InputError(f"{name} names links, which needs a robot from a URDF or an MJCF, and no on")
        on_linkage = linkage is not None and part.geometric and part.on in (None, AXES, AXES[:2])
        if linkage is not None and (on_linkage or part.link or not part.on):
            on = linkage.robot.channels
        else:
            on = part.on or AXES[: part.dimension or (3 if "z" in self.channels else 2)]
        if linkage is not None and part.geometric and not on_linkage and set(on) & set(AXES):
            raise InputError(f"{name} is on {', '.join(on)}: with a robot, a shape is on x y, x y z, or joints")
        dimension = (part.dimension or len(part.on or AXES)) if on_linkage else len(on)
        if dimension not in (2, 3) if on_linkage else part.dimension not in (None, dimension):
            raise InputError(f"{name} has {part.dimension} dimensions: give on, to say which channels it reads")
        if part.track and part.track.offsets.shape[1] != dimension:
            raise InputError(f"{name} moves in {part.track.offsets.shape[1]} dimensions, and is on {', '.join(on)}")
        columns = self._columns(name, on)
        self.sources.append(source := Source(name, part, whole, [own for own in columns if own < len(self.channels)]))
        try:
            self._add_form(source, columns, Terms(index, part.margin, NONE, dimension < 3), on_linkage)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error

    def _add_form(self, source: Source, columns: list[int], terms: Terms, on_linkage: bool) -> None:
        part, builder, linkage = source.part, self._builder, self.linkage
        pads = part.geometric and not isinstance(self.body, Robot) and not set(part.on or AXES) <= NOT_PLACES
        radius = getattr(self.body, "radius", 0.0) * pads
        if isinstance(part, SelfCollision) and linkage:
            for pair in part.pairs:
                add_pairs(builder, linkage.robot.chain, linkage.solids, pair, part.margin, terms.source)
        elif (form := part.form(on_linkage)) is None:
            if part.order or (not on_linkage and (part.link or part.links or part.allow)):
                raise InputError("your own constraint cannot read rates, and names links only if it is geometric")
            custom = Custom(terms.source, part, columns, radius)
            if linkage and on_linkage:
                if not (links := linkage.links(part)):
                    return
                custom.part = part if part.dimension or not part.on else part.changed(dimension=len(part.on))
                custom.cover(linkage.robot, links)
            self.customs.append(custom)
        elif isinstance(form, Bounds):
            reads = [linkage.origin(part.link)] if linkage and part.link else columns
            builder.add_rule(form, part.order, reads, terms, radius, part.intrinsic)
        elif isinstance(part, Orientation) and linkage:
            builder.add_shape(
                form, terms._replace(margin=part.chord_margin), (Bound(linkage.direction(part.link, part.axis)),)
            )
        elif not (on_linkage and isinstance(form, Convex) and form.exact):  # it would bind links that its faces free
            if part.track:
                terms = terms._replace(
                    track=builder.add_track(part.track.times, part.track.offsets, part.track.endless)
                )
            if linkage and on_linkage:
                bound = linkage.bound(part, form, self._resting.get(source.whole, {}))
            else:
                bound = (Bound(builder.add_point(columns, radius)),)
            self.changing += [(source, form)] * isinstance(form, Elements)
            builder.add_shape(form, terms, bound)


def bind(
    scene: Scene, channels: Sequence[str], timed: bool, spheres: bool = False, extra: tuple[Constraint, ...] = ()
) -> Binding:
    """The scene's binding. It is kept with the scene, and made again only when that has changed."""
    kept, key = scene.bindings, (tuple(channels), timed, spheres, extra)
    if (binding := kept.get(key)) is None or not binding.is_of(scene):
        if len(kept) >= KEPT:
            kept.clear()
        binding = kept[key] = Binding(scene, channels, timed, spheres, extra)
    return binding
