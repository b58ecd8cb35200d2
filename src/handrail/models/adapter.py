"""A user's own network as a `Model`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from handrail import validate
from handrail.errors import InputError, unknown
from handrail.models.model import MAX_STEPS, Config, Model
from handrail.normalizer import Normalizer
from handrail.sampling.noise import PREDICTIONS, Level, diffusion_levels

FLOW_STEPS = 32
"""The most Euler steps that a planner takes with a flow, unless `steps` says otherwise."""
Network = Callable[[Tensor, Tensor], Any]


class WrappedModel(Model):
    """A network that Handrail did not train, for `Planner`. It is shared, not copied, and is put in evaluation mode.

    Args:
        network: `network(sample, time)`, for samples (batch, horizon, channel) and times (batch,). It returns a tensor
            of that shape or, as diffusers' models do, an object whose `sample` is one.
        dt: the seconds between rows.
        normalizer: from the network's units to physical ones. By default they are the same.
        scheduler: the diffusers scheduler that it was trained with, which gives the next three.
        prediction: what it returns: `sample`, `epsilon`, `v_prediction` or `flow`. A flow's time runs from 1, noise,
            to 0, and it returns d(sample)/d(time). Otherwise the time indexes `alphas_cumprod`.
        clip: whether each clean estimate is kept within -1 and 1.
        steps: a flow's Euler steps.
        pinned_rows: those that hold the scene's start and goal. With `[0]`, a scene has no goal.
        pinned_channels: the channels that they give. By default all.
        channels_first: whether it takes (batch, channel, horizon). By default only diffusers' `UNet1DModel` does.
    """

    def __init__(
        self,
        network: Network,
        channels: Sequence[str],
        horizon: int,
        dt: float,
        *,
        normalizer: Normalizer | None = None,
        scheduler: Any = None,
        prediction: str | None = None,
        alphas_cumprod: Any = None,
        clip: bool | None = None,
        steps: int = FLOW_STEPS,
        pinned_rows: Sequence[int] = (0, -1),
        pinned_channels: Sequence[str] | None = None,
        channels_first: bool | None = None,
    ) -> None:
        if not callable(network):
            raise InputError(f"the network must be a module or a function, not {network!r:.60}")
        if scheduler is not None:
            if prediction is not None or alphas_cumprod is not None:
                raise InputError("give either a scheduler, or prediction= and alphas_cumprod=")
            prediction, alphas_cumprod, clips = _settings(scheduler)
            clip = clips if clip is None else clip
        if prediction is None:
            raise InputError(f"give scheduler=, or prediction=: one of {', '.join(PREDICTIONS)}")
        if prediction not in PREDICTIONS:
            raise unknown("prediction type", prediction, PREDICTIONS)
        levels = None if prediction == "flow" else diffusion_levels(alphas_cumprod)
        names, horizon = validate.names("channels", channels), validate.integer("horizon", horizon, 2, MAX_STEPS)
        config = Config(
            {"type": type(network).__name__},
            list(names),
            *_limits(Normalizer() if normalizer is None else normalizer, len(names)),
            horizon,
            validate.number("dt", dt, 0, strict=True),
            "diffusion" if levels else "flow",
            len(levels) if levels else validate.integer("steps", steps, 1, MAX_STEPS),
            *_pinned(pinned_rows, pinned_channels, names, horizon),
            clip=clip is not None and validate.flag("clip", clip),
        )
        if channels_first is None:
            channels_first = any(kind.__name__ == "UNet1DModel" for kind in type(network).__mro__)
        super().__init__(config, _Call(network, validate.flag("channels_first", channels_first)))
        self.prediction = prediction
        self.levels = levels or self.levels
        self.to(next(self.parameters(), self.pinned).device).eval()
        self._try()

    def forward(self, sample: Tensor, time: Tensor) -> Tensor:
        """The clean estimate of `sample` (batch, horizon, channel) at the steps `time` (batch,)."""
        steps, own = time.tolist(), sample.to(next(self.parameters(), sample).dtype)
        output = self.network(own, (time + 1) / self.config.steps if self.prediction == "flow" else time).to(sample)
        if len(set(steps)) == 1:
            return self.level(steps[0]).clean(output, sample, self.prediction)
        levels: list[Level] = [self.level(step) for step in steps]
        return torch.stack([level.clean(output[i], sample[i], self.prediction) for i, level in enumerate(levels)])

    def save(self, folder: str | Path, half: bool = False) -> None:
        raise InputError("a wrapped network cannot be stored as a model, since loading a model runs no code")

    @torch.no_grad()
    def _try(self) -> None:
        """Call the network once, so that a wrong width or horizon shows here."""
        sample = torch.zeros(2, *self.pinned.shape, device=self.pinned.device)
        try:
            self(sample, torch.zeros(len(sample), dtype=torch.long, device=sample.device))
        except Exception as error:  # it is the user's code, which may raise anything
            described = f"{self.config.horizon} rows of {len(self.config.channels)} channels"
            raise InputError(f"the network fails on {described}: {' '.join(str(error).split())[:200]}") from error


class _Call(nn.Module):
    """Any network, called with and returning (batch, horizon, channel)."""

    def __init__(self, network: Network, channels_first: bool) -> None:
        super().__init__()
        self.network, self.channels_first = network, channels_first

    def forward(self, sample: Tensor, time: Tensor) -> Tensor:
        given = sample.mT if self.channels_first else sample
        output = self.network(given, time)
        output = getattr(output, "sample", output)
        if not isinstance(output, Tensor) or output.shape != given.shape:
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise InputError(f"for a sample of shape {tuple(given.shape)} it returns {found}")
        return output.mT if self.channels_first else output


def _settings(scheduler: Any) -> tuple[str, Any, bool]:
    """A diffusers scheduler's prediction, its noise schedule, and whether it clips to the unit range."""
    if not hasattr(scheduler, "alphas_cumprod") or not hasattr(scheduler, "config"):
        raise InputError(f'{type(scheduler).__name__} is no diffusion scheduler; for a flow, give prediction="flow"')
    config = scheduler.config
    clips = bool(config.get("clip_sample")) and config.get("clip_sample_range", 1.0) == 1
    return config.get("prediction_type", "epsilon"), scheduler.alphas_cumprod, clips


def _limits(normalizer: Normalizer, width: int) -> tuple[list[float], list[float]]:
    """The physical values of -1 and of 1, in each channel."""
    if not isinstance(normalizer, Normalizer):
        raise InputError(f"normalizer must be a handrail.Normalizer, not {normalizer!r:.60}")
    if any(part.shape not in ((), (1,), (width,)) for part in (normalizer.scale, normalizer.offset)):
        raise InputError(f"the normaliser must have one value for each of the {width} channels")
    low, high = normalizer.physical(torch.tensor([[-1.0] * width, [1.0] * width], dtype=torch.float64)).tolist()
    return low, high


def _pinned(
    rows: Sequence[int], channels: Sequence[str] | None, names: Sequence[str], horizon: int
) -> tuple[list[int], list[str]]:
    if not isinstance(rows, list | tuple) or any(row not in (0, -1, horizon - 1) for row in rows):
        raise InputError(f"pinned_rows may hold 0, for a start, and -1, for a goal, not {rows!r:.60}")
    pinned = names if channels is None else validate.names("pinned_channels", channels)
    for name in set(pinned) - set(names):
        raise unknown("channel", name, names)
    return sorted({int(row) % horizon for row in rows}), list(pinned) if rows else []
