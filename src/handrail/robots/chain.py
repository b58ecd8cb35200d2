"""Batched, differentiable kinematics of a tree of joints, and bounds on how its points can move."""

import numpy as np

from handrail.arrays import Array, Constants, Values, library
from handrail.errors import InputError
from handrail.robots.description import OVERRUN, Description, Joint, cross_matrix


class Chain:
    """Links joined by fixed joints form one body. Body 0 is the world, and body k + 1 is moved by joint k."""

    def __init__(self, description: Description) -> None:
        self.free = list(description.free.values())
        self.mounts = {description.root: (0, np.eye(4))}
        """Each link's body, and its pose in that body's frame."""
        self.joints: list[Joint] = []
        self.parents: list[int] = []
        self.origins: list[Array] = []
        for joint in description.below(description.root):
            body, pose = self.mounts[joint.parent]
            self.mounts[joint.child] = body, pose @ joint.origin
            if joint.kind != "fixed":
                self.joints.append(joint)
                self.parents.append(body)
                self.origins.append(pose @ joint.origin)
                self.mounts[joint.child] = len(self.joints), np.eye(4)
        if not self.joints:
            raise InputError("the robot has no joint that moves")
        count = len(self.joints)
        self.mix, self.offsets, self.travel = np.zeros((count, len(self.free))), np.zeros(count), np.zeros(count)
        self.moves = np.zeros((count + 1, count), bool)
        """(body, joint): whether the joint moves the body."""
        for k, joint in enumerate(self.joints):
            source, gain, self.offsets[k] = description.drive(joint)
            self.mix[k, self.free.index(source)] = gain
            self.moves[k + 1] = self.moves[self.parents[k]] | (np.arange(count) == k)
            if joint.kind == "prismatic":
                self.travel[k] = max(abs((gain and gain * limit) + self.offsets[k]) for limit in source.limits)
                self.travel[k] += abs(gain) * OVERRUN
        self.turns = np.array([joint.kind == "revolute" for joint in self.joints])
        terms = np.array([origin @ joint.terms() for origin, joint in zip(self.origins, self.joints, strict=True)])
        self._constants = Constants(self.mix, self.offsets[:, None], terms.reshape(count, 4, 16), np.eye(3, 4))

    def frames(self, joints: Values) -> Values:
        """The top three rows (pose, 3, body * 4) of each body's matrix, side by side, at `joints` (pose, channel)."""
        xp, (mix, offsets, terms, world) = library(joints), self._constants.like(joints)
        values = (mix @ joints.T + offsets)[:, None]
        weights = xp.concatenate([xp.ones_like(values), xp.sin(values), xp.cos(values), values], 1)
        frames = [weights[0, 0, :, None, None] * world]
        for parent, local in zip(self.parents, (weights.mT @ terms).reshape(len(mix), len(joints), 4, 4), strict=True):
            frames.append(frames[parent] @ local if parent else local[:, :3])
        return xp.concatenate(frames, 2)


class Points:
    """Points (point, 3) that are fixed in the links of a chain."""

    def __init__(self, chain: Chain, links: list[str], places: Array) -> None:
        self.chain, count = chain, len(links)
        self.bodies = np.array([chain.mounts[link][0] for link in links], int)
        self.local = np.array([chain.mounts[link][1] @ [*place, 1] for link, place in zip(links, places, strict=True)])
        picker = np.zeros((len(chain.moves), 4, count))
        picker[self.bodies, :, np.arange(count)] = self.local
        self.moves = chain.moves[self.bodies]
        """(point, joint)"""
        self._constants = Constants(picker.reshape(-1, count))
        self._motions = self._joint_constants()

    def at(self, frames: Values) -> Values:
        """Where they are, (pose, point, 3)."""
        return _columns(frames, self._constants.like(frames)[0]).mT

    def _joint_constants(self) -> Constants:
        """What `jacobian` picks from the frames: each joint's axis and its place, and what each channel drives."""
        chain, count = self.chain, len(self.chain.joints)
        picker = np.zeros((count + 1, 4, 3, count))
        for k, joint in enumerate(chain.joints):
            picker[k + 1, :3, 0 if chain.turns[k] else 2, k], picker[k + 1, 3, 1, k] = joint.axis, 1
        levi = np.array([cross_matrix(axis) for axis in np.eye(3)]).transpose(2, 1, 0).reshape(9, 3)
        return Constants(picker.reshape(-1, 3 * count), levi, 1.0 * np.tile(self.moves, 3), chain.mix)

    def jacobian(self, frames: Values, places: Values) -> Values:
        """(pose, point, 3, channel), given where they are. A joint moves a point p at `spin x (p - pivot) + slide`."""
        picker, levi, moves, mix = self._motions.like(frames)
        picked, count = _columns(frames, picker), len(mix)
        spin, pivot, slide = (picked[..., i * count : (i + 1) * count] for i in range(3))
        crossed = (levi @ spin).reshape(len(frames), 3, 3, count)
        drift = slide - (crossed * pivot[:, :, None]).sum(1)
        rates = (places @ crossed.reshape(len(frames), 3, 3 * count) + drift.reshape(len(frames), 1, 3 * count)) * moves
        return (rates.reshape(-1, count) @ mix).reshape(*places.shape, mix.shape[1])

    def speeds(self) -> Array:
        """(point, joint): a bound, over all poses within the limits, on a point's speed at a unit speed of a joint."""
        chain, speeds = self.chain, np.zeros(self.moves.shape)
        for i, (body, local) in enumerate(zip(self.bodies, self.local, strict=True)):
            hop, rest = local[:3], 0.0
            while body:
                k = body - 1
                lever = np.linalg.norm(np.cross(hop, chain.joints[k].axis)) + rest
                speeds[i, k] = lever if chain.turns[k] else 1.0
                rest += float(np.linalg.norm(hop)) + chain.travel[k]
                body, hop = chain.parents[k], chain.origins[k][:3, 3]
        if not np.isfinite(speeds).all():
            endless = [joint.name for joint, travel in zip(chain.joints, chain.travel, strict=True) if travel == np.inf]
            raise InputError(f"the sliding joint {endless[-1]} needs limits")
        return speeds


def _columns(frames: Values, picker: Values) -> Values:
    """`frames @ picker`, as one product and not one a pose."""
    return (frames.reshape(-1, len(picker)) @ picker).reshape(len(frames), 3, picker.shape[1])
