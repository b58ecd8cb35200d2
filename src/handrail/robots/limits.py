"""What a robot demands of itself: its joints' ranges and speeds, and that no two links meet."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from handrail.arrays import Array, Constants, Values, at_least, dot, least, library, norm, unit
from handrail.constraints import Constraint, HalfSpace
from handrail.constraints.tensors import portable
from handrail.robots.chain import Chain, Points
from handrail.robots.description import OVERRUN, Description, Joint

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
        self.checked, touching = checked, np.where(checked, radii[:, None] + radii, -np.inf)[first][:, second]
        self._constants, self._block = Constants(first, second, touching), max(1, BLOCK // touching.size)
        a, b = checked.nonzero()
        speeds = points.speeds()  # a joint that carries both spheres does not change their gap
        slopes = (speeds[a] + speeds[b]) * (points.moves[a] != points.moves[b]) @ np.abs(points.chain.mix)
        self.lipschitz = float(np.linalg.norm(slopes, axis=1).max())

    def _gaps(self, centers: Values) -> Values:
        """(pose, pair), with the squared distances from one matrix product."""
        xp, (first, second, touching) = library(centers), self._constants.like(centers)
        centers = centers - centers[:, :1]
        squares = dot(centers, centers)
        apart = squares[:, first, None] + squares[:, None, second] - (2 * centers[:, first]) @ centers[:, second].mT
        return (xp.sqrt(at_least(apart, 1e-30)) - touching).reshape(len(centers), len(first) * len(second))

    @portable
    def distance(self, points: Values) -> Values:
        poses = points.reshape(-1, points.shape[-1])
        blocks = (poses[start : start + self._block] for start in range(0, max(len(poses), 1), self._block))
        gaps = [least(self._gaps(self.points.at(self.points.chain.frames(block)))) for block in blocks]
        return library(points).concatenate(gaps).reshape(points.shape[:-1])

    @portable
    def linearize(self, points: Values) -> tuple[Values, Values]:
        first, second, _ = self._constants.like(points)
        frames = self.points.chain.frames(points.reshape(-1, points.shape[-1]))
        centers = self.points.at(frames)
        gaps, pose = self._gaps(centers), library(points).arange(len(frames), device=points.device)
        pair = gaps.argmin(1)
        a, b = first[pair // len(second)], second[pair % len(second)]
        apart, jacobian = unit(centers[pose, a] - centers[pose, b]), self.points.jacobian(frames, centers)
        gradient = (apart[..., None] * (jacobian[pose, a] - jacobian[pose, b])).sum(1)
        return gaps[pose, pair].reshape(points.shape[:-1]), gradient.reshape(points.shape)


def self_collision(
    description: Description, points: Points, radii: Array, links: Sequence[str]
) -> tuple[list[Constraint], tuple[str, ...]]:
    """The constraint, if any pair of links needs one, and a note on the pairs whose spheres are too close to tell."""
    chain, owner = points.chain, np.array(links)
    low, high = np.nan_to_num([joint.limits for joint in chain.free], posinf=math.pi, neginf=-math.pi).T
    centers = points.at(chain.frames(np.random.default_rng(0).uniform(low, high, (TRIALS, len(low)))))
    checked, dropped = np.zeros((len(links), len(links)), bool), []
    for a, b in combinations(dict.fromkeys(links), 2):
        if frozenset((a, b)) in description.ignored or _neighbours(description, chain, set(points.bodies), a, b):
            continue
        ours, theirs = owner == a, owner == b
        overlap = norm(centers[:, ours, None] - centers[:, None, theirs]) < radii[ours, None] + radii[theirs]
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

    def carrier(body: int, wrist: bool = False) -> int:
        """The nearest body above that has geometry; in a `wrist`, only past hinges that meet in one point."""
        parent = chain.parents[body - 1]
        if parent in solid or not parent:
            return parent
        meet = chain.turns[[body - 1, parent - 1]].all() and np.abs(chain.origins[body - 1][:3, 3]).max() < 1e-3
        return carrier(parent, wrist) if meet or not wrist else parent

    jaws = near > 0 and carrier(near) == carrier(far) and (chain.mix[near - 1] * chain.mix[far - 1]).any()
    return bool(jaws or (carrier(far, wrist=True) == near and outer not in description.held))
