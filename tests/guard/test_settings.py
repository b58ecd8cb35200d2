"""What a guard makes of settings that are wrong, missing or changed."""

import threading

import pytest
import torch

from handrail import Ball, InputError, Scene, guard

LINE = torch.stack([torch.linspace(-0.8, 0.8, 16), torch.zeros(16)], -1)[None]
SCENE = Scene([Ball([0, 0.05], 0.2)])


def guarded(scene=SCENE, network=lambda sample, time: (sample - LINE) / time[:, None, None], **options):
    return guard(network, scene, ["x", "y"], prediction="flow", **options)


@pytest.mark.parametrize(
    ("options", "noise", "cause"),
    [
        ({"keep_unsafe": "false"}, LINE, "true or false"),
        ({"clip": ([0, 0, 0], [1, 1, 1])}, LINE, "each end of clip"),
        ({}, LINE.mT, r"\(batch, channel, time\)"),
        ({}, LINE.numpy(), "must be a tensor"),
    ],
)
def test_mistakes_name_their_cause(options, noise, cause):
    with pytest.raises(InputError, match=cause):
        guarded(**options)(noise)


def test_the_method_can_be_set_by_name():
    policy = guarded(current=[-0.9, 0])
    policy.guard.method = "none"
    policy(LINE)
    assert policy.guard.report.fell_back


def test_a_report_says_when_the_time_is_assumed():
    policy = guarded(Scene([Ball([0, 5], 0.1, velocity=[0, 1])]), dt=0.1)
    policy(LINE)
    assert any("time is not set" in note for note in policy.guard.report.notes)


def test_half_precision_with_a_scene_for_each_member_under_autocast():
    policy = guarded([SCENE, SCENE])
    with torch.autocast("cpu"):
        policy(torch.zeros(2, 16, 2, dtype=torch.float16))
    assert [report.outcome for report in policy.guard.reports] == ["corrected"] * 2


def test_a_policy_that_fails_after_its_deadline_is_not_taken_for_a_slow_one():
    release = threading.Semaphore(0)

    def network(sample, time):
        release.acquire()
        raise RuntimeError("out of memory")

    policy = guarded(network=network, current=[-0.9, 0], deadline=0.5)
    policy(LINE)
    release.release()
    policy.guard._worker._late.exception()
    policy(LINE)
    release.release()
    assert "out of memory" in policy.guard.report.cause
