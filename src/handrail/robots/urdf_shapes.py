"""The origins and the geometry in a URDF."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from handrail.errors import InputError, unknown
from handrail.geometry.hulls import Solid
from handrail.meshes import read_hull
from handrail.robots.description import Array, transform
from handrail.robots.elements import numbers, only, refuse_misspellings, refuse_other_attributes, text
from handrail.robots.packages import Packages
from handrail.robots.slips import refuse_degrees
from handrail.rotations import rotation

SHAPES = {
    "sphere": ("radius",),
    "box": ("size",),
    "cylinder": ("radius", "length"),
    "capsule": ("radius", "length"),
    "ellipsoid": ("a", "b", "c"),
    "mesh": ("filename", "scale"),
}
"""The attributes of each."""
MILLIMETRE = 1e-3
SPECK = 1.5e-3
"""A mesh that is scaled from millimetres to under this size, in metres, was not in millimetres."""


def read_origin(element: Element) -> Array:
    """The 4x4 matrix of an element's `<origin>`."""
    if (origin := only(element, "origin")) is None:
        return np.eye(4)
    refuse_other_attributes(origin, ("xyz", "rpy", "quat_xyzw"))
    angles = numbers(origin, "rpy", 3, 0.0)
    refuse_degrees("rpy of <origin>", angles)
    matrix = transform(numbers(origin, "xyz", 3, 0.0), angles)
    if "quat_xyzw" in origin.attrib:
        if "rpy" in origin.attrib:
            raise InputError("an <origin> has both rpy and quat_xyzw")
        quaternion = numbers(origin, "quat_xyzw", 4)
        matrix[:3, :3] = rotation(xyzw=quaternion / (np.linalg.norm(quaternion) or 1.0))
    return matrix


def read_solid(part: Element, packages: Packages, subfolder: str) -> Solid:
    """A `<collision>` or a `<visual>`, in its link's frame. A mesh may lie in the `subfolder` beside the URDF."""
    refuse_misspellings(part, ("origin", "geometry"))
    shapes = [shape for shape in part.findall("geometry/*") if shape.tag != "material"]
    if len(shapes) != 1:
        raise InputError(f"a <{part.tag}> must hold one shape, not {len(shapes)}")
    (shape,) = shapes
    if shape.tag not in SHAPES:
        raise unknown("shape", shape.tag, SHAPES)
    refuse_other_attributes(shape, SHAPES[shape.tag])
    if shape.tag == "mesh":
        return _mesh(shape, packages, subfolder).placed(read_origin(part))
    sizes = np.abs([numbers(shape, key, 3 if key == "size" else 1) for key in SHAPES[shape.tag]]).ravel()
    match shape.tag:
        case "sphere":
            solid = Solid.sphere(float(sizes[0]))
        case "box":
            solid = Solid.box(sizes / 2)
        case "ellipsoid":
            solid = Solid.ellipsoid(sizes)
        case _:
            solid = getattr(Solid, shape.tag)(float(sizes[0]), sizes[1] / 2)
    return solid.placed(read_origin(part))


def read_scale(mesh: Element) -> Array:
    """(3,): the scale of a `<mesh>`."""
    return numbers(mesh, "scale", 1 if len(mesh.get("scale", "").split()) == 1 else 3, 1.0) * np.ones(3)


def _mesh(shape: Element, packages: Packages, subfolder: str) -> Solid:
    file = packages.locate(text(shape, "filename"), subfolder)
    if not (scale := read_scale(shape)).all():
        raise InputError(f"the mesh {file.name} has a scale of 0")
    solid = read_hull(file).placed(np.diag([*scale, 1]))
    if math.isclose(abs(scale[0]), MILLIMETRE) and (size := np.ptp(solid.vertices, axis=0).max()) < SPECK:
        raise InputError(f"the mesh {file.name} is {size:.2g} m across after its scale: it is in metres already")
    return solid
