"""Demonstrations on disk. D4RL's HDF5, Minari's and Diffusion Policy's zarr are read; D4RL's layout is written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, is_zipfile

import numpy as np

from handrail import validate
from handrail.errors import InputError, require
from handrail.io.atomic import replacing
from handrail.io.datasets_layouts import FORMAT_KEY, read_d4rl, read_minari, read_replay_buffer
from handrail.models.data import Demonstrations

FORMAT = 1
MINARI_FILES = ("main_data.hdf5", "data/main_data.hdf5")


def read_demonstrations(
    path: str | Path, steps: int | None = None, keys: Sequence[str] | None = None
) -> Demonstrations:
    """The episodes in a data set, as rows `[action, observation]`. Nothing else in it, such as images, is loaded.

    Args:
        steps: read only this many, from the start.
        keys: the arrays that make the observation, where a zarr or a Minari set has several.
    """
    steps = None if steps is None else validate.integer("steps", steps, 1)
    keys = None if keys is None else validate.names("keys", keys)
    with _opened(Path(path)) as root:
        if (version := root.attrs.get(FORMAT_KEY, FORMAT)) != FORMAT:
            raise InputError(f"it has format {version}, and this release reads format {FORMAT}")
        if "meta" in root and "data" in root:
            return read_replay_buffer(root, steps, keys)
        if "actions" not in root and any(name.startswith("episode_") for name in root):
            return read_minari(root, steps, keys)
        if keys is not None:
            raise InputError("it has one array of observations, so there are no keys to choose")
        return read_d4rl(root, steps)


def write_demonstrations(path: str | Path, data: Demonstrations, task: str | None) -> None:
    """Write `data` in D4RL's layout, whole or not at all. Each episode's last row is a terminal or a timeout."""
    h5py = require("h5py", "data")
    last, terminals = np.zeros((2, len(data.rows)), dtype=bool)
    last[data.ends - 1] = True
    if data.failed is not None:
        terminals[data.ends[data.failed] - 1] = True
    with replacing(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs.update({FORMAT_KEY: FORMAT, **({} if task is None else {"task": task})})
        file["actions"], file["observations"] = data.rows[:, : data.actions], data.rows[:, data.actions :]
        file["rewards"] = np.zeros(len(last), dtype=np.float32) if data.rewards is None else data.rewards
        file["terminals"], file["timeouts"] = terminals, last & ~terminals


def stored_task(path: str | Path) -> str | None:
    """The task that `write_demonstrations` noted in a file, if any."""
    with _opened(Path(path)) as root:
        task = root.attrs.get("task") if FORMAT_KEY in root.attrs else None
    return None if task is None else str(task)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The root group of an HDF5 file or a zarr. An error, here or in the block, starts with the file's name."""
    try:
        if not path.exists():
            raise InputError("no such file or folder")
        file = next((path / name for name in MINARI_FILES if (path / name).is_file()), path)
        if file.is_file() and require("h5py", "data").is_hdf5(file):
            with require("h5py", "data").File(file, "r") as root:
                yield root
        elif (file / ".zgroup").exists() or (file / "zarr.json").exists() or is_zipfile(file):
            with _zarr(file) as root:
                yield root
        else:
            raise InputError("not a D4RL HDF5 file, a Minari data set in HDF5, or a zarr")
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, BadZipFile) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())[:300]}") from error


@contextmanager
def _zarr(path: Path) -> Iterator[Any]:
    zarr = require("zarr", "zarr")
    store = zarr.storage.LocalStore(path, read_only=True) if path.is_dir() else zarr.storage.ZipStore(path, mode="r")
    yield zarr.open_group(store, mode="r")
    store.close()
