"""Reads the checkpoints of Diffuser (Janner et al., 2022): its planners and its value models.

A checkpoint holds weights and the noise schedule. The sizes are read from the weights, and the normaliser is
recomputed from the training set.
"""

import pickle
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from handrail.errors import InputError
from handrail.models.model import Config, Model
from handrail.sampling.noise import cosine_schedule

BLOCK_NAMES = [
    (r"^time_mlp\.1", "embedding.layers.0"),
    (r"^time_mlp\.3", "embedding.layers.2"),
    (r"\.blocks\.0\.block", ".first"),
    (r"\.blocks\.1\.block", ".second"),
    (r"\.time_mlp\.1", ".shift"),
    (r"\.residual_conv", ".skip"),
    (r"^(downs|ups|blocks)\.(\d+)\.([01])\.", r"\1.\2.blocks.\3."),
    (r"\.[23]\.conv\.", ".resize."),
    (r"^final_conv\.0\.block", "head.0"),
    (r"^final_conv|^final_block", "head"),
    (r"(first|second|head\.0)\.2\.", r"\1.1."),
]
PLANNER_NAMES = [
    (r"^mid_block1", "middle.blocks.0"),
    (r"^mid_block2", "middle.blocks.1"),
    (r"^mid_attn\.fn", "middle.attention"),
    (r"\.2\.fn\.", ".attention."),
    (r"\.norm\.g$", ".norm.weight"),
    (r"\.norm\.b$", ".norm.bias"),
    (r"\.fn\.to_qkv", ".enter"),
    (r"\.fn\.to_out", ".leave"),
]
"""Each pattern in one of Diffuser's keys, and what stands for it here."""


def planner(path: Path, config: Config) -> Model:
    """The planner in a checkpoint. `config` says what its samples mean; the network and the steps are filled in."""
    weights, steps = _read(path)
    if "final_block.0.weight" in weights:
        raise InputError(f"{path} is a value model: give the planner's checkpoint, and this one with --value")
    widths = _widths(path, weights, "downs", config)
    if config.horizon % (multiple := 2 ** (len(widths) - 1)):
        raise InputError(f"this network needs a horizon that is a multiple of {multiple}, not {config.horizon}")
    network: dict[str, Any] = {"type": "unet", "widths": widths, "attention": "mid_attn.fn.norm.g" in weights}
    return _filled(path, weights, replace(config, network=network, steps=steps), PLANNER_NAMES)


def value_model(path: Path, config: Config) -> Model:
    """The value model in a checkpoint, for the planner that has this `config`."""
    weights, steps = _read(path)
    if "final_block.0.weight" not in weights:
        raise InputError(f"{path} is not a value model")
    if steps != config.steps:
        raise InputError(f"the value model has {steps} diffusion steps, and the planner {config.steps}")
    widths = _widths(path, weights, "blocks", config)
    names = [(r"^blocks", "stages")]
    for i in (1, 2):
        stage = f"stages.{len(widths)}"
        names += [(rf"^mid_block{i}", f"{stage}.blocks.0"), (rf"^mid_down{i}\.conv", f"{stage}.resize")]
        widths.append(widths[-1] // 2)
    network = {"type": "value-unet", "horizon": config.horizon, "widths": widths}
    return _filled(path, weights, replace(config, network=network), names)


def _read(path: Path) -> tuple[dict[str, Tensor], int]:
    """The averaged network's weights, and the number of diffusion steps."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not a checkpoint of plain weights, as Diffuser's state_N.pt is") from error
    state = stored.get("ema", stored.get("model", stored)) if isinstance(stored, Mapping) else None
    if not isinstance(state, Mapping) or not all(
        isinstance(state.get(key), Tensor) for key in ("alphas_cumprod", "model.time_mlp.1.weight")
    ):
        raise InputError(f"{path} is not a Diffuser checkpoint: it lacks the noise schedule or the network")
    schedule = state["alphas_cumprod"].double().flatten()
    if not torch.allclose(schedule, cosine_schedule(len(schedule)), atol=1e-3):
        raise InputError(f"{path} does not have the cosine noise schedule")
    weights = {key[6:]: value.float() for key, value in state.items() if str(key).startswith("model.")}
    if not all(value.isfinite().all() for value in weights.values()):
        raise InputError(f"{path} has weights that are NaN or infinite")
    return weights, len(schedule)


def _widths(path: Path, weights: dict[str, Tensor], stages: str, config: Config) -> list[int]:
    shapes: list[torch.Size] = []
    while (key := f"{stages}.{len(shapes)}.0.blocks.0.block.0.weight") in weights:
        shapes.append(weights[key].shape)
    if not shapes:
        raise InputError(f"{path} does not hold Diffuser's temporal network")
    if shapes[0][1] != len(config.channels):
        raise InputError(f"{path} has {shapes[0][1]} channels, and {config.task} has {len(config.channels)}")
    return [shape[0] for shape in shapes]


def _filled(path: Path, weights: dict[str, Tensor], config: Config, names: list[tuple[str, str]]) -> Model:
    config.network["embed"] = weights["time_mlp.1.weight"].shape[1]
    renamed = {}
    for key, value in weights.items():
        for pattern, ours in BLOCK_NAMES + names:
            key = re.sub(pattern, ours, key)
        renamed[key] = value.flatten() if ".norm." in key else value
    model = Model(config)
    try:
        model.network.load_state_dict(renamed)
    except RuntimeError as error:
        cause = " ".join(str(error).split()[6:])[:200]
        raise InputError(f"{path} does not fit Diffuser's network with horizon {config.horizon}: {cause}") from error
    return model.eval().requires_grad_(False)
