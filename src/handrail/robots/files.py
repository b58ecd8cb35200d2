"""A scene's `[robot]` table, or its `[[robot]]` tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from handrail import validate
from handrail.errors import InputError, naming, unknown
from handrail.robots import slips
from handrail.robots.combining import prefixed
from handrail.robots.compound import expand
from handrail.robots.description import HELD, WORLD, Array, Description, Joint, Source, transform
from handrail.robots.elements import MACRO, content, parse
from handrail.robots.limits import on_channels
from handrail.robots.mjcf import read_mjcf
from handrail.robots.packages import Packages
from handrail.robots.robot import Robot
from handrail.robots.spheres import TOLERANCE
from handrail.robots.srdf import allowed_pairs
from handrail.robots.units import with_units
from handrail.robots.urdf import read_urdf
from handrail.robots.xacro import expand as expand_macros
from handrail.rotations import rotation

HELD_KEYS = ("link", "center", "radius", "size", "name")
BASES = ("fixed", "planar", "floating")


def load(path: Path, **options: Any) -> Robot:
    """The robot in a file of either kind."""
    return read_robot(**{kind_of(path): path, **options})


def kind_of(path: Path) -> str:
    """`mjcf` or `urdf`, by the file's first tag."""
    try:
        first = re.search(rb"<([A-Za-z]\w*)", re.sub(rb"(?s)<!--.*?(-->|\Z)", b"", content(path)))
    except (OSError, InputError):
        return "urdf"  # reading it says what is wrong
    return "mjcf" if first and first[1] == b"mujoco" else "urdf"


def read_robot(
    urdf: Path | None = None,
    mjcf: Path | None = None,
    srdf: Path | None = None,
    packages: Path | None = None,
    args: Any = None,
    position: Any = (0, 0, 0),
    rpy: Any = None,
    xyzw: Any = None,
    base: str = "fixed",
    prefix: str = "",
    margin: float = 0.0,
    tolerance: float = TOLERANCE,
    locked: Any = None,
    exempt: Any = None,
    speed: float = 1.0,
    max_speed: Any = None,
    self_collision: bool = True,
    ignore: Any = (),
    held: Any = (),
    units: str | None = None,
    calibration: Path | None = None,
    readings: Any = None,
) -> Robot:
    """The robot in a URDF, a xacro or an MJCF file. docs/robots.md describes each key."""
    if (urdf is None) == (mjcf is None):
        raise InputError("give urdf or mjcf, and not both")
    if base not in BASES:
        raise unknown("base", base, BASES)
    if not isinstance(prefix, str):
        raise InputError(f"prefix must be text, not {prefix!r:.60}")
    if not isinstance(args, Mapping | None):
        raise InputError(f"args must be a table of xacro's arguments and their values, not {args!r:.60}")
    pose = transform(validate.vector("position", position, 3))
    pose[:3, :3] = rotation(rpy, xyzw)
    exempt = validate.names("exempt", exempt) if exempt else ()
    path, folder = Path(urdf or mjcf or ""), packages and Path(packages)
    with naming(path):
        if urdf:
            root = read_xml(path, found := Packages(path, folder), args or {})
            description = replace(read_urdf(root, found, exempt), sources=(Source(path, (root, found)),))
        elif args:
            raise InputError("args are for a xacro file")
        else:
            content(path)
            description = replace(read_mjcf(path), sources=(Source(path.absolute()),))
        slips.refuse_oversized(description)
        description = on_channels(_limited(_mounted(description, pose, base), max_speed))
    if filters := Path(srdf) if srdf else srdf_beside(path):
        with naming(filters):
            root = read_xml(filters, Packages(filters, folder), args or {}, strict=False)
            description = replace(description, ignored=description.ignored | allowed_pairs(root, description.solids))
        moves = any(own.get("type") != "fixed" for own in root.findall("virtual_joint"))
        if moves and not any(joint.whole for joint in description.joints):
            note = f"The base is taken to stand still, though {filters.name} lets it move. If it moves, set base."
            description = replace(description, notes=(*description.notes, note))
    values = _values("locked", locked or {})
    for name, joint in description.free.items():
        slips.refuse_degrees(f"locked of {name}", [values[name]] if name in values and joint.continuous else [])
    robot = Robot(description.locking(values), exempt, speed, self_collision, tolerance, margin)
    for item in _list("held", [held] if isinstance(held, Mapping) else held):
        if not isinstance(item, Mapping) or "link" not in item:
            raise InputError("each held object is a table with a link")
        if stray := [key for key in item if key not in HELD_KEYS]:
            raise unknown("key of held", stray[0], HELD_KEYS)
        robot = robot.holding(**{**item, "name": str(item.get("name", HELD))})
    robot = with_units(robot.ignoring(ignore), units, calibration, readings)
    if not prefix:
        return robot
    return replace(robot, description=prefixed(robot.description, prefix), exempt=tuple(prefix + own for own in exempt))


