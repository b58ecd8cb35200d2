"""The Push-T policy: LeRobot's DiffusionPolicy and processors, in LeRobot's own folder layout."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from handrail.errors import InputError, require
from handrail.tasks.pusht.features import features

STATE, ENVIRONMENT, ACTION = "observation.state", "observation.environment_state", "action"
BUNDLED = Path(__file__).resolve().parents[2] / "bundled" / "pusht"
HORIZON = 16


def observation(state: Tensor, previous: Tensor) -> dict[str, Tensor]:
    """What the preprocessor takes, for states (batch, 5) now and a step ago."""
    return {STATE: state[:, :2], ENVIRONMENT: features(state, previous)}


def build(statistics: dict[str, dict[str, Tensor]]) -> tuple[Any, Any, Any]:
    """An untrained policy whose actions are offsets from the pusher, with its pre- and postprocessor."""
    diffusion = require("lerobot.policies.diffusion.modeling_diffusion", "pusht")
    from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
    from lerobot.policies.diffusion.processor_diffusion import make_diffusion_pre_post_processors
    from lerobot.processor import AbsoluteActionsProcessorStep, RelativeActionsProcessorStep

    def feature(key: str, kind: Any) -> dict[str, Any]:
        return {key: PolicyFeature(kind, tuple(statistics[key]["mean"].shape))}

    config = diffusion.DiffusionConfig(
        input_features=feature(STATE, FeatureType.STATE) | feature(ENVIRONMENT, FeatureType.ENV),
        output_features=feature(ACTION, FeatureType.ACTION),
        normalization_mapping=dict.fromkeys(["STATE", "ENV", "ACTION"], NormalizationMode.MEAN_STD),
        n_obs_steps=1,
        horizon=HORIZON,
        n_action_steps=8,
        down_dims=(32, 64, 128),
        kernel_size=3,
        n_groups=4,
        diffusion_step_embed_dim=32,
        noise_scheduler_type="DDIM",
        num_inference_steps=10,
        prediction_type="sample",
        clip_sample_range=6.0,
        pretrained_backbone_weights=None,
        device="cpu",
    )
    before, after = make_diffusion_pre_post_processors(config, statistics)
    relative = RelativeActionsProcessorStep(enabled=True)
    before.steps = [*before.steps[:-1], relative, before.steps[-1]]
    after.steps = [*after.steps, AbsoluteActionsProcessorStep(enabled=True, relative_step=relative)]
    return diffusion.DiffusionPolicy(config), before, after


def load(model: str | Path | None = None, untrained: bool = False) -> tuple[Any, Any, Any]:
    """The policy in a folder or on the Hugging Face hub, by default the bundled one, with its two processors."""
    diffusion = require("lerobot.policies.diffusion.modeling_diffusion", "pusht")
    from lerobot.policies.factory import make_pre_post_processors

    source = str(BUNDLED if model in (None, "pusht") else model)
    try:
        policy = diffusion.DiffusionPolicy.from_pretrained(source).to(torch.float32)
        policy = diffusion.DiffusionPolicy(policy.config).eval() if untrained else policy
        return policy, *make_pre_post_processors(policy.config, source)
    except (OSError, ValueError) as error:
        raise InputError(f"{source} is not a LeRobot diffusion policy: {str(error).splitlines()[0]}") from error


def stacked(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """A preprocessed observation with the axis of observation steps, as `predict_action_chunk` takes it."""
    return {key: batch[key][:, None] for key in (STATE, ENVIRONMENT)}
