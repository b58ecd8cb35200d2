"""Batched, differentiable kinematics of a tree of joints, and bounds on how its points can move."""

import numpy as np
import torch
from torch import Tensor

from handrail.errors import InputError
from handrail.robots.description import OVERRUN, Array, Description, Joint, cross_matrix


class Chain:
    """Links joined by fixed joints form one body. Body 0 is the world, and body k + 1 is moved by joint k."""

    def __init__(self, description: Description) -> None:
        self.free = [joint for joint in description.joints if joint.kind != "fixed" and joint.mimic is None]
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
        axes = np.array([joint.axis for joint in self.joints])
        self._constants = Constants(
            self.mix, self.offsets[:, None], terms.reshape(count, 4, 16), axes[:, None, :], self.turns[:, None]
        )

    def frames(self, joints: Tensor) -> Tensor:
        """The top three rows (pose, 3, body, 4) of each body's matrix, at `joints` (pose, channel)."""
        mix, offsets, terms, _, _ = self._constants.like(joints)
        values = torch.addmm(offsets, mix, joints.T)
        weights = torch.stack([torch.ones_like(values), values.sin(), values.cos(), values], -1)
        frames = [torch.eye(3, 4, dtype=joints.dtype, device=joints.device).expand(len(joints), 3, 4)]
        for parent, local in zip(self.parents, torch.bmm(weights, terms).unflatten(-1, (4, 4)), strict=True):
            frames.append(torch.bmm(frames[parent], local) if parent else local[:, :3])
        return torch.stack(frames, 2)

    def twists(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """(pose, joint, 3) twice: at a unit speed of a joint, a point p beyond it moves at `spin x p + drift`."""
        *_, axes, turns = self._constants.like(frames)
        moved = frames[:, :, 1:].transpose(1, 2)
        axes = (moved[..., :3] * axes).sum(-1)
        spin = axes * turns
        return spin, torch.linalg.cross(moved[..., 3], spin) + (axes - spin)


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
        crosses = np.array([-cross_matrix(axis) for axis in np.eye(3)]).reshape(9, 3)
        self._constants = Constants(picker.reshape(-1, count), self.moves[:, None, :], chain.mix, crosses)

    def at(self, frames: Tensor) -> Tensor:
        """Where they are, (pose, point, 3)."""
        return (frames.flatten(2) @ self._constants.like(frames)[0]).mT

    def jacobian(self, frames: Tensor, places: Tensor) -> Tensor:
        """(pose, point, 3, channel), given where they are."""
        _, moves, mix, crosses = self._constants.like(frames)
        spin, drift = self.chain.twists(frames)
        rates = torch.baddbmm(drift.mT.flatten(1)[:, None], places, (crosses @ spin.mT).view(len(frames), 3, -1))
        return (rates.unflatten(-1, (3, -1)) * moves) @ mix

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


class Constants:
    """Arrays that are cast once for each dtype and device."""

    def __init__(self, *arrays: Array) -> None:
        self._arrays = arrays
        self._cast: dict[tuple[torch.dtype, torch.device], list[Tensor]] = {}

    def like(self, tensor: Tensor) -> list[Tensor]:
        """The arrays in the dtype and on the device of `tensor`."""
        key = (tensor.dtype, tensor.device)
        if key not in self._cast:
            with torch.inference_mode(False):
                self._cast[key] = [torch.tensor(array, dtype=key[0], device=key[1]) for array in self._arrays]
        return self._cast[key]
