"""A short run of the benchmark on published robots."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from handrail import cli
from handrail.bench.robots import main
from handrail.robots import self_collision

FILES = {
    "gymnasium": "envs/mujoco/assets/humanoid.xml",
    "gymnasium_robotics": "envs/assets/fetch/reach.xml",
    "handrail": "tasks/arm/arm.xml",
    "shared": "files/robots/example-robot-data/robots/panda_description/urdf/panda.urdf",
}


@pytest.fixture
def file(request):
    if request.param == "shared":
        pytest.importorskip("pinocchio")
        return request.getfixturevalue("shared") / FILES["shared"]
    pytest.importorskip("mujoco")
    if (spec := find_spec(request.param)) is None:
        pytest.skip(f"{request.param} is not installed")
    return Path(spec.origin).parent / FILES[request.param]


@pytest.mark.parametrize("file", FILES, indirect=True)
def test_verdicts_agree_with_the_peer(file):
    (row,) = main([file], poses=200)
    assert row["Contacts"] > 10
    assert row["Missed"] == row["False alarms"] == 0
    assert row["Error, mm"] < 0.2
    assert row["Safe homes"] == row["Free homes"]
    assert row["Closing"] == row["Gripper joints"]


@pytest.mark.parametrize("file", ["gymnasium"], indirect=True)
def test_the_benchmark_notices_pairs_that_are_dropped(file, monkeypatch):
    monkeypatch.setattr(self_collision, "_are_joined", lambda *_: True)
    monkeypatch.setattr(self_collision, "_carrier", lambda chain, *_: chain.mounts["torso"][0])
    assert main([file], poses=200)[0]["Missed"]


@pytest.mark.parametrize("file", ["handrail"], indirect=True)
def test_the_command_stores_its_table(file, tmp_path):
    assert cli.main(["bench", "robots", str(file), "--poses", "20", "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "robots.json").read_text())["rows"][0]["Poses"] == 20
