"""From a robot's readings, in its own software's names and units, to its channels in radians and metres.

    joint = sign * scale * (reading - zero)

`to_channels` converts named columns. `JointUnits` converts both ways, for a host.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.errors import InputError, unknown
from handrail.io.reading import reading as naming_file
from handrail.robots.description import UNLIMITED, Joint, Motor, Range, Reading
from handrail.robots.limits import ROUNDED
from handrail.robots.robot import Robot

RADIANS, DEGREES, NORMALIZED, PERCENT = "radians", "degrees", "normalized", "percent"
"""A joint's unit. A slide's is metres under the first two. The last two are -100 to 100 and 0 to 100 over its range."""
UNITS = {
    RADIANS: (RADIANS, RADIANS),
    DEGREES: (DEGREES, DEGREES),
    "lerobot-degrees": (DEGREES, PERCENT),
    "lerobot-normalized": (NORMALIZED, PERCENT),
}
"""Each value of a robot's key `units`, with the unit of its arm and that of its gripper."""
READING_KEYS = ("name", "scale", "sign", "zero")
POSITION, VELOCITY = ".pos", ".vel"
"""The endings of LeRobot's names."""
TICKS = 4095
"""The steps in a turn of a Feetech STS or a Dynamixel X motor, as LeRobot counts them."""
MAX_CALIBRATION_BYTES = 2**20
SHORTER, LONGER = math.radians(10), math.radians(40)
"""How much a calibrated range may differ from that in the robot's file. Real stops lie a little beyond the file's."""
CENTERED = 0.1
"""A joint's zero is at the middle of its range if it is within this many radians of that."""
BEYOND_RANGE = {"revolute": 0.35, "prismatic": 0.02}
"""No real joint reads further than this outside its file's range, in radians or metres."""


class Conversion(NamedTuple):
    """`joint = gain * (reading - zero)`. The motor goes no further than the readings `bounds`."""

    gain: float
    zero: float
    bounds: Range = UNLIMITED


class JointUnits:
    """Converts columns that have these `names`: each a joint's, or its reading's, with or without `.pos` or `.vel`.

    Args:
        stated: whether every joint's unit must have been stated, and is not taken to be radians or metres.
    """

    def __init__(self, robot: Robot, names: Sequence[str], stated: bool = False) -> None:
        self.names, known = validate.names("the readings' names", names), joints_by_name(robot)
        for name in (name for name in self.names if stem(name) not in known):
            raise InputError(f"the robot's file has no joint for {name}: {unknown('name', stem(name), known)}")
        self.joints = [known[stem(name)] for name in self.names]
        self.channels = validate.names("the list of readings", [joint.name for joint in self.joints])
        for joint in self.joints if stated else ():
            if joint.reading.unit is None and joint.reading.scale is None:
                raise InputError(f"the unit of {joint.name} is unknown: give units, or its scale, in the scene's robot")
        self.gains, zeros, bounds = map(np.array, zip(*map(conversion, self.joints), strict=True))
        self.rates = np.array([name.endswith(VELOCITY) for name in self.names])
        """(column,): whether it is a velocity, which has a scale and a sign but no zero."""
        self.zeros = np.where(self.rates, 0.0, zeros)
        self.low, self.high = np.where(self.rates[:, None], UNLIMITED, bounds).T
        """(column,): the readings to which the motors clip their commands."""

    def to_joints(self, readings: Array) -> Array:
        """(..., column), in radians and metres."""
        return self.gains * (readings - self.zeros)

    def to_readings(self, joints: Array) -> Array:
        """The inverse of `to_joints`."""
        return joints / self.gains + self.zeros

    def reached(self, commands: Array) -> Array:
        """The joints to which these readings send the motors, which clip them."""
        return self.to_joints(np.minimum(np.maximum(commands, self.low), self.high))

    def converts_as(self, other: "JointUnits") -> bool:
        """Whether both give the same joints for the same readings."""
        return self.channels == other.channels and np.array_equal([self.gains, self.zeros], [other.gains, other.zeros])

    def refuse_impossible(self, readings: Array) -> None:
        """Raise an `InputError` if the positions in `readings` (column,) fit no pose of the robot."""
        for name, joint, read, value in zip(self.names, self.joints, readings, self.to_joints(readings), strict=True):
            (low, high), slack = joint.travel, BEYOND_RANGE[joint.kind]
            if not name.endswith(VELOCITY) and not low - slack <= value <= high + slack:
                raise InputError(
                    f"{name} reads {read:.4g}, which puts {joint.name} at {value:.3g}, outside its range of "
                    f"{low:.3g} to {high:.3g}: check the robot's units, calibration and readings in the scene"
                )


