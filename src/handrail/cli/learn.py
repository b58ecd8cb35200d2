"""`handrail collect` and `handrail train`."""

import shutil
from argparse import Namespace

from handrail.errors import InputError
from handrail.io.datasets import stored_task
from handrail.models.checkpoint import settings
from handrail.models.distributed import team
from handrail.tasks import get_task


def collect(options: Namespace) -> None:
    """Record demonstrations. Finished episodes wait in `options.journal` until the file is whole."""
    if options.out.exists():
        raise InputError(f"{options.out} already exists: remove it, or choose another name")
    options.journal = options.out.with_name(f"{options.out.name}.episodes")
    get_task(options.task).collect(options)
    shutil.rmtree(options.journal, ignore_errors=True)
    print(f"wrote {options.out}")


def train(options: Namespace) -> None:
    """Train a model for the task that made the data."""
    if not options.data.exists():
        raise InputError(f"{options.data} does not exist")
    task = options.task or stored_task(options.data)
    if task is None:
        raise InputError(f"{options.data} does not say which task it is from: give --task")
    if options.out.is_file():
        raise InputError(f"{options.out} is a file, and a model is a folder")
    defaults = {"objective": "diffusion", "seed": 0} | (settings(options.out) if options.resume else {})
    vars(options).update({name: value for name, value in defaults.items() if getattr(options, name) is None})
    with team() as (rank, _):
        get_task(task).train(options)
    if not rank:
        print(f"wrote {options.out}")
