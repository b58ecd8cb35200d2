"""ROS messages of joints, as YAML has them: one JointTrajectory, or a series of JointStates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from handrail.errors import InputError
from handrail.io.frames import MemoryTable

WHOLE, FRACTION = ("sec", "secs"), ("nanosec", "nsec", "nsecs")
"""The fields of a time in ROS 2 and ROS 1."""


def joint_table(documents: Sequence[Any]) -> MemoryTable:
    """A column for each joint and, if the messages have times, one for those."""
    if documents and all(isinstance(own, dict) and {"name", "position"} <= own.keys() for own in documents):
        rows = [(own["name"], own["position"], _field(own.get("header"), "stamp")) for own in documents]
        return _table("message", rows, "stamp (s)")
    found = _trajectories(documents)
    if len(found) != 1:
        raise InputError(f"it must hold one JointTrajectory, with joint_names and points, and holds {len(found)}")
    names, points = found[0]["joint_names"], found[0]["points"]
    if not isinstance(points, list) or not points:
        raise InputError("its JointTrajectory has no points")
    rows = [(names, _field(point, "positions"), _field(point, "time_from_start")) for point in points]
    return _table("point", rows, "time_from_start")


def _trajectories(documents: Sequence[Any]) -> list[dict]:
    """Those at any depth, as in an action's goal or in MoveIt's plan. MoveIt adds an empty one for floating joints."""
    found, waiting, seen = [], list(documents), set()
    for item in waiting:
        if isinstance(item, dict | list) and id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, dict) and item.get("joint_names") and "points" in item:
                found.append(item)
            else:
                waiting.extend(item.values() if isinstance(item, dict) else item)
    return found


def _table(what: str, rows: list[tuple[Any, Any, Any]], clock: str) -> MemoryTable:
    """From the names, positions and time of each row. `what` is what an error calls a row, counted from 0."""
    joints, values, timed = rows[0][0], [], any(time is not None for _, _, time in rows)
    if not isinstance(joints, list) or not all(isinstance(joint, str) for joint in joints):
        raise InputError(f"the joints' names must be a list, not {joints!r:.60}")
    for i, (names, positions, time) in enumerate(rows):
        try:
            if names != joints and sorted(names) != sorted(joints):
                raise InputError("it names other joints than the first")
            if not isinstance(positions, list) or len(positions) != len(joints):
                raise InputError(f"it must have a position for each of the {len(joints)} joints")
            positions = positions if names == joints else [positions[names.index(joint)] for joint in joints]
            values.append([*map(_number, positions), *([_seconds(time)] if timed else [])])
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} {i}: {error}") from error
    return MemoryTable([*joints, *[clock] * timed], list(np.array(values).T))


def _field(message: Any, name: str) -> Any:
    return message.get(name) if isinstance(message, dict) else None


def _seconds(time: Any) -> float:
    if time is None:
        raise InputError("it has no time, and others have")
    if not isinstance(time, dict):
        return _number(time)
    if strange := time.keys() - {*WHOLE, *FRACTION}:
        raise InputError(f"a time has sec and nanosec, and no {min(strange)!r:.40}")
    return sum(_number(value) / (1 if key in WHOLE else 1e9) for key, value in time.items())


def _number(text: Any) -> float:
    try:
        return float(str(text).lower().replace(".nan", "nan").replace(".inf", "inf"))
    except ValueError:
        raise InputError(f"{text!r:.40} is not a number") from None
