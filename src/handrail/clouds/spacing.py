"""Radii that close the gaps between the points of a cloud."""

import numpy as np

from handrail.clouds.tree import Tree

NEIGHBOURS = 8
ACROSS = 96
"""Where a point's neighbours lie in a line, this many are searched for the next line."""
EVEN, UNEVEN = 0.75, 1.2
"""The radius, in gaps, where points lie on a lattice and where they lie at random, with larger holes."""
LONELY = 2.5
BLOCK = 2**14


def covering_radii(tree: Tree) -> np.ndarray:
    """Each centre's gap is the distance to its eighth neighbour, or to the next scan line if that is farther.

    Points count as evenly spread where neighbours agree on the distance to their nearest. A stray point is not a
    sparse surface, so none has a gap of more than `LONELY` times the median of its neighbours'.
    """
    count = len(tree.balls)
    gaps, steps, around = np.empty(count), np.empty(count), np.empty((count, NEIGHBOURS), np.int32)
    for start in range(0, count, BLOCK):
        which = np.arange(start, min(start + BLOCK, count))
        lengths, around[which] = tree.neighbours(which, NEIGHBOURS)
        steps[which] = np.nan_to_num(lengths[:, 0], posinf=0.0)
        gaps[which] = np.where(lengths[:, -1] < np.inf, lengths[:, -1], steps[which])  # a handful of points
        lined = which[_sines(tree, which, around[which], around[which, -1]).max(1) < 0.5]
        lengths, found = tree.neighbours(lined, ACROSS)
        across = np.where(_sines(tree, lined, found, around[lined, -1]) > 0.7, lengths, np.inf).min(1)
        gaps[lined] = np.maximum(gaps[lined], np.where(across < np.inf, across, 0.0))
    nearby = steps[around.T]
    share = np.interp(nearby.min(0) / nearby.max(0).clip(1e-300), (0.55, 0.9), (UNEVEN, EVEN))
    return share * np.minimum(gaps, LONELY * np.sort(gaps[around], 1)[:, NEIGHBOURS // 2])


def _sines(tree: Tree, which: np.ndarray, others: np.ndarray, along: np.ndarray) -> np.ndarray:
    """The sine of the angle, at each of `which`, between each of its `others` and its one `along`."""
    own = tree.balls[which, :3]
    offsets, line = tree.balls.take(others, 0)[..., :3] - own[:, None], tree.balls[along, :3] - own
    squares = np.einsum("ijk,ijk->ij", offsets, offsets) * np.einsum("ik,ik->i", line, line)[:, None]
    dots = np.einsum("ijk,ik->ij", offsets, line)
    return np.sqrt((squares - dots**2).clip(0) / squares.clip(1e-300))
