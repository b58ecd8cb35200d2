"""The peer of `bench mbm`: Pinocchio and coal, which sample a path and prove nothing between the samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Box, Constraint, Cylinder
from handrail.errors import InputError, require

FORMS = {
    "meshes, every pair": (False, False),
    "meshes, broad phase": (False, True),
    "convex hulls, broad phase": (True, True),
}
"""For each way to call it: whether links are their convex hulls, as in Handrail, and whether a tree culls pairs."""


class Peer:
    """A robot in Pinocchio, with the pairs of links that its SRDF leaves."""

    def __init__(self, urdf: Path, convex: bool, broad_phase: bool) -> None:
        self.pin, self.coal, self.broad_phase = require("pinocchio", "bench"), require("coal", "bench"), broad_phase
        self.model = self.pin.buildModelFromUrdf(str(urdf))
        self.links = self.pin.buildGeomFromUrdf(
            self.model, str(urdf), self.pin.COLLISION, package_dirs=[str(urdf.parent)]
        )
        for link in self.links.geometryObjects if convex else ():
            link.geometry.buildConvexHull(True, "Qt")
            link.geometry = link.geometry.convex
        self.links.addAllCollisionPairs()
        self.pin.removeCollisionPairs(self.model, self.links, str(urdf.with_suffix(".srdf")))

    def place(self, obstacles: Sequence[Constraint]) -> None:
        """Make these its obstacles."""
        pin, geometry = self.pin, self.links.copy()
        moving = [index for index, link in enumerate(geometry.geometryObjects) if link.parentJoint]
        for number, obstacle in enumerate(obstacles):
            index = geometry.addGeometryObject(pin.GeometryObject(f"obstacle {number}", 0, *self._shape(obstacle)))
            for link in moving:
                geometry.addCollisionPair(pin.CollisionPair(link, index))
        make = pin.BroadPhaseManagerPool_DynamicAABBTreeCollisionManager if self.broad_phase else pin.GeometryPool
        self.geometry, self.pool = geometry, make(self.model, geometry, 1)  # the pool does not keep it alive

    def are_free(self, poses: Array) -> bool:
        """Whether all of `poses` (pose, joint) are. The loop runs in C++, and ends at the first collision."""
        return not any(self.pin.computeCollisionsInParallel(1, self.pool, poses.T, True, True))

    def _shape(self, obstacle: Constraint) -> tuple[Any, Any]:
        if type(obstacle) is Box:
            shape = self.coal.Box(*(2 * obstacle.half).tolist())
        elif type(obstacle) is Cylinder:
            shape = self.coal.Cylinder(obstacle.radius, obstacle.length)
        else:
            raise InputError(f"the peer is given only boxes and cylinders, and {obstacle.name} is a {obstacle.kind}")
        return self.pin.SE3(np.array(obstacle.pose[:3].T), obstacle.pose[3]), shape
