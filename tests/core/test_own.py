"""A researcher's own data, network, method and task."""

import json
import math
import re
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import zarr
from diffusers import DDIMScheduler, UNet1DModel

import handrail
from handrail.cli import main

MANUAL = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
CENTER, RADIUS = np.array([0.5, 0.2, 0.34]), 0.08
SCENE = f"""start = [0.0, 0.2, 0.0]
goal = [1.0, 0.2, 0.0]
[[constraint]]
type = "ball"
center = {CENTER.tolist()}
radius = {RADIUS}
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """A folder with the manual's `mine.py`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    blocks = re.findall(r"^```python\n# mine.py.*?\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)
    (tmp_path / "mine.py").write_text("\n".join(blocks))
    (tmp_path / "scene.toml").write_text(SCENE)
    yield tmp_path
    sys.modules.pop("mine", None)


def arches(path, count=60, steps=24):
    """Demonstrations that rise to a height of 0.3 on their way from x = 0 to x = 1."""
    share, sides = np.linspace(0, 1, steps), np.random.default_rng(0).uniform(0, 0.4, (count, 2))
    places = np.vstack([np.c_[share, np.linspace(*own, steps), 0.3 * np.sin(np.pi * share)] for own in sides])
    places, ends = places.astype(np.float32), steps * np.arange(1, count + 1)
    if path.endswith(".zarr"):
        group = zarr.open_group(path, mode="w")
        group["data/state"], group["data/action"], group["meta/episode_ends"] = places, places[:, :2], ends
        return
    with h5py.File(path, "w") as file:
        file["observations"], file["actions"] = places, places[:, :2]
        file["timeouts"] = np.isin(np.arange(len(places)) + 1, ends)


def run(command):
    return main(command.split())


def rows(path):
    return {row["Method"]: row for row in json.loads(Path(path).read_text())["rows"]}


def test_three_commands_lead_from_unknown_data_to_a_plan_and_a_table():
    arches("demos.hdf5")
    assert run("train demos.hdf5 --out model --channels x y z --steps 250 --batch 16") == 0
    assert run("plan scene.toml --model model --method mine:Push,margin=0.04 --out plans") == 0
    assert run("bench plans scene.toml --model model --methods mine:Push path --episodes 4 --workers 1 --out out") == 0
    plan = np.genfromtxt("plans/scene.csv", delimiter=",", names=True)
    places = np.c_[plan["x"], plan["y"], plan["z"]]
    dense = np.linspace(places[:-1], places[1:], 50).reshape(-1, 3)
    assert np.linalg.norm(dense - CENTER, axis=1).min() > RADIUS
    assert places[[0, -1]].tolist() == [[0, 0.2, 0], [1, 0.2, 0]] and places[:, 2].max() > 0.18
    table = rows("out/plans.json")
    assert list(table) == ["none", "mine:Push", "path", "mine:Push (untrained)"]
    assert table["none"]["Success"] < table["mine:Push"]["Success"] <= table["path"]["Success"] == 1
    assert table["mine:Push (untrained)"]["Behaviour"] < 0.3 < table["mine:Push"]["Behaviour"]
    assert "handrail bench plans scene.toml" in Path("out/plans.md").read_text()


