"""Tables in memory, and the channels and times in any table with named columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from handrail.arrays import Array, to_numpy
from handrail.channels import TIME
from handrail.errors import InputError
from handrail.io.clock import find_clock
from handrail.io.columns import Columns, chosen, lacking
from handrail.io.rostopic import JointColumns
from handrail.io.table import HEAD_ROWS
from handrail.trajectory import Trajectory


def numbers(what: str, values: Any) -> Array:
    """An array of float64. Durations become seconds, and dates the seconds since the first."""
    try:
        array = to_numpy(values, None)
        if array.dtype.kind in "mM":
            return (array - array.flat[0] if array.dtype.kind == "M" else array) / np.timedelta64(1, "s")
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return to_numpy(array)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from error


class MemoryTable:
    """`Columns` from names and arrays."""

    def __init__(self, names: Sequence[str], columns: Sequence[Any]) -> None:
        self.names, self._columns = list(names), columns

    def head(self, column: int) -> np.ndarray:
        return self._cells(column)[:HEAD_ROWS]

    def blocks(self, numeric: Sequence[int], texts: Sequence[int] = (), /) -> Iterator[dict[int, np.ndarray]]:
        block = {i: numbers(self.names[i], self._columns[i]) for i in numeric} | {i: self._cells(i) for i in texts}
        if len({cells.shape for cells in block.values()}) > 1 or any(cells.ndim != 1 for cells in block.values()):
            raise InputError(f"the columns {', '.join(self.names[i] for i in block):.80} must each have a cell a row")
        yield block

    def _cells(self, column: int) -> np.ndarray:
        try:
            return np.atleast_1d(to_numpy(self._columns[column], None))
        except (TypeError, ValueError):  # such as lists of unequal length, which no channel is
            return np.empty(0)


def named_blocks(table: Columns, wanted: Sequence[str]) -> Iterator[Trajectory]:
    """The `wanted` channels that a table has, a block of rows at a time. Its time is read if `t` is among them."""
    channels = [name for name in wanted if name != TIME]
    columns = chosen(table.names, channels)
    joints = None if columns else JointColumns.find(table, channels)
    if channels and not columns and not joints:
        raise lacking(table.names, channels)
    numeric, texts = (joints.positions, joints.names) if joints else (list(columns.values()), [])
    if clock := find_clock(table, numeric) if TIME in wanted else None:
        numeric, texts = list(dict.fromkeys([*numeric, *clock.numbers])), [*texts, *clock.texts]
    elif not channels:
        raise lacking(table.names, wanted)
    for block in table.blocks(numeric, texts):
        values = joints.by_name(block) if joints else {name: block[i] for name, i in columns.items()}
        values |= {TIME: clock.seconds(block)} if clock else {}
        yield Trajectory(np.array(list(values.values())).T, tuple(values), values.get(TIME))


def by_name(table: Any, wanted: Sequence[str], channels: Sequence[str] | None = None) -> Trajectory | None:
    """The columns of a data frame, a structured array or a dict; None if `table` is to be read by position.

    Args:
        wanted: the channels that the caller has a use for, with `t` if it needs the time.
        channels: the names that the user gave for the columns, which take the place of `wanted`.
    """
    fields = getattr(getattr(table, "dtype", None), "names", None) or ()
    keys = list(table if isinstance(table, Mapping) else getattr(table, "columns", fields))
    if all(isinstance(key, int | np.integer) for key in keys):
        return None
    names, columns = [str(key[-1] if isinstance(key, tuple) else key) for key in keys], [table[key] for key in keys]
    index: Any = table.index if hasattr(table, "iloc") else None
    if index is not None and (index.name or index.dtype.kind in "fmM"):
        names.append(str(index.name or ("datetime" if index.dtype.kind in "mM" else "")))
        columns.append(index)
    if channels:
        places = [name for name in channels if name != TIME]
        if len(found := chosen(names, places)) < len(places):
            if all(tuple(channels[i : i + 1]) == (name,) for name, i in found.items()):
                return None
            raise lacking(names, [name for name in places if name not in found])
        wanted = [*channels, *[TIME] * (TIME in wanted)]
    return next(named_blocks(MemoryTable(names, columns), wanted))
