"""`handrail demo`."""

from argparse import Namespace
from pkgutil import resolve_name

from handrail.errors import InputError


def run(options: Namespace) -> None:
    """Run the demo of a task."""
    if options.robot is not None and options.task != "so101":
        raise InputError(f"--robot is for the demo so101, and not for {options.task}")
    resolve_name(f"handrail.tasks.{options.task}.demo:run")(options)
