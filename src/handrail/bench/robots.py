"""`handrail bench robots`: verdicts on robots in random poses, judged by MuJoCo, or by Pinocchio and coal."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from handrail.arrays import Array
from handrail.bench.robot_peers import GRIPPER, MuJoCo, Peer, Pinocchio
from handrail.bench.runner import Runner
from handrail.binding import bind
from handrail.checking import Checker, Report, check
from handrail.constraints import Ball
from handrail.results.table import Row
from handrail.robots.files import kind_of, srdf_beside
from handrail.robots.robot import Robot
from handrail.scene import Scene

POSES, SEED = 1000, 0
ALARM = 0.002
"""An `unsafe` is a false alarm if the shapes are further apart than this, in metres."""
GRAZE = 1e-5
"""An overlap of less than this, in metres, is within the peers' own tolerance."""
RADIUS, SCATTER = 0.02, 0.06
"""A ball of this radius lies about this far from the middle of a link, in metres."""
POSES_FOR_A_BALL = 20
NOTES = (
    "Each pose lies between the robot's home and a uniformly random pose, and is checked for self-collision and "
    "against a ball near a link. Contacts counts the checks in which the peer finds one.",
    f"A false alarm is an unsafe verdict on shapes that are over {1e3 * ALARM:g} mm apart. Error is the most that the "
    "clearance to the ball differs from the peer's.",
    "The peer leaves out neighbouring links, the pairs that the robot's files filter, the fingers of one gripper, and "
    "links that overlap in every pose.",
    "Homes are the files' named poses and the zero pose: those that are safe, of those that the peer finds free.",
)


def run(options: Namespace) -> None:
    """Print the table."""
    rows = main(options.files, options.poses or POSES, options.packages)
    Runner(options).report("robots", "Published robots", rows, NOTES, [SEED])


def main(files: Sequence[str | Path], poses: int = POSES, packages: Path | None = None) -> list[Row]:
    """A row for each URDF, xacro or MJCF file. An SRDF among `files` belongs to the file before it."""
    paths = [Path(file) for file in files]
    srdfs = {path: after for path, after in pairwise(paths) if after.suffix == ".srdf"}
    return [measure(path, poses, packages, srdfs.get(path)) for path in paths if path.suffix != ".srdf"]


def measure(path: Path, poses: int = POSES, packages: Path | None = None, srdf: Path | None = None) -> Row:
    """The missed collisions and false alarms of one robot, and whether its homes are safe and its grippers close."""
    robot, random = Robot.load(path, packages=packages, srdf=srdf), np.random.default_rng(SEED)
    peer: Peer
    if kind_of(path) == "mjcf":
        peer = MuJoCo(path, set(robot.description.links) - {"world"})
    else:
        peer = Pinocchio(path, srdf or srdf_beside(path), packages)
    judge = Judge(robot, peer)
    homes = [
        np.array([own.get(name, rest) for name, rest in zip(robot.channels, robot.chain.neutral, strict=True)])
        for own in (*peer.homes, {})
    ]
    start = np.clip(homes[0], *robot.ranges.T)
    rows = start + np.sqrt(random.random((poses, 1))) * (robot.chain.random(poses) - start)
    counts = judge.self_collisions(rows)
    error = judge.balls(rows, random, counts)
    free = [home for home in homes if judge.is_free(home)]
    safe = [home for home in free if judge.intrinsic(home[None]).safe]
    closes = list(judge.closings(safe[0] if safe else start))
    return {
        "Robot": f"{path.parent.name}/{path.name}" if path.stem in ("robot", "scene", "model") else path.name,
        "Peer": peer.name,
        "Joints": len(robot.channels),
        "Poses": poses,
        **{name: counts[name] for name in ("Contacts", "Missed", "False alarms")},
        "Error, mm": 1e3 * error,
        "Free homes": len(free),
        "Safe homes": len(safe),
        "Gripper joints": len(closes),
        "Closing": sum(closes),
    }


