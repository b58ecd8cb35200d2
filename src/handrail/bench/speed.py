"""`handrail bench speed`: each feature at small and large sizes, beside its peers, in one run."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from pkgutil import resolve_name

import torch

from handrail.bench.runner import Runner
from handrail.bench.timing import seconds
from handrail.errors import InputError
from handrail.results.table import Row

TABLES = {
    "planner": ("The published maze scene", "speed_planner:rows"),
    "plans": ("Checked plans", "speed_plans:rows"),
    "barrier": ("The barrier step", "speed_barrier:rows"),
    "check": ("The checker", "speed_check:rows"),
    "start": ("Start-up", "speed:start_up"),
    "filter": ("The safety filter on a Panda", "speed_filter:rows"),
    "guard": ("The guard", "speed_guard:rows"),
    "chunks": ("Guarded chunks of other sizes", "speed_guard:sizes"),
    "clouds": ("Point clouds", "speed_clouds:rows"),
    "arm": ("The arm", "speed_arm:rows"),
    "log": ("What a log adds to a call", "speed_log:rows"),
    "audit": ("An audit of an arm", "speed_audit:rows"),
}


def start_up(quick: bool) -> list[Row]:
    """The time of whole processes."""
    commands = ["--help", "check scene.toml path.csv", "plan scene.toml --out plans"][: 2 if quick else None]
    programs = {f"handrail {command}": ["-m", "handrail", *command.split()] for command in commands}
    programs |= {f"import {name}": ["-c", f"import {name}"] for name in ("numpy", "torch")[: 1 if quick else None]}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "scene.toml").write_text('task = "maze-large"\nstart = [0.8, 0.8]\ngoal = [7.0, 9.0]\n')
        (Path(folder) / "path.csv").write_text("x,y\n0.8,0.8\n0.8,3.8\n")
        options = {"cwd": folder, "check": True, "capture_output": True}
        return [
            {"Program": name, "s": seconds(subprocess.run, [sys.executable, *arguments], **options)}
            for name, arguments in programs.items()
        ]


def run(options: Namespace) -> None:
    """Print the tables. One whose libraries are missing says how to get them, unless it was asked for by name."""
    for name in options.only or TABLES:
        title, function = TABLES[name]
        extra = {"model": options.model} if name == "planner" else {}
        try:
            rows = resolve_name(f"handrail.bench.{function}")(options.quick, **extra)
        except InputError as error:
            if options.only or name == "planner":
                raise
            print(f"\n{title}: left out, because {error}")
            continue
        Runner(options).report(f"speed-{name}", f"{title} (torch threads: {torch.get_num_threads()})", rows)
