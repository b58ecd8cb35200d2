"""`handrail collect` and `handrail train`."""

from argparse import Namespace

from handrail.errors import InputError
from handrail.io.datasets import stored_task
from handrail.jobs import discard
from handrail.models.checkpoint import settings
from handrail.models.distributed import team
from handrail.registry import TASKS, get_task

MAX_BATCH = 2**16


def collect(options: Namespace) -> None:
    """Record demonstrations. Finished episodes wait in `options.journal` until the file is whole."""
    if options.out.exists():
        raise InputError(f"{options.out} already exists: remove it, or choose another name")
    options.journal = options.out.with_name(f"{options.out.name}.episodes")
    get_task(options.task).collect(options)
    discard(options.journal)
    print(f"wrote {options.out}")


def train(options: Namespace) -> None:
    """Train a model for the task that made the data."""
    if not options.data.exists():
        raise InputError(f"{options.data} does not exist")
    if (options.batch or 0) > MAX_BATCH:
        raise InputError(f"a batch holds at most {MAX_BATCH:,} samples, not {options.batch:,}")
    defaults = {"objective": "diffusion", "seed": 0} | (settings(options.out) if options.resume else {})
    noted = None if options.task else stored_task(options.data)
    if noted and (noted not in TASKS or not defaults.get("task")):  # a model of a map names only the ball's task
        defaults["task"] = noted
    vars(options).update({name: value for name, value in defaults.items() if getattr(options, name) is None})
    if options.task is None:
        raise InputError(f"{options.data} does not say which task it is from: give --task")
    with team() as (rank, _):
        get_task(options.task).train(options)
    if not rank:
        print(f"wrote {options.out}")
