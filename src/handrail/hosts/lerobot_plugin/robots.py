"""A guarded twin of each of LeRobot's robot configurations."""

import sys
from dataclasses import field, fields, make_dataclass
from pathlib import Path
from typing import Any

from lerobot.configs.parser import parse_arg
from lerobot.robots import RobotConfig, make_robot_from_config

from handrail import validate
from handrail.errors import InputError
from handrail.hosts.robot import LEROBOT_FPS, RobotGuard

PREFIX = "guarded_"
RATE_OPTIONS = ("fps", "dataset.fps")
"""Where LeRobot's scripts take the rate of their commands."""
TELEOPERATION_FPS = 60
"""The default of `lerobot-teleoperate` alone."""


def register() -> None:
    """Add the twins of the robot types that are known so far."""
    known = dict(RobotConfig.get_known_choices())
    for name, plain in known.items():
        if not name.startswith(PREFIX) and PREFIX + name not in known:
            added = [("scene", Path, field(kw_only=True)), ("guard_fps", float | None, field(default=None))]
            added.append(("guard_log", Path | None, field(default=None)))
            twin = make_dataclass("GuardedRobotConfig", added, bases=(plain,), kw_only=True)
            twin.__module__, twin.__doc__ = __name__, f"{name}, behind Handrail's safety filter"
            RobotConfig.register_subclass(PREFIX + name, twin)


def guarded_robot(config: Any) -> Any:
    """The robot that the plain configuration gives, guarded in place."""
    plain = type(config).__base__
    assert plain is not None
    robot = make_robot_from_config(plain(**{own.name: getattr(config, own.name) for own in fields(plain) if own.init}))
    fps = script_rate() if config.guard_fps is None else config.guard_fps
    RobotGuard(robot, config.scene, 1 / validate.number("the guard's fps", fps, 0, strict=True), log=config.guard_log)
    return robot


def script_rate() -> float:
    """The commands a second that the running script's own options ask for."""
    default = TELEOPERATION_FPS if Path(sys.argv[0]).stem.endswith("teleoperate") else LEROBOT_FPS
    given = next(filter(None, map(parse_arg, RATE_OPTIONS)), default)
    try:
        return float(given) * float(parse_arg("interpolation_multiplier") or 1)
    except ValueError as error:
        raise InputError(f"the script's rate is not a number ({error}): give --robot.guard_fps") from error
