"""URDF and SRDF files."""

import math
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from handrail.errors import InputError, unknown
from handrail.geometry.hulls import Solid
from handrail.meshes import read_hull
from handrail.robots.description import Array, Description, Joint, limit_solids, transform, unchecked

MAX_BYTES = 16 * 2**20
KINDS = {"fixed": "fixed", "revolute": "revolute", "continuous": "revolute", "prismatic": "prismatic"}
PACKAGE = re.compile(r"(?:package|model)://([^/\\]+)")
SHAPES = ("sphere", "box", "cylinder", "capsule", "ellipsoid", "mesh")


def parse(path: Path) -> Element:
    """The root of an XML file. Tags lose their prefixes, which real files often leave undeclared."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"a robot's file holds at most {MAX_BYTES // 2**20} MB")
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.startswith("xacro:"):
            raise InputError("it holds xacro macros: expand them with xacro first")
        builder.start(tag.rpartition(":")[2], attributes)

    parser.StartElementHandler, parser.EndElementHandler = start, lambda tag: builder.end(tag.rpartition(":")[2])
    try:
        parser.Parse(path.read_bytes(), True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for an encoding that expat lacks
        raise InputError(f"it is not XML: {error}") from error
    return builder.close()


def read_urdf(path: Path, packages: Path | None) -> Description:
    """The robot in a URDF file, with its own collision filters."""
    robot = parse(path)
    if robot.tag != "robot":
        raise InputError(f"it starts with <{robot.tag}>, and a URDF starts with <robot>")
    links = {_text(link, "name"): link for link in robot.findall("link")}
    joints = tuple(map(_joint, robot.findall("joint")))
    children = [joint.child for joint in joints]
    for name in (*children, *(joint.parent for joint in joints)):
        if name not in links and name != "world":
            raise unknown("link", name, links)
    if len(links) < len(robot.findall("link")) or len({joint.name for joint in joints}) < len(joints):
        raise InputError("two links or two joints have the same name")
    roots = list({*links, *(joint.parent for joint in joints)} - set(children))
    if (
        len(roots) != 1
        or len(set(children)) < len(joints)
        or len(Description("", joints, {}).below(roots[0])) < len(joints)
    ):
        raise InputError("its links do not form one tree")
    limit_solids(len(robot.findall("link/collision")))
    named = {found[1] for mesh in robot.iter("mesh") if (found := PACKAGE.match(mesh.get("filename", "")))}
    fitted, locate = {}, partial(_locate, urdf=path, packages=packages, alone=len(named) < 2)
    for name, link in links.items():
        if own := [_solid(name, part, locate) for part in link.findall("collision")]:
            fitted[name] = tuple(own)
    bare = [name for name, link in links.items() if name not in fitted and link.find("visual") is not None]
    return Description(roots[0], joints, fitted, frozenset(_filters(robot)), notes=unchecked(bare))


def read_srdf(path: Path) -> frozenset[frozenset[str]]:
    """The pairs of links whose collisions an SRDF file disables."""
    return frozenset(_filters(parse(path)))


def _filters(robot: Element) -> Iterator[frozenset[str]]:
    """The pairs that SRDF's tags, or Drake's filter groups, leave unchecked."""
    for pair in robot.findall("disable_collisions"):
        yield frozenset((_text(pair, "link1"), _text(pair, "link2")))
    groups = robot.findall("collision_filter_group")
    members = {_text(group, "name"): [_text(member, "link") for member in group.findall("member")] for group in groups}
    for group in groups:
        for other in group.findall("ignored_collision_filter_group") if group.get("ignore") != "true" else []:
            yield from map(frozenset, product(members[_text(group, "name")], members.get(_text(other, "name"), [])))


def _text(element: Element, key: str) -> str:
    if (value := element.get(key)) is None:
        raise InputError(f"a <{element.tag}> has no {key}")
    return value


def _numbers(element: Element | None, key: str, count: int, default: float | None = None) -> Array:
    if default is not None and (element is None or key not in element.attrib):
        return np.full(count, default)
    assert element is not None
    text = _text(element, key)
    try:
        values = np.array(text.split(), float)
    except ValueError:
        values = np.empty(0)
    if len(values) != count or np.isnan(values).any() or (element.tag != "limit" and np.abs(values).max() > 1e6):
        raise InputError(f"{key} of <{element.tag}> must be {count} finite number{'s' * (count > 1)}, not {text!r:.60}")
    return values


def _origin(element: Element) -> Array:
    return transform(*(_numbers(element.find("origin"), key, 3, 0.0) for key in ("xyz", "rpy")))


def _joint(element: Element) -> Joint:
    name, kind = _text(element, "name"), _text(element, "type")
    if kind not in KINDS:
        raise InputError(f"{name} has an {unknown('joint type', kind, KINDS)}")
    parent, child, axis, limit, mimic = map(element.find, ("parent", "child", "axis", "limit", "mimic"))
    if parent is None or child is None:
        raise InputError(f"{name} needs a parent and a child")
    fixed = Joint(name, _text(parent, "link"), _text(child, "link"), origin=_origin(element))
    if kind == "fixed":
        return fixed
    direction = fixed.axis if axis is None else _numbers(axis, "xyz", 3)
    low, high, speed = (float(_numbers(limit, key, 1, 0.0)[0]) for key in ("lower", "upper", "velocity"))
    if kind == "continuous" or limit is None:
        low, high = -math.inf, math.inf
    if not np.linalg.norm(direction) > 1e-9 or low > high:
        raise InputError(f"{name} has an axis of zero, or a lower limit above its upper one")
    gain, offset = (float(_numbers(mimic, *key)[0]) for key in (("multiplier", 1, 1.0), ("offset", 1, 0.0)))
    follows = None if mimic is None else (_text(mimic, "joint"), gain, offset)
    direction = direction / np.linalg.norm(direction)
    top = speed if speed > 0 else math.inf  # exporters write 0 for a speed that they do not know
    return Joint(name, fixed.parent, fixed.child, KINDS[kind], fixed.origin, direction, (low, high), top, follows)


def _solid(link: str, collision: Element, locate: Callable[[str], Path]) -> Solid:
    shapes = collision.findall("geometry/*")
    if len(shapes) != 1:
        raise InputError(f"a <collision> of {link} must hold one shape, not {len(shapes)}")
    shape = shapes[0]

    def sizes(*keys: str) -> list[float]:
        return [abs(float(_numbers(shape, key, 1)[0])) for key in keys]

    match shape.tag:
        case "sphere":
            own = Solid.sphere(*sizes("radius"))
        case "box":
            own = Solid.box(np.abs(_numbers(shape, "size", 3)) / 2)
        case "cylinder" | "capsule":
            radius, length = sizes("radius", "length")
            own = getattr(Solid, shape.tag)(radius, length / 2)
        case "ellipsoid":
            own = Solid.ellipsoid(np.array(sizes("a", "b", "c")))
        case "mesh":
            own = read_hull(locate(_text(shape, "filename"))).placed(np.diag([*_numbers(shape, "scale", 3, 1.0), 1]))
        case _:
            raise InputError(f"{link} has an {unknown('shape', shape.tag, SHAPES)}")
    return own.placed(_origin(collision))


def _locate(name: str, urdf: Path, packages: Path | None, alone: bool) -> Path:
    """A mesh's file. A package is sought in `packages`, on ROS's paths, and in the folders above the URDF.

    A package that the URDF names `alone` is its own, and its folder may have been renamed.
    """
    scheme, _, rest = name.replace("\\", "/").rpartition("://")
    tried = [urdf.parent / rest]
    if scheme in ("package", "model"):
        ros = [Path(folder) for folder in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if folder]
        ros += [Path(folder, "share") for folder in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if folder]
        given, above = [packages] if packages else [], list(urdf.absolute().parents)
        tried = [folder / rest for folder in (*given, *(own.parent for own in given), *above, *ros)]
        tried += [folder / rest.partition("/")[2] for folder in (*given, *above[:3]) if alone]
    if (found := next((file for file in tried if file.is_file()), None)) is None:
        raise InputError(
            f"the mesh {name} is missing" + ": set packages to the folder that holds its package" * (len(tried) > 1)
        )
    return found
