"""The tables that `rostopic echo -p` writes of joints, in which one column names the joint and another holds it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from handrail.errors import InputError
from handrail.io.columns import Columns, chosen, lacking

NAME = re.compile(r"field\.(?:\w+\.)*(?:joint_names|name)(\d+)", re.IGNORECASE)
POSITION = re.compile(r"field\.(?:position|(?:actual|feedback)\.positions)(\d+)", re.IGNORECASE)
"""In a JointState, or in a controller's state."""
POINT = re.compile(r"field\.(?:\w+\.)*points(\d+)\.(?:positions(\d+)|time_from_start)", re.IGNORECASE)
"""In a JointTrajectory, all of whose points are on one line."""


@dataclass
class JointColumns:
    """The columns of the joints' names and of their positions, in pairs, and the joint that each channel is."""

    names: list[int]
    positions: list[int]
    joints: dict[str, str]

    @classmethod
    def find(cls, table: Columns, channels: Sequence[str]) -> "JointColumns | None":
        """None if the table has no such columns."""
        names, positions = _numbered(NAME, table.names), _numbered(POSITION, table.names)
        if not names or names.keys() != positions.keys():
            return None
        first = [str(cell) for i in names.values() for cell in table.head(i)[:1]]
        if not (found := chosen(first, channels)) and first:
            raise lacking(first, channels)
        return cls(list(names.values()), [positions[k] for k in names], {name: first[i] for name, i in found.items()})

    def by_name(self, block: Mapping[int, np.ndarray]) -> dict[str, np.ndarray]:
        """Each channel's values (row,). Every row has its own order of joints."""
        names, positions = (np.column_stack([block[i] for i in own]) for own in (self.names, self.positions))
        values = {}
        for channel, joint in self.joints.items():
            if ((names == joint).sum(1) != 1).any():
                raise InputError(f"some messages do not name {joint} once: keep those of one publisher")
            values[channel] = positions[names == joint]
        return values


def joint_columns(names: Sequence[str]) -> dict[str, int]:
    """The columns that hold positions of joints, by their own names."""
    return {name: i for i, name in enumerate(names) if POSITION.fullmatch(name) or POINT.fullmatch(name)}


def trajectory_message(table: Columns) -> dict | None:
    """The JointTrajectory in a table of one row, with the keys that it has in YAML; None if it holds none."""
    fields = {i: match for i, name in enumerate(table.names) if (match := POINT.fullmatch(name))}
    if not fields:
        return None
    names = list(_numbered(NAME, table.names).values())
    if (count := len(table.head(0))) != 1:
        raise InputError(f"it must hold one JointTrajectory, and holds {'several' if count else 'none'}")
    row = {i: cells[0] for i, cells in next(table.blocks(list(fields), names)).items()}
    points: dict[str, dict] = {}
    for i, match in sorted(fields.items(), key=lambda pair: (int(pair[1][1]), int(pair[1][2] or 0))):
        point = points.setdefault(match[1], {"positions": []})
        if match[2]:
            point["positions"].append(row[i])
        else:
            point["time_from_start"] = {"nanosec": row[i]}
    return {"joint_names": [row[i] for i in names], "points": list(points.values())}


def _numbered(pattern: re.Pattern[str], names: Sequence[str]) -> dict[int, int]:
    """The column of each element of an array, in the array's order."""
    return dict(sorted((int(match[1]), i) for i, name in enumerate(names) if (match := pattern.fullmatch(name))))
