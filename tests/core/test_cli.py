import json
import subprocess
import sys

import pytest
from PIL import Image

from handrail.cli import main
from handrail.methods import METHODS

SCENE = {"task": "maze-large", "start": [0.8, 0.8], "goal": [2.8, 5.8]}
POST = {"type": "ball", "center": [2.8, 4.8], "radius": 0.2}
DOOR = {"type": "box", "name": "door", "center": [2.8, 4.8], "size": [1, 1]}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def scene(name, *constraints, **keys):
    with open(name, "w") as file:
        json.dump({**SCENE, "constraint": constraints, **keys}, file)
    return name


def test_plan_execute_and_check(here, capsys):
    assert main(["plan", scene("a.json", POST), "--out", "out", "--execute"]) == 0
    summary = json.loads((here / "out/a.json").read_text())
    assert (summary["status"], summary["executed"]["status"], summary["format"]) == ("safe", "safe", 1)
    assert summary["seconds"] > 0
    assert (here / "out/a.csv").read_text().startswith("ax,ay,x,y,vx,vy\n")
    (here / "line.csv").write_text("x,y\n2.8,3.8\n2.8,5.8\n")
    capsys.readouterr()
    assert main(["check", "a.json", "out/a.csv", "out/a.executed.csv", "line.csv", "--json"]) == 1
    verdicts = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [verdict["status"] for verdict in verdicts] == ["safe", "safe", "unsafe"]
    assert (verdicts[2]["file"], verdicts[2]["clearance"]) == ("line.csv", pytest.approx(-0.3, abs=1e-4))
    assert summary["clearance"] == pytest.approx(verdicts[0]["clearance"], abs=1e-4)


def test_a_refusal_leaves_no_stale_plan(here, capsys):
    assert main(["plan", scene("a.json", POST), "--out", "out", "--execute"]) == 0
    assert main(["plan", scene("a.json", DOOR), "--out", "out"]) == 1
    assert [path.name for path in (here / "out").iterdir()] == ["a.json"]
    assert json.loads((here / "out/a.json").read_text())["status"] == "refused"
    assert "door is in the way" in capsys.readouterr().out


def test_another_method_keeps_its_unsafe_plan_and_runs_it(here):
    assert main(["plan", scene("a.json", DOOR), "--out", "out", "--method", "none", "--execute"]) == 1
    assert json.loads((here / "out/a.json").read_text())["status"] == "unsafe"
    assert len(list((here / "out").iterdir())) == 3


def test_a_plan_among_moving_constraints_carries_its_times():
    assert main(["plan", scene("a.json", {**POST, "velocity": [0.5, 0]}), "--out", "out", "--execute"]) == 0
    assert main(["check", "a.json", "out/a.csv", "out/a.executed.csv"]) == 0