def to_channels(robot: Robot, names: Sequence[str], readings: Any) -> tuple[tuple[str, ...], Array]:
    """The robot's channels, from base to tip, and their values (..., channel) in radians and metres.

    Args:
        names: of the columns of `readings` (..., column). Velocities, and columns that are no joint's, are left out.

    Raises:
        InputError: if a joint other than a gripper's has no column.
    """
    known, values = joints_by_name(robot), np.asarray(readings, np.float64)
    if values.shape[-1:] != (len(names),):
        raise InputError(f"the readings have shape {values.shape}, for {len(names)} names")
    kept = [index for index, name in enumerate(names) if stem(name) in known and not name.endswith(VELOCITY)]
    kept.sort(key=lambda index: robot.channels.index(known[stem(names[index])].name))
    refuse_missing(robot, [known[stem(names[index])].name for index in kept], names)
    units = JointUnits(robot, [names[index] for index in kept])
    return units.channels, units.to_joints(values[..., kept])


def refuse_missing(robot: Robot, channels: Sequence[str], names: Sequence[str]) -> None:
    """Raise unless the `channels` that were found among some `names` place the whole robot."""
    if missing := [name for name in robot.over(channels).channels if name not in channels]:
        raise InputError(
            f"nothing among {', '.join(names):.200} is the joint {missing[0]}: "
            "give its name under readings in the scene's robot, or put it under locked"
        )


def stem(name: str) -> str:
    """A reading's name without LeRobot's ending."""
    return name.removesuffix(POSITION if name.endswith(POSITION) else VELOCITY)


def joints_by_name(robot: Robot) -> dict[str, Joint]:
    """The free joints, under their own names and under those of their readings, which come first."""
    joints = robot.chain.free
    return {own.name: own for own in joints} | {stem(own.reading.name): own for own in joints if own.reading.name}


def conversion(joint: Joint) -> Conversion:
    """What is stated of the joint's reading, and what its unit and its calibration say of the rest."""
    stated, (low, high) = joint.reading, joint.travel
    motor, sign, bounds = stated.motor, stated.sign or 1.0, UNLIMITED
    if stated.unit == PERCENT:
        scale, bounds = (motor.span if motor and joint.kind == "revolute" else high - low) / 100, (0.0, 100.0)
    elif stated.unit == NORMALIZED:
        scale, bounds = (motor.span / 200 if motor else math.nan), (-100.0, 100.0)
    else:
        scale = math.radians(1) if stated.unit == DEGREES and joint.kind == "revolute" else 1.0
        bounds = (-motor.span / 2 / scale, motor.span / 2 / scale) if motor else bounds
    if not math.isfinite(gain := sign * (stated.scale or scale)):
        raise InputError(f"{joint.name} is read as a share of its range: give calibration, or its scale")
    closed = -(low if sign > 0 else high) / gain if stated.unit == PERCENT else 0.0
    return Conversion(gain, closed if stated.zero is None else stated.zero, bounds)


def with_units(robot: Robot, units: str | None, calibration: str | Path | None, readings: Any) -> Robot:
    """The robot with the keys of these names from a scene's `[robot]` table."""
    if units is None and calibration is None and readings is None:
        return robot
    if units is not None and (not isinstance(units, str) or units not in UNITS):
        raise unknown("units", units, UNITS)
    if not isinstance(readings, Mapping | None):
        raise InputError(f"readings must be a table of joints, not {readings!r:.60}")
    if calibration is not None and units in (RADIANS, DEGREES):
        raise InputError(f"a calibration is LeRobot's, so units must be lerobot-degrees or lerobot-normalized: {units}")
    joints, kinds = robot.description.free, UNITS.get(units or ("lerobot-degrees" if calibration else ""), (None, None))
    for name in (readings or {}).keys() - joints.keys():
        raise unknown("joint in readings", name, joints)
    for name, joint in joints.items():
        stated = _stated(name, (readings or {}).get(name, {}))
        joints[name] = replace(joint, reading=replace(stated, unit=kinds[name in robot.grippers]))
    aliases = [stem(joint.reading.name or name) for name, joint in joints.items()]
    validate.names("readings", aliases)
    robot = replace(robot, description=robot.description.changing(joints))
    return robot if calibration is None else calibrated(robot, read_calibration(Path(calibration)))


