"""`handrail audit` beside `handrail check`, on long recordings of an arm."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import process_time

import numpy as np

from handrail.arrays import Array
from handrail.auditing.audit import audit
from handrail.checking import check
from handrail.results.table import Row
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.tasks.arm.geometry import MJCF

HOME = np.array([0, 0.3, 0, -2, 0, 2.3, 0, 0.02])
SWING = np.array([0.4, 0.15, 0.15, 0.15, 0.3, 0.2, 0.4, 0.005])
"""Each joint is the sum of three sines of this size."""
DT, BLOCK, REPEATS = 0.01, 100_000, 3
GAPS = (0.2, 0.0, -0.1)
"""How far the obstacles stand back, in metres: out of reach, just within it, and well within it."""
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)"""
"""A small process starts each command, which would otherwise inherit the peak memory of this one."""
SCENE = """[robot]
mjcf = {mjcf!r}
[[constraint]]
type = "box"
center = [{x}, 0, 0.3]
size = [0.1, 0.4, 0.6]
[[constraint]]
type = "ball"
center = [0, {y}, 0.6]
radius = 0.1
[[constraint]]
type = "halfspace"
normal = [0, 0, -1]
offset = 0.2
"""


def rows(quick: bool) -> list[Row]:
    """CPU seconds, the least of some repeats: of the calls, and of whole processes with their peak memory."""
    sizes = [(".npy", 10_000)] if quick else [(".csv", 10**6), (".npy", 10**6), (".npy", 10**7)]
    table = []
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder) / "scene.toml"
        for suffix, length in sizes:
            file = _written(Path(folder) / f"run{suffix}", Robot.load(MJCF).channels, length)
            for gap in GAPS[1:2] if quick or length > 10**6 else GAPS:
                scene.write_text(SCENE.format(mjcf=str(MJCF), x=0.85 + gap, y=0.72 + gap))
                table.append(
                    {"File": suffix[1:], "Rows": length, **_measured(scene, file, REPEATS if length == 10**6 else 1)}
                )
    return table


def _measured(scene: Path, file: Path, repeats: int) -> Row:
    loaded, calls = Scene.load(scene), np.zeros((repeats, 2))
    for spent in calls:
        began = process_time()
        check(loaded, file)
        middle, count = process_time(), sum(1 for _ in audit(loaded, file))
        spent[:] = middle - began, process_time() - middle
    (checked, held), (audited, streamed) = (_process(command, scene, file) for command in ("check", "audit"))
    first, second = calls.min(0).tolist()
    row = {"Violations": count, "check(), s": first, "audit(), s": second, "Ratio": second / first}
    return row | {"check, s": checked, "audit, s": audited, "check, MB": held, "audit, MB": streamed}


def _process(*arguments: object) -> tuple[float, int]:
    """The CPU seconds and the peak megabytes of a command."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "handrail", *map(str, arguments)]
    seconds, peak = subprocess.run(command, capture_output=True, check=True).stdout.split()
    return float(seconds), int(peak) >> (20 if sys.platform == "darwin" else 10)


def _written(path: Path, channels: tuple[str, ...], length: int) -> Path:
    names = [*channels, "t"]
    if path.suffix == ".npy":
        table = np.lib.format.open_memmap(path, "w+", np.dtype([(name, "f8") for name in names]), (length,))
        for done, block in _blocks(length):
            table.view("f8").reshape(length, -1)[done : done + BLOCK] = block
        table.flush()
    else:
        with path.open("w") as file:
            for done, block in _blocks(length):
                np.savetxt(file, block, "%.6f", ",", header="" if done else ",".join(names), comments="")
    return path


def _blocks(length: int) -> Iterator[tuple[int, Array]]:
    rates, phases = np.random.default_rng(1).uniform([0.1, 0], [1.2, 6], (3, 1, len(HOME), 2)).transpose(3, 0, 1, 2)
    for done in range(0, length, BLOCK):
        times = DT * np.arange(done, min(done + BLOCK, length))[:, None]
        yield done, np.hstack([HOME + SWING * np.sin(times * rates + phases).sum(0), times])
