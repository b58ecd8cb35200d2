"""Mesh files, through trimesh."""

import hashlib
import io
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.cache import cache_folder
from handrail.collada import geometry_only
from handrail.errors import InputError, require
from handrail.geometry.hulls import Solid
from handrail.io.atomic import replacing

MAX_BYTES = 2**28
MAX_TRIANGLES = 5_000_000
SUFFIXES = (".stl", ".obj", ".ply", ".dae", ".glb", ".gltf", ".off")
HULL_FORMAT = 2


def read_mesh(file: Path) -> tuple[Array, Array]:
    """The vertices (vertex, 3) and triangles (triangle, 3) of a file. A DAE file's own unit is applied."""
    content, kind = _content(file), file.suffix.lower()[1:]
    trimesh = require("trimesh", "robots")
    if kind == "dae":
        require("collada", "robots")
    try:
        with warnings.catch_warnings(action="ignore"):
            source = file if kind == "gltf" else io.BytesIO(geometry_only(content) if kind == "dae" else content)
            strict = {"ignore_broken": False} if kind == "dae" else {}
            scene = trimesh.load_scene(source, file_type=kind, process=False, skip_materials=True, **strict)
            mesh = (scene.convert_units("meters") if kind == "dae" and scene.units else scene).to_mesh()
            vertices, faces = np.asarray(mesh.vertices, float), np.asarray(mesh.faces)
    except Exception as error:  # trimesh's readers raise whatever their parsers do
        raise InputError(f"the mesh {file.name} cannot be read: {' '.join(str(error).split())[:120]}") from error
    if len(faces) < _fewest_triangles(content, kind):
        raise InputError(f"the mesh {file.name} is cut short or damaged: some of its faces cannot be read")
    return checked(f"the mesh {file.name}", vertices, faces)


def read_hull(file: Path) -> Solid:
    """The convex hull of a mesh. It is cached on disk, since the libraries that make it take long to import."""
    digest = hashlib.sha256(_content(file)).hexdigest()[:32]
    folder = None if file.suffix.lower() == ".gltf" else cache_folder()  # its numbers lie in other files
    stored = folder and folder / "hulls" / f"{HULL_FORMAT}-{digest}{file.suffix.lower()}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        if stored:
            with np.load(stored) as arrays:
                return Solid(arrays["vertices"], 0.0, arrays["edges"])
    vertices, faces = read_mesh(file)
    hull = Solid.hull(vertices[np.unique(faces)])
    with suppress(OSError, InputError):
        if stored:
            with replacing(stored) as scratch:
                np.savez(scratch, vertices=hull.vertices, edges=hull.edges)
    return hull


def triangles_of(what: str, vertices: Any, faces: Any, solid: bool) -> Array:
    """The corners (triangle, 3, 3) of a mesh. Those of a `solid` one form closed shells."""
    try:
        arrays = np.asarray(vertices, float), np.asarray(faces)
    except (TypeError, ValueError) as error:
        raise InputError("a mesh's vertices and triangles must be tables of numbers") from error
    vertices, faces = checked(what, *arrays)
    if not solid:
        return vertices[faces]
    from handrail.geometry.shells import closed  # scipy takes long to import

    try:
        return closed(vertices, faces.astype(np.int64))
    except InputError as error:
        raise InputError(f"{what}: {error}") from error


def _content(file: Path) -> bytes:
    if file.suffix.lower() not in SUFFIXES:
        raise InputError(f"the mesh {file.name} must end in one of {', '.join(SUFFIXES)}")
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"the mesh {file.name} is larger than {MAX_BYTES // 2**20} MB")
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"the mesh {file}: {error.strerror or error}") from error


def _fewest_triangles(content: bytes, kind: str) -> int:
    """How many a file says that it has. trimesh passes over what it cannot read."""
    if kind == "ply":
        return int(found[1]) if (found := re.search(rb"element\s+face\s+(\d{1,12})", content[: 2**16])) else 0
    if kind == "obj":
        return len(re.findall(rb"^[ \t]*f[ \t]", content, re.MULTILINE))
    return content.lower().count(b"endfacet") if kind == "stl" else 0


def checked(what: str, vertices: Array, faces: Array) -> tuple[Array, Array]:
    """Vertices and triangles that make a mesh, or an error that starts with `what`."""
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or faces.dtype.kind not in "iu" or not len(faces):
        raise InputError(f"{what} has no triangles")
    if len(faces) > MAX_TRIANGLES:
        raise InputError(f"{what} has more than {MAX_TRIANGLES:,} triangles")
    if not 0 <= faces.min() <= faces.max() < len(vertices) or not np.abs(vertices).max() < 1e12:
        raise InputError(f"{what} is damaged: a vertex is missing, or is not a finite number")
    return vertices, faces
