"""The options that only the locomotion task has."""

from pathlib import Path
from typing import Any

from handrail.cli.options import comparison, count, seed


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    for task in ("hopper", "walker2d"):
        bench = comparison(benches, task, "bench.locomotion:run", f"{task} under a roof", 20, trials=0)
        bench.set_defaults(task=task)
        bench.add_argument("--roof", type=float, nargs=2, metavar="METRES", help="for z and for z + 0.1 vz")
        bench.add_argument("--steps", type=count, default=1000, help="in an episode (%(default)s)")
        bench.add_argument("--candidates", type=count, help="plans that every method samples in each step (4)")
        bench.add_argument("--sampling-steps", type=count, help="denoising steps for each plan (7)")
    collect = commands.choices["collect"].add_argument_group("hopper and walker2d")
    collect.add_argument("--agent", type=Path, metavar="AGENT.zip", help="the stable-baselines3 demonstrator")
    collect.add_argument("--practice", type=seed, default=0, metavar="STEPS", help="first learn lower gaits (0)")
    diffuser = next(action.choices for action in commands.choices["import"]._actions if action.choices)["diffuser"]
    diffuser.add_argument("--value", type=Path, metavar="STATE.pt", help="its value model, for hopper and walker2d")
    diffuser.add_argument("--normalizer", choices=["limits", "gaussian"], help="(Diffuser's for the task)")
