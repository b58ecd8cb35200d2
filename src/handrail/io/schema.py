"""The JSON schema of scene files, from the parameters of their builders.

`python -m handrail.io.schema` writes `scene.schema.json` anew.
"""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from types import NoneType
from typing import Any, get_args

from handrail.io.atomic import write_json
from handrail.io.scene import FORMAT, ROBOTS, TYPES, parameters
from handrail.robots.body import Disc
from handrail.robots.files import BASES
from handrail.robots.units import UNITS

FILE = Path(__file__).parent.parent / "scene.schema.json"
KINDS = {float: "number", int: "integer", bool: "boolean", str: "string", Path: "string"}
NUMBERS = {"type": "array", "items": {"type": "number"}, "minItems": 1}
NAMES = {"type": ["array", "string"], "items": {"type": "string"}}
BY_NAME: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("center", "size", "normal", "velocity", "origin", "position"), NUMBERS),
    **dict.fromkeys(("rpy", "xyzw", "axis", "direction"), NUMBERS),
    "min": {**NUMBERS, "type": ["number", "array"]},
    "max": {**NUMBERS, "type": ["number", "array"]},
    "track": {"type": "array", "items": NUMBERS, "minItems": 2},
    **dict.fromkeys(("on", "links", "allow"), NAMES),
    "keep": {"enum": ["in", "out"]},
    "base": {"enum": list(BASES)},
    "units": {"enum": list(UNITS)},
    **{key: {"type": "object"} for key in ("args", "readings")},
}


def _table(builder: Callable[..., Any], **fixed: Any) -> dict[str, Any]:
    keys, properties = parameters(builder), {key: {"const": value} for key, value in fixed.items()}
    for key, parameter in keys.items():
        kinds = [
            KINDS.get(kind) for kind in get_args(parameter.annotation) or [parameter.annotation] if kind is not NoneType
        ]
        properties[key] = BY_NAME.get(key) or ({"type": sorted(set(map(str, kinds)))} if all(kinds) else {})
    required = [*fixed, *(key for key, parameter in keys.items() if parameter.default is parameter.empty)]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def schema() -> dict[str, Any]:
    """What a scene file may hold."""
    robots = [_table(resolve_name(builder)) for builder in dict.fromkeys(ROBOTS.values())]
    constraints = [_table(resolve_name(builder), type=name) for name, builder in TYPES.items()]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A Handrail scene",
        "type": "object",
        "properties": {
            "$schema": {"type": "string"},
            "format": {"const": FORMAT},
            "task": {"type": "string"},
            "start": NUMBERS,
            "goal": NUMBERS,
            "walls": {"type": "boolean"},
            "steps": {"type": "integer", "minimum": 1},
            "robot": {"anyOf": [_table(Disc), *robots, {"type": "array", "items": {"anyOf": robots}, "minItems": 1}]},
            "constraint": {"type": "array", "items": {"oneOf": constraints}},
        },
        "additionalProperties": False,
    }


if __name__ == "__main__":
    write_json(FILE, schema())
