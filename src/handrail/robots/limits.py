"""What a robot demands of itself: its joints' ranges and speeds, and that no two links meet."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from handrail.constraints import Constraint, HalfSpace
from handrail.robots.chain import Chain, Points
from handrail.robots.description import OVERRUN, Array, Description, Joint

BLOCK = 2**20
"""The most pairs of spheres measured at once."""
TRIALS = 256


class JointLimit(HalfSpace):
    """One end of a joint's range."""

    stacked = HalfSpace.stacked
    geometric = False
    quiet = True
    rounding = 0.0


class JointSpeed(JointLimit):
    """The top speed of a joint in one direction."""

    stacked = HalfSpace.stacked
    order = 1


def joint_limits(joints: Sequence[Joint], speed: float) -> list[Constraint]:
    """The ranges of `joints`, and the share `speed` of their top speeds."""
    on = [joint.name for joint in joints]
    limits: list[Constraint] = []
    for axis, joint in zip(np.eye(len(joints)), joints, strict=True):
        for sign, side, end in zip((-1, 1), ("lower", "upper"), joint.limits, strict=True):
            if math.isfinite(end):
                name, offset = f"the {side} limit of {joint.name}", sign * end + OVERRUN + 1e-12
                limits.append(JointLimit(sign * axis, offset, on=on, margin=OVERRUN, name=name))
            if math.isfinite(top := speed * joint.speed):
                limits.append(JointSpeed(sign * axis, top, on=on, name=f"the speed limit of {joint.name}"))
    return limits


class SelfCollision(Constraint):
    """The least gap between the spheres of two links that must not touch, as a function of the joints."""

    kind = "self-collision"
    geometric = False
    quiet = True
    rounding = 1e-9

    def __init__(self, points: Points, radii: Array, checked: Array) -> None:
        """`checked` (sphere, sphere) is true, above the diagonal, for the pairs that count."""
        super().__init__(name=self.kind, on=[joint.name for joint in points.chain.free])
        self.points, self.magnitude = points, float(np.abs(points.chain.origins).max())
        first, second = np.flatnonzero(checked.any(1)), np.flatnonzero(checked.any(0))
        self.first, self.second = torch.from_numpy(first), torch.from_numpy(second)
        self.touching = torch.from_numpy(np.where(checked, radii[:, None] + radii, -np.inf)[first][:, second])
        a, b = checked.nonzero()
        speeds = points.speeds()  # a joint that carries both spheres does not change their gap
        slopes = (speeds[a] + speeds[b]) * (points.moves[a] != points.moves[b]) @ np.abs(points.chain.mix)
        self.lipschitz = float(np.linalg.norm(slopes, axis=1).max())

    def _gaps(self, centers: Tensor) -> Tensor:
        centers = centers - centers[:, :1]
        a, b = centers.index_select(1, self.first), centers.index_select(1, self.second)
        return (torch.cdist(a, b, compute_mode="use_mm_for_euclid_dist") - self.touching).flatten(1)

    def distance(self, points: Tensor) -> Tensor:
        blocks = points.reshape(-1, points.shape[-1]).split(max(1, BLOCK // self.touching.numel()))
        gaps = [self._gaps(self.points.at(self.points.chain.frames(block))).amin(1) for block in blocks]
        return torch.cat(gaps).view(points.shape[:-1])

    def linearize(self, points: Tensor) -> tuple[Tensor, Tensor]:
        frames = self.points.chain.frames(points.reshape(-1, points.shape[-1]))
        centers = self.points.at(frames)
        gap, pair = self._gaps(centers).min(1)
        pose = torch.arange(len(pair), device=pair.device)
        a, b = self.first[pair // len(self.second)], self.second[pair % len(self.second)]
        apart = torch.nn.functional.normalize(centers[pose, a] - centers[pose, b], dim=-1)
        jacobian = self.points.jacobian(frames, centers)
        gradient = (apart[..., None] * (jacobian[pose, a] - jacobian[pose, b])).sum(1)
        return gap.view(points.shape[:-1]), gradient.view(points.shape)


def self_collision(
    description: Description, points: Points, radii: Array, links: Sequence[str]
) -> tuple[list[Constraint], tuple[str, ...]]:
    """The constraint, if any pair of links needs one, and a note on the pairs whose spheres are too close to tell."""
    chain, owner = points.chain, np.array(links)
    low, high = np.nan_to_num([joint.limits for joint in chain.free], posinf=math.pi, neginf=-math.pi).T
    centers = points.at(chain.frames(torch.from_numpy(np.random.default_rng(0).uniform(low, high, (TRIALS, len(low))))))
    checked, dropped = np.zeros((len(links), len(links)), bool), []
    for a, b in combinations(dict.fromkeys(links), 2):
        if frozenset((a, b)) in description.ignored or _neighbours(description, chain, set(points.bodies), a, b):
            continue
        ours, theirs = owner == a, owner == b
        overlap = torch.cdist(centers[:, ours], centers[:, theirs]).numpy() < radii[ours, None] + radii[theirs]
        if overlap.any((1, 2)).mean() > 0.5:
            dropped.append(f"{a} and {b}")
        else:
            checked[np.ix_(ours, theirs)] = True
    note = f"Self-collision is unchecked for links whose spheres overlap in most poses: {', '.join(dropped)}."
    return [SelfCollision(points, radii, checked)] if checked.any() else [], (note,) if dropped else ()


def _neighbours(description: Description, chain: Chain, solid: set[int], a: str, b: str) -> bool:
    """Whether two links are one body, meet at a joint, are the jaws of one gripper, or one helps to hold the other."""
    (near, inner), (far, outer) = sorted((chain.mounts[link][0], link) for link in (a, b))
    if near == far or (inner in description.held and chain.moves[far, near - 1]):
        return True

    def carrier(body: int) -> int:
        body = chain.parents[body - 1]
        return body if body in solid or not body else carrier(body)

    jaws = near > 0 and carrier(near) == carrier(far) and (chain.mix[near - 1] * chain.mix[far - 1]).any()
    return bool(jaws or (carrier(far) == near and outer not in description.held))
