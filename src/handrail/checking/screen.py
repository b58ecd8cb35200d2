"""One look at a whole batch of short motions, which is enough to prove most safe ones so."""

import numpy as np

from handrail.arrays import Array
from handrail.binding import Group
from handrail.checking.least import Least
from handrail.checking.lines import BLOCK, blur, floors, lowest, points_of, rates_of, with_turns


def screen(group: Group, nodes: Array) -> list[Least]:
    """What its nodes alone show of each motion (motion, row, column). A negative bound settles nothing."""
    nodes, found = with_turns(group, nodes), []
    step = max(1, BLOCK // (nodes.shape[1] * group.entries))
    for start in range(0, len(nodes), step):
        clearances, rows, bounds = _look(group, nodes[start : start + step])
        each, node = np.arange(len(rows)), lowest(clearances).argmin(1)
        nearest = clearances[each, node].reshape(len(rows), -1)
        spheres, members = np.divmod(nearest.argmin(1), len(group.names))
        columns = [part.tolist() for part in (nearest.min(1), bounds.min(1), rows[each, node], spheres)]
        found += [Least(*own) for own in zip(*columns, [group.names[i] for i in members], strict=True)]
    return found


def _look(group: Group, runs: Array) -> tuple[Array, Array, Array]:
    """The clearances (run, node, sphere, member), their rows, and lower bounds (run, line)."""
    shape = group.shape
    if shape.order:
        points, rows = rates_of(group, runs)
        clearances = shape.distance(points) - group.padding
        return clearances, rows, lowest(clearances)
    points = points_of(group, runs)
    values, gradients = (shape.linearize if shape.rough else shape.measure)(points)
    bounds = floors(group, runs, points, values, gradients) - (group.padding + blur(group, runs, points))
    return values - group.padding, runs[..., -1], lowest(bounds)
