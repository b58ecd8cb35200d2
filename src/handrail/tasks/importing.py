"""Turns a Diffuser checkpoint into a model folder for one of the tasks."""

from argparse import Namespace
from pathlib import Path

from handrail.errors import InputError, unknown
from handrail.io.datasets import read_demonstrations
from handrail.models import diffuser
from handrail.models.model import Config, Model
from handrail.tasks.locomotion import robots
from handrail.tasks.maze import layouts

NORMALIZERS = ("limits", "gaussian")
LOCOMOTION_HORIZON = 32


def convert(
    state: Path,
    data: Path,
    task: str,
    out: Path,
    horizon: int | None = None,
    value: Path | None = None,
    normalizer: str | None = None,
) -> Model:
    """Store the planner in `state` as the model folder `out`, and the value model in `value` as `out/value`.

    The horizon and the normaliser default to Diffuser's for the task. `data` is the set that it was trained on.
    """
    config = _meaning(task.strip().lower(), horizon)
    normalizer = normalizer or ("limits" if config.task in layouts.LAYOUTS else "gaussian")
    if normalizer not in NORMALIZERS:
        raise unknown("normalizer", normalizer, NORMALIZERS)
    if value and config.task in layouts.LAYOUTS:
        raise InputError("a maze is planned without a value model")
    if (Path(out) / "config.json").exists() and "imported" not in Model.load(out).config.training:
        raise InputError(f"{out} holds a model that was not imported: choose another folder")
    if (Path(out) / "config.json").exists() and not value and (Path(out) / "value").exists():
        raise InputError(f"{out} holds another planner's value model: choose another folder")
    demonstrations = read_demonstrations(data)
    rows = demonstrations.rows
    if rows.shape[1] != len(config.channels):
        raise InputError(f"{data} has {rows.shape[1]} channels, and {config.task} has {len(config.channels)}")
    if normalizer == "limits":
        config.low, config.high = rows.min(0).tolist(), rows.max(0).tolist()
    else:
        (config.low, config.high), config.clip = demonstrations.deviations(), False
    config.training = {"imported": Path(state).name, "data": Path(data).name}
    model = diffuser.planner(Path(state), config)
    if value:
        diffuser.value_model(Path(value), model.config).save(Path(out) / "value")
    model.save(out)
    return model


def convert_command(options: Namespace) -> None:
    """`handrail import diffuser`."""
    model = convert(
        options.state, options.data, options.task, options.out, options.horizon, options.value, options.normalizer
    )
    size = sum(parameter.numel() for parameter in model.parameters())
    print(f"{options.out}: {size:,} parameters, horizon {model.config.horizon}, {model.config.steps} steps")


def _meaning(task: str, horizon: int | None) -> Config:
    """What Diffuser's samples mean for a task. A maze pins the first and the last state, and a robot the first."""
    if task in layouts.LAYOUTS:
        horizon = horizon or layouts.LAYOUTS[task].horizon
        channels, pinned, rows, dt = list(layouts.CHANNELS), list(layouts.CHANNELS[2:]), [0, horizon - 1], layouts.DT
    elif task in robots.ROBOTS:
        legs, horizon = robots.ROBOTS[task], horizon or LOCOMOTION_HORIZON
        channels, pinned, rows, dt = list(legs.channels), list(legs.states), [0], robots.DT
    else:
        raise unknown("Diffuser task", task, [*layouts.LAYOUTS, *robots.ROBOTS])
    return Config({}, channels, [], [], horizon, dt, pinned_rows=rows, pinned_channels=pinned, task=task)
