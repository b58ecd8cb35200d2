import os
from pathlib import Path

import numpy as np
import pytest
from jobs import square

from handrail.jobs import run_jobs
from handrail.tasks.maze.task import demonstration

EPISODES = [{"task": "maze-umaze", "steps": 300, "seed": seed} for seed in range(4)]


@pytest.fixture
def jobs(tmp_path):
    return [{"number": number, "log": str(tmp_path / "log"), "die_once": number == 3} for number in range(6)]


def test_results_do_not_depend_on_the_number_of_workers():
    np.testing.assert_array_equal(
        run_jobs(demonstration, EPISODES, workers=2), run_jobs(demonstration, EPISODES, workers=1)
    )


def test_a_killed_worker_loses_nothing(jobs, tmp_path):
    assert run_jobs(square, jobs, tmp_path / "journal", workers=2) == [0, 1, 4, 9, 16, 25]
    assert (tmp_path / "log-died").exists()


def test_an_interrupted_run_resumes_without_repeating_a_job(jobs, tmp_path):
    (tmp_path / "log-died").touch()
    (tmp_path / "log-stop-4").touch()
    with pytest.raises(KeyboardInterrupt):
        run_jobs(square, jobs, tmp_path / "journal", workers=1)
    (tmp_path / "log-stop-4").unlink()
    assert run_jobs(square, jobs, tmp_path / "journal", workers=1) == [0, 1, 4, 9, 16, 25]
    assert (tmp_path / "log-calls").read_text().split() == list("012345")


def test_ray_gives_the_same_results_and_survives_a_killed_worker(jobs, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps the cluster on the loopback address
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    assert run_jobs(square, jobs, ray="local") == [0, 1, 4, 9, 16, 25]
    assert (tmp_path / "log-died").exists()
    np.testing.assert_array_equal(
        run_jobs(demonstration, EPISODES, ray="local"), run_jobs(demonstration, EPISODES, workers=1)
    )


def test_a_damaged_or_outdated_result_is_made_again(tmp_path):
    from PIL import Image

    (tmp_path / "m.yaml").write_text(
        "image: m.pgm\nresolution: 1\norigin: [0,0,0]\nfree_thresh: .2\noccupied_thresh: .6"
    )
    jobs, journal = [{"task": str(tmp_path / "m.yaml")}], tmp_path / "journal"
    for size in (3, 4):
        Image.new("L", (size, size), 255).save(tmp_path / "m.pgm")
        assert run_jobs(dict, jobs, journal, 1) == jobs
    files = list(journal.iterdir())
    assert len(files) == 2
    for file in files:
        file.write_text("")
    assert run_jobs(dict, jobs, journal, 1) == jobs
