"""Machine code is kept outside the install, and a run that finds it compiles nothing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import handrail
from handrail.cache import cache_folder
from handrail.cli import main

SCENE = '[[constraint]]\ntype = "cloud"\nfile = "points.xyz"\n'


def test_a_cloud_is_checked_from_a_read_only_install_and_home(tmp_path):
    (tmp_path / "scene.toml").write_text(SCENE)
    (tmp_path / "points.xyz").write_text("".join(f"{x} {y} 0\n" for x in range(9) for y in range(9)))
    (tmp_path / "path.csv").write_text("x,y,z\n4,4,3\n4,4,-3\n")
    arguments = ["check", str(tmp_path / "scene.toml"), str(tmp_path / "path.csv")]
    assert main(arguments) == 1

    site, private = tmp_path / "site", tmp_path / f"handrail-{os.getuid()}"
    shutil.copytree(
        Path(handrail.__file__).parent, site / "handrail", ignore=shutil.ignore_patterns("bundled", "__py*")
    )
    for folder in [site, *filter(Path.is_dir, site.rglob("*"))]:
        (folder / "__pycache__").touch()  # not even root can write below a file
    private.mkdir(0o700)
    (private / "kernels").symlink_to(cache_folder() / "kernels")
    before = sorted(site.rglob("*"))
    names = {"PYTHONPATH": str(site), "HOME": arguments[1], "TMPDIR": str(tmp_path), "PATH": os.environ["PATH"]}
    run = subprocess.run([sys.executable, "-m", "handrail", *arguments], env=names, capture_output=True, text=True)
    assert (run.returncode, run.stderr, sorted(site.rglob("*"))) == (1, "", before)
    assert "unsafe: cloud 1 is violated" in run.stdout
