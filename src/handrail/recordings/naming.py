"""From a recording's own names and units to a scene's channels."""

from collections.abc import Sequence

import numpy as np

from handrail.arrays import Array
from handrail.channels import TIME
from handrail.checking.check import wanted_by
from handrail.errors import InputError, unknown
from handrail.io.columns import chosen, lacking
from handrail.robots.robot import Robot
from handrail.robots.units import POSITION, VELOCITY, JointUnits, joints_by_name, refuse_missing, stem
from handrail.scene import Scene

UNITS = SCENE, SI = "scene", "si"
"""Joints are readings, as the scene's robot describes them; or they are in radians and metres."""


def known_names(scene: Scene) -> list[str]:
    """Every name that a column may have for one of the scene's channels."""
    readings = list(joints_by_name(scene.body)) if isinstance(scene.body, Robot) else []
    return list(dict.fromkeys([*wanted_by(scene, False), *readings, *(name + POSITION for name in readings)]))


class Naming:
    """Picks the scene's `channels` from columns with these `names`, and converts them.

    Args:
        units: one of `UNITS`. By default, readings if the columns are named as such.
        extra: channels to keep too, if they are there.

    Raises:
        InputError: if no channel is among them, a joint is missing, or the units could be either.
    """

    def __init__(self, scene: Scene, names: Sequence[str], units: str | None, extra: Sequence[str] = ()) -> None:
        if units not in (None, *UNITS):
            raise unknown("units", units, UNITS)
        self.robot = robot = scene.body if isinstance(scene.body, Robot) else None
        joints, wanted = joints_by_name(robot) if robot else {}, [*wanted_by(scene, False), *extra]
        self._columns = [i for i, name in enumerate(names) if stem(name) in joints and not name.endswith(VELOCITY)]
        readings = [names[column] for column in self._columns]
        found = [joints[stem(name)].name for name in readings]
        others = chosen([name.removesuffix(POSITION) for name in names], [own for own in wanted if own not in joints])
        if not found and not others:
            raise lacking(names, wanted)
        self._units: JointUnits | None = None
        if robot:
            refuse_missing(robot, found, names)
            self._units = None if units == SI else _units(robot, readings, found, units == SCENE)
        others |= {TIME: list(names).index(TIME)} if TIME in names else {}
        self.channels, self._joints = (*found, *others), len(found)
        self._columns += others.values()

    def __call__(self, values: Array) -> Array:
        """(row, channel), from the columns (row, name)."""
        whole = self._columns == [*range(values.shape[1])] and self._units is None
        rows = np.asarray(values if whole else values[:, self._columns], np.float64)
        if self._units is not None:
            rows[:, : self._joints] = self._units.to_joints(rows[:, : self._joints])
        if self.robot and len(rows):
            self.robot.refuse_slips(self.channels, np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)]))
        return rows


def _units(robot: Robot, names: list[str], joints: list[str], stated: bool) -> JointUnits | None:
    """None if there is nothing to convert."""
    units = JointUnits(robot, names, stated=any(name.endswith(POSITION) for name in names))
    if (units.gains == 1).all() and not units.zeros.any():
        return None
    if names == joints and not stated:
        raise InputError(
            "its joints could be readings, in the units of the scene's robot, or radians and metres: "
            f"give --units {SCENE} or --units {SI}"
        )
    return units
