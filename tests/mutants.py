"""Breaks the checker on purpose, in a copy of the source, and fails unless the tests catch every break.

Run `python tests/mutants.py`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BREAKS = {
    "looks at the rows only": ("checking/lines.py", 'if shape.curvature == "concave":', "if True:"),
    "forgets the robot's radius": ("binding.py", "radii += robot.radius", "radii += 0"),
    "forgets the margin": ("binding.py", "first.lipschitz) + margins", "first.lipschitz) + 0 * margins"),
    "allows nothing for rounding": ("constraints/base.py", "16 * 2.0**-52", "0.0"),
    "halves the Lipschitz bound": ("checking/bounds.py", "start + end - reach", "start + end - reach / 2"),
    "trusts the ends of a line by a wall": ("checking/bounds.py", "(across > 0), across,", "(length > 0), near,"),
    "takes a link's arc for its chord": ("checking/lines.py", "* sag(group, runs)", "* 0"),
    "misses a turn of a track": ("checking/lines.py", "or group.track.endless", "or True"),
    "holds moving constraints still": ("binding.py", "cast(self.track.at(times)", "cast(0 * self.track.at(times)"),
    "moves a crowd as its first member": ("constraints/track.py", "[member.offsets for", "[members[0].offsets for"),
    "calls an open verdict safe": ("checking/checker.py", "elif bound < 0:", "elif False:"),
    "trusts a function with no bound": ("checking/checker.py", "if faulty and", "if False and"),
    "drops the line between two blocks": (
        "checking/search.py",
        "np.arange(0, lines, length)",
        "np.arange(0, lines, length + 1)",
    ),
    "rules out a stretch by its middle": ("checking/search.py", "clearances - radius *", "clearances - 0 * radius *"),
    "rules out an arc by its ends": ("checking/search.py", "radius + np.max(sag(", "radius + 0 * np.max(sag("),
    "drops a member that one stretch misses": ("checking/search.py", "bound.min((0, 1))", "bound.min(1).max(0)"),
    "passes a batch by its rows": ("checking/screen.py", "lowest(bounds)", "lowest(values - group.padding)"),
    "lets a start in the margin go deeper": ("checking/search.py", "start - 1e-4 * margins,", "start - 1,"),
}


def caught(file, old, new):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "src/handrail", Path(folder) / "handrail")
        path = Path(folder) / "handrail" / file
        assert old in path.read_text(), f"{file} no longer holds {old!r}"
        path.write_text(path.read_text().replace(old, new))
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-xq",
            "--tb=no",
            "-p",
            "no:cacheprovider",
            "tests/core/test_check.py",
            "tests/core/test_crowds.py",
        ]
        return (
            subprocess.run(command, cwd=ROOT, env={**os.environ, "PYTHONPATH": folder}, capture_output=True).returncode
            == 1
        )


if __name__ == "__main__":
    assert not caught("binding.py", "", ""), "the tests fail with nothing broken"
    missed = 0
    for name in sys.argv[1:] or BREAKS:
        found = caught(*BREAKS[name])
        missed += not found
        print(f"{'caught' if found else 'MISSED'}: a checker that {name}", flush=True)
    sys.exit(missed)
