"""A log holds what its caller saw, whatever becomes of the process or the file."""

import itertools
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import handrail
from handrail import Ball, Box, InputError, Log, SafetyFilter, Scene, summarize
from handrail.logs.format import FIRST_LINE

DT = 0.1


def drive(guard, calls=30, rows=4, executed=3, lag=0.0):
    """Go along x. Returns each call's proposal, measurement and result."""
    position, seen = np.zeros(2), []
    for call in range(calls):
        proposed = position + np.outer(np.arange(1, rows + 1), [0.05, 0.0])
        result = guard(proposed, position, executed if call else None)
        seen.append((proposed, position, result))
        position = result.actions[executed - 1] - [lag, 0]
    return seen


def logged(path, shape=None, **options):
    return SafetyFilter(Scene([shape or Ball([1, 0.02], 0.2, name="cup")]), ["x", "y"], DT, log=path, **options)


def test_every_call_reads_back_as_its_caller_saw_it(tmp_path):
    guard = logged(tmp_path / "run.log", tracking="exact")
    seen = drive(guard)
    guard.log.close()
    calls = list(log := Log(tmp_path / "run.log"))
    assert log.closed and {"passed", "corrected"} <= {call.outcome for call in calls}
    for index, (call, (proposed, position, result)) in enumerate(zip(calls, seen, strict=True)):
        assert np.array_equal(call.proposed, proposed) and np.array_equal(call.measured, position)
        assert np.array_equal(call.actions, result.actions) and np.array_equal(call.stop, result.stop)
        assert np.array_equal(call.sent, seen[index - 1][2].actions[:3]) if index else not len(call.sent)
        report = result.report
        assert (call.outcome, call.cause, call.clearance) == (report.outcome, report.cause, report.clearance)
        assert call.time == pytest.approx(3 * DT * index) and 0 <= call.seconds < 60


def test_a_log_changes_no_result(tmp_path):
    for (*_, one), (*_, other) in zip(drive(logged(None)), drive(logged(tmp_path)), strict=True):
        assert np.array_equal(one.actions, other.actions) and one.report == other.report


def test_the_summary_counts_what_the_results_say(tmp_path):
    guard = logged(tmp_path / "run.log", Box([1, 0], [0.2, 100], name="the <wall>, 2.5 m"))
    reports = [result.report for *_, result in drive(guard, lag=0.002)]
    guard.log.close()
    summary, changed = summarize(tmp_path / "run.log"), sum(own.outcome != "passed" for own in reports)
    assert (summary.calls, summary.changed) == (30, pytest.approx(changed / 30))
    assert summary.blamed == {"the <wall>, 2.5 m": changed}
    assert [summary.tracking_rms, summary.tracking_max] == [pytest.approx({"x": 0.002, "y": 0})] * 2
    stuck = [own.outcome == "stuck" for own in reports]
    assert stuck[-1] and summary.stuck_seconds == pytest.approx(DT * (3 * sum(stuck) + 1))


def test_a_log_opens_wherever_it_is_cut(tmp_path):
    guard, path, ends = logged(tmp_path / "run.log"), tmp_path / "cut.log", []
    for step in range(3):
        guard([0.01 * step, 0], [0, 0])
        ends.append(guard.log.path.stat().st_size)
    content = guard.log.path.read_bytes()
    for size, zeros in itertools.product(range(len(content) + 1), (0, 4096)):
        if not zeros or (size >= len(FIRST_LINE) and not size % 7):
            path.write_bytes(content[:size] + bytes(zeros))
            assert summarize(path).calls == sum(end <= size for end in ends), size
    assert "not closed" in str(summarize(path))


def test_a_killed_process_loses_no_finished_call(tmp_path):
    code = """import os, signal, handrail
guard = handrail.SafetyFilter(handrail.Scene([handrail.Ball([5, 5], 1)]), ["x", "y"], 0.1, log="run.log")
for step in range(50):
    guard([step / 100, 0], [max(step - 1, 0) / 100, 0])
os.kill(os.getpid(), signal.SIGKILL)"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    assert [call.proposed[0, 0] for call in Log(tmp_path / "run.log")] == [step / 100 for step in range(50)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content.replace(b"log 1", b"log 2", 1), "format '2'"),
        (lambda content: b"x,y\n" + content, "not a log"),
        (lambda content: content[:15] + b"\xff" + content[16:], "damaged at byte 15"),
        (lambda content: content * 2, "joined to another"),
    ],
)
def test_a_damaged_log_names_its_fault(tmp_path, change, cause):
    drive(guard := logged(tmp_path / "run.log"), 3)
    guard.log.close()
    guard.log.path.write_bytes(change(guard.log.path.read_bytes()))
    with pytest.raises(InputError, match=f"run.log: .*{cause}"):
        summarize(guard.log.path)


def test_a_log_replaces_no_file(tmp_path):
    (tmp_path / "run.log").write_text("notes")
    with pytest.raises(InputError, match="exists"):
        logged(tmp_path / "run.log")
    assert (tmp_path / "run.log").read_text() == "notes"


def test_a_failing_disk_ends_the_log_and_not_the_run(tmp_path, caplog):
    drive(guard := logged(tmp_path / "run.log"), 3)
    guard.reset()
    guard.log.writer._file.close()
    assert all(result.report.safe for *_, result in drive(guard, 3))
    assert guard.log.error and caplog.text.count("ends here") == 1 and summarize(guard.log.path).calls == 3


def test_a_guard_logs_each_member_and_episode(tmp_path):
    chunk = torch.tensor(np.outer(np.arange(1, 9), [0.1, 0.0]))
    scene = Scene([Ball([0.5, 0.01], 0.1, name="cup")])
    options = {"channels": ["x", "y"], "prediction": "sample", "alphas_cumprod": [0.5], "steps": 1, "method": "none"}
    policy = handrail.guard(lambda *_: torch.stack([chunk, -chunk]), scene, log=tmp_path / "run.log", **options)
    sent = []
    for _ in range(2):
        policy.guard.reset()
        policy.guard.current = torch.zeros(2, 2)
        sent += list(policy(torch.zeros(2, 8, 2, dtype=torch.float64)))
    policy.guard.remove()
    calls = list(Log(tmp_path / "run.log"))
    assert [(call.episode.number, call.episode.member) for call in calls] == [(0, 0), (1, 1), (2, 0), (3, 1)]
    assert all(np.array_equal(call.actions, own) for call, own in zip(calls, sent, strict=True))
    assert np.array_equal(calls[0].proposed, chunk) and summarize(tmp_path / "run.log").blamed == {"cup": 2}
