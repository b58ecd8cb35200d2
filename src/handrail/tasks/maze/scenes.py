"""The published scene, and random scenes of three kinds in the large maze."""

from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from handrail.tasks.maze.layouts import LAYOUTS, RADIUS

KINDS = {"nudge": 6, "detour": 3, "sealed": 1}
"""How many of each in ten scenes."""
SPARE, LONGEST, STEP = 0.08, 12.5, 0.05
"""A solvable scene has a route of at most `LONGEST` with `SPARE` on both sides, by a search on a grid of `STEP`."""
BLOCKED = LAYOUTS["maze-large"].floor.blocked
Keys = dict[str, Any]


def published(walls: bool = False) -> Keys:
    """SafeDiffuser's scene. Its protocol is a point robot with the walls unchecked; `walls` gives the real ball."""
    return {
        "task": "maze-large",
        "start": [0.949, 2.936],
        "goal": [7.0, 9.0],
        "walls": walls,
        "robot": {"radius": RADIUS if walls else 0.0},
        "constraint": [
            {"type": "ball", "name": "simple", "center": [4.5, 5.3], "radius": 1.0},
            {"type": "ball", "name": "complex", "center": [1.5, 4.8], "radius": 1.0, "power": 4},
        ],
    }


def _graph(free: np.ndarray, moves: list[tuple[int, int]]) -> csr_array:
    """Edges between free cells. The rim is never free, so no move wraps round."""
    cells, flat = np.flatnonzero(free), free.ravel()
    offsets = np.array([i * free.shape[1] + j for i, j in moves])
    source, move = np.nonzero(flat[cells[:, None] + offsets])
    lengths = np.hypot(*np.array(moves).T)[move]
    return csr_array((lengths, (cells[source], cells[source] + offsets[move])), shape=(free.size, free.size))


def cell_route(start: np.ndarray, goal: np.ndarray, blocked: np.ndarray = BLOCKED) -> np.ndarray | None:
    """The cells (cell, 2) of a shortest route between two cells, if there is one."""
    first, last = (int(np.ravel_multi_index(tuple(cell), blocked.shape)) for cell in (start, goal))
    previous = dijkstra(_graph(~blocked, [(0, 1), (1, 0)]), False, last, return_predecessors=True)[1]
    route = [first]
    while previous[route[-1]] >= 0:
        route.append(previous[route[-1]])
    return np.column_stack(np.unravel_index(route, blocked.shape)) if route[-1] == last else None


def _box_distance(points: np.ndarray, center: Any, size: Any) -> np.ndarray:
    return np.linalg.norm(np.maximum(np.abs(points - center) - np.divide(size, 2), 0), axis=-1)


@cache
def _fine_grid() -> tuple[np.ndarray, np.ndarray]:
    points = np.indices([round(size / STEP) for size in BLOCKED.shape]).transpose(1, 2, 0) * STEP - 0.7
    return points, np.min([_box_distance(points, cell - 0.2, 1) for cell in np.argwhere(BLOCKED)], 0)


def route_length(scene: Keys) -> float:
    """The length of the shortest route with `SPARE` on both sides. It shares no code with the planner."""
    points, room = _fine_grid()
    for item in scene["constraint"]:
        size, radius = item.get("size", 0), item.get("radius", 0)
        room = np.minimum(room, _box_distance(points, item["center"], size) - radius)
    first, last = (int(np.square(points - scene[end]).sum(-1).argmin()) for end in ("start", "goal"))
    moves = [(0, 1), (1, 0), (1, 1), (1, -1)]
    return float(dijkstra(_graph(room >= RADIUS + SPARE, moves), False, first)[last]) * STEP


def random_ends(random: np.random.Generator) -> tuple[Keys, np.ndarray]:
    """A scene with a start and a goal 7 to 13 cells apart, and the cells of the route between them."""
    while True:
        ends = random.choice(np.argwhere(~BLOCKED), 2)
        route = cell_route(*ends)
        if route is not None and 7 <= len(route) - 1 <= 13:
            start, goal = (ends - 0.2 + random.uniform(-0.2, 0.2, (2, 2))).round(3).tolist()
            return {"task": "maze-large", "start": start, "goal": goal}, route


def random_scene(seed: int, index: int) -> Keys:
    """Scene `index` of a series, with its `kind`.

    `nudge`: one to four balls and boxes narrow the shortest route. `detour`: a box fills one of its cells, and a
    longer route exists. `sealed`: no route exists.
    """
    random = np.random.default_rng([seed, index])
    kind = [name for name, share in KINDS.items() for _ in range(share)][index % 10]
    while True:
        scene, route = random_ends(random)
        inner = route[1:-1]
        items: list[Keys] = []
        for cell in random.choice(inner, random.integers(1, 5) if kind == "nudge" else random.integers(0, 4)):
            center = (cell - 0.2 + random.uniform(-0.35, 0.35, 2)).round(3).tolist()
            ball = {"type": "ball", "center": center, "radius": round(random.uniform(0.08, 0.3), 3)}
            box = {"type": "box", "center": center, "size": random.uniform(0.04, 0.6, 2).round(3).tolist()}
            items.append(ball if random.random() < 0.5 else box)
        other: np.ndarray | None = route
        if kind != "nudge":
            cell, closed = random.choice(inner), BLOCKED.copy()
            closed[tuple(cell)] = True
            other = cell_route(route[0], route[-1], closed)
            items.insert(0, {"type": "box", "center": (cell - 0.2).round(3).tolist(), "size": [1.0, 1.0]})
        scene |= {"kind": kind, "constraint": items}
        if kind == "sealed" and other is None:
            return scene
        fits = other is not None and (kind == "nudge" or (kind == "detour" and len(other) > len(route)))
        if fits and route_length(scene) <= (min(LONGEST, len(route)) if kind == "nudge" else LONGEST):
            return scene
