"""Logs, trajectory files, LeRobot data sets and ROS bags, read alike and in flat memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from handrail.errors import InputError
from handrail.io.reading import reading
from handrail.logs.reader import is_log
from handrail.recordings.bags import SUFFIXES, Bag, is_bag
from handrail.recordings.files import TrajectoryFile
from handrail.recordings.lerobot import LeRobotDataset, root_of
from handrail.recordings.logs import LogRecording
from handrail.recordings.recording import Recording
from handrail.scene import Scene

IN_A_FOLDER = (".log", ".csv", ".tsv", ".npy", ".parquet", ".pq", *SUFFIXES)
"""The files that are taken for recordings without being named."""


def open_recording(
    scene: Scene,
    path: Path,
    signals: Sequence[str] | None = None,
    channels: Sequence[str] | None = None,
    units: str | None = None,
) -> Recording:
    """The reader for whatever is at `path`. The arguments are those of `handrail.audit`."""
    with reading(path):
        path.stat()
        kind: type[Recording] = LeRobotDataset if root_of(path) else Bag if is_bag(path) else TrajectoryFile
        if kind is TrajectoryFile and path.is_dir():
            raise InputError("this folder is neither a LeRobot data set nor a ROS 2 bag")
    return (LogRecording if is_log(path) else kind)(scene, path, signals, channels, units)


def recordings_in(path: Path) -> Iterator[Path]:
    """The path itself or, if it is a plain folder, the recordings below it."""
    if not path.is_dir() or root_of(path) or is_bag(path):
        yield path
        return
    for own in sorted(path.iterdir()):
        if not own.name.startswith(".") and (own.is_dir() or own.suffix.lower() in IN_A_FOLDER):
            yield from () if own.is_symlink() and own.resolve() in path.resolve().parents else recordings_in(own)
