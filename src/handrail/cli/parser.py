"""Every command and option. `run` names the function that carries a command out."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any, NoReturn

from handrail import __version__
from handrail.cli import arm_options, locomotion_options, pusht_options, recording_options, serve_options
from handrail.cli.options import METHOD_HELP, benchmark, command, comparison, count, seed, spreading
from handrail.registry import TASKS

OWN_BENCHMARK = "module:Class"
SPEED_TABLES = (
    "planner", "plans", "barrier", "check", "start", "filter", "guard", "chunks", "clouds", "arm", "log", "audit",
)  # fmt: skip


class Parser(argparse.ArgumentParser):
    """Reports a mistake on one line."""

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A benchmark's name that has a colon is a user's class. `command_line` is the command as it was given."""
        words = list(sys.argv[1:] if args is None else args)
        self.set_defaults(command_line=shlex.join([self.prog, *words]))
        if words[:1] == ["bench"] and ":" in "".join(words[1:2]) and words[1] != OWN_BENCHMARK:
            words.insert(1, OWN_BENCHMARK)
        return super().parse_args(words, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    parser = Parser(prog="handrail", description="Constrain diffusion and flow planners, and check the result.")
    parser.add_argument("--version", action="version", version=f"handrail {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _planning(commands)
    _learning(commands)
    benches = commands.add_parser("bench", help="measure the methods").add_subparsers(required=True, metavar="NAME")
    _benchmarks(benches)
    for task in (pusht_options, arm_options, locomotion_options, recording_options, serve_options):
        task.add(commands, benches)
    return parser


def _planning(commands: Any) -> None:
    demo = command(commands, "demo", "cli.demo:run", "compare the methods on a bundled model, and draw them")
    demo.add_argument("task", nargs="?", choices=["maze", "arm", "so101"], default="maze")
    demo.add_argument("--robot", type=Path, metavar="FILE", help="for so101: its URDF or MJCF")
    demo.add_argument("--out", type=Path, default=Path(), help="the folder for the pictures (the current one)")
    demo.add_argument("--seed", type=seed, default=0)

    plan = command(commands, "plan", "cli.plan:run", "plan in each scene, and check the plan")
    plan.add_argument("scenes", nargs="+", type=Path, metavar="SCENE")
    plan.add_argument("--out", type=Path, required=True, metavar="DIR")
    plan.add_argument("--model", help="a bundled name, a folder or a Hugging Face id (the task's)")
    plan.add_argument("--method", default="path", help=f"{METHOD_HELP} (%(default)s)")
    plan.add_argument("--seed", type=seed, default=0)
    plan.add_argument("--execute", action="store_true", help="also run the plan in the task's simulator")

    check = command(commands, "check", "cli.check:run", "give the verdict on trajectory files")
    check.add_argument("scene", type=Path, metavar="SCENE")
    check.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    check.add_argument("--json", action="store_true", help="print one JSON object a line")


def _learning(commands: Any) -> None:
    tasks = f"one of {', '.join(TASKS)}, or a map file"
    collect = command(commands, "collect", "cli.learn:collect", "record demonstrations in a task's simulator")
    collect.add_argument("task", metavar="TASK", help=tasks)
    collect.add_argument("--out", type=Path, required=True, metavar="DATA")
    collect.add_argument("--steps", type=count, help="how many to record (the task's default)")
    collect.add_argument("--seed", type=seed, default=0)
    spreading(collect)

    train = command(commands, "train", "cli.learn:train", "train a model on demonstrations")
    train.add_argument("data", type=Path, metavar="DATA")
    train.add_argument("--out", type=Path, required=True, metavar="DIR")
    train.add_argument("--task", help=f"{tasks} (the one that `collect` noted in the data)")
    train.add_argument("--objective", choices=["diffusion", "flow"], help="(diffusion)")
    train.add_argument("--steps", type=count, help="optimiser steps (the task's default)")
    train.add_argument("--batch", type=count, help="samples in a step (the task's default)")
    train.add_argument("--seed", type=seed, help="(0)")
    train.add_argument("--resume", action="store_true", help="go on from the checkpoint in DIR, with its settings")
    own = train.add_argument_group("data of no known task")
    own.add_argument("--channels", nargs="+", metavar="NAME", help="the observation's columns, or all; _ skips one")
    own.add_argument("--keys", nargs="+", metavar="ARRAY", help="those that make the observation, in zarr or Minari")
    own.add_argument("--dt", type=float, help="seconds between the data's steps (0.1)")
    own.add_argument("--horizon", type=count, help="steps that a plan spans (a long episode's, up to 512)")
    own.add_argument("--no-goal", action="store_true", default=None, help="plan from a start alone")

    kinds = commands.add_parser("import", help="convert a foreign checkpoint").add_subparsers(
        required=True, metavar="KIND"
    )
    diffuser = command(kinds, "diffuser", "tasks.importing:convert_command", "convert a Diffuser checkpoint")
    diffuser.add_argument("state", type=Path, metavar="STATE.pt")
    diffuser.add_argument("--data", type=Path, required=True, help="its training set, which gives the normaliser")
    diffuser.add_argument("--task", required=True)
    diffuser.add_argument("--out", type=Path, required=True, metavar="DIR")
    diffuser.add_argument("--horizon", type=count, help="rows in a plan (Diffuser's for the task)")


def _benchmarks(benches: Any) -> None:
    own = comparison(benches, OWN_BENCHMARK, "bench.comparison:run", "a task of your own, with ,option=value", 100)
    own.add_argument("benchmark", help=argparse.SUPPRESS)
    plans = comparison(benches, "plans", "bench.plans:run", "any model in your own scene files", 100)
    plans.add_argument("scenes", nargs="+", type=Path, metavar="SCENE")
    plans.add_argument("--tuning-scenes", nargs="+", type=Path, default=[], metavar="SCENE", help="others, to tune on")
    maze = comparison(benches, "maze", "bench.maze:run", "the published Maze2D table, or random scenes", 100)
    maze.add_argument("--random", action="store_true", help="random scenes with the walls checked, and tuned rivals")
    avoiding = comparison(benches, "avoiding", "bench.avoiding:run", "D3IL's avoiding task, in its simulator", 200)
    avoiding.add_argument("folder", type=Path, metavar="FOLDER", help="with scenes.json and demonstrations.npz")
    scenes = benchmark(benches, "scenes", "bench.scenes:run", "what the model contributes in random maze scenes", 1000)
    scenes.set_defaults(episodes=None)
    scenes.add_argument("--scenes", type=Path, help="a JSON list of scenes with a `kind` each (1,000 fresh ones)")
    scenes.add_argument("--steps", type=count, default=16, help="denoising steps of sampling methods (%(default)s)")
    scenes.add_argument("--no-walls", dest="walls", action="store_false", help="only the model knows the walls")
    scenes.add_argument("--rival-episodes", type=count, help="fewer scenes for all rows but path's")
    floor = benchmark(benches, "map", "bench.floor:run", "plans between random places of a floor plan", 100)
    floor.add_argument("map", metavar="MAP")
    benchmark(benches, "moving", "bench.moving:run", "replanning among two moving obstacles", 200)
    tracking = command(benches, "tracking", "bench.tracking:run", "the filter before robots that lag, ring and sag")
    tracking.add_argument("--episodes", type=count, default=1000, help="for each row with the default (%(default)s)")
    tracking.add_argument("--seed", type=seed, default=0)
    tracking.add_argument("--out", type=Path, help="a folder for the results")
    spreading(tracking)
    benchmark(benches, "style", "bench.style:run", "whether a drone's gates, pace and loop survive the method", 100)
    mbm = command(benches, "mbm", "bench.mbm:run", "MotionBenchMaker's Panda problems, beside Pinocchio and coal")
    mbm.add_argument("folder", type=Path, metavar="FOLDER", help="with paths.json, problems.tar.bz2 and panda/")
    mbm.add_argument("--paths", type=count, help="of each label (all)")
    robots = command(benches, "robots", "bench.robots:run", "verdicts on robots, judged by MuJoCo or Pinocchio")
    robots.add_argument("files", nargs="+", type=Path, metavar="FILE", help="URDF and SRDF, xacro or MJCF")
    robots.add_argument("--poses", type=count, help="for each robot (1,000)")
    robots.add_argument("--packages", type=Path, metavar="DIR", help="where the files' ROS packages lie")
    speed = command(benches, "speed", "bench.speed:run", "time each feature beside its peers")
    speed.add_argument("--model", help="the maze model of the first table (the bundled one)")
    speed.add_argument("--only", nargs="+", choices=SPEED_TABLES, metavar="TABLE", help=", ".join(SPEED_TABLES))
    speed.add_argument("--quick", action="store_true", help="small sizes only")
    show = command(benches, "show", "bench.runner:show", "print stored tables, of this release or an earlier one")
    show.add_argument("files", nargs="+", type=Path, metavar="TABLE.json")
    for parser in (mbm, robots, speed, show):
        parser.add_argument("--out", type=Path, help="a folder for the results")
