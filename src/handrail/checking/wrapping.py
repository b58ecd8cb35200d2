"""Continuous joints that step by over pi. A controller may follow the numbers, or go the short way round."""

import math
from collections.abc import Callable, Sequence
from itertools import product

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
    verdict, angles = prove(path), path[:, columns]
    if verdict.fault or not (long := np.abs(angles[1:] - angles[:-1]) > math.pi).any():
        return verdict
    stepping = np.array(columns)[long.any(0)]
    remark = f"{', '.join(names[own] for own in stepping)} may go either way round in a step of over pi"
    if verdict.passed and len(stepping) > MAX_JOINTS:
        found = (math.nan, float(long.any(1).argmax()), NONE, NONE)
        return Verdict(found, found, fault=f"{remark}, and that is too many to prove: add rows")
    short = np.unwrap(path[:, stepping], axis=0)
    for wraps in product((False, True), repeat=len(stepping)):
        if verdict.passed and any(wraps):
            way = path.copy()
            way[:, stepping] = np.where(wraps, short, path[:, stepping])
            if not (other := prove(way)).passed:
                return other._replace(path=way, remark=remark)
            nearer = other._replace(path=way) if other.least < verdict.least else verdict
            verdict = nearer._replace(bound=min(verdict.bound, other.bound), eased=verdict.eased or other.eased)
    return verdict._replace(remark=remark)
