"""ROS 1 and ROS 2 bags and MCAP files, through rosbags."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from handrail.channels import AXES
from handrail.errors import InputError, require
from handrail.recordings.block import Block
from handrail.recordings.naming import Naming
from handrail.recordings.recording import Recording
from handrail.recordings.series import Series
from handrail.robots.robot import Robot
from handrail.robots.units import joints_by_name, stem

SUFFIXES = (".bag", ".mcap", ".db3")
JOINT_STATE, CONTROLLER = "sensor_msgs/msg/JointState", "control_msgs/msg/JointTrajectoryControllerState"
PLACES = {
    "nav_msgs/msg/Odometry": attrgetter("pose.pose.position"),
    "geometry_msgs/msg/PoseStamped": attrgetter("pose.position"),
    "geometry_msgs/msg/PoseWithCovarianceStamped": attrgetter("pose.pose.position"),
    "geometry_msgs/msg/PointStamped": attrgetter("point"),
}
"""The types of message that place a robot with no joints, and where each has its x, y and z."""
BLOCK_MESSAGES = 2**13
PEEKED = 256
"""So many of a topic's messages are read to see which joints it has, and whether they are stamped."""
MAX_LISTED = 40


def is_bag(path: Path) -> bool:
    """Whether it is a bag's file, or the folder of a ROS 2 bag."""
    return (path / "metadata.yaml").is_file() if path.is_dir() else path.suffix.lower() in SUFFIXES


@dataclass
class _Signal:
    name: str
    series: Series = field(default_factory=Series)
    naming: Naming | None = None
    origin: int | None = None
    """The episode's first stamp, in nanoseconds."""
    episode: int = 0
    rows: int = 0


class Bag(Recording):
    """Its signals are topics. Times are the messages' stamps, or else when they were recorded, from the first on."""

    def blocks(self) -> Iterator[Block]:
        types, readers = require("rosbags.typesys", "ros"), require("rosbags.highlevel", "ros")
        with readers.AnyReader([self.path], default_typestore=types.get_typestore(types.Stores.LATEST)) as bag:
            signals = self._signals(bag)
            connections = [own for own in bag.connections if own.topic in signals]
            unstamped = {own.name for topic, own in signals.items() if not all(_publishers(bag, topic).values())}
            total = max(sum(own.msgcount for own in connections), 1)
            for count, (topic, names, values, stamp, recorded) in enumerate(_messages(bag, connections)):
                signal, self.done = signals[topic], count / total
                stamp = recorded if signal.name in unstamped else stamp
                if signal.origin is not None and signal.series.restarts(names, (stamp - signal.origin) / 1e9):
                    yield from self._flush(signal, True)
                    vars(signal).update(vars(_Signal(signal.name, episode=signal.episode + 1)))
                signal.origin = stamp if signal.origin is None else signal.origin
                signal.series.add(names, values, (stamp - signal.origin) / 1e9)
                if signal.series.waiting >= BLOCK_MESSAGES:
                    yield from self._flush(signal, False)
            for signal in {own.name: own for own in signals.values() if own.origin is not None}.values():
                yield from self._flush(signal, True)

    def _flush(self, signal: _Signal, final: bool) -> Iterator[Block]:
        times, values = signal.series.take(final)
        signal.naming = naming = signal.naming or self.naming(signal.series.names)
        numbers, signal.rows = signal.rows + np.arange(len(times)), signal.rows + len(times)
        if len(times):
            yield Block(signal.episode, signal.name, naming.channels, naming(values), numbers, times)

    def _signals(self, bag: Any) -> dict[str, _Signal]:
        """Of each topic to read. Topics that each lack some of the robot's joints are one signal together."""
        robot = self.scene.body if isinstance(self.scene.body, Robot) else None
        kinds = {own.topic: own.msgtype for own in bag.connections}
        readable = [topic for topic, kind in kinds.items() if kind in (JOINT_STATE, CONTROLLER, *PLACES)]
        usual = [topic for topic in readable if (kinds[topic] in PLACES) == (robot is None)]
        usual = [topic for topic in usual if kinds[topic] == JOINT_STATE] or usual
        if not (topics := self.chosen(readable, usual)):
            listed = [f"{topic} ({kind.rpartition('/')[2]})" for topic, kind in kinds.items()]
            listed[MAX_LISTED:] = [f"and {len(listed) - MAX_LISTED} more"] * (len(listed) > MAX_LISTED)
            needed = "joint states" if robot else "poses or odometry"
            raise InputError(f"it has no topic of {needed}. Its topics: {', '.join(listed) or 'none'}")
        if robot is None and len(topics) > 1 and not self.signals:
            raise InputError(f"any of {', '.join(topics)} may be the robot: give --signals")
        if robot is None or self.channels:
            return {topic: _Signal(topic) for topic in topics}
        known = joints_by_name(robot)
        named = {topic: dict.fromkeys(chain.from_iterable(_publishers(bag, topic))) for topic in topics}
        joints = {topic: [known[stem(name)].name for name in named[topic] if stem(name) in known] for topic in topics}
        whole = [topic for topic, own in joints.items() if set(robot.over(own).channels) <= set(own)]
        if not (partial := [topic for topic in topics if joints[topic] and topic not in whole]) and not whole:
            listed = [f"{topic} has {', '.join(names) or 'no positions'}" for topic, names in named.items()]
            raise InputError(f"no topic has the joints {', '.join(robot.channels):.120}: {'; '.join(listed):.400}")
        if whole and partial:
            self.notes.append(f"Not audited, as they lack some of the joints: {', '.join(partial)}.")
        return {own: _Signal(own) for own in whole} or dict.fromkeys(partial, _Signal("+".join(partial)))


def _publishers(bag: Any, topic: str) -> dict[tuple[str, ...], bool]:
    """The names in each kind of a topic's first messages, and whether any of that kind has a stamp."""
    found: dict[tuple[str, ...], bool] = {}
    with closing(_messages(bag, [own for own in bag.connections if own.topic == topic])) as messages:
        for _, names, _, stamp, _ in islice(messages, PEEKED):
            found[names] = found.get(names, False) or stamp != 0
    return found


def _messages(bag: Any, connections: Sequence[Any]) -> Any:
    """Of each message with positions: its topic, names and positions, and its stamp and recording in nanoseconds."""
    for connection, recorded, content in bag.messages(connections):
        kind, message = connection.msgtype, bag.deserialize(content, connection.msgtype)
        if kind == JOINT_STATE:
            names, values = message.name, message.position
        elif kind == CONTROLLER:
            states = [getattr(message, own).positions for own in ("feedback", "actual") if hasattr(message, own)]
            names, values = message.joint_names, max(states, key=len)
        else:
            names, values = AXES, attrgetter(*AXES)(PLACES[kind](message))
        if len(values) not in (0, len(names)):
            raise InputError(f"a message of {connection.topic} has {len(values)} positions for {len(names)} names")
        if len(values):
            stamp = message.header.stamp
            yield connection.topic, tuple(names), values, stamp.sec * 10**9 + stamp.nanosec, recorded
