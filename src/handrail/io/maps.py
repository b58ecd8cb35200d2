"""Floor plans: ROS map_server's YAML with its image, and Moving AI's `.map`."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.constraints.grid import MAX_CELLS, Grid
from handrail.errors import InputError, require, unknown
from handrail.io.yaml_text import read_documents

MODES = ("trinary", "scale", "raw")
PASSABLE, IMPASSABLE = ".GS", "@OTW"
UNKNOWN_GREY = 205 / 255
"""The shade that map savers give an unknown cell, whatever thresholds they write beside it."""


def read_map(file: str | Path, resolution: float | None = None, origin: Any = None, **common: Any) -> Grid:
    """The walls of a map. Whatever is not known to be free is a wall, and so is all that lies outside the map.

    A Moving AI map has no scale: its cells are 1 wide unless `resolution` is given, x runs along its rows, and y up
    from its last row. `resolution` and `origin` take the place of a ROS map's own.
    """
    path = Path(file)
    try:
        if path.stat().st_size > 2 * MAX_CELLS:
            raise InputError(f"a map holds at most {MAX_CELLS:,} cells")
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() not in (".map", ".yaml", ".yml"):
            raise InputError("a map is a ROS .yaml or a Moving AI .map")
        free, scale, (x, y, yaw) = _moving_ai(text) if path.suffix.lower() == ".map" else _ros(text, path.parent)
        if resolution is None and origin is None and not common:
            return _shared(free.tobytes(), free.shape, scale, (x, y), yaw)
        corner = (x, y) if origin is None else origin
        return Grid(~free[::-1].T, scale if resolution is None else resolution, corner, yaw, **common)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; for a ROS map, give its .yaml") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@lru_cache(maxsize=4)
def _shared(free: bytes, shape: tuple[int, ...], scale: float, corner: tuple[float, float], yaw: float) -> Grid:
    """One grid for one content, since indexing it costs more than reading it."""
    return Grid(~np.frombuffer(free, dtype=bool).reshape(shape)[::-1].T, scale, corner, yaw)


def _moving_ai(text: str) -> tuple[np.ndarray, float, list[float]]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    marker = next((i for i, line in enumerate(lines) if line.lower() == "map"), None)
    if marker is None:
        raise InputError("no line says `map`")
    header = {words[0]: words[-1] for line in lines[:marker] if (words := line.lower().split())}
    rows = [line.upper() for line in lines[marker + 1 :]]
    for key, sizes in (("height", [len(rows)]), ("width", map(len, rows))):
        for size in sizes:
            if header.get(key, "").lstrip("0") != str(size):
                raise InputError(f"the header gives the {key} as {header.get(key, 'nothing')}, and the cells as {size}")
    if strange := set("".join(rows)) - set(PASSABLE + IMPASSABLE):
        raise unknown("terrain", min(strange), PASSABLE + IMPASSABLE)
    cells = np.frombuffer("".join(rows).encode(), dtype=np.uint8).reshape(len(rows), -1)
    return np.isin(cells, list(PASSABLE.encode())), 1.0, [0.0, 0.0, 0.0]


def _ros(text: str, folder: Path) -> tuple[np.ndarray, float, list[float]]:
    images, documents = require("PIL.Image", "maps"), read_documents(text, "maps")
    if len(documents) > 1:
        raise InputError(f"it must describe one map, and has {len(documents)} documents")
    content = documents[0] if documents else None
    keys = {str(key).lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    for key in ("image", "resolution", "origin", "free_thresh", "occupied_thresh"):
        if key not in keys:
            raise InputError(f"{key} is missing")
    mode, negate = str(keys.get("mode", "trinary")).lower(), str(keys.get("negate", "0")).lower()
    if mode not in MODES:
        raise unknown("mode", mode, MODES)
    if negate not in ("0", "1", "false", "true"):
        raise InputError(f"negate must be 0 or 1, not {negate!r:.40}")
    if not isinstance(keys["origin"], list) or len(keys["origin"]) != 3:
        raise InputError("origin must be [x, y, yaw]")
    low, high = (_number(key, keys[key]) for key in ("free_thresh", "occupied_thresh"))
    if not 0 <= low <= high <= 1:
        raise InputError(f"free_thresh {low:g} and occupied_thresh {high:g} must rise within 0 to 1")
    try:
        with images.open(folder / str(keys["image"]).replace("\\", "/")) as image:
            if image.width * image.height > MAX_CELLS:
                raise InputError(f"a map holds at most {MAX_CELLS:,} cells")
            if image.mode.startswith("I"):
                shade, opaque = np.asarray(image) / 65535, np.True_
            else:
                pixels = np.asarray(image.convert("RGBA"))
                shade, opaque = pixels[..., :3].mean(-1, dtype=np.float32) / 255, pixels[..., 3] == 255
    except (images.DecompressionBombError, ValueError, SyntaxError) as error:
        raise InputError(f"its image cannot be read: {error}") from error
    occupancy = shade * 2.55 if mode == "raw" else shade if negate in ("1", "true") else 1 - shade
    origin = [_number("origin", value) for value in keys["origin"]]
    unknown_cells = (mode != "raw") & (np.abs(1 - occupancy - UNKNOWN_GREY) < 0.5 / 255)
    return (occupancy < low) & opaque & ~unknown_cells, _number("resolution", keys["resolution"]), origin


def _number(what: str, text: Any) -> float:
    try:
        return validate.number(what, float(text))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a finite number, not {text!r:.40}") from error
