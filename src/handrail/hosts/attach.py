"""`handrail.guard`: picks the host for what it is given."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import torch

from handrail import validate
from handrail.errors import InputError, unknown
from handrail.filter.safety_filter import default_channels
from handrail.hosts.function import GuardedSampler
from handrail.hosts.guard import Guard
from handrail.hosts.layout import SampleLayout
from handrail.hosts.scheduler import GuardedScheduler, SchedulerHost
from handrail.hosts.units import Units
from handrail.methods import get_method
from handrail.methods.base import Method
from handrail.scene import Scene

SETTINGS = tuple(field.name for field in fields(Guard) if field.init)[3:]
LAYOUT = ("normalizer", "window", "pinned", "channels_first")
OPTIONS = {
    "lerobot": ("preprocessor", "postprocessor"),
    "policy": ("normalizer", "window"),
    "scheduler": LAYOUT,
    "function": (*LAYOUT, "prediction", "steps", "alphas_cumprod", "eta", "clip_sample"),
}


def guard(
    target: Any,
    scene: Scene | Sequence[Scene] | str | Path,
    channels: Sequence[str] | None = None,
    method: str | Method = "path",
    **options: Any,
) -> Any:
    """Make a scheduler, a policy or a denoising function obey `scene`. The result's `.guard` holds the reports.

    Args:
        target: a diffusers scheduler, which gives a drop-in scheduler; a LeRobot policy, or any other that has a
            `noise_scheduler`, which is guarded in place and returned; or a function, which gives a `GuardedSampler`.
        scene: a scene, its file, or a scene for each member of a batch.
        channels: the names of the first action columns. By default the joints of the scene's robot.
        options: the settings of `Guard`, and these:
            `preprocessor` and `postprocessor`, for LeRobot;
            `normalizer`, a `Normalizer` or an object with `unnormalize`; with none, samples are in physical units;
            `window`, the slice of rows that are executed;
            `pinned`, (time, column), true for entries that the caller holds fixed;
            `channels_first`, for samples that are (batch, channel, time);
            and, for a function, those of `GuardedSampler`.
    """
    kind = _kind(target)
    for name in options.keys() - {*SETTINGS, *OPTIONS[kind]}:
        raise unknown(f"option for a {kind}:", name, [*OPTIONS[kind], *SETTINGS])
    scene = Scene.load(scene) if isinstance(scene, str | Path) else scene
    settings = {name: options.pop(name) for name in SETTINGS if name in options}
    state = Guard(scene, _channels(scene, settings) if channels is None else channels, get_method(method), **settings)
    if "window" in options:
        validate.window(options["window"])
    if kind in ("lerobot", "policy"):
        from handrail.hosts import lerobot, policy

        try:
            (lerobot.attach if kind == "lerobot" else policy.attach)(target, state, **options)
        except Exception:
            state.remove()
            raise
        state.patch(target, "guard", state)
        return target
    units, window = Units.of(options.pop("normalizer", None), len(state.channels)), options.pop("window", slice(None))
    pinned = None if (mask := options.pop("pinned", None)) is None else torch.as_tensor(mask, dtype=torch.bool)
    first = None if (given := options.pop("channels_first", None)) is None else validate.flag("channels_first", given)
    layout = SampleLayout(units, window, pinned, first)
    if kind == "function":
        return GuardedSampler(target, state, layout, **options)
    host = SchedulerHost(target, state, partial(state.begin, layout=layout))
    if state.method.needs_denoiser or state.deadline is not None:
        need = "a deadline must end the loop" if state.deadline else "this method calls the network"
        raise InputError(f"{need}, which a scheduler cannot: guard the policy or the denoising function")
    return GuardedScheduler(host)


def _kind(target: Any) -> str:
    if isinstance(existing := getattr(target, "guard", None), Guard) and not existing.removed:
        raise InputError("this is guarded already: change its guard's scene, or call guard.remove() first")
    if any(cls.__module__.startswith("lerobot.") for cls in type(target).__mro__):
        return "lerobot"
    if hasattr(target, "noise_scheduler"):
        return "policy"
    if hasattr(target, "step") and hasattr(target, "set_timesteps"):
        return "scheduler"
    if callable(target):
        return "function"
    raise InputError(f"{type(target).__name__} is not a scheduler, a policy or a denoising function")


def _channels(scene: Scene | Sequence[Scene], settings: dict[str, Any]) -> Sequence[str]:
    first = scene[0] if isinstance(scene, Sequence) and scene else scene
    return default_channels(first if isinstance(first, Scene) else Scene(), settings.get("dynamics"))
