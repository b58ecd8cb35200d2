"""The simulated arm with the face of a LeRobot robot, for where LeRobot is not installed."""

from collections.abc import Mapping

import numpy as np

from handrail.arrays import Array
from handrail.hosts.robot import Clock
from handrail.tasks.so101.simulator import JOINTS, Simulator

NAMES = tuple(f"{name}.pos" for name in JOINTS)


class Follower:
    """Its joints are in degrees, and its gripper runs from 0 to 100. Time passes only when its `clock` sleeps."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self.action_features, self._time = simulator, dict.fromkeys(NAMES, float), 0.0
        self.clock = Clock(lambda: self._time, self._sleep)
        closed, wide = simulator.model.joint(JOINTS[-1]).range
        self._scales, self._zeros = np.append(np.radians([1] * 5), (wide - closed) / 100), np.append([0] * 5, closed)

    def _sleep(self, seconds: float) -> None:
        self._time += seconds
        self.simulator.run_until(self._time)

    def joints(self, readings: Array) -> Array:
        """The radians for its own units."""
        return readings * self._scales + self._zeros

    def get_observation(self) -> dict[str, float]:
        """The present positions."""
        return dict(zip(NAMES, ((self.simulator.joints - self._zeros) / self._scales).tolist(), strict=True))

    def send_action(self, action: Mapping[str, float]) -> dict[str, float]:
        """Set the servos' targets."""
        self.simulator.data.ctrl[:] = self.joints(np.array([action[name] for name in NAMES]))
        return dict(action)
