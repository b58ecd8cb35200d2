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
    "looks at the rows only": ("checking/search.py", 'if shape.curvature == "concave":', "if True:"),
    "forgets the robot's radius": ("binding.py", "radii += robot.radius", "radii += 0"),
    "forgets the margin": ("binding.py", "first.lipschitz) + margins", "first.lipschitz) + 0 * margins"),
    "allows nothing for rounding": ("constraints/base.py", "16 * 2.0**-52", "0.0"),
    "halves the Lipschitz bound": ("checking/bounds.py", "start + end - reach", "start + end - reach / 2"),
    "trusts the ends of a line by a wall": ("checking/bounds.py", "(across > 0), across,", "(length > 0), near,"),
    "takes a link's arc for its chord": ("checking/search.py", "* linkage.sag(", "* 0 * linkage.sag("),
    "misses a turn of a track": ("checking/search.py", "and not self.shape.track.endless", "and False"),
    "holds moving constraints still": (
        "binding.py",
        "centers - self.shape.track.at",
        "centers - 0 * self.shape.track.at",
    ),
    "calls an open verdict safe": ("checking/checker.py", "elif bound < 0:", "elif False:"),
    "trusts a function with no bound": ("checking/checker.py", "if faults and", "if False and"),
    "drops the line between two blocks": ("checking/search.py", "torch.arange(length + 1)", "torch.arange(length)"),
    "rules out a stretch by its middle": ("checking/search.py", "clearances - radius *", "clearances - 0 * radius *"),
    "lets a start in the margin go deeper": ("checking/search.py", "(start - 1e-4 * group.margins)", "(start - 1)"),
}


def caught(file, old, new):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "src/handrail", Path(folder) / "handrail", ignore=shutil.ignore_patterns("bundled"))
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
        ]
        return (
            subprocess.run(command, cwd=ROOT, env={**os.environ, "PYTHONPATH": folder}, capture_output=True).returncode
            == 1
        )


if __name__ == "__main__":
    missed = 0
    for name in sys.argv[1:] or BREAKS:
        found = caught(*BREAKS[name])
        missed += not found
        print(f"{'caught' if found else 'MISSED'}: a checker that {name}", flush=True)
    sys.exit(missed)
