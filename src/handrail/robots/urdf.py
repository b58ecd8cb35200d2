"""URDF files."""

from collections.abc import Collection
from dataclasses import replace
from xml.etree.ElementTree import Element

from handrail.errors import InputError, naming, unknown
from handrail.robots.description import Description, Joint, limit_size
from handrail.robots.elements import refuse_misspellings, text
from handrail.robots.packages import IN_PACKAGE, Packages
from handrail.robots.srdf import allowed_pairs
from handrail.robots.urdf_joints import controlled, read_joint
from handrail.robots.urdf_shapes import read_solid

VERSIONS = ("1.0", "1.1", "1.2")
UNDERSTOOD = ("link", "joint", "material", "transmission", "gazebo", "ros2_control")
OLD_MACROS = ("include", "macro", "property")
"""Xacro's tags, from when they needed no prefix."""


def read_urdf(robot: Element, packages: Packages, exempt: Collection[str] = ()) -> Description:
    """The robot in a URDF, with its own collision filters.

    A link with no collision geometry has its visual geometry, which may be unreadable only if the link is `exempt`.
    """
    if robot.tag != "robot":
        raise InputError(f"it starts with <{robot.tag}>, and a URDF starts with <robot>")
    if (version := robot.get("version", VERSIONS[0]).strip()) not in VERSIONS:
        raise unknown("URDF version", version, VERSIONS)
    links = {text(link, "name"): link for link in robot.findall("link")}
    if not links:
        raise InputError("it has no links. If it only defines macros, load the file that calls them")
    parts = {name: link.findall("collision") or link.findall("visual") for name, link in links.items()}
    limit_size(len(robot.findall("joint")), sum(map(len, parts.values())))
    _refuse_strays(robot)
    description = controlled(_tree(robot, links, version), robot)
    for name in exempt:
        description.link(name)
    packages.named |= {
        found[1] for mesh in robot.iter("mesh") if (found := IN_PACKAGE.search(mesh.get("filename", "")))
    }
    subfolder = next((own.get("meshdir", "") for own in robot.findall("mujoco/compiler")), "")
    solids, notes = {}, description.notes
    for name, own in parts.items():
        drawn = bool(own) and own[0].tag == "visual"
        try:
            with naming(name):
                refuse_misspellings(links[name], ("collision", "visual"))
                solids[name] = tuple(read_solid(part, packages, subfolder) for part in own)
        except InputError as error:
            if not drawn:
                raise
            if name not in exempt:
                raise InputError(f"{error}. The link has only visual geometry: to leave it out, exempt it") from error
            notes += (f"{name} is unchecked: it has only visual geometry, which cannot be read.",)
    fitted = {name: solids[name] for name in links if solids.get(name)}
    return replace(description, solids=fitted, ignored=allowed_pairs(robot, fitted), notes=notes)


def _tree(robot: Element, links: Collection[str], version: str) -> Description:
    joints: list[Joint] = []
    for element in robot.findall("joint"):
        with naming(text(element, "name")):
            joints += read_joint(element, version)
        for name in (text(end, "link") for end in element if end.tag in ("parent", "child")):
            if name not in links and name != "world":
                raise unknown("link", name, links)
    for what, names in (
        ("links", [text(own, "name") for own in robot.findall("link")]),
        ("joints", [own.name for own in joints]),
    ):
        if len(set(names)) < len(names):
            raise InputError(f"two {what} are named {next(name for name in names if names.count(name) > 1)}")
    children = {joint.child for joint in joints}
    roots = sorted({*links, *(joint.parent for joint in joints)} - children)
    if len(roots) > 1:
        raise InputError(f"its links do not form one tree: no joint leads to {' or '.join(roots[:8])}")
    description = Description("".join(roots), tuple(joints), {})
    if len(children) < len(joints) or len(description.below(description.root)) < len(joints) or not roots:
        raise InputError("its links do not form one tree")
    fixed = {joint.name for joint in joints if joint.kind == "fixed"}
    still = [own for own in description.moving.values() if own.mimic and own.mimic[0] in fixed]
    return description.changing({own.name: own.locked(own.mimic[2]) for own in still if own.mimic})


def _refuse_strays(robot: Element) -> None:
    """Raise for what would add to the robot, and stands where it is not read."""
    refuse_misspellings(robot, UNDERSTOOD)
    for tag in (*OLD_MACROS, "collision"):
        if robot.find(tag) is not None:
            raise InputError(f"<{tag}> cannot stand in <robot>" + f": write <xacro:{tag}>" * (tag in OLD_MACROS))
    for owner in (*robot.findall("link"), *robot.findall("joint")):
        for stray in ("link", "joint", "visual/collision", "inertial/collision", "collision/collision", "geometry"):
            if owner.find(stray) is not None:
                raise InputError(
                    f"{text(owner, 'name')}: <{stray.rpartition('/')[2]}> stands where it would be skipped"
                )