class Judge:
    """Compares a robot with the same in a peer. Rows are (pose, channel)."""

    def __init__(self, robot: Robot, peer: Peer) -> None:
        self.robot, self.peer = robot, peer
        self._alone = _geometric(Scene([], robot), robot)
        self._stuck: set[frozenset[str]] = set()

    def self_collisions(self, rows: Array) -> Counter[str]:
        """The contacts between links, and Handrail's mistakes about them."""
        touching, counts = [self._touching(row) for row in rows], Counter[str]()
        self._stuck = set.intersection(*touching)
        for row, pairs in zip(rows, touching, strict=True):
            report, contact = self._alone(row[None]), bool(pairs - self._stuck)
            counts.update({"Contacts": contact, "Missed": contact and report.safe})
            if not report.safe and not contact:
                self._place(row)
                counts["False alarms"] += min(self.peer.gap(*pair) for pair in self._shapes(report)) > ALARM
        return counts

    def balls(self, rows: Array, random: np.random.Generator, counts: Counter[str]) -> float:
        """Add the same for balls near the moving links to `counts`, and return the largest error in a clearance."""
        peer, error, robot = self.peer, 0.0, replace(self.robot, self_collision=False)
        robot = replace(robot, description=replace(robot.description, robots=()))
        moving = [shape for shape, joints in enumerate(peer.joints) if joints]
        for first in range(0, len(rows), POSES_FOR_A_BALL):
            self._place(rows[first])
            center = peer.center(int(random.choice(moving))) + random.normal(0, SCATTER / 3**0.5, 3)
            checker = _geometric(Scene([Ball(center, RADIUS)], robot), robot)
            for row in rows[first : first + POSES_FOR_A_BALL]:
                self._place(row)
                report, gap = checker(row[None]), min(peer.to_point(shape, center) for shape in moving) - RADIUS
                counts.update({"Contacts": gap < 0, "Missed": report.safe and gap < -GRAZE})
                counts["False alarms"] += not report.safe and gap > ALARM
                error = max(error, abs(report.clearance - gap) * (gap > 0))
        return error

    def is_free(self, row: Array) -> bool:
        """Whether a pose is within the joints' stops, and free of contacts in the peer."""
        low, high = np.array([joint.travel for joint in self.robot.chain.free]).T
        return bool((low <= row).all() and (row <= high).all()) and not self._touching(row) - self._stuck

    def intrinsic(self, rows: Array) -> Report:
        """The verdict in an empty scene, with the robot's limits."""
        return check(Scene([], self.robot), rows, self.robot.channels)

    def closings(self, home: Array) -> Iterator[bool]:
        """For each joint of a gripper: whether no finger stops it, alone or with the others, from end to end."""
        ranges = self.robot.ranges
        own = [i for i, name in enumerate(self.robot.channels) if GRIPPER.search(name) and np.isfinite(ranges[i]).all()]
        inward = np.take_along_axis(ranges, np.abs(ranges).argsort(1), 1)
        for column in own:
            motions = np.tile(home, (3, 2, 1))
            for motion, (columns, ends) in zip(
                motions, [([column], ranges), *product([own], (ranges, inward))], strict=True
            ):
                motion[:, columns] = ends[columns].T
            reports = [self._alone(motion) for motion in motions]
            yield not any(self.peer.are_fingers(*self._shapes(report)[0]) for report in reports if not report.safe)

    def _place(self, row: Array) -> None:
        self.peer.place(dict(zip(self.robot.channels, row.tolist(), strict=True)))

    def _touching(self, row: Array) -> set[frozenset[str]]:
        self._place(row)
        pairs = [pair for pair in self.peer.touching() if not self.peer.are_fingers(*pair)]
        return {frozenset(self.peer.links[own] for own in pair) for pair in pairs if self.peer.gap(*pair) < -GRAZE}

    def _shapes(self, report: Report) -> list[tuple[int, int]]:
        return self.peer.between(*str(report.link).split(" and "))


def _geometric(scene: Scene, robot: Robot) -> Checker:
    """The checker without the joints' limits, which a random pose may break where they are coupled."""
    binding = bind(scene, robot.channels, False)
    return Checker(binding, binding.rules[:0])
