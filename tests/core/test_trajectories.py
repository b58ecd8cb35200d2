"""Trajectory files in every format, and the time in them."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas
import pytest
import yaml

from handrail import Ball, InputError, Scene, Speed, check
from handrail.cli import main
from handrail.io.trajectories import read_blocks, read_trajectory

CASES = Path(__file__).parent.parent / "cases"
WANTED, ROWS = ["a", "b", "t"], [[1, 2, 0], [3, 4, 0.5], [5, 6, 1.25]]
POINTS = [{"positions": [b, 9, a], "time_from_start": {"sec": int(t), "nanosec": int(t % 1 * 1e9)}} for a, b, t in ROWS]
MESSAGE = yaml.safe_dump({"header": {"stamp": {"sec": 7}}, "joint_names": ["b", "c", "a"], "points": POINTS})


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def timed(header, *times):
    return f"b,{header},a\n" + "".join(f"{b},{time},{a}\n" for (a, b, _), time in zip(ROWS, times, strict=True))


@pytest.mark.parametrize(
    ("case", "file", "status", "cause"),
    [
        ("behind-a-face", "motion.csv", 1, "cloud 1 is violated"),
        ("blank-depth", "motion.csv", 1, "cloud 1 is violated"),
        ("too-close", "motion.csv", 1, "cloud 1 is violated"),
        ("pgm-depth", "motion.csv", 1, "cloud 1 is violated"),
        ("pcd-padding", "motion.csv", 0, "clearance 1.7"),
        ("unknown-grey", "motion.csv", 1, "violated by 0.5"),
        ("timestamp-column", "motion.csv", 1, "the speed limit of turn is violated by 99"),
        ("trajectory-formats", "motion.csv", 0, "clearance 8.2"),
        ("trajectory-formats", "motion.npy", 0, "clearance 8.2"),
        ("trajectory-formats", "motion.yaml", 0, ", t = "),
        ("trajectory-formats", "rostopic.csv", 0, ", t = "),
    ],
)
def test_cases(case, file, status, cause, capsys):
    assert main(["check", str(CASES / case / "scene.toml"), str(CASES / case / file)]) == status
    assert cause in capsys.readouterr().out


@pytest.mark.parametrize(
    "text",
    [
        *(timed(name, 0, 0.5, 1.25) for name in ("Time", "timestamp", "time_from_start", "elapsedTime", "seconds")),
        *(timed(name, 0, 500, 1250) for name in ("time (ms)", "timestamp_ms", "t [msec]", "millis")),
        timed("stamp", 1700000000, 1700000000.5, 1700000001.25),
        timed("timestamp", 1700000000000, 1700000000500, 1700000001250),
        timed("%time", 0, 500000000, 1250000000),
        timed("sec,nanosec", "0,0", "0,500000000", "1,250000000"),
        timed("header.stamp.nsecs,header.stamp.secs", "0,1700000000", "500000000,1700000000", "250000000,1700000001"),
        timed("time_s,time_ms", "0,0", "0.5,500", "1.25,1250"),
        timed("stamp,%time", "0,0", "0,500000000", "0,1250000000"),
        timed("timestamp", "2026-01-31T23:59:59.5Z", "2026-02-01T00:00:00Z", "2026-02-01T01:00:00.75+01:00"),
        timed("time", "12:00:00", "12:00:00.5", "12:00:01.25"),
        "a,b,time\nrad,rad,ms\n1,2,0\n3,4,500\n5,6,1250\n",
        "# a b t\n1,2,0\n3,4,0.5\n5,6,1.25\n",
        'a,"the\nnote",b,t\n1,"one\n\n7,8,9,""two""",2,0\n3,5",4,0.5\n5,"\n",6,1.25\n',
        "%time,field.header.stamp,field.name0,field.name1,field.position0,field.position1,field.velocity0\n"
        "7,0,a,b,1,2,0\n8,500000000,b,a,4,3,0\n9,1250000000,a,b,5,6,0\n",
        "%time,field.joint_names0,field.joint_names1,"
        + ",".join(
            f"field.points{i}.{name}" for i in range(3) for name in ("positions0", "positions1", "time_from_start")
        )
        + "\n7,b,a,2,1,0,4,3,500000000,6,5,1250000000\n",
    ],
)
@pytest.mark.parametrize("block", [3, 2**20])
def test_text_is_read_by_name_with_its_time(text, block, tmp_path, monkeypatch):
    monkeypatch.setattr("handrail.io.lines.BLOCK", block)
    read = read_trajectory(write(tmp_path / "a.csv", text), WANTED)
    assert read.select(*WANTED).tolist() == ROWS and read.times.tolist() == [0, 0.5, 1.25]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (timed("Zeit", 0, 0.01, 0.02), "'Zeit' looks like the time"),
        (timed("robot_clock", 3, 4, 9), "'robot_clock' looks like the time"),
        (timed("dt", 0.1, 0.1, 0.1), "'dt' looks like the time"),
        (",a,b\n0,1,2\n0.1,3,4\n", "column 1 looks like the time"),
        (timed("timestamp", 0, 20, 40), "name its unit"),
        (timed("time", 10**9, 2 * 10**9, 3 * 10**9), "name its unit"),
        (timed("time (frames)", 0, 1, 2), "give it in seconds"),
        (timed("timestamp", "01/02/2026", "02/02/2026", "03/02/2026"), "neither a number"),
        (timed("t,t", "0,0", "1,2", "2,4"), "twice"),
        ("%time,field.name0,field.position0\n1,a,1\n2,gripper,1\n", "do not name a once"),
        ('a,b,t,note\n1,2,0,"one\ntwo"\n3,,1,x\n', "line 4: b is empty"),
    ],
)
def test_a_doubtful_time_or_row_is_an_error(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_trajectory(write(tmp_path / "a.csv", text), WANTED)


@pytest.mark.parametrize("other", [("", 0, 1, 2), ("step", 5, 10, 15), ("gripper", 0, 0.02, 0.04), ("cost", 1, 9, 10)])
def test_other_rising_columns_are_no_time(other, tmp_path):
    assert read_trajectory(write(tmp_path / "a.csv", timed(*other)), WANTED).times is None


def test_a_bare_array_may_not_start_with_its_time():
    scene, rows = Scene([Ball([5, 5], 1)]), [[0.0, 0, 0], [0.1, 4, 4], [0.2, 9, 9]]
    with pytest.raises(InputError, match="looks like the time"):
        check(scene, rows)
    assert not check(scene, rows, ["t", "x", "y"]).safe and check(scene, [[0, 0, 1], [1, 0, 1], [2, 0, 1]]).safe


@pytest.mark.parametrize("name", ["timestamp", None])
def test_a_data_frame_may_have_its_time_as_its_index(name):
    frame = pandas.DataFrame({"x": [0, 5], "y": [0, 0]}, pandas.to_timedelta([0, 0.1], unit="s").rename(name))
    assert check(Scene([Speed(max=1)]), frame).clearance == pytest.approx(-49)


def test_thousands_are_read_where_they_are_no_decimals(tmp_path):
    for text in ('a,b\n"1,234.5","-2,000,000"\n', "a;b\n1.234,5;-2\N{NO-BREAK SPACE}000\N{NO-BREAK SPACE}000\n"):
        assert read_trajectory(write(tmp_path / "a.csv", text), WANTED).rows.tolist() == [[1234.5, -2e6]]


def test_a_pose_from_rostopic(tmp_path):
    text = "%time,field.pose.orientation.x,field.pose.position.y,field.pose.position.x\n500000000,9,2,1\n"
    assert read_trajectory(write(tmp_path / "a.csv", text), [*"xyt"]).rows.tolist() == [[1, 2, 0.5]]


@pytest.mark.parametrize(
    "text",
    [
        MESSAGE + "---\n",
        MESSAGE.replace("nanosec", "nsecs").replace(" sec:", " secs:"),
        yaml.safe_dump(
            {"plan": {"joint_trajectory": yaml.safe_load(MESSAGE), "multi": {"joint_names": [], "points": []}}}
        ),
        yaml.safe_dump_all(
            {"header": {"stamp": point["time_from_start"]}, "name": names[::way], "position": point["positions"][::way]}
            for point, way, names in zip(POINTS, (1, -1, 1), [["b", "c", "a"]] * 3, strict=True)
        ),
    ],
)
def test_ros_messages_in_yaml(text, tmp_path):
    assert read_trajectory(write(tmp_path / "a.yaml", text), WANTED).select(*WANTED).tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{MESSAGE}---\n{MESSAGE}", "holds 2"),
        (MESSAGE + MESSAGE, "appears twice"),
        (MESSAGE + "- '...'\n", "point 3: it must have a position for each"),
        (MESSAGE.replace("nanosec", "nano"), "point 0: a time has sec and nanosec"),
        (MESSAGE.replace("- 9", "- !!python/object/apply:os.getpid []"), "not a number"),
        ("[" * 100_000, "nest"),
    ],
    ids=range(6),
)
def test_bad_yaml_names_its_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_trajectory(write(tmp_path / "a.yaml", text), WANTED)


