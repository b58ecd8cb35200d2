"""A robot as its file describes it: joints between links, and the convex solids of each link."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handrail.errors import InputError, unknown
from handrail.geometry.hulls import Solid
from handrail.robots.packages import Packages
from handrail.rotations import about, from_rpy

Array = NDArray[np.float64]
Range = tuple[float, float]
MAX_JOINTS, MAX_SOLIDS = 1000, 2000
OVERRUN = 0.005
"""A guard may move on from a joint that reads this far beyond its range, as real ones do, but no further out."""
UNLIMITED = (-math.inf, math.inf)
WORLD = ""
"""The link that every robot is mounted on."""
HELD = "held object"
"""The name of a held object that was given none."""


def limit_size(joints: int, solids: int) -> None:
    """Refuse a robot that has too many joints or solids."""
    for count, most, what in ((joints, MAX_JOINTS, "joints"), (solids, MAX_SOLIDS, "collision shapes")):
        if count > most:
            raise InputError(f"a robot has at most {most:,} {what}, and this one has {count:,}")


def transform(position: ArrayLike = (0, 0, 0), rpy: ArrayLike | None = None) -> Array:
    """The 4x4 matrix of a translation after turns about the fixed x, y and z axes."""
    matrix = np.eye(4)
    matrix[:3, 3] = position
    if np.any(rpy):  # type: ignore[arg-type]
        matrix[:3, :3] = from_rpy(rpy)
    return matrix


@dataclass(frozen=True)
class Motor:
    """What LeRobot's calibration says of one motor."""

    span: float
    """The radians between the two ends of its recorded range."""
    reversed: bool = False


@dataclass(frozen=True)
class Reading:
    """How a robot's own software gives one joint, as far as that has been stated. `robots.units` fills in the rest."""

    name: str | None = None
    unit: str | None = None
    scale: float | None = None
    sign: float | None = None
    zero: float | None = None
    motor: Motor | None = None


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
    limits: Range = UNLIMITED
    speed: float = math.inf
    mimic: tuple[str, float, float] | None = None
    """Another joint, a multiplier and an offset, which together give this one's value."""
    acceleration: float = math.inf
    jerk: float = math.inf
    continuous: bool = False
    """Whether it is a hinge with no stops, whose controller may take the short way round."""
    stops: Range | None = None
    """Where it can physically be, if its `limits` are narrower than that."""
    looped: bool = False
    """Whether it is part of a closed chain."""
    whole: str | None = None
    """The name of the joint with several degrees of freedom that it is one of."""
    reading: Reading = Reading()

    @property
    def travel(self) -> Range:
        """Where it can physically be."""
        return self.stops or self.limits

    def motion(self, value: float) -> Array:
        """The 4x4 matrix of its motion by `value`."""
        matrix = transform(self.axis * value * (self.kind == "prismatic"))
        matrix[:3, :3] = about(self.axis, value * (self.kind == "revolute"))
        return matrix

    def locked(self, value: float) -> "Joint":
        """The fixed joint that this one is at `value`."""
        return Joint(self.name, self.parent, self.child, origin=self.origin @ self.motion(value))

    def slowed(self, speed: float = math.inf, acceleration: float = math.inf, jerk: float = math.inf) -> "Joint":
        """The joint, also held to these rates."""
        acceleration, jerk = min(acceleration, self.acceleration), min(jerk, self.jerk)
        return replace(self, speed=min(speed, self.speed), acceleration=acceleration, jerk=jerk)

    def within(self, low: float, high: float, source: str) -> "Joint":
        """The joint, also held to the range that `source` gives."""
        limits = max(low, self.limits[0]), min(high, self.limits[1])
        if limits[0] > limits[1]:
            raise InputError(f"{source}, {low:g} to {high:g}, leaves {self.name} no position within its range")
        return replace(self, limits=limits, stops=self.travel)


@dataclass(frozen=True)
class Coupling:
    """Limits on a weighted sum of joints, such as the length of a tendon or the set point of a servo."""

    name: str
    weights: tuple[tuple[str, float], ...]
    limits: Range = UNLIMITED
    speed: float = math.inf

    def replacing(self, joint: str, weights: tuple[tuple[str, float], ...], constant: Range) -> "Coupling":
        """The same limits, where `joint` is a weighted sum of other joints plus anything within `constant`."""
        total = dict(self.weights)
        factor = total.pop(joint, 0.0)
        for name, weight in weights:
            total[name] = total.get(name, 0.0) + factor * weight
        least, most = sorted(factor * end for end in constant)
        limits = self.limits[0] - least, self.limits[1] - most
        return replace(self, weights=tuple(term for term in total.items() if term[1]), limits=limits)


@dataclass(frozen=True, eq=False)
class Source:
    """The file of some links, for what only a view needs of it. A URDF is kept as it was expanded."""

    path: Path
    urdf: tuple[Element, Packages] | None = None
    prefix: str = ""


