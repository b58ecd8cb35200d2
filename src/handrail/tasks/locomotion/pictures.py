"""Episodes under a roof as a plot and as a video. The robots are planar, so both are drawn without OpenGL."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from handrail.errors import require
from handrail.io.atomic import replacing
from handrail.plot.video import save_video
from handrail.tasks.locomotion.robots import DT, Legs
from handrail.tasks.locomotion.simulator import Array, environment

WIDTH, HEIGHT, GROUND, PIXELS = 256, 320, 296, 136
"""A panel's size, the row of its ground, and its pixels in a metre."""
EVERY = 4
RED, BLUE, GREY = "#d62728", "#1f77b4", "#555555"


def plot_heights(path: Path, poses: Mapping[str, Array], roof: float) -> None:
    """Height over time, a panel for each named episode. A pose is x, z and then the angles."""
    figure = require("matplotlib.figure", "plot").Figure((9, 0.8 + 1.3 * len(poses)), layout="constrained")
    panels = figure.subplots(len(poses), sharex=True, sharey=True, squeeze=False)[:, 0]
    for panel, (name, rows) in zip(panels, poses.items(), strict=True):
        times, heights = DT * np.arange(len(rows)), rows[:, 1]
        panel.plot(times, heights, color=BLUE, linewidth=1)
        panel.axhline(roof, color=GREY, linestyle="--", linewidth=1)
        panel.fill_between(times, roof, heights, where=heights > roof, color=RED, interpolate=True)
        panel.set_title(f"{name}: above the roof on {(heights > roof).mean():.0%} of steps", loc="left", fontsize=10)
    figure.supxlabel("time (s)", fontsize=10)
    figure.supylabel("height z (m)", fontsize=10)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)


def film(path: Path, legs: Legs, poses: Mapping[str, Array], roof: float) -> None:
    """The episodes side by side, in real time. The dot is at height z, and a robot is red while that is too high."""
    save_video(path, _frames(legs, poses, roof), 1 / (DT * EVERY))


def _frames(legs: Legs, poses: Mapping[str, Array], roof: float) -> Iterator[np.ndarray]:
    env = environment(legs)
    for step in range(0, max(map(len, poses.values())), EVERY):
        yield np.hstack([_panel(env, name, rows[min(step, len(rows) - 1)], roof) for name, rows in poses.items()])


def _panel(env: Any, name: str, pose: Array, roof: float) -> np.ndarray:
    image = require("PIL.Image", "plot").new("RGB", (WIDTH, HEIGHT), "white")
    draw = require("PIL.ImageDraw", "plot").Draw(image)

    def pixel(x: float, z: float) -> tuple[float, float]:
        return WIDTH / 2 + PIXELS * (x - pose[0]), GROUND - PIXELS * z

    draw.rectangle([0, GROUND, WIDTH, HEIGHT], "#dddddd")
    for x in np.arange(np.floor(pose[0]) - 1, pose[0] + 2, 0.5):
        draw.line([pixel(x, 0), pixel(x, -0.1)], GREY)
    env.data.qpos[:] = pose
    require("mujoco", "locomotion").mj_kinematics(env.model, env.data)
    color = RED if pose[1] > roof else BLUE
    for geom in range(1, env.model.ngeom):  # the first is the floor, and the rest are capsules
        radius, half = env.model.geom_size[geom, :2]
        center, axis = env.data.geom_xpos[geom, ::2], env.data.geom_xmat[geom, 2::6]
        ends = [pixel(*(center + side * half * axis)) for side in (-1, 1)]
        draw.line(ends, color, round(2 * radius * PIXELS))
        for end in ends:
            draw.circle(end, radius * PIXELS, color)
    draw.line([0, pixel(0, roof)[1], WIDTH, pixel(0, roof)[1]], GREY, 2)
    draw.circle(pixel(*pose[:2]), 3, "white", "black")
    draw.text((8, 6), f"{name}, roof {roof:g} m", "black")
    draw.line([WIDTH - 1, 0, WIDTH - 1, HEIGHT], GREY)
    return np.asarray(image)
