"""The options that only the locomotion task has."""

from pathlib import Path
from typing import Any

from handrail.cli.options import benchmark


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    for task in ("hopper", "walker2d"):
        benchmark(benches, task, "bench.locomotion:run", f"{task} under a roof", 20).set_defaults(task=task)
    kinds = next(action.choices for action in commands.choices["import"]._actions if action.choices)
    diffuser = kinds["diffuser"]
    diffuser.set_defaults(run="handrail.tasks.importing:convert_command")
    diffuser.add_argument("--value", type=Path, metavar="STATE.pt", help="its value model, for hopper and walker2d")
    diffuser.add_argument("--normalizer", choices=["limits", "gaussian"], help="(Diffuser's for the task)")
