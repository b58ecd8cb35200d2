"""Pictures of plans in a maze or on a floor plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handrail.errors import require
from handrail.floorplan import FloorPlan
from handrail.io.atomic import replacing
from handrail.plot.video import save_video
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space

PLAN, EXECUTED, VIOLATION, OBSTACLE, WALL = "#1f6fd0", "#1a9c62", "#e0262f", "#f7c98b", "#c9ccd2"
FRAMES = 48


@dataclass
class Panel:
    """One method's result. Paths are positions (row, 2)."""

    title: str
    caption: str
    scene: Scene
    plan: np.ndarray | None
    executed: np.ndarray | None
    history: Sequence[np.ndarray] = ()
    """The sample after each denoising step."""


def _margins(scene: Scene, points: np.ndarray) -> np.ndarray:
    return Problem(scene, Space(("x", "y"))).margins(points, None).min(-1)


def _violations(scene: Scene, path: np.ndarray) -> np.ndarray:
    """The points of a path, between its rows too, that violate the scene. For drawing only: it samples."""
    shares = np.linspace(0, 1, 40)[:, None, None]
    points = (path[:-1] * (1 - shares) + path[1:] * shares).reshape(-1, 2)
    return points[_margins(scene, points) < 0]


def _figure(floor: FloorPlan, panels: Sequence[Panel], columns: int, dpi: int) -> tuple[Any, list[Any]]:
    """A figure with each panel's walls, obstacles and ends. The maze's y runs across and its x down, as published."""
    rows = -(-len(panels) // columns)
    figure = require("matplotlib.figure", "plot").Figure((3.3 * columns, 3.0 * rows + 0.3), dpi, layout="constrained")
    require("matplotlib.backends.backend_agg", "plot").FigureCanvasAgg(figure)
    west, east, south, north = floor.extent
    grid = np.stack(np.meshgrid(np.linspace(west, east, 180), np.linspace(south, north, 240), indexing="ij"), -1)
    colours = require("matplotlib.colors", "plot").ListedColormap(["white", WALL])
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(panels))]
    for ax, panel in zip(axes, panels, strict=True):
        ax.imshow(floor.blocked, colours, extent=(south, north, east, west))
        ax.contourf(
            grid[..., 1], grid[..., 0], _margins(Scene(panel.scene.constraints), grid), [-1e9, 0], colors=OBSTACLE
        )
        for end, marker in ((panel.scene.start, "o"), (panel.scene.goal, "*")):
            ax.plot(*list(end or ())[::-1], marker, color="black", ms=9 if marker == "*" else 5, zorder=5)
        ax.set(xticks=[], yticks=[], xlim=(south + 0.6, north - 0.6), ylim=(east - 0.6, west + 0.6))
        ax.set_title(panel.title, fontsize=11, fontweight="bold")
    return figure, axes


def draw(path: Path, floor: FloorPlan, panels: Sequence[Panel], columns: int = 4) -> None:
    """Save the plans and the executed paths side by side, with their violations marked."""
    figure, axes = _figure(floor, panels, columns, 110)
    for ax, panel in zip(axes, panels, strict=True):
        ax.set_xlabel(panel.caption, fontsize=9)
        for points, colour, width in ((panel.executed, EXECUTED, 2.6), (panel.plan, PLAN, 1.2)):
            if points is not None:
                ax.plot(*points.T[::-1], color=colour, lw=width)
                ax.plot(*_violations(panel.scene, points).T[::-1], ".", color=VIOLATION, ms=width + 0.8, zorder=4)
    line = require("matplotlib.lines", "plot").Line2D
    keys = {"plan": PLAN, "executed": EXECUTED, "violation": VIOLATION, "obstacle never seen in training": OBSTACLE}
    figure.legend(
        [line([], [], color=c, lw=4) for c in keys.values()], keys, loc="outside lower center", ncols=4, frameon=False
    )
    with replacing(path) as scratch:
        figure.savefig(scratch)


def animate(path: Path, floor: FloorPlan, panels: Sequence[Panel]) -> None:
    """Save the denoising as an animation that dwells on the last steps and ends on each plan."""
    figure, axes = _figure(floor, panels, len(panels), 80)
    figure.canvas.draw()
    background = figure.canvas.copy_from_bbox(figure.bbox)
    marks = [
        [ax.plot([], [], ".-", color=PLAN, ms=2, lw=0.2)[0], ax.plot([], [], ".", color=VIOLATION, ms=3)[0]]
        for ax in axes
    ]

    def frames() -> Iterator[np.ndarray]:
        for remaining in [*np.linspace(1, 0, FRAMES) ** 2.5, *[0.0] * 12]:
            figure.canvas.restore_region(background)
            for ax, panel, (line, bad) in zip(axes, panels, marks, strict=True):
                stages = [*panel.history, *([] if panel.plan is None else [panel.plan])]
                points = stages[int((1 - remaining) * (len(stages) - 1))]
                line.set_data(*points.T[::-1])
                bad.set_data(*points[_margins(panel.scene, points) < 0].T[::-1])
                ax.draw_artist(line)
                ax.draw_artist(bad)
            yield np.array(figure.canvas.buffer_rgba())[..., :3]

    save_video(path, frames(), 12)
