"""Parquet files, through pyarrow, a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from handrail.errors import InputError, require
from handrail.io import frames
from handrail.io.table import HEAD_ROWS

BATCH_ROWS = 2**16
BUFFER = 2**20
"""The bytes of a column that are read at a time, however large its row group is."""
UNNAMED_INDEX = "__index_level_0__"


class ParquetTable:
    """The `Columns` of an open Parquet file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = require("pyarrow.parquet", "parquet").ParquetFile(file, buffer_size=BUFFER, pre_buffer=False)
        self._fields, self.rows = self._file.schema_arrow.names, self._file.metadata.num_rows
        self.names = [self._name(field) for field in self._file.schema_arrow]

    def head(self, column: int) -> np.ndarray:
        batch = next(self._batches([column], HEAD_ROWS), None)
        return np.empty(0) if batch is None else batch[column].to_numpy(zero_copy_only=False)

    def blocks(self, numbers: Sequence[int], texts: Sequence[int] = ()) -> Iterator[dict[int, np.ndarray]]:
        done = 0
        for batch in self._batches([*numbers, *texts], BATCH_ROWS):
            for i, cells in batch.items():
                if cells.null_count:
                    raise InputError(f"row {done + cells.is_null().index(True).as_py()}: {self.names[i]} is empty")
            block = {i: cells.to_numpy(zero_copy_only=False) for i, cells in batch.items()}
            yield block | {i: frames.numbers(self.names[i], block[i]) for i in numbers}
            done += len(cells)

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[dict[int, Any]]:
        fields = list(dict.fromkeys(self._fields[i] for i in columns))
        for batch in self._file.iter_batches(rows, columns=fields, use_threads=False):
            yield {i: batch.column(self._fields[i]) for i in columns}

    @staticmethod
    def _name(field: Any) -> str:
        """pandas stores an index that has no name under one of its own."""
        if field.name != UNNAMED_INDEX:
            return field.name
        return "datetime" if require("pyarrow.types", "parquet").is_temporal(field.type) else ""
