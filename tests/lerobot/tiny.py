"""Small policies of LeRobot's own classes for the SO-101, and a camera for them."""

from dataclasses import dataclass
from unittest import mock

import numpy as np
import torch
from lerobot.cameras import CameraConfig
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

IMAGE, SIDE, ROWS = "observation.images.top", 32, 32
GOAL = np.array([45.0, 35, 10, 45, 0, 50])
"""In LeRobot's degrees. The hand is then below the table."""
STARTS = np.array([[-65.0, -25, -10, 35, -20, 10], [-40, -5, 10, 55, 20, 40]])
STEP = 1.2
"""Degrees a row, of the joint that has furthest to go."""
SETTINGS = {
    "act": {"chunk_size": ROWS, "n_action_steps": 16, "dim_model": 32, "n_heads": 2, "dim_feedforward": 64}
    | {"n_encoder_layers": 1, "use_vae": False, "pretrained_backbone_weights": None, "dropout": 0.0},
    "diffusion": {"horizon": ROWS, "n_action_steps": 16, "down_dims": (32, 32), "num_inference_steps": 4}
    | {"noise_scheduler_type": "DDIM", "prediction_type": "sample", "pretrained_backbone_weights": None}
    | {"diffusion_step_embed_dim": 16, "spatial_softmax_num_keypoints": 2, "use_group_norm": True},
    "smolvla": {"chunk_size": ROWS, "n_action_steps": 16, "num_steps": 4, "num_vlm_layers": 2, "max_action_dim": 6}
    | {"resize_imgs_with_padding": (SIDE, SIDE), "expert_width_multiplier": 1.0, "train_expert_only": False},
}


@CameraConfig.register_subclass("blank")
@dataclass
class BlankCameraConfig(CameraConfig):
    """LeRobot looks for the camera in the package above this class's module."""

    __module__ = f"{__name__}.blank"


class BlankCamera:
    """It sees black."""

    def __init__(self, config):
        self.height, self.width, self.is_connected = config.height, config.width, False

    def connect(self):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def read_latest(self):
        return np.zeros((self.height, self.width, 3), np.uint8)


def demonstration(states, rows=ROWS):
    """(batch, row, joint): straight to the goal, from `states` (batch, joint)."""
    ways = GOAL - states
    shares = STEP * np.arange(2, rows + 2)[:, None] / np.abs(ways).max(1)[:, None, None]
    return states[:, None] + ways[:, None] * shares.clip(max=1)


def build(name, backbone=None, spread=None, **settings):
    """An untrained policy and its processors. Its actions lie within about a `spread` of the goal, if one is given."""
    torch.manual_seed(0)
    inputs = {"observation.state": PolicyFeature(FeatureType.STATE, (6,))}
    inputs[IMAGE] = PolicyFeature(FeatureType.VISUAL, (3, SIDE, SIDE))
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (6,))}
    settings = SETTINGS[name] | ({"vlm_model_name": backbone} if name == "smolvla" else {}) | settings
    config = make_policy_config(name, input_features=inputs, output_features=outputs, device="cpu", **settings)
    low, high = np.minimum(STARTS[0], GOAL) - 25, np.maximum(STARTS[1], GOAL) + 25
    statistics = {
        "observation.state": _statistics(low, high),
        IMAGE: _statistics(*np.ones((2, 3, 1, 1)) * [[[[-1]]], [[[1]]]]),
    }
    statistics["action"] = _statistics(low, high) if spread is None else _statistics(GOAL - spread, GOAL + spread)
    return get_policy_class(name)(config).eval(), *make_pre_post_processors(config, dataset_stats=statistics)


def _statistics(low, high):
    values = {"min": low, "max": high, "mean": (low + high) / 2, "std": (high - low) / 4}
    return {name: torch.tensor(own, dtype=torch.float32) for name, own in values.items()}


def train(policy, preprocessor, steps, batch=32):
    """Imitate `demonstration`. The camera sees nothing, so its encoder is run once."""
    random, name = np.random.default_rng(0), policy.name
    optimizer = torch.optim.AdamW(policy.parameters(), 3e-3, weight_decay=0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps, pct_start=0.1)
    with _seeing_once(policy):
        for _ in range(steps):
            starts = random.uniform(*STARTS, (batch, 6))
            states = starts + (GOAL - starts) * random.random((batch, 1)) + random.normal(0, 8, (batch, 6))
            seen = {"observation.state": torch.tensor(states).float(), IMAGE: torch.zeros(batch, 3, SIDE, SIDE)}
            if name == "diffusion":
                seen = {key: torch.stack([own, own], 1) for key, own in seen.items()}
            seen |= {"action": torch.tensor(demonstration(states)).float(), "task": ["reach"] * batch}
            loss = policy(preprocessor(seen) | {"action_is_pad": torch.zeros(batch, ROWS, dtype=torch.bool)})[0]
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    return loss.item()


def _seeing_once(policy):
    if policy.name == "smolvla":
        owner, name = policy.model.vlm_with_expert, "embed_image"
    elif policy.name == "act":
        owner, name = policy.model.backbone, "forward"
    else:
        encoder = policy.diffusion.rgb_encoder
        owner, name = encoder[0] if isinstance(encoder, torch.nn.ModuleList) else encoder, "forward"
    encode, kept = getattr(owner, name), []

    def cached(images):
        if not kept:
            with torch.no_grad():
                kept.append(encode(images))
        return kept[0]

    return mock.patch.object(owner, name, cached)
