"""A robot's links in a world that is being built, and which of them a shape binds."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Constraint
from handrail.geometry.builder import Bound, WorldBuilder
from handrail.geometry.forms import Convex, Form
from handrail.geometry.hulls import Solid
from handrail.robots.chain import Points
from handrail.robots.invariance import keeps_its_distance
from handrail.robots.robot import Robot
from handrail.robots.self_collision import add_solids


class BoundLinkage:
    """Adds a robot to an empty builder. With `spheres`, obstacles see the spheres round its links and not the links."""

    def __init__(self, builder: WorldBuilder, robot: Robot, columns: Sequence[int], spheres: bool) -> None:
        self.builder, self.robot, self.columns = builder, robot, columns
        robot.chain.add_to(builder, columns)
        self.solids = self.parts = add_solids(builder, robot.description, robot.chain)
        """For each link, the indices of its true solids, and of those that obstacles see."""
        if spheres:
            self.parts = {
                link: [self._add_sphere(link, sphere[:3], sphere[3]) for sphere in own]
                for link, own in robot.spheres.items()
            }
        self.labels = {index: link for table in (self.solids, self.parts) for link in table for index in table[link]}
        self._origins: dict[str, int] = {}
        self._bound: dict[tuple, tuple[Bound, ...]] = {}

    def _add_sphere(self, link: str, center: Array, radius: float, bodies: Sequence[int] | None = None) -> int:
        points = Points(self.robot.chain, [self.robot.description.link(link)], center[None])
        body = int(points.bodies[0])
        return self.builder.add_solid(body if bodies is None else bodies[body], Solid(points.local, radius))

    @cached_property
    def moving_centers(self) -> tuple[Array, Array]:
        """The body (solid,) and the centre (solid, 3) in it of each true solid that moves."""
        own = [self.builder.solids[index] for indices in self.solids.values() for index in indices]
        own = [(body, solid) for body, solid in own if body] or own
        return np.array([body for body, _ in own]), np.array([solid.vertices.mean(0) for _, solid in own])

    def origin(self, link: str) -> int:
        """The solid that is the point at a link's origin."""
        if link not in self._origins:
            self._origins[link] = index = self._add_sphere(self.robot.description.frame(link), np.zeros(3), 0.0)
            self.labels[index] = link
        return self._origins[link]

    def direction(self, link: str, axis: Array) -> int:
        """The solid that is the tip of a unit vector from the world's origin, and turns with a link."""
        chain = self.robot.chain
        body, mount = chain.mounts[self.robot.description.frame(link)]
        bodies = chain.add_to(self.builder, self.columns, directions=True)
        self.labels[index := self.builder.add_solid(bodies[body], Solid((mount[:3, :3] @ axis)[None]))] = link
        return index

    def links(self, part: Constraint) -> list[str]:
        """The links that a shape binds. One that stands still does not bind those that never move."""
        robot = self.robot
        names = [part.link] if part.link else part.links
        named = [link for name in names or part.allow or () for link in robot.description.named(name)]
        chosen = named if names else [link for link in self.parts if link not in (*robot.exempt, *named)]
        mounts = robot.chain.mounts
        return [link for link in chosen if link in mounts and (part.timed or part.link or mounts[link][0])]

    def bound(self, part: Constraint, form: Form, resting: Mapping[str, float]) -> tuple[Bound, ...]:
        """The solids that a shape binds. A link that is `resting` on it may touch it, and sink in by so much."""
        if (key := (part.link, part.links, part.allow, part.timed)) not in self._bound:
            own = (
                [self.origin(link)] if part.link or link not in self.parts else self.parts[link]
                for link in self.links(part)
            )
            self._bound[key] = tuple(Bound(solid) for solids in own for solid in solids)
        bound = self._bound[key]
        if isinstance(form, Convex) and not part.timed and (fixed := keeps_its_distance(self.robot, form, part.margin)):
            bound = tuple(own for own in bound if part.link or self.labels[own.solid] not in fixed)
        if resting:
            depths = [resting.get(self.labels[own.solid]) for own in bound]
            bound = tuple(
                own if depth is None else Bound(own.solid, part.margin + depth, True)
                for own, depth in zip(bound, depths, strict=True)
            )
        return bound
