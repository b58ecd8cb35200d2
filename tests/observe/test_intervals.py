"""An audit's intervals against dense sampling, by judges that share no code with Handrail."""

import arm_oracle
import numpy as np
import oracle
import pytest

import handrail
from handrail import Acceleration, Ball, Box, Cloud, Disc, Function, Scene, Speed, audit, check

CASES = 60
SLACK = 2e-3
"""In rows."""


def saved(folder, names, rows):
    np.savetxt(path := folder / "run.csv", rows, "%.17g", ",", header=",".join(names), comments="")
    return path


def assert_agree(violations, rows, truth, noise, depth_error=None):
    """`truth` holds the clearances at the dense `rows`."""
    within = np.array([(own.start <= rows) & (rows <= own.end) for own in violations]).reshape(-1, len(rows))
    assert within.any(0)[truth < -noise].all(), "a violation is missed"
    assert (within.sum(0) <= 1).all(), "two violations overlap"
    for own, inside in zip(violations, within, strict=True):
        assert (truth[(own.start + SLACK < rows) & (rows < own.end - SLACK)] < noise).all(), "it holds a clear stretch"
        assert own.start <= own.row <= own.end
        if depth_error is not None:
            assert own.depth > -truth[inside].min(initial=0) - depth_error


@pytest.mark.parametrize("seed", range(CASES))
def test_a_disc_among_every_kind_of_constraint(tmp_path, monkeypatch, seed):
    random, size = np.random.default_rng(seed), 2 + seed % 2
    monkeypatch.setattr("handrail.auditing.audit.BLOCK_ROWS", int(random.choice([1, 5, 1000])))
    kinds = [own for own in oracle.KINDS + oracle.SPATIAL if own not in (("grid", "squircle") if size == 3 else ())]
    kinds = random.choice([own for own in kinds if size == 3 or own not in ("cloud", *oracle.SPATIAL)], 5)
    path, margins = random.normal(0, 0.5, (16, size)).cumsum(0).clip(-2, 2), random.uniform(0, 0.4, len(kinds))
    judged = [oracle.random_constraint(kind, random, np.zeros(size), 1.0) for kind in kinds]
    scene = Scene([make(margin=margins[i], name=str(i)) for i, (make, _) in enumerate(judged)], Disc(0.05))
    found, rows = list(audit(scene, saved(tmp_path, "xyz"[:size], path))), np.linspace(0, len(path) - 1, 1501)
    for index, (kind, (_, distance)) in enumerate(zip(kinds, judged, strict=True)):
        padding = margins[index] + 0.05 * (kind not in ("limit", "function"))
        truth = distance(arm_oracle.at(path, rows).astype(oracle.WIDE)).astype(float) - padding
        own, error = [one for one in found if one.constraint == str(index)], None if kind in ("grid", "mesh") else 1e-4
        assert_agree(own, rows, truth, 1e-4, error)
        for one in own if error else ():
            deepest = distance(arm_oracle.at(path, [one.row]).astype(oracle.WIDE))[0] - padding
            assert one.depth == pytest.approx(-float(deepest), abs=1e-4)
    assert check(scene, path).safe == (not found)


@pytest.mark.parametrize("seed", range(CASES))
def test_an_arm_among_every_kind_of_constraint(tmp_path, seed):
    kinds = [own for own in arm_oracle.KINDS if own not in ("speed", "function")]
    random, kind, arm, path = arm_oracle.random_case(seed, kinds)
    make, clearances = arm_oracle.random_constraint(kind, arm, random)
    rows = np.linspace(0, len(path) - 1, 120)
    truth = clearances(arm_oracle.at(path, rows)).min(1)
    margin = max(np.median(truth), 0)
    scene = Scene([make(margin), Speed(1e9, on=arm.channels)], arm.robot)
    found = list(audit(scene, saved(tmp_path, [*arm.channels, "t"], path)))
    assert_agree(
        found, rows, truth - margin, 1e-3 if kind == "orientation" else 1e-4, 1e-3 if truth.min() > 0 else None
    )
    assert all(own.link.startswith("link") for own in found)


def test_a_violation_far_shorter_than_a_step_is_found(tmp_path):
    path = np.column_stack([np.arange(5000.0), np.zeros(5000)])
    scene = Scene([Box([1234.37, 0], [1e-7, 1], name="sheet"), Ball([4000.5, 1 - 1e-9], 1, name="graze")])
    found = {own.constraint: own for own in audit(scene, saved(tmp_path, "xy", path))}
    assert found["sheet"].start < 1234.37 < found["sheet"].end < found["sheet"].start + 1e-3
    assert found["graze"].start < 4000.5 < found["graze"].end < found["graze"].start + 1e-3