def combine_tables(robots: Sequence[Robot], tables: Sequence[Mapping[str, Any]]) -> Robot:
    """The robots of some `[[robot]]` tables as one. They were read without their `margin` and their `ignore`.

    In a pair to ignore, a link is one of that table's robot, or else any robot's with its prefix.
    """
    pairs = [
        [own if (own := table.get("prefix", "") + name) in robot.description.links else name for name in pair]
        for robot, table in zip(robots, tables, strict=True)
        for pair in (validate.names("each pair of ignore", one) for one in _list("ignore", table.get("ignore", ())))
    ]
    margin = max(validate.number("margin", table.get("margin", 0.0), 0) for table in tables)
    return Robot.combine(robots, margin).ignoring(pairs)


def read_xml(path: Path, packages: Packages, args: Mapping[str, Any], strict: bool = True) -> Element:
    """The root of a file, with any macros expanded. If `strict`, it must have a use for each of `args`."""
    root, declared = parse(content(path)), set[str]()
    if path.suffix.lower() == ".xacro" or _has_macros(root):
        xml, declared = expand_macros(path, packages, args)
        root = parse(xml)
    if strict and (unused := args.keys() - declared):
        raise unknown("xacro argument", min(unused), sorted(declared))
    return root


def _has_macros(root: Element) -> bool:
    values = (value for own in root.findall("joint/*") + root.findall("link/*/*") for value in own.attrib.values())
    return any(own.tag.startswith(MACRO) for own in root.iter()) or any(re.search(r"\$[({]", own) for own in values)


def srdf_beside(path: Path) -> Path | None:
    """The SRDF that has the name of a robot's file, beside it or in `../srdf`."""
    name = Path(path.name.removesuffix(".xacro")).stem + ".srdf"
    return next(
        (own for own in (path.with_name(name), path.absolute().parent.parent / "srdf" / name) if own.is_file()), None
    )


def _mounted(description: Description, pose: Array, base: str) -> Description:
    """The robot on the world at `pose`, which is the origin of a moving base's channels."""
    joints = [Joint("", WORLD, description.root, origin=pose)]
    if base != "fixed":
        joints = expand(Joint("base", WORLD, description.root, origin=pose, axis=np.eye(3)[2]), base)
        if taken := [joint.name for joint in joints if joint.name in description.moving]:
            raise InputError(f"it has a joint {taken[0]} already, so it cannot be put on a {base} base")
    return replace(description, root=WORLD, joints=(*joints, *description.joints))


def _limited(description: Description, max_speed: Any) -> Description:
    """The robot with the top speeds that are given for all of its joints, or by name."""
    free = description.free
    tops = {} if max_speed is None else max_speed if isinstance(max_speed, Mapping) else dict.fromkeys(free, max_speed)
    for name, top in _values("max_speed", tops).items():
        validate.number("max_speed", top, 0, strict=True)
        if name not in free:
            raise unknown("joint", name, free)
        slips.refuse_joint_speed("max_speed", free[name], top)
        free[name] = free[name].slowed(top)
    return description.changing(free)


def _values(what: str, table: Any) -> dict[str, float]:
    if not isinstance(table, Mapping):
        raise InputError(f"{what} must be a table of joints and values, not {table!r:.60}")
    return {name: validate.number(f"{what} of {name}", value) for name, value in table.items()}


def _list(what: str, items: Any) -> list[Any]:
    if not isinstance(items, list | tuple):
        raise InputError(f"{what} must be a list, not {items!r:.60}")
    return list(items)
