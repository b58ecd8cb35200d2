"""Trajectory files: text tables, NumPy arrays, Parquet, and ROS's messages as YAML or from `rostopic`."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from handrail.arrays import to_numpy
from handrail.channels import TIME
from handrail.errors import InputError
from handrail.io import clock, rostopic
from handrail.io.atomic import replacing
from handrail.io.columns import matches
from handrail.io.frames import MemoryTable, named_blocks, numbers
from handrail.io.messages import joint_table
from handrail.io.parquet import BATCH_ROWS, ParquetTable
from handrail.io.reading import reading
from handrail.io.table import TextTable
from handrail.io.yaml_text import read_documents
from handrail.trajectory import Trajectory

MAX_VALUES = 2**28
"""The most numbers in a trajectory that is read whole: 2 GB."""
MAX_BYTES = 2**31
MAX_YAML_BYTES = 2**25
SAMPLED_BYTES = 2**18
YAML, PARQUET = (".yaml", ".yml", ".json"), (".parquet", ".pq")

Block = Trajectory | np.ndarray
"""Rows with the names of their channels; or, from a file with no names, a bare array (row, column)."""


def write_trajectory(path: Path, trajectory: Trajectory, timed: bool) -> None:
    """Write CSV with every digit, so that the file gets the verdict that the numbers got; `timed` adds a `t` column."""
    rows, names = to_numpy(trajectory.rows), list(trajectory.channels)
    if timed and trajectory.times is not None and TIME not in names:
        rows, names = np.column_stack([rows, to_numpy(trajectory.times)]), [*names, TIME]
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, names))
        writer.writerows(rows.tolist())


def as_text(cell: str) -> str:
    """A cell of a CSV file, marked as text if a spreadsheet would otherwise run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def read_trajectory(path: Path, wanted: Sequence[str]) -> Block:
    """All of `read_blocks` as one."""
    with reading(path, MAX_BYTES):
        parts, count = [], 0
        for block in read_blocks(path, wanted):
            parts.append(block.rows if isinstance(block, Trajectory) else block)
            if (count := count + parts[-1].size) > MAX_VALUES:
                raise InputError(f"a trajectory holds at most {MAX_VALUES:,} numbers")
    rows = np.concatenate(parts)
    if not isinstance(block, Trajectory):
        return rows
    return Trajectory(rows, block.channels, None if block.times is None else rows[:, block.channels.index(TIME)])


def read_blocks(path: Path, wanted: Sequence[str]) -> Iterator[Block]:
    """The rows of a file in order, in float64, a block of them at a time. Only YAML is held in memory whole.

    Args:
        wanted: the channels to look for, by name. With `t` among them the file's time is read too, in seconds: it is
            then each block's `times` and its last channel.

    Iterate under `reading` or `streaming`, which name the file in an error.
    """
    suffix, empty = path.suffix.lower(), True
    read = _npy if suffix == ".npy" else _parquet if suffix in PARQUET else _yaml if suffix in YAML else _text
    for block in read(path, wanted):
        if len(block):
            empty = False
            yield block
    if empty:
        raise InputError("it has no rows")


def estimated_rows(path: Path) -> float:
    """About how many rows a file has, for a progress bar. It is at least 1."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix in PARQUET:
            return max(ParquetTable(file).rows, 1)
        if suffix == ".npy":
            return max(len(np.lib.format.open_memmap(path, "r")), 1)
        start = file.read(SAMPLED_BYTES)
    return max(start.count(b"\n") * path.stat().st_size / max(len(start), 1), 1)


def _text(path: Path, wanted: Sequence[str]) -> Iterator[Block]:
    channels = [name for name in wanted if name != TIME]

    def recognize(names: Sequence[str]) -> dict[str, int]:
        found = {name: own[0] for name, own in matches(names, channels).items()} or rostopic.joint_columns(names)
        if TIME in wanted and (found or not channels) and (times := clock.candidates(names)):
            found[TIME] = times[0].column
        return found

    with path.open(encoding="utf-8-sig") as file:
        table = TextTable(file, recognize, min(2, len(wanted)))
        if not table.known:
            seen = f"its header {table.title[:80]!r} has none of" if table.title else "it needs a header line with"
            raise InputError(f"{seen} the channels' names, such as {','.join(wanted)[:120]}")
        message = rostopic.trajectory_message(table)
        yield from named_blocks(table if message is None else joint_table([message]), wanted)


def _yaml(path: Path, wanted: Sequence[str]) -> Iterator[Block]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"a trajectory in YAML holds at most {MAX_YAML_BYTES // 2**20} MB")
    yield from named_blocks(joint_table(read_documents(path.read_text(encoding="utf-8-sig"), "ros")), wanted)


def _parquet(path: Path, wanted: Sequence[str]) -> Iterator[Block]:
    with path.open("rb") as file:
        table = ParquetTable(file)
        columns = range(len(table.names))
        if table.names == [str(i) for i in columns] and not matches(table.names, wanted):  # a data frame with no names
            yield from (np.column_stack([block[i] for i in columns]) for block in table.blocks(columns))
        else:
            yield from named_blocks(table, wanted)


def _npy(path: Path, wanted: Sequence[str]) -> Iterator[Block]:
    whole = np.lib.format.open_memmap(path, "r")
    if whole.dtype.names:
        yield from named_blocks(_Records(path, whole), wanted)
    elif whole.ndim == 2 and whole.dtype.kind in "fiu":
        yield from (numbers("its array", rows) for rows in _slices(path, len(whole)))
    else:
        raise InputError(f"its array must be numbers of shape (rows, channels), not {whole.dtype} of {whole.shape}")


def _slices(path: Path, count: int) -> Iterator[np.ndarray]:
    """The rows of an NPY file in blocks. Each has its own mapping, so that those already read leave memory."""
    for start in range(0, count, BATCH_ROWS):
        yield np.array(np.lib.format.open_memmap(path, "r")[start : start + BATCH_ROWS])


class _Records(MemoryTable):
    """The `Columns` of an NPY file that holds a structured array."""

    def __init__(self, path: Path, whole: np.ndarray) -> None:
        super().__init__(whole.dtype.names or (), [whole[name] for name in whole.dtype.names or ()])
        self._slices = _slices(path, len(whole))

    def blocks(self, numeric: Sequence[int], texts: Sequence[int] = (), /) -> Iterator[dict[int, np.ndarray]]:
        for rows in self._slices:
            yield from MemoryTable(self.names, [rows[name] for name in self.names]).blocks(numeric, texts)
