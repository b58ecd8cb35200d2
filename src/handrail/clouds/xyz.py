"""Points and matrices in text tables."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from handrail.clouds.arrays import allowed, as_points
from handrail.errors import InputError
from handrail.io.table import TextTable

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "um": 1e-6, "km": 1000.0, "in": 0.0254, "inch": 0.0254, "ft": 0.3048}
PREFIX = r"[#/%\s]*(?:(?:p|pos|position|point|field)[._ ]?)?"
AXIS = re.compile(rf"{PREFIX}([xyz])(?:[\s_(\[]+({'|'.join(UNITS)})[)\]]?)?", re.IGNORECASE)


def read_xyz(path: Path, scaled: bool) -> np.ndarray:
    """The columns named x, y and z, or the first three if none has a name. A row with an empty cell gives NaN.

    Unless the caller has `scaled` them itself, a header that gives a unit other than metres is refused.
    """
    with path.open(encoding="utf-8-sig") as file:
        table = TextTable(file, _axes, 3, headerless=True)
        points = _numbers(table, _columns(table.names, scaled))
    if not any(table.names):
        as_points((len(points), len(table.names)))
        if len(table.names) > 3 and len(points) > 3 and _counts_rows(points[:, 0]):
            raise InputError("its first column counts the rows: add a header that names the columns x, y and z")
    return points


def read_matrix(path: Path) -> np.ndarray:
    """Every number of a small table, without the row numbers that pandas adds."""
    with path.open(encoding="utf-8-sig") as file:
        table = TextTable(file, lambda names: {}, 3, headerless=True)
        matrix = _numbers(table, range(table.names[:2] == ["", "0"], len(table.names)))
    return matrix[:, ~np.isnan(matrix).all(0)].squeeze()  # a separator may end each line


def _numbers(table: TextTable, columns: Sequence[int]) -> np.ndarray:
    parts, count = [np.empty((0, len(columns)))], 0
    for block in table.blocks(columns, gaps=True):
        parts.append(np.column_stack([block[i] for i in columns]))
        count = allowed(count + len(parts[-1]))
    return np.concatenate(parts)


def _axes(names: Sequence[str]) -> dict[str, int]:
    return {match[1].lower(): i for i, name in enumerate(names) if (match := AXIS.fullmatch(name))}


def _columns(names: list[str], scaled: bool) -> list[int]:
    named = [match for name in names if (match := AXIS.fullmatch(name))]
    if sorted(match[1].lower() for match in named) == ["x", "y", "z"]:
        units = {UNITS[(match[2] or "m").lower()] for match in named}
        if len(units) > 1 or (units != {1.0} and not scaled):
            raise InputError(f"its columns are not in metres: save them in one unit, and give scale = {min(units):g}")
        return [_axes(names)[axis] for axis in "xyz"]
    if names[:4] == ["", "0", "1", "2"]:  # pandas' index, and its names for columns that have none
        return [1, 2, 3]
    if named or (any(names) and len(names) > 3):
        raise InputError(f"its header must name x, y and z once each, and has {', '.join(names):.100}")
    return [0, 1, 2]


def _counts_rows(column: np.ndarray) -> bool:
    return bool((np.diff(column) > 0).all() and not (column % 1).any())
