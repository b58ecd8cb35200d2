"""Balls that close the gaps between the points of a cloud."""

import numpy as np

from handrail.clouds import voxels
from handrail.clouds.scanlines import ACROSS, blocks, clean_axes, line_gaps
from handrail.geometry.ball_tree import Tree

NEIGHBOURS = 8
EVEN, UNEVEN = 0.75, 1.2
"""The radius, in gaps, where points lie on a lattice and where they lie at random, with larger holes."""
STRAY = 2.5
"""No point has a gap of more than this many times the median of its neighbours'."""
CLUMP = 32
"""Where gaps are wide the median is taken over this many neighbours, so that strays do not vouch for each other."""
LARGEST = 0.5
"""The largest radius in metres, unless the whole cloud is sparser. A wider gap is closed by several balls."""
MAX_ACROSS = 12
"""The most balls across one gap."""


def covering(tree: Tree) -> Tree:
    """The balls of `tree`, which it takes over, grown and added to until they close the gaps between the centres."""
    radii = _radii(tree)
    largest = max(LARGEST, 2 * float(np.median(radii))) if len(radii) > CLUMP else LARGEST
    wide = np.flatnonzero(radii > largest) if len(radii) > NEIGHBOURS else np.empty(0, int)
    bridges = [_bridges(tree, which, radii[which], largest) for which in blocks(wide)]
    tree.balls[:, 3] = np.maximum(tree.balls[:, 3], np.minimum(radii, largest))
    if bridges:
        return Tree(np.concatenate([tree.balls, *bridges]))
    tree.refit()
    return tree


def _radii(tree: Tree) -> np.ndarray:
    """Each centre's gap is the distance to its eighth neighbour, or to the next scan line if that is farther.

    Points count as evenly spread where neighbours agree on the distance to their nearest.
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
    limits = STRAY * np.sort(gaps[around], 1)[:, NEIGHBOURS // 2]
    for which in blocks(np.flatnonzero(gaps > STRAY * np.median(gaps)) if count > CLUMP else np.empty(0, int)):
        limits[which] = np.minimum(limits[which], STRAY * np.median(gaps[tree.neighbours(which, CLUMP)[1]], 1))
    return share * np.minimum(gaps, limits)


def _bridges(tree: Tree, which: np.ndarray, radii: np.ndarray, largest: float) -> np.ndarray:
    """Balls (n, 4) of about the radius `largest` that stand in for those of `radii` round the centres `which`.

    They fill the box that holds a centre's neighbours, along their principal axes. On a surface that box is flat.
    """
    lengths, found = tree.neighbours(which, ACROSS)
    centers, near = tree.balls[which, :3], lengths <= 1.5 * radii[:, None]
    offsets = (tree.balls[found, :3] - centers[:, None]) * near[..., None]
    axes = np.linalg.eigh(offsets.mT @ offsets)[1]
    local = (offsets @ axes).clip(-radii[:, None, None], radii[:, None, None])
    low = local.min(1, initial=0)
    sides = local.max(1, initial=0) - low
    counts, balls = np.ceil(sides / largest).clip(1, MAX_ACROSS).astype(int), []
    for shape in np.unique(counts, axis=0):
        own = (counts == shape).all(1)
        cells = sides[own] / shape
        lattice = low[own, None] + (np.indices(shape).reshape(3, -1).T + 0.5) * cells[:, None]
        points = (centers[own, None] + lattice @ axes[own].mT).reshape(-1, 3)
        sizes = np.maximum(np.linalg.norm(cells, axis=1) / 2, largest).repeat(shape.prod())
        balls.append(voxels.enclose(voxels.from_points(points, sizes, largest / 3)))
    return np.concatenate(balls)
