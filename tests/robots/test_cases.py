"""The small cases about robots in tests/cases."""

from pathlib import Path

import pytest

from handrail.cli import main

CASES = Path(__file__).parent.parent / "cases"


@pytest.mark.parametrize(
    ("case", "status", "cause"),
    [
        ("arm-in-its-base", 1, "self-collision is violated by 0.13"),
        ("collada", 0, "clearance 8.36"),
        ("degrees", 2, "90 looks like degrees"),
        ("gripper-closes", 0, ": safe"),
        ("millimetres", 2, "the shape looks like millimetres"),
        ("soft-limits", 1, "the upper limit of turn is violated by 1 "),
        ("tapered-mesh", 0, "clearance 0.06 "),
        ("urdf-quaternion", 1, "ball 1 is violated"),
        ("visual-only-tool", 1, "by tool"),
        ("wrapping-joint", 1, "j may go either way round"),
    ],
)
def test_cases(case, status, cause, capsys):
    assert main(["check", str(CASES / case / "scene.toml"), str(CASES / case / "motion.csv")]) == status
    assert cause in "".join(capsys.readouterr())