def test_a_zarr_trains_with_columns_left_out_and_resumes():
    arches("demos.zarr")
    assert run("train demos.zarr --out model --channels u _ x _ z --dt 0.05 --no-goal --steps 2") == 0
    assert run("train demos.zarr --out model --resume --steps 4") == 0
    config = handrail.Model.load("model").config
    assert (config.channels, config.pinned_channels, config.pinned_rows) == (["u", "x", "z"], ["x", "z"], [0])
    assert config.dt == 0.05 and config.high == pytest.approx([1, 1, 0.3], abs=0.01)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train demos.hdf5 --out m --channels x y", "2 columns of action and 3 of observation, and 2 are named"),
        ("train demos.hdf5 --out m", "name its --channels"),
        ("train demos.hdf5 --out m --channels x,y,z", "cannot name a channel"),
        ("train demos.hdf5 --out m --channels x y z --task hopper", "--channels is for data of no known task"),
        ("plan scene.toml --out p --model maze-large --method yours:Push", "no module yours"),
        ("plan scene.toml --out p --model maze-large --method mine:Pull", "Push"),
        ("plan scene.toml --out p --model maze-large --method mine:Corridor", "not a subclass of handrail.Method"),
        ("plan scene.toml --out p --model maze-large --method mine.py:Push", "module:Class"),
        ("plan scene.toml --out p --model maze-large --method broken:Push", "importing broken failed: ZeroDivision"),
        ("bench plans scene.toml --model maze-large --methods mine:Push,gain=2", "margin"),
        ("bench plans scene.toml --model maze-large --methods mine:Push,margin=wide", "margin of mine:Push"),
        ("bench plans scene.toml --tuning-scenes scene.toml", "both a test's scene and one for tuning"),
        ("bench mine:Push", "not a subclass of handrail.Benchmark"),
        ("bench mine:Corridor,width=2", "radius"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause(command, cause, capsys):
    arches("demos.hdf5", count=2)
    Path("broken.py").write_text("1 / 0")
    assert run(command) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and "unexpected" not in line


def test_the_manual_s_task_is_compared_with_its_method_tuned():
    command = "bench mine:Corridor,radius=0.15 --methods path mine:Push --episodes 3 --trials 2 --tuning 2"
    assert run(f"{command} --workers 1 --out out") == 0
    table, tuning = rows("out/corridor.json"), json.loads(Path("out/corridor-tuning.json").read_text())
    assert table["none"]["Success"] < table["path"]["Success"] == 1
    assert table["mine:Push"]["Settings"] == tuning["rows"][0]["Settings"]


def test_a_diffusers_unet_is_sampled_as_its_own_scheduler_does():
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownResnetBlock1D"] * 2, "up_block_types": ["UpResnetBlock1D"]}
    blocks |= {"mid_block_type": "MidResTemporalBlock1D", "out_block_type": "OutConv1DBlock", "act_fn": "mish"}
    sizes = {"in_channels": 2, "out_channels": 2, "block_out_channels": (8, 16), "norm_num_groups": 2}
    network = UNet1DModel(time_embedding_type="positional", use_timestep_embedding=True, **blocks, **sizes)
    scheduler = DDIMScheduler(8, beta_schedule="squaredcos_cap_v2", prediction_type="v_prediction", clip_sample=False)
    model = handrail.WrappedModel(network, ["x", "y"], 16, 0.1, scheduler=scheduler, pinned_rows=[])
    planner, seen = handrail.Planner(model, "none", sampler="ddim"), []
    planner.watch = seen.append
    plan = planner.plan(handrail.Scene())
    scheduler.set_timesteps(8)
    sample = seen[0].clone().float().mT
    with torch.no_grad():
        for time in scheduler.timesteps[1:]:
            sample = scheduler.step(network(sample, time).sample, time, sample).prev_sample
    torch.testing.assert_close(plan.trajectory.rows.float(), sample[0].T, atol=1e-4, rtol=1e-4)
    with pytest.raises(handrail.InputError, match="fails on 16 rows of 3 channels"):
        handrail.WrappedModel(network, ["x", "y", "z"], 16, 0.1, scheduler=scheduler)
    with pytest.raises(handrail.InputError, match="WrappedModel"):
        handrail.Planner(network)


def test_a_wrapped_flow_keeps_its_arch_round_an_obstacle():
    share = torch.linspace(0, 1, 32)
    arch = torch.stack([2 * share - 1, 0.5 * torch.sin(math.pi * share)], 1)
    units = handrail.Normalizer.from_limits([0, -2], [4, 2])

    def velocity(sample, time):
        return (sample - arch) / time[:, None, None]

    model = handrail.WrappedModel(velocity, ["x", "y"], 32, 0.1, prediction="flow", normalizer=units)
    plan = handrail.Planner(model).plan(handrail.Scene([handrail.Ball([2, 0.97], 0.08)], start=[0, 0], goal=[4, 0]))
    places = plan.trajectory.rows.numpy()
    assert plan.safe and np.linalg.norm(places - [2, 0.97], axis=1).min() > 0.08
    assert np.abs(places[:, 1] - np.sin(np.pi * places[:, 0] / 4)).max() < 0.15
