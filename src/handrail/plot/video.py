"""Writing frames as a video."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from handrail.errors import InputError, require
from handrail.io.atomic import replacing


def save_video(path: str | Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """Write frames (height, width, 3) of uint8 as an `.mp4` or a `.gif`."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".mp4", ".gif"):
        raise InputError(f"{path}: a video is an .mp4 or a .gif")
    with replacing(path) as scratch:
        if suffix == ".gif":
            images = require("PIL.Image", "plot")
            first, *rest = (images.fromarray(frame).quantize(64, images.Quantize.FASTOCTREE) for frame in frames)
            first.save(scratch, save_all=True, append_images=rest, duration=1000 / fps, loop=0)
            return
        require("imageio_ffmpeg", "video")
        with require("imageio.v2", "video").get_writer(scratch, fps=fps, macro_block_size=2) as writer:
            for frame in frames:
                writer.append_data(frame)
