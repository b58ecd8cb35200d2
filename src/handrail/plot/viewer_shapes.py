"""Draws a scene's shapes in the 3-D view: balls and boxes as solids, and everything else as points."""

from typing import Any

import numpy as np

from handrail.constraints import Ball, Box, Constraint
from handrail.plot.viewer_geometry import spatial

OBSTACLE = (110, 118, 135)
MAX_DRAWN = 300_000
"""A larger cloud is drawn in part. It is checked in full."""


def draw(stage: Any, path: str, item: Constraint, origin: np.ndarray, size: float) -> Any:
    """Add a shape to a viser scene whose middle is `origin`, and return the frame that moves it."""
    frame, name = stage.add_frame(path, show_axes=False), f"{path}/shape"
    solid = {"color": OBSTACLE, "opacity": 0.7, "wireframe": item.keep == "in"}
    if isinstance(item, Ball) and item.power == 2:
        stage.add_icosphere(name, float(item.radius), position=spatial(item.center) - origin, **solid)
    elif isinstance(item, Box):
        sides = np.maximum(2 * spatial(item.half), size / 500)
        stage.add_box(name, dimensions=sides, position=spatial(item.center) - origin, **solid)
    else:
        points = item.centers if hasattr(item, "centers") else surface(item, origin - size, origin + size)
        if len(points):
            points = points[:: -(-len(points) // MAX_DRAWN)] - origin
            height = (
                points[:, 2].argsort().argsort()[:, None] / len(points) if np.ptp(points[:, 2]) > size / 1e6 else 0.5
            )
            colors = np.broadcast_to(np.array([205, 210, 220]) - height * np.array([170, 160, 120]), points.shape)
            width = max(size / 250, float(np.median(getattr(item, "radii", 0.0))))
            style = {"point_size": width, "point_shape": "circle", "precision": "float32"}
            stage.add_point_cloud(name, points.astype(np.float32), colors.astype(np.uint8), **style)
    return frame


def surface(constraint: Constraint, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Points (n, 3) on any shape's boundary within a box: a lattice, moved along the gradient by the distance."""
    size = constraint.dimension or 3
    ticks = [np.linspace(low[i], high[i], 28 if size == 3 else 150) for i in range(size)]
    points = np.stack(np.meshgrid(*ticks), -1).reshape(-1, size)
    for _ in range(3):
        value, gradient = constraint.evaluate("linearize", points)
        points = points - value[:, None] * gradient
    found = spatial(points[abs(value) < 1e-3 * float(np.max(high - low))])
    return found[((found >= low) & (found <= high))[:, :size].all(1)]


def landmarks(item: Constraint) -> np.ndarray:
    """Points (n, 3) that a view of the shape alone should hold."""
    if isinstance(item, Ball | Box):
        half = item.radius if isinstance(item, Ball) else item.half
        return spatial(np.stack([item.center - half, item.center + half]))
    points = getattr(item, "centers", np.empty(0))
    return points if len(points) else np.array([[0.0, 0.0, 0.0], [1.0, 1.0, 0.0]])
