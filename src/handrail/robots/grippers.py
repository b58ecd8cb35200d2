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
OPENINGS = 17
"""A finger's sweep is the hull of this many openings, grown by as much as it can stray between two."""


def find_grippers(description: Description, chain: Chain) -> dict[str, tuple[float, float]]:
    """The limits of the channels that work fingers: last joints that are coupled, slide a little or say so."""
    found = {}
    for channel, joint in enumerate(chain.free):
        driven = (chain.table["column"] == channel) & (chain.table["gain"] != 0)
        last = not chain.moves[~driven][:, driven].any()
        short = joint.kind == "prismatic" and np.ptp(joint.limits) <= SHORT_SLIDE
        named = re.search("grip|finger|jaw", joint.name, re.IGNORECASE)
        if last and np.isfinite(joint.limits).all() and (driven.sum() > 1 or short or named):
            sweeps = (
                own
                for link in _moved(description, chain, channel)
                for own in _sweeps(description, chain, link, channel)
            )
            if all(np.linalg.norm(own - own[OPENINGS // 2], axis=2).max() <= FINGER_REACH for own in sweeps):
                found[joint.name] = joint.limits
    return found if len(found) < len(chain.free) else {}


def at_every_opening(description: Description, name: str) -> Description:
    """The robot without the gripper's joint `name`. Each of its fingers is grown to all that it can sweep."""
    chain, solids = Chain(description), dict(description.solids)
    channel = [joint.name for joint in chain.free].index(name)
    for link in _moved(description, chain, channel):
        origin, *tips = Points(chain, [link] * 4, np.eye(4, 3, -1)).at(_openings(chain, channel))[OPENINGS // 2]
        local = [(own - origin) @ (tips - origin).T for own in _sweeps(description, chain, link, channel)]
        strays = [float(np.linalg.norm(np.diff(own, 2, axis=0), axis=2).max()) / 4 for own in local]  # twice an arc's
        grown = zip(local, strays, solids[link], strict=True)
        solids[link] = tuple(Solid.hull(own.reshape(-1, 3), solid.radius + stray) for own, stray, solid in grown)
    return replace(description.locking({name: sum(chain.free[channel].limits) / 2}), solids=solids)


def _moved(description: Description, chain: Chain, channel: int) -> list[str]:
    return [link for link in description.solids if chain.drives[chain.mounts[link][0], channel]]


def _openings(chain: Chain, channel: int) -> Array:
    joints = np.zeros((OPENINGS, len(chain.free)))
    joints[:, channel] = np.linspace(*chain.free[channel].limits, OPENINGS)
    return joints


def _sweeps(description: Description, chain: Chain, link: str, channel: int) -> list[Array]:
    """For each solid of a link, its vertices (opening, vertex, 3) as one channel goes through its range."""
    sweeps = []
    for solid in description.solids[link]:
        corners = Points(chain, [link] * 4, np.eye(4, 3, -1)).at(_openings(chain, channel))
        sweeps.append(corners[:, :1] + solid.vertices @ (corners[:, 1:] - corners[:, :1]))
    return sweeps
