"""Finds the files that a robot's description names, with or without ROS."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from handrail.errors import InputError

IN_PACKAGE = re.compile(r"(?:package:/+|model://|\$\(find +)([^/\\)]+)\)?[/\\]*(.*)")
NEAR = 3
"""A package's root is at most this many folders above its robot's file."""
WORKSPACE_DEPTH = 3
"""How many folders deep a workspace is searched for packages, as in `src/repository/package`."""


class Packages:
    """A package is sought in `folder`, in the folders above the robot's `file`, and on ROS's paths."""

    def __init__(self, file: Path, folder: Path | None = None) -> None:
        if folder is not None and not folder.is_dir():
            raise InputError(f"packages must be a folder, and {folder} is none")
        self._given, self._above = [folder.absolute()] if folder else [], list(Path(os.path.abspath(file)).parents)
        self._beside = file.parent
        self.named: set[str] = set()
        """The packages that the robot's file names. One that is alone is its own, and may have been renamed."""

    def find(self, package: str) -> str:
        """The folder of a package or, if there is none by that name, its URL."""
        if folders := self._folders(package):
            return str(folders[0])
        return f"package://{package}"

    def locate(self, name: str, subfolder: str = "") -> Path:
        """The file at a URL or a path. A relative path starts beside the robot's file, or in its `subfolder`."""
        name = name.strip().replace("\\", "/")
        if found := IN_PACKAGE.search(name):
            self.named.add(found[1])
            renamed = [*self._given, *self._above[:NEAR]] if len(self.named) == 1 else []
            tried = [folder / found[2] for folder in (*self._folders(found[1]), *renamed)]
        else:
            tried = [folder / name.rpartition("://")[2] for folder in (self._beside, self._beside / subfolder)]
        for file in (*tried, *(Path(unquote(str(own))) for own in tried)):
            if os.path.isfile(file):
                return file
        raise InputError(f"{name} is missing" + ": set packages to the folder that holds its package" * bool(found))

    def _folders(self, package: str) -> list[Path]:
        given = [own / package for folder in self._given for own in (folder, folder.parent)]
        others = [folder / package for folder in (*self._above, *_paths("ROS_PACKAGE_PATH"))]
        installed = [folder / "share" / package for folder in _paths("AMENT_PREFIX_PATH")]
        tried = (*given, *self._manifests.get(package, ()), *others, *installed)
        return [folder for folder in tried if os.path.isdir(folder)]

    @cached_property
    def _manifests(self) -> dict[str, list[Path]]:
        """The folders that have a `package.xml`, by the name in it."""
        patterns = ["*/" * depth + "package.xml" for depth in range(WORKSPACE_DEPTH + 1)]
        files = [file for folder in self._given for pattern in patterns for file in sorted(folder.glob(pattern))]
        files += [folder / "package.xml" for folder in self._above]
        files += [
            file for folder in _paths("ROS_PACKAGE_PATH") for own in patterns for file in sorted(folder.glob(own))
        ]
        found: dict[str, list[Path]] = {}
        for file in filter(os.path.isfile, files):
            with suppress(OSError):
                if name := re.search(r"<name>\s*([^<\s]+)", file.read_text(encoding="utf-8", errors="replace")):
                    found.setdefault(name[1], []).append(file.parent)
        return found


def _paths(variable: str) -> list[Path]:
    return [Path(folder) for folder in os.environ.get(variable, "").split(os.pathsep) if folder]
