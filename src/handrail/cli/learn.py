"""`handrail collect` and `handrail train`."""

from argparse import Namespace

import torch

from handrail import validate
from handrail.channels import TIME
from handrail.errors import InputError
from handrail.io.datasets import read_demonstrations, stored_task
from handrail.jobs import discard
from handrail.models import recipe, training
from handrail.models.checkpoint import DATA_OPTIONS, settings
from handrail.models.distributed import device, team
from handrail.models.model import Config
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
    """Train a model for the task that made the data, or a planner of the channels that are named."""
    if not options.data.exists():
        raise InputError(f"{options.data} does not exist")
    if (options.batch or 0) > MAX_BATCH:
        raise InputError(f"a batch holds at most {MAX_BATCH:,} samples, not {options.batch:,}")
    defaults = {"objective": "diffusion", "seed": 0} | (settings(options.out) if options.resume else {})
    noted = None if options.task or options.channels or "channels" in defaults else stored_task(options.data)
    if noted and (noted not in TASKS or not defaults.get("task")):  # a model of a map names only the ball's task
        defaults["task"] = noted
    vars(options).update({name: value for name, value in defaults.items() if getattr(options, name) is None})
    if options.task is None and options.channels is None:
        raise InputError(f"{options.data} does not say which task it is from: give --task, or name its --channels")
    for name in DATA_OPTIONS if options.task is not None else ():
        if getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for data of no known task, and this is of {options.task}")
    with team() as (rank, _):
        config = _train_planner(options) if options.task is None else get_task(options.task).train(options)
    if not rank:
        print(f"wrote {options.out}{_described(config) if options.task is None else ''}")


def _train_planner(options: Namespace) -> Config:
    dt = validate.number("--dt", recipe.DT if options.dt is None else options.dt, 0, strict=True)
    validate.names("--channels", [name for name in options.channels if name != recipe.SKIP])
    for name in options.channels:
        if not name.isidentifier() or name == TIME:
            raise InputError(
                f"{name!r} cannot name a channel: give words with spaces between them, and {TIME} is the time"
            )
    data, batch = read_demonstrations(options.data, keys=options.keys), options.batch or recipe.BATCH
    torch.manual_seed(options.seed)
    try:
        named = recipe.named_columns(data, options.channels)
        model, loss = recipe.prepare(*named, options.horizon, dt, not options.no_goal, options.objective, batch)
    except InputError as error:
        raise InputError(f"{options.data}: {error}") from error
    model.config.training["options"] = {name: getattr(options, name) for name in DATA_OPTIONS}
    effort = training.Recipe(options.steps or recipe.STEPS, batch, seed=options.seed)
    return training.train(model.to(device()), loss, effort, options.out, options.resume).config


def _described(config: Config) -> str:
    ends = "a start and a goal" if len(config.pinned_rows) > 1 else "a start"
    rows = f"{config.horizon} rows of {', '.join(config.channels)}, {config.dt:g} s apart"
    return f": plans have {rows}, and a scene gives {ends} in {', '.join(config.pinned_channels)}"
