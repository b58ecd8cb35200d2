"""Teaches an agent lower gaits, so that its demonstrations hold more than one way to move.

A small network adds a correction to the agent's action, given a ceiling on the height. PPO trains it on the
environment's reward less a penalty for height above the ceiling. The agent itself is left as it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from handrail.tasks.locomotion.agent import Agent
from handrail.tasks.locomotion.robots import STEPS
from handrail.tasks.locomotion.simulator import Array, Simulator

ROBOTS, LENGTH = 128, 64
"""One round of PPO is this many robots for this many steps."""
NOISE = 0.2
DISCOUNT, TRACE, CLIP = 0.99, 0.95, 0.2
PENALTY = 40.0
"""The reward lost in a step for each metre above the ceiling."""
SWITCH = 1 / 100
"""The chance in each step that a robot is given another ceiling."""


def _perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    last = nn.Linear(width, outputs)
    nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), last)


class Gaits(nn.Module):
    """The correction, which starts at zero. The ceilings run from below the agent's median height to above its top."""

    def __init__(self, agent: Agent, simulator: Simulator) -> None:
        super().__init__()
        self.agent, self.legs = agent, simulator.legs
        seen = [simulator.reset(4, np.random.default_rng(0))]
        for _ in range(300):
            states, _, upright = simulator.step(seen[-1], agent(self.legs.observed(seen[-1])))
            seen.append(np.where(upright[:, None], states, seen[0]))
        rows = np.concatenate(seen)
        self.ceilings = float(np.quantile(rows[:, 0], 0.5)), float(rows[:, 0].max() + 0.05)
        self.mean = np.append(rows.mean(0), np.mean(self.ceilings))
        self.deviation = np.append(rows.std(0) + 1e-3, np.ptp(self.ceilings) / 4)
        inputs = len(self.mean) + len(self.legs.actions)
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.actor, self.critic = _perceptron(inputs, 64, len(self.legs.actions)), _perceptron(inputs, 128, 1)

    def features(self, states: Array, ceilings: Array) -> Tensor:
        """The agent's own action, then the scaled state and ceiling."""
        scaled = (np.column_stack([states, ceilings]) - self.mean) / self.deviation
        return torch.from_numpy(np.hstack([self.agent(self.legs.observed(states)), scaled])).float()

    def forward(self, features: Tensor) -> Tensor:
        return features[..., : len(self.legs.actions)] + 0.5 * self.actor(features)


@dataclass
class Move:
    """One step of every robot."""

    states: Array
    features: Tensor
    wanted: Array
    """The actions before they are clipped."""
    rewards: Array
    reached: Array
    ceilings: Array
    fell: NDArray[np.bool_]
    ended: NDArray[np.bool_]


def moves(
    gaits: Gaits, simulator: Simulator, noise: Array, random: np.random.Generator, push: float = 0.0
) -> Iterator[Move]:
    """Run one robot for each value of `noise`, without end. With the chance `push` a step's end is a shove.

    A shove changes the speeds, which no action explains, so it ends the episode; the next begins from there.
    """
    count, speeds = len(noise), len(gaits.legs.joints) + 3
    states, ceilings, age = simulator.reset(count, random), random.uniform(*gaits.ceilings, count), np.zeros(count)
    while True:
        features = gaits.features(states, ceilings)
        with torch.no_grad():
            wanted = gaits(features).numpy() + noise[:, None] * random.standard_normal((count, len(simulator.actions)))
        reached, rewards, upright = simulator.step(states, wanted.clip(-1, 1))
        age += 1
        restart, pushed = ~upright | (age >= STEPS), random.random(count) < push
        yield Move(states, features, wanted, rewards, reached, ceilings, ~upright, restart | pushed)
        states = np.where(restart[:, None], simulator.reset(count, random), reached)
        shove = 0.15 * gaits.deviation[-1 - speeds : -1] * random.standard_normal((count, speeds))
        states[:, -speeds:] += shove * (pushed & ~restart)[:, None]
        age[restart] = 0
        ceilings = np.where(random.random(count) < SWITCH, random.uniform(*gaits.ceilings, count), ceilings)


def practise(gaits: Gaits, simulator: Simulator, steps: int, seed: int) -> None:
    """Train the correction for about `steps` simulated steps."""
    random, rounds = np.random.default_rng(seed), -(-steps // (ROBOTS * LENGTH))
    stream = moves(gaits, simulator, np.full(ROBOTS, NOISE), random, push=1 / 300)
    optimizer = torch.optim.Adam([{"params": net.parameters()} for net in (gaits.actor, gaits.critic)], fused=True)
    for done in (progress := tqdm(range(rounds), "practise", mininterval=5, disable=not rounds)):
        batch = [next(stream) for _ in range(LENGTH)]
        features = torch.stack([move.features for move in batch])
        actions = torch.from_numpy(np.stack([move.wanted for move in batch])).float()
        with torch.no_grad():
            before, values = _log_density(gaits, features, actions), gaits.critic(features)[..., 0]
            advantages = _advantages(gaits, batch, values)
        fade = 1.05 - done / rounds
        optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = 1e-3 * fade * (done >= 4), 2e-3 * fade
        table = [
            x.flatten(0, 1) for x in (features, actions, before, advantages / advantages.std(), advantages + values)
        ]
        for _ in range(5):
            for rows in torch.from_numpy(random.permutation(ROBOTS * LENGTH)).chunk(16):
                seen, taken, old, advantage, target = (column[rows] for column in table)
                ratio, advantage = (_log_density(gaits, seen, taken) - old).exp(), advantage - advantage.mean()
                gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
                optimizer.zero_grad()
                ((gaits.critic(seen)[:, 0] - target).square().mean() - gain.mean()).backward()
                optimizer.step()
        reward, falls = np.mean([move.rewards for move in batch]), np.sum([move.fell for move in batch])
        progress.set_postfix(reward=f"{reward:.2f}", falls=int(falls), refresh=False)


def _log_density(gaits: Gaits, features: Tensor, actions: Tensor) -> Tensor:
    return -0.5 * ((actions - gaits(features)) / NOISE).square().sum(-1)


def _advantages(gaits: Gaits, batch: list[Move], values: Tensor) -> Tensor:
    """Generalised advantage estimates, with rewards scaled so that a value is the mean reward of a step."""
    advantages, running = torch.zeros_like(values), torch.zeros_like(values[0])
    for i, move in reversed(list(enumerate(batch))):
        reward = move.rewards - PENALTY * np.maximum(move.reached[:, 0] - move.ceilings, 0)
        following = gaits.critic(gaits.features(move.reached, move.ceilings))[:, 0] * torch.from_numpy(~move.fell)
        error = (1 - DISCOUNT) * torch.from_numpy(reward).float() + DISCOUNT * following - values[i]
        advantages[i] = running = error + DISCOUNT * TRACE * running * torch.from_numpy(~move.ended)
    return advantages
