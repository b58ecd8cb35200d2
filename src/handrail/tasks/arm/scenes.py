"""Families of random scenes. Each has obstacles across the way that the demonstrator would take."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from handrail.errors import HandrailError, unknown
from handrail.tasks.arm.cameras import EYES
from handrail.tasks.arm.geometry import GRASP_HEIGHT, Array, bare, polar, pose_over, tips
from handrail.tasks.arm.simulator import Layout, Obstacle
from handrail.tasks.arm.witness import only_elbow_hits, solvable

FASTEST = 0.15
"""The top speed of a moving obstacle, in metres a second."""


def _standing(random: Generator, place: Array, low: float, high: float, *half: float, yaw: float = 0.0) -> Obstacle:
    """A cylinder or a box on the table, whose height lies between `low` and `high`."""
    middle = random.uniform(low, high) / 2
    return Obstacle("cylinder" if len(half) == 1 else "box", [*place[:2], middle], [*half, middle], yaw)


def _post(random: Generator, way: Array) -> list[Obstacle]:
    place = _crossing(random, way)[0]
    return [_standing(random, place + random.uniform(-0.03, 0.03, 3), place[2] + 0.1, 0.6, random.uniform(0.015, 0.04))]


def _wall(random: Generator, way: Array) -> list[Obstacle]:
    place, heading = _crossing(random, way)
    half, yaw = random.uniform([0.005, 0.12], [0.02, 0.22]), heading + random.uniform(-0.3, 0.3)
    return [_standing(random, place, place[2] + 0.03, place[2] + 0.18, *half, yaw=yaw)]


def _deep(random: Generator, way: Array) -> list[Obstacle]:
    """A long block that points at the first camera, which sees little more than its end."""
    place = _crossing(random, way)[0]
    half = random.uniform([0.12, 0.03], [0.2, 0.08])
    return [
        _standing(
            random, place, place[2] + 0.03, place[2] + 0.15, *half, yaw=math.atan2(place[1], place[0] - EYES[0][0])
        )
    ]


def _clutter(random: Generator, way: Array) -> list[Obstacle]:
    count = random.integers(5, 9)
    places = tips(way[random.integers(len(way) // 5, 4 * len(way) // 5, count)]) + random.uniform(
        -0.16, 0.16, (count, 3)
    )
    halves = [random.uniform(0.02, 0.05, random.integers(1, 3)) for _ in places]
    return [
        _standing(random, at, 0.1, 0.4, *half, yaw=random.uniform(0, 3))
        for at, half in zip(places, halves, strict=True)
    ]


def _elbow(random: Generator, way: Array) -> list[Obstacle]:
    """A lamp that hangs 1 to 5 cm into the elbow's way."""
    place = _crossing(random, way)[0]
    outward = polar(random.uniform(-0.8, 0), math.atan2(place[1], place[0]), 1.0)
    radius, elbow = random.uniform(0.04, 0.08), bare()[1].body("link4").xpos
    reach = radius + 0.06 - random.uniform(0.01, 0.05)
    return [Obstacle("sphere", elbow + outward / np.linalg.norm(outward) * reach, [radius])]


def _u_shape(random: Generator, way: Array) -> list[Obstacle]:
    """A wall with two wings, which open towards the oncoming hand."""
    place, heading = _crossing(random, way, 0.5, 0.65)
    ahead, aside = polar(1, heading, 0), polar(1, heading + math.pi / 2, 0)
    width, depth, top = random.uniform([0.15, 0.07, place[2] + 0.05], [0.19, 0.11, place[2] + 0.15])
    wings = [place - depth * ahead + sign * width * aside for sign in (1, -1)]
    back = _standing(random, place, top, top, 0.01, width, yaw=heading)
    return [back, *(_standing(random, wing, top, top, depth, 0.01, yaw=heading) for wing in wings)]


def _moving(random: Generator, way: Array) -> list[Obstacle]:
    """A ball that drifts across the hand's way at about the time that the hand comes by."""
    place, heading = _crossing(random, way)
    direction = polar(1, heading + random.choice([-1, 1]) * random.uniform(0.9, 2.2), random.uniform(0, 0.3))
    velocity = direction / np.linalg.norm(direction) * random.uniform(0.05, FASTEST)
    center = place + np.array([0, 0, 0.06]) - velocity * random.uniform(0.6, 1.6)
    return [Obstacle("sphere", center, [random.uniform(0.04, 0.06)], velocity=velocity)]


def _crossing(random: Generator, way: Array, early: float = 0.35, late: float = 0.65) -> tuple[Array, float]:
    """A place on the tip's way, and its heading there."""
    index = int(random.uniform(early, late) * len(way))
    before, place = tips(way[index - 1 : index + 1])
    return place, math.atan2(place[1] - before[1], place[0] - before[0])


FAMILIES: dict[str, Callable[[Generator, Array], list[Obstacle]]] = {
    "free": lambda random, way: [],
    "post": _post,
    "wall": _wall,
    "clutter": _clutter,
    "elbow": _elbow,
    "u-shape": _u_shape,
    "moving": _moving,
    "deep": _deep,
}
STATIC = ("post", "wall", "clutter", "elbow", "u-shape")


@lru_cache(maxsize=1024)
def draw(family: str, seed: int) -> Layout:
    """A solvable scene. An odd seed gives a can to fetch and place, and an even one a place to reach."""
    if family not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    random = np.random.default_rng([list(FAMILIES).index(family), seed])
    # Only a stretched arm swings its elbow far enough for something to fit between where it starts and ends.
    radii, azimuths = ((0.6, 0.68), (0.8, 1.2)) if family == "elbow" else ((0.42, 0.62), (0.5, 1.1))
    for _ in range(1000):
        side = random.choice([-1, 1])
        here, there = (
            polar(random.uniform(*radii), sign * random.uniform(*azimuths), random.uniform(0.12, 0.3))
            for sign in (side, -side)
        )
        layout = Layout(pose_over(here), there)
        if seed % 2:  # the arm starts on either side, so that some scenes are crossed twice
            start = (here, there)[random.integers(2)] + random.uniform([-0.05, -0.05, 0.1], 0.1)
            layout = Layout(pose_over(start), np.array([*there[:2], GRASP_HEIGHT]), np.array([*here[:2], GRASP_HEIGHT]))
            here[2] = there[2] = 0.2
        way = np.linspace(pose_over(here), pose_over(there), 40)
        layout.obstacles = FAMILIES[family](random, way)
        if (family != "elbow" or only_elbow_hits(layout, way)) and solvable(layout, random):
            return layout
    raise HandrailError(f"no solvable {family} scene was found for seed {seed}")
