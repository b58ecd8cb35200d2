"""How long guarded calls take, at worst too, beside the same host unguarded."""

import gc
import mmap
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail.bench.timing import seconds
from handrail.constraints import Ball
from handrail.hosts.attach import guard
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.scene import Scene

CALLS, QUICK_CALLS = 10_000, 40
ROWS, STEPS, WIDTH = 16, 10, 512
SIZES = ((1, 16, 1), (64, 16, 1), (1024, 16, 1), (1, 2048, 1), (1, 16, 30), (1, 16, 1000), (1, 2048, 1000))
"""Batch, horizon and constraints."""
DEADLINE = 0.02
START = (-0.9, 0.0)
STATM = Path("/proc/self/statm")


class Field(torch.nn.Module):
    """A small policy's work: an untrained MLP of a million weights, which nudges a flow towards a straight line."""

    def __init__(self) -> None:
        super().__init__()
        hidden = [layer for _ in range(4) for layer in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.Mish())]
        self.layers = torch.nn.Sequential(torch.nn.Linear(2 * ROWS, WIDTH), *hidden, torch.nn.Linear(WIDTH, 2 * ROWS))
        self.line = torch.stack([torch.linspace(-0.8, 0.8, ROWS), torch.zeros(ROWS)], -1)

    def forward(self, sample: Tensor, time: Tensor) -> Tensor:
        return (sample - self.line - 0.1 * self.layers(sample.flatten(1)).view_as(sample)) / time[:, None, None]


def rows(quick: bool) -> list[Row]:
    """One row for a control loop whose obstacle moves on every call, and one for a network that misses its deadline."""
    with torch.random.fork_rng([]), torch.inference_mode():
        torch.manual_seed(0)
        field, calls = Field(), QUICK_CALLS if quick else CALLS

        def slow(sample: Tensor, time: Tensor) -> Tensor:
            end = perf_counter() + DEADLINE / 4
            while perf_counter() < end:
                field(sample, time)
            return field(sample, time)

        return [
            _loop("moving obstacle", field, calls),
            _loop(f"deadline {1000 * DEADLINE:g} ms, slow network", slow, max(calls // 50, 3), deadline=DEADLINE),
        ]


def _loop(case: str, network: Callable[..., Tensor], calls: int, **options: Any) -> Row:
    """Each call has a new obstacle, which lies on the path about one time in four."""
    guarded, plain = (
        guard(network, Scene(), ["x", "y"], prediction="flow", steps=STEPS, current=START, tracking="exact", **options)
        for _ in "ab"
    )
    plain.guard.remove()
    random, spent, flags = np.random.default_rng(0), np.full((calls, 2), np.nan), np.zeros((calls, 3), bool)
    before = _memory()
    for call in range(-3, calls):
        if call == calls // 10:
            before = _memory()
        guarded.guard.scene = Scene([Ball(random.uniform(-0.6, 0.6, 2), 0.15)])
        guarded.guard.reset()
        noise = torch.randn(1, ROWS, 2)
        for column, sampler in enumerate((guarded, plain) if call % 10 == 0 and not options else (guarded,)):
            start = perf_counter()
            sampler(noise)
            spent[max(call, 0), column] = perf_counter() - start
        report = guarded.guard.report
        flags[max(call, 0)] = report.outcome == "corrected", report.fell_back, not report.safe
    objects, megabytes = _memory() - before
    guarded.guard.remove()
    own, unguarded = 1000 * spent[:, 0], np.nan if options else 1000 * np.nanmean(spent[:, 1])
    return {
        "guarded calls": case,
        "calls": calls,
        "p50, ms": float(np.median(own)),
        "p99, ms": float(np.percentile(own, 99)),
        "max, ms": float(own.max()),
        "unguarded, ms": float(unguarded),
        "added, ms": float(own.mean() - unguarded),
        "corrected": share(flags[:, 0].tolist()),
        "fallbacks": share(flags[:, 1].tolist()),
        "unsafe": int(flags[:, 2].sum()),
        "objects kept": int(objects),
        "memory grew, MB": float(megabytes),
    }


def sizes(quick: bool) -> list[Row]:
    """What a guard adds to a chunk that is clear of some balls, and to one that runs through them."""
    table, random = [], np.random.default_rng(0)
    for batch, horizon, count in SIZES[: 2 if quick else None]:
        radius = 0.15 / count**0.5
        scene = Scene([Ball(center, radius) for center in [(0, 0), *random.uniform(-0.7, 0.7, (count - 1, 2))]])
        row: Row = {"Batch": batch, "Horizon": horizon, "Constraints": count}
        for name, height in (("clear", 1.0), ("blocked", 0.0)):
            ends = height + random.uniform(-0.5, 0.5, (2, batch, 1, 1)) * radius
            along = np.linspace(0, 1, horizon)[:, None]
            across, up = np.broadcast_arrays(1.8 * along - 0.9, ends[0] + along * (ends[1] - ends[0]))
            line = torch.from_numpy(np.dstack([across, up]))
            guarded, plain = (
                guard(_towards, scene, ["x", "y"], prediction="flow", steps=STEPS, current=line[:, 0], tracking="exact")
                for _ in "ab"
            )
            plain.guard.remove()
            own, unguarded = (seconds(_anew, sampler, line) for sampler in (guarded, plain))
            row[f"added if {name}, ms"] = 1e3 * (own - unguarded)
        table.append(row | {"corrected": share([report.outcome == "corrected" for report in guarded.guard.reports])})
    return table


def _anew(sampler: Any, line: Tensor) -> Tensor:
    sampler.guard.reset()
    return sampler(torch.zeros_like(line), line)


def _towards(sample: Tensor, time: Tensor, line: Tensor) -> Tensor:
    return (sample - line) / time[:, None, None]


def _memory() -> np.ndarray:
    """The interpreter's live allocations and, on Linux, the resident megabytes."""
    gc.collect()
    pages = int(STATM.read_text().split()[1]) if STATM.exists() else np.nan
    return np.array([sys.getallocatedblocks(), pages * mmap.PAGESIZE / 1e6])