def test_a_shape_inside_another_is_listed_too(tmp_path):
    scene = Scene([Ball([0, 0], 3), Ball([0, 0], 1), Ball([9, 9], 1)])
    found = [
        (own.constraint, own.start, own.end, own.depth)
        for own in audit(scene, saved(tmp_path, "xy", [[-5, 0], [5, 0]]))
    ]
    assert found == [pytest.approx(own, abs=1e-3) for own in (("ball 1", 0.2, 0.8, 3), ("ball 2", 0.4, 0.6, 1))]


def test_rates_are_violated_over_the_steps_that_they_span(tmp_path, monkeypatch):
    monkeypatch.setattr("handrail.auditing.audit.BLOCK_ROWS", 2)
    places, scene = [0, 1, 2, 5, 8, 11, 12, 13], Scene([Speed(2, on=["x"]), Acceleration(1.5, on=["x"])])
    found = audit(scene, saved(tmp_path, "xt", np.column_stack([places, np.arange(8) + 10])))
    assert sorted((own.constraint, own.start, own.end, own.start_time, own.depth) for own in found) == [
        ("acceleration 2", 1, 3, 11, 0.5),
        ("acceleration 2", 4, 6, 14, 0.5),
        ("speed 1", 2, 5, 12, 1),
    ]


@pytest.mark.parametrize("excess", [-1e-9, 1e-9])
def test_one_row_of_a_long_path_decides_a_limit_and_a_speed(tmp_path, excess):
    random = np.random.default_rng(0)
    path = np.column_stack([random.normal(size=(500, 2)), random.uniform(0.1, 1, 500).cumsum()])
    speeds = np.linalg.norm(np.diff(path[:, :2], axis=0), axis=1) / np.diff(path[:, 2])
    across = np.abs(np.diff(path[:, 1]) / np.diff(path[:, 2]))
    for constraint, row in (
        (handrail.Limit("x", min=path[:, 0].min() + excess), path[:, 0].argmin()),
        (Speed(speeds.max() - excess), speeds.argmax() + 0.5),
        (Speed(across.max() - excess, on=["y"]), across.argmax() + 0.5),
    ):
        found = audit(Scene([constraint, Ball([99, 0], 1, velocity=[1, 0])]), saved(tmp_path, "xyt", path))
        assert [own.row for own in found] == [row] * (excess > 0)


def test_what_cannot_be_proved_is_listed(tmp_path):
    path = saved(tmp_path, "xyz", [[0, 0, 0], [1, 0, 0], [np.nan, 0, 0], [3, 0, 0], [4, 0, 0], [5, 0, 0]])
    broken, ball = audit(Scene([Ball([4, 0, 0], 0.5)]), path)
    assert (broken.constraint, broken.start, broken.end, broken.reason) == (None, 1, 3, "x is NaN")
    assert (ball.start, ball.end) == pytest.approx((3.5, 4.5), abs=1e-3) and broken.to_dict()["depth"] is None
    path = saved(tmp_path, "xyz", [[0, 0, 0], [1, 0, 0], [2, 0, 0]])
    for unprovable in (Cloud([]), Function(lambda points: 1 + 0 * points[..., 0])):
        (found,) = audit(Scene([unprovable]), path)
        assert (found.start, found.end) == (0, 2) and "nothing is proved" in found.reason
    assert list(audit(Scene([Box([1, 1, 0], [2, 2, 2])]), path)), "it slides along a face"


def test_a_continuous_joint_is_audited_both_ways_round(tmp_path):
    bar = '<collision><origin xyz="0.5 0 0"/><geometry><box size="1 0.04 0.04"/></geometry></collision>'
    joint = '<joint name="j" type="continuous"><parent link="a"/><child link="b"/><axis xyz="0 0 1"/></joint>'
    (tmp_path / "r.urdf").write_text(f'<robot name="r"><link name="a"/><link name="b">{bar}</link>{joint}</robot>')
    scene = Scene(
        [Ball([-0.9, 0, 0], 0.01, name="short"), Ball([0.9, 0, 0], 0.01, name="long")],
        handrail.Robot.load(tmp_path / "r.urdf"),
    )
    found = list(audit(scene, saved(tmp_path, "j", [[2.0], [3.0], [-3.0], [-2.0]])))
    assert {own.constraint for own in found} == {"short", "long"} and all(1 < own.start < own.end < 2 for own in found)
