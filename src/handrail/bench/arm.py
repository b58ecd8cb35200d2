"""`handrail bench arm`: an arm among obstacles that only depth cameras see, judged by MuJoCo's contacts."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from handrail.bench.runner import Runner
from handrail.methods import get_method
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.tasks.arm.episode import attempt, policy
from handrail.tasks.arm.geometry import tips
from handrail.tasks.arm.scenes import FASTEST, STATIC, draw

Settings = dict[str, Any]
Results = list[dict[str, Any]]
METHODS = ("path", "none", "cost", "apf", "apf-ungated", "ros")
SCALES, REACH = (0.1, 0.3, 1.0, 3.0, 10.0), 0.05
SWEEPS: dict[str, list[Settings]] = {
    "cost": [{"scale": scale, "reach": REACH} for scale in SCALES],
    "apf": [{"scale": scale, "C": gate, "reach": REACH} for scale, gate in product(SCALES, (2.0, 20.0, 200.0))],
    "apf-ungated": [{"scale": scale, "reach": REACH} for scale in SCALES],
    "ros": [{"last": 100}, *({"last": last, "lowered": lowered} for last, lowered in product((3, 10), (0.01, 0.03)))],
}
ON_NOISE = ("apf", "apf-ungated", "ros")
"""These steer the noisy sample, which is still far from clean at the last of 10 steps. So they get all 100."""
SEEDS, TUNING = 2**20, 2**19
"""Each `--seed` has this many scenes of a family, and those for tuning start this far in."""


def run(options: Namespace) -> None:
    """Tune each rival, and then measure every method on other scenes."""
    methods, count = options.methods or METHODS, options.episodes

    def play(method: str, settings: Settings, families: Sequence[str], scenes: int, first: int = 0) -> Results:
        seeds = (options.seed * SEEDS + first + i // len(families) for i in range(scenes))
        common = {"method": method, "settings": settings, "model": options.model}
        jobs = [{"family": families[i % len(families)], "seed": seed, **common} for i, seed in enumerate(seeds)]
        return Runner(options).map(episode, jobs)

    def table(name: str, title: str, rows: list[Row], notes: Sequence[str] = ()) -> None:
        if rows:
            Runner(options).report(f"arm-{name}", title, rows, notes)

    tuned, sweep = {}, []
    for method in (method for method in methods if method in SWEEPS):
        tried = [(one, play(method, one, STATIC, options.tuning or -(-count // 15), TUNING)) for one in SWEEPS[method]]
        tuned[method] = max(tried, key=lambda pair: (_total(pair[1], "success"), -_total(pair[1], "collided")))[0]
        sweep += [{"method": method, "settings": _listed(one), **_rates(results)} for one, results in tried]
    table("sweep", "Tuning, on scenes of its own", sweep, ["The most successes win, and then the fewest collisions."])

    static = {method: play(method, tuned.get(method, {}), STATIC, count) for method in methods}
    rows = [
        {"method": method, "settings": _listed(tuned.get(method, {})), **_rates(results), **_by_family(results)}
        for method, results in static.items()
    ]
    notes = ["A family's column is its success. The rivals run as published, with no fallback.", *_gate(static)]
    table("static", "Static scenes", rows, notes)

    own = [method for method in ("none", "path") if method in methods]
    rows = [{"method": method, **_rates(play(method, {}, ["free"], -(-count // 3)))} for method in own]
    table("free", "No obstacles", rows)
    moving = {method: play(method, {}, ["moving"], -(-count // 6)) for method in own}
    rows = [
        {"method": method, **_rates(results), "while moving": _total(results, "while moving")}
        for method, results in moving.items()
    ]
    table("moving", f"A ball that drifts at up to {FASTEST:g} m/s", rows, ["The last column counts collisions."])
    if "path" in static:
        table("chunks", "The default in the static scenes", [_chunks(static["path"])])


def episode(family: str, seed: int, method: str, settings: Settings, model: str | None) -> dict[str, Any]:
    """One scene with one method."""
    chosen = get_method(method, **settings) if settings else method
    done = attempt(draw(family, seed), chosen, seed, model, keep_unsafe=method != "path")
    if method in ON_NOISE:
        done.steps = policy(model).config.steps
    done.run()
    hit, strayed = done.simulator.hit, tips(np.array(done.measured)) - tips(np.array(done.commanded))
    return {
        "family": family,
        "seed": seed,
        "success": done.succeeded,
        "collided": hit is not None,
        "while moving": hit is not None and hit.moving,
        "outcomes": [report.outcome for report in done.reports],
        "strayed": float(np.linalg.norm(strayed[:-1], axis=1).max()),
    }


def _total(results: Results, key: str) -> int:
    return sum(result[key] for result in results)


def _listed(settings: Settings) -> str:
    return ", ".join(f"{key} {value:g}" for key, value in settings.items() if key != "reach") or "-"


def _rates(results: Results) -> Row:
    shares = {key: share([result[key] for result in results]) for key in ("collided", "success")}
    return {"scenes": len(results), **shares}


def _by_family(results: Results) -> Row:
    return {name: share([result["success"] for result in results if result["family"] == name]) for name in STATIC}


def _gate(static: dict[str, Results]) -> list[str]:
    """A sign test on the scenes that only one of the two solves."""
    if not {"apf", "apf-ungated"} <= static.keys():
        return []
    from scipy.stats import binomtest

    gains = [
        gated["success"] - plain["success"] for gated, plain in zip(static["apf"], static["apf-ungated"], strict=True)
    ]
    won, lost = gains.count(1), gains.count(-1)
    chance = binomtest(won, won + lost).pvalue if won + lost else 1.0
    verdict = "makes no measurable difference" if chance > 0.05 else "helps" if won > lost else "harms"
    return [f"The gate {verdict}: {won} scenes are solved only with it, and {lost} only without (p = {chance:.2g})."]


def _chunks(results: Results) -> Row:
    outcomes = [outcome for result in results for outcome in result["outcomes"]]
    shares = {
        name: share([outcome == name for outcome in outcomes]) for name in ("passed", "corrected", "brake", "hold")
    }
    return {
        "chunks": len(outcomes),
        **shares,
        "tip's most from its set point, mm": 1e3 * max(r["strayed"] for r in results),
    }
