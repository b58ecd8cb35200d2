"""What a LeRobot robot knows of its own motors: their calibration, their present positions and its clipping."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from handrail.errors import InputError
from handrail.robots.description import Motor
from handrail.robots.robot import Robot
from handrail.robots.units import DEGREES, NORMALIZED, PERCENT, POSITION, calibrated, motor_of, stem

SIDES = ("left", "right")
NORM_MODES = {"DEGREES": DEGREES, "RANGE_M100_100": NORMALIZED, "RANGE_0_100": PERCENT}
"""The unit for each of LeRobot's `MotorNormMode`s."""
CLIP = "max_relative_target"


class Motors:
    """Readings and actions are dictionaries in the robot's own units, under `names` that end in `.pos`."""

    def __init__(self, robot: Any) -> None:
        self.observe = robot.get_observation
        self.names = tuple(name for name in robot.action_features if name.endswith(POSITION))
        for name in (
            name for name in robot.action_features if f"{name.rpartition('.')[0]}{POSITION}" not in self.names
        ):
            raise InputError(
                f"the robot's action {name} is not a joint's position, and the robot does not measure where it leads: "
                "filter such actions with handrail.ActionFilter"
            )
        sides = {f"{side}_": getattr(robot, f"{side}_arm") for side in SIDES if hasattr(robot, f"{side}_arm")}
        self.arms: dict[str, Any] = sides or {"": robot}
        """Under the prefix of their names."""
        self._serial = all(hasattr(getattr(arm, "bus", None), "model_resolution_table") for arm in self.arms.values())

    @property
    def await_calibration(self) -> bool:
        """Whether the robot has yet to be calibrated, as it will be when it connects."""
        return self._serial and not all(arm.bus.calibration for arm in self.arms.values())

    def calibrate(self, robot: Robot) -> Robot:
        """A scene's `robot` with the units and the recorded ranges of these motors, if their bus has any."""
        if not self._serial:
            return robot
        if self.await_calibration:
            raise InputError("the robot is not calibrated: run lerobot-calibrate")
        motors, units = dict[str, Motor](), dict[str, str]()
        for prefix, arm in self.arms.items():
            for name, motor in arm.bus.motors.items():
                ticks = arm.bus.model_resolution_table[motor.model] - 1
                motors[prefix + name] = motor_of(prefix + name, vars(arm.bus.calibration[name]), ticks)
                units[prefix + name] = NORM_MODES[motor.norm_mode.name]
        return calibrated(robot, motors, units)

    def read(self) -> Mapping[str, Any]:
        """The present positions, without the cameras' pictures where the bus gives them alone."""
        if not self._serial:
            return self.observe()
        found: dict[str, float] = {}
        for prefix, arm in self.arms.items():
            present = arm.bus.sync_read("Present_Position", num_retry=getattr(arm.config, "num_read_retries", 0))
            found |= {f"{prefix}{name}{POSITION}": value for name, value in present.items()}
        return found

    @property
    def clips(self) -> bool:
        """Whether the robot keeps its targets near its present position."""
        return any(_setting(arm, CLIP) is not None for arm in self.arms.values())

    def limits(self) -> dict[str, tuple[float, float]]:
        """The fixed ranges to which some robots clip their targets."""
        ranges = {prefix: _setting(arm, "joint_limits") or {} for prefix, arm in self.arms.items()}
        return {f"{prefix}{name}{POSITION}": own[name] for prefix, own in ranges.items() for name in own}

    def clipped(self, action: Mapping[str, Any], present: Mapping[str, Any]) -> dict[str, Any]:
        """`action` as the robot itself would clip it."""
        goals = dict(action)
        for name, (low, high) in self.limits().items():
            goals |= {name: min(max(goals[name], low), high)} if name in goals else {}
        for prefix, arm in self.arms.items():
            if (most := _setting(arm, CLIP)) is not None:
                from lerobot.robots.utils import ensure_safe_goal_position

                pairs = {
                    stem(key)[len(prefix) :]: (goals[key], present[key]) for key in goals if key.startswith(prefix)
                }
                goals |= {f"{prefix}{key}{POSITION}": to for key, to in ensure_safe_goal_position(pairs, most).items()}
        return goals

    @contextmanager
    def unclipped(self) -> Iterator[None]:
        """While a checked command is sent, the robot must not clip it a second time."""
        before = [(arm.config, most) for arm in self.arms.values() if (most := _setting(arm, CLIP)) is not None]
        try:
            for config, _ in before:
                setattr(config, CLIP, None)
            yield
        finally:
            for config, most in before:
                setattr(config, CLIP, most)


def _setting(arm: Any, name: str) -> Any:
    return getattr(getattr(arm, "config", None), name, None)
