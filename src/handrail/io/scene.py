"""Scene files: TOML, or the same keys in JSON."""

import inspect
import json
import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeVar, get_args

from handrail.constraints import Constraint
from handrail.errors import InputError, naming, unknown
from handrail.registry import MAP_SUFFIXES
from handrail.robots.body import Disc
from handrail.robots.robot import Robot

Scene = TypeVar("Scene")
FORMAT = 1
MAX_CONSTRAINTS = 100_000
MAX_BYTES = 64 * 2**20
KEYS = ("format", "task", "start", "goal", "walls", "steps", "robot", "constraint")
TYPES = {
    "ball": "handrail.constraints:Ball",
    "box": "handrail.constraints:Box",
    "cylinder": "handrail.constraints:Cylinder",
    "capsule": "handrail.constraints:Capsule",
    "mesh": "handrail.constraints:Mesh",
    "plane": "handrail.constraints:Plane",
    "orientation": "handrail.constraints:Orientation",
    "jerk": "handrail.constraints:Jerk",
    "halfspace": "handrail.constraints:HalfSpace",
    "limit": "handrail.constraints:Limit",
    "speed": "handrail.constraints:Speed",
    "acceleration": "handrail.constraints:Acceleration",
    "grid": "handrail.constraints:Grid",
    "moveit": "handrail.io.moveit:read_moveit",
    "map": "handrail.io.maps:read_map",
    "cloud": "handrail.clouds.files:read_cloud",
    "depth": "handrail.clouds.files:read_depth",
}
"""What builds each type of constraint. Its parameters are the table's keys, and those that take a `Path`
are relative to the scene."""
ROBOT = "scene_robot"
"""A builder with this parameter gets the scene's robot. It is no key."""
ROBOTS = dict.fromkeys(("urdf", "mjcf"), "handrail.robots.files:read_robot")
"""What builds a robot whose table has the given key. A table with none of them is a disc."""


class Workcell(NamedTuple):
    """What a builder returns if it makes several constraints, or changes the robot."""

    constraints: list[Constraint]
    robot: Disc | Robot


def read_scene(path: Path, make: Callable[..., Scene]) -> Scene:
    """The scene in a file, as `make` builds it from its arguments. An error starts with the file's name."""
    with naming(path):
        return build_scene(_content(path), path.parent, make)


def named_files(path: Path) -> set[Path]:
    """Every file that a text in the scene's file could stand for. Nothing is loaded."""
    with naming(path):
        waiting, texts = [_content(path)], set()
    for item in waiting:
        if isinstance(item, str) and "." in item and "\0" not in item:
            texts.add(item)
        elif isinstance(item, dict | list):
            waiting.extend(item.values() if isinstance(item, dict) else item)
    return {path.parent / text for text in texts}


def _content(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"a scene file holds at most {MAX_BYTES // 2**20} MB")
    text = path.read_text(encoding="utf-8-sig")
    if not any(line.strip() and not line.lstrip().startswith("#") for line in text.splitlines()):
        raise InputError("the file is empty, and everything would be safe in it")
    return json.loads(text, object_pairs_hook=_distinct) if path.suffix.lower() == ".json" else tomllib.loads(text)


def build_scene(content: Any, folder: Path, make: Callable[..., Scene]) -> Scene:
    """The scene that a file's keys describe."""
    keys = _table("a scene", content)
    keys.pop("$schema", None)  # for editors
    for key in keys:
        if key not in KEYS:
            raise unknown("key", key, KEYS)
    if (version := keys.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"the scene has format {version!r:.20}, and this release reads format {FORMAT}")
    tables = keys.pop("constraint", [])
    if not isinstance(tables, list) or len(tables) > MAX_CONSTRAINTS:
        raise InputError(f"constraint must be a list of at most {MAX_CONSTRAINTS:,} tables: write [[constraint]]")
    if "robot" in keys:
        own = keys["robot"]
        keys["robot"] = _robots(own, folder) if isinstance(own, list) and own else _robot("robot", own, folder)
    if isinstance(task := keys.get("task"), str) and Path(task).suffix.lower() in MAP_SUFFIXES:
        keys["task"] = str(folder / task)
    empty: Any = make(**keys)
    constraints, robot = build_constraints(tables, folder, body := empty.body)
    return make(constraints, **(keys if robot is body else {**keys, "robot": robot}))


