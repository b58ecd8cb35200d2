"""MotionBenchMaker's Panda problems: verdicts, the time of a proof beside Pinocchio and coal, and repairs.

Each table is a list of rows of plain numbers.
"""

import json
import tarfile
import tempfile
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from handrail.arrays import Array
from handrail.bench.mbm_peer import FORMS, Peer
from handrail.bench.runner import Runner
from handrail.binding import Binding
from handrail.checking import Checker
from handrail.constraints import Box
from handrail.errors import InputError
from handrail.io.moveit import read_moveit
from handrail.io.reading import reading
from handrail.optimize.repair import LONGEST_STEP, divisions, repair
from handrail.optimize.retiming import between
from handrail.results.table import Row
from handrail.robots.chain import Points
from handrail.robots.robot import Robot
from handrail.scene import Scene

LABELS = ("clear", "near", "touch")
URDF = "panda/panda.urdf"
RESOLUTION = 0.01
"""The distance between the peer's samples, in radians over all joints."""
SMALL_MOVE = 0.03
"""A repair counts as small if it moves no point of the robot further than this, in metres."""
CROWDS, CROWD_PATHS, CROWD_GAP, CROWD_SIDES = (12, 1000), 40, 0.01, (0.02, 0.1)
"""The numbers of boxes round a path, the paths tried, and the boxes' least distance from it and sides in metres."""
WORKSPACE = (-1.0, -1.0, -0.3), (1.0, 1.0, 1.3)
REPEATS = 3


class Case(NamedTuple):
    """A planned path (row, joint) in its scene."""

    label: str
    scene: Scene
    rows: Array

    @property
    def robot(self) -> Robot:
        assert isinstance(self.scene.robot, Robot)
        return self.scene.robot

    def checker(self) -> Checker:
        return Checker.of(self.scene, self.robot.channels)


def run(options: Namespace) -> None:
    """Print the tables."""
    cases = load(options.folder, options.paths)
    clear = [case for case in cases if case.label == "clear"]
    tables: dict[str, tuple[str, Callable[[], list[Row]]]] = {
        "verdicts": ("Verdicts, by each path's label", lambda: verdicts(cases, options.folder)),
        "speed": (f"The median clear path; peers sample every {RESOLUTION} rad", lambda: speed(clear, options.folder)),
        "repairs": ("Repairs of the paths that touch", lambda: repairs([own for own in cases if own.label == "touch"])),
        "crowds": ("The median clear path among random boxes", lambda: crowds(clear[:CROWD_PATHS])),
    }
    for name, (title, rows) in tables.items():
        Runner(options).report(f"mbm-{name}", title, rows())


def load(folder: Path, count: int | None = None) -> list[Case]:
    """The paths in a folder that has `paths.json`, `problems.tar.bz2` and `panda/`, or `count` of each label."""
    with reading(folder / "paths.json"):
        entries = json.loads((folder / "paths.json").read_text(encoding="utf-8"))
        listed = [(own["label"], own["scene"], np.array(own["rows"], float)) for own in entries]
    chosen = []
    for label in LABELS:
        own = [entry for entry in listed if entry[0] == label]
        if not own:
            raise InputError(f"{folder / 'paths.json'} has no path with the label {label}")
        chosen += [
            own[index] for index in np.unique(np.linspace(0, len(own) - 1, count or len(own)).round().astype(int))
        ]
    robot, cases = Robot.load(folder / URDF), []
    with reading(archive := folder / "problems.tar.bz2"), tarfile.open(archive) as packed:
        files = ((member.name.removeprefix("problems/"), packed.extractfile(member)) for member in packed)
        texts = {name: file.read() for name, file in files if file}
    with tempfile.TemporaryDirectory() as scratch:
        for label, name, rows in chosen:
            if name not in texts:
                raise InputError(f"{archive} lacks {name}")
            (file := Path(scratch, Path(name).name)).write_bytes(texts[name])
            cases.append(Case(label, Scene(*read_moveit(file, robot)), rows))
    return cases


