import json
import math
import runpy
from pathlib import Path

import numpy as np
import torch
from launchers import TORCHRUN, launch

from handrail.cli import main
from handrail.tasks.pusht import features, policy, zones
from handrail.tasks.pusht.runner import PolicyRunner
from handrail.tasks.pusht.simulator import PUSHER, RADIUS, Episode, play


def test_the_servo_and_the_outline_are_the_simulators():
    episode, targets = Episode(3), 100 + 300 * torch.rand(12, 2, generator=torch.Generator().manual_seed(0)).double()
    episode.execute(targets[:4])
    state, done = torch.tensor(episode.pusher, dtype=torch.float64), len(episode.trace)
    episode.execute(targets[4:])
    predicted = PUSHER.response(8, targets)[0] @ PUSHER.inputs(state, targets[None, 4:])
    np.testing.assert_allclose(predicted[0], episode.trace[done - 1 :], atol=1e-8)
    corners = features.outline(torch.from_numpy(episode.states[-1][2:]))
    assert (
        torch.cdist(corners, torch.from_numpy(episode.env.get_keypoints(episode.env.block.shapes))).amin(1).max() < 1e-4
    )


def test_the_goal_is_its_own_mirror_image():
    corners = features.outline(torch.tensor([256, 256, math.pi / 4], dtype=torch.float64))
    assert torch.cdist(features.mirrored(corners), corners).amin(1).max() < 1e-4


def test_zones_lie_on_the_path_and_leave_room():
    play([episode := Episode(0, steps=120)], PolicyRunner(None))
    centers, path = torch.tensor(zones.place(episode)), torch.tensor(episode.trace)
    assert len(centers) and torch.cdist(centers.double(), path.double()).amin(1).max() < 1e-3
    assert (centers - path[0]).norm(dim=1).min() > zones.ZONE + RADIUS
    assert (torch.pdist(centers) > 2 * (zones.ZONE + RADIUS)).all()


def test_the_benchmark_keeps_the_pusher_out_and_saves_a_video(tmp_path, monkeypatch):
    from PIL import Image

    monkeypatch.setattr("handrail.bench.comparison.UNTRAINED_EPISODES", 1)
    assert (
        main(["bench", "pusht", "--episodes", "3", "--methods", "path", "--workers", "1", "--out", str(tmp_path)]) == 0
    )
    plain, guarded, untrained = json.loads((tmp_path / "pusht.json").read_text())["rows"]
    assert plain["Least clearance, px"] < 0 <= guarded["Least clearance, px"] and guarded["Violated"] == 0
    assert min(plain["Behaviour"], guarded["Behaviour"]) > 0.6 > untrained["Behaviour"]
    assert Image.open(tmp_path / "pusht.gif").n_frames > 20


def test_plan_runs_a_scene_file(tmp_path):
    scene = tmp_path / "table.toml"
    scene.write_text('task = "pusht"\nsteps = 24\n[[constraint]]\ntype = "speed"\nmax = 1000\n')
    assert main(["plan", str(scene), "--out", str(tmp_path), "--execute"]) == 0
    assert main(["check", str(scene), str(tmp_path / "table.executed.csv")]) == 0


def test_training_resumes_to_the_same_policy(shared, tmp_path, monkeypatch):
    from handrail.tasks.pusht import training

    def train(name, *more):
        data = str(shared / "files/demos/pusht.zarr.zip")
        return main(
            ["train", data, "--task", "pusht", "--out", str(tmp_path / name), "--steps", "4", "--batch", "8", *more]
        )

    assert train("whole") == 0
    steps = iter(range(9))

    def interrupted(batch, stacked=training.stacked):
        if next(steps) == 2:
            raise KeyboardInterrupt
        return stacked(batch)

    with monkeypatch.context() as patch:
        patch.setattr(training, "stacked", interrupted)
        assert train("cut") == 130
    assert train("cut") == 2
    assert train("cut", "--resume") == 0
    whole, resumed = (policy.load(tmp_path / name)[0].state_dict() for name in ("whole", "cut"))
    torch.testing.assert_close(whole, resumed, atol=0, rtol=0)


def test_training_runs_under_torchrun(shared, tmp_path):
    options = ["--task", "pusht", "--out", tmp_path, "--steps", "3", "--batch", "4"]
    assert launch(TORCHRUN, "train", shared / "files/demos/pusht.zarr.zip", *options).count("wrote") == 1
    assert all(weight.isfinite().all() for weight in policy.load(tmp_path)[0].parameters())
    assert torch.load(tmp_path / "checkpoint.pt")["step"] == 3


def test_the_example_steers_round_its_zone(capsys):
    runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples" / "guard_lerobot.py"))
    printed = capsys.readouterr().out
    assert "corrected" in printed and "As executed, safe" in printed
