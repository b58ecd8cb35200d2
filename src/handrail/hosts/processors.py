"""Reads the units of actions and of the robot's state from LeRobot's pre- and postprocessor."""

from typing import Any

import torch
from torch import Tensor

from handrail.errors import InputError
from handrail.hosts.units import Units, measured
from handrail.normalizer import Normalizer

ACTION, STATE = "action", "observation.state"
LIMITS = {"MIN_MAX": ("min", "max"), "QUANTILES": ("q01", "q99"), "QUANTILE10": ("q10", "q90")}
UNDERSTOOD = ("UnnormalizerProcessorStep", "AbsoluteActionsProcessorStep", "DeviceProcessorStep")


class Processors:
    """The two pipelines of a policy. The postprocessor itself gives the numbers that are checked."""

    def __init__(self, config: Any, preprocessor: Any, postprocessor: Any) -> None:
        if not (hasattr(preprocessor, "steps") and hasattr(postprocessor, "steps")):
            raise InputError(
                "a LeRobot policy keeps its statistics in its processors: give preprocessor= and postprocessor="
            )
        for step in postprocessor.steps:
            if type(step).__name__ not in UNDERSTOOD:
                raise InputError(
                    f"the postprocessor's {type(step).__name__} is not supported, so guard the robot instead. "
                    f"Choices: {', '.join(UNDERSTOOD)}"
                )
        self.postprocessor, self.width = postprocessor, config.action_feature.shape[0]
        self.action = _normalizer(config, _find(postprocessor, UNDERSTOOD[0]), ACTION, "ACTION")
        absolute = _find(postprocessor, UNDERSTOOD[1])
        self.relative = absolute.relative_step if absolute is not None and absolute.enabled else None
        self.state = None
        if getattr(config.robot_state_feature, "shape", None) == (self.width,):
            self.state = _normalizer(config, _find(preprocessor, "NormalizerProcessorStep"), STATE, "STATE")

    def units(self) -> Units:
        """For the latest observation: relative actions are offsets from the state that the preprocessor saw last."""
        if self.relative is None:
            return Units(self.action, self.postprocessor)
        if (base := self.relative.get_cached_state()) is None:
            raise InputError("the actions are relative, and the preprocessor has seen no state yet")
        mask = torch.tensor(self.relative._build_mask(self.width))
        offset = self.action.offset + (base[..., : self.width].cpu() * mask).reshape(-1, 1, self.width)
        return Units(Normalizer(self.action.scale, offset), self.postprocessor)

    def position(self, batch: dict[str, Tensor]) -> Tensor | None:
        """The robot's physical state in a preprocessed batch, if it has the actions' width."""
        if self.state is None or STATE not in batch:
            return None
        state = batch[STATE].to("cpu", torch.float64)
        return self.state.physical(state[:, -1] if state.ndim == 3 else state)


def _find(pipeline: Any, name: str) -> Any:
    return next((step for step in pipeline.steps if type(step).__name__ == name), None)


def _normalizer(config: Any, step: Any, key: str, kind: str) -> Normalizer:
    """LeRobot passes values through when their statistics are missing. Here that is an error."""
    wanted, mode = (_mode(mapping, kind) for mapping in (config.normalization_mapping, getattr(step, "norm_map", {})))
    if mode != wanted:
        raise InputError(f"the policy's config normalises {key} by {wanted}, and its processor by {mode}")
    if mode == "IDENTITY":
        return Normalizer()
    stored, names = step.state_dict(), LIMITS.get(mode, ("mean", "std"))
    if missing := [name for name in names if f"{key}.{name}" not in stored]:
        raise InputError(
            f"the processor has no {missing[0]} for {key}: load the statistics that the policy was trained with "
            "(an old checkpoint keeps them in its weights, and needs LeRobot's migration)"
        )
    first, second = (stored[f"{key}.{name}"] for name in names)
    if mode not in LIMITS and not first.any() and (second == 1).all():
        raise InputError(f"the statistics of {key} are placeholders: every mean is 0 and every deviation is 1")
    found = measured(Normalizer.from_limits(first, second) if mode in LIMITS else Normalizer(second, first))
    if key != STATE:
        return found
    # A state that was constant in training is divided by LeRobot's eps, and is not lost.
    least = (found.scale == 0) * step.eps / 2 if mode in LIMITS else step.eps
    return Normalizer(found.scale + least, found.offset + (least if mode in LIMITS else 0))


def _mode(mapping: dict[Any, Any], kind: str) -> str:
    modes = {getattr(key, "value", key): getattr(mode, "value", mode) for key, mode in mapping.items()}
    return modes.get(kind, "IDENTITY")
