"""A constraint that only its own Python methods can evaluate, such as a user's."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Constraint
from handrail.geometry.builder import WorldBuilder
from handrail.geometry.hulls import Solid
from handrail.geometry.margins import strays
from handrail.geometry.tables import World
from handrail.robots.chain import Points
from handrail.robots.robot import Robot


class Custom:
    """It reads some `columns` of a path: as a point, or as the joints of a robot whose spheres it then binds.

    Paths are (..., channel + 1), with the time last. Results have an axis for the spheres.
    """

    def __init__(self, source: int, part: Constraint, columns: Sequence[int], radius: float = 0.0) -> None:
        self.source, self.part, self.columns = source, part, list(columns)
        self.radii = np.array([radius])
        self.labels: list[str] = []
        self.spheres: Points | None = None

    def cover(self, robot: Robot, links: Sequence[str]) -> None:
        """Bind the spheres round these links. A link with no geometry is the point at its origin."""
        own = [
            np.zeros((1, 4)) if self.part.link or link not in robot.spheres else robot.spheres[link] for link in links
        ]
        self.labels, spheres = [link for link, some in zip(links, own, strict=True) for _ in some], np.vstack(own)
        self.spheres, self.radii = Points(robot.chain, self.labels, spheres[:, :3]), spheres[:, 3]

    @property
    def slope(self) -> float:
        """The most that its distance changes for each unit that a point moves."""
        return 1.0 if self.part.lipschitz is None else self.part.lipschitz

    def padding(self, margins: float = 1.0) -> Array:
        """(sphere,): what its distance must exceed."""
        return self.radii * self.slope + margins * self.part.margin

    def points(self, path: Array) -> Array:
        """What it is evaluated at, (..., sphere, dimension)."""
        own = path[..., self.columns]
        if self.spheres is None:
            points = own[..., None, :]
        else:
            centers = self.spheres.at(own.reshape(-1, len(self.columns)))
            points = centers.reshape(*own.shape[:-1], -1, 3)[..., : self.part.dimension]
        return points - self.part.track.at(path[..., -1])[..., None, :] if self.part.track else points

    def linearize(self, path: Array, barrier: bool = False) -> tuple[Array, Array]:
        """Its margins or barriers (..., sphere), and their gradients (..., sphere, channel + 1)."""
        if barrier:
            values, slopes = self.part.evaluate("barrier", self.points(path), self.padding())
        else:
            values, slopes = self.part.evaluate("linearize", self.points(path))
            values = values - self.padding()
        if self.spheres is not None:
            jacobian = self.spheres.linearize(path[..., self.columns].reshape(-1, len(self.columns)))[1]
            slopes = np.einsum("...a,...ac", slopes, jacobian.reshape(*values.shape, 3, -1)[..., : slopes.shape[-1], :])
        gradients = np.zeros((*values.shape, path.shape[-1]))
        gradients[..., self.columns] = slopes
        return values, gradients

    def strays(self, starts: Array, ends: Array, widths: Array) -> Array:
        """(line, sphere): how far each point can be from its chord, on lines (line, channel + 1) with these widths."""
        if self.spheres is None:
            return np.linalg.norm(widths[:, self.columns], axis=1, keepdims=True)
        return strays(self._world, *(np.array(part, order="C") for part in (starts, ends, widths)))

    @cached_property
    def _world(self) -> World:
        assert self.spheres is not None
        builder = WorldBuilder()
        self.spheres.chain.add_to(builder, self.columns)
        for body, center in zip(self.spheres.bodies.tolist(), self.spheres.local, strict=True):
            builder.add_solid(body, Solid(center[None]))
        return builder.build()[0]
