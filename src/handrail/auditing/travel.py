"""A bound on how much a clearance can change along a path."""

import numpy as np

from handrail.arrays import Array
from handrail.binding import Binding
from handrail.geometry.tables import World


def travel(binding: Binding, path: Array) -> Array:
    """(row,): no clearance of the `binding` changes, between two rows of `path`, by more than this does."""
    world, steps = binding.world, np.abs(np.diff(path, axis=0))
    rates = _levers(world, path)
    rates[-1] += world.tracks["speed"].max(initial=0.0)
    for custom in binding.customs:
        if custom.spheres is None:
            rates[custom.columns] += 1.0
        if track := custom.part.track:
            rates[-1] += (np.linalg.norm(np.diff(track.offsets, axis=0), axis=1) / np.diff(track.times)).max()
        rates *= max(custom.slope, 1.0)
    return np.append(0.0, np.cumsum(steps @ rates))


def _levers(world: World, path: Array) -> Array:
    """(channel + 1,): the furthest that a point of a solid moves for a unit of each column."""
    reach, levers = np.zeros(len(world.joints)), np.zeros(path.shape[1])
    np.maximum.at(reach, world.solids["body"], np.linalg.norm(world.solids["center"], axis=1) + world.solids["extent"])
    for body, (parent, column, turns, gain, offset, origin) in reversed([*enumerate(world.joints.tolist())][1:]):
        levers[column] = max(levers[column], abs(gain) * (reach[body] if turns else 1.0))
        stroke = 0.0 if turns else abs(gain) * np.abs(path[:, column]).max() + abs(offset)
        reach[parent] = max(reach[parent], reach[body] + stroke + np.linalg.norm(origin[3]))
    return levers
