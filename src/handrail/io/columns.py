"""Finds a scene's channels among the names of a table's columns."""

import re
from collections.abc import Sequence

from handrail.channels import AXES, TIME
from handrail.errors import InputError
from handrail.robots.robot import Robot
from handrail.scene import Scene

ALIASES = {"time": TIME}
UNIT = re.compile(r" ?[(\[]([^\W\d][^()\[\]]*|°)[)\]]$")
SI = re.compile(r"(m|rad)(/s(\^?2|²)?)?", re.IGNORECASE)
SECONDS = re.compile(r"s|secs?|seconds", re.IGNORECASE)


def wanted_by(scene: Scene) -> list[str]:
    """The channels that a scene may read."""
    body, constraints = scene.body, scene.everything()
    named = [channel for constraint in constraints for channel in constraint.on or ()]
    axes = AXES[: max((item.dimension or len(AXES) for item in constraints if not item.on), default=0)]
    defaults = body.channels if isinstance(body, Robot) else axes
    return list(dict.fromkeys([*named, *defaults, *[TIME] * any(item.timed for item in constraints)])) or list(AXES)


def matches(cells: Sequence[str], wanted: Sequence[str]) -> dict[str, list[int]]:
    """The columns that each channel could be. An exact name beats one in another case, and that one with a unit."""
    labels = [cell.strip("\"' ") for cell in cells]
    lowered = ["" if label in wanted else label.lower() for label in labels]
    ranks = [labels, *([ALIASES.get(own, own) for own in names] for names in (lowered, map(_bare, lowered)))]
    found = {}
    for name in wanted:
        spellings = name, *[ALIASES.get(name.lower(), name.lower())] * 2
        tiers = ([i for i, own in enumerate(rank) if own == word] for rank, word in zip(ranks, spellings, strict=True))
        if best := next(filter(None, tiers), None):
            found[name] = best
    return found


def chosen(cells: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """The column of each channel that has one. A name that repeats, or gives a unit other than SI's, is an error."""
    found = matches(cells, wanted)
    for name, (first, *others) in found.items():
        if others:
            raise InputError(f"the header names {name} {1 + len(others)} times")
        label = cells[first].strip("\"' ")
        unit, expected = UNIT.search(label), SECONDS if name == TIME else SI
        if unit and label.lower() != name.lower() and not expected.fullmatch(unit[1]):
            raise InputError(f"{label!r} may be in another unit: convert it, or name it {name}")
    return {name: own[0] for name, own in found.items()}


def _bare(label: str) -> str:
    return UNIT.sub("", label)