def _stated(joint: str, table: Any) -> Reading:
    if not isinstance(table, Mapping):
        raise InputError(f"the reading of {joint} must be a table of {', '.join(READING_KEYS)}, not {table!r:.60}")
    for key in table.keys() - set(READING_KEYS):
        raise unknown(f"key in the reading of {joint}:", key, READING_KEYS)
    numbers = {key: validate.number(f"the {key} of {joint}", table[key]) for key in READING_KEYS[1:] if key in table}
    if abs(numbers.get("sign", 1)) != 1 or numbers.get("scale", 1) <= 0:
        raise InputError(f"the scale of {joint} must be above 0, and its sign 1 or -1")
    if not isinstance(name := table.get("name"), str | None):
        raise InputError(f"the name of {joint}'s reading must be text, not {name!r:.60}")
    return Reading(name, None, numbers.get("scale"), numbers.get("sign"), numbers.get("zero"))


def read_calibration(path: Path) -> dict[str, Motor]:
    """The motors in one of LeRobot's calibration files, by name."""
    with naming_file(path, MAX_CALIBRATION_BYTES):
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(content, dict) or not content or not all(isinstance(own, dict) for own in content.values()):
            raise InputError("not one of LeRobot's calibration files, which have a table for each motor")
        return {name: motor_of(name, entry) for name, entry in content.items()}


def motor_of(name: str, entry: Mapping[str, Any], ticks: int = TICKS) -> Motor:
    """From one motor's entry in a calibration. A turn of it has so many `ticks`."""
    low, high = (validate.number(f"the {key} of {name}", entry.get(key)) for key in ("range_min", "range_max"))
    if high <= low:
        raise InputError(f"the calibrated range of {name} is empty: calibrate the robot again")
    return Motor((high - low) / ticks * math.tau, bool(entry.get("drive_mode")))


def calibrated(robot: Robot, motors: Mapping[str, Motor], units: Mapping[str, str] | None = None) -> Robot:
    """The robot with these `motors`, whose recorded ranges replace those in its file, and with their `units`.

    Raises:
        InputError: if a calibration does not say where its joint is, and the scene does not either.
    """
    known, joints = joints_by_name(robot), dict[str, Joint]()
    if not motors.keys() & known.keys():
        raise InputError(
            f"no calibrated motor ({', '.join(motors):.200}) has a joint's name: give names under readings"
        )
    for name in (name for name in motors if name in known):
        joint, motor = known[name], motors[name]
        unit = (units or {}).get(name, joint.reading.unit)
        if joint.reading.unit not in (None, unit):
            raise InputError(f"the scene says that {name} is in {joint.reading.unit}, and the robot gives it in {unit}")
        if joint.reading.motor not in (None, motor):
            raise InputError(f"the scene's calibration of {name} is not the one that the robot uses")
        joints[joint.name] = _with_motor(replace(joint, reading=replace(joint.reading, unit=unit, motor=motor)), motor)
    return replace(robot, description=robot.description.changing(joints))


def _with_motor(joint: Joint, motor: Motor) -> Joint:
    stated, (low, high) = joint.reading, joint.travel
    unplaced = stated.unit != PERCENT and stated.zero is None
    if (motor.reversed and stated.sign is None) or (unplaced and abs(low + high) / 2 > CENTERED):
        raise InputError(
            f"the calibration does not say how {joint.name} lies in the robot's file: "
            "give its sign and zero under readings in the scene's robot"
        )
    if motor.span >= math.tau * (1 - 1 / TICKS) and high - low > 1.5 * math.pi:
        return joint  # LeRobot records no range for a motor that may turn all the way round
    gain, zero, bounds = conversion(joint)
    ends = sorted(gain * (bound - zero) for bound in bounds)
    excess = (ends[1] - ends[0]) - (high - low)
    if joint.kind == "revolute" and (excess > LONGER or (unplaced and excess < -SHORTER)):
        raise InputError(
            f"{joint.name} was calibrated over {math.degrees(ends[1] - ends[0]):.0f} degrees, and its file gives it "
            f"{math.degrees(high - low):.0f}: calibrate it again, from stop to stop"
        )
    recorded = replace(joint, limits=(ends[0], ends[1]), stops=None)
    soft = max(joint.limits[0] - low, high - joint.limits[1]) > ROUNDED
    return recorded.within(*joint.limits, "the file's limit") if soft else recorded
