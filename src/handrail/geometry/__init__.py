"""Compiled distances, kinematics and searches: arrays in, arrays out."""
