"""D4RL's three mazes, in D4RL's frame: cell (row, column) is centred on (row - 0.2, column - 0.2)."""

from dataclasses import dataclass

import numpy as np

from handrail.floorplan import FloorPlan

CHANNELS = ("ax", "ay", "x", "y", "vx", "vy")
RADIUS = 0.1
DT = 0.01
MAX_SPEED = 5.0
"""The simulator clips the speed along each axis to this."""
GOAL_RADIUS = 0.5


@dataclass(frozen=True)
class Layout:
    """Where the ball rolls, and how an episode there is scored."""

    floor: FloorPlan
    steps: int
    """The length of an episode."""
    horizon: int = 384
    environment: str | None = None
    """The gymnasium id, for a maze that gymnasium-robotics has."""
    returns: tuple[float, float] | None = None
    """The returns that D4RL scores as 0 and 1."""
    stride: int = 1
    """The simulator's steps between two rows of a model's sample."""


def _floor(rows: str) -> FloorPlan:
    return FloorPlan(np.array([[cell == "#" for cell in row] for row in rows.split()]), 1.0, (-0.7, -0.7))


LAYOUTS = {
    "maze-large": Layout(
        _floor("""
            ############
            #....#.....#
            #.##.#.#.#.#
            #......#...#
            #.####.###.#
            #..#.#.....#
            ##.#.#.#.###
            #..#...#...#
            ############"""),
        800,
        384,
        "PointMaze_Large-v3",
        (6.7, 273.99),
    ),
    "maze-medium": Layout(
        _floor("""
            ########
            #..##..#
            #..#...#
            ##...###
            #..#...#
            #.#..#.#
            #...#..#
            ########"""),
        600,
        256,
        "PointMaze_Medium-v3",
        (13.13, 277.39),
    ),
    "maze-umaze": Layout(
        _floor("""
            #####
            #...#
            ###.#
            #...#
            #####"""),
        300,
        128,
        "PointMaze_UMaze-v3",
        (23.85, 161.86),
    ),
}
