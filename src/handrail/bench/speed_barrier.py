"""The barrier step beside outside QP solvers, which are given their rows ready-made."""

import contextlib
import io
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from handrail.bench.timing import seconds
from handrail.constraints import Ball
from handrail.methods import get_method
from handrail.methods.base import Step
from handrail.methods.qp import Status, solve
from handrail.problem import Problem
from handrail.results.table import Row
from handrail.sampling.noise import Level, Transition
from handrail.scene import Scene
from handrail.space import Space

SIZES = (
    (1, 16, 1),
    (1, 384, 2),
    (1, 2048, 2),
    (64, 384, 2),
    (1024, 16, 2),
    (1, 384, 30),
    (1, 384, 1000),
    (64, 384, 30),
    (1024, 384, 2),
)
"""Batch, horizon and constraints."""
QPTH_LIMIT = 2e7
"""qpth is left out above this many entries of its matrices."""


def qp_of(step: Step, problem: Problem) -> tuple[Tensor, Tensor]:
    """The rows (problem, row, dimension) and bounds of the QPs that `ros` solves in a step."""
    before, after = (problem.space.states(x) for x in (step.sample, step.proposed))
    h, gradient = problem.linearize(before, None, barrier=True)
    bounds = 0.01 - h - (gradient * problem.read(after - before)[..., None, :]).sum(-1)
    rows = gradient * problem.read(problem.space.normalizer.like(before)[0].expand(before.shape[-1]))
    return rows.flatten(0, 1), bounds.flatten(0, 1)


def qpth(rows: Tensor, bounds: Tensor) -> Callable[[], Tensor] | None:
    """qpth on the same QPs, called as SafeDiffuser calls it, if it is installed."""
    if not (find_spec("qpth") and find_spec("cvxpy")) or rows.shape[0] * rows.shape[1] ** 2 > QPTH_LIMIT:
        return None
    solver = import_module("qpth.qp").QPFunction(verbose=-1)
    count, _, dimension = rows.shape
    arguments = (
        torch.eye(dimension).expand(count, -1, -1),
        torch.zeros(count, dimension),
        -rows,
        -bounds,
        *[torch.empty(0)] * 2,
    )

    def call() -> Tensor:
        with contextlib.redirect_stdout(io.StringIO()):
            return solver(*arguments)

    return call


def daqp(rows: Tensor, bounds: Tensor) -> Callable[[], list[np.ndarray]] | None:
    """DAQP, a compiled active set solver, on those QPs whose answer is not plainly 0, if it is installed."""
    if not find_spec("daqp"):
        return None
    solver, a, b = import_module("daqp").solve, -rows.double().numpy(), -bounds.double().numpy()
    cost, linear = np.eye(a.shape[-1]), np.zeros(a.shape[-1])
    return lambda: [solver(cost, linear, a[i], b[i])[0] for i in np.flatnonzero(b.min(1) < 0)]


def rows(quick: bool) -> list[Row]:
    """Balls that cover about a fifth of a square, and waypoints scattered over it."""
    table, random = [], torch.Generator().manual_seed(0)
    for batch, horizon, count in SIZES[: 2 if quick else None]:
        centers = torch.rand(count, 2, generator=random) * 2 - 1
        problem = Problem(Scene([Ball(center, 0.5 / count**0.5) for center in centers]), Space(("x", "y")))
        sample = torch.rand(batch, horizon, 2, generator=random) * 2 - 1
        proposed = sample + 0.1 / count**0.5 * torch.randn(sample.shape, generator=random)
        step = Step(sample, proposed, proposed, Transition(Level.flow(0.5), Level.flow(0.4)), 20, 256)
        with torch.inference_mode():
            qps = qp_of(step, problem)
            arrays = qps[0].numpy(), qps[1].numpy()  # as the step hands them over, and as DAQP gets them
            ours, status = seconds(solve, *arrays), solve(*arrays).status
            row: Row = {"Batch": batch, "Horizon": horizon, "Constraints": count}
            row["ros step, ms"] = 1e3 * seconds(get_method("ros").step, step, problem)
            row["Its QP, ms"] = 1e3 * ours
            row["Contradictory"] = int((status == Status.CONTRADICTORY).sum())
            for name, peer in (("qpth", qpth(*qps)), ("DAQP", daqp(*qps))):
                row[f"{name} / QP"] = seconds(peer) / ours if peer else None
        table.append(row)
    return table
