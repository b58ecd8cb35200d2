"""`handrail audit` on each kind of recording."""

import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arms import JOINTS, NAMES, write_arm
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from handrail import Ball, Dynamics, Limit, SafetyFilter, Scene, audit, check
from handrail.auditing.audit import Audit
from handrail.auditing.profile import MAX_BINS
from handrail.cli import main
from handrail.recordings import open_recording

POST = {"type": "ball", "name": "post", "center": [0.3, 0, 0.23], "radius": 0.02}
SWEEP = np.radians(np.column_stack([np.linspace(-45, 45, 91), np.zeros((91, 5))]))
"""The arm turns through the post, and is deepest in it at row 45."""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_arm(tmp_path)


def scene(*constraints, **robot):
    content = {"robot": {"urdf": "arm.urdf", **robot}} if not constraints else {}
    Path("scene.json").write_text(json.dumps({**content, "constraint": constraints or [POST]}))
    return "scene.json"


def run(capsys, *arguments):
    """The status, the violations and standard error."""
    status, printed = main(["audit", *map(str, arguments), "--json"]), capsys.readouterr()
    return status, [json.loads(line) for line in printed.out.splitlines()], printed.err


def assert_is_the_sweep(found, seconds_a_row, **fields):
    (violation,), report = found, check(scene(), SWEEP, JOINTS)
    touching = [row for row in range(91) if not check("scene.json", SWEEP[row : row + 1], JOINTS).safe]
    assert (np.ceil(violation["start"]), np.floor(violation["end"])) == (touching[0], touching[-1])
    assert violation["depth"] == pytest.approx(-report.clearance, abs=1e-4)
    assert violation["start_time"] == pytest.approx(violation["start"] * seconds_a_row)
    assert violation.items() >= {"constraint": "post", "link": report.link, **fields}.items()


def test_a_table_has_episodes_and_a_robots_own_names(capsys):
    rows = [[episode, i / 30, *np.degrees(row)] for episode in (4, 7) for i, row in enumerate(SWEEP)]
    rows = rows[:20] + rows[91:]
    np.savetxt("run.csv", rows, delimiter=",", header=",".join(["episode", "t", *NAMES]), comments="")
    status, found, _ = run(capsys, scene(units="lerobot-degrees"), "run.csv")
    assert status == 1
    assert_is_the_sweep(found, 1 / 30, episode=7, file="run.csv")
    assert "the unit of shoulder_pan is unknown" in run(capsys, scene(), "run.csv")[2]


def test_units_that_could_be_either_are_asked_for(capsys):
    np.savetxt("run.csv", np.degrees(SWEEP), delimiter=",", header=",".join(JOINTS), comments="")
    assert "degrees" in run(capsys, scene(), "run.csv")[2]
    assert "--units" in run(capsys, scene(units="degrees"), "run.csv")[2]
    assert run(capsys, "scene.json", "run.csv", "--units", "scene")[0] == 1


def dataset(version, names=NAMES):
    """Three episodes, of which the second is the sweep. Every action is."""
    feature = {"dtype": "float32", "shape": [6], "names": names}
    info = {"fps": 30, "total_frames": 273, "features": {"action": feature, "observation.state": feature}}
    tables = []
    for episode in range(3):
        states = np.degrees(SWEEP if episode == 1 else SWEEP[[0] * 91])
        lists = pa.list_(pa.float32(), 6 if version == 2 else -1)
        columns = {"observation.state": pa.array(states.tolist(), lists), "action": np.degrees(SWEEP).tolist()}
        tables.append(pa.table({**columns, "episode_index": [episode] * 91, "frame_index": range(91)}))
    (folder := Path("set/data/chunk-000")).mkdir(parents=True)
    for index, table in enumerate(tables if version == 2 else [pa.concat_tables(tables)]):
        pq.write_table(table, folder / f"file-{index:03}.parquet")
    Path("set/meta").mkdir()
    Path("set/meta/info.json").write_text(json.dumps(info))
    return "set"


@pytest.mark.parametrize(("version", "names"), [(2, {"motors": JOINTS}), (3, NAMES)])
def test_a_lerobot_data_set(capsys, version, names):
    status, found, notes = run(capsys, scene(units="lerobot-degrees"), dataset(version, names))
    assert status == 1 and "The actions are not audited" in notes
    assert [own["episode"] for own in run(capsys, "scene.json", "set", "--signals", "action")[1]] == [0, 1, 2]
    assert_is_the_sweep(found, 1 / 30, episode=1, signal="observation.state")


def test_a_data_set_that_lacks_names_or_files_says_so(capsys):
    assert "give --channels" in run(capsys, scene(units="degrees"), dataset(2, None))[2]
    Path("set/data/chunk-000/file-000.parquet").unlink()
    assert "Only 182 of the data set's 273" in run(capsys, "scene.json", "set", "--channels", *JOINTS)[2]
    Path("set/data/chunk-000/file-002.parquet").write_bytes(b"PAR1")
    status, _, error = run(capsys, "scene.json", "set", "--channels", *JOINTS)
    assert status == 2 and "set: file-002.parquet is not a whole Parquet file" in error


