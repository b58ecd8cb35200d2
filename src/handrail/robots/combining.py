"""Several robots as one description, each under a prefix of its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from handrail.errors import InputError
from handrail.robots.description import WORLD, Description, limit_size


def prefixed(description: Description, prefix: str) -> Description:
    """The robot with `prefix` before the name of each of its links and joints."""

    def new(name: str) -> str:
        return name and prefix + name

    joints = [
        replace(
            joint,
            name=new(joint.name),
            parent=new(joint.parent),
            child=new(joint.child),
            mimic=joint.mimic and (new(joint.mimic[0]), *joint.mimic[1:]),
            whole=joint.whole and new(joint.whole),
        )
        for joint in description.joints
    ]
    couplings = [
        replace(own, name=new(own.name), weights=tuple((new(name), weight) for name, weight in own.weights))
        for own in description.couplings
    ]
    return replace(
        description,
        joints=tuple(joints),
        solids={new(link): own for link, own in description.solids.items()},
        ignored=frozenset(frozenset(map(new, pair)) for pair in description.ignored),
        held=frozenset(map(new, description.held)),
        couplings=tuple(couplings),
        robots=tuple(map(new, description.robots)),
        ambiguous={new(name): (new(body), new(site)) for name, (body, site) in description.ambiguous.items()},
        sources=tuple(replace(own, prefix=prefix + own.prefix) for own in description.sources),
    )


def slowed(description: Description, share: float) -> Description:
    """The robot with this share of its top speeds."""
    joints = {name: replace(joint, speed=share * joint.speed) for name, joint in description.moving.items()}
    couplings = tuple(replace(own, speed=share * own.speed) for own in description.couplings)
    return replace(description.changing(joints), couplings=couplings)


def merged(parts: Sequence[Description]) -> Description:
    """Robots that are each mounted on the world, side by side."""
    joints = tuple(joint for part in parts for joint in part.joints)
    names = [name for part in parts for name in part.moving]
    for what, own in (("joint", names), ("link", [joint.child for joint in joints])):
        if twice := [name for name, count in Counter(own).items() if count > 1]:
            raise InputError(f'two robots have a {what} named {twice[0]}: give each a prefix, such as "left_"')
    solids = {link: own for part in parts for link, own in part.solids.items()}
    limit_size(len(names), sum(map(len, solids.values())))
    return Description(
        WORLD,
        joints,
        solids,
        frozenset(pair for part in parts for pair in part.ignored),
        frozenset(link for part in parts for link in part.held),
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        tuple(own for part in parts for own in part.couplings),
        tuple(first for part in parts for first in part.robots or [part.below(WORLD)[0].child]),
        {name: own for part in parts for name, own in part.ambiguous.items()},
        tuple(own for part in parts for own in part.sources),
    )
