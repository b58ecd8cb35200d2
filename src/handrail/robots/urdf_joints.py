"""The joints in a URDF, with all that limits them."""

import math
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from handrail.errors import InputError, unknown
from handrail.robots.compound import expand
from handrail.robots.description import UNLIMITED, Description, Joint
from handrail.robots.elements import numbers, only, refuse_misspellings, refuse_other_attributes, text
from handrail.robots.slips import refuse_degrees
from handrail.robots.urdf_shapes import read_origin

COMPOUND = {"planar": "planar", "floating": "floating", "spherical": "ball"}
TYPES = ("fixed", "revolute", "continuous", "prismatic", *COMPOUND)
CHILDREN = ("origin", "parent", "child", "axis", "limit", "mimic", "safety_controller")
RATES = {
    "speed": ("velocity",),
    "acceleration": ("acceleration", "deceleration", "drake:acceleration"),
    "jerk": ("jerk",),
}
"""The attributes of `<limit>` that bound each rate. The least of them counts, both ways."""
SOFT_LIMITS = ("soft_lower_limit", "soft_upper_limit")
HUGE = 1e9
"""Exporters write a limit of this size, or larger, where there is none."""
INTERFACES = {"velocity": "speed", "acceleration": "acceleration"}
"""The rate that each command interface of ros2_control bounds."""


def read_joint(element: Element, version: str) -> list[Joint]:
    """A `<joint>` as one joint, or as one for each degree of freedom."""
    if (kind := text(element, "type")) not in TYPES:
        raise unknown("joint type", kind, TYPES)
    refuse_misspellings(element, CHILDREN)
    parent, child = only(element, "parent"), only(element, "child")
    if parent is None or child is None:
        raise InputError("a joint needs a parent and a child")
    joint = Joint(text(element, "name"), text(parent, "link"), text(child, "link"), origin=read_origin(element))
    if kind == "fixed":
        return [joint]
    axis, limit, mimic, safety = (only(element, tag) for tag in ("axis", "limit", "mimic", "safety_controller"))
    direction = np.eye(3)[2 if kind in COMPOUND else 0]
    if axis is not None and kind not in ("floating", "spherical"):
        direction = numbers(axis, "xyz", 3)
    if not np.linalg.norm(direction) > 1e-9:
        raise InputError("it has an axis of zero")
    joint = _limited(replace(joint, axis=direction / np.linalg.norm(direction)), kind, limit, version)
    if kind in COMPOUND:
        ends = own if any(own := _ends(limit, ("lower", "upper"), UNLIMITED)) else UNLIMITED
        if mimic is not None or (kind == "spherical" and ends != UNLIMITED):
            raise InputError(f"a {kind} joint with a {'range' if mimic is None else 'mimic'} is not supported")
        parts = [part.slowed(joint.speed, joint.acceleration, joint.jerk) for part in expand(joint, COMPOUND[kind])]
        return [part if part.continuous else part.within(*ends, "the range") for part in parts]
    if safety is not None:
        refuse_misspellings(safety, SOFT_LIMITS)
        if any(soft := _ends(safety, SOFT_LIMITS, UNLIMITED)):  # exporters write two zeros for none
            joint = joint.within(*soft, "the soft limit")
    if mimic is not None:
        refuse_other_attributes(mimic, ("joint", "multiplier", "offset"))
        gain, offset = (
            float(numbers(mimic, key, 1, default)[0]) for key, default in (("multiplier", 1), ("offset", 0))
        )
        joint = replace(joint, mimic=(text(mimic, "joint"), gain, offset))
    return [joint]


def controlled(description: Description, robot: Element) -> Description:
    """The robot with the `min` and `max` of the command interfaces in its `<ros2_control>` blocks."""
    joints, notes = dict(description.moving), description.notes
    for element in robot.findall("ros2_control/joint"):
        for interface in element.findall("command_interface") if (name := element.get("name")) in joints else ():
            given, kind = {own.get("name"): own.text or "" for own in interface.findall("param")}, interface.get("name")
            try:
                low, high = float(given.get("min", "-inf")), float(given.get("max", "inf"))
            except ValueError:
                notes += (f"The ros2_control {kind} limits of {name} are unchecked: they are not numbers.",)
                continue
            joint = joints[str(name)]
            if kind == "position":
                joint = joint.within(low, high, "the ros2_control range")
            elif kind in INTERFACES and (top := min(abs(low), abs(high)) or max(abs(low), abs(high))):
                joint = joint.slowed(**{INTERFACES[kind]: top})
            joints[joint.name] = joint
    return replace(description.changing(joints), notes=notes)


def _limited(joint: Joint, kind: str, limit: Element | None, version: str) -> Joint:
    """The moving joint of a `kind`. Before version 1.2, a continuous joint's range has no meaning."""
    joint = replace(joint, kind="prismatic" if kind == "prismatic" else "revolute")
    if limit is not None:
        refuse_misspellings(limit, ("lower", "upper", "effort", *(key for keys in RATES.values() for key in keys)))
        if kind in ("revolute", "prismatic"):
            joint = replace(joint, limits=_ends(limit, ("lower", "upper"), (0.0, 0.0)))
        elif kind == "continuous" and version >= "1.2" and any(ends := _ends(limit, ("lower", "upper"), UNLIMITED)):
            joint = replace(joint, limits=ends)
        if joint.limits[0] > joint.limits[1]:
            raise InputError("it has a lower limit above its upper one")
        refuse_degrees("the range", joint.limits if kind == "revolute" else ())
        for rate, keys in RATES.items():
            tops = [abs(float(numbers(limit, key, 1, 0.0, math.inf)[0])) for key in keys]
            joint = joint.slowed(**{rate: min((top for top in tops if 0 < top < HUGE), default=math.inf)})
    return replace(joint, continuous=kind == "continuous" or (kind == "revolute" and joint.limits == UNLIMITED))


def _ends(element: Element | None, keys: tuple[str, str], defaults: tuple[float, float]) -> tuple[float, float]:
    low, high = (float(numbers(element, key, 1, own, math.inf)[0]) for key, own in zip(keys, defaults, strict=True))
    return low if low > -HUGE else -math.inf, high if high < HUGE else math.inf
