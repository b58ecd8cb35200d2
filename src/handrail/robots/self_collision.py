"""Which pairs of a robot's links must not meet."""

from collections.abc import Collection, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Constraint
from handrail.geometry.builder import WorldBuilder
from handrail.geometry.margins import entry_margins
from handrail.robots.chain import Chain
from handrail.robots.description import Description

FEW_POSES, MANY_POSES = 8, 400
"""A pair that overlaps in a few random poses is tried in many."""
NESTED = 0.01
"""Links on the two sides of a joint are parts of it if, with every joint at 0, they are within this many metres."""
ONE_POINT = 1e-3
"""Hinges that are within this many metres meet in one point."""
MAX_LISTED = 60
"""The most pairs that a note names."""
Pair = tuple[str, str]


class SelfCollision(Constraint):
    """Keeps the links of each of `pairs` apart, by its `margin`."""

    kind = "self-collision"
    geometric = False
    intrinsic = True
    lipschitz = 1.0

    def __init__(self, pairs: Sequence[Pair], name: str = kind, margin: float = 0.0) -> None:
        super().__init__(name=name, margin=margin)
        self.pairs = tuple(pairs)


def add_pairs(
    builder: WorldBuilder, chain: Chain, solids: dict[str, list[int]], pair: Pair, margin: float, source: int
) -> None:
    """Add every solid of one link against every solid of another. The chain's bodies must be the builder's first."""
    base = chain.base_of(*(chain.mounts[link][0] for link in pair))
    for solid, other in product(*(solids[link] for link in pair)):
        builder.add_self_pair(solid, other, base, margin, source)


def add_solids(builder: WorldBuilder, description: Description, chain: Chain) -> dict[str, list[int]]:
    """Add each link's solids, and return their indices."""
    return {
        link: [builder.add_solid(chain.mounts[link][0], solid) for solid in own]
        for link, own in description.mounted(chain.mounts).items()
    }


class Pairs(NamedTuple):
    """The pairs of links that some joint moves towards each other, but for those that are made to touch."""

    own: list[Pair]
    """Checked, and of one robot."""
    between: list[Pair]
    """Checked, and of two robots."""
    ignored: list[Pair]
    """Left out by an SRDF, by the filters in the robot's file, or by `ignore`."""
    stuck: list[Pair]
    """Left out because their shapes overlap in every pose."""

    def notes(self) -> list[str]:
        """The pairs that are left out, in words."""
        causes = {
            "ignored": "pairs that the SRDF or another filter leaves out",
            "stuck": f"links that overlap in each of {MANY_POSES} random poses",
        }
        return [
            f"Self-collision is unchecked for {cause}: {_listed(pairs, name)}."
            for name, cause in causes.items()
            if (pairs := getattr(self, name))
        ]


def sort_pairs(description: Description, chain: Chain, fingers: Collection[int]) -> Pairs:
    """Which pairs of links to check, given the channels that work `fingers`.

    Made to touch are two links that one joint joins, whatever else nests round that joint, the parts of one gripper,
    and a held object with what holds it. Links of two robots never are.
    """
    pairs, neighbours = Pairs([], [], [], []), []
    bodies = {link: chain.mounts[link][0] for link in description.solids}
    solid, arm = set(bodies.values()), ~np.isin(chain.table["column"], list(fingers))
    palms = [row.tobytes() for row in chain.moves & arm]
    carriers = {body: _carrier(chain, solid, body) for body in solid}
    for pair in combinations(description.solids, 2):
        inner, outer = sorted(pair, key=bodies.__getitem__)
        near, far = bodies[inner], bodies[outer]
        apart = description.owners.get(inner) != description.owners.get(outer)
        gripping = palms[near] == palms[far] or (inner in description.held and chain.moves[far, near])
        if near == far or (gripping and not apart):
            continue
        if carriers[far] == near and not apart and outer not in description.held:
            neighbours += [pair] * (not _are_joined(description, inner, outer))
        else:
            (pairs.ignored if frozenset(pair) in description.ignored else pairs.between if apart else pairs.own).append(
                pair
            )
    for pair, gap in zip(neighbours, _gaps(description, chain, neighbours, chain.neutral[None])[0], strict=True):
        if gap > NESTED:
            (pairs.ignored if frozenset(pair) in description.ignored else pairs.own).append(pair)
    stuck = pairs.own
    for count in (1, FEW_POSES, MANY_POSES):
        gaps = _gaps(description, chain, stuck, chain.random(count))
        stuck = [pair for pair, widest in zip(stuck, gaps.max(0), strict=True) if widest <= 0]
    return pairs._replace(own=[pair for pair in pairs.own if pair not in stuck], stuck=stuck)


def _gaps(description: Description, chain: Chain, pairs: list[Pair], joints: Array) -> Array:
    """(pose, pair): the signed distances."""
    if not pairs:
        return np.zeros((len(joints), 0))
    builder = WorldBuilder()
    chain.add_to(builder, range(len(chain.free)))
    solids = add_solids(builder, description, chain)
    for source, pair in enumerate(pairs):
        add_pairs(builder, chain, solids, pair, 0.0, source)
    world, rules = builder.build()
    return entry_margins(world, rules, builder.entries(world, rules)[0], joints[None], None)[0][0]


def _carrier(chain: Chain, solid: set[int], body: int) -> int:
    """The body that another hangs from, past hinges that meet in one point and have no geometry between them."""
    while (parent := chain.parents[body]) and parent not in solid:
        joint = chain.table[body]
        if not (joint["turns"] and chain.table[parent]["turns"] and np.abs(joint["origin"][3]).max() < ONE_POINT):
            break
        body = parent
    return parent


def _are_joined(description: Description, inner: str, outer: str) -> bool:
    """Whether `outer` hangs from `inner` by one joint of the file, with no other geometry between them."""
    joints, link = set(), outer
    while (joint := description.above.get(link)) is not None:
        joints |= set() if joint.kind == "fixed" else {joint.whole or joint.name}
        if (link := joint.parent) in description.solids:
            break
    return link == inner and len(joints) == 1


def _listed(pairs: list[Pair], name: str) -> str:
    others: dict[str, list[str]] = {}
    for link, other in pairs[:MAX_LISTED]:
        others.setdefault(link, []).append(other)
    rest = [f"and {len(pairs) - MAX_LISTED:,} more, in robot.pairs.{name}"] * (len(pairs) > MAX_LISTED)
    return "; ".join([*(f"{link} with {', '.join(own)}" for link, own in others.items()), *rest])
