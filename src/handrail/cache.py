"""Where Handrail keeps what it can compute again: machine code, and the convex hulls of meshes."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def cache_folder() -> Path | None:
    """The first writable one of `HANDRAIL_CACHE`, the user's cache, and a private temporary folder; or None."""
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    for folder in filter(None, (os.environ.get("HANDRAIL_CACHE"), os.path.join(home, "handrail"))):
        if os.path.isabs(folder) and _writable(Path(folder)):
            return Path(folder)
    with suppress(OSError, AttributeError):
        shared = Path(tempfile.gettempdir(), f"handrail-{os.getuid()}")
        # Machine code is loaded from here, so nobody else may have been able to put any in.
        if _writable(shared) and (own := shared.lstat()).st_uid == os.getuid() and own.st_mode == stat.S_IFDIR | 0o700:
            return shared
    return None


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
