"""One line of error, with the file's name, for whatever goes wrong while a file is read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from handrail.errors import InputError

Item = TypeVar("Item")


@contextmanager
def reading(path: Path, max_bytes: int | None = None) -> Iterator[None]:
    """Raise an `InputError` that starts with `path` if the file is over `max_bytes`, or the block fails."""
    try:
        if max_bytes is not None and path.stat().st_size > max_bytes:
            raise InputError(f"a file of this kind holds at most {max_bytes // 2**20:,} MB")
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise anything from IndexError to struct.error
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{error.filename or path}: {error.strerror}") from error
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(f"{path}: damaged, or not a {path.suffix} file: {cause}") from error


def streaming(path: Path, items: Iterator[Item], batch: int = 1) -> Iterator[Item]:
    """`items`, each `batch` of them under `reading`. That ends before a `yield`, or it would silence the caller."""
    while True:
        with reading(path):
            some = list(islice(items, batch))
        if not some:
            return
        yield from some
