"""The numbers in cloud files and depth images. Libraries parse them; this checks sizes before and counts after."""

import io
import itertools
import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from handrail.clouds.arrays import MAX_POINTS, allowed, as_points
from handrail.clouds.camera import MAX_PIXELS
from handrail.clouds.xyz import read_xyz
from handrail.errors import InputError, require
from handrail.io.reading import reading

MAX_BYTES = 2**31
MAX_FIELDS = 4096
ON_FACES = 100_000
"""The points that are strewn over a mesh, whose vertices alone may lie far apart."""
TEXT = (".xyz", ".xyzn", ".xyzrgb", ".txt", ".csv", ".tsv", ".pts", ".asc")


def read_points(path: str | Path, scale: float | None = None) -> np.ndarray:
    """The finite points (n, 3) of a PCD, PLY, NPY or text file, times `scale`."""
    path = Path(path)
    suffix = path.suffix.lower()
    with reading(path, MAX_BYTES):
        if suffix in TEXT:
            points = read_xyz(path, scale is not None)
        elif suffix == ".npy":
            points = _array(path, 16 * MAX_POINTS)
            as_points(points.shape)
            if points.ndim == 2 and len(points) == 3 < points.shape[1]:
                raise InputError(f"its array must have shape (n, 3), not {points.shape}")
            points = points[..., :3].reshape(-1, 3)
        elif suffix in (".pcd", ".ply"):
            with path.open("rb") as file:
                points = _pcd(file) if suffix == ".pcd" else _ply(file)
        else:
            raise InputError(f"a cloud file ends in .pcd, .ply, .npy, {', '.join(TEXT)}")
        allowed(len(points))
        points = np.multiply(points, scale or 1.0, dtype=np.float64)
        return points.compress(np.isfinite(points).all(1), 0)


