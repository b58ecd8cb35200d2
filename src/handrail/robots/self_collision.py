"""Which pairs of a robot's links must not meet."""

from collections.abc import Collection, Sequence
from itertools import combinations, product

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Constraint
from handrail.geometry.builder import WorldBuilder
from handrail.geometry.margins import entry_margins
from handrail.robots.chain import Chain
from handrail.robots.description import Description

FEW_POSES, MANY_POSES = 8, 400
"""A pair that overlaps in a few random poses is tried in many."""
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


def checked_pairs(description: Description, chain: Chain, grippers: Collection[int]) -> tuple[list[Pair], list[Pair]]:
    """The pairs of links to check, and those that are left out because their true shapes overlap in every pose.

    Also left out are links that are joined to each other, the parts of one gripper, a held object and what holds it,
    and the pairs that the robot's files name.
    """
    pairs = [
        pair
        for pair in combinations(description.solids, 2)
        if frozenset(pair) not in description.ignored and not _made_to_touch(description, chain, set(grippers), pair)
    ]
    stuck = pairs
    for count in (FEW_POSES, MANY_POSES):
        gaps = _gaps(description, chain, stuck, chain.random(count))
        stuck = [pair for pair, widest in zip(stuck, gaps.max(0), strict=True) if widest <= 0]
    return [pair for pair in pairs if pair not in stuck], stuck


def _gaps(description: Description, chain: Chain, pairs: list[Pair], joints: Array) -> Array:
    """(pose, pair): the signed distances."""
    builder = WorldBuilder()
    chain.add_to(builder, range(len(chain.free)))
    solids = add_solids(builder, description, chain)
    for source, pair in enumerate(pairs):
        add_pairs(builder, chain, solids, pair, 0.0, source)
    world, rules = builder.build()
    return entry_margins(world, rules, builder.entries(world, rules)[0], joints[None], None)[0][0]


def _made_to_touch(description: Description, chain: Chain, grippers: set[int], pair: Pair) -> bool:
    (near, inner), (far, outer) = sorted((chain.mounts[link][0], link) for link in pair)
    if chain.between(near, far) <= grippers or (inner in description.held and chain.moves[far, near]):
        return True
    solid = {chain.mounts[link][0] for link in description.solids}
    carrier = chain.parents[far]
    while carrier and carrier not in solid and _is_wrist(chain, far):  # past hinges that meet in one point
        far, carrier = carrier, chain.parents[carrier]
    return carrier == near and outer not in description.held


def _is_wrist(chain: Chain, body: int) -> bool:
    joint = chain.table[body]
    return bool(joint["turns"] and chain.table[joint["parent"]]["turns"] and np.abs(joint["origin"][3]).max() < 1e-3)
