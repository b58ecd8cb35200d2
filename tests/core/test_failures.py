"""Two runs into one output, failed writes, damaged models and crashes."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from handrail.cli import main
from handrail.io.atomic import replacing
from handrail.models.model import BUNDLED

SCENE = 'task = "maze-large"\nstart = [0.8, 0.8]\ngoal = [0.8, 3.8]\n'
COMMANDS = {
    "plan a.toml --out deep/out": "cli.plan.run",
    "train data --out deep/out": "cli.learn.train",
    "collect maze-large --out deep/out": "cli.learn.collect",
    "import diffuser state.pt --data data --task hopper --out deep/out": "tasks.importing.convert_command",
    "bench maze --out deep/out": "bench.maze.run",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.toml").write_text(SCENE)
    return tmp_path


def one_line(capsys):
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("command", COMMANDS)
def test_a_second_run_into_one_output_is_refused_until_the_first_ends(command, here, monkeypatch, capsys):
    statuses = []
    monkeypatch.setattr(f"handrail.{COMMANDS[command]}", lambda options: statuses.append(main(command.split())))
    for _ in range(2):
        assert main(command.split()) == 0
        assert "another run is writing" in one_line(capsys)
    assert statuses == [2, 2] and [path.name for path in here.iterdir()] == ["a.toml"]


def test_a_killed_run_holds_nothing_and_other_scenes_share_its_folder(here, capsys):
    code = "import handrail.cli as c, handrail.cli.outputs as o, contextlib\nheld = contextlib.ExitStack()\n"
    code += "o.claim_outputs(c.build_parser().parse_args('plan a.toml --out out'.split()), held)\n"
    code += "print(flush=True); input()"
    (here / "b.toml").write_text(SCENE)
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert [main(["plan", name, "--out", "out"]) for name in ("a.toml", "b.toml")] == [2, 0]
        other.kill()
    assert main(["plan", "a.toml", "--out", "out"]) == 0
    assert sorted(path.name for path in (here / "out").iterdir()) == ["a.csv", "a.json", "b.csv", "b.json"]


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_a_full_disk_gives_one_line_and_leaves_nothing(save, here, monkeypatch, capsys):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def write(options):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            with replacing(options.out / "weights") as scratch:
                save({"a": torch.zeros(10**5)}, scratch)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    monkeypatch.setattr("handrail.cli.learn.train", write)
    assert main(["train", "data", "--out", "out"]) == 2
    assert "weights cannot be written" in one_line(capsys) and not (here / "out").exists()


@pytest.mark.parametrize("error", [ZeroDivisionError("a\nb"), SystemExit("gave up"), RecursionError(), MemoryError()])
def test_no_crash_has_the_status_of_unsafe(error, monkeypatch, capsys):
    def crash(options):
        raise error

    monkeypatch.setattr("handrail.cli.check.run", crash)
    assert main(["check", "a.toml", "a.csv"]) == 2
    assert one_line(capsys).startswith("handrail: error:")


@pytest.mark.parametrize(
    "damage",
    [
        *({key: value} for key in ("network", "channels", "low", "horizon", "dt", "steps") for value in (None, [], 0)),
        {"horizon": 10**9},
        {"pinned_rows": [10**6]},
        {"task": 7},
        "cut short",
        "NaN",
    ],
    ids=str,
)
def test_a_damaged_model_gives_one_line(damage, here, capsys):
    folder = shutil.copytree(BUNDLED / "maze-large", here / "model")
    config, weights = folder / "config.json", folder / "model.safetensors"
    if damage == "NaN":
        save_file({name: tensor * torch.nan for name, tensor in load_file(weights).items()}, weights)
    elif damage == "cut short":
        weights.write_bytes(weights.read_bytes()[:-9])
    else:
        config.write_text(json.dumps(json.loads(config.read_text()) | damage))
    assert main(["plan", "a.toml", "--out", "out", "--model", "model"]) == 2
    assert "is not a Handrail model" in one_line(capsys)


@pytest.mark.parametrize("state", [[1, 2], {"format": 1, "recipe": 3}])
def test_a_damaged_checkpoint_gives_one_line(state, here, capsys):
    torch.save(state, here / "training.pt")
    assert main(["train", "a.toml", "--out", ".", "--resume"]) == 2
    assert "cannot resume" in one_line(capsys)
