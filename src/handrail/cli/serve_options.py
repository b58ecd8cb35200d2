"""The options of `handrail serve`."""

import argparse
import math
from pathlib import Path
from typing import Any

from handrail.cli.options import command, count, seed

FORMS = ("joints", "poses", "libero", "droid", "droid-joints")


def seconds(text: str) -> float:
    """A time above 0."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return float(text)


def port(text: str) -> int:
    """A TCP port, or 0 for any that is free."""
    if seed(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port")
    return int(text)


def add(commands: Any, benches: Any) -> None:
    """Declare the command."""
    serve = command(commands, "serve", "cli.serve:run", "guard the actions between a robot and an openpi server")
    option = serve.add_argument
    option("scene", type=Path, metavar="SCENE")
    option("--policy", required=True, metavar="HOST:PORT", help="the policy server")
    option("--actions", required=True, choices=FORMS, help="their form")
    option("--execute", required=True, type=count, metavar="ROWS", help="how many of each chunk the client executes")
    option("--position", required=True, nargs="+", metavar="KEY", help="the observation's keys that hold the joints")
    option("--hand", metavar="LINK", help="they hold --link's position and this link's rotation vector instead")
    option("--channels", nargs="+", metavar="NAME", help="the columns, for joints (the robot's)")
    option("--link", help="whose poses or steps the actions are")
    option("--rotation", help="how poses write it: xyzw, wxyz, rotvec, rpy, 6d or none")
    option("--carried", type=seed, metavar="COLUMNS", help="last ones that pass through (1 for LIBERO and DROID)")
    option("--dt", type=seconds, help="between rows (LIBERO's or DROID's)")
    option("--tracking", default="learned", choices=["learned", "exact"], help="(%(default)s)")
    option("--deadline", type=seconds, default=1.0, help="seconds to wait for the policy (%(default)s)")
    option("--rows", type=count, help="in a stop, before the policy has given any chunk (--execute)")
    option("--host", default="127.0.0.1", help="to listen on (%(default)s)")
    option("--port", type=port, default=8001, help="(%(default)s)")
    option("--max-size", type=count, default=32, metavar="MB", help="of a message (%(default)s)")
