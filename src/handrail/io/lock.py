"""Keeps two runs from writing one output at the same time."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from handrail.errors import InputError


@contextmanager
def claimed(folder: Path, name: str) -> Iterator[None]:
    """Hold the output called `name` in `folder` for the block. The system lets go of it if the process dies.

    Nothing is left behind: neither the lock's file, nor folders that were made only to hold it.

    Raises:
        InputError: if another run holds it.
    """
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(folder / f".{name}.lock") as held:
            if not held:
                raise InputError(f"another run is writing {name} in {folder}: wait for it, or choose another --out")
            yield
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()


if sys.platform == "win32":

    @contextmanager
    def _locked(path: Path) -> Iterator[bool]:
        try:
            handle = os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except (FileExistsError, PermissionError):
            yield False
            return
        with os.fdopen(handle):
            yield True

else:
    import fcntl

    @contextmanager
    def _locked(path: Path) -> Iterator[bool]:
        with path.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = os.path.samestat(os.fstat(file.fileno()), path.stat())  # the last holder may have removed it
            except (BlockingIOError, FileNotFoundError):
                held = False
            try:
                yield held
            finally:
                if held:
                    path.unlink(missing_ok=True)