def build_constraints(tables: Sequence[Any], folder: Path, robot: Disc | Robot) -> Workcell:
    """The constraints that some tables describe, and the robot as they leave it."""
    constraints: list[Constraint] = []
    for number, table in enumerate(tables, 1):
        built = _constraint(f"constraint {number}", table, folder, robot)
        own, robot = built if isinstance(built, Workcell) else ([built], robot)
        constraints += own
    return Workcell(constraints, robot)


@cache
def parameters(builder: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The keys that a builder takes. One with `**common` also takes those of every constraint."""
    own = {key: value for key, value in inspect.signature(builder).parameters.items() if key != ROBOT}
    named = {key: value for key, value in own.items() if value.kind != value.VAR_KEYWORD}
    return named if len(named) == len(own) else {**inspect.signature(Constraint).parameters, **named}


def _robot(where: str, content: Any, folder: Path) -> Disc | Robot | None:
    table = _table(where, content)
    builder = next((resolve_name(ROBOTS[key]) for key in ROBOTS if key in table), Disc)
    return _call(where, builder, table, folder, [*ROBOTS]) if table else None


def _robots(contents: Sequence[Any], folder: Path) -> Robot:
    """The robots of `[[robot]]` tables, as one. The keys that may concern two of them wait until all are read."""
    tables, robots = [_table(f"robot {i}", content) for i, content in enumerate(contents, 1)], []
    for i, table in enumerate(tables, 1):
        robots.append(_robot(f"robot {i}", {k: v for k, v in table.items() if k not in ("margin", "ignore")}, folder))
        if not isinstance(robots[-1], Robot):
            raise InputError(f"robot {i} needs {' or '.join(ROBOTS)}: a disc cannot share a scene with other robots")
    return resolve_name("handrail.robots.files:combine_tables")(robots, tables)


def _constraint(where: str, content: Any, folder: Path, robot: Disc | Robot) -> Constraint | Workcell:
    table = _table(where, content)
    if "type" not in table:
        raise InputError(f"{where} has no type. Choices: {', '.join(TYPES)}")
    kind = table.pop("type")
    known = str(kind).replace("-", "").replace("_", "")
    if known not in TYPES:
        raise InputError(f"{where}: {unknown('type', kind, TYPES)}")
    return _call(f"{where} ({kind})", resolve_name(TYPES[known]), table, folder, [], robot)


def _call(
    where: str, builder: Callable[..., Any], table: dict[str, Any], folder: Path, hints: list[str], robot: Any = None
) -> Any:
    accepted = parameters(builder)
    try:
        for key, value in table.items():
            if key not in accepted:
                raise unknown("key", key, dict.fromkeys([*accepted, *hints]))
            annotation = accepted[key].annotation
            if isinstance(value, str) and Path in (annotation, *get_args(annotation)):
                table[key] = folder / value
            elif annotation in (Path, str | Path, Path | None, str | Path | None) and not isinstance(value, Path):
                raise InputError(f"{key} must be a path, not {value!r:.60}")
        for key, parameter in accepted.items():
            if parameter.default is parameter.empty and key not in table:
                raise InputError(f"{key} is missing")
        if ROBOT in inspect.signature(builder).parameters:
            table[ROBOT] = robot
        return builder(**table)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _table(what: str, content: Any) -> dict[str, Any]:
    """A copy of a table with its keys, and its words from a fixed list, in lower case."""
    if not isinstance(content, Mapping):
        raise InputError(f"{what} must be a table of keys, not {content!r:.60}")
    table = _distinct([(str(key).strip().lower(), value) for key, value in content.items()])
    return {
        k: v.strip().lower() if k in ("type", "keep", "base") and isinstance(v, str) else v for k, v in table.items()
    }


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a table. JSON would let a repeated key silently drop constraints."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise InputError(f"the key {key!r} appears twice")
        table[key] = value
    return table
