"""Many searches at once: they share the network's calls, and blocks of them share a pool of processes."""

import multiprocessing
import pickle
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import torch

from handrail.arrays import Array, to_numpy
from handrail.errors import InputError
from handrail.planning.plan import Plan
from handrail.planning.sampler import Draw
from handrail.scene import Scene
from handrail.trajectory import Trajectory

BLOCK = 64
"""How many scenes are searched side by side."""
Searching = Generator[Draw, Array, Plan]
"""Asks for samples and is sent their physical rows (sample, row, channel), until it has a plan."""
Block = Callable[[Sequence[Scene], int], list[Plan]]
"""Plans in some scenes with a seed."""


def interleaved(searches: Sequence[Searching], draw: Callable[[Sequence[Draw]], list[Array]]) -> list[Plan]:
    """Run each search until it asks for samples, draw all of those together, and so on."""
    plans: dict[int, Plan] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for i, paths in answers.items():
            try:
                asked[i] = searches[i].send(paths)
            except StopIteration as end:
                plans[i] = end.value
        if not asked:
            return [plans[i] for i in range(len(searches))]
        answers = dict(zip(asked, draw([*asked.values()]), strict=True))


def in_blocks(block: Block, scenes: Sequence[Scene], seed: int, pool: Executor | None) -> list[Plan]:
    """Blocks and their seeds do not depend on the pool."""
    jobs = [(scenes[start : start + BLOCK], (seed + start) % 2**63) for start in range(0, len(scenes), BLOCK)]
    if pool is None:
        return [plan for job in jobs for plan in block(*job)]
    try:  # plain pickles: a pool would share each tensor through a file of its own
        planner = pickle.dumps(block)
        futures = [pool.submit(_work, planner, pickle.dumps(job)) for job in jobs]
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(f"a pool needs a planner and scenes that can be pickled: {error}") from error
    return [_converted(plan, torch.from_numpy) for future in futures for plan in future.result()]


def _work(planner: bytes, job: bytes) -> list[Plan]:
    if multiprocessing.parent_process():  # the pool has a process for each core
        torch.set_num_threads(1)
    return [_converted(plan, to_numpy) for plan in pickle.loads(planner)(*pickle.loads(job))]


def _converted(plan: Plan, convert: Callable[[Any], Any]) -> Plan:
    if (motion := plan.trajectory) is None:
        return plan
    return replace(plan, trajectory=Trajectory(convert(motion.rows), motion.channels, convert(motion.times)))
