"""LeRobot's data sets, in versions 2 and 3: `meta/info.json`, and Parquet files under `data`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.errors import InputError, require
from handrail.io.parquet import BATCH_ROWS, BUFFER
from handrail.recordings.block import Block, by_episode
from handrail.recordings.naming import SCENE
from handrail.recordings.recording import Recording

INFO = Path("meta", "info.json")
STATE, ACTION, EPISODE, FRAME = "observation.state", "action", "episode_index", "frame_index"
MAX_INFO_BYTES = 2**24


def root_of(path: Path) -> Path | None:
    """The data set that a path is, or is one of the Parquet files of."""
    folders = [path] if path.is_dir() else path.absolute().parents[2:3] if path.suffix == ".parquet" else []
    return next((folder for folder in folders if (folder / INFO).is_file()), None)


class LeRobotDataset(Recording):
    """Its signals are the features that are vectors of numbers. A frame's time is its index over the frame rate."""

    def blocks(self) -> Iterator[Block]:
        root = root_of(self.path) or self.path
        if (root / INFO).stat().st_size > MAX_INFO_BYTES:
            raise InputError(f"{INFO} holds at most {MAX_INFO_BYTES // 2**20} MB")
        info = json.loads((root / INFO).read_text(encoding="utf-8-sig"))
        if not isinstance(info, dict) or not isinstance(features := info.get("features"), dict):
            raise InputError(f"{INFO} lists no features: LeRobot's data sets are read from version 2 on")
        fps = validate.number("fps", info.get("fps"), 0, strict=True)
        vectors = [name for name, own in features.items() if name != "timestamp" and _is_vector(own)]
        signals = self.chosen(vectors, [name for name in (STATE, ACTION) if name in vectors][:1])
        if not signals:
            raise InputError(f"it has no {STATE}: give --signals, from {', '.join(vectors) or 'no feature of numbers'}")
        if ACTION in vectors and not self.signals and ACTION not in signals:
            self.notes.append(f"The actions are not audited. If they are positions, give --signals {ACTION}.")
        namings = {signal: self._naming(signal, features[signal]) for signal in signals}
        files = sorted((root / "data").rglob("*.parquet")) if self.path.is_dir() else [self.path]
        total, done = validate.integer("total_frames", info.get("total_frames", 0)), 0
        for batch in (batch for file in files for batch in _batches(file, [EPISODE, FRAME, *signals])):
            episodes, frames = (_table(batch, name, 1)[:, 0] for name in (EPISODE, FRAME))
            tables = {name: own(_table(batch, name, features[name]["shape"][0])) for name, own in namings.items()}
            self.done = min((done := done + len(frames)) / max(total, 1), 1.0)
            for episode, own in by_episode(episodes):
                for signal, rows in tables.items():
                    yield Block(episode, signal, namings[signal].channels, rows[own], frames[own], frames[own] / fps)
        if done < total:
            self.notes.append(f"Only {done:,} of the data set's {total:,} frames are audited: no more are here.")

    def _naming(self, signal: str, feature: Mapping[str, Any]) -> Any:
        names, width = feature.get("names"), feature["shape"][0]
        if isinstance(names, dict):  # by group, as in {"motors": [...]}; or each with its column
            groups = all(isinstance(own, list) for own in names.values())
            names = [name for own in names.values() for name in own] if groups else sorted(names, key=names.__getitem__)
        if not (isinstance(names, list) and len(names) == width) and not self.channels:
            raise InputError(f"the {width} columns of {signal} have no names: give --channels")
        try:
            return self.naming([""] * width if self.channels else [str(name) for name in names or ()], SCENE)
        except InputError as error:
            raise InputError(f"{signal}: {error}" + ", or give --channels" * (not self.channels)) from error


def _is_vector(feature: Any) -> bool:
    return str(feature.get("dtype")).startswith("float") and len(feature.get("shape", ())) == 1


def _batches(file: Path, columns: list[str]) -> Iterator[Any]:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(file, buffer_size=BUFFER, pre_buffer=False) as table:
            if missing := [name for name in columns if name not in table.schema_arrow.names]:
                raise InputError(f"{file.name} has no column {missing[0]}")
            yield from filter(len, table.iter_batches(BATCH_ROWS, columns=columns, use_threads=False))
    except arrow.ArrowException as error:
        raise InputError(f"{file.name} is not a whole Parquet file: {str(error)[:120]}") from error


def _table(batch: Any, name: str, width: int) -> Array:
    """(row, width): a column of numbers, or of lists of them."""
    cells = batch.column(name)
    listed = hasattr(cells, "value_lengths")
    if cells.null_count or np.any((cells.value_lengths().to_numpy() if listed else 1) != width):
        raise InputError(f"{name} does not have {width} numbers in every frame")
    return (cells.flatten() if listed else cells).to_numpy(zero_copy_only=False).astype(np.float64).reshape(-1, width)
