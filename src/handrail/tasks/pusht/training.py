"""Trains the Push-T policy on a CPU: LeRobot's model and loss, on batches held in memory."""

import copy
import math
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from tqdm import trange

from handrail.errors import InputError
from handrail.io.atomic import replacing
from handrail.tasks.pusht.features import mirrored
from handrail.tasks.pusht.policy import ACTION, HORIZON, build, observation, stacked

STEPS, BATCH = 6_000, 128
RATE = 2e-3
JITTER = (1.5, 1.5, 1.0, 1.0, 0.01)
"""The noise added to recorded states, in pixels and radians. The actions stay, so the policy learns to correct."""
SAVE_EVERY = 500
CHECKPOINT, FORMAT = "checkpoint.pt", 1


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


def train(
    episodes: list[tuple[Tensor, Tensor]],
    out: Path,
    steps: int = STEPS,
    batch: int = BATCH,
    seed: int = 0,
    resume: bool = False,
) -> None:
    """Train on `episodes`, each its states (step, 5) and actions (step, 2), and save the policy in `out`."""
    torch.manual_seed(seed)
    now, before, chunks = examples(episodes)
    seen = observation(now, before) | {ACTION: (chunks - now[:, None, :2]).flatten(0, 1)}
    policy, preprocess, postprocess = build({key: {"mean": x.mean(0), "std": x.std(0)} for key, x in seen.items()})
    for name, bias in policy.named_parameters():
        if name.endswith("cond_encoder.1.bias"):
            bias.data[: len(bias) // 2] = 1.0  # FiLM starts as the identity
    average = copy.deepcopy(policy)
    matrices = [p for p in policy.parameters() if p.ndim > 1 and min(p.shape[:2]) > 2]
    others = [p for p in policy.parameters() if all(p is not matrix for matrix in matrices)]
    optimizers = [Muon(matrices, RATE), torch.optim.Adam(others, RATE, betas=(0.9, 0.99), fused=True)]
    parts, checkpoint, first = [policy, average, *optimizers], out / CHECKPOINT, 0
    if resume:
        if not checkpoint.exists() or (stored := torch.load(checkpoint, weights_only=True)).get("format") != FORMAT:
            raise InputError(f"{out} holds no checkpoint of format {FORMAT} to resume from")
        first = stored["step"]
        for part, state in zip(parts, stored["parts"], strict=True):
            part.load_state_dict(state)
    for step in (bar := trange(first, steps, desc="train", mininterval=1, disable=None)):
        torch.manual_seed(seed * 2**32 + step)
        rows = torch.randint(len(now), (batch,))
        jitter = torch.randn(batch, 5) * torch.tensor(JITTER)
        inputs = preprocess(observation(now[rows] + jitter, before[rows] + jitter) | {ACTION: chunks[rows]})
        padding = torch.zeros(batch, HORIZON, dtype=torch.bool)
        loss, _ = policy(stacked(inputs) | {ACTION: inputs[ACTION], "action_is_pad": padding})
        policy.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = RATE * min((step + 1) / 100, 1.0, 1.5 * (1 - step / steps))
            optimizer.step()
        for mean, weight in zip(average.parameters(), policy.parameters(), strict=True):
            mean.data.lerp_(weight.data, max(0.005, 10 / (step + 10)))
        bar.set_postfix(loss=float(loss.detach()), refresh=False)
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
            state = {"format": FORMAT, "step": step + 1, "parts": [part.state_dict() for part in parts]}
            _save(out, [copy.deepcopy(average).half(), preprocess, postprocess], state)


def _save(out: Path, parts: list[Any], checkpoint: dict[str, Any]) -> None:
    """Each file is whole or absent, and the checkpoint comes last."""
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".") as scratch:
        for part in parts:
            part.save_pretrained(scratch)
        for file in list(Path(scratch).iterdir()):
            file.replace(out / file.name)
    with replacing(out / CHECKPOINT) as path:
        torch.save(checkpoint, path)
