"""A scene's `[robot]` table."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from handrail import validate
from handrail.errors import InputError, unknown
from handrail.robots.description import Description, Joint, transform
from handrail.robots.mjcf import read_mjcf
from handrail.robots.robot import Robot
from handrail.robots.spheres import TOLERANCE
from handrail.robots.urdf import parse, read_srdf, read_urdf
from handrail.rotations import rotation

HELD_KEYS = ("link", "center", "radius", "size", "name")


def load(path: Path, **options: Any) -> Robot:
    """The robot in a file of either kind."""
    return read_robot(**{kind_of(path): path, **options})


def kind_of(path: Path) -> str:
    """`mjcf` or `urdf`, by the file's first tag."""
    try:
        return "mjcf" if parse(path).tag == "mujoco" else "urdf"
    except (OSError, InputError):
        return "urdf"  # reading it says what is wrong


def read_robot(
    urdf: Path | None = None,
    mjcf: Path | None = None,
    srdf: Path | None = None,
    packages: Path | None = None,
    position: Any = (0, 0, 0),
    rpy: Any = (0, 0, 0),
    tolerance: float = TOLERANCE,
    locked: Any = None,
    exempt: Any = None,
    speed: float = 1.0,
    max_speed: Any = None,
    self_collision: bool = True,
    ignore: Any = (),
    held: Any = (),
) -> Robot:
    """The robot in a URDF or an MJCF file. docs/robots.md describes each key."""
    if (urdf is None) == (mjcf is None):
        raise InputError("give urdf or mjcf, and not both")
    file = path = Path(urdf or mjcf or "")
    try:
        path.stat()
        description = read_urdf(path, packages and Path(packages)) if urdf else read_mjcf(path)
        beside = (path.with_suffix(".srdf"), path.absolute().parent.parent / "srdf" / f"{path.stem}.srdf")
        if filters := srdf or next((found for found in beside if found.is_file()), None):
            description = replace(description, ignored=description.ignored | read_srdf(file := Path(filters)))
    except OSError as error:
        raise InputError(f"{error.filename or file}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    base = transform(validate.vector("position", position, 3))
    base[:3, :3] = rotation(rpy)
    pairs = [
        frozenset(map(description.link, validate.names("each pair of ignore", pair)))
        for pair in _list("ignore", ignore)
    ]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError('ignore must be a list of pairs of links, such as [["wrist", "hand"]]')
    joints = (Joint("", "", description.root, origin=base), *_limited(description, max_speed))
    description = replace(description, root="", joints=joints, ignored=description.ignored | set(pairs))
    description = description.heeding_mimics().locking(_values("locked", locked or {}))
    robot = Robot(description, exempt, speed, self_collision, tolerance)
    for item in _list("held", [held] if isinstance(held, Mapping) else held):
        if not isinstance(item, Mapping) or "link" not in item:
            raise InputError("each held object is a table with a link")
        if stray := [key for key in item if key not in HELD_KEYS]:
            raise unknown("key of held", stray[0], HELD_KEYS)
        robot = robot.holding(**{**item, "name": str(item.get("name", "held object"))})
    return robot


def _limited(description: Description, max_speed: Any) -> list[Joint]:
    """The joints, with the top speeds given for all of them or by name."""
    free = description.free
    tops = {} if max_speed is None else max_speed if isinstance(max_speed, Mapping) else dict.fromkeys(free, max_speed)
    for name, top in _values("max_speed", tops).items():
        validate.number("max_speed", top, 0, strict=True)
        if name not in free:
            raise unknown("joint", name, free)
    return [replace(joint, speed=min(joint.speed, tops.get(joint.name, joint.speed))) for joint in description.joints]


def _values(what: str, table: Any) -> dict[str, float]:
    if not isinstance(table, Mapping):
        raise InputError(f"{what} must be a table of joints and values, not {table!r:.60}")
    return {name: validate.number(f"{what} of {name}", value) for name, value in table.items()}


def _list(what: str, items: Any) -> list[Any]:
    if not isinstance(items, list | tuple):
        raise InputError(f"{what} must be a list, not {items!r:.60}")
    return list(items)
