"""The poses and shapes in MoveIt's messages, whether their fields have names or are plain lists."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.errors import InputError, unknown
from handrail.geometry.hulls import Solid
from handrail.meshes import checked, read_mesh
from handrail.rotations import rotation

PRIMITIVES = {"box": 3, "sphere": 1, "cylinder": 2, "cone": 2}
"""The kinds of SolidPrimitive in the order of their numbers, from 1, and how many dimensions each has."""
LISTS = {"primitives": "primitive_poses", "meshes": "mesh_poses", "planes": "plane_poses"}
NOTHING = (None, "", "null", "~")


class Geometry(NamedTuple):
    """A `box`, `sphere`, `cylinder`, `mesh` or `plane`."""

    kind: str
    pose: Array
    """4x4, in its object's frame."""
    numbers: Array
    """A primitive's dimensions, a plane's coefficients, or a mesh's vertices."""
    faces: Array | None = None

    def solid(self) -> Solid:
        """It, or a mesh's convex hull, as a part of a robot."""
        if self.kind == "plane":
            raise InputError("a robot cannot hold a plane")
        if self.kind == "box":
            return Solid.box(self.numbers / 2).placed(self.pose)
        if self.kind == "cylinder":
            return Solid.cylinder(self.numbers[1], self.numbers[0] / 2).placed(self.pose)
        return (Solid.sphere(self.numbers[0]) if self.kind == "sphere" else Solid.hull(self.numbers)).placed(self.pose)


def fields(what: str, value: Any, known: tuple[str, ...] = ()) -> dict[str, Any]:
    """A message. If its `known` fields are given, any other is refused: it might have held geometry."""
    if value in NOTHING:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{what} must have named fields, not {value!r:.60}")
    if stray := [key for key in value if known and key not in known]:
        raise unknown(f"field of {what}", stray[0], known)
    return value


def items(message: dict[str, Any], key: str) -> list[Any]:
    """A field that is a list. One that is absent is empty."""
    if (value := message.get(key)) not in NOTHING and not isinstance(value, list):
        raise InputError(f"{key} must be a list, not {value!r:.60}")
    return value if isinstance(value, list) else []


def numbers(what: str, value: Any, count: int, axes: str = "xyzw") -> Array:
    """(count,): a list of numbers, or the fields x, y, z and w."""
    if isinstance(value, dict) and set(value) == set(axes[:count]):
        value = [value[axis] for axis in axes[:count]]
    try:
        return validate.vector(what, [*map(float, value)] if isinstance(value, list) else value, count)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be {count} finite number{'s' * (count > 1)}, not {value!r:.60}") from None


def is_true(what: str, value: Any) -> bool:
    """A flag."""
    if (word := str(value).lower()) not in ("true", "false", "1", "0"):
        raise InputError(f"{what} must be true or false, not {value!r:.60}")
    return word in ("true", "1")


def pose_of(message: Any) -> Array:
    """The 4x4 matrix of a Pose or a Transform. A quaternion of zeros, as in one that was never set, is no turn."""
    names = ("translation", "rotation") if "translation" in fields("a pose", message) else ("position", "orientation")
    own, matrix = fields("a pose", message, names), np.eye(4)
    quaternion = numbers(names[1], own.get(names[1], [0, 0, 0, 0]), 4)
    matrix[:3, :3] = rotation(xyzw=quaternion if quaternion.any() else None)
    matrix[:3, 3] = numbers(names[0], own.get(names[0]), 3)
    return matrix


def geometries(message: dict[str, Any], folder: Path) -> Iterator[Geometry]:
    """The shapes of a CollisionObject, in the frame of its header."""
    origin = np.eye(4) if message.get("pose") in NOTHING else pose_of(message["pose"])
    for key, other in LISTS.items():
        shapes, poses = items(message, key), items(message, other)
        if len(poses) != len(shapes) and (poses or len(shapes) > 1 or "pose" not in message):
            raise InputError(f"it has {len(shapes)} {key} and {len(poses)} {other}")
        for index, shape in enumerate(shapes):
            pose = origin @ pose_of(poses[index]) if poses else origin
            if key == "planes":
                yield Geometry("plane", pose, numbers("coef", fields("a plane", shape, ("coef",)).get("coef"), 4))
            else:
                yield _primitive(shape, pose) if key == "primitives" else _mesh(shape, pose, folder)


def _primitive(message: Any, pose: Array) -> Geometry:
    shape = fields("a primitive", message, ("type", "dimensions", "polygon"))
    kind = str(shape.get("type")).lower()
    kind = {str(number): name for number, name in enumerate([*PRIMITIVES, "prism"], 1)}.get(kind, kind)
    if kind not in PRIMITIVES:
        raise unknown("primitive", kind, PRIMITIVES)
    sizes = numbers(f"the dimensions of a {kind}", shape.get("dimensions"), PRIMITIVES[kind])
    validate.number(f"each dimension of a {kind}", sizes.min(), 0)
    if kind != "cone":
        return Geometry(kind, pose, sizes)
    corners = Solid.cylinder(sizes[1], sizes[0] / 2).vertices  # a cone counts as the pyramid round it
    base = corners[: len(corners) // 2]
    side = np.arange(len(base))
    faces = [np.column_stack([side, np.roll(side, way), 0 * side + len(base) + (way > 0)]) for way in (-1, 1)]
    return Geometry("mesh", pose, np.vstack([base, np.outer([0.5, -0.5], [0, 0, sizes[0]])]), np.vstack(faces))


def _mesh(message: Any, pose: Array, folder: Path) -> Geometry:
    """A Mesh message or, as Robowflex writes it, a `resource` whose `dimensions` scale it."""
    shape = fields("a mesh", message, ("vertices", "triangles", "resource", "dimensions"))
    if "resource" in shape:
        vertices, faces = read_mesh(_resource(str(shape["resource"]), folder))
        return Geometry("mesh", pose, vertices * numbers("dimensions", shape.get("dimensions", [1, 1, 1]), 3), faces)
    corners = (own.get("vertex_indices") if isinstance(own, dict) else own for own in items(shape, "triangles"))
    faces = np.array([numbers("a triangle", own, 3) for own in corners])
    if (faces % 1).any() or np.abs(faces).max(initial=0) > 2**32:
        raise InputError("a triangle's corners must be indices of vertices")
    vertices = np.array([numbers("a vertex", own, 3) for own in items(shape, "vertices")])
    return Geometry("mesh", pose, *checked("its mesh", vertices, faces.astype(int)))


def _resource(address: str, folder: Path) -> Path:
    if not address.startswith("package://"):
        return folder / address.removeprefix("file://")
    name = address.removeprefix("package://")
    for parent in (folder, *folder.absolute().parents):
        if (parent / name).is_file():
            return parent / name
    raise InputError(f"{address} is not found: put its package in a folder above this file")
