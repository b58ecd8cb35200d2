"""Trajectories in memory: arrays, and tables whose columns have names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from handrail.arrays import Array, to_numpy
from handrail.channels import TIME
from handrail.errors import InputError
from handrail.io.columns import chosen, wanted_by
from handrail.scene import Scene
from handrail.trajectory import Trajectory


def numbers(what: str, values: Any) -> Array:
    """An array of float64. Durations become seconds, and dates the seconds since the first."""
    try:
        array = to_numpy(values, None)
        if array.dtype.kind in "mM":
            return (array - array.flat[0] if array.dtype.kind == "M" else array) / np.timedelta64(1, "s")
        return to_numpy(array)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from error


def by_name(table: Any, scene: Scene, channels: Sequence[str] | None) -> Trajectory | None:
    """The columns of a data frame, a structured array or a dict; None if `table` is to be read by position."""
    fields = getattr(getattr(table, "dtype", None), "names", None) or ()
    keys = list(table if isinstance(table, Mapping) else getattr(table, "columns", fields))
    if all(isinstance(key, int | np.integer) for key in keys):
        return None
    labels, wanted = [str(key[-1] if isinstance(key, tuple) else key) for key in keys], channels or wanted_by(scene)
    columns = chosen(labels, wanted)
    if channels and len(columns) < len(channels) and all(channels[i : i + 1] == (name,) for name, i in columns.items()):
        return None
    if not columns or (channels and len(columns) < len(channels)):
        missing = ", ".join(name for name in wanted if name not in columns)
        raise InputError(f"the columns {', '.join(labels):.80} have none of the names {missing:.120}")
    if channels and TIME in wanted_by(scene):
        columns = chosen(labels, [TIME]) | columns
    return Trajectory(
        numbers("the columns", [numbers(name, table[keys[i]]) for name, i in columns.items()]).T, tuple(columns)
    )
