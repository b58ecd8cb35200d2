import runpy
import sys
import threading
from pathlib import Path

import pytest
import torch

import handrail
from handrail.methods import METHODS

XY, STATE = ["x", "y"], [-0.1, 5.2]
FLOWS = ["smolvla", "pi0", "pi05"]
FAR = handrail.Scene([handrail.Ball([9000, 9000], 1)])


def fence(size=0.3):
    return handrail.Scene([handrail.Limit(on=["x"], min=-size, max=size)])


def guarded(parts, scene, method="path", **options):
    return handrail.guard(parts[0], scene, XY, method, preprocessor=parts[1], postprocessor=parts[2], **options)


def observed(parts, states=(STATE,)):
    seen = {key: torch.zeros(len(states), *item.shape) for key, item in parts[0].config.input_features.items()}
    return parts[1](seen | {"observation.state": torch.tensor(states), "task": ["push"] * len(states)})


def act(parts, steps=4, states=(STATE,)):
    """As LeRobot's evaluation does: (batch, step, 2)."""
    torch.manual_seed(1)
    parts[0].reset()
    with torch.inference_mode():
        return torch.stack([parts[2](parts[0].select_action(observed(parts, states))) for _ in range(steps)], 1)


@pytest.fixture
def build(diffusion, flow):
    return lambda name: flow(name) if name in FLOWS else diffusion(noise_scheduler_type=name)


@pytest.mark.parametrize("name", ["DDPM", "DDIM", *FLOWS])
def test_it_is_idle_then_corrects_then_leaves_no_trace(build, name):
    parts = build(name)
    plain, before = act(parts, 6), [set(vars(module)) for module in parts[0].modules()]
    policy = guarded(parts, FAR)
    assert torch.equal(act(parts, 6), plain) and policy.guard.report.outcome == "passed"
    policy.guard.scene = fence()
    assert act(parts)[..., 0].abs().max() <= 0.3 < plain[:, :4, 0].abs().max()
    assert policy.guard.report.safe and policy.guard.report.outcome == "corrected"
    policy.guard.remove()
    assert torch.equal(act(parts, 6), plain) and [set(vars(module)) for module in policy.modules()] == before


@pytest.mark.parametrize("name", ["DDIM", "smolvla", "pi0"])
def test_every_method_acts_on_its_own_member_of_the_batch(build, name):
    parts = build(name)
    plain = act(parts, states=[STATE] * 2)
    for method in sorted(METHODS.keys() - {"route"}) if name != "pi0" else ["cost"]:
        policy = guarded(parts, [fence(), FAR], method, keep_unsafe=True)
        actions = act(parts, states=[STATE] * 2)
        own = policy.guard.method
        assert torch.equal(actions[1], plain[1]), method
        if own.corrects or not own.candidates:  # a choice among an untrained network's samples may find none better
            assert torch.equal(actions[0], plain[0]) != (own.steers or own.finishes or own.corrects), method
        policy.guard.keep_unsafe = False
        assert act(parts, states=[STATE] * 2)[0, :, 0].abs().max() <= 0.3, method
        policy.guard.remove()


@pytest.mark.parametrize("mode", ["MIN_MAX", "MEAN_STD", "QUANTILES", "QUANTILE10", "IDENTITY"])
def test_a_hold_is_the_observed_state_in_every_normalisation(diffusion, mode):
    parts = diffusion(mode, prediction_type="sample")
    policy = guarded(parts, handrail.Scene([handrail.Ball(STATE, 1e-4, keep="in")]), "none", tracking="exact")
    torch.testing.assert_close(act(parts)[0], torch.tensor([STATE] * 4))
    assert policy.guard.report.safe and policy.guard.report.outcome == "hold"


@pytest.mark.parametrize("name", ["DDPM", "smolvla", "pi05"])
def test_queued_actions_are_checked_against_a_changed_scene(build, name):
    parts, scene = build(name), handrail.Scene()
    plain, policy = act(parts), guarded(parts, scene, tracking="exact")
    sent = act(parts, 1)[0]
    scene.constraints.append(handrail.Ball(plain[0, 3], 0.02))
    for _ in range(3):
        sent = torch.cat([sent, parts[2](policy.select_action(observed(parts, sent[-1:].tolist())))])
        assert policy.guard.report.safe
    assert handrail.check(scene, sent).safe


def test_queued_actions_are_checked_from_where_the_robot_is_now(diffusion):
    parts = diffusion()
    queued, moved = act(parts)[0, 1], torch.tensor([20.0, 5.0])
    policy = guarded(parts, handrail.Scene([handrail.Ball((queued + moved) / 2, 1.0)]), "none")
    act(parts, 1)
    assert not torch.equal(parts[2](policy.select_action(observed(parts, [moved.tolist()])))[0], queued)


