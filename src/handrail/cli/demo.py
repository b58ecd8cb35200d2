"""`handrail demo`."""

from argparse import Namespace
from pkgutil import resolve_name


def run(options: Namespace) -> None:
    """Run the demo of a task."""
    resolve_name(f"handrail.tasks.{options.task}.demo:run")(options)
