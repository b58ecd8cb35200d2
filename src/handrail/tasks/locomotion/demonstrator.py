"""Demonstrations from a stable-baselines3 agent, with action noise, shoves and, if asked, lower gaits."""

from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from handrail.io.atomic import replacing
from handrail.io.datasets import write_demonstrations
from handrail.jobs import run_jobs
from handrail.models.data import Demonstrations
from handrail.tasks.locomotion.agent import read_agent
from handrail.tasks.locomotion.gaits import Gaits, moves, practise
from handrail.tasks.locomotion.robots import ROBOTS, STEPS
from handrail.tasks.locomotion.simulator import Array, Simulator

JOB_STEPS = 25_000
NOISES = (0.02, 0.25)
"""The range of the deviation of the action noise, which differs from robot to robot."""
PUSH = 1 / 300
LIMP, LIMP_STEPS = 0.1, 40
"""At most this share of the steps lie in limp episodes of this length."""


def collect(
    task: str,
    agent: Path,
    out: Path,
    journal: Path,
    steps: int,
    seed: int = 0,
    practice: int = 0,
    workers: int | None = None,
    ray: str | None = None,
) -> Demonstrations:
    """Record `steps` steps in `out`, after `practice` steps of learning lower gaits. `journal` keeps what is done."""
    gaits, simulator = _gaits(task, str(agent))
    learned = journal / f"gaits-{task}-{agent.stem}-{practice}-{seed}.safetensors"
    if not learned.exists():
        practise(gaits, simulator, practice, seed)
        with replacing(learned) as scratch:
            save_file(gaits.state_dict(), scratch)
    common = {"task": task, "agent": str(agent.resolve()), "learned": str(learned.resolve())}
    jobs = [
        {**common, "steps": min(JOB_STEPS, steps - done), "seed": [seed, done]} for done in range(0, steps, JOB_STEPS)
    ]
    table = np.concatenate(run_jobs(record, jobs, journal, workers, ray))
    last = table[:, -1] != 0
    data = Demonstrations(
        table[:, :-3], np.flatnonzero(last) + 1, len(simulator.actions), table[:, -3], table[last, -2] != 0
    )
    write_demonstrations(out, data, task)
    return data


def record(task: str, agent: str, learned: str, steps: int, seed: list[int]) -> NDArray[np.float32]:
    """`steps` rows of the action, the state, the reward, whether the robot fell and whether the episode ended."""
    gaits, simulator = _gaits(task, agent)
    gaits.load_state_dict(load_file(learned))
    random, count = np.random.default_rng(seed), -(-steps // (STEPS // 2))
    stream = islice(moves(gaits, simulator, random.uniform(*NOISES, count), random, PUSH), -(-steps // count))
    rows = np.stack([np.column_stack([m.wanted.clip(-1, 1), m.states, m.rewards, m.fell, m.ended]) for m in stream], 1)
    rows[:, -1, -1] = 1
    driven = rows.reshape(-1, rows.shape[-1])
    starts = random.choice(driven[:, len(simulator.actions) : -3], round(steps * LIMP / LIMP_STEPS))
    table = np.concatenate([_limp(simulator, starts, random), driven])[:steps].astype(np.float32)
    table[-1, -1] = 1
    return table


def _limp(simulator: Simulator, states: Array, random: np.random.Generator) -> Array:
    """Short episodes with next to no torque, from these states. Learned dynamics need them to follow a coast."""
    rows, alive, going = [], [], np.ones(len(states), dtype=bool)
    for left in reversed(range(LIMP_STEPS if len(states) else 0)):
        actions = 0.05 * random.standard_normal((len(states), len(simulator.actions)))
        reached, rewards, upright = simulator.step(states, actions)
        rows.append(np.column_stack([actions, states, rewards, ~upright, ~upright | (not left)]))
        alive.append(going)
        states, going = reached, going & upright
    width = len(simulator.legs.channels) + 3
    return np.stack(rows, 1)[np.stack(alive, 1)] if rows else np.empty((0, width))


def _gaits(task: str, agent: str) -> tuple[Gaits, Simulator]:
    legs = ROBOTS[task]
    actor = read_agent(agent, len(legs.states), len(legs.actions))
    simulator = Simulator(legs)
    return Gaits(actor, simulator), simulator
