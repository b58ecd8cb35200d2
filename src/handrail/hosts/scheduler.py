"""A drop-in for diffusers' schedulers that call the network once a step."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from handrail.errors import InputError
from handrail.hosts.chunk import Chunk
from handrail.hosts.eager import eager
from handrail.hosts.guard import Guard
from handrail.sampling.loop import Step, same_autocast
from handrail.sampling.noise import CLEAN, Level, Transition

DDPM, DDIM, LCM, FLOW = "DDPMScheduler", "DDIMScheduler", "LCMScheduler", "FlowMatchEulerDiscreteScheduler"
UNIPC, DPM_SINGLE = "UniPCMultistepScheduler", "DPMSolverSinglestepScheduler"
SOLVERS = ("DPMSolverMultistepScheduler", DPM_SINGLE, UNIPC)
"""Their `sigmas` are the ratio of noise to signal, or a flow's times."""
EDM = ("EDMEulerScheduler", "EDMDPMSolverMultistepScheduler")
"""Their samples hold the whole signal, and noise of the size of their `sigmas`."""
SCHEDULERS = (DDPM, DDIM, FLOW, *SOLVERS, *EDM, LCM)


class Renoised(Transition):
    """A step of LCM or of a stochastic flow: all of the next sample's noise is new."""

    @property
    def variance(self) -> float:
        return self.target.noise**2


