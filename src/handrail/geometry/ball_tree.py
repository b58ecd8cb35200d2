"""Bounding-volume trees of tight boxes, and through one the exact distance to a set of balls."""

import math
from typing import Any

import numpy as np

from handrail.geometry.compiler import compiled, inlined

LEAF = 24
DEPTH = 128
"""No path from the root is longer: past half of this, nodes are split by count and not by position."""


class Tree:
    """Balls `(x, y, z, radius)`, reordered so that each node holds a run of them. It takes over the array.

    Balls whose radius is `large` or more get a branch of their own, so that they do not slow the search of the rest.
    """

    def __init__(self, balls: np.ndarray, large: float = math.inf) -> None:
        self.balls = np.ascontiguousarray(balls, dtype=np.float64)
        self.boxes, self.links = _build(self.balls, LEAF, float(large))
        self.refit()

    def refit(self) -> None:
        """Take in a change of the radii."""
        _refit(self.balls, self.boxes, self.links)

    def nearest(self, points: np.ndarray, reach: float = math.inf, stride: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The least of `|point - centre| - radius` and `reach` for `points` (n, 3), and its gradient.

        The search is fastest when each point lies near the one `stride` before it.
        """
        points = np.ascontiguousarray(points, dtype=np.float64)
        values, gradients = np.full(len(points), float(reach)), np.zeros((len(points), 3))
        if len(self.balls):
            _nearest(self.balls, self.boxes, self.links, points, float(reach), max(stride, 1), values, gradients)
        return values, gradients

    def neighbours(self, which: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and indices (len(which), count) of the centres nearest to some balls' own, nearest first.

        Centres that coincide with the ball's own do not count. Where there are too few, the distance is infinite.
        """
        squares, found = np.full((len(which), count), np.inf), np.repeat(which[:, None], count, 1)
        _neighbours(self.balls, self.boxes, self.links, which, squares, found)
        return np.sqrt(squares), found


def box_tree(low: np.ndarray, high: np.ndarray, leaf: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tree over the boxes from `low` to `high` (n, 3): the order to put them in, and its nodes' boxes and links."""
    if len(low) <= leaf:
        return (
            np.arange(len(low)),
            np.array([[*low.min(0), *high.max(0), 0]]),
            np.array([[0, len(low), 0, 0]], np.int32),
        )
    centers = np.column_stack([(low + high) / 2, np.arange(len(low))])
    boxes, links = _build(centers, leaf, math.inf)
    order = centers[:, 3].astype(np.int64)
    _enclose(np.hstack([low, high])[order], boxes, links)
    return order, boxes, links


@compiled
def _enclose(corners: np.ndarray, boxes: np.ndarray, links: np.ndarray) -> None:
    for node in range(len(links) - 1, -1, -1):
        child = links[node, 2]
        parts = boxes[child : child + 2] if child else corners[links[node, 0] : links[node, 1]]
        for axis in range(3):
            low, high = np.inf, -np.inf
            for part in parts:
                low, high = min(low, part[axis]), max(high, part[axis + 3])
            boxes[node, axis], boxes[node, axis + 3], boxes[node, 6] = low, high, 0.0


@compiled
def _build(balls: np.ndarray, leaf: int, large: float) -> tuple[np.ndarray, np.ndarray]:
    """Boxes (node, [low, high, largest radius]) and links (node, [first ball, end, first child or 0, depth])."""
    boxes, links = np.empty((2 * len(balls) + 1, 7)), np.empty((2 * len(balls) + 1, 4), np.int32)
    links[0, 0], links[0, 1], links[0, 3] = 0, len(balls), 0
    node, count = 0, 1
    while node < count:
        first, end, depth = links[node, 0], links[node, 1], links[node, 3]
        x0 = y0 = z0 = np.inf
        x1 = y1 = z1 = -np.inf
        for i in range(first, end):
            x, y, z = balls[i, 0], balls[i, 1], balls[i, 2]
            x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
        box = boxes[node]
        box[0], box[1], box[2], box[3], box[4], box[5] = x0, y0, z0, x1, y1, z1
        links[node, 2] = 0
        if end - first > leaf:
            axis = 0 if x1 - x0 >= max(y1 - y0, z1 - z0) else 1 if y1 - y0 >= z1 - z0 else 2
            middle, split = (box[axis] + box[axis + 3]) / 2, first
            if not node and balls[:, 3].min() < large <= balls[:, 3].max():
                axis, middle = 3, large
            for i in range(first, end):  # a partition with no branch to mispredict
                below = balls[i, axis] < middle
                for column in range(4):
                    balls[i, column], balls[split, column] = balls[split, column], balls[i, column]
                split += below
            if split in (first, end) or depth > DEPTH // 2:
                split = (first + end) // 2
            links[node, 2] = count
            links[count, 0], links[count, 1], links[count, 3] = first, split, depth + 1
            links[count + 1, 0], links[count + 1, 1], links[count + 1, 3] = split, end, depth + 1
            count += 2
        node += 1
    return boxes[:count].copy(), links[:count].copy()


@compiled
def _refit(balls: np.ndarray, boxes: np.ndarray, links: np.ndarray) -> None:
    for node in range(len(links) - 1, -1, -1):
        child, largest = links[node, 2], 0.0
        if child:
            largest = max(boxes[child, 6], boxes[child + 1, 6])
        else:
            for i in range(links[node, 0], links[node, 1]):
                largest = max(largest, balls[i, 3])
        boxes[node, 6] = largest


@inlined
def to_box(boxes: np.ndarray, node: Any, x: float, y: float, z: float) -> float:
    """The squared distance to a node's box."""
    dx = max(max(boxes[node, 0] - x, x - boxes[node, 3]), 0.0)
    dy = max(max(boxes[node, 1] - y, y - boxes[node, 4]), 0.0)
    dz = max(max(boxes[node, 2] - z, z - boxes[node, 5]), 0.0)
    return dx * dx + dy * dy + dz * dz


@inlined
def _is_only(boxes: np.ndarray, node: Any, x: float, y: float, z: float) -> bool:
    """Whether a node's box is this very point."""
    return (
        boxes[node, 0] == x == boxes[node, 3]
        and boxes[node, 1] == y == boxes[node, 4]
        and boxes[node, 2] == z == boxes[node, 5]
    )


@inlined
def _to_center(balls: np.ndarray, i: int, x: float, y: float, z: float) -> float:
    """The squared distance to a ball's centre."""
    dx, dy, dz = x - balls[i, 0], y - balls[i, 1], z - balls[i, 2]
    return dx * dx + dy * dy + dz * dz


@compiled
def _nearest(
    balls: np.ndarray,
    boxes: np.ndarray,
    links: np.ndarray,
    points: np.ndarray,
    reach: float,
    stride: int,
    values: np.ndarray,
    gradients: np.ndarray,
) -> None:
    nodes, bounds = np.empty(DEPTH, np.uint32), np.empty(DEPTH)
    last = 0
    for offset in range(min(stride, len(points))):
        for q in range(offset, len(points), stride):
            x, y, z = points[q, 0], points[q, 1], points[q, 2]
            if not abs(x) + abs(y) + abs(z) < 1e150:
                values[q] = np.nan
                continue
            best = min(reach, math.sqrt(_to_center(balls, last, x, y, z)) - balls[last, 3])
            nodes[0], bounds[0], top = 0, -np.inf, 1
            while top:
                top -= 1
                node, bound = nodes[top], bounds[top]
                while bound < best and links[node, 2]:
                    left = np.uint32(links[node, 2])
                    right = np.uint32(left + 1)
                    one = math.sqrt(to_box(boxes, left, x, y, z)) - boxes[left, 6]
                    other = math.sqrt(to_box(boxes, right, x, y, z)) - boxes[right, 6]
                    node, nodes[top] = (left, right) if one <= other else (right, left)
                    bound, bounds[top] = min(one, other), max(one, other)
                    top += bounds[top] < best
                if bound < best:
                    for i in range(np.uint32(links[node, 0]), np.uint32(links[node, 1])):
                        square, within = _to_center(balls, i, x, y, z), best + balls[i, 3]
                        if square < within * abs(within):
                            best, last = math.sqrt(square) - balls[i, 3], int(np.int64(i))
            values[q] = best
            if best < reach:
                length = math.sqrt(_to_center(balls, last, x, y, z))
                for axis in range(3):
                    gradients[q, axis] = (points[q, axis] - balls[last, axis]) / length if length else axis == 0


@compiled
def _neighbours(
    balls: np.ndarray, boxes: np.ndarray, links: np.ndarray, which: np.ndarray, squares: np.ndarray, found: np.ndarray
) -> None:
    nodes, last = np.empty(DEPTH, np.uint32), squares.shape[1] - 1
    for q in range(len(which)):
        x, y, z = balls[which[q], 0], balls[which[q], 1], balls[which[q], 2]
        nodes[0], top = 0, 1
        while top:
            top -= 1
            node = nodes[top]
            if to_box(boxes, node, x, y, z) >= squares[q, last]:
                continue
            if _is_only(boxes, node, x, y, z):  # a heap of equal points
                continue
            child = links[node, 2]
            if child:
                swap = which[q] < links[child, 1]  # the ball's own side comes first
                nodes[top], nodes[top + 1] = child + swap, child + 1 - swap
                top += 2
                continue
            for i in range(np.uint32(links[node, 0]), np.uint32(links[node, 1])):
                square = _to_center(balls, i, x, y, z)
                if 0 < square < squares[q, last]:
                    _insert(squares, found, q, square, i)


@inlined
def _insert(squares: np.ndarray, found: np.ndarray, row: int, square: float, index: int) -> None:
    """Put a neighbour in its place in a sorted row, whose last one drops out."""
    slot = squares.shape[1] - 1
    while slot and squares[row, slot - 1] > square:
        squares[row, slot], found[row, slot] = squares[row, slot - 1], found[row, slot - 1]
        slot -= 1
    squares[row, slot], found[row, slot] = square, index