@dataclass(frozen=True, eq=False)
class Description:
    """One tree of links. It may hold several robots."""

    root: str
    joints: tuple[Joint, ...]
    """In the order of the file."""
    solids: dict[str, tuple[Solid, ...]]
    """For each link that has geometry, that geometry in its frame."""
    ignored: frozenset[frozenset[str]] = frozenset()
    """The pairs of links that may touch."""
    held: frozenset[str] = frozenset()
    """The links that are held objects."""
    notes: tuple[str, ...] = ()
    couplings: tuple[Coupling, ...] = ()
    robots: tuple[str, ...] = ()
    """The first link of each robot, if there are several."""
    ambiguous: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The names that stand for two different frames, and a name for each of those."""
    sources: tuple[Source, ...] = ()

    @cached_property
    def links(self) -> list[str]:
        """The name of every link."""
        return [self.root, *(joint.child for joint in self.joints)]

    @cached_property
    def above(self) -> dict[str, Joint]:
        """The joint that each link hangs from."""
        return {joint.child: joint for joint in self.joints}

    @cached_property
    def moving(self) -> dict[str, Joint]:
        """The joints that are not fixed, by name."""
        return {joint.name: joint for joint in self.joints if joint.kind != "fixed"}

    @property
    def free(self) -> dict[str, Joint]:
        """The joints that move and mimic no other, by name."""
        return {name: joint for name, joint in self.moving.items() if joint.mimic is None}

    @cached_property
    def owners(self) -> dict[str, str]:
        """For each link of one of several `robots`, that robot's first link."""
        return {link: first for first in self.robots for link in (first, *(own.child for own in self.below(first)))}

    def link(self, name: object) -> str:
        """`name`, if it is a link's."""
        if name not in self.links:
            raise unknown("link", name, filter(None, self.links))
        return str(name)

    def frame(self, name: object) -> str:
        """`name`, if it is a link's and leaves no doubt about where that link's origin is."""
        if (link := self.link(name)) in self.ambiguous:
            raise InputError(f"{link} is both a body and a site: write {' or '.join(map(repr, self.ambiguous[link]))}")
        return link

    def named(self, name: str) -> list[str]:
        """The links that a name stands for. `HELD` is every held object that has no name of its own, if any."""
        return sorted(own for own in self.held if own.rstrip("'").endswith(HELD)) if name == HELD else [self.link(name)]

    def mounted(self, mounts: dict[str, tuple[int, Array]]) -> dict[str, tuple[Solid, ...]]:
        """The solids in the frames of their bodies, given the `mounts` of this description's chain."""
        if "_mounted" not in vars(self):
            moved = {link: tuple(solid.placed(mounts[link][1]) for solid in own) for link, own in self.solids.items()}
            vars(self)["_mounted"] = moved
        return vars(self)["_mounted"]

    def below(self, link: str) -> list[Joint]:
        """The joints that hang from `link`, each after its parent's."""
        hanging: dict[str, list[Joint]] = {}
        for joint in self.joints:
            hanging.setdefault(joint.parent, []).append(joint)
        ordered = hanging.pop(link, [])
        for done in ordered:
            ordered.extend(hanging.pop(done.child, ()))
        return ordered

    def drive(self, joint: Joint) -> tuple[Joint, float, float]:
        """The free joint that sets this one, with the multiplier and offset. A mimic may mimic a mimic."""
        gain, offset = 1.0, 0.0
        for _ in self.joints:
            if joint.mimic is None:
                return joint, gain, offset
            name, multiplier, shift = joint.mimic
            if name not in self.moving:
                raise InputError(f"{joint.name} mimics an {unknown('joint', name, self.moving)}")
            joint, gain, offset = self.moving[name], gain * multiplier, offset + gain * shift
        raise InputError(f"{joint.name} mimics itself")

    def changing(self, joints: dict[str, Joint]) -> "Description":
        """The robot with these moving joints in place of those of the same names."""
        return replace(
            self, joints=tuple(own if own.kind == "fixed" else joints.get(own.name, own) for own in self.joints)
        )

    def locking(self, values: dict[str, float]) -> "Description":
        """The robot with these free joints, and those that mimic them, fixed at these values."""
        free, couplings, locked = self.free, self.couplings, {}
        for name, value in values.items():
            if name not in free:
                raise unknown("joint", name, free)
            low, high = free[name].travel
            if not low - OVERRUN <= value <= high + OVERRUN:
                raise InputError(f"{name} is locked at {value:g}, outside its range of {low:g} to {high:g}")
        for name, joint in self.moving.items():
            source, gain, offset = self.drive(joint)
            if source.name in values:
                locked[name] = joint.locked(value := gain * values[source.name] + offset)
                couplings = tuple(own.replacing(name, (), (value, value)) for own in couplings)
        return replace(self.changing(locked), couplings=tuple(own for own in couplings if own.weights))
