"""Obstacles known as points: from arrays, files and depth cameras."""

from handrail.clouds.camera import Camera
from handrail.clouds.cloud import Cloud
from handrail.clouds.formats import read_image, read_points
from handrail.clouds.live import LiveCloud
from handrail.clouds.removal import clean

__all__ = ["Camera", "Cloud", "LiveCloud", "clean", "read_image", "read_points"]
