"""Draws runs of one episode side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from handrail.errors import require
from handrail.tasks.pusht.features import GOAL, SIZE, outline
from handrail.tasks.pusht.simulator import RADIUS
from handrail.tasks.pusht.zones import ZONE

Rows = Sequence[Sequence[float]]


def frames(runs: Mapping[str, Rows], centers: Rows) -> Iterator[NDArray[np.uint8]]:
    """A frame for each step, with a panel for each run's states. The pusher is red while it is in a zone."""
    for step in range(max(len(states) for states in runs.values())):
        yield np.hstack([_panel(name, states[: step + 1], centers) for name, states in runs.items()])


def _panel(name: str, states: Rows, centers: Rows) -> Any:
    image = require("PIL.Image", "plot").new("RGB", (int(SIZE), int(SIZE)), "white")
    draw, pusher = require("PIL.ImageDraw", "plot").Draw(image), states[-1][:2]

    def disc(center: Sequence[float], radius: float, fill: str) -> None:
        draw.ellipse([center[0] - radius, center[1] - radius, center[0] + radius, center[1] + radius], fill)

    draw.rectangle([2, 2, SIZE - 3, SIZE - 3], outline="lightgray", width=4)
    for pose, color in ((GOAL, "lightgreen"), (states[-1][2:], "slategray")):
        draw.polygon(outline(torch.tensor(pose)).flatten().tolist(), color)
    for center in centers:
        disc(center, ZONE, "orange")
    draw.line([tuple(state[:2]) for state in (states[0], *states)], "lightsteelblue", 2)
    inside = any(np.hypot(*np.subtract(pusher, center)) < ZONE + RADIUS for center in centers)
    disc(pusher, RADIUS, "red" if inside else "royalblue")
    draw.text((16, 12), name, "black", font_size=28)
    return image.reduce(2)
