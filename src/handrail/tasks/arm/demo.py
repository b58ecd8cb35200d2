"""`handrail demo arm`: one scene without and with the guard, side by side in a video."""

from argparse import Namespace
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from handrail.errors import require
from handrail.plot.video import save_video
from handrail.results.table import Table
from handrail.tasks.arm.cameras import DepthCamera
from handrail.tasks.arm.episode import Episode, attempt
from handrail.tasks.arm.geometry import DT, tips
from handrail.tasks.arm.scenes import draw

EYE, SIZE = (1.3, -0.35, 0.8), (480, 360)
SKY, CLOUD, TRAIL, ALARM = (246, 247, 250), (20, 150, 120), (40, 70, 200), (200, 30, 30)
LIGHT = np.array([0.5, -0.35, 0.8])
PAUSE = 10
"""The frames for which the last picture stays."""


def run(options: Namespace) -> None:
    """Carry a can over a wall that the policy never saw."""
    layout, films, rows = draw("wall", 2 * options.seed + 1), [], []
    for method, title in (("none", "unguarded"), ("path", "guarded: the dots are what the cameras saw")):
        episode = attempt(layout, method, options.seed)
        film = Film(episode, title)
        episode.run(film.shoot)
        films.append(film.frames)
        rows.append({"method": method, "result": _result(episode) or "out of time", "seconds": len(film.frames) * DT})
    length = max(map(len, films)) + PAUSE
    frames = (np.hstack([film[min(i, len(film) - 1)] for film in films]) for i in range(length))
    path = options.out / ("arm.mp4" if find_spec("imageio_ffmpeg") else "arm.gif")
    save_video(path, frames, 1 / DT)
    print(Table("Pick and place, past a wall that only depth cameras see", rows, [f"wrote {path}"]))


def _result(episode: Episode) -> str:
    hit = episode.simulator.hit
    return f"collided ({hit.link})" if hit else "placed the can" if episode.succeeded else ""


class Film:
    """Pictures of an episode, shaded from a depth camera's rays."""

    def __init__(self, episode: Episode, title: str) -> None:
        self.camera, self.title = DepthCamera(episode.simulator, EYE, *SIZE), title
        self.frames: list[NDArray[np.uint8]] = []

    def shoot(self, episode: Episode) -> None:
        """Add the present moment."""
        depth, geoms = self.camera.look()
        points = self.camera.rays * depth.clip(max=9)[..., None]
        normals = np.cross(*np.gradient(points, axis=(0, 1)))
        light = 0.55 + 0.45 * (normals @ LIGHT / np.linalg.norm(normals, axis=-1)).clip(0, 1)
        shaded = 240 * episode.simulator.model.geom_rgba[geoms, :3] * light[..., None]
        pixels = np.where(geoms[..., None] < 0, SKY, shaded).astype(np.uint8)
        if episode.cameras:
            column, row, far = self.camera.project(episode.cameras.cloud.centers).T
            column, row = column.round().astype(int).clip(0, SIZE[0] - 1), row.round().astype(int).clip(0, SIZE[1] - 1)
            visible = np.abs(far - depth[row, column]) < 0.04
            pixels[row[visible], column[visible]] = CLOUD
        picture = require("PIL.Image", "plot").fromarray(pixels)
        pen = require("PIL.ImageDraw", "plot").Draw(picture)
        pen.line(self.camera.project(tips(np.array(episode.measured)))[:, :2].ravel().tolist(), TRAIL, 2)
        pen.text((10, 8), self.title, (0, 0, 0), font_size=16)
        pen.text((10, 30), _result(episode), ALARM if episode.simulator.hit else CLOUD, font_size=16)
        self.frames.append(np.asarray(picture))
