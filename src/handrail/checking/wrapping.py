"""Continuous joints that step by over pi. A controller may follow the numbers, or go the short way round."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product

import numpy as np

from handrail.arrays import Array
from handrail.checking.verdict import Verdict
from handrail.geometry.tables import NONE

MAX_JOINTS = 8
"""The most joints whose two ways are tried in every combination."""


def either_way(prove: Callable[[Array], Verdict], path: Array, columns: Sequence[int], names: Sequence[str]) -> Verdict:
    """The worst verdict on a `path` (row, channel + 1), whichever way each of its continuous `columns` goes.

    Args:
        names: those of the channels.
    """
    verdict = prove(path)
    if verdict.fault or not (long := long_steps(path, columns)).any():
        return verdict
    stepping = np.array(columns)[long.any(0)]
    remark = f"{', '.join(names[own] for own in stepping)} may go either way round in a step of over pi"
    if verdict.passed and len(stepping) > MAX_JOINTS:
        found = (math.nan, float(long.any(1).argmax()), NONE, NONE)
        return Verdict(found, found, fault=f"{remark}, and that is too many to prove: add rows")
    for way in islice(ways(path, stepping), 1, None) if verdict.passed else ():
        if not (other := prove(way)).passed:
            return other._replace(path=way, remark=remark)
        nearer = other._replace(path=way) if other.least < verdict.least else verdict
        verdict = nearer._replace(bound=min(verdict.bound, other.bound), eased=verdict.eased or other.eased)
    return verdict._replace(remark=remark)


def long_steps(path: Array, columns: Sequence[int]) -> Array:
    """(row - 1, len(columns)): true where an angle steps by over pi."""
    angles = path[:, columns]
    return np.abs(angles[1:] - angles[:-1]) > math.pi


def ways(path: Array, stepping: Array) -> Iterator[Array]:
    """The path itself, and then with each choice of the `stepping` columns going the short way round."""
    yield path
    for wraps in islice(product((False, True), repeat=len(stepping)), 1, None):
        way = path.copy()
        way[:, stepping] = np.where(wraps, np.unwrap(path[:, stepping], axis=0), path[:, stepping])
        yield way