def test_parquet_and_npy(tmp_path):
    frame = pandas.DataFrame(ROWS, columns=["a", "b", "timestamp"])[["timestamp", "b", "a"]]
    dated = frame.assign(timestamp=pandas.Timestamp("2026-01-01", tz="UTC") + pandas.to_timedelta(frame.timestamp, "s"))
    frame.assign(image=[[1], [2, 3], []]).to_parquet(tmp_path / "a.parquet")
    dated.set_index("timestamp").rename_axis(None).to_parquet(tmp_path / "b.parquet")
    np.save(tmp_path / "c.npy", frame.to_records())
    for name in ("a.parquet", "b.parquet", "c.npy"):
        assert read_trajectory(tmp_path / name, WANTED).select(*WANTED).tolist() == ROWS
    np.save(tmp_path / "d.npy", np.asfortranarray(ROWS, "f"))
    pandas.DataFrame(ROWS).to_parquet(tmp_path / "e.parquet")
    for name in ("d.npy", "e.parquet"):
        assert read_trajectory(tmp_path / name, WANTED).tolist() == ROWS
        assert not check(Scene([Ball([4, 3], 0.1)]), tmp_path / name, ["y", "x", "t"]).safe


def test_bad_parquet_and_npy(tmp_path):
    pandas.DataFrame({"a": [1, None], "b": [1, 2]}).to_parquet(tmp_path / "a.parquet")
    pandas.DataFrame({"action": [[1, 2]]}).to_parquet(tmp_path / "b.parquet")
    np.save(tmp_path / "c.npy", np.array([{}]))
    np.save(tmp_path / "d.npy", np.zeros((2, 3, 2)))
    write(tmp_path / "e.parquet", "a,b\n1,2\n")
    causes = "row 1: a is empty", "action have none of the names", "damaged", r"shape \(rows, channels\)", "damaged"
    for path, cause in zip(sorted(tmp_path.iterdir()), causes, strict=True):
        with pytest.raises(InputError, match=cause):
            read_trajectory(path, WANTED)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npy"])
def test_blocks_hold_every_row_in_little_memory(suffix, tmp_path, monkeypatch):
    for name in ("lines.BLOCK", "parquet.BATCH_ROWS", "trajectories.BATCH_ROWS"):
        monkeypatch.setattr(f"handrail.io.{name}", 2000)
    count, path = 60_000, tmp_path / f"a.{suffix}"
    frame = pandas.DataFrame({"b": 1.0, "a": np.arange(count), "stamp": 1.7e9 + np.arange(count) / 4})
    np.save(path, frame.to_records()) if suffix == "npy" else getattr(frame, f"to_{suffix}")(path)
    tracemalloc.start()
    sums = [(block.select("a").sum(), block.times.sum()) for block in read_blocks(path, WANTED)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.sum(sums, 0).tolist() == [sum(range(count)), sum(range(count)) / 4] and peak < 8 * count


def test_the_readers_know_nothing_of_scenes():
    code = "import sys, handrail.io.trajectories\n"
    code += (
        "assert not {'handrail.scene', 'handrail.robots', 'handrail.checking', 'yaml', 'pyarrow'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