def bag(kind, messages, epoch=1_700_000_000):
    """From a topic, seconds, and then a text, a point, or the joints' names and positions."""
    store, path = (
        get_typestore(Stores.ROS1_NOETIC if kind == "bag" else Stores.ROS2_HUMBLE),
        Path(f"run.{kind}" if kind == "bag" else "run"),
    )
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    writer = rosbag1.Writer(path) if kind == "bag" else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    types, connections = {name.rpartition("/")[2]: own for name, own in store.types.items()}, {}
    with writer:
        for count, (topic, seconds, *content) in enumerate(messages):
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(epoch * 10**9 + round(seconds * 1e9), 10**9))
            header = types["Header"](*[0] * (kind == "bag"), stamp, "")
            if len(content) == 1:
                message = types["String"](*content)
            elif len(content) == 3:
                message = types["PointStamped"](header, types["Point"](*content))
            else:
                message = types["JointState"](header, list(content[0]), np.array(content[1]), np.zeros(0), np.zeros(0))
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            serialize = store.serialize_ros1 if kind == "bag" else store.serialize_cdr
            writer.write(connections[topic], 10**18 + count * 10**8, serialize(message, message.__msgtype__))
    return next(path.glob("*.mcap")) if kind == "mcap" else path


@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
def test_a_bag(capsys, monkeypatch, kind):
    monkeypatch.setattr("handrail.recordings.bags.BLOCK_MESSAGES", 16)
    messages = [("/joint_states", i / 50, JOINTS[::-1], row[::-1]) for i, row in enumerate(SWEEP)]
    status, found, _ = run(capsys, scene(), bag(kind, [("/chat", 0, "hello"), *messages]))
    assert status == 1
    assert_is_the_sweep(found, 1 / 50, signal="/joint_states")


@pytest.mark.parametrize("topics", [("/a", "/a"), ("/a", "/b")])
def test_joints_from_two_publishers_are_interpolated(capsys, monkeypatch, topics):
    monkeypatch.setattr("handrail.recordings.bags.BLOCK_MESSAGES", 32)
    slow = [(topics[0], i / 50, JOINTS[:1], SWEEP[i, :1]) for i in range(0, 91, 10)]
    fast = [(topics[1], i / 50, JOINTS[1:], row[1:]) for i, row in enumerate(SWEEP)]
    found = run(capsys, scene(max_speed=1.0), bag("mcap", sorted(slow + fast, key=lambda own: own[1])))[1]
    assert_is_the_sweep(found, 1 / 50)


def test_a_clock_that_goes_back_starts_an_episode(capsys):
    messages = [("/where", seconds, x, 0.0, 0.0) for seconds, x in ((5, -2.0), (6, -1.5), (1, 2.0), (2, 0.0))]
    (found,) = run(capsys, scene({"type": "ball", "center": [0, 0], "radius": 1}), bag("db3", messages))[1]
    assert (found["episode"], found["start_time"], found["end"]) == pytest.approx((1, 0.5, 1), abs=1e-3)


@pytest.mark.parametrize(("step", "seconds"), [(2, 1.5), (0, 0.075)])
def test_stamps_may_start_at_zero_or_stay_there(capsys, step, seconds):
    path = bag("db3", [("/where", step * row, x, 0.0, 0.0) for row, x in enumerate((-4.0, 0.0, 0.0))], epoch=0)
    (found,) = run(capsys, scene({"type": "ball", "center": [0, 0], "radius": 1}), path)[1]
    assert (found["episode"], found["start_time"]) == pytest.approx((0, seconds), abs=1e-3)


def test_a_bag_with_no_joint_topic_names_those_that_it_has(capsys):
    status, _, error = run(capsys, scene(), path := bag("mcap", [("/chat", 0, "hi"), ("/where", 0, 0.0, 0.0, 0.0)]))
    assert status == 2 and "no topic of joint states. Its topics: /chat (String), /where (PointStamped)" in error
    other = bag("bag", [("/wheels", 0, ["left", "right"], [0.0, 0.0])])
    assert "/wheels has left, right" in run(capsys, "scene.json", other)[2]
    path.write_bytes(path.read_bytes()[:-50])
    status, _, error = run(capsys, "scene.json", path)
    assert status == 2 and error.count("\n") == 1 and str(path) in error


