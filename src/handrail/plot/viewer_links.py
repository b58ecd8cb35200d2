"""A robot's links as the 3-D view draws them: as its file shows them, and as they are checked."""

from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError, require
from handrail.geometry.hulls import Solid
from handrail.meshes import read_mesh
from handrail.plot.viewer_meshes import Mesh, directions, grown, hull, merged
from handrail.robots import mjcf
from handrail.robots.chain import Points
from handrail.robots.description import Source
from handrail.robots.elements import text
from handrail.robots.packages import Packages
from handrail.robots.robot import Robot
from handrail.robots.urdf_shapes import read_origin, read_scale, read_solid

HIDDEN_GROUP = 3
"""MuJoCo shows no geom of this group or above."""


def hulls(robot: Robot) -> dict[str, Mesh]:
    """What is checked of each link, in its frame."""
    return {link: merged(map(_solid, own)) for link, own in robot.description.solids.items() if own}


def visuals(robot: Robot) -> dict[str, Mesh]:
    """The visual meshes of each checked link whose files can be read, or else its collision meshes."""
    found: dict[str, Mesh] = {}
    for source in robot.description.sources:
        with suppress(InputError):
            found |= {
                source.prefix + link: own for link, own in (_urdf(*source.urdf) if source.urdf else _mjcf(source))
            }
    return {link: found[link] for link in robot.description.solids if link in found and len(found[link].faces)}


def frames(robot: Robot, links: list[str]) -> Points:
    """For each link, the tips of its three axes and then its origin."""
    return Points(robot.chain, [link for link in links for _ in range(4)], np.tile(np.eye(4, 3), (len(links), 1)))


def poses(corners: Array) -> Array:
    """The matrices (link, 4, 4) of such `frames` at one configuration."""
    corners, matrices = corners.reshape(-1, 4, 3), np.tile(np.eye(4), (corners.size // 12, 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = (corners[:, :3] - corners[:, 3:]).mT, corners[:, 3]
    return matrices


def _solid(solid: Solid) -> Mesh:
    return hull(grown(solid.vertices, solid.radius, directions(3)))


def _urdf(robot: Element, packages: Packages) -> Iterator[tuple[str, Mesh]]:
    subfolder = next((own.get("meshdir", "") for own in robot.findall("mujoco/compiler")), "")
    for link in robot.findall("link"):
        for parts in filter(None, (link.findall("visual"), link.findall("collision"))):
            with suppress(InputError):
                yield text(link, "name"), merged([_urdf_part(part, packages, subfolder) for part in parts])
                break


def _urdf_part(part: Element, packages: Packages, subfolder: str) -> Mesh:
    if (shape := part.find("geometry/mesh")) is None:
        return _solid(read_solid(part, packages, subfolder))
    mesh = Mesh(*read_mesh(packages.locate(text(shape, "filename"), subfolder)))
    return mesh.placed(read_origin(part) @ np.diag([*read_scale(shape), 1]))


def _mjcf(source: Source) -> Iterator[tuple[str, Mesh]]:
    try:
        model = require("mujoco", "arm").MjModel.from_xml_path(str(source.path))
    except ValueError:  # the file has changed since the robot was loaded
        return
    for body, name in [*enumerate(mjcf.body_names(model))][1:]:
        geoms, parts = np.flatnonzero(model.geom_bodyid == body), []
        for geom in geoms[model.geom_group[geoms] < HIDDEN_GROUP].tolist():
            if (index := model.geom_dataid[geom]) < 0:
                parts.append(_solid(mjcf.solid_of(model, geom)))
                continue
            vertices = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]].astype(float)
            faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
            parts.append(Mesh(vertices, faces).placed(mjcf.pose_of(model.geom(geom))))
        yield name, merged(parts)
