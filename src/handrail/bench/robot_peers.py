"""Robots as MuJoCo, or Pinocchio and coal, read them: the judges of `bench.robots`."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

import numpy as np

from handrail.arrays import Array
from handrail.errors import require
from handrail.robots.files import read_xml
from handrail.robots.packages import Packages

GRIPPER = re.compile("grip|finger|jaw|knuckle|drive|coupler|spring_link|follower|thumb|index|pinky", re.IGNORECASE)
"""The names of joints that the benchmark takes for a gripper's."""
FAR = 1.0
"""MuJoCo measures distances up to this many metres."""
PROBE = 0.01
"""The radius, in metres, of the sphere that stands for a point."""
DRAWN = 2**30
"""A contact type that nothing has an affinity for."""
Pose = Mapping[str, float]


class Peer(ABC):
    """Convex shapes on a tree of bodies. A subclass fills the attributes."""

    name: str
    links: list[str]
    """The link of each shape."""
    joints: list[frozenset[str]]
    """For each shape, the joints that move it. A mimic's name includes that of its source."""
    pairs: list[tuple[int, int]]
    """The shapes that must not meet: all but those on one body or on neighbours, and those that a filter names."""
    homes: list[Pose]
    """The named poses in the robot's files."""

    @abstractmethod
    def place(self, pose: Pose) -> None:
        """Move the joints."""

    @abstractmethod
    def gap(self, first: int, second: int) -> float:
        """The signed distance between two shapes."""

    @abstractmethod
    def touching(self) -> list[tuple[int, int]]:
        """Those of `pairs` that overlap."""

    @abstractmethod
    def to_point(self, shape: int, point: Array) -> float:
        """The distance from a shape to a point. It is at most 0 for one inside."""

    @abstractmethod
    def center(self, shape: int) -> Array:
        """A point (3,) in a shape."""

    def are_fingers(self, first: int, second: int) -> bool:
        """Whether only a gripper's joints move one shape towards another."""
        between = self.joints[first] ^ self.joints[second]
        return all(GRIPPER.search(name) for name in between)

    def between(self, link: str, other: str) -> list[tuple[int, int]]:
        """The pairs of shapes of two links."""
        shapes = [[index for index, name in enumerate(self.links) if name == own] for own in (link, other)]
        return [(first, second) for first in shapes[0] for second in shapes[1]]


