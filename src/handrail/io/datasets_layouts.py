"""Where each kind of data set keeps its steps, and where its episodes end. Groups and arrays are h5py's or zarr's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handrail.errors import InputError, unknown
from handrail.models.data import Demonstrations

FORMAT_KEY = "handrail_format"
MAX_VALUES = 2**31
"""The most numbers read from one data set: 8 GB."""
TIME_LIMIT = 1000
"""Where D4RL cuts an episode in a file that has no `timeouts`."""
JUMP = 4.0
"""A maze's ball was reset if it moved this many times as far as nine steps in ten do."""
STATE_KEYS = ("observation", "state", "obs", "agent_pos")


def read_d4rl(root: Any, steps: int | None) -> Demonstrations:
    """Flat `observations` and `actions`, with flags at the last row of each episode."""
    actions = _array(root, "actions")
    rows = _rows([actions, _array(root, "observations")], steps)
    width = math.prod(actions.shape[1:])
    rewards, terminals, timeouts = (
        _rows([_array(root, name)], len(rows), actions.shape[0])[:, 0] if name in root else None
        for name in ("rewards", "terminals", "timeouts")
    )
    failed = np.zeros(len(rows), dtype=bool) if terminals is None else terminals != 0
    last = failed.copy()
    if FORMAT_KEY not in root.attrs and (width, rows.shape[1]) == (2, 6):
        # In a maze file `timeouts` marks the goals that the ball reached, and it rolls on through them.
        moved = np.linalg.norm(np.diff(rows[:, 2:4], axis=0), axis=1)
        last[:-1] |= moved > JUMP * np.quantile(moved, 0.9) if len(moved) else False
    elif timeouts is not None:
        last |= timeouts != 0
    elif "next_observations" in root:
        following = _rows([_array(root, "next_observations")], len(rows), actions.shape[0])
        last[:-1] |= ~np.isclose(following[:-1], rows[1:, width:], atol=1e-6).all(1)
    else:
        index = np.arange(len(rows))
        began = np.maximum.accumulate(np.where(np.roll(failed, 1), index, 0))
        last |= (index - began + 1) % TIME_LIMIT == 0
    last[-1] = True
    return Demonstrations(rows, np.flatnonzero(last) + 1, width, rewards, failed[last])


def read_minari(root: Any, steps: int | None, keys: Sequence[str] | None) -> Demonstrations:
    """A group for each episode, with one more observation than actions. The last observation is left out."""
    names = sorted((name for name in root if name.startswith("episode_")), key=lambda name: (len(name), name))
    parts, rewards, failed, total = [], [], [], 0
    for name in names:
        episode = root[name]
        actions, seen = _array(episode, "actions"), episode.get("observations")
        observations = _observations(seen, keys) if hasattr(seen, "keys") else [_array(episode, "observations")]
        length = actions.shape[0]
        if any(array.shape[0] != length + 1 for array in observations):
            raise InputError(f"{name} has {length} actions, and so must have {length + 1} observations")
        if not (count := length if steps is None else min(length, steps - total)):
            continue
        parts.append(np.hstack([_rows([actions], count), _rows(observations, count)]))
        rewards.append(_rows([_array(episode, "rewards")], count, length)[:, 0])
        failed.append(bool(np.any(_array(episode, "terminations")[count - 1])))
        total += count
        _fits(total * parts[0].shape[1])
        if total == steps:
            break
    if not parts:
        raise InputError("it holds no steps")
    ends, width = np.cumsum([len(part) for part in parts]), math.prod(actions.shape[1:])
    return Demonstrations(np.concatenate(parts), ends, width, np.concatenate(rewards), np.array(failed))


def read_replay_buffer(root: Any, steps: int | None, keys: Sequence[str] | None) -> Demonstrations:
    """Diffusion Policy's `data/*` and `meta/episode_ends`."""
    actions, stored = _array(root["data"], "action"), _array(root["meta"], "episode_ends")
    rows = _rows([actions, *_observations(root["data"], keys)], steps)
    _fits(math.prod(stored.shape))
    ends = np.asarray(stored[:], dtype=np.int64)
    if ends.ndim != 1 or not len(ends) or ends[-1] != actions.shape[0]:
        raise InputError(f"meta/episode_ends must end at the number of actions, {actions.shape[0]}")
    return Demonstrations(rows, np.append(ends[ends < len(rows)], len(rows)), math.prod(actions.shape[1:]))


def _observations(group: Any, keys: Sequence[str] | None) -> list[Any]:
    chosen = keys or [key for key in STATE_KEYS if key in group][:1]
    if not chosen:
        raise InputError(f"give keys, to say which of {', '.join(sorted(group))} make the observation")
    return [_array(group, key) for key in chosen]


def _array(group: Any, name: str) -> Any:
    if name not in group:
        raise unknown("array", name, sorted(group))
    array = group[name]
    if not getattr(array, "shape", None) or array.dtype.kind not in "biuf":
        raise InputError(f"{name} is not an array of numbers")
    return array


def _rows(arrays: Sequence[Any], steps: int | None, length: int | None = None) -> NDArray[np.float32]:
    """The first `steps` rows of `arrays`, side by side. Each must have `length` rows, by default as the first has."""
    length = arrays[0].shape[0] if length is None else length
    for array in arrays:
        if array.shape[0] != length:
            raise InputError(f"{array.name.lstrip('/')} has {array.shape[0]} rows, where {length} are expected")
    if not (count := min(length, steps or length)):
        raise InputError("it holds no steps")
    widths = [math.prod(array.shape[1:]) for array in arrays]
    _fits(count * sum(widths))
    rows = np.empty((count, sum(widths)), dtype=np.float32)
    for array, width, end in zip(arrays, widths, np.cumsum(widths), strict=True):
        rows[:, end - width : end] = array[:count].reshape(count, width)
    return rows


def _fits(values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(f"at most {MAX_VALUES:,} numbers are read, and this is {values:,}: read fewer steps")
