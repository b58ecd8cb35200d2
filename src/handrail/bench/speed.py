"""`handrail bench speed`: each feature at small and large sizes, beside its peers, in one run."""

import subprocess
import sys
from argparse import Namespace
from pkgutil import resolve_name

import torch

from handrail.bench.runner import stored
from handrail.bench.table import Row, show
from handrail.bench.timing import seconds
from handrail.errors import InputError

TABLES = {
    "planner": ("The published maze scene", "speed_planner:rows"),
    "barrier": ("The barrier step", "speed_barrier:rows"),
    "check": ("The checker", "speed_check:rows"),
    "start": ("Start-up", "speed:start_up"),
    "guard": ("The guard", "speed_guard:rows"),
    "clouds": ("Point clouds", "speed_clouds:rows"),
    "arm": ("The arm", "speed_arm:rows"),
}


def start_up(quick: bool) -> list[Row]:
    """The time of whole processes."""
    programs = {
        "handrail --help": "from handrail.cli import main; main(['--help'])",
        "import torch": "import torch",
        "import handrail.check": "from handrail import check",
        "import handrail.Planner": "from handrail import Planner",
    }
    return [
        {"Program": name, "s": seconds(subprocess.run, [sys.executable, "-c", code], check=True, capture_output=True)}
        for name, code in list(programs.items())[: 1 if quick else None]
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
        show(f"{title} (torch threads: {torch.get_num_threads()})", rows, store=stored(options, f"speed-{name}"))
