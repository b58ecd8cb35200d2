"""The scene types `cloud` and `depth`."""

from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.clouds.arrays import rigid
from handrail.clouds.camera import Camera
from handrail.clouds.cloud import BOUNDED, Cloud
from handrail.clouds.formats import read_image, read_points
from handrail.clouds.live import LiveCloud
from handrail.clouds.removal import clean
from handrail.clouds.xyz import read_matrix
from handrail.constraints.base import Constraint
from handrail.errors import InputError
from handrail.io.reading import reading
from handrail.io.scene import build_constraints
from handrail.robots.body import Disc
from handrail.robots.robot import Robot

Matrix = list | np.ndarray | Path
MAX_MATRIX_BYTES = 2**20


def read_cloud(
    file: str | Path,
    scale: float | None = None,
    pose: Matrix | None = None,
    radius: float | None = None,
    resolution: float | None = None,
    bounds: Any = None,
    isolation: float | None = None,
    ignore: Any = (),
    joints: Any = None,
    padding: float = 0.02,
    reach: float | None = None,
    *,
    scene_robot: Disc | Robot | None = None,
    **common: Any,
) -> Cloud:
    """The cloud in a file, times `scale` and then moved by `pose`. `Cloud` and `clean` explain the other keys."""
    place = rigid(_matrix(pose))
    points = read_points(file, None if scale is None else validate.number("scale", scale, 0, strict=True))
    if not len(points):
        raise InputError(f"{file}: it has no valid point, and an empty cloud is not free space")
    if pose is not None:
        points = points @ place[:3, :3].T + place[:3, 3]
    robot = None if joints is None else scene_robot
    points = clean(points, robot, joints, ignore=_shapes(ignore), bounds=bounds, padding=padding, isolation=isolation)
    cloud = Cloud(points, radius, resolution, reach, **common)
    cloud.notes += () if bounds is None else (BOUNDED,)
    return cloud


def read_depth(
    file: str | Path,
    intrinsics: Matrix,
    pose: Matrix | None = None,
    scale: float | None = None,
    noise: float = 0.002,
    resolution: float | None = None,
    bounds: Any = None,
    speckle: int = 6,
    ignore: Any = (),
    joints: Any = None,
    padding: float = 0.01,
    reach: float | None = None,
    *,
    min_range: float = 0.0,
    max_range: float | None = None,
    shadows: bool = True,
    scene_robot: Disc | Robot | None = None,
    **common: Any,
) -> Cloud:
    """The cloud in a depth image, which never goes stale. `Camera` and `LiveCloud` explain the keys."""
    camera = Camera(_matrix(intrinsics), _matrix(pose), scale, noise, min_range, max_range)
    robot = None if joints is None else scene_robot
    options = {"resolution": resolution, "bounds": bounds, "padding": padding, "speckle": speckle, "reach": reach}
    cloud = LiveCloud(camera, robot, shadows=shadows, clock=float, **options, **common)  # a clock that stands at 0
    cloud.update(read_image(file), joints, ignore=_shapes(ignore))
    if fault := cloud.fault():
        raise InputError(f"{file}: {fault}")
    return cloud


def _matrix(value: Any) -> Any:
    """A matrix given in place, or the one in a text or NPY file."""
    if not isinstance(value, str | Path):
        return value
    with reading(path := Path(value), MAX_MATRIX_BYTES):
        return np.load(path, allow_pickle=False) if path.suffix.lower() == ".npy" else read_matrix(path)


def _shapes(ignore: Any) -> list[Constraint]:
    """Shapes from tables like a scene's own."""
    items = list(ignore) if isinstance(ignore, list | tuple) else [ignore]
    tables = [item for item in items if not isinstance(item, Constraint)]
    if any(isinstance(table, dict) and "file" in table for table in tables):
        raise InputError("ignore takes balls, boxes and half-spaces")
    try:
        built = build_constraints(tables, Path(), Disc()).constraints
    except InputError as error:
        raise InputError(f"ignore: {error}") from error
    return [*built, *(item for item in items if isinstance(item, Constraint))]
