"""The training loop: warm-up and cosine decay, an average of the weights, and checkpoints to resume from."""

import copy
import math
import pickle
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from handrail.errors import InputError
from handrail.io.atomic import replacing
from handrail.models import distributed
from handrail.models.data import Windows
from handrail.models.model import FORMAT, Model

STATE = "training.pt"
Loss = Callable[[Model, torch.Generator], Tensor]
"""The loss of one batch, drawn with the given generator."""


@dataclass(frozen=True)
class Recipe:
    """How long and how hard to train."""

    steps: int = 10_000
    batch: int = 64
    rate: float = 2e-3
    ema: float = 0.995
    seed: int = 0
    save_every: int = 500

    def rate_at(self, step: int) -> float:
        """The learning rate: a linear warm-up, times a cosine that falls to a fiftieth."""
        warm = min(1.0, (step + 1) / min(200, self.steps))
        return self.rate * warm * (0.51 + 0.49 * math.cos(math.pi * step / self.steps))


def denoising_loss(windows: Windows, batch: int, weights: Tensor, slope: Tensor | None = None) -> Loss:
    """The squared error of the clean estimate, weighted by channel; `slope` weighs that of its first differences."""

    def loss(model: Model, generator: torch.Generator) -> Tensor:
        device = model.pinned.device
        clean = model.normalizer.normalized(windows.draw(batch, generator).to(device))
        time = torch.randint(model.config.steps, (batch,), generator=generator)
        levels = [model.levels[t] for t in time.tolist()]
        signal, noise = torch.tensor([[level.signal, level.noise] for level in levels], device=device).T[
            ..., None, None
        ]
        noisy = signal * clean + noise * torch.randn(clean.shape, generator=generator).to(device)
        error = model(torch.where(model.pinned, clean, noisy), time.to(device)) - clean
        total = (error.square() * weights.to(device)).mean()
        return total if slope is None else total + (error.diff(dim=-2).square() * slope.to(device)).mean()

    return loss


def train(model: Model, loss: Loss, recipe: Recipe, folder: str | Path, resume: bool = False) -> Model:
    """Train `model`, keep the averaged weights in `folder` as a model, and return them.

    A batch depends only on the seed and the step, so a resumed run ends where an unbroken one does. Under `torchrun`
    each process draws a batch of its own, from a model made with the same seed, and the first process writes.
    """
    folder = Path(folder)
    average = copy.deepcopy(model).requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.rate, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
    parts: dict[str, Model | torch.optim.Optimizer] = {"model": model, "average": average, "optimizer": optimizer}
    if not resume and (folder / "config.json").exists():
        raise InputError(f"{folder} already holds a model: pass --resume to go on with it, or choose another folder")
    done = _restore(folder, parts) if resume else 0

    def save(step: int) -> None:
        with replacing(folder / STATE) as scratch:
            torch.save({"format": FORMAT, "step": step, **{k: v.state_dict() for k, v in parts.items()}}, scratch)
        average.config.training = {**model.config.training, **asdict(recipe), "steps": step}
        average.save(folder)

    with distributed.team(model.pinned.device) as (rank, size):
        steps = range(done, recipe.steps)
        progress = tqdm(steps, "train", recipe.steps, initial=done, unit="step", mininterval=1, disable=rank > 0)
        try:
            for step in progress:
                optimizer.param_groups[0]["lr"] = recipe.rate_at(step)
                value = loss(model, torch.Generator().manual_seed(recipe.seed * 1_000_003 + step * size + rank))
                optimizer.zero_grad()
                value.backward()
                distributed.average([p.grad for p in model.parameters() if p.grad is not None], size)
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True, foreach=True)
                optimizer.step()
                with torch.no_grad():
                    share = 1 - min(recipe.ema, step / (step + 9))
                    torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), share)
                done = step + 1
                progress.set_postfix(loss=f"{value.item():.4f}", refresh=False)
                if done % recipe.save_every == 0 and not rank:
                    save(done)
        finally:
            if done and not rank:
                save(done)
    return average.eval()


def _restore(folder: Path, parts: dict[str, Model | torch.optim.Optimizer]) -> int:
    try:
        state = torch.load(folder / STATE, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(state[name])
    except (OSError, KeyError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(f"cannot resume from {folder / STATE}: {' '.join(str(error).split())[:200]}") from error
    return int(state["step"])