@pytest.mark.parametrize("name", ["DDIM", *FLOWS])
def test_a_whole_chunk_is_checked_under_autocast(build, name):
    parts = build(name)
    policy, batch = guarded(parts, fence()), observed(parts)
    if name == "DDIM":
        batch = {key: batch[key][:, None].expand(1, 2, -1) for key in policy.config.input_features}
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        actions = parts[2](policy.predict_action_chunk(batch))
    assert actions.shape[1] == (4 if name == "DDIM" else 8) and actions[..., 0].abs().max() <= 0.3


def test_relative_actions_with_an_excluded_joint(flow):
    parts = flow("pi0", use_relative_actions=True, relative_exclude_joints=["y"], action_feature_names=XY)
    policy = guarded(parts, handrail.Scene([handrail.Limit(on=XY, min=[39.7, 4.9], max=[40.3, 5.3])]))
    actions = act(parts, states=[[40.0, 5.2], [40.1, 5.0]])
    assert (actions - torch.tensor([40.0, 5.1])).abs().amax((0, 1)).le(torch.tensor([0.3, 0.2])).all()
    assert [report.outcome for report in policy.guard.reports] == ["corrected"] * 2


def test_statistics_for_each_time_step(flow, statistics):
    rows = {name: values * torch.linspace(1, 2, 8)[:, None] for name, values in statistics["action"].items()}
    parts = flow("smolvla", statistics | {"action": rows})
    policy = guarded(parts, fence(), tracking="exact")
    assert parts[2](policy.predict_action_chunk(observed(parts)))[..., 0].abs().max() <= 0.3
    assert policy.guard.report.outcome == "corrected"


def test_real_time_chunking_keeps_its_frozen_prefix(flow):
    from lerobot.policies.rtc.configuration_rtc import RTCConfig

    parts = flow("smolvla", rtc_config=RTCConfig(enabled=True, execution_horizon=4))
    left = torch.full((1, 5, 2), 0.05)

    def chunk():
        torch.manual_seed(1)
        parts[0].reset()
        return parts[0].predict_action_chunk(observed(parts), prev_chunk_left_over=left, inference_delay=2)

    plain, policy = chunk(), guarded(parts, FAR, tracking="exact", dt=100.0)
    assert torch.equal(chunk(), plain)
    policy.guard.scene = fence()
    actions = chunk()
    assert torch.equal(actions[:, :2], left[:, :2]) and parts[2](actions)[..., 0].abs().max() <= 0.3
    left[:, 1, 0] = 1.0
    with pytest.raises(handrail.UnsafeError, match="frozen"):
        chunk()


def test_a_deadline_gives_the_hold_while_the_network_is_stalled(diffusion):
    parts, released = diffusion(), threading.Event()
    plain, policy = act(parts), guarded(parts, FAR, deadline=600)
    assert torch.equal(act(parts), plain)
    policy.diffusion.unet.register_forward_pre_hook(lambda *_: released.wait() and None)
    policy.guard.deadline = 0.02
    try:
        torch.testing.assert_close(act(parts)[0], torch.tensor([STATE] * 4))
        assert policy.guard.report.safe and "deadline" in policy.guard.report.cause
    finally:
        released.set()


@pytest.mark.parametrize(
    ("mode", "values", "cause"),
    [
        ("MIN_MAX", None, "no min for action"),
        ("QUANTILES", {"min": 0.0, "max": 1.0}, "no q01 for action"),
        ("MEAN_STD", {"mean": torch.inf, "std": torch.inf}, "infinity"),
        ("MEAN_STD", {"mean": 0.0, "std": 1.0}, "placeholders"),
        ("MIN_MAX", {"min": 0.0, "max": 0.0}, "placeholders"),
    ],
)
def test_missing_or_placeholder_statistics_are_an_error(diffusion, mode, values, cause):
    stats = values and {"action": {name: torch.full((2,), value) for name, value in values.items()}}
    with pytest.raises(handrail.InputError, match=cause):
        guarded(diffusion(mode, stats), FAR)


def test_processors_are_demanded_and_must_be_understood(diffusion):
    from lerobot.processor import IdentityProcessorStep

    class Smoothing(IdentityProcessorStep):
        pass

    parts = diffusion()
    with pytest.raises(handrail.InputError, match="give preprocessor="):
        handrail.guard(parts[0], FAR, XY)
    parts[2].steps = [*parts[2].steps, Smoothing()]
    with pytest.raises(handrail.InputError, match="Smoothing is not supported"):
        guarded(parts, FAR)


def test_the_flow_example_runs_on_a_saved_policy(flow, tmp_path, monkeypatch, capsys):
    for part in flow("smolvla"):
        part.save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path)])
    names = runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples" / "guard_lerobot_flow.py"))
    assert names["action"][0, 0].abs() <= 0.2 and capsys.readouterr().out.splitlines()[-1].startswith("safe:")


def test_a_users_function_has_a_gradient_in_inference_mode():
    constraint = handrail.Function(lambda points: 3 * points[..., 0], on=XY, lipschitz=3.0)
    with torch.inference_mode():
        assert constraint.linearize(torch.ones(2))[1].tolist() == [3.0, 0.0]


