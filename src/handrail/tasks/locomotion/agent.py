"""The actor of a stable-baselines3 agent, rebuilt from its weights. The file's pickled objects are never loaded."""

import io
import json
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from numpy.typing import NDArray

from handrail.errors import InputError

MAX_BYTES = 2**29
ACTIVATIONS: dict[str, Any] = {"ReLU": lambda x: np.maximum(x, 0), "Tanh": np.tanh}
LAYOUTS = (
    ("actor.latent_pi", "actor.mu", "ReLU", True),
    ("actor.mu", None, "ReLU", True),
    ("mlp_extractor.policy_net", "action_net", "Tanh", False),
)
"""For SAC and TQC, TD3 and DDPG, PPO and A2C: the layers, the last one, the default activation, and tanh at the end."""


@dataclass
class Agent:
    """A perceptron from an observation to the agent's deterministic action."""

    layers: list[tuple[NDArray[np.float32], NDArray[np.float32]]]
    activation: str
    squashed: bool

    def __call__(self, observation: NDArray[Any]) -> NDArray[Any]:
        x = observation.astype(np.float32)
        for weight, bias in self.layers[:-1]:
            x = ACTIVATIONS[self.activation](x @ weight.T + bias)
        x = x @ self.layers[-1][0].T + self.layers[-1][1]
        return np.tanh(x) if self.squashed else x.clip(-1, 1)


def read_agent(path: str | Path, observations: int, actions: int) -> Agent:
    """The agent in a `.zip` that stable-baselines3 saved, which must have these sizes."""
    try:
        with ZipFile(path) as archive:
            if max(archive.getinfo(name).file_size for name in ("data", "policy.pth")) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // 2**20} MB")
            settings = json.loads(archive.read("data")).get("policy_kwargs") or {}
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)
        agent = _actor(weights, settings)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path}: its policy holds more than plain weights, and is not loaded") from error
    except (OSError, BadZipFile, KeyError, ValueError, RuntimeError, AttributeError, TypeError, EOFError) as error:
        raise InputError(f"{path} is not a stable-baselines3 agent that can be read: {error}") from error
    sizes = agent.layers[0][0].shape[1], len(agent.layers[-1][1])
    if sizes != (observations, actions):
        raise InputError(f"{path} maps {sizes[0]} observations to {sizes[1]} actions, not {observations} to {actions}")
    return agent


def _actor(weights: dict[str, torch.Tensor], settings: dict[str, Any]) -> Agent:
    for body, last, default, squashed in LAYOUTS:
        if names := [key.removesuffix(".weight") for key in weights if re.fullmatch(rf"{body}\.\d+\.weight", key)]:
            if last:
                names.append(last if f"{last}.weight" in weights else f"{last}.0")
            # The file names the activation's class in plain text, beside the pickle of it.
            activation = str(settings.get("activation_fn", default)).strip("'>").rpartition(".")[2]
            if activation not in ACTIVATIONS:
                raise ValueError(f"its activation is {activation:.40}, not {' or '.join(ACTIVATIONS)}")
            layers = [(weights[f"{n}.weight"].float().numpy(), weights[f"{n}.bias"].float().numpy()) for n in names]
            return Agent(layers, activation, squashed)
    raise ValueError("its policy is not the perceptron of SAC, TQC, TD3, DDPG, PPO or A2C")
