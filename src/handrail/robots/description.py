"""A robot as its file describes it: joints between links, and the convex solids of each link."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handrail.errors import InputError, unknown
from handrail.geometry.hulls import Solid
from handrail.rotations import about, from_rpy

Array = NDArray[np.float64]
MAX_JOINTS, MAX_SOLIDS = 1000, 2000
OVERRUN = 0.005
"""A guard may move on from a joint that reads this far beyond its range, as real ones do, but no further out."""


def limit_solids(count: int) -> None:
    """Refuse a robot that has too many solids."""
    if count > MAX_SOLIDS:
        raise InputError(f"a robot has at most {MAX_SOLIDS:,} collision shapes, and this one has {count:,}")


def unchecked(links: list[str]) -> tuple[str, ...]:
    """The note on links that have only visual geometry, if there are any."""
    return (f"These links have no collision geometry, and are unchecked: {', '.join(links)}.",) if links else ()


def transform(position: ArrayLike = (0, 0, 0), rpy: ArrayLike = (0, 0, 0)) -> Array:
    """The 4x4 matrix of a translation after turns about the fixed x, y and z axes."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = from_rpy(rpy), position
    return matrix


@dataclass(frozen=True, eq=False)
class Joint:
    """The child's frame is the parent's, times `origin`, times the motion along or about the unit `axis`."""

    name: str
    parent: str
    child: str
    kind: str = "fixed"
    """`fixed`, `revolute` or `prismatic`."""
    origin: Array = field(default_factory=lambda: np.eye(4))
    axis: Array = field(default_factory=lambda: np.eye(3)[0])
    limits: tuple[float, float] = (-math.inf, math.inf)
    speed: float = math.inf
    mimic: tuple[str, float, float] | None = None
    """Another joint, a multiplier and an offset, which together give this one's value."""

    def motion(self, value: float) -> Array:
        """The 4x4 matrix of its motion by `value`."""
        matrix = transform(self.axis * value * (self.kind == "prismatic"))
        matrix[:3, :3] = about(self.axis, value * (self.kind == "revolute"))
        return matrix

    def locked(self, value: float) -> "Joint":
        """The fixed joint that this one is at `value`."""
        return Joint(self.name, self.parent, self.child, origin=self.origin @ self.motion(value))


@dataclass(frozen=True, eq=False)
class Description:
    """One tree of links."""

    root: str
    joints: tuple[Joint, ...]
    solids: dict[str, tuple[Solid, ...]]
    """For each link that has collision geometry, that geometry in its frame."""
    ignored: frozenset[frozenset[str]] = frozenset()
    """The pairs of links that may touch."""
    held: frozenset[str] = frozenset()
    """The links that are held objects."""
    notes: tuple[str, ...] = ()

    @property
    def links(self) -> list[str]:
        """The name of every link."""
        return [self.root, *(joint.child for joint in self.joints)]

    @property
    def free(self) -> dict[str, Joint]:
        """The joints that move and mimic no other, by name."""
        return {joint.name: joint for joint in self.joints if joint.kind != "fixed" and joint.mimic is None}

    def link(self, name: object) -> str:
        """`name`, if it is a link's."""
        if name not in self.links:
            raise unknown("link", name, self.links)
        return str(name)

    def mounted(self, mounts: dict[str, tuple[int, Array]]) -> dict[str, tuple[Solid, ...]]:
        """The solids in the frames of their bodies, given the `mounts` of this description's chain."""
        if "_mounted" not in vars(self):
            moved = {link: tuple(solid.placed(mounts[link][1]) for solid in own) for link, own in self.solids.items()}
            vars(self)["_mounted"] = moved
        return vars(self)["_mounted"]

    def below(self, link: str) -> list[Joint]:
        """The joints that hang from `link`, each after its parent's."""
        if len(self.joints) > MAX_JOINTS:
            raise InputError(f"a robot has at most {MAX_JOINTS:,} joints, not {len(self.joints):,}")
        ordered = [joint for joint in self.joints if joint.parent == link]
        for done in ordered:
            ordered.extend(joint for joint in self.joints if joint.parent == done.child)
        return ordered

    def drive(self, joint: Joint) -> tuple[Joint, float, float]:
        """The free joint that sets this one, with the multiplier and offset. A mimic may mimic a mimic."""
        named, gain, offset = {other.name: other for other in self.joints if other.kind != "fixed"}, 1.0, 0.0
        for _ in self.joints:
            if joint.mimic is None:
                return joint, gain, offset
            name, multiplier, shift = joint.mimic
            if name not in named:
                raise InputError(f"{joint.name} mimics an {unknown('joint', name, named)}")
            joint, gain, offset = named[name], gain * multiplier, offset + gain * shift
        raise InputError(f"{joint.name} mimics itself")

    def heeding_mimics(self) -> "Description":
        """The robot with each free joint held to the range and speed of those that mimic it.

        Some real files give a mimic a range on the wrong side of 0. One that leaves hardly any motion is left out.
        """
        free, notes = self.free, self.notes
        for joint in self.joints:
            source, gain, offset = self.drive(joint)
            if joint.mimic is not None and gain:
                source, ends = free[source.name], sorted((limit - offset) / gain for limit in joint.limits)
                low, high = max(ends[0], source.limits[0]), min(ends[1], source.limits[1])
                agrees = high - low > 0.1 * min(ends[1] - ends[0], source.limits[1] - source.limits[0])
                if not agrees and high - low < math.inf:
                    notes += (f"The range of {joint.name} is unchecked: it contradicts that of {source.name}.",)
                limits = (low, high) if agrees else source.limits
                free[source.name] = replace(source, limits=limits, speed=min(source.speed, joint.speed / abs(gain)))
        return replace(self, joints=tuple(free.get(joint.name, joint) for joint in self.joints), notes=notes)

    def locking(self, values: dict[str, float]) -> "Description":
        """The robot with these free joints, and those that mimic them, fixed at these values."""
        free = self.free
        for name, value in values.items():
            if name not in free:
                raise unknown("joint", name, free)
            low, high = free[name].limits
            if not low - OVERRUN <= value <= high + OVERRUN:
                raise InputError(f"{name} is locked at {value:g}, outside its range of {low:g} to {high:g}")
        drives = [(joint, *self.drive(joint)) for joint in self.joints]
        joints = [
            joint.locked(gain * values[source.name] + offset) if source.name in values else joint
            for joint, source, gain, offset in drives
        ]
        return replace(self, joints=tuple(joints))
