"""The training loop: warm-up and cosine decay, an average of the weights, and checkpoints to resume from."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from handrail.errors import InputError
from handrail.models import distributed
from handrail.models.checkpoint import STATE, steps_done, store
from handrail.models.data import Windows
from handrail.models.model import Model

Loss = Callable[[Any, torch.Generator], Tensor]
"""A network's loss on one batch, drawn with the given generator."""


@dataclass(frozen=True)
class Recipe:
    """How long and how hard to train."""

    steps: int = 10_000
    batch: int = 64
    rate: float = 2e-3
    ema: float = 0.995
    seed: int = 0
    save_every: int = 500
    clip: ClassVar[float] = 1.0
    """The longest gradient."""

    def rate_at(self, step: int) -> float:
        """The learning rate: a linear warm-up, times a cosine that falls to a fiftieth."""
        warm = min(1.0, (step + 1) / min(200, self.steps))
        return self.rate * warm * (0.51 + 0.49 * math.cos(math.pi * step / self.steps))

    def share_at(self, step: int) -> float:
        """How far the average moves towards the weights."""
        return 1 - min(self.ema, step / (step + 9))


def noised(model: Model, physical: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """A batch in the model's units and on its device; the same at random noise levels; and the steps of those."""
    device = model.pinned.device
    clean = model.normalizer.normalized(physical.to(device))
    time = torch.randint(model.config.steps, (len(clean),), generator=generator)
    levels = [model.levels[t] for t in time.tolist()]
    signal, noise = torch.tensor([[level.signal, level.noise] for level in levels], device=device).T[..., None, None]
    noisy = signal * clean + noise * torch.randn(clean.shape, generator=generator).to(device)
    return clean, torch.where(model.pinned, clean, noisy), time.to(device)


def denoising_loss(
    windows: Windows,
    batch: int,
    weights: Tensor,
    slope: Tensor | None = None,
    penalty: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Loss:
    """The squared error of the clean estimate, weighted by channel; `slope` weighs that of its first differences.

    `penalty` is a further loss, of the estimate and the clean rows in the model's units.
    """

    def loss(model: Model, generator: torch.Generator) -> Tensor:
        clean, noisy, time = noised(model, windows.draw(batch, generator), generator)
        estimate, device = model(noisy, time), clean.device
        error = estimate - clean
        total = (error.square() * weights.to(device)).mean() + (penalty(estimate, clean) if penalty else 0)
        return total if slope is None else total + (error.diff(dim=-2).square() * slope.to(device)).mean()

    return loss


def train(model: Model, loss: Loss, recipe: Recipe, folder: str | Path, resume: bool = False) -> Model:
    """Train `model`, keep the averaged weights in `folder` as a model, and return them."""
    folder = Path(folder)
    average = copy.deepcopy(model).requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.rate, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
    parts: dict[str, Model | torch.optim.Optimizer] = {"model": model, "average": average, "optimizer": optimizer}

    def restore(state: dict[str, Any]) -> None:
        stored = Model.load(folder).config if (folder / "config.json").exists() else model.config
        if stored.objective != model.config.objective:
            raise InputError(f"its objective is {stored.objective}, not {model.config.objective}")
        for name in ("channels", "horizon", "dt"):
            if getattr(stored, name) != getattr(model.config, name):
                raise InputError(f"it has the {name} {getattr(stored, name)}, not {getattr(model.config, name)}")
        if not np.allclose([stored.low, stored.high], [model.config.low, model.config.high]):
            raise InputError("it was trained on data of another range, so its weights would mean something else")
        for name, part in parts.items():
            part.load_state_dict(state[name])

    def save(step: int) -> None:
        store(folder / STATE, step, asdict(recipe), {name: part.state_dict() for name, part in parts.items()})
        average.config.training = {**model.config.training, **asdict(recipe), "steps": step}
        average.save(folder)

    descend(model, average, [optimizer], loss, recipe, steps_done(folder / STATE, resume, restore), save)
    return average.eval()


def descend(
    model: torch.nn.Module,
    average: torch.nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
    loss: Loss,
    recipe: Recipe,
    done: int,
    save: Callable[[int], None],
) -> None:
    """Take the recipe's steps after those that are `done`, and save now and then, and whatever ends the run.

    A batch depends only on the seed and the step, so a resumed run ends where an unbroken one does. Under `torchrun`
    each process draws a batch of its own, from a model made with the same seed, and the first process writes.
    """
    with distributed.team() as (rank, size):
        steps = range(done, recipe.steps)
        progress = tqdm(steps, "train", recipe.steps, initial=done, unit="step", mininterval=1, disable=rank > 0)
        try:
            for step in progress:
                seed = (recipe.seed * 1_000_003 + step * size + rank) % 2**63
                value = loss(model, torch.Generator().manual_seed(seed))
                model.zero_grad()
                value.backward()
                distributed.average([p.grad for p in model.parameters() if p.grad is not None], size)
                torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip, error_if_nonfinite=True, foreach=True)
                for optimizer in optimizers:
                    optimizer.param_groups[0]["lr"] = recipe.rate_at(step)
                    optimizer.step()
                with torch.no_grad():
                    torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), recipe.share_at(step))
                done = step + 1
                progress.set_postfix(loss=f"{value.item():.4f}", refresh=False)
                if done % recipe.save_every == 0 and not rank:
                    save(done)
        finally:
            if done and not rank:
                save(done)
