"""LeRobot's scripts import this at their start, and so learn the robot types `guarded_TYPE`."""

import handrail.hosts.lerobot_plugin  # noqa: F401
