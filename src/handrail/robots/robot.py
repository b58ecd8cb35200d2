"""A robot arm, or any tree of joints, made of convex solids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, Values, cast, is_tensor, like_input, real, to_numpy
from handrail.changes import ReadOnly, Watched
from handrail.constraints import Constraint
from handrail.errors import InputError
from handrail.geometry.hulls import Solid
from handrail.robots import slips, spheres
from handrail.robots.chain import Chain, Points
from handrail.robots.combining import merged, slowed
from handrail.robots.description import HELD, Description, Joint, transform
from handrail.robots.grippers import at_every_opening, carried_by, finger_channels
from handrail.robots.limits import joint_limits
from handrail.robots.self_collision import Pairs, SelfCollision, sort_pairs

if TYPE_CHECKING:
    from torch import Tensor

PERCENT = 5.0
"""A share of the top speeds from here on was meant as a percentage."""
LARGEST_LOAD = 4.0
"""A held object ends within this many metres of its link, or within this many times the robot's reach."""


@dataclass(eq=False, repr=False)
class Robot(Watched):
    """Its channels are the joints that mimic no other, in radians and metres. Its arguments may be assigned later.

    Args:
        exempt: links that the scene's constraints leave out.
        speed: the share of the joints' top speeds that is allowed.
        tolerance: how far, in metres, the spheres that methods steer by may stand out from a link.
        margin: the distance, in metres, that several robots in one keep from each other.
    """

    description: Description
    exempt: tuple[str, ...] = ()
    speed: float = 1.0
    self_collision: bool = True
    tolerance: float = spheres.TOLERANCE
    margin: float = 0.0

    watched = frozenset({"description", "exempt", "speed", "self_collision", "tolerance", "margin"})

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "in_use" and "_combined" in vars(self):
            raise InputError(
                f"this robot was combined with others: assign {name} before that, or to the combined robot"
            )
        if name == "margin":
            if (value := validate.number(name, value, 0)) and not self.description.robots:
                raise InputError("a robot's margin is that to other robots, and it is alone: give the shapes a margin")
        elif name == "exempt":
            value = tuple(map(self.description.link, validate.names("exempt", value))) if value else ()
        elif name in ("speed", "tolerance"):
            value = validate.number(name, value, 1e-4 if name == "tolerance" else 0, strict=name == "speed")
            if name == "speed" and value >= PERCENT:
                raise InputError(f"speed is a share of the top speeds, and {value:g} looks like a percentage")
        elif name == "self_collision":
            value = validate.flag(name, value)
        elif name not in ("description", "in_use"):
            raise InputError(f"a robot's {name} cannot be assigned: load it again with another [robot] table")
        for derived in vars(self).keys() - {*self.watched, "in_use"} if name in self.watched else ():
            del vars(self)[derived]
        super().__setattr__(name, value)

    def __post_init__(self) -> None:
        if not self.description.solids.keys() - set(self.exempt):
            raise InputError("the robot has no collision geometry")
        self.chain  # noqa: B018 - a robot that cannot move fails here

    @classmethod
    def load(cls, path: str | Path, **options: Any) -> "Robot":
        """Read a URDF, xacro or MJCF file. The options are the keys of a scene's `[robot]` table."""
        return resolve_name("handrail.robots.files:load")(Path(path), **options)

    @classmethod
    def combine(cls, robots: Sequence["Robot"], margin: float = 0.0) -> "Robot":
        """Several robots as one, which keep `margin` metres from each other. Its channels are theirs, in turn.

        Their names must differ, as they do when each is loaded with a `prefix`. They cannot be changed afterwards.
        """
        if not isinstance(robots, list | tuple) or not robots or not all(isinstance(own, Robot) for own in robots):
            raise InputError(f"combine takes a list of robots, not {robots!r:.60}")
        parts = [slowed(own.description, own.speed) for own in robots]
        for index in (index for index, own in enumerate(robots) if not own.self_collision):
            part = parts[index]
            pairs = {frozenset(pair) for pair in combinations(part.solids, 2) if len({*map(part.owners.get, pair)}) < 2}
            parts[index] = replace(part, ignored=part.ignored | pairs)
        margin = max(validate.number("margin", margin, 0), *(own.margin for own in robots))
        exempt, tolerance = tuple(link for own in robots for link in own.exempt), min(own.tolerance for own in robots)
        combined = cls(merged(parts), exempt, tolerance=tolerance, margin=margin)
        slips.refuse_placements([own.reach for own in robots])
        for own in robots:
            object.__setattr__(own, "_combined", True)
        return combined

    def __repr__(self) -> str:
        return f"Robot({len(self.description.solids)} links on {', '.join(self.channels)})"

    @cached_property
    def chain(self) -> Chain:
        """Its kinematics."""
        return Chain(self.description)

    @cached_property
    def channels(self) -> tuple[str, ...]:
        """The names of its joints, from base to tip."""
        return tuple(joint.name for joint in self.chain.free)

    def default_channels(self) -> tuple[str, ...]:
        """What columns with no names are taken to be: its `channels`.

        Raises:
            InputError: if its file has the joints in another order, so that such columns could be in either.
        """
        if self.channels != tuple(self.description.free):
            raise InputError(
                "the robot's file does not list its joints from base to tip, so columns need names: give channels, "
                f"which from base to tip are {', '.join(self.channels)}"
            )
        return self.channels

    def refuse_slips(self, channels: Sequence[str], rows: Array) -> None:
        """Raise an `InputError` if joint values (row, channel) look like degrees or millimetres."""
        joints = self.description.moving
        for column in np.flatnonzero(np.abs(rows).max(0) > 1).tolist():
            peak = float(rows[np.abs(rows[:, column]).argmax(), column])
            if (name := channels[column]) in joints and (error := slips.beyond_range(name, joints[name], peak)):
                raise error

    @cached_property
    def continuous(self) -> tuple[str, ...]:
        """The channels that are hinges with no stops. A step of over pi in one of them may go either way round."""
        return tuple(joint.name for joint in self.chain.free if joint.continuous)

    @cached_property
    def reach(self) -> tuple[Array, Array]:
        """The centres (ball, 3) and radii (ball,) of balls that its moving links never leave."""
        return self.chain.reach(self.description.mounted(self.chain.mounts))

    @cached_property
    def ranges(self) -> Array:
        """(channel, 2): the lower and upper limit of each joint."""
        return ReadOnly.of(np.array([joint.limits for joint in self.chain.free]))

    @cached_property
    def grippers(self) -> dict[str, tuple[float, float]]:
        """The limits of the channels that work fingers, unless the robot is nothing but a gripper."""
        joints = [self.chain.free[own] for own in self._fingers]
        return {joint.name: joint.limits for joint in joints if len(joints) < len(self.channels)}

    @cached_property
    def _fingers(self) -> list[int]:
        return finger_channels(self.description, self.chain)

    @cached_property
    def pairs(self) -> Pairs:
        """Which pairs of links are checked against each other, and which are left out."""
        return sort_pairs(self.description, self.chain, self._fingers)

    @cached_property
    def _constraints(self) -> list[Constraint]:
        own = self.pairs.own if self.self_collision else []
        between = self.pairs.between if self.description.robots else []
        apart = [SelfCollision(own), SelfCollision(between, "the margin between robots", self.margin)]
        limits = joint_limits(self.chain.free, self.description.couplings, self.speed)
        return [*(one for one in apart if one.pairs), *limits]

    def constraints(self) -> list[Constraint]:
        """What the robot itself demands: no self-collision, and its joints' ranges and top speeds."""
        return list(self._constraints)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a verdict on it does not cover."""
        notes = list(self.description.notes)
        if not self.self_collision:
            notes.append("Self-collision is unchecked.")
        if self.self_collision or self.description.robots:
            notes += self.pairs.notes()
        return (*notes, *[f"The scene's constraints leave out {', '.join(self.exempt)}."] * bool(self.exempt))

    @cached_property
    def spheres(self) -> dict[str, Array]:
        """For each link, spheres (sphere, 4) that enclose it: a centre in its frame, and a radius."""
        solids = self.description.solids
        return {link: np.vstack([spheres.enclosing(own, self.tolerance) for own in solids[link]]) for link in solids}

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The link of each sphere that is not exempt."""
        return tuple(link for link, own in self.spheres.items() if link not in self.exempt for _ in own)

    @cached_property
    def sizes(self) -> Array:
        """(sphere,): their radii."""
        return ReadOnly.of(np.concatenate([self.spheres[link][:, 3] for link in dict.fromkeys(self.labels)]))

    @cached_property
    def radii(self) -> "Tensor":
        """`sizes`, as a tensor."""
        return resolve_name("handrail.robots.tensors:read_only")(self.sizes)

    @cached_property
    def limits(self) -> "Tensor":
        """`ranges`, as a tensor."""
        return resolve_name("handrail.robots.tensors:read_only")(self.ranges)

    @cached_property
    def _points(self) -> Points:
        return Points(
            self.chain, self.labels, np.vstack([self.spheres[link][:, :3] for link in dict.fromkeys(self.labels)])
        )

    @cached_property
    def _all_points(self) -> Points:
        links = [link for link, own in self.spheres.items() for _ in own]
        return Points(self.chain, links, np.vstack([*self.spheres.values()])[:, :3])

    def _located(self, points: Points, joints: Values, jacobian: bool = False) -> tuple[Values, Values]:
        if joints.shape[-1:] != (len(self.channels),):
            raise InputError(f"the robot has {len(self.channels)} joints, and the values have shape {[*joints.shape]}")
        if is_tensor(joints):
            return resolve_name("handrail.robots.tensors:Kinematics").apply(real(joints), points)
        flat, shape = to_numpy(joints).reshape(-1, len(self.channels)), (*joints.shape[:-1], len(points.bodies), 3)
        if not jacobian:
            return cast(points.at(flat).reshape(shape), real(joints)), None
        places, rates = points.linearize(flat)
        return like_input(joints, places.reshape(shape), rates.reshape(*shape, len(self.channels)))

    def centers(self, joints: Values) -> Values:
        """The spheres' centres (..., sphere, 3) at `joints` (..., channel)."""
        return self._located(self._points, joints)[0]

    def linearize(self, joints: Values) -> tuple[Values, Values]:
        """The centres, and their Jacobian (..., sphere, 3, channel)."""
        return self._located(self._points, joints, jacobian=True)

    def body_spheres(self, joints: Values) -> tuple[Values, Values]:
        """The centres (..., sphere, 3) and radii of all spheres, those of exempt links too."""
        centers = self._located(self._all_points, joints)[0]
        return centers, cast(np.vstack([*self.spheres.values()])[:, 3], centers)

    def pose(self, link: str, joints: Values) -> Values:
        """The matrix (..., 4, 4) that takes the frame of `link` to the world's."""
        corners = self._located(Points(self.chain, [self.description.frame(link)] * 4, np.eye(4, 3)), joints)[0]
        columns = cast(np.eye(4) - np.outer([1, 1, 1, 0], [0, 0, 0, 1]), corners) @ corners  # three axes and the origin
        return cast(np.eye(4, 3), corners) @ columns.mT + cast(np.diag([0.0, 0, 0, 1]), corners)

    def holding(
        self, link: str, center: Any = (0, 0, 0), radius: Any = None, size: Any = None, name: str = HELD
    ) -> "Robot":
        """This robot with a ball of `radius`, or a box of full `size`, at `center` in the frame of `link`."""
        if (radius is None) == (size is None):
            raise InputError("a held object has a radius or a size, and not both")
        if radius is None:
            solid = Solid.box(abs(validate.vector("size", size, 3)) / 2)
        else:
            solid = Solid.sphere(validate.number("radius", radius, 0))
        old, center = self.description, validate.vector("center", center, 3)
        furthest = float(np.abs(center + solid.vertices).max() + solid.radius)
        if furthest > LARGEST_LOAD * max(1.0, *np.nan_to_num(self.reach[1], posinf=0.0)):
            raise slips.in_millimetres("a held object's size and center", furthest)
        while name in old.links:
            name += "'"
        grip = Joint(name, old.frame(link), name, origin=transform(center))
        new = replace(old, joints=(*old.joints, grip), solids={**old.solids, name: (solid,)}, held=old.held | {name})
        return replace(self, description=new)

    def ignoring(self, pairs: Any) -> "Robot":
        """This robot with further pairs of links that may touch, such as `[["wrist", "hand"]]`."""
        old, listed = self.description, pairs if isinstance(pairs, list | tuple) else [pairs]
        named = [validate.names("each pair of ignore", pair) for pair in listed]
        if any(len(pair) != 2 for pair in named):
            raise InputError('ignore must be a list of pairs of links, such as [["wrist", "hand"]]')
        new = {frozenset(own) for pair in named for own in product(*map(old.named, pair))}
        return replace(self, description=replace(old, ignored=old.ignored | new)) if new else self

    def over(self, channels: Sequence[str]) -> "Robot":
        """The robot for a trajectory with these channels. A gripper that is missing counts at every opening."""
        missing = tuple(name for name in self.channels if name not in channels)
        if not missing or not set(missing) <= self.grippers.keys():
            return self
        if missing not in (narrowed := vars(self).setdefault("_narrowed", {})):
            description, columns = self.description, {*map(self.channels.index, missing)}
            if not all(carried_by(self.chain, own) <= columns for own in columns):
                return self
            for name in reversed(missing):  # from the tips inward
                description = at_every_opening(description, name)
            note = f"The trajectory lacks {', '.join(missing)}, so the verdict covers every opening of the gripper."
            narrowed[missing] = replace(self, description=replace(description, notes=(*description.notes, note)))
        return narrowed[missing]
