"""A trajectory model: a network that predicts the clean sample, and what its samples mean."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from handrail import validate
from handrail.errors import InputError, require, unknown
from handrail.io.atomic import replacing, write_json
from handrail.models.atlas import Atlas
from handrail.models.mlp import ResidualMlp
from handrail.models.transition import TransitionMlp
from handrail.models.unet import TemporalUnet
from handrail.models.value import ValueConvolution, ValueMlp
from handrail.normalizer import Normalizer
from handrail.sampling.noise import CLEAN, Level, cosine_schedule

FORMAT = 1
BUNDLED = Path(__file__).parent.parent / "bundled"
NETWORKS: dict[str, type[nn.Module]] = {
    "unet": TemporalUnet,
    "atlas": Atlas,
    "mlp": ResidualMlp,
    "value-unet": ValueConvolution,
    "value-mlp": ValueMlp,
    "transition": TransitionMlp,
}
OBJECTIVES = ("diffusion", "flow")
MAX_STEPS = 2**16
"""The most rows in a sample, and the most steps in a schedule."""


@dataclass
class Config:
    """The content of `config.json`."""

    network: dict[str, Any]
    """`type`, one of `NETWORKS`, and the arguments of that class."""
    channels: list[str]
    low: list[float]
    high: list[float]
    """Samples are scaled to [-1, 1] by these limits."""
    horizon: int
    dt: float
    """Seconds between rows."""
    objective: str = "diffusion"
    steps: int = 256
    """The length of the cosine schedule, or the number of Euler steps of a flow."""
    pinned_rows: list[int] = field(default_factory=list)
    pinned_channels: list[str] = field(default_factory=list)
    """These entries are given, not generated. A network with a `condition` also gets them as that."""
    task: str | None = None
    clip: bool = True
    """Whether the clean estimate is kept within the limits. False where they are the mean -+ one deviation."""
    training: dict[str, Any] = field(default_factory=dict)
    """How the weights were made, for the record."""


class Model(nn.Module):
    """A denoiser with its noise schedule and normaliser. By default `config` describes its `network`."""

    def __init__(self, config: Config, network: nn.Module | None = None) -> None:
        super().__init__()
        arguments = dict(config.network)
        kind = arguments.pop("type")
        if network is None and kind not in NETWORKS:
            raise unknown("network", kind, NETWORKS)
        if config.objective not in OBJECTIVES:
            raise unknown("objective", config.objective, OBJECTIVES)
        self.config = config
        self.network = NETWORKS[kind](channels=len(config.channels), **arguments) if network is None else network
        self.normalizer = Normalizer.from_limits(config.low, config.high)
        pinned = torch.zeros(config.horizon, len(config.channels), dtype=torch.bool)
        for name in config.pinned_channels:
            pinned[config.pinned_rows, config.channels.index(name)] = True
        self.pinned: Tensor
        self.known: Tensor
        self.register_buffer("pinned", pinned, persistent=False)
        self.register_buffer("known", pinned.flatten().nonzero()[:, 0], persistent=False)

    def forward(self, sample: Tensor, time: Tensor) -> Tensor:
        """The clean estimate of `sample` (batch, horizon, channel) at the steps `time` (batch,)."""
        own = sample.to(next(self.parameters()).dtype)
        condition = own.flatten(1)[:, self.known] if self.config.network.get("condition") else None
        return self.network(own, time, condition).to(sample.dtype)

    @cached_property
    def levels(self) -> list[Level]:
        """The noise level of each step, the cleanest first."""
        steps = self.config.steps
        if self.config.objective == "flow":
            return [Level.flow((i + 1) / steps) for i in range(steps)]
        return [Level.diffusion(alpha) for alpha in cosine_schedule(steps).tolist()]

    def level(self, time: int) -> Level:
        """The noise level of a step; -1 is the clean end."""
        return self.levels[time] if time >= 0 else CLEAN

    def untrained(self) -> "Model":
        """The same network with random weights, which are the same in every call."""
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return Model(self.config).eval().requires_grad_(False)

    def save(self, folder: str | Path, half: bool = False) -> None:
        """Write `config.json` and `model.safetensors`; `half` stores the weights in half precision."""
        weights = {k: (v.half() if half else v).cpu().contiguous() for k, v in self.network.state_dict().items()}
        with replacing(Path(folder) / "model.safetensors") as scratch:
            save_file(weights, scratch)
            scratch.chmod(0o644)
        write_json(Path(folder) / "config.json", {"format": FORMAT, **asdict(self.config)})

    @classmethod
    def load(cls, name: str | Path) -> "Model":
        """Load a bundled name, a folder or a Hugging Face id. No code in the files is run."""
        folder = locate(name)
        try:
            stored = json.loads((folder / "config.json").read_bytes())
            version = stored.pop("format", None)
            if version != FORMAT:
                raise InputError(f"its config.json has format {version}, and this release reads format {FORMAT}")
            config, weights = _checked(Config(**stored)), load_file(folder / "model.safetensors")
            if not all(tensor.isfinite().all() for tensor in weights.values()):
                raise InputError("its weights hold NaN or infinity")
            with torch.random.fork_rng([]):
                model = cls(config)
            model.network.load_state_dict(weights)
        except Exception as error:  # a network's constructor may raise anything for arguments that make no sense
            raise InputError(f"{name} is not a Handrail model: {' '.join(str(error).split())[:200]}") from error
        return model.eval().requires_grad_(False)


def _checked(config: Config) -> Config:
    """A stored configuration, unless one of its values could only fail later."""
    channels = validate.names("channels", config.channels)
    if (validate.vector("low", config.low, len(channels)) > validate.vector("high", config.high, len(channels))).any():
        raise InputError("low must not be above high")
    validate.integer("horizon", config.horizon, 1, MAX_STEPS)
    validate.integer("steps", config.steps, 1, MAX_STEPS)
    validate.number("dt", config.dt, 0, strict=True)
    validate.flag("clip", config.clip)
    if not isinstance(config.task, str | None) or not isinstance(config.training, dict):
        raise InputError("task must be a name, and training a table")
    return config


def locate(name: str | Path) -> Path:
    """The folder that a model's name stands for, downloaded if it is a Hugging Face id."""
    if not isinstance(name, str | PathLike):
        raise InputError(f"a {type(name).__name__} is not a model: wrap your own network in handrail.WrappedModel")
    bundled = sorted(path.name for path in BUNDLED.iterdir() if path.is_dir())
    if (Path(name) / "config.json").is_file():
        return Path(name)
    if str(name) in bundled:
        return BUNDLED / name
    if Path(name).exists():
        raise InputError(f"{name} is not a model folder: it holds no config.json")
    owner, _, repository = str(name).partition("/")
    if not repository or "/" in repository or not owner.strip(".") or Path(owner).exists():
        raise unknown("model", str(name), bundled)
    hub = require("huggingface_hub", "hub")
    try:
        return Path(hub.snapshot_download(str(name), allow_patterns=["*config.json", "*model.safetensors"]))
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is neither a folder nor a Hugging Face model that could be fetched") from error
