"""The channel names that have a meaning of their own."""

AXES = ("x", "y", "z")
TIME = "t"
NOT_PLACES = {prefix + axis for prefix in "va" for axis in AXES}
"""Velocities and actions: a shape on these alone is not padded by the robot's radius."""