def read_image(path: str | Path) -> np.ndarray:
    """A depth image in its own units: a 16-bit or float PNG, TIFF or PGM, or an NPY file."""
    path = Path(path)
    with reading(path, MAX_BYTES):
        if path.suffix.lower() == ".npy":
            return np.array(_array(path, MAX_PIXELS))
        with require("PIL.Image", "clouds").open(path, formats=["PNG", "TIFF", "PPM"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"a depth image has at most {MAX_PIXELS:,} pixels")
            if image.mode[0] not in "IF":
                raise InputError(f"a picture in mode {image.mode} does not hold depth: save the 16-bit or float image")
            return _pgm(path, image) if image.format == "PPM" and image.mode[0] == "I" else np.array(image)


def _pgm(path: Path, image: Any) -> np.ndarray:
    """The samples of a 16-bit PGM as stored, after the header that Pillow has read. It would stretch them to 65535."""
    decoder, _, offset, _ = image.tile[0]
    data, count = path.read_bytes()[offset:], image.width * image.height
    if decoder == "ppm_plain":
        samples = np.array(re.sub(rb"#[^\r\n]*", b"", data).split(None, count)[:count]).astype(np.uint16)
    else:
        samples = np.frombuffer(data, ">u2", min(count, len(data) // 2)).astype(np.uint16)
    if len(samples) < count:
        raise InputError(f"its header promises {count:,} pixels, and it holds {len(samples):,}")
    return samples.reshape(image.height, image.width)


def _array(path: Path, most: int) -> np.ndarray:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.dtype.kind not in "fiu" or array.size > most:
        raise InputError(f"its array must hold at most {most:,} plain numbers, not {array.size:,} of {array.dtype}")
    return array


def _complete(points: np.ndarray, count: int) -> np.ndarray:
    if points.shape != (count, 3):
        raise InputError(f"its header promises {count:,} points, and it holds {len(points):,}")
    return points


def _header(file: BinaryIO, last: str) -> list[str]:
    """The lines up to the one that starts with `last`."""
    lines = []
    for line in itertools.islice(iter(lambda: file.readline(2**16), b""), MAX_FIELDS):
        lines.append(line.decode("utf-8-sig", "replace").strip())
        if lines[-1].lower().startswith(last.lower()):
            return lines
    raise InputError(f"its header has no {last} line")


def _pcd(file: BinaryIO) -> np.ndarray:
    pypcd = require("pypcd4", "clouds")
    keys = {words[0].upper(): words[1:] for line in _header(file, "DATA") if (words := line.split())}
    names = [name.lower() for name in keys.get("FIELDS", [])]
    counts = [int(count) for count in keys.get("COUNT", ["1"] * len(names))]
    if not len(names) == len(counts) == len(keys.get("SIZE", [])) == len(keys.get("TYPE", [])):
        raise InputError("its header must have a SIZE, a TYPE and a COUNT for each of its FIELDS")
    if any(names.count(axis) != 1 or counts[names.index(axis)] != 1 for axis in "xyz"):
        raise InputError(f"its fields must include x, y and z, and are {' '.join(names):.100}")
    # pypcd4 refuses a field that takes no room, and cuts the line short at an unusual name.
    kept = [i for i, count in enumerate(counts) if count]
    fields: dict[str, list[str]] = {
        "FIELDS": [names[i] if names[i] in ("x", "y", "z") else f"field{i}" for i in kept],
        "COUNT": [str(counts[i]) for i in kept],
        **{key: [keys[key][i].upper() for i in kept] for key in ("SIZE", "TYPE")},
        **{key: [word.lower() for word in keys[key]] for key in ("WIDTH", "HEIGHT", "POINTS", "DATA") if key in keys},
    }
    header = pypcd.MetaData.parse_header([" ".join([key, *words]) for key, words in fields.items()])
    count = allowed(header.points)
    if sum(counts) > MAX_FIELDS or count * header.build_dtype().itemsize > MAX_BYTES:
        raise InputError(f"its points take more than {MAX_FIELDS:,} numbers each, or {MAX_BYTES // 2**30} GB in all")
    if count != header.width * header.height:
        raise InputError(f"its header gives {count:,} points, and {header.width:,} x {header.height:,}")
    if header.data == "ascii":
        return _complete(_pcd_text(file, names, counts), count)
    whole = io.BytesIO(header.compose_header().encode() + file.read())
    data = pypcd.PointCloud.from_fileobj(whole).pc_data
    return _complete(np.stack([data[axis] for axis in "xyz"], 1), count)


def _pcd_text(file: BinaryIO, names: list[str], counts: list[int]) -> np.ndarray:
    """pypcd4 takes only single spaces between numbers. Some writers leave the padding `_` out of the rows."""
    first = next((line for line in file if line.strip()), b"")
    unpadded = [0 if name == "_" else count for name, count in zip(names, counts, strict=True)]
    layout = next((own for own in (counts, unpadded) if sum(own) == len(first.split())), None)
    if layout is None and first:
        raise InputError(f"its first row has {len(first.split())} numbers, and its header gives {sum(counts)}")
    columns = [sum((layout or counts)[: names.index(axis)]) for axis in "xyz"]
    return np.loadtxt(itertools.chain([first], file), usecols=columns, ndmin=2).reshape(-1, 3)


def _ply(file: BinaryIO) -> np.ndarray:
    text = "\n".join(_header(file, "end_header"))
    counts = {name: allowed(int(count)) for name, count in re.findall(r"(?m)^element\s+(\S+)\s+(\d+)$", text)}
    if "vertex" not in counts:
        raise InputError("it has no vertex element")
    if re.search(r"(?m)^format\s+ascii", text) and counts.get("face"):  # trimesh reads as many faces as there are
        records = [line for line in file if line.strip()]
        last = records[-1].split() if records and [*counts][-1] == "face" else [b"0"]
        if len(records) < sum(counts.values()) or len(last) <= int(last[0]):
            raise InputError(f"its header promises {counts['face']:,} faces, and it is cut short")
    file.seek(0)
    content = require("trimesh.exchange.ply", "clouds").load_ply(file, fix_texture=False, skip_materials=True)
    points = _complete(np.asarray(content.get("vertices", np.empty((0, 3))), np.float64), counts["vertex"])
    if not counts.get("face"):
        return points
    mesh = require("trimesh", "clouds").Trimesh(points, content["faces"], process=False)
    mesh.update_faces(np.isfinite(mesh.area_faces))
    if not mesh.area:
        return points
    rims = np.linalg.norm(mesh.triangles - np.roll(mesh.triangles, 1, 1), axis=2).sum(1)
    weights = mesh.area_faces + rims * np.sqrt(mesh.area / ON_FACES) / 4  # a sliver gets points along its length
    return np.vstack([points, require("trimesh.sample", "clouds").sample_surface(mesh, ON_FACES, weights, seed=0)[0]])
