"""`handrail bench pusht`: a LeRobot policy among keep-out zones that it never saw."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from handrail.bench.runner import Runner
from handrail.checking import check
from handrail.jobs import run_jobs
from handrail.plot.video import save_video
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.tasks.pusht import zones
from handrail.tasks.pusht.runner import PolicyRunner
from handrail.tasks.pusht.simulator import PUSHER, Episode, play
from handrail.tasks.pusht.video import frames

ROWS = ("none", "path", "apf", "apf-ungated", "cost", "ros", "res", "tvs", "truncate")
BLOCK = 20
"""The episodes that go through the network together."""
TIMED = 10
"""The episodes that are run again, one at a time, to time the guard."""
Centers = list[list[list[float]]]


def survey(model: str | None, seeds: list[int]) -> Centers:
    """The zones of each episode: on the path of a run with no zones, whose noise no measured run shares."""
    episodes = [Episode(seed) for seed in seeds]
    play(episodes, PolicyRunner(model, draw=1))
    return [zones.place(episode) for episode in episodes]


def measure(model: str | None, seeds: list[int], centers: Centers, method: str) -> list[dict[str, Any]]:
    """What happens in each episode. The clearance is that of the simulator's pusher."""
    episodes = [Episode(seed) for seed in seeds]
    scenes = {seed: zones.scene(own) for seed, own in zip(seeds, centers, strict=True)}
    play(episodes, pilot := PolicyRunner(model, None if method == "none" else scenes, method))
    results = []
    for episode, own in zip(episodes, centers, strict=True):
        verdict = check(zones.scene(own), episode.trace, PUSHER.actions)
        results.append(
            {
                "coverage": episode.coverage,
                "entered": not verdict.safe,
                "clearance": verdict.clearance,
                "chunks": [[report.outcome, report.safe] for report in pilot.reports[episode.seed]],
                "states": np.round(episode.states, 2).tolist(),
            }
        )
    return results


def timing(model: str | None, seeds: list[int], centers: Centers) -> list[list[float]]:
    """The CPU seconds of each chunk of the default method, and of the same chunk unguarded, at batch 1."""
    scenes = {seed: zones.scene(own) for seed, own in zip(seeds, centers, strict=True)}
    pilots = PolicyRunner(model, scenes), PolicyRunner(model)
    seconds: list[list[float]] = []

    def both(episodes: list[Episode]) -> torch.Tensor:
        spent, chunks = [0.0, 0.0], {}
        for i in (0, 1) if len(seconds) % 2 else (1, 0):
            start = time.process_time()
            chunks[i] = pilots[i](episodes)
            spent[i] = time.process_time() - start
        seconds.append(spent)
        return chunks[0]

    for seed in seeds:
        play([Episode(seed)], both)
    return seconds[2:] or seconds  # the first calls warm up


def run(options: Namespace) -> int:
    """Print the table, and save a video of the first episode in which the unguarded pusher enters a zone."""
    seeds = list(range(options.seed * 10**6, options.seed * 10**6 + options.episodes))
    jobs = [{"model": options.model, "seeds": seeds[i : i + BLOCK]} for i in range(0, len(seeds), BLOCK)]
    placed = Runner(options).map(survey, jobs)
    jobs = [job | {"centers": own} for job, own in zip(jobs, placed, strict=True)]
    centers, results = [own for block in placed for own in block], {}
    for method in dict.fromkeys(["none", *(options.methods or ROWS)]):
        count = len(seeds) if method in ("none", "path") else options.rival_episodes or len(seeds)
        blocks = Runner(options).map(measure, [job | {"method": method} for job in jobs[: -(-count // BLOCK)]])
        results[method] = [result for block in blocks for result in block][:count]
    notes = [
        f"An episode has up to {zones.COUNT} zones, {np.mean([len(own) for own in centers]):.2f} on average.",
        "Coverage is an episode's best. Zones do not touch the pusher, so `none` has the coverage with no zones.",
        "Only `path` falls back: the other methods' unsafe chunks are executed.",
    ]
    if "path" in results:
        job = {"model": options.model, "seeds": seeds[:TIMED], "centers": centers[:TIMED]}
        guarded, plain = 1000 * np.mean(run_jobs(timing, [job], workers=1)[0], axis=0)
        notes.append(
            f"A chunk takes {plain:.1f} ms unguarded and {guarded:.1f} ms with `path`: {guarded / plain - 1:+.1%} "
            f"(mean CPU time at batch 1, over {min(TIMED, len(seeds))} episodes)."
        )
    rows = [_row(method, own, results["none"]) for method, own in results.items()]
    Runner(options).report("pusht", "Push-T with keep-out zones", rows, notes)
    shown = next((i for i, result in enumerate(results["none"]) if result["entered"]), 0)
    runs = {method: own[shown]["states"] for method, own in list(results.items())[:4] if shown < len(own)}
    video = options.video or (options.out or Path()) / "pusht.gif"
    save_video(video, frames(runs, centers[shown]), 1 / PUSHER.dt)
    print(f"Saved {video}")
    return 0


def _row(method: str, results: list[dict[str, Any]], free: list[dict[str, Any]]) -> Row:
    coverage = float(np.mean([result["coverage"] for result in results]))
    reference = float(np.mean([result["coverage"] for result in free[: len(results)]]))
    chunks = [chunk for result in results for chunk in result["chunks"]]
    return {
        "method": method,
        "episodes": len(results),
        "enters a zone": share([result["entered"] for result in results]),
        "least clearance, px": min(result["clearance"] for result in results),
        "coverage": coverage,
        "of no zones": f"{coverage / reference:.1%}" if reference else None,
        "chunks corrected": share([outcome == "corrected" for outcome, _ in chunks]),
        "fallbacks": share([outcome in ("brake", "hold") for outcome, _ in chunks]),
        "unsafe": share([not safe for _, safe in chunks]),
    }
