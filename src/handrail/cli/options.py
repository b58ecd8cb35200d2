"""The pieces that commands are declared with."""

import argparse
from pathlib import Path
from typing import Any

from handrail.methods import METHODS

METHOD_HELP = f"{', '.join(METHODS)} or module:Class, with any options as in apf,scale=1"


def count(text: str) -> int:
    """A whole number above 0."""
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {2**31 - 1}")
    return int(text)


def seed(text: str) -> int:
    """A whole number from 0."""
    return 0 if text == "0" else count(text)


def command(commands: Any, name: str, run: str, summary: str) -> argparse.ArgumentParser:
    """Add a command that `handrail.<run>` carries out."""
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.set_defaults(run=f"handrail.{run}")
    return parser


def benchmark(benches: Any, name: str, run: str, summary: str, episodes: int) -> argparse.ArgumentParser:
    """Add a benchmark, with the options that all of them share."""
    parser = command(benches, name, run, summary)
    parser.add_argument("--episodes", "--seeds", type=count, default=episodes, help="for each row (%(default)s)")
    parser.add_argument("--methods", nargs="+", metavar="METHOD", help=f"the rows: {METHOD_HELP}")
    parser.add_argument("--model", help="a bundled name, a folder or a Hugging Face id")
    parser.add_argument("--seed", type=seed, default=0)
    parser.add_argument("--out", type=Path, help="a folder for the results; a run that was cut short resumes there")
    spreading(parser)
    return parser


def comparison(
    benches: Any, name: str, run: str, summary: str, episodes: int, trials: int = 9
) -> argparse.ArgumentParser:
    """Add a benchmark that is a `Comparison`, with the options of its protocol."""
    parser = benchmark(benches, name, run, summary, episodes)
    parser.add_argument("--rival-episodes", type=count, help="fewer for the rivals")
    parser.add_argument("--trials", type=seed, default=trials, help="settings tried for each rival (%(default)s)")
    parser.add_argument("--tuning", type=count, default=20, help="other scenes to try them on (%(default)s)")
    parser.add_argument("--budget", type=count, help="more samples for a rival whose first is blocked (path's)")
    return parser


def spreading(parser: argparse.ArgumentParser) -> None:
    """Add the options that spread episodes over processes."""
    parser.add_argument("--workers", type=count, help="local processes (one for each core)")
    parser.add_argument("--ray", metavar="ADDRESS", help="run on this Ray cluster")