class SchedulerHost:
    """Steers the steps of one scheduler.

    Inside a policy's guarded call it serves that call's chunk. Otherwise it starts its own with `begin`, given the
    first sample, and finishes it at the last step.
    """

    def __init__(self, scheduler: Any, guard: Guard, begin: Callable[[Tensor], Chunk] | None = None) -> None:
        self.kind = next((cls.__name__ for cls in scheduler.__class__.__mro__ if "step" in vars(cls)), None)
        if self.kind not in SCHEDULERS:
            raise InputError(f"{type(scheduler).__name__} is not supported. Choices: {', '.join(SCHEDULERS)}")
        if self.kind == FLOW and scheduler.config.get("invert_sigmas"):
            raise InputError(f"{FLOW} is not supported with invert_sigmas")
        self.scheduler, self.guard, self.begin = scheduler, guard, begin
        self.__signature__ = inspect.signature(scheduler.step)  # pipelines look for eta and generator in it
        self.network_call: tuple[Callable[..., Tensor], tuple, dict] | None = None
        self._own: tuple[Chunk, int] | None = None
        self._timesteps: Tensor | None = None
        self._levels: dict[float, tuple[int, Level, Level]] = {}

    def watch(self, network: torch.nn.Module) -> None:
        """Keep the arguments of each call of `network`, so that a method can call it again."""
        self.guard.patch(network, "forward", partial(self._forward, network.forward))

    def _forward(self, forward: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        self.network_call = forward, args, kwargs
        return forward(*args, **kwargs)

    @eager
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        chunk = self.guard.drawing
        if self.guard.removed or (chunk is None and self.begin is None):
            return self.scheduler.step(*args, **kwargs)
        if chunk is not None and not chunk.steers:
            result = self.scheduler.step(*args, **kwargs)
            chunk.go_on(result[0] if isinstance(result, tuple) else result.prev_sample)
            return result
        given = dict(zip(self.__signature__.parameters, args, strict=False), **kwargs)
        if given.get("per_token_timesteps") is not None:
            raise InputError(f"{FLOW} is not supported with per_token_timesteps")
        result = self.scheduler.step(*args, **kwargs)
        sample, (index, transition) = given["sample"], self._transition(given)
        own = self.kind in (DDPM, DDIM, LCM)  # these clip their estimate, and return it
        clean = result[1] if own else self._clean(given["model_output"], sample, transition.source)
        step = Step(sample, result[0], clean, transition, index, len(self.scheduler.timesteps))
        if self.network_call is not None:
            step.denoise = same_autocast(partial(self._denoise, sample, transition.source), sample.device)
        steered = self._alone(step) if chunk is None else chunk.steer(step)
        if steered is step.proposed and (index or len(result) == 1):
            return result
        if index and self.kind in (UNIPC, DPM_SINGLE):
            self._shift_earlier_sample(steered - step.proposed, transition)
        if isinstance(result, tuple):
            return steered, *(steered if not index else other for other in result[1:])
        result.prev_sample = steered
        for name in ("pred_original_sample", "denoised") if not index else ():  # callers take these for the result too
            if name in result:
                setattr(result, name, steered)
        return result

    def _clean(self, output: Tensor, sample: Tensor, level: Level) -> Tensor:
        if self.kind in EDM:
            return self.scheduler.precondition_outputs(sample, output, level.noise)
        prediction = "flow" if self.kind == FLOW else self.scheduler.config.prediction_type
        return level.clean(
            output, sample, prediction.removesuffix("_prediction") if "flow" in prediction else prediction
        )

    def _shift_earlier_sample(self, shift: Tensor, transition: Transition) -> None:
        """These solvers go on from a sample that they have kept, and would forget that the newest was steered."""
        name, source, target = "last_sample" if self.kind == UNIPC else "sample", transition.source, transition.target
        if self.kind == DPM_SINGLE:  # it keeps the sample from the first step of each group
            done = self.scheduler.step_index
            source = self._levels[done - self.scheduler.order_list[done - 1]][1]
        setattr(self.scheduler, name, getattr(self.scheduler, name) + shift * (source.noise / target.noise))

    def _alone(self, step: Step) -> Tensor:
        assert self.begin is not None
        chunk = self._own[0] if self._own and self._own[1] == step.index + 1 else self.begin(step.sample)
        self._own = (chunk, step.index) if step.index else None
        steered = chunk.steer(step)
        if step.index:
            return steered
        if chunk.pinned is not None:  # the caller writes these back after every step
            steered = torch.where(chunk.layout.upright(chunk.pinned), step.sample.to(steered), steered)
        return self.guard.run(chunk, lambda: steered)

    def _transition(self, given: dict[str, Any]) -> tuple[int, Transition]:
        """How many steps follow the one just made, and its levels."""
        scheduler = self.scheduler
        if scheduler.timesteps is not self._timesteps:
            self._read_schedule()
        if self.kind not in (DDPM, DDIM):
            kind = Renoised if self.kind == LCM or scheduler.config.get("stochastic_sampling") else Transition
            index, source, target = self._levels[scheduler.step_index - 1]
            return index, kind(source, target)
        if (time := float(given["timestep"])) not in self._levels:
            raise InputError(f"timestep {time:g} is not one of the scheduler's timesteps")
        index, source, target = self._levels[time]
        return index, Transition(source, target, 1.0 if self.kind == DDPM else given.get("eta", 0.0))

    def _read_schedule(self) -> None:
        """Once for all steps, since a schedule may lie on a device. All but DDPM and DDIM go by the step's number."""
        scheduler = self.scheduler
        self._timesteps, times = scheduler.timesteps, scheduler.timesteps.tolist()
        if self.kind not in (DDPM, DDIM):
            pairs = pairwise(self._numbered_levels(times))
            self._levels = {i: (len(times) - 1 - i, *pair) for i, pair in enumerate(pairs)}
            return
        alphas = scheduler.alphas_cumprod.tolist()
        following, end = [*times[1:], -1], CLEAN
        if self.kind == DDIM:
            following = [time - len(alphas) // scheduler.num_inference_steps for time in times]
            end = Level.diffusion(float(scheduler.final_alpha_cumprod))
        self._levels = {
            time: (len(times) - 1 - i, Level.diffusion(alphas[time]), Level.diffusion(alphas[to]) if to >= 0 else end)
            for i, (time, to) in enumerate(zip(times, following, strict=True))
        }

    def _numbered_levels(self, times: list[Any]) -> list[Level]:
        scheduler = self.scheduler
        if self.kind == LCM:
            return [*map(Level.diffusion, scheduler.alphas_cumprod[times].tolist()), CLEAN]
        sigmas = scheduler.sigmas.tolist()
        if self.kind == FLOW or scheduler.config.get("use_flow_sigmas"):
            return list(map(Level.flow, sigmas))
        sizes = [1.0 if self.kind in EDM else math.hypot(1, sigma) for sigma in sigmas]
        return [Level(1 / size, sigma / size) for size, sigma in zip(sizes, sigmas, strict=True)]

    def _denoise(self, seen: Tensor, level: Level, sample: Tensor) -> Tensor:
        assert self.network_call is not None
        forward, args, kwargs = self.network_call
        if not any(value is seen for value in (*args, *kwargs.values())):
            raise InputError("this policy changes the sample before its network sees it, so no method can call that")
        output = forward(
            *(sample if value is seen else value for value in args),
            **{key: sample if value is seen else value for key, value in kwargs.items()},
        )
        return self._clean(output, sample, level)


class GuardedScheduler:
    """Stands for a scheduler in every way, except that `step` is steered and `guard` holds the reports."""

    step: SchedulerHost
    guard: Guard

    def __init__(self, host: SchedulerHost) -> None:
        vars(self).update(step=host, guard=host.guard)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "step" not in vars(self):
            raise AttributeError(name)
        return getattr(self.step.scheduler, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.step.scheduler, name, value)

    def __len__(self) -> int:
        return len(self.step.scheduler)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return object.__new__, (GuardedScheduler,), vars(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.step.scheduler)
