"""Hopper and Walker2d, replanned at every step."""
