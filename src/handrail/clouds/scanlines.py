"""The gaps between the lines in which a scanner lays its points."""

import numpy as np

from handrail.arrays import dot, norm
from handrail.geometry.ball_tree import Tree

ACROSS = 96
"""Where a point's neighbours lie in a line, this many are searched for the next line."""
STRETCHES = (10, 16, 24, 32)
"""Noise makes a ribbon of a line. It shows as a line again among one of these numbers of neighbours."""
STRAIGHT = 0.84
"""Points lie in a line if the squared shares of their variance along its three axes add up to this."""
STRIDE = 16
"""One point in this many is looked at for ribbons, and then all that are near those that lie in one."""
THINNED = 4
"""Wider ribbons are sought again among one point in this many."""
BLOCK = 2**13


def clean_axes(tree: Tree, which: np.ndarray, around: np.ndarray) -> np.ndarray:
    """For points whose neighbours `around` lie in a line, its direction; for the others, 0."""
    offsets = _offsets(tree, which, around)
    lined = _sines(offsets, offsets[:, -1]).max(1) < 0.5
    return offsets[:, -1] * (lined / norm(offsets[:, -1]).clip(1e-300))[:, None]


def line_gaps(tree: Tree, axes: np.ndarray) -> np.ndarray:
    """For each point, the distance to the next line, or 0. `axes` are the `clean_axes`, and are overwritten."""
    rest, gaps = np.flatnonzero(norm(axes) == 0), _gaps(tree, axes)
    if len(rest) > THINNED * ACROSS:
        some = rest[::THINNED]  # in the tree's order, so each stands for the few after it
        thinned = Tree(np.column_stack([tree.balls[some, :3], np.arange(len(some))]))
        order, thinned.balls[:, 3] = thinned.balls[:, 3].argsort(), 0
        thinned.refit()
        wider = _gaps(thinned, np.zeros((len(some), 3)))[order].repeat(THINNED)[: len(rest)]
        gaps[rest] = np.where(gaps[rest] > 0, gaps[rest], wider)
    return gaps


def _gaps(tree: Tree, axes: np.ndarray) -> np.ndarray:
    """A ribbon may be a table's leg, so it counts only beside another that runs the same way, with a third in step."""
    clean, across, partners = norm(axes) > 0, np.zeros(len(axes)), np.arange(len(axes))
    suspect = clean.copy()
    for some in blocks(np.flatnonzero(~clean)[::STRIDE]):
        ribbons = some[norm(_ribbons(_offsets(tree, some, tree.neighbours(some, STRETCHES[-1])[1]))[0]) > 0]
        suspect[tree.neighbours(ribbons, ACROSS)[1]] = True
    for which in blocks(np.flatnonzero(suspect)):
        lengths, found = tree.neighbours(which, ACROSS)
        offsets = _offsets(tree, which, found)
        noisy, widths = ~clean[which], np.zeros(len(which))
        axes[which[noisy]], widths[noisy] = _ribbons(offsets[noisy])
        sines = _sines(offsets, axes[which])
        lengths = np.where((sines > 0.7) & (sines * lengths.clip(max=1e300) > 6 * widths[:, None]), lengths, np.inf)
        partners[which] = found[np.arange(len(which)), lengths.argmin(1)]
        across[which] = np.nan_to_num(lengths.min(1), posinf=0.0)
    paired = np.flatnonzero(~clean & (across > 0) & (np.abs(dot(axes, axes[partners])) > 0.9))
    own, other = tree.balls[paired, :3], tree.balls[partners[paired], :3]
    third = np.minimum(tree.nearest(2 * own - other)[0], tree.nearest(2 * other - own)[0])
    clean[paired[third < 0.6 * across[paired]]] = True
    return across * clean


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


def blocks(points: np.ndarray) -> list[np.ndarray]:
    """So few indices at a time that their neighbours take little memory."""
    return [points[start : start + BLOCK] for start in range(0, len(points), BLOCK)]


def _offsets(tree: Tree, which: np.ndarray, others: np.ndarray) -> np.ndarray:
    return tree.balls.take(others, 0)[..., :3] - tree.balls[which, None, :3]


def _sines(offsets: np.ndarray, line: np.ndarray) -> np.ndarray:
    """The sine of the angle between each of a point's `offsets` and its `line`."""
    squares = np.einsum("ijk,ijk->ij", offsets, offsets) * np.einsum("ik,ik->i", line, line)[:, None]
    dots = np.einsum("ijk,ik->ij", offsets, line)
    return np.sqrt((squares - dots**2).clip(0) / squares.clip(1e-300))
