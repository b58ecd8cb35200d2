"""A robot's tree of joints, as the compiled kinematics read it."""

from collections.abc import Mapping, Sequence

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError
from handrail.geometry.builder import WorldBuilder
from handrail.geometry.hulls import Solid
from handrail.geometry.kinematics import locate
from handrail.geometry.tables import JOINT
from handrail.robots.description import Description, Joint
from handrail.rotations import with_z_along


class Chain:
    """Links that are joined by fixed joints form one body. Body 0 is the world, and body k + 1 is moved by joint k.

    A body's frame has its joint's axis as z.
    """

    def __init__(self, description: Description) -> None:
        self.free = base_to_tip(description)
        """The joints that are channels."""
        columns = {joint.name: column for column, joint in enumerate(self.free)}
        self.mounts = {description.root: (0, np.eye(4))}
        """Each link's body, and its pose in that body's frame."""
        self.joints: list[Joint] = []
        builder = WorldBuilder()
        for joint in description.below(description.root):
            body, pose = self.mounts[joint.parent]
            self.mounts[joint.child] = body, pose @ joint.origin
            if joint.kind != "fixed":
                aligned, (source, gain, offset) = np.eye(4), description.drive(joint)
                aligned[:3, :3] = with_z_along(joint.axis)
                origin, turns = (pose @ joint.origin @ aligned)[:3].T, joint.kind == "revolute"
                body = builder.add_joint(body, columns[source.name], turns, gain, offset, origin)
                self.mounts[joint.child] = body, aligned.T
                self.joints.append(joint)
        if not self.joints:
            raise InputError("the robot has no joint that moves")
        self.table = np.array(builder.joints, JOINT)
        self.parents: list[int] = self.table["parent"].tolist()
        self.moves = np.zeros((len(self.table), len(self.table)), bool)
        """(body, body): whether the first is moved by the joint of the second."""
        self.drives = np.zeros((len(self.table), len(self.free)), bool)
        """(body, channel): whether the channel moves the body."""
        for body, joint in enumerate(self.table[1:], 1):
            self.moves[body], self.drives[body] = self.moves[joint["parent"]], self.drives[joint["parent"]]
            self.moves[body, body] = True
            self.drives[body, joint["column"]] |= joint["gain"] != 0

    def base_of(self, body: int, other: int) -> int:
        """The nearest body that both hang from."""
        return int(np.flatnonzero(self.moves[body] & self.moves[other]).max(initial=0))

    def between(self, body: int, other: int) -> set[int]:
        """The channels that move one body relative to another."""
        return set(self.table["column"][self.moves[body] ^ self.moves[other]].tolist())

    def reach(self, solids: Mapping[str, Sequence[Solid]]) -> tuple[Array, Array]:
        """Balls that the `solids`, in their bodies' frames, never leave: a centre (ball, 3) and a radius (ball,).

        There is one for each joint that stands on the world.
        """
        radii = np.zeros(len(self.table))
        for link, own in solids.items():
            body = self.mounts[link][0]
            radii[body] = max(radii[body], *(np.linalg.norm(one.vertices, axis=1).max() + one.radius for one in own))
        for body, row in reversed([*enumerate(self.table)][1:]):
            if not row["turns"]:
                stroke = max(map(abs, self.free[row["column"]].travel)) * abs(row["gain"]) if row["gain"] else 0.0
                radii[body] += stroke + abs(row["offset"])
            radii[row["parent"]] = max(radii[row["parent"]], radii[body] + np.linalg.norm(row["origin"][3]))
        first = np.flatnonzero(self.table["parent"] == 0)[1:]
        return self.table["origin"][first, 3], radii[first]

    def add_to(self, builder: WorldBuilder, columns: Sequence[int], directions: bool = False) -> list[int]:
        """Add the joints, reading these `columns`, and return the index that each body gets.

        With `directions`, nothing is ever translated: a point in a body then stands for a direction in it.
        """
        bodies = [0]
        for parent, channel, turns, gain, offset, origin in self.table[1:].tolist():
            if directions:
                origin, gain, offset = origin * [[1], [1], [1], [0]], gain * turns, offset * turns
            bodies.append(builder.add_joint(bodies[parent], columns[channel], turns, gain, offset, origin))
        return bodies

    def random(self, count: int) -> Array:
        """(count, channel): configurations within the limits, the same at every call."""
        low, high = np.array([joint.limits for joint in self.free]).T
        low = np.where(np.isfinite(low), low, np.minimum(-np.pi, high - 2 * np.pi))
        high = np.where(np.isfinite(high), high, np.maximum(np.pi, low + 2 * np.pi))
        return np.random.default_rng(0).uniform(low, high, (count, len(low)))

    @property
    def neutral(self) -> Array:
        """(channel,): the configuration within the limits that is nearest to 0."""
        return np.clip(0.0, *np.array([joint.limits for joint in self.free]).T)


def base_to_tip(description: Description) -> list[Joint]:
    """The free joints in the order of the file, except that each comes after those that it hangs from.

    The parts of one planar, floating or ball joint stay together, in their own order.
    """
    free, ordered = description.free, dict[str, Joint]()
    parts: dict[tuple[bool, str], list[Joint]] = {}
    for joint in free.values():
        parts.setdefault((joint.whole is None, joint.whole or joint.name), []).append(joint)
    for tip in free.values():
        line, own = [], tip
        while own is not None and ordered.get(own.name) is not own:
            line += [own] * (free.get(own.name) is own)
            own = description.above.get(own.parent)  # type: ignore[assignment]
        for joint in reversed(line):
            ordered |= {part.name: part for part in parts[joint.whole is None, joint.whole or joint.name]}
    return list(ordered.values())


class Points:
    """Points (point, 3) that are fixed in the links of a chain."""

    def __init__(self, chain: Chain, links: Sequence[str], places: Array) -> None:
        mounts = [chain.mounts[link] for link in links]
        self.chain, self.bodies = chain, np.array([body for body, _ in mounts], np.int64)
        local = [mount[:3] @ [*place, 1] for (_, mount), place in zip(mounts, places, strict=True)]
        self.local = np.array(local).reshape(-1, 3)

    def at(self, joints: Array) -> Array:
        """Where they are, (pose, point, 3), at `joints` (pose, channel)."""
        return self._locate(joints, np.zeros((0, 0, 3, 0)))

    def linearize(self, joints: Array) -> tuple[Array, Array]:
        """The same, and their Jacobian (pose, point, 3, channel)."""
        jacobian = np.zeros((len(joints), len(self.bodies), 3, joints.shape[1]))
        return self._locate(joints, jacobian), jacobian

    def _locate(self, joints: Array, jacobian: Array) -> Array:
        return locate(self.chain.table, self.bodies, self.local, np.array(joints, np.float64, order="C"), jacobian)
