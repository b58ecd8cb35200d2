"""COLLADA files, cut down to their geometry.

A strict reader refuses the broken materials that real files have, and a lenient one drops broken geometry without a
word. With only the geometry left, the strict one will do.
"""

import math
from xml.etree import ElementTree

from handrail.errors import InputError

APPEARANCE = {
    "bind_material", "extra", "instance_camera", "instance_light", "library_animations", "library_cameras",
    "library_controllers", "library_effects", "library_images", "library_lights", "library_materials",
}  # fmt: skip
SKIPPED = {"skew", "instance_controller", "convex_mesh", "spline", "brep"}
"""These give or move geometry, and pycollada passes over them."""


def geometry_only(content: bytes) -> bytes:
    """The same file with no appearance, and with the holes in its polygons filled."""
    root = ElementTree.fromstring(content.lstrip())
    for parent in root.iter():
        parent[:] = [child[0] if _tag(child) == "ph" else child for child in parent if _tag(child) not in APPEARANCE]
        if (tag := _tag(parent)) in SKIPPED:
            raise InputError(f"<{tag}> is not supported")
        if tag == "unit" and not 0 < float(parent.get("meter", 1)) < math.inf:
            raise InputError("its unit must be above 0")
    units = {float(own.get("meter", 1)) for own in root.iterfind(".//{*}asset/{*}unit")}
    if units - {float(own.get("meter", 1)) for own in root.iterfind("{*}asset/{*}unit")} - {1.0}:
        raise InputError("its parts have units of their own, which is not supported")
    return ElementTree.tostring(root)


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
