"""Importing this gives LeRobot's scripts a robot type `guarded_TYPE` for each of theirs, with `--robot.scene`."""

from handrail.hosts.lerobot_plugin.robots import guarded_robot, register

GuardedRobot = guarded_robot
"""LeRobot finds what builds a `GuardedRobotConfig` under this name."""

register()
