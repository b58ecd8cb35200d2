"""The checker on long motions and in crowded scenes, beside looking at the rows alone."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist

from handrail.bench.timing import seconds
from handrail.checking import check
from handrail.constraints import Ball, Box
from handrail.io.trajectories import write_trajectory
from handrail.results.table import Row
from handrail.scene import Scene
from handrail.trajectory import Trajectory

SIZES = ((16, 1), (384, 4), (2048, 30), (384, 1000), (100_000, 4), (1_000_000, 4), (100_000, 1000))
"""Rows and constraints."""


def _rows_only(points: np.ndarray, centers: np.ndarray) -> float:
    return min(cdist(block, centers).min() for block in np.array_split(points, 1 + len(points) * len(centers) // 2**20))


def rows(quick: bool) -> list[Row]:
    """A random walk among balls and boxes. The peer is scipy's distance from each row to each centre: no proof."""
    table, random = [], np.random.default_rng(0)
    for length, count in SIZES[: 3 if quick else None]:
        points = np.cumsum(random.normal(0, length**-0.5, (length, 3)), 0)
        centers = random.uniform(-3, 3, (count, 3))
        scene = Scene(
            [Box(center, [0.1, 0.05, 0.2]) if i % 2 else Ball(center, 0.1) for i, center in enumerate(centers)]
        )
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "path.csv"
            write_trajectory(file, Trajectory(torch.from_numpy(points), "xyz"), timed=False)
            calls: dict[str, Any] = {
                "check, ms": (check, scene, points),
                "Rows alone with cdist, ms": (_rows_only, points, centers),
                "check of a CSV, ms": (check, scene, file),
                "numpy.loadtxt, ms": (lambda path: np.loadtxt(path, delimiter=",", skiprows=1), file),
            }
            table.append(
                {"Rows": length, "Constraints": count, **{k: 1e3 * seconds(*call) for k, call in calls.items()}}
            )
    return table
