"""Obstacles known as points: from arrays, files and depth cameras."""

from handrail.clouds.camera import Camera
from handrail.clouds.cloud import Cloud
from handrail.clouds.live import LiveCloud

__all__ = ["Camera", "Cloud", "LiveCloud"]