def seen(pre, position):
    return pre({"observation.state": torch.tensor([position]), "observation.environment_state": torch.zeros(1, 3)})


def test_a_chunk_starts_where_the_caller_says_the_robot_is(diffusion):
    policy, pre, post = diffusion()
    handrail.guard(
        policy, handrail.Scene([handrail.Ball([-9, 5], 1)]), ["x", "y"], preprocessor=pre, postprocessor=post
    )
    policy.select_action(seen(pre, [0.0, 5.0]))
    assert policy.guard.report.safe
    policy.predict_action_chunk({k: v for k, v in seen(pre, [-9.0, 5.0]).items() if k.startswith("observation")})
    assert not policy.guard.report.safe


@pytest.mark.parametrize("mode", ["MIN_MAX", "MEAN_STD"])
def test_a_state_that_was_constant_in_training_is_still_read(diffusion, statistics, mode):
    flat = {"min": [-3.0, 5.0], "max": [3.0, 5.0], "mean": [0.0, 5.0], "std": [2.0, 0.0]}
    policy, pre, post = diffusion(
        mode, statistics | {"observation.state": {k: torch.tensor(v) for k, v in flat.items()}}
    )
    handrail.guard(
        policy, handrail.Scene([handrail.Ball([0, 20], 1)]), ["x", "y"], preprocessor=pre, postprocessor=post
    )
    policy.select_action(seen(pre, [0.0, 20.0]))
    assert not policy.guard.report.safe


@pytest.mark.parametrize("name", ["DDIM", "smolvla", "pi0"])
def test_a_blocked_sample_gives_way_to_another_that_the_model_drew(build, name):
    parts = build(name)
    plain = act(parts, 1)[0]
    policy = guarded(parts, handrail.Scene([handrail.Ball(plain[0], 0.02)]), tracking="exact")
    assert not torch.equal(act(parts, 1)[0], plain)
    assert policy.guard.report.safe and "another was not" in policy.guard.report.cause


def test_torch_compile_takes_the_network_and_leaves_the_guard(build):
    parts, graphs = build("DDIM"), []
    policy = guarded(parts, fence(), handrail.get_method("path", candidates=0))
    expected = act(parts)
    policy.predict_action_chunk = torch.compile(
        policy.predict_action_chunk, backend=lambda graph, _: graphs.append(graph) or graph.forward
    )
    torch.testing.assert_close(act(parts), expected)
    assert policy.guard.report.safe and max(len(graph.graph.nodes) for graph in graphs) > 50


def test_real_time_chunks_are_safe_when_rows_are_dropped_and_the_prefix_is_padded(flow):
    from lerobot.policies.rtc import ActionQueue, RTCConfig
    from lerobot.rollout.inference.rtc import _normalize_prev_actions_length as padded

    config = RTCConfig(enabled=True, execution_horizon=4)
    parts = flow("smolvla", rtc_config=config)
    scene = handrail.Scene([handrail.Ball([x, 5.0], 0.6) for x in (-1.0, 1.0)])

    def sent():
        """LeRobot's loop, whose guess of the delay is often wrong."""
        torch.manual_seed(1)
        parts[0].reset()
        queue, rows = ActionQueue(config), [torch.tensor(STATE)]
        for guess, delay, more in [(0, 2, 1), (1, 3, 4), (3, 3, 0), (3, 1, 7), (2, 2, 0), (1, 3, 2), (6, 2, 4)] * 2:
            left = queue.get_left_over()
            chunk = parts[0].predict_action_chunk(
                observed(parts, [rows[-1].tolist()]),
                inference_delay=guess,
                prev_chunk_left_over=None if left is None else padded(left, 4),
            )
            rows += [row for row in (queue.get() for _ in range(delay)) if row is not None]
            queue.merge(chunk[0], parts[2](chunk)[0], delay)
            rows += [row for row in (queue.get() for _ in range(more)) if row is not None]
        return torch.stack(rows)

    assert not handrail.check(scene, sent()).safe
    guarded(parts, scene, tracking="exact", dt=100.0)
    rows = sent()
    assert handrail.check(scene, rows).safe and rows.diff(dim=0).norm(dim=1).sum() > 10


def test_a_real_time_hold_is_where_the_robot_is_and_not_the_mean_of_the_data(flow):
    from lerobot.policies.rtc import RTCConfig

    parts, far = flow("smolvla", rtc_config=RTCConfig(enabled=True, execution_horizon=4)), [2.0, 6.0]
    policy = guarded(parts, handrail.Scene([handrail.Ball(far, 1e-3, keep="in")]), "none", tracking="exact")
    chunk = policy.predict_action_chunk(
        observed(parts, [far]), inference_delay=3, prev_chunk_left_over=torch.zeros(4, 2)
    )
    torch.testing.assert_close(parts[2](chunk)[0], torch.tensor([far] * 8), atol=1e-3, rtol=0)
