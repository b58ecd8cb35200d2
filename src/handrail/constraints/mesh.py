"""A triangle mesh as an obstacle. It may be concave."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.constraints.fixed import Fixed
from handrail.constraints.shape import Shape
from handrail.errors import InputError
from handrail.geometry.forms import Elements
from handrail.geometry.tables import HOLLOW, MESH
from handrail.meshes import read_mesh, triangles_of


class Mesh(Shape):
    """The solid that a mesh encloses, with its holes closed. The file's origin stands at `center`.

    Args:
        file: an STL, OBJ, PLY or DAE file, or a pair of vertices (vertex, 3) and triangles (triangle, 3).
        scale: metres in a unit of the file, or three such numbers along its axes.
        solid: false makes it a surface with no inside, such as the scan of a room.
    """

    kind = "mesh"
    dimension = 3
    curvature = "euclidean"
    file, scale, solid, triangles = (Fixed() for _ in range(4))
    _placed: tuple[Array, Elements] | None = None

    def __init__(
        self,
        file: str | Path,
        center: Any = (0, 0, 0),
        rpy: Any = None,
        xyzw: Any = None,
        scale: Any = 1.0,
        solid: bool = True,
        **common: Any,
    ) -> None:
        self.place(center, rpy, xyzw)
        super().__init__(**common)
        scales = validate.vector("scale", scale if np.ndim(scale) else [scale] * 3, 3)
        if not scales.all():
            raise InputError("scale must not be 0")
        if not validate.flag("solid", solid) and self.keep == "in":
            raise InputError("only a solid mesh has an inside to keep in")
        if isinstance(file, str | PathLike):
            what, (vertices, faces) = f"the mesh {Path(file).name}", read_mesh(Path(file))
        elif isinstance(file, list | tuple) and len(file) == 2:
            what, (vertices, faces) = "the mesh", file
        else:
            raise InputError(f"a mesh is a file, or a pair of vertices and triangles, not {file!r:.60}")
        vars(self).update(solid=solid, triangles=triangles_of(what, vertices, faces, solid) * scales)

    def compiled_form(self, on_linkage: bool) -> Elements:
        if self._placed is None or self._placed[0] is not self.center:
            facets, interior = self.triangles @ self.pose[:3] + self.pose[3], MESH if self.solid else HOLLOW
            self._placed = self.center, Elements.of_facets(facets, interior=interior, inverted=self.keep == "in")
        return self._placed[1]