class MuJoCo(Peer):
    """An MJCF file. A body with no geom that collides has those that are drawn."""

    name = "MuJoCo"

    def __init__(self, path: Path, links: set[str]) -> None:
        self._mujoco = mujoco = require("mujoco", "arm")
        spec = mujoco.MjSpec.from_file(str(path))
        probe = spec.worldbody.add_body(name="probe", mocap=True)
        probe.add_geom(name="probe", type=mujoco.mjtGeom.mjGEOM_SPHERE, size=[PROBE, 0, 0], contype=0, conaffinity=0)
        for body in spec.bodies:  # a mesh that never collides would get no hull
            for geom in body.geoms if not any(own.contype or own.conaffinity for own in body.geoms) else ():
                geom.contype = DRAWN
        self._model = model = spec.compile()
        self._data, self._probe = mujoco.MjData(model), model.geom("probe").id
        names = [model.body(body).name or f"body {body}" for body in range(model.nbody)]
        collides = model.geom_contype | model.geom_conaffinity
        self._geoms = [geom for geom in np.flatnonzero(collides).tolist() if names[model.geom_bodyid[geom]] in links]
        bodies = model.geom_bodyid[self._geoms].tolist()
        self.links, self.joints = [names[body] for body in bodies], [self._above(body) for body in bodies]
        self.pairs = [pair for pair in combinations(range(len(bodies)), 2) if self._may_collide(*pair)]
        hinges = [own for own in map(model.joint, range(model.njnt)) if own.type[0] >= int(mujoco.mjtJoint.mjJNT_SLIDE)]
        self.homes = [{own.name: qpos[own.qposadr[0]] for own in hinges} for qpos in model.key_qpos]

    def _above(self, body: int) -> frozenset[str]:
        model = self._model
        own = [model.joint(joint).name or f"joint {joint}" for joint in np.flatnonzero(model.jnt_bodyid == body)]
        return frozenset(own) | self._above(model.body_parentid[body]) if body else frozenset()

    def _may_collide(self, first: int, second: int) -> bool:
        model, geoms = self._model, [self._geoms[first], self._geoms[second]]
        (one, other), types, affinities = (
            model.geom_bodyid[geoms],
            model.geom_contype[geoms],
            model.geom_conaffinity[geoms],
        )
        welds = model.body_weldid[[one, other]]
        near = welds[0] == welds[1] or (model.body_weldid[model.body_parentid[welds]] == welds[::-1]).any()
        return (
            not near and (one << 16) + other not in model.exclude_signature and bool((types & affinities[::-1]).any())
        )

    def place(self, pose: Pose) -> None:
        mujoco, model, qpos = self._mujoco, self._model, self._data.qpos
        for joint in map(model.joint, range(model.njnt)):
            name, start = joint.name or f"joint {joint.id}", joint.qposadr[0]
            if joint.type[0] == int(mujoco.mjtJoint.mjJNT_FREE):
                name = joint.name or model.body(joint.bodyid[0]).name
                qpos[start : start + 3], start = [pose.get(f"{name}_{axis}", 0.0) for axis in "xyz"], start + 3
            if f"{name}_yaw" in pose and name not in pose:
                mujoco.mju_euler2Quat(qpos[start : start + 4], _angles(pose, name), "XYZ")
            elif name in pose:
                qpos[start] = pose[name]
        for own in map(
            model.equality, np.flatnonzero((model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & model.eq_active0)
        ):
            first, second = (model.joint(max(index[0], 0)) for index in (own.obj1id, own.obj2id))
            if first.name not in pose:
                first_shift = np.polyval(own.data[4::-1], (qpos[second.qposadr] - second.qpos0) * (own.obj2id >= 0))
                qpos[first.qposadr] = first.qpos0 + first_shift
            elif second.name not in pose:
                qpos[second.qposadr] = second.qpos0 + (qpos[first.qposadr] - first.qpos0 - own.data[0]) / own.data[1]
        mujoco.mj_kinematics(model, self._data)

    def gap(self, first: int, second: int) -> float:
        return self._distance(self._geoms[first], self._geoms[second], FAR)

    def touching(self) -> list[tuple[int, int]]:
        pairs = np.reshape(self.pairs, (-1, 2)).astype(int)
        geoms = np.array(self._geoms)[pairs]
        apart = np.linalg.norm(np.diff(self._data.geom_xpos[geoms], axis=1)[:, 0], axis=1)
        near = pairs[apart <= self._model.geom_rbound[geoms].sum(1)].tolist()
        return [(first, second) for first, second in near if self.gap(first, second) < 0]

    def to_point(self, shape: int, point: Array) -> float:
        self._data.geom_xpos[self._probe] = point
        return self._distance(self._geoms[shape], self._probe, math.inf) + PROBE

    def center(self, shape: int) -> Array:
        return self._data.geom_xpos[self._geoms[shape]].copy()

    def _distance(self, first: int, second: int, furthest: float) -> float:
        return self._mujoco.mj_geomDistance(self._model, self._data, first, second, min(furthest, 1e3), None)


class Pinocchio(Peer):
    """A URDF file, with each mesh as its hull. A link with no collision geometry has its visual geometry."""

    name = "coal"

    def __init__(self, path: Path, srdf: Path | None, packages: Path | None) -> None:
        self._pin, self._coal = pin, coal = require("pinocchio", "test"), require("coal", "test")
        robot = read_xml(path, finder := Packages(path, packages), {})
        for link in robot.findall("link"):
            drawn = link.find("collision") is None
            for part in list(link):
                if drawn and part.tag == "visual":
                    part.tag = "collision"
                elif part.tag != "collision":
                    link.remove(part)
        for mesh in robot.findall("link/collision/geometry/mesh"):
            mesh.set("filename", str(finder.locate(mesh.attrib["filename"]).absolute()))
        robot[:] = [own for own in robot if own.tag in ("link", "joint")]
        self._mimics = {
            joint.attrib["name"]: (own.attrib["joint"], float(own.get("multiplier", 1)), float(own.get("offset", 0)))
            for joint in robot.findall("joint")
            for own in joint.findall("mimic")
        }
        self._model = model = pin.buildModelFromXML(xml := tostring(robot, "unicode"))
        self._geometry = geometry = pin.buildGeomFromUrdfString(model, xml, pin.GeometryType.COLLISION)
        self._shapes = shapes = list(geometry.geometryObjects)
        for shape in shapes:
            if isinstance(shape.geometry, coal.BVHModelBase):
                shape.geometry.buildConvexHull(True, "Qt")
                shape.geometry = shape.geometry.convex
            shape.geometry.computeLocalAABB()
        self.links = [model.frames[shape.parentFrame].name for shape in shapes]
        self.joints = [frozenset(model.names[own] for own in model.supports[shape.parentJoint][1:]) for shape in shapes]
        self.joints = [
            frozenset(own if GRIPPER.search(own) else self._source(own) for own in row) for row in self.joints
        ]
        filters = read_xml(srdf, Packages(srdf), {}) if srdf else robot
        allowed = {frozenset((own.get("link1"), own.get("link2"))) for own in filters.findall("disable_collisions")}
        self.pairs = []
        for first, second in combinations(range(len(shapes)), 2):
            near, far = sorted((shapes[first].parentJoint, shapes[second].parentJoint))
            if near not in (far, model.parents[far]) and {self.links[first], self.links[second]} not in allowed:
                self.pairs.append((first, second))
                geometry.addCollisionPair(pin.CollisionPair(first, second))
        self._data, self._placed = model.createData(), geometry.createData()
        states = [
            [(own.attrib["name"], own.attrib["value"].split()) for own in state.findall("joint")]
            for state in filters.findall("group_state")
        ]
        self.homes = [{name: float(own[0]) for name, own in state if len(own) == 1} for state in states]

    def _source(self, joint: str) -> str:
        return f"{self._mimics[joint][0]} through {joint}" if joint in self._mimics else joint

    def _value(self, pose: Pose, name: str) -> float:
        if name not in self._mimics:
            return pose.get(name, 0.0)
        source, gain, offset = self._mimics[name]
        return gain * self._value(pose, source) + offset

    def place(self, pose: Pose) -> None:
        pin, configuration = self._pin, []
        for name, joint in [*zip(self._model.names, self._model.joints, strict=True)][1:]:
            value, place = self._value(pose, name), [pose.get(f"{name}_{axis}", 0.0) for axis in "xyz"]
            if joint.nq == 7:
                configuration += [*place, *pin.Quaternion(pin.rpy.rpyToMatrix(_angles(pose, name))).coeffs()]
            elif joint.nq == 4:
                configuration += [*place[:2], math.cos(yaw := pose[f"{name}_yaw"]), math.sin(yaw)]
            else:
                configuration += [value] if joint.nq == 1 else [math.cos(value), math.sin(value)]
        pin.updateGeometryPlacements(self._model, self._data, self._geometry, self._placed, np.array(configuration))

    def gap(self, first: int, second: int) -> float:
        return self._distance(first, self._shapes[second].geometry, self._placement(second))

    def touching(self) -> list[tuple[int, int]]:
        if not self._pin.computeCollisions(self._geometry, self._placed, False):
            return []
        return [pair for pair, own in zip(self.pairs, self._placed.collisionResults, strict=True) if own.isCollision()]

    def to_point(self, shape: int, point: Array) -> float:
        return self._distance(shape, self._coal.Sphere(PROBE), self._coal.Transform3s(np.eye(3), point)) + PROBE

    def center(self, shape: int) -> Array:
        return self._placed.oMg[shape].act(self._shapes[shape].geometry.aabb_center)

    def _placement(self, shape: int) -> Any:
        return self._coal.Transform3s((own := self._placed.oMg[shape]).rotation, own.translation)

    def _distance(self, shape: int, other: Any, placement: Any) -> float:
        coal, own = self._coal, self._shapes[shape].geometry
        return coal.distance(
            own, self._placement(shape), other, placement, coal.DistanceRequest(), coal.DistanceResult()
        )


def _angles(pose: Pose, joint: str) -> Array:
    return np.array([pose[f"{joint}_{angle}"] for angle in ("roll", "pitch", "yaw")])
