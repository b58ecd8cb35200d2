import json

import numpy as np
import pytest
import torch
from launchers import ACCELERATE, TORCHRUN, launch
from safetensors.torch import load_file

from handrail import InputError, Model, Planner, Scene
from handrail.cli import main
from handrail.io.datasets import read_demonstrations
from handrail.models.training import Recipe, train
from handrail.registry import get_task
from handrail.tasks.maze.recipe import prepare


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "umaze.hdf5"
    assert main(["collect", "maze-umaze", "--steps", "12000", "--workers", "1", "--out", str(path)]) == 0
    assert list(path.parent.iterdir()) == [path]
    return path


def fresh(data, batch=4):
    torch.manual_seed(0)
    return prepare(read_demonstrations(data), "maze-umaze", 128, 1, "diffusion", batch)


def same(first, second):
    a, b = (load_file(folder / "model.safetensors") for folder in (first, second))
    return all(torch.allclose(a[key], b[key], atol=1e-5) for key in a)


def test_demonstrations_replay_in_the_simulator(data):
    demonstrations, simulator = read_demonstrations(data), get_task("maze-umaze").simulator
    assert demonstrations.ends.tolist() == [10000, 12000]
    for row, following in zip(demonstrations.rows[:500].tolist(), demonstrations.rows[1:501], strict=True):
        simulator.reset(row[2:])
        np.testing.assert_allclose(simulator.step(*row[:2]), following[2:], atol=1e-3)


def test_training_learns_and_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path):
    recipe = Recipe(steps=40)
    model, loss = fresh(data)
    before = loss(model.eval(), torch.Generator().manual_seed(9))
    assert loss(train(model.train(), loss, recipe, tmp_path / "whole"), torch.Generator().manual_seed(9)) < before / 2
    calls = iter(range(99))

    def interrupted(model, generator):
        if next(calls) == 17:
            raise KeyboardInterrupt
        return loss(model, generator)

    with pytest.raises(KeyboardInterrupt):
        train(fresh(data)[0], interrupted, recipe, tmp_path / "broken")
    assert Model.load(tmp_path / "broken").config.training["steps"] == 17
    with pytest.raises(InputError, match="--resume"):
        train(*fresh(data), recipe, tmp_path / "broken")
    train(*fresh(data), recipe, tmp_path / "broken", resume=True)
    assert same(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize("launcher", [TORCHRUN, ACCELERATE], ids=["torchrun", "accelerate"])
def test_a_launcher_averages_the_batches_of_two_processes(launcher, data, tmp_path):
    launch(launcher, "train", data, "--out", tmp_path / "two", "--steps", "3", "--batch", "4")
    model, loss = fresh(data)

    def both(model, generator):
        return (
            sum(loss(model, torch.Generator().manual_seed(2 * generator.initial_seed() + rank)) for rank in (0, 1)) / 2
        )

    train(model, both, Recipe(steps=3, rate=3e-3), tmp_path / "one")
    a, b = (load_file(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    assert torch.cat([(a[key] - b[key]).abs().flatten() for key in a]).mean() < 1e-6


def test_from_a_floor_plan_to_a_safe_plan_in_three_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "room.map").write_text("type octile\nheight 4\nwidth 5\nmap\n.....\n..@..\n..@..\n..@..\n")
    (tmp_path / "a.toml").write_text('task = "room.map"\nstart = [0.5, 0.5]\ngoal = [4.5, 0.5]\n')
    assert main(["collect", "room.map", "--steps", "5000", "--workers", "1", "--out", "room.hdf5"]) == 0
    assert main(["train", "room.hdf5", "--objective", "flow", "--steps", "40", "--batch", "8", "--out", "model"]) == 0
    assert main(["plan", "a.toml", "--model", "model", "--out", "out", "--execute"]) == 0
    summary = json.loads((tmp_path / "out/a.json").read_text())
    assert (summary["reached_goal"], summary["touched_wall"]) == (True, False)
    assert main(["bench", "map", "room.map", "--model=model", "--episodes=2", "--workers=1", "--out=out"]) == 0
    assert json.loads((tmp_path / "out/map.json").read_text())["rows"][1]["Safe"] == 1
    as_constraint = {"start": [0.5, 0.5], "goal": [4.5, 0.5], "constraint": [{"type": "map", "file": "room.map"}]}
    assert Planner("model").plan(Scene.from_dict(as_constraint)).safe


def test_a_model_folder_keeps_its_weights_and_refuses_another_format(tmp_path):
    model = Model.load("maze-large")
    model.save(tmp_path)
    sample, time = torch.randn(1, 384, 6), torch.tensor([9])
    assert torch.equal(Model.load(tmp_path)(sample, time), model(sample, time))
    (tmp_path / "config.json").write_text((tmp_path / "config.json").read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="format 2"):
        Model.load(tmp_path)


def test_a_hugging_face_id_loads_from_the_hub_s_cache(tmp_path, monkeypatch):
    from huggingface_hub import constants

    repository = tmp_path / "models--someone--maze"
    Model.load("maze-large").save(repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Model.load("someone/maze").config.task == "maze-large"
    with pytest.raises(InputError, match="Hugging Face"):
        Model.load("someone/absent")


def test_resuming_keeps_the_settings_and_refuses_other_meanings(data, tmp_path, capsys):
    command = ["train", str(data), "--out", str(tmp_path / "m")]
    assert main([*command, "--objective", "flow", "--steps", "2", "--batch", "2", "--seed", "9"]) == 0
    for more, steps in ([], 2), (["--steps", "3"], 3):
        assert main([*command, "--resume", *more]) == 0
        config = Model.load(tmp_path / "m").config
        assert [config.objective, *map(config.training.get, ("steps", "batch", "seed"))] == ["flow", steps, 2, 9]
    assert main([*command, "--resume", "--objective", "diffusion"]) == 2
    other = str(tmp_path / "other.hdf5")
    assert main(["collect", "maze-umaze", "--steps", "500", "--workers", "1", "--out", other]) == 0
    assert main(["train", other, *command[2:], "--resume"]) == 2
    assert "another range" in capsys.readouterr().err
    assert main(["import", "diffuser", "none.pt", "--data", other, "--task", "maze-umaze", *command[2:]]) == 2
    assert "not imported" in capsys.readouterr().err
