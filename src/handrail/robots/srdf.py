"""The pairs of links that an SRDF, or Drake's filter groups in a URDF, let touch."""

from collections.abc import Collection, Iterator
from itertools import product
from xml.etree.ElementTree import Element

from handrail.robots.elements import text


def allowed_pairs(robot: Element, links: Collection[str]) -> frozenset[frozenset[str]]:
    """The pairs among `links` that a `<robot>` leaves unchecked."""
    unbound = [text(own, "link") for own in robot.findall("disable_default_collisions")]
    by_default = set(map(frozenset, product(unbound, links))) - set(_pairs(robot, "enable_collisions"))
    return frozenset({*by_default, *_pairs(robot, "disable_collisions"), *_filter_groups(robot)})


def _pairs(robot: Element, tag: str) -> Iterator[frozenset[str]]:
    return (frozenset((text(pair, "link1"), text(pair, "link2"))) for pair in robot.findall(tag))


def _filter_groups(robot: Element) -> Iterator[frozenset[str]]:
    groups = robot.findall("collision_filter_group")
    members = {text(group, "name"): [text(member, "link") for member in group.findall("member")] for group in groups}
    for group in groups:
        for other in group.findall("ignored_collision_filter_group") if group.get("ignore") != "true" else []:
            yield from map(frozenset, product(members[text(group, "name")], members.get(text(other, "name"), [])))