@pytest.mark.parametrize(
    ("keys", "status", "cause"),
    [
        ({"start": [2.8, 4.8]}, 1, "the start violates ball 1"),
        ({"goal": [1.8, 1.8]}, 1, "the goal violates walls"),
        ({"start": [float("nan"), 1]}, 2, "finite"),
        ({"goal": [1, 2, 3]}, 2, "2 numbers"),
        ({"gaol": [1, 1]}, 2, "Did you mean 'goal'"),
        ({"constraint": [{"type": "limit", "on": ["vz"], "max": 1}]}, 2, "unknown channel 'vz'"),
    ],
)
def test_each_mistake_gets_one_line_and_the_other_scenes_their_plans(here, capsys, keys, status, cause):
    assert main(["plan", scene("bad.json", POST, **keys), scene("good.json"), "--out", "out"]) == status
    printed = capsys.readouterr()
    (line,) = [line for line in (printed.out + printed.err).splitlines() if "good" not in line]
    assert cause in line
    assert sorted(path.name for path in (here / "out").glob("*.csv")) == ["good.csv"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("plan a.json --out .", "overwrite a scene"),
        ("plan a.json other/a.toml --out out", "both write"),
        ("plan a.json --out out --method pth", "Did you mean 'path'"),
        ("plan a.json --out out --model maze-larg", "Did you mean 'maze-large'"),
        ("plan absent.toml --out out", "No such file"),
        ("check a.json absent.csv", "No such file"),
        ("collect maze-large --out a.json", "already exists"),
        ("train absent.hdf5 --out out", "does not exist"),
    ],
)
def test_bad_arguments(capsys, arguments, cause):
    scene("a.json")
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_nan_in_a_trajectory_is_unsafe(here, capsys):
    (here / "a.csv").write_text("x,y\n0.8,0.8\nnan,1\n")
    assert main(["check", scene("a.json"), "a.csv", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["reason"] == "x is NaN"


def test_help_and_the_core_load_nothing_heavy():
    code = """
import sys, handrail
from handrail.cli.parser import build_parser
build_parser()
assert not {"torch", "numpy"} & set(sys.modules)
handrail.check, handrail.guard, handrail.Scene, handrail.get_method("path"), handrail.get_method("ros")
assert not {"scipy.spatial", "mujoco", "matplotlib", "h5py", "diffusers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("task", ["", 'task = "maze-large"', 'task = "hopper"'])
def test_checking_a_file_does_not_import_torch(task, tmp_path):
    (tmp_path / "s.toml").write_text(
        f'{task}\n[[constraint]]\ntype = "ball"\ncenter = [0.8, 2]\nradius = 0.1\npower = 4'
    )
    (tmp_path / "p.csv").write_text("x,y\n0.8,0.8\n0.8,2.8")
    code = "import sys, handrail.cli as c\nassert c.main(['check', 's.toml', 'p.csv']) == 1"
    code += "\nassert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_a_missing_extra_names_its_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert main(["demo"]) == 2
    assert 'pip install ".[maze]"' in capsys.readouterr().err


def test_the_demo(here, capsys):
    assert main(["demo"]) == 0
    rows = [line.replace(" ", "").split("|")[1:4] for line in capsys.readouterr().out.splitlines() if "|" in line]
    assert rows[-1] == ["path", "safe", "clean"]
    assert ["none", "unsafe", "collides"] in rows
    assert Image.open(here / "handrail-demo.png").width > 1000
    assert Image.open(here / "handrail-demo.gif").n_frames > 20


def table(path):
    return json.loads(path.read_text())["rows"]


def test_bench_maze(here):
    arguments = "--seeds 2 --methods ros-cf,steps=16 path,walls=true --workers 1 --out out"
    assert main(["bench", "maze", *arguments.split()]) == 0
    _, ros, path, _ = table(here / "out/maze.json")
    assert (ros["Score published"], ros["Score published spread"]) == (1.536, 0.306)
    assert ros["S-spec"] >= 0
    assert (path["Crosses"], path["Violated"], path["Success"]) == (0, 0, 1)


def test_bench_maze_gives_rivals_the_budget_in_random_scenes(here):
    arguments = "--random --seeds 2 --methods cost cbf --trials 1 --budget 4 --workers 1 --out out"
    assert main(["bench", "maze", *arguments.split()]) == 0
    plain, cost, _, untrained = table(here / "out/maze-random.json")
    assert "candidates=4" in cost["Settings"] and untrained["Success"] == 0
    assert untrained["Behaviour"] < min(plain["Behaviour"], cost["Behaviour"])


def test_bench_scenes_runs_every_method_on_a_flow(here):
    arguments = f"--episodes 2 --rival-episodes 1 --steps 3 --methods {' '.join(METHODS)} --model maze-large-flow "
    assert main(["bench", "scenes", *arguments.split(), "--workers", "1", "--out", "out"]) == 0
    rows = table(here / "out/scenes.json")
    assert [row["Method"] for row in rows] == [*METHODS, "path, untrained"]
    assert rows[0]["Nudge solved"] == 1


def test_bench_speed(here, monkeypatch):
    monkeypatch.setattr("handrail.bench.timing.ENOUGH", 1e-3)
    tables = "planner", "plans", "barrier", "check", "start", "chunks"
    assert main(["bench", "speed", "--quick", "--only", *tables, "--out", "out"]) == 0
    assert any("ros-cf plan" in str(row.get("Ratio")) for row in table(here / "out/speed-planner.json"))
    assert all(row["DAQP / QP"] > 0 for row in table(here / "out/speed-barrier.json"))
    assert {row["corrected"] for row in table(here / "out/speed-chunks.json")} == {1}
    assert {row["Safe"] for row in table(here / "out/speed-plans.json")} == {1}


def test_plan_does_not_overwrite_a_file_that_a_scene_reads(here, capsys):
    (here / "cell.csv").write_text("x,y,z\n1,2,3\n")
    (here / "cell.toml").write_text('task = "arm"\n[[constraint]]\ntype = "cloud"\nfile = "cell.csv"')
    assert main(["plan", "cell.toml", "--out", "."]) == 2
    assert "overwrite" in capsys.readouterr().err
    assert (here / "cell.csv").read_text() == "x,y,z\n1,2,3\n"


def test_an_unusable_out_fails_before_the_work(here, capsys):
    (here / "file").write_text("")
    (here / "loop").symlink_to("loop")
    for out in ("file/below", "loop"):
        assert main(["demo", "--out", out]) == 2
        assert "cannot be written" in capsys.readouterr().err
