"""A robot arm, or any tree of joints, as spheres that enclose its collision geometry."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, Constants, Values, cast, padded, real
from handrail.constraints import Constraint
from handrail.dispatch import quickest
from handrail.errors import InputError
from handrail.robots import spheres
from handrail.robots.body import Linkage
from handrail.robots.chain import Chain, Points
from handrail.robots.description import Description, Joint, limit_spheres, transform
from handrail.robots.limits import joint_limits, self_collision

if TYPE_CHECKING:
    from torch import Tensor

FINGER_REACH = 0.15
"""The furthest that a gripper's joint moves anything from where it is at mid-range."""


@dataclass(eq=False, repr=False)
class Robot(Linkage):
    """Its channels are the joints that mimic no other, in the file's order, in radians and metres.

    Args:
        exempt: links that the scene's constraints leave out, such as a base that stands on a table.
        speed: the share of the joints' top speeds that is allowed.
    """

    description: Description
    exempt: tuple[str, ...] = ()
    speed: float = 1.0
    self_collision: bool = True

    def __post_init__(self) -> None:
        description = self.description
        self.chain = Chain(description)
        self.channels = tuple(joint.name for joint in self.chain.free)
        self._links = [link for link, own in description.spheres.items() for _ in own]
        counted = np.array([link not in self.exempt for link in self._links], bool)
        if not counted.any():
            raise InputError("the robot has no collision geometry")
        limit_spheres(len(counted))
        self._spheres = np.vstack(list(description.spheres.values()))
        self.labels = tuple(link for link in self._links if link not in self.exempt)
        self.sizes = self._spheres[counted, 3]
        self._whole = Points(self.chain, self._links, self._spheres[:, :3])
        self._points = Points(self.chain, list(self.labels), self._spheres[counted, :3])
        above = self.chain.moves[1:] * self.chain.turns * (2 - np.eye(len(self.chain.joints)))
        self._bounds = Constants(np.abs(self.chain.mix).T, 1.0 * above.T, self._points.speeds().T / 8)
        own: list[Constraint] = []
        dropped: tuple[str, ...] = ("Self-collision is unchecked.",)
        if self.self_collision:
            own, dropped = self_collision(description, self._whole, self._spheres[:, 3], self._links)
        self._constraints = [*own, *joint_limits(self.chain.free, self.speed)]
        exempt = [f"The scene's constraints leave out {', '.join(self.exempt)}."] if self.exempt else []
        self.notes = (*description.notes, *dropped, *exempt)
        self._narrowed: dict[tuple[str, ...], Robot] = {}

    @classmethod
    def load(cls, path: str | Path, **options: Any) -> "Robot":
        """Read a URDF or MJCF file. The options are the keys of a scene's `[robot]` table."""
        from handrail.robots.files import kind_of, read_robot

        return read_robot(**{kind_of(Path(path)): Path(path), **options})

    def __repr__(self) -> str:
        return f"Robot({len(self.sizes)} spheres on {', '.join(self.channels)})"

    @cached_property
    def radii(self) -> "Tensor":
        """(sphere,)"""
        import torch

        return torch.tensor(self.sizes)

    @cached_property
    def limits(self) -> "Tensor":
        """(channel, 2): the lower and upper limit of each joint."""
        import torch

        return torch.tensor([joint.limits for joint in self.chain.free], dtype=torch.float64)

    def _frames(self, joints: Values) -> Values:
        if joints.shape[-1:] != (len(self.channels),):
            raise InputError(f"the robot has {len(self.channels)} joints, and the values have shape {[*joints.shape]}")
        return self.chain.frames(real(joints).reshape(-1, len(self.channels)))

    @quickest
    def centers(self, joints: Values) -> Values:
        return self._points.at(self._frames(joints)).reshape(*joints.shape[:-1], len(self.sizes), 3)

    @quickest
    def linearize(self, joints: Values) -> tuple[Values, Values]:
        frames, shape = self._frames(joints), (*joints.shape[:-1], len(self.sizes), 3)
        centers = self._points.at(frames)
        return centers.reshape(shape), self._points.jacobian(frames, centers).reshape(*shape, len(self.channels))

    def sag(self, start: Values, end: Values) -> Values:
        """An eighth of a bound on the acceleration: each joint's part of the velocity turns with the joints above."""
        mix, above, speeds = self._bounds.like(start)
        moves = abs(end - start) @ mix
        return (moves * (moves @ above)) @ speeds + 1e-12

    def constraints(self) -> list[Constraint]:
        return list(self._constraints)

    def body_spheres(self, joints: Values) -> tuple[Values, Values]:
        """The centres (..., sphere, 3) and radii of all spheres, those of exempt links too."""
        centers = self._whole.at(self._frames(joints)).reshape(*joints.shape[:-1], len(self._links), 3)
        return centers, cast(self._spheres[:, 3], centers)

    @quickest
    def pose(self, link: str, joints: Values) -> Values:
        """The matrix (..., 4, 4) that takes the frame of `link` to the world's."""
        body, mount = self.chain.mounts[self.description.link(link)]
        frames = self._frames(joints)
        matrices = padded(frames[..., 4 * body : 4 * body + 4] @ cast(mount, frames), -2, 0, 1)
        matrices[:, 3, 3] = 1
        return matrices.reshape(*joints.shape[:-1], 4, 4)

    def holding(
        self, link: str, center: Any = (0, 0, 0), radius: Any = None, size: Any = None, name: str = "held object"
    ) -> "Robot":
        """This robot with a ball of `radius`, or a box of full `size`, at `center` in the frame of `link`."""
        if (radius is None) == (size is None):
            raise InputError("a held object has a radius or a size, and not both")
        if radius is None:
            own = spheres.box(abs(validate.vector("size", size, 3)) / 2, spheres.TOLERANCE)
        else:
            own = np.array([[0, 0, 0, validate.number("radius", radius, 0)]])
        old = self.description
        while name in old.links:
            name += "'"
        grip = Joint(name, old.link(link), name, origin=transform(validate.vector("center", center, 3)))
        new = replace(old, joints=(*old.joints, grip), spheres={**old.spheres, name: own}, held=old.held | {name})
        return replace(self, description=new)

    @cached_property
    def grippers(self) -> dict[str, tuple[float, float]]:
        """The limits of the channels that work fingers: last joints that are coupled, slide a little or say so."""
        chain, found = self.chain, {}
        for joint, drives, growth in zip(chain.free, chain.mix.T != 0, self._growth().T, strict=True):
            last = not chain.moves[1:][~drives][:, drives].any()
            short = joint.kind == "prismatic" and np.ptp(joint.limits) <= 0.1
            named = re.search("grip|finger|jaw", joint.name, re.IGNORECASE)
            small = np.isfinite(joint.limits).all() and growth.max() <= FINGER_REACH
            if last and small and (drives.sum() > 1 or short or named):
                found[joint.name] = joint.limits
        return found if len(found) < len(chain.free) else {}

    def _growth(self) -> Array:
        """(sphere, channel): how far a sphere can move from where it is with the joint at mid-range."""
        halves = np.minimum([np.ptp(joint.limits) / 2 for joint in self.chain.free], 1e9)
        return self._whole.speeds() @ np.abs(self.chain.mix) * halves

    def over(self, channels: Sequence[str]) -> "Robot":
        """The robot for a trajectory with these channels. A gripper that is missing counts at every opening."""
        missing = tuple(name for name in self.channels if name not in channels)
        if missing and missing not in self._narrowed and set(missing) <= self.grippers.keys():
            self._narrowed[missing] = self._swept(missing)
        return self._narrowed.get(missing, self)

    def _swept(self, missing: tuple[str, ...]) -> "Robot":
        growth = self._growth()[:, np.isin(self.channels, missing)].sum(1)
        grown, owner = self._spheres + np.outer(growth, [0, 0, 0, 1]), np.array(self._links)
        old = self.description.locking({name: sum(self.grippers[name]) / 2 for name in missing})
        note = f"The trajectory lacks {', '.join(missing)}, so the verdict covers every opening of the gripper."
        own = {link: grown[owner == link] for link in old.spheres}
        return replace(self, description=replace(old, spheres=own, notes=(*old.notes, note)))
