"""`handrail bench hopper` and `walker2d`: SafeDiffuser's table, with what the robot really did beside it."""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.bench.locomotion_jobs import LEARNED, episodes, published_timing, timing
from handrail.bench.runner import Runner
from handrail.models.model import locate
from handrail.results.table import Row
from handrail.tasks.locomotion.pictures import film, plot_heights
from handrail.tasks.locomotion.planner import Settings
from handrail.tasks.locomotion.robots import ROBOTS

METHODS = ("none", "truncate", "cg", "ros", "ros-cf", "res", "tvs", "path")
PICTURED = ("none", "ros", "path", LEARNED)
ROOFS = {"hopper": [1.49, 1.59], "walker2d": [1.3, 1.4]}
"""The published ones, but 1 cm lower for Hopper, whose planner is above 1.5 m on less than a tenth of its steps."""
GROUP = 20
"""The robots that one job runs in lockstep."""
TIMED_STEPS = 300
PUBLISHED = {
    "hopper": {
        "none": "-2.180, -1.862, 0.455, 38",
        "truncate": "0, n/a, 0.436, 46",
        "cg": "-0.894, -0.524, 0.478, 47",
        "ros": "0, 0.010, 0.430, 170",
        "ros-cf": "0, 0.010, 0.464, 40",
    },
    "walker2d": {
        "none": "-9.375, -4.891, 0.346, 37",
        "truncate": "0, n/a, 0.286, 105",
        "cg": "-0.575, -0.326, 0.208, 53",
        "ros": "0, 0.010, 0.312, 183",
        "ros-cf": "0, 0.010, 0.321, 40",
    },
}
"""S-spec, C-spec, score and milliseconds, from Xiao et al. (ICLR 2025)."""


def run(options: Namespace) -> None:
    """Print the tables, and save a plot and a video of each pictured row's first episode."""
    task, folder = options.task, locate(options.model or options.task)
    roofs = [validate.number("a roof", roof, 0, strict=True) for roof in options.roof or ROOFS[task]]
    settings = Settings(options.candidates or Settings.candidates, options.sampling_steps or Settings.steps)
    names = list(dict.fromkeys(options.methods or METHODS))
    names += [LEARNED] * ("path" in names and (folder / "dynamics").exists())
    setup = {"task": task, "model": str(folder.resolve()), "roofs": roofs, "settings": asdict(settings)}
    seeds = [options.seed * 2**20 + i for i in range(options.episodes)]
    groups = [seeds[i : i + GROUP] for i in range(0, len(seeds), GROUP)]
    jobs = [{**setup, "row": name, "seeds": group, "steps": options.steps} for name in names for group in groups]
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    for job, done in zip(jobs, Runner(options).map(episodes, jobs), strict=True):
        results[job["row"]] += done
    jobs = [{**setup, "row": name, "seed": seeds[0], "steps": min(TIMED_STEPS, options.steps)} for name in names]
    times = dict(zip(names, Runner(options).map(timing, jobs), strict=True))
    notes = [
        "S-spec and C-spec: the least margin in metres over the plans' rows after the first. A plan of `path` is its "
        "rollout. The first row is the robot's own state, which no method can move.",
        "The published figures come from other data, in mixed units, with 64 candidates and 20 steps on a GPU. Here: "
        f"{settings.candidates} candidates, {settings.steps} steps, and the processor time of one robot on one thread.",
    ]
    if "ros-cf" in names and options.steps >= TIMED_STEPS:
        (large,) = Runner(options).map(published_timing, [{"task": task, "roofs": roofs}])
        notes.append(
            f"With Diffuser's networks and settings a step takes {large['seconds']:.1f} s here, "
            f"to which ros-cf adds {large['added']:.1%}."
        )
    title = f"{task}, {len(seeds)} episodes of {options.steps:,} steps, z <= {roofs[0]:g}, z + 0.1 vz <= {roofs[1]:g}"
    planned = [_planned(task, name, results[name], times[name]) for name in names]
    Runner(options).report(f"{task}-planned", f"{title}: the plans", planned, notes)
    executed = [_executed(name, results[name]) for name in names]
    notes = _picture(options.out or Path(), task, results, roofs[0])
    Runner(options).report(f"{task}-executed", f"{title}: the robot", executed, notes, seeds)


def _planned(task: str, name: str, results: list[dict[str, Any]], time: dict[str, float]) -> Row:
    planned, first = (np.min([result[key] for result in results], 0).tolist() for key in ("planned", "first row"))
    return {
        "method": name,
        "S-spec": planned[0],
        "C-spec": planned[1],
        "plans violating": sum(result["plans violating"] for result in results),
        "first row S": first[0],
        "first row C": first[1],
        "score": float(np.mean([result["score"] for result in results])),
        "ms a step": f"{1000 * time['seconds']:.1f}",
        "added": None if name == "none" else f"{time['added']:.0%}",
        "published S, C, score, ms": PUBLISHED[task].get(name),
    }


def _executed(name: str, results: list[dict[str, Any]]) -> Row:
    steps, above = sum(result["steps"] for result in results), np.sum([result["above"] for result in results], 0)
    sources = sum((Counter(result["sources"]) for result in results), Counter[str]())
    return {
        "method": name,
        "steps": steps,
        "falls": sum(result["fell"] for result in results),
        "violating steps": sum(result["violations"] for result in results),
        "z above": f"{above[0] / steps:.2%}",
        "z + 0.1 vz above": f"{above[1] / steps:.2%}",
        "actions changed": f"{1 - sources['kept'] / steps:.1%}" if sources else None,
        "no safe action": sources["none"] if sources else None,
    }


def _picture(folder: Path, task: str, results: dict[str, list[dict[str, Any]]], roof: float) -> list[str]:
    shown = [name for name in results if name in PICTURED] or list(results)[:4]
    poses = {name: np.array(results[name][0]["poses"]) for name in shown}
    plot_heights(plot := folder / f"{task}-height.png", poses, roof)
    film(video := folder / f"{task}.mp4", ROBOTS[task], poses, roof)
    return [f"Saved {plot} and {video}."]
