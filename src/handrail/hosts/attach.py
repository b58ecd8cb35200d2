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
from handrail.hosts.eager import exclude_from_compiling
from handrail.hosts.function import GuardedSampler
from handrail.hosts.guard import Guard
from handrail.hosts.layout import SampleLayout
from handrail.hosts.robot import RobotGuard
from handrail.hosts.scheduler import GuardedScheduler, SchedulerHost
from handrail.hosts.units import Units
from handrail.methods import get_method
from handrail.methods.base import Method
from handrail.scene import Scene

SETTINGS = tuple(field.name for field in fields(Guard) if field.init)[3:]
LAYOUT = ("normalizer", "window", "pinned", "channels_first")
OPTIONS = {
    "robot": ("dt", "tracking", "log", "clock"),
    "lerobot": ("preprocessor", "postprocessor"),
    "policy": ("normalizer", "window", "n_latency_steps"),
    "scheduler": LAYOUT,
    "function": (*LAYOUT, "prediction", "steps", "alphas_cumprod", "eta", "clip_sample"),
}


def guard(
    target: Any,
    scene: Any,
    channels: Sequence[str] | None = None,
    method: str | Method = "path",
    **options: Any,
) -> Any:
    """Make a robot, a policy, a scheduler or a denoising function obey `scene`. Its `.guard` holds the reports.

    Args:
        target: a LeRobot robot, which is guarded in place, and takes only the options of `RobotGuard`;
            a diffusers scheduler, which gives a drop-in scheduler;
            a LeRobot policy, or any other that has a `noise_scheduler`, which is guarded in place and returned;
            or a function, which gives a `GuardedSampler`.
        scene: a scene, its file, or a scene for each member of a batch. Given a guarded robot, or the very scene
            that it has, a policy shares that robot's state and units.
        channels: the names of the first action columns. By default the joints of the scene's robot.
        options: the settings of `Guard`, and these:
            `preprocessor` and `postprocessor`, for LeRobot;
            `normalizer`, a `Normalizer` or an object with `unnormalize`; with none, samples are in physical units;
            `window`, the slice of rows that are executed;
            `n_latency_steps`, how many of those diffusion_policy's runner drops first;
            `pinned`, (time, column), true for entries that the caller holds fixed;
            `channels_first`, for samples that are (batch, channel, time);
            and, for a function, those of `GuardedSampler`.
    """
    kind = _kind(target)
    if kind == "robot":
        return _guard_robot(target, scene, channels, method, options)
    for name in options.keys() - {*SETTINGS, *OPTIONS[kind]}:
        raise unknown(f"option for a {kind}:", name, [*OPTIONS[kind], *SETTINGS])
    scene = Scene.load(scene) if isinstance(scene, str | Path) else scene
    settings = {name: options.pop(name) for name in SETTINGS if name in options}
    if (robot := RobotGuard.of(scene)) is not None:
        if settings.get("log") is not None:
            raise InputError("only the robot knows what was sent: give log= to its guard, and not to the policy's")
        scene, settings = robot.filter.scene, {"dt": robot.dt, "tracking": robot.tracking} | settings
    elif hasattr(scene, "send_action"):
        raise InputError("to share a robot's state, guard the robot first")
    if channels is None:
        named = getattr(getattr(target, "config", None), "action_feature_names", None) if kind == "lerobot" else None
        channels = named or (robot.units.names if robot else _channels(scene, settings))
    state = Guard(scene, channels, get_method(method), **settings)
    if robot is not None:
        state.share(robot)
    if "window" in options:
        validate.window(options["window"])
    if kind in ("lerobot", "policy"):
        from handrail.hosts import lerobot, policy

        exclude_from_compiling(always=True)
        try:
            (lerobot.attach if kind == "lerobot" else policy.attach)(target, state, **options)
        except Exception:
            state.remove()
            raise
        state.patch(target, "guard", state)
        return target
    exclude_from_compiling(always=False)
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


def _guard_robot(robot: Any, scene: Any, channels: Any, method: Any, options: dict[str, Any]) -> Any:
    if channels is not None or method != "path":
        raise InputError("a robot names its own joints, and has no denoising to steer: leave channels and method out")
    for name in options.keys() - set(OPTIONS["robot"]):
        raise unknown("option for a robot:", name, OPTIONS["robot"])
    RobotGuard(robot, scene, **options)
    return robot


def _kind(target: Any) -> str:
    if isinstance(existing := getattr(target, "guard", None), Guard | RobotGuard) and not existing.removed:
        raise InputError("this is guarded already: change its guard's scene, or call guard.remove() first")
    if hasattr(target, "send_action") and hasattr(target, "action_features"):
        return "robot"
    if any(cls.__module__.startswith("lerobot.") for cls in type(target).__mro__):
        return "lerobot"
    if hasattr(target, "noise_scheduler"):
        return "policy"
    if hasattr(target, "step") and hasattr(target, "set_timesteps"):
        return "scheduler"
    if callable(target):
        return "function"
    raise InputError(f"{type(target).__name__} is not a robot, a scheduler, a policy or a denoising function")


def _channels(scene: Scene | Sequence[Scene], settings: dict[str, Any]) -> Sequence[str]:
    first = scene[0] if isinstance(scene, Sequence) and scene else scene
    return default_channels(first if isinstance(first, Scene) else Scene(), settings.get("dynamics"))
