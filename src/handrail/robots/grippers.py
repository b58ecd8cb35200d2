"""Which of a robot's joints work fingers, and the robot whose fingers may be at any opening."""

import re
from dataclasses import replace

import numpy as np

from handrail.arrays import Array
from handrail.geometry.hulls import Solid
from handrail.robots.chain import Chain, Points
from handrail.robots.description import Description

FINGER_REACH = 0.15
"""The furthest, in metres, that a gripper's joint moves anything from where it is at mid-range."""
SHORT_SLIDE = 0.1
"""A last joint that slides no further than this, in metres, is a finger."""
FINGER, KNUCKLE = (
    re.compile("grip|finger|jaw|claw|thumb|index|pinky", re.IGNORECASE),
    re.compile("finger|knuckle|thumb|index|pinky", re.IGNORECASE),
)
OPENINGS = 17
"""A finger's sweep is the hull of this many openings, grown by as much as it can stray between two."""


def finger_channels(description: Description, chain: Chain) -> list[int]:
    """The channels that move little, and are the last joints of a gripper or the knuckles of such fingers.

    A last joint is a gripper's if it is coupled to another, slides a short way, or has such a name. So is each
    joint of a small closed chain.
    """
    found: list[int] = []
    for channel, joint in reversed([*enumerate(chain.free)]):
        if carried := carried_by(chain, channel):
            likely = carried <= set(found) and len(carried) == 1 and KNUCKLE.search(joint.name)
        else:
            short = joint.kind == "prismatic" and np.ptp(joint.travel) <= SHORT_SLIDE
            likely = short or _driven(chain, channel).sum() > 1 or FINGER.search(joint.name)
        if (likely or (joint.looped and carried <= set(found))) and np.isfinite(joint.travel).all():
            links = _moved(description, chain, channel)
            sweeps = (own for link in links for own in _sweeps(description, chain, link, channel))
            if all(np.linalg.norm(own - own[OPENINGS // 2], axis=2).max() <= FINGER_REACH for own in sweeps):
                found.append(channel)
    return sorted(found)


def at_every_opening(description: Description, name: str) -> Description:
    """The robot without the gripper's joint `name`. Each of its fingers is grown to all that it can sweep.

    The joint must carry no other channel.
    """
    chain, solids = Chain(description), dict(description.solids)
    channel = [joint.name for joint in chain.free].index(name)
    for link in _moved(description, chain, channel):
        origin, *tips = Points(chain, [link] * 4, np.eye(4, 3, -1)).at(_openings(chain, channel))[OPENINGS // 2]
        local = [(own - origin) @ (tips - origin).T for own in _sweeps(description, chain, link, channel)]
        strays = [float(np.linalg.norm(np.diff(own, 2, axis=0), axis=2).max()) / 4 for own in local]  # twice an arc's
        grown = zip(local, strays, solids[link], strict=True)
        solids[link] = tuple(Solid.hull(own.reshape(-1, 3), solid.radius + stray) for own, stray, solid in grown)
    travel = chain.free[channel].travel
    couplings = tuple(own.replacing(name, (), travel) for own in description.couplings)
    return replace(description, solids=solids, couplings=couplings).locking({name: sum(travel) / 2})


def _driven(chain: Chain, channel: int) -> Array:
    """(body,): whether the channel works that body's own joint."""
    return (chain.table["column"] == channel) & (chain.table["gain"] != 0)


def carried_by(chain: Chain, channel: int) -> set[int]:
    """The other channels whose joints this one moves."""
    return set(chain.table["column"][chain.drives[:, channel] & ~_driven(chain, channel)].tolist())


def _moved(description: Description, chain: Chain, channel: int) -> list[str]:
    return [link for link in description.solids if chain.drives[chain.mounts[link][0], channel]]


def _openings(chain: Chain, channel: int) -> Array:
    joints = np.zeros((OPENINGS, len(chain.free)))
    joints[:, channel] = np.linspace(*chain.free[channel].travel, OPENINGS)
    return joints


def _sweeps(description: Description, chain: Chain, link: str, channel: int) -> list[Array]:
    """For each solid of a link, its vertices (opening, vertex, 3) as one channel goes through its range."""
    sweeps = []
    for solid in description.solids[link]:
        corners = Points(chain, [link] * 4, np.eye(4, 3, -1)).at(_openings(chain, channel))
        sweeps.append(corners[:, :1] + solid.vertices @ (corners[:, 1:] - corners[:, :1]))
    return sweeps
