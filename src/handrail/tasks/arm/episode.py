"""The closed loop: look, draw a chunk through the guard, and follow it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail.constraints import Box
from handrail.errors import InputError
from handrail.filter.result import FilterReport
from handrail.hosts.attach import guard
from handrail.methods.base import Method
from handrail.models.model import Model
from handrail.robots.robot import Robot
from handrail.sampling.noise import cosine_schedule
from handrail.scene import Scene
from handrail.tasks.arm.body import robot
from handrail.tasks.arm.cameras import EYES, NOISE, DepthCamera
from handrail.tasks.arm.demonstrator import observe
from handrail.tasks.arm.geometry import CAN_HEIGHT, CHANNELS, DT, GRASP_HEIGHT, PICK, PLACE, REACH, Array, tips
from handrail.tasks.arm.scenes import FASTEST
from handrail.tasks.arm.simulator import Layout, Simulator

STEPS, WINDOW = 10, 8
"""The denoising steps for a chunk, and the rows of it that are followed."""
SECONDS = 12.0
"""The time allowed for each of reaching, picking and placing."""
NEAR = 0.02
"""How near the tip, or the can, must come to the goal."""
BOUNDS = ((-0.4, -0.95, -0.03), (1.1, 0.95, 1.3))


@lru_cache(maxsize=4)
def policy(name: str | Model | None) -> Model:
    """The bundled policy, or another that `handrail train` made for this task."""
    model = name if isinstance(name, Model) else Model.load(name or "arm")
    if model.config.task != "arm" or tuple(model.config.channels) != CHANNELS:
        raise InputError(f"the model is one of {model.config.task or 'no task'}, and not a policy for the arm")
    return model


class CameraRig:
    """The cameras, and the cloud that they keep: all that the guard knows of the world.

    Args:
        drift: how far an obstacle can move before the next chunk.
    """

    def __init__(
        self, simulator: Simulator, seed: int, drift: float, size: tuple[int, int], count: int = len(EYES)
    ) -> None:
        from handrail.clouds import Camera, LiveCloud

        self.simulator, self.random = simulator, np.random.default_rng(seed)
        self.cameras = [DepthCamera(simulator, eye, *size) for eye in EYES[:count]]
        self.cloud: LiveCloud = LiveCloud(
            [Camera(camera.intrinsics, camera.pose, noise=NOISE) for camera in self.cameras],
            resolution=0.015,
            radius=drift,
            bounds=BOUNDS,
            clock=lambda: simulator.data.time,
            reach=0.2,
            name="cameras",
        )

    def update(self, body: Robot) -> None:
        """Take a frame from each camera. The can may be touched, and the table where it stood and is to stand."""
        simulator, touchable = self.simulator, []
        if (layout := simulator.layout).can is not None:
            side = 0.16 + 2 * self.cloud.radius
            touchable = [Box([*place[:2], 0], [side, side, 0.01]) for place in (layout.can, layout.goal)]
            touchable.append(Box(simulator.can, [0.07, 0.07, CAN_HEIGHT + 0.02]))
        depths = [camera.read(self.random) for camera in self.cameras]
        self.cloud.update(depths, simulator.joints, robot=body, ignore=touchable)


@dataclass
class Episode:
    """One run of the policy in `simulator`. Its actions are offsets from the last set point."""

    simulator: Simulator
    scene: Scene
    method: str | Method = "path"
    model: str | Model | None = None
    seed: int = 0
    cameras: CameraRig | None = None
    window: int = WINDOW
    keep_unsafe: bool = False
    steps: int = STEPS
    succeeded: bool = field(default=False, init=False)
    reports: list[FilterReport] = field(default_factory=list, init=False)
    seconds: list[float] = field(default_factory=list, init=False)
    """The guard's time for each chunk, without the network's."""
    commanded: list[Array] = field(default_factory=list, init=False)
    measured: list[Array] = field(default_factory=list, init=False)
    _network: float = field(default=0.0, init=False)

    def run(self, watch: Callable[["Episode"], Any] | None = None) -> "Episode":
        """Go on until the job is done, the arm hits something or the time is up. `watch` is called at each step."""
        simulator, model, generator = self.simulator, policy(self.model), torch.Generator().manual_seed(self.seed)
        noising: dict[str, Any] = {"prediction": "flow"}
        if model.config.objective != "flow":
            schedule = cosine_schedule(model.config.steps)
            noising = {"prediction": "sample", "eta": 1.0, "clip_sample": 1.0, "alphas_cumprod": schedule}
        sampler = guard(
            self._denoise,
            self.scene,
            method=self.method,
            steps=self.steps,
            normalizer=model.normalizer,
            actions="relative",
            window=slice(0, self.window),
            dt=DT,
            time=lambda: simulator.data.time,
            current=lambda: simulator.setpoint,
            measured=lambda: simulator.joints,
            keep_unsafe=self.keep_unsafe,
            **noising,
        )
        self.commanded, self.measured = [simulator.setpoint], [simulator.joints]
        if self.cameras:  # one frame's dropouts leave holes
            self.cameras.update(robot())
            self.cameras.update(robot())
        carried, limit = False, SECONDS * (1 if simulator.layout.can is None else 2)
        while simulator.data.time < limit - DT / 2:
            holds = simulator.layout.can is not None and simulator.holds
            carried |= holds
            if simulator.layout.can is not None:
                self.scene.robot = robot(holds, bare=self.keep_unsafe)
            if self.cameras:
                self.cameras.update(robot(holds))
            noise = torch.randn((1, model.config.horizon, len(CHANNELS)), generator=generator)
            seen, self._network, start = self._observe(holds), 0.0, perf_counter()
            chunk = sampler(noise, seen, generator=generator)[0].double().numpy() + simulator.setpoint
            self.seconds.append(perf_counter() - start - self._network)
            self.reports.append(sampler.guard.report)
            for row in chunk:
                simulator.follow(row)
                self.commanded.append(row)
                self.measured.append(simulator.joints)
                self.succeeded = simulator.hit is None and self._done(carried)
                if watch:
                    watch(self)
                if simulator.hit or self.succeeded:
                    return self
        return self

    def _denoise(self, noisy: Tensor, time: Tensor, seen: Tensor) -> Tensor:
        start, model = perf_counter(), policy(self.model)
        if model.config.objective == "flow":
            share = time.view(-1, 1, 1)
            output = (noisy - model.network(noisy, time * model.config.steps - 1, seen)) / share
        else:
            output = model.network(noisy, time, seen)
        self._network += perf_counter() - start
        return output

    def _observe(self, holds: bool) -> Tensor:
        layout, joints = self.simulator.layout, self.simulator.setpoint[None]
        target, mode = layout.goal, REACH if layout.can is None else PLACE
        if layout.can is not None and not holds and not self._placed():
            target, mode = np.array([*self.simulator.can[:2], GRASP_HEIGHT]), PICK
        return torch.from_numpy(observe(joints, tips(joints), target[None], np.array([mode]))).float()

    def _done(self, carried: bool) -> bool:
        """The tip is at the goal; or the can stands there, and the fingers have let it go."""
        simulator, goal = self.simulator, self.simulator.layout.goal
        if simulator.layout.can is None:
            return bool(np.linalg.norm(simulator.tip - goal) < NEAR)
        return bool(carried and self._placed() and simulator.joints[7] > 0.028)

    def _placed(self) -> bool:
        can, goal = self.simulator.can, self.simulator.layout.goal
        return bool(np.linalg.norm((can - goal)[:2]) < NEAR and abs(can[2] - CAN_HEIGHT / 2) < 0.002)


def attempt(
    layout: Layout,
    method: str | Method,
    seed: int,
    model: str | Model | None = None,
    keep_unsafe: bool = False,
    size: tuple[int, int] = (160, 120),
    camera_count: int = len(EYES),
) -> Episode:
    """An episode, not yet run, whose guard sees only the cameras' cloud. With `none`, nothing looks at all.

    With `keep_unsafe`, the method runs as published: on the cloud alone, without the robot's limits or a fallback.
    Among moving obstacles it replans after two rows, and every point grows by as far as one can move until the arm
    has had one more row to stop in.
    """
    simulator, moving = Simulator(layout), any(item.velocity is not None for item in layout.obstacles)
    if method == "none":
        return Episode(simulator, Scene(robot=robot(bare=True)), method, model, seed, keep_unsafe=True)
    window = 2 if moving else WINDOW
    cameras = CameraRig(simulator, seed, moving * FASTEST * (window + 1) * DT, size, camera_count)
    return Episode(
        simulator, Scene([cameras.cloud], robot(bare=keep_unsafe)), method, model, seed, cameras, window, keep_unsafe
    )
