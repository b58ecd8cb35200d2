"""Planar, floating and ball joints, as slides and hinges in a row that each have a channel."""

from dataclasses import replace

import numpy as np

from handrail.robots.description import Joint

COORDINATES = {
    "planar": ("x", "y", "yaw"),
    "floating": ("x", "y", "z", "roll", "pitch", "yaw"),
    "ball": ("roll", "pitch", "yaw"),
}
"""The channels of each kind, in their order."""
SLIDES = ("x", "y", "z")
HINGES = ("roll", "pitch", "yaw")
"""About the fixed x, y and z axes, as in `rpy`. So from parent to child, yaw comes first."""


def expand(joint: Joint, kind: str) -> list[Joint]:
    """The joints, named `NAME_x` and so on, that stand for `joint`. Its `axis` is a planar joint's normal."""
    axes = np.eye(3)
    if kind == "planar":
        first = axes[(np.abs(joint.axis).argmax() + 1) % 3]
        first = first - (first @ joint.axis) * joint.axis
        axes = np.array([first, np.cross(joint.axis, first), joint.axis])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    row = [name for name in (*SLIDES, *reversed(HINGES)) if name in COORDINATES[kind]]
    links = [joint.parent, *(f"axis of {joint.name}_{name}" for name in row[:-1]), joint.child]
    parts = {}
    for name, parent, child in zip(row, links, links[1:], strict=False):
        turns = name in HINGES
        parts[name] = Joint(
            f"{joint.name}_{name}",
            parent,
            child,
            "revolute" if turns else "prismatic",
            axis=axes[(HINGES if turns else SLIDES).index(name)],
            continuous=turns,
            whole=joint.name,
        )
    parts[row[0]] = replace(parts[row[0]], origin=joint.origin)
    return [parts[name] for name in COORDINATES[kind]]
