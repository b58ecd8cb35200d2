"""Radii that close the gaps between the points of a cloud."""

import numpy as np

from handrail.arrays import norm
from handrail.clouds.tree import Tree

NEIGHBOURS = 8
ACROSS = 96
"""Where a point's neighbours lie in a line, this many are searched for the next line."""
STRETCHES = (12, 16, 24, 32)
"""Noise makes a ribbon of a line. It shows as a line again among one of these numbers of neighbours."""
STRAIGHT = 0.84
"""Points lie in a line if the squared shares of their variance along its three axes add up to this."""
STRIDE = 16
"""One point in this many is looked at for ribbons, and then all that are near those that lie in one."""
EVEN, UNEVEN = 0.75, 1.2
"""The radius, in gaps, where points lie on a lattice and where they lie at random, with larger holes."""
LONELY = 2.5
BLOCK = 2**13


def covering_radii(tree: Tree) -> np.ndarray:
    """Each centre's gap is the distance to its eighth neighbour, or to the next scan line if that is farther.

    Points count as evenly spread where neighbours agree on the distance to their nearest. A stray point is not a
    sparse surface, so none has a gap of more than `LONELY` times the median of its neighbours'.
    """
    count = len(tree.balls)
    gaps, steps, around = np.empty(count), np.empty(count), np.empty((count, NEIGHBOURS), np.int32)
    axes, suspect = np.zeros((count, 3)), np.zeros(count, bool)
    for which in _blocks(np.arange(count)):
        lengths, around[which] = tree.neighbours(which, NEIGHBOURS)
        steps[which] = np.nan_to_num(lengths[:, 0], posinf=0.0)
        gaps[which] = np.where(lengths[:, -1] < np.inf, lengths[:, -1], steps[which])  # a handful of points
        offsets = _offsets(tree, which, around[which])
        lined = _sines(offsets, offsets[:, -1]).max(1) < 0.5
        axes[which[lined]] = offsets[lined, -1] / gaps[which[lined], None].clip(1e-300)
        some = which[::STRIDE][~lined[::STRIDE]]
        ribbons = some[_ribbons(_offsets(tree, some, tree.neighbours(some, STRETCHES[-1])[1]))[0].any(1)]
        suspect[tree.neighbours(ribbons, ACROSS)[1]] = True
    nearby = steps[around.T]
    share = np.interp(nearby.min(0) / nearby.max(0).clip(1e-300), (0.55, 0.9), (UNEVEN, EVEN))
    weights = np.where(clean := axes.any(1), 1.0, EVEN / share)  # noise along a line says nothing of the lines' spacing
    gaps = np.maximum(gaps, weights * _between_lines(tree, np.flatnonzero(suspect | clean), axes))
    return share * np.minimum(gaps, LONELY * np.sort(gaps[around], 1)[:, NEIGHBOURS // 2])


def _between_lines(tree: Tree, suspects: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """For each point, the distance to the next line, or 0. `axes` are those of the points that lie in clean lines.

    A ribbon may be a table's leg, so it counts only if what lies beside it is another that runs the same way.
    """
    clean, across, partners = norm(axes) > 0, np.zeros(len(axes)), np.arange(len(axes))
    for which in _blocks(suspects):
        lengths, found = tree.neighbours(which, ACROSS)
        offsets = _offsets(tree, which, found)
        noisy, widths = ~clean[which], np.zeros(len(which))
        axes[which[noisy]], widths[noisy] = _ribbons(offsets[noisy])
        sines = _sines(offsets, axes[which])
        lengths = np.where((sines > 0.7) & (sines * lengths.clip(max=1e300) > 6 * widths[:, None]), lengths, np.inf)
        partners[which] = found[np.arange(len(which)), lengths.argmin(1)]
        across[which] = np.nan_to_num(lengths.min(1), posinf=0.0)
    return across * (clean | (np.abs(np.einsum("ik,ik->i", axes, axes[partners])) > 0.9))


def _ribbons(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction in which each point's neighbours lie, or 0 if in none; and their deviation across it."""
    best, spreads = np.full(len(offsets), STRAIGHT), np.zeros((len(offsets), 3, 3))
    for count in STRETCHES:
        mean = np.full(count, 1 / count) @ offsets[:, :count]
        spread = offsets[:, :count].mT @ offsets[:, :count] / count - mean[:, None] * mean[..., None]
        shares = spread / np.einsum("ikk->i", spread).clip(1e-300)[:, None, None]
        straighter = (straight := np.einsum("ijk,ijk->i", shares, shares)) > best
        best[straighter], spreads[straighter] = straight[straighter], spread[straighter]
    axes, widths, lined = np.zeros((len(offsets), 3)), np.zeros(len(offsets)), best > STRAIGHT
    variances, directions = np.linalg.eigh(spreads[lined])
    axes[lined], widths[lined] = directions[..., -1], np.sqrt(variances[:, 1].clip(0))
    return axes, widths


def _blocks(points: np.ndarray) -> list[np.ndarray]:
    return [points[start : start + BLOCK] for start in range(0, len(points), BLOCK)]


def _offsets(tree: Tree, which: np.ndarray, others: np.ndarray) -> np.ndarray:
    return tree.balls.take(others, 0)[..., :3] - tree.balls[which, None, :3]


def _sines(offsets: np.ndarray, line: np.ndarray) -> np.ndarray:
    """The sine of the angle between each of a point's `offsets` and its `line`."""
    squares = np.einsum("ijk,ijk->ij", offsets, offsets) * np.einsum("ik,ik->i", line, line)[:, None]
    dots = np.einsum("ijk,ik->ij", offsets, line)
    return np.sqrt((squares - dots**2).clip(0) / squares.clip(1e-300))
