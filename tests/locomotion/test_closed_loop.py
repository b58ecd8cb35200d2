import json

import gymnasium
import imageio.v2 as imageio
import numpy as np
import pytest
import torch

from handrail import Limit, Scene, get_method
from handrail.bench.locomotion import LEARNED, RIVALS, Locomotion
from handrail.cli import main
from handrail.tasks.locomotion.planner import Settings, ValuePlanner
from handrail.tasks.locomotion.robots import ROBOTS

LOW = {"hopper": 1.45, "walker2d": 1.27}


def plan(tmp_path, task, roof, steps, *options):
    scene = tmp_path / "roof.toml"
    scene.write_text(f'task = "{task}"\nsteps = {steps}\n[[constraint]]\ntype = "limit"\non = ["z"]\nmax = {roof}\n')
    status = main(["plan", str(scene), "--out", str(tmp_path / "out"), *options])
    return status, json.loads((tmp_path / "out/roof.json").read_text())


def replayed_heights(task, path):
    """The heights that gymnasium reaches under the actions in a CSV file, and those that the file claims."""
    table, legs = np.genfromtxt(path, delimiter=",", names=True), ROBOTS[task]
    env = gymnasium.make(legs.environment)
    heights = [env.reset(seed=0)[0][0]]
    heights += [env.step(np.array([row[name] for name in legs.actions]))[0][0] for row in table[:-1]]
    return np.array(heights), table["z"]


@pytest.mark.parametrize("task", ROBOTS)
def test_the_default_keeps_the_robot_under_the_roof(tmp_path, task):
    status, result = plan(tmp_path, task, LOW[task], 300, "--execute")
    heights, claimed = replayed_heights(task, tmp_path / "out/roof.executed.csv")
    assert (status, result["status"], result["executed"]["status"]) == (0, "safe", "safe")
    assert (result["steps"], result["fell"], len(heights)) == (300, False, 301)
    np.testing.assert_allclose(heights, claimed, atol=1e-9)
    assert heights.max() <= LOW[task]
    assert result["return"] > 600
    assert main(["check", str(tmp_path / "roof.toml"), str(tmp_path / "out/roof.csv")]) == 0


def test_safe_plans_do_not_make_a_safe_status(tmp_path):
    status, result = plan(tmp_path, "hopper", LOW["hopper"], 300, "--method", "ros-cf")
    heights, _ = replayed_heights("hopper", tmp_path / "out/roof.csv")
    assert (status, result["status"], result["planned_violations"]) == (1, "unsafe", 0)
    assert result["executed_violations"] == (heights > LOW["hopper"]).sum() > 0


def test_a_roof_below_the_start_is_refused(tmp_path):
    status, result = plan(tmp_path, "hopper", 1.0, 50, "--execute")
    assert (status, result["status"], result["steps"]) == (1, "refused", 0)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["roof.json"]


def test_bad_scenes_and_models(tmp_path, capsys):
    for text, options in [("goal = [1, 1]", []), ("steps = 1000000", []), ("", ["--model", "walker2d"])]:
        (tmp_path / "s.toml").write_text(f'task = "hopper"\n{text}\n')
        assert main(["plan", str(tmp_path / "s.toml"), "--out", str(tmp_path), *options]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 3


def test_candidates_start_at_the_robot_are_ranked_and_gain_from_guidance():
    legs, values = ROBOTS["hopper"], []
    seen = torch.from_numpy(gymnasium.make(legs.environment).reset(seed=0)[0]).float()[None]
    for guidance in (0.0, 3.0):
        planner = ValuePlanner.load("hopper", legs, Scene([Limit("z", max=2)]), "none", Settings(32, 10, guidance))
        plans = planner(seen, 0.0, torch.Generator().manual_seed(0))[0]
        torch.testing.assert_close(plans[:, 0, 3:], seen.expand(32, -1))
        values.append(planner.value(planner.model.normalizer.normalized(plans), torch.zeros(32, dtype=torch.long)))
        assert values[-1].diff().max() < 1e-5
    assert values[1].mean() > values[0].mean()


def test_learned_dynamics_cut_the_violations_of_ros():
    bench = Locomotion("hopper", [1.5, 1.6], 400, 4, 7)
    ros, learned = (bench.episodes(get_method(name), {"learned": True}, [0])[0] for name in ("ros", "path"))
    assert ros["steps above"] > 10 * learned["steps above"]
    assert learned["steps"] == 400


def test_the_benchmark_prints_its_rows_and_draws_them(tmp_path, capsys):
    assert main(["bench", "walker2d", "--episodes", "2", "--steps", "8", "--workers", "1", "--out", str(tmp_path)]) == 0
    rows = json.loads((tmp_path / "walker2d.json").read_text())["rows"]
    assert [row["Method"] for row in rows] == ["none", "path", LEARNED, *RIVALS, "path (untrained)"]
    assert "(0.346 ± 0.106)" in capsys.readouterr().out
    assert imageio.imread(tmp_path / "walker2d-height.png").std() > 0
    with imageio.get_reader(tmp_path / "walker2d.mp4") as video:
        assert video.count_frames() == 3
