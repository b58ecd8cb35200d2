"""Writing a file so that it is either whole or absent."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from handrail.errors import HandrailError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes the place of `path` if the block succeeds.

    Raises:
        OSError: with the name of `path`, for whatever a library raises when the disk is full or fails.
    """
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    except (HandrailError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise OSError(f"{target} cannot be written: {' '.join(cause.split())[:200]}") from error
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: str | Path, content: Any) -> None:
    """Write `content` as strict JSON."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")
