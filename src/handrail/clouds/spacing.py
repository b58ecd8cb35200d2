"""Radii that close the gaps between the points of a cloud."""

import numpy as np

from handrail.clouds.scanlines import blocks, clean_axes, line_gaps
from handrail.geometry.ball_tree import Tree

NEIGHBOURS = 8
EVEN, UNEVEN = 0.75, 1.2
"""The radius, in gaps, where points lie on a lattice and where they lie at random, with larger holes."""
LONELY = 2.5


def covering_radii(tree: Tree) -> np.ndarray:
    """Each centre's gap is the distance to its eighth neighbour, or to the next scan line if that is farther.

    Points count as evenly spread where neighbours agree on the distance to their nearest. A stray point is not a
    sparse surface, so none has a gap of more than `LONELY` times the median of its neighbours'.
    """
    count = len(tree.balls)
    gaps, steps, around = np.empty(count), np.empty(count), np.empty((count, NEIGHBOURS), np.int32)
    axes = np.zeros((count, 3))
    for which in blocks(np.arange(count)):
        lengths, around[which] = tree.neighbours(which, NEIGHBOURS)
        steps[which] = np.nan_to_num(lengths[:, 0], posinf=0.0)
        gaps[which] = np.where(lengths[:, -1] < np.inf, lengths[:, -1], steps[which])  # a handful of points
        axes[which] = clean_axes(tree, which, around[which])
    nearby = steps[around.T]
    share = np.interp(nearby.min(0) / nearby.max(0).clip(1e-300), (0.55, 0.9), (UNEVEN, EVEN))
    weights = np.where(axes.any(1), 1.0, EVEN / share)  # noise along a line says nothing of the lines' spacing
    between = line_gaps(tree, axes)
    between = np.where(between > 0, between, between[around.T].max(0))  # noise hides a line from some of its points
    gaps = np.maximum(gaps, weights * between)
    return share * np.minimum(gaps, LONELY * np.sort(gaps[around], 1)[:, NEIGHBOURS // 2])
