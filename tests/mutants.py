"""Breaks the checker on purpose, in a copy of the source, and fails unless the tests catch every break.

Run `python tests/mutants.py`, or name some breaks. Most compile the kernels anew, in half a minute each.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECK, LINKS, MESHES = (f"tests/core/test_{name}.py" for name in ("check", "links", "meshes"))
BREAKS = {
    CHECK: {
        "looks at the rows only": ("geometry/sweep.py", "= value < need and not final", "= end - start > 1"),
        "forgets the robot's radius": ("binding/binding.py", '"radius", 0.0) * pads', '"radius", 0.0) * 0'),
        "forgets the margin": ("geometry/clearance.py", "radius + margin * query.margins", "radius"),
        "allows nothing for rounding": ("geometry/clearance.py", "16 * 2.0**-52", "0.0"),
        "halves the Lipschitz bound": ("checking/bounds.py", "start + end - reach", "start + end - reach / 2"),
        "misses a turn of a track": ("geometry/tracks.py", "if track.endless or not", "if True or not"),
        "calls an open verdict safe": ("checking/verdict.py", " and self.bound[0] >= 0 and not", " and not"),
        "trusts a function with no bound": ("checking/checker.py", "binding.fallible if", "() if"),
        "takes many rows for their chord": ("geometry/sweep.py", "column] = widest", "column] = 0.0"),
        "leaves the widths out of rates": ("geometry/rules.py", "(width + rule.rounding", "(rule.rounding"),
        "takes jerk for half of it": ("geometry/rules.py", "weight *= max(other, 1)", "weight *= 1 + (other == 2)"),
        "lets a start in a violation go deeper": (
            "geometry/scan.py",
            "EASING_ROUNDING = 1e-12",
            "EASING_ROUNDING = 0.1",
        ),
        "lets a ratchet slip back": ("geometry/scan.py", "level = max(first, second) if", "level = first if"),
        "takes a cylinder's ends for open": (
            "geometry/primitives.py",
            "rim[1], _signed(z, direction[2])",
            "rim[1], 0.0",
        ),
        "turns shapes the wrong way": ("constraints/shape.py", "pose[:3] = self._turn.T", "pose[:3] = self._turn"),
        "leaves the margin out of a tree": ("geometry/builder.py", ' + shapes["margin"][:, None]', ""),
        "sees one side of a plane": (
            "constraints/halfspace.py",
            "offset in self._sides]",
            "offset in self._sides[:1]]",
        ),
    },
    LINKS: {
        "takes a link's arc for its chord": ("geometry/kinematics.py", "curvature += steepest *", "curvature += 0 *"),
        "rules out a node by a chord": ("geometry/kinematics.py", "bent += travel * (", "bent += 0.2 * travel * ("),
        "forgets that joints add up": ("geometry/kinematics.py", "lever + 2 * swept)\n", "lever)\n"),
        "forgets the widths along a plane": ("geometry/kinematics.py", "at_end += last * slope", "at_end += 0.0"),
        "forgets a mimic's multiplier": ("geometry/kinematics.py", "= abs(joint.gain), joint", "= 0.5, joint"),
        "trusts a hull's seed": ("geometry/gjk.py", "offset) - shortfall - loose", "offset)"),
        "never climbs a hull": ("geometry/primitives.py", "if best == last:", "if True:"),
        "keeps one vertex in a region": (
            "geometry/clearance.py",
            "solid.first, solid.end)",
            "solid.first, solid.first + 1)",
        ),
        "holds the other link still": ("geometry/scan.py", "own.moved + other.moved", "own.moved"),
        "reuses the frames of another row": ("geometry/sweep.py", "/ 2 if end - start <= 1 else math.nan", "/ 2"),
        "takes a link's speed at samples": ("geometry/rules.py", "1e-15) + turning", "1e-15)"),
        "turns an axis with its body": ("binding/linkage.py", "(mount[:3, :3] @ axis)", "(axis)"),
        "misreads an angle's margin": (
            "binding/binding.py",
            "margin=part.chord_margin",
            "margin=part.chord_margin / 2",
        ),
        "takes a function's arc for its chord": ("binding/custom.py", "return strays(", "return 0 * strays("),
        "ends a scan at a resting facet": ("geometry/scan.py", "if bound < enough:", "if not exhaustive:"),
    },
    MESHES: {
        "takes a mesh for hollow": ("geometry/interiors.py", "return votes > 0", "return False"),
        "leaves holes open": ("geometry/shells.py", "if not uneven.any():", "if True:"),
        "trusts a mesh's winding": ("geometry/shells.py", "flipped = _flipped(faces)", "flipped = faces[:, 0] < 0"),
        "lets shells cancel": ("geometry/shells.py", "inward = volumes < 0", "inward = volumes < -np.inf"),
    },
}
"""By the tests that should catch it: a file, a piece of it, and what replaces that."""


def caught(tests, file, old, new):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "src/handrail", Path(folder, "handrail"), ignore=shutil.ignore_patterns("bundled"))
        path = Path(folder, "handrail", file)
        assert old in path.read_text(), f"{file} no longer holds {old!r}"
        path.write_text(path.read_text().replace(old, new, 1))
        command = [sys.executable, "-m", "pytest", "-xq", "--tb=line", "-p", "no:cacheprovider", *tests]
        run = subprocess.run(
            command, cwd=ROOT, env={**os.environ, "PYTHONPATH": folder}, capture_output=True, text=True
        )
        assert run.returncode < 2 and "numba.core.errors" not in run.stdout, f"it does not run: {run.stdout[-500:]}"
        return run.returncode == 1


if __name__ == "__main__":
    missed = 0
    with tempfile.TemporaryDirectory() as os.environ["HANDRAIL_CACHE"]:  # broken kernels stay out of the user's cache
        assert not caught(BREAKS, "scene.py", "", ""), "the tests fail with nothing broken"
        for first, breaks in BREAKS.items():
            for name in [name for name in breaks if name in sys.argv[1:] or len(sys.argv) == 1]:
                found = caught([first, *(other for other in BREAKS if other != first)], *breaks[name])
                missed += not found
                print(f"{'caught' if found else 'MISSED'}: a checker that {name}", flush=True)
    sys.exit(missed)
