"""A motion as nodes, and what can be said of the lines between them for one group of constraints."""

import numpy as np

from handrail.arrays import Array, axis_major, dot, norm
from handrail.binding import Group
from handrail.checking.bounds import convex_bound, euclidean_bound, lipschitz_bound

BLOCK = 2**16
"""The most distances computed at once."""


def nodes_of(states: Array, times: Array | None) -> Array:
    """(..., row, channel + 2): the time and the row's number are added, to be split along with the rest."""
    nodes = np.empty((*states.shape[:-1], states.shape[-1] + 2), order="F")
    nodes[..., :-2], nodes[..., -2], nodes[..., -1] = states, 0 if times is None else times, np.arange(nodes.shape[-2])
    return nodes


def with_turns(group: Group, nodes: Array) -> Array:
    """Adds a node wherever the constraints turn, so that the motion relative to them is straight between nodes."""
    if group.track is None or group.track.endless:
        return nodes
    clock, knots = nodes[(0,) * (nodes.ndim - 2)][:, -2], group.track.times
    knots = knots[(knots > clock[0]) & (knots < clock[-1])]
    after = np.searchsorted(clock, knots)
    share, start = (knots - clock[after - 1]) / (clock[after] - clock[after - 1]), nodes[..., after - 1, :]
    return np.insert(nodes, after, start + share[:, None] * (nodes[..., after, :] - start), -2)


def points_of(group: Group, nodes: Array) -> Array:
    """What the constraints are evaluated at, (..., sphere, member or 1, dimension)."""
    return group.points(nodes, nodes[..., -2])


def rates_of(group: Group, nodes: Array) -> tuple[Array, Array]:
    """The same for limits on rates, which are constant between rows; and the rows that they belong to."""
    order = group.shape.order
    return group.rates(nodes, nodes[..., -2]), nodes[..., :-order, -1] + order / 2


def sag(group: Group, runs: Array) -> Array | float:
    """How far each sphere may stray from its chord, (run, line, sphere, 1), for `runs` (run, node, column)."""
    if group.linkage is None:
        return 0.0
    joints = group.select(runs)
    return axis_major(group.linkage.sag(joints[:, :-1], joints[:, 1:])[..., None])


def blur(group: Group, nodes: Array, points: Array) -> Array:
    """How much rounding may hide (sphere, member), on the lines between `nodes`, whose `points` these are."""
    shape = group.shape
    if not shape.rounding:
        return 0 * group.padding
    size = float(np.abs(points).max())
    if group.linkage or group.track:
        size += float(np.abs(group.select(nodes)).max())
    if group.track:
        size += group.track.magnitude(nodes[..., -2])
    return shape.rounding * ((shape.lipschitz or 1.0) * (size + group.magnitudes) + group.padding)


def floors(group: Group, runs: Array, points: Array, values: Array, gradients: Array | None) -> Array:
    """A lower bound (run, line, sphere, member) on the distance along each line, from its `values` at the nodes."""
    shape, start, end, chord = group.shape, values[:, :-1], values[:, 1:], points[:, 1:] - points[:, :-1]
    if shape.curvature == "concave":
        bound = np.minimum(start, end)
    elif shape.curvature == "convex":
        assert gradients is not None
        bound = convex_bound(start, end, dot(gradients[:, :-1], chord), dot(gradients[:, 1:], chord))
    elif shape.lipschitz is None:
        bound = np.minimum(start, end)  # Constraint.fault has already ruled out a proof
    elif shape.curvature == "euclidean":
        bound = euclidean_bound(start, end, norm(chord))
    else:
        bound = lipschitz_bound(start, end, norm(chord) * shape.lipschitz)
    return bound if group.linkage is None else bound - (shape.lipschitz or 1.0) * sag(group, runs)


def lowest(values: Array) -> Array:
    """The least over spheres and members, with NaN as the worst."""
    return np.fmax(np.minimum.reduce(values, (-2, -1)), -np.inf)
