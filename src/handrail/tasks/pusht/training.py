"""Trains the Push-T policy on a CPU: LeRobot's model and loss, on batches held in memory."""

import copy
import math
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from handrail.errors import InputError
from handrail.models.checkpoint import POLICY_STATE, steps_done, store
from handrail.models.training import Recipe, descend
from handrail.tasks.pusht.features import mirrored
from handrail.tasks.pusht.policy import ACTION, HORIZON, build, observation, stacked

STEPS, BATCH = 6_000, 128
JITTER = (1.5, 1.5, 1.0, 1.0, 0.01)
"""The noise added to recorded states, in pixels and radians. The actions stay, so the policy learns to correct."""


class Trapezoid(Recipe):
    """A rate that rises, stays and falls in straight lines, as suits Muon."""

    clip = math.inf

    def rate_at(self, step: int) -> float:
        return self.rate * min((step + 1) / 100, 1.0, 1.5 * (1 - step / self.steps))

    def share_at(self, step: int) -> float:
        return max(1 - self.ema, 10 / (step + 10))


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised by Newton-Schulz steps (Jordan et al., 2024). Unlike torch's, it takes convolutions."""

    def __init__(self, weights: Iterable[Tensor], rate: float) -> None:
        super().__init__(weights, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for weight in (group := self.param_groups[0])["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.05)
            update = weight.grad.lerp(momentum, 0.95).flatten(1)
            tall = update.shape[0] > update.shape[1]
            update = (update.T if tall else update) / (update.norm() + 1e-12)
            for _ in range(4):
                gram = update @ update.T
                update = torch.addmm(
                    update, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445
                )
            size = 0.2 * math.sqrt(max(update.shape))
            weight.mul_(1 - 0.05 * group["lr"]).sub_(
                (update.T if tall else update).reshape_as(weight), alpha=group["lr"] * size
            )


def examples(episodes: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor, Tensor]:
    """The state, the one before it and the next chunk of actions, at each step of each episode and its mirror image."""
    parts = []
    for states, actions in episodes:
        flipped = torch.cat([mirrored(states[:, :2]), mirrored(states[:, 2:4]), math.pi / 2 - states[:, 4:]], -1)
        steps = torch.arange(len(states))
        ahead = (steps[:, None] + torch.arange(HORIZON)).clamp(max=len(states) - 1)
        for seen, done in ((states, actions), (flipped, mirrored(actions))):
            parts.append((seen, seen[(steps - 1).clamp(min=0)], done[ahead]))
    now, before, chunks = (torch.cat(column) for column in zip(*parts, strict=True))
    return now, before, chunks


def train(episodes: list[tuple[Tensor, Tensor]], out: Path, recipe: Recipe, resume: bool = False) -> None:
    """Train on `episodes`, each its states (step, 5) and actions (step, 2), and save the policy in `out`."""
    torch.manual_seed(recipe.seed)
    now, before, chunks = examples(episodes)
    seen = observation(now, before) | {ACTION: (chunks - now[:, None, :2]).flatten(0, 1)}
    policy, preprocess, postprocess = build({key: {"mean": x.mean(0), "std": x.std(0)} for key, x in seen.items()})
    for name, bias in policy.named_parameters():
        if name.endswith("cond_encoder.1.bias"):
            bias.data[: len(bias) // 2] = 1.0  # FiLM starts as the identity
    average = copy.deepcopy(policy)
    matrices = [p for p in policy.parameters() if p.ndim > 1 and min(p.shape[:2]) > 2]
    others = [p for p in policy.parameters() if all(p is not matrix for matrix in matrices)]
    optimizers = [Muon(matrices, recipe.rate), torch.optim.Adam(others, recipe.rate, betas=(0.9, 0.99), fused=True)]
    parts = [policy, average, *optimizers]

    def loss(policy: Any, generator: torch.Generator) -> Tensor:
        torch.manual_seed(generator.initial_seed())  # LeRobot draws its noise from the global generator
        rows = torch.randint(len(now), (recipe.batch,))
        jitter = torch.randn(recipe.batch, 5) * torch.tensor(JITTER)
        inputs = preprocess(observation(now[rows] + jitter, before[rows] + jitter) | {ACTION: chunks[rows]})
        padding = torch.zeros(recipe.batch, HORIZON, dtype=torch.bool)
        return policy(stacked(inputs) | {ACTION: inputs[ACTION], "action_is_pad": padding})[0]

    def restore(state: dict[str, Any]) -> None:
        if not torch.allclose(state.get("mean", now.mean(0)), now.mean(0)):
            raise InputError("it was trained on other data, so its weights would mean something else")
        for part, own in zip(parts, state["parts"], strict=True):
            part.load_state_dict(own)

    def save(step: int) -> None:
        states = [part.state_dict() for part in parts]
        store(out / POLICY_STATE, step, asdict(recipe), {"parts": states, "mean": now.mean(0)})
        with TemporaryDirectory(dir=out, prefix=".") as scratch:  # each file is whole or absent
            for part in (copy.deepcopy(average).half(), preprocess, postprocess):
                part.save_pretrained(scratch)
            for file in list(Path(scratch).iterdir()):
                file.replace(out / file.name)

    descend(policy, average, optimizers, loss, recipe, steps_done(out / POLICY_STATE, resume, restore), save)
