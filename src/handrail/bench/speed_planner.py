"""What safety costs beside the network, on the published maze scene."""

from statistics import mean, median
from time import perf_counter

import torch
from torch import Tensor

from handrail.bench.speed_barrier import qp_of, qpth
from handrail.bench.timing import seconds
from handrail.methods import get_method
from handrail.methods.base import Method, Step
from handrail.planning import Planner
from handrail.problem import Problem
from handrail.results.table import Row
from handrail.scene import Scene
from handrail.tasks.maze.scenes import published

PLANS = 41


class Timed(Method):
    """Runs a method inside a real plan, and notes how long each of its steps takes."""

    def __init__(self, name: str) -> None:
        self.inner = get_method(name)
        self.times: list[float] = []
        self.seen: list[tuple[Step, Problem]] = []

    def step(self, step: Step, problem: Problem) -> Tensor:
        began = perf_counter()
        result = self.inner.step(step, problem)
        self.times.append(perf_counter() - began)
        self.seen.append((step, problem))
        return result


def rows(quick: bool, model: str | None = None) -> list[Row]:
    """The barrier step against the network and qpth, and a checked `path` plan against every step of `ros-cf`."""
    scene = Scene.from_dict(published())
    network = Planner(model).model_for(scene)
    steps = 16 if quick else network.config.steps
    forward: list[float] = []
    hooks = [
        network.register_forward_pre_hook(lambda *_: forward.append(-perf_counter())),
        network.register_forward_hook(lambda *_: forward.append(forward.pop() + perf_counter())),
    ]
    methods = {name: Timed(name) for name in ("ros", "ros-cf")}
    whole = {name: Planner(network, method, steps).plan(scene).seconds for name, method in methods.items()}
    for hook in hooks:
        hook.remove()
    some = methods["ros"].seen[steps // 8 :: steps // 4]
    with torch.inference_mode():
        alone = mean(seconds(methods["ros"].inner.step, *seen) for seen in some)
        peers = [qpth(*qp_of(*seen)) for seen in some]
        peer = mean(seconds(call) for call in peers if call) if all(peers) else None
    against = f"{peer / alone:.0f} x faster than qpth" if peer else "install qpth and cvxpy to compare"
    table: list[Row] = [
        {"What": "qpth on one step's QPs, repeated", "ms": peer and 1e3 * peer},
        {"What": "the whole barrier step, repeated", "ms": 1e3 * alone, "Ratio": against},
        {"What": f"the network of {model or 'maze-large'}, inside a plan", "ms": 1e3 * median(forward)},
    ]
    for name, method in methods.items():
        own = median(method.times)
        ratio = f"adds {own / median(forward):.1%} to the network"
        table.append({"What": f"the step of {name}, inside a plan", "ms": 1e3 * own, "Ratio": ratio})
    table.append({"What": f"ros-cf, a checked plan of {steps} steps", "ms": 1e3 * whole["ros-cf"]})
    for name in dict.fromkeys([model or "maze-large", "maze-large"]):
        planner = Planner(name)
        own = median(planner.plan(scene, seed).seconds for seed in range(5 if quick else PLANS))
        ratio = f"{whole['ros-cf'] / own:.0f} x faster than that ros-cf plan"
        table.append({"What": f"path with {name}, the median checked plan", "ms": 1e3 * own, "Ratio": ratio})
    return table