@pytest.mark.parametrize("rows", [1, 8])
def test_a_log_has_what_was_proposed_sent_and_measured(capsys, rows):
    cup = {"type": "ball", "name": "cup", "center": [1, 0.02], "radius": 0.2}
    guard = SafetyFilter(scene(cup), ["x", "y"], 0.1, "exact", log="run.log")
    line, position = np.column_stack([np.arange(81) / 40, np.zeros(81)]), np.zeros(2)
    for first in range(1, 81, rows):
        position = guard(line[first : first + rows], position).actions[-1]
    assert run(capsys, "scene.json", "run.log")[:2] == (0, [])
    (proposed,) = run(capsys, "scene.json", "run.log", "--signals", "proposed")[1]
    half = 40 * np.sqrt(0.2**2 - 0.02**2)
    assert (proposed["start"], proposed["end"], proposed["time"]) == pytest.approx((40 - half, 40 + half, 4), abs=0.01)
    _, found, notes = run(capsys, scene(cup | {"center": [0.4, 0], "radius": 0.21}), "run.log")
    assert {own["signal"]: (round(own["start"], 1), round(own["end"], 1)) for own in found} == {
        "sent": (7.6, 24.4),
        "measured": (7.6, 24.4) if rows == 1 else (8, 24),
    }
    assert "was not closed" in notes and ("no measured values" in notes) == (rows > 1)
    assert main(["summary", "run.log"]) == 0 and " cup" in capsys.readouterr().out


def test_a_log_of_actions_that_are_not_positions_is_audited_by_its_states():
    class Cart(Dynamics):
        states, actions, dt = ("x",), ("push",), 0.1

        def rollout(self, state, actions):
            return state[:, None] + self.dt * actions.cumsum(1)

        def idle(self, actions):
            return 0 * actions

    guard = SafetyFilter(Scene([Limit("x", max=9)]), dynamics=Cart(), log="run.log")
    for step in range(10):
        guard([1.0], [0.1 * step])
    found = audit(Scene([Limit("x", max=0.65, name="far"), Limit("push", max=0.5, name="hard")]), "run.log")
    assert [(own.constraint, own.start, own.end) for own in found] == [("hard", 0, 9), ("far", pytest.approx(6.5), 9)]


def test_an_obstacle_that_passes_a_waiting_robot_is_in_its_log():
    guard = SafetyFilter(Scene(), ["x", "y"], 0.1, "exact", log="run.log")
    for time, x in ((0.0, 0.0), (10.0, 5.0)):
        guard([x, 0], [0, 0], time=time)
    found = audit(Scene([Ball([0, -5], 0.5, velocity=[0, 1])]), "run.log", ["sent"])
    assert [(own.start, own.start_time, own.end_time) for own in found] == [pytest.approx((1, 4.5, 5.5), abs=0.01)]


def test_the_table_the_csv_and_the_plot_keep_names_as_text(capsys):
    Path("runs").mkdir()
    Path("runs/$x^$.csv").write_text("x,y\n-2,0\n2,0\n2,2\n")
    Path("runs/bad.csv").write_text("x,y\n0,zero\n")
    name, outputs = '=HYPERLINK("a")\x1b[2J<b>', ["--csv", "runs/found.csv", "--plot", "clearance.png"]
    for _ in range(2):
        assert (
            main(["audit", scene({"type": "ball", "name": name, "center": [0, 0], "radius": 1}), "runs", *outputs]) == 2
        )
        printed = capsys.readouterr()
        assert "0.25 to 0.75" in printed.out and "\x1b" not in printed.out and "1 violation in 3 rows" in printed.out
        assert printed.err.count("\n") == 1 and "bad.csv: line 2" in printed.err
    with open("runs/found.csv", newline="") as file:
        assert [row["constraint"] for row in csv.DictReader(file)] == [f"'{name}"]
    red, _, blue = np.array(Image.open("clearance.png").convert("RGB"), int).transpose(2, 0, 1)
    shaded = np.flatnonzero((red > blue + 30).mean(0) > 0.5) / red.shape[1]
    assert shaded.min() < 0.15 and 0.45 < shaded.max() < 0.6, "the first of the two steps is shaded"
    assert main(["audit", "scene.json", "runs", "--csv", "runs/bad.csv"]) == 2
    assert Path("runs/bad.csv").read_text() == "x,y\n0,zero\n"


def test_the_plotted_clearance_is_the_least_in_each_bin():
    path = np.column_stack([np.zeros(5001), 2 + np.sin(np.arange(5001) / 37)])
    np.save("run.npy", path)
    own = Audit(open_recording(Scene([Ball([0, 0], 0.5)]), Path("run.npy")), profiled=True)
    assert not list(own) and MAX_BINS / 2 <= len(bins := own.profiles[""].bins) <= MAX_BINS
    assert [least for *_, least in bins] == pytest.approx(
        [path[int(a) : int(b) + 1, 1].min() - 0.5 for a, b, _ in bins], abs=1e-4
    )
    assert [start for start, *_ in bins] == [0, *(end for _, end, _ in bins[:-1])] and bins[-1][1] == 5000


def test_memory_does_not_grow_with_the_rows():
    peaks, ball = [], Scene([Ball([1, 0], 0.1)])
    for count in (10, 200_000, 2_000_000):
        np.save("run.npy", np.column_stack([np.cos(angles := np.arange(count) / 5000), np.sin(angles)]))
        tracemalloc.start()
        assert sum(1 for _ in audit(ball, "run.npy")) == 1 + int((angles[-1] + 0.1) / (2 * np.pi))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