def verdicts(cases: list[Case], folder: Path) -> list[Row]:
    """How many paths of each label are proved safe, and how many the peer's samples on the meshes find free."""
    peer, rows = Peer(folder / URDF, convex=False, broad_phase=True), []
    for label in LABELS:
        own = [case for case in cases if case.label == label]
        safe = sum(case.checker()(case.rows).safe for case in own)
        free = 0
        for case in own:
            peer.place(case.scene.constraints)
            free += peer.are_free(_samples(case.rows))
        rows.append({"label": label, "paths": len(own), "safe": safe, "free for the peer": free})
    return rows


def speed(cases: list[Case], folder: Path) -> list[Row]:
    """The median time for a path, with self-collision. Each has its scene set up and its samples made beforehand."""
    peers = {f"Pinocchio and coal: {name}": Peer(folder / URDF, *form) for name, form in FORMS.items()}
    times: dict[str, list[float]] = {}
    for case in cases:
        checker, samples = case.checker(), _samples(case.rows)
        for peer in peers.values():
            peer.place(case.scene.constraints)
        own = {
            "Handrail: the proof": _least_time(checker, case.rows, None, False),
            "Handrail: with the exact clearance": _least_time(checker, case.rows),
            "Handrail: binding the scene": _least_time(Binding, case.scene, checker.channels, False),
            **{name: _least_time(peer.are_free, samples) for name, peer in peers.items()},
        }
        for name, seconds in own.items():
            times.setdefault(name, []).append(seconds)
    medians = {name: float(np.median(own)) for name, own in times.items()}
    proof = medians["Handrail: the proof"]
    return [{"call": name, "µs": 1e6 * own, "in proofs": own / proof} for name, own in medians.items()]


def repairs(cases: list[Case]) -> list[Row]:
    """How many paths are repaired into proved ones, and how far that moves the robot."""
    moves, times = [], []
    for case in cases:
        checker, began = case.checker(), process_time()
        repaired = repair(checker, case.rows)
        times.append(process_time() - began)
        if repaired is not None and checker(repaired).safe:
            moves.append(furthest_move(case.robot, between(case.rows, divisions(case.rows, LONGEST_STEP)), repaired))
    counts = {"paths": len(cases), "repaired": len(moves), "within 3 cm": sum(move <= SMALL_MOVE for move in moves)}
    median, largest = np.percentile(moves or [np.nan], [50, 100]) * 1e3
    return [{**counts, "median mm": float(median), "largest mm": float(largest), "ms": float(np.median(times)) * 1e3}]


def furthest_move(robot: Robot, before: Array, after: Array) -> float:
    """The furthest that any vertex of the robot differs between two paths (row, joint), at four poses a step."""
    solids = [(link, solid) for link, own in robot.description.solids.items() for solid in own]
    links = [link for link, solid in solids for _ in solid.vertices]
    points = Points(robot.chain, links, np.vstack([solid.vertices for _, solid in solids]))
    rows = np.linspace(0, len(before) - 1, 4 * len(before) - 3)
    return float(np.linalg.norm(points.at(between(after, rows)) - points.at(between(before, rows)), axis=-1).max())


def crowds(cases: list[Case]) -> list[Row]:
    """The median time of a proof among few and many turned boxes, spread through the workspace clear of the path."""
    random, times = np.random.default_rng(0), []
    for case in cases:
        boxes: list[Box] = []
        while len(boxes) < max(CROWDS):
            box = Box(random.uniform(*WORKSPACE), random.uniform(*CROWD_SIDES, 3), random.uniform(-3, 3, 3))
            padded = case._replace(scene=Scene([box.changed(margin=CROWD_GAP)], case.robot))
            boxes += [box] * padded.checker()(case.rows, exact=False).safe
        checkers = [case._replace(scene=Scene([*boxes[:count]], case.robot)).checker() for count in CROWDS]
        times.append([_least_time(checker, case.rows, None, False) for checker in checkers])
    medians = np.median(times, 0).tolist()
    return [
        {"boxes": count, "µs": 1e6 * own, "times the fewest": own / medians[0]}
        for count, own in zip(CROWDS, medians, strict=True)
    ]


def _samples(rows: Array) -> Array:
    return between(rows, divisions(rows, RESOLUTION))


def _least_time(function: Callable[..., Any], *arguments: Any) -> float:
    """In seconds of the processor, which other programs do not add to."""
    times = []
    for _ in range(REPEATS):
        began = process_time()
        function(*arguments)
        times.append(process_time() - began)
    return min(times)
