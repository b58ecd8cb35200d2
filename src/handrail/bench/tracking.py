"""`handrail bench tracking`: the safety filter in front of robots whose servos it is not told."""

from argparse import Namespace
from typing import Any

from handrail.bench.runner import Runner
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.tasks.tracking.episode import ARRIVING, NEAR, RESTING, episode

ROWS: dict[str, dict[str, Any]] = {
    "default, chunks": {"single": False},
    "default, single actions": {"single": True},
    "default, policy killed": {"single": False, "killed": True},
    'tracking="exact", chunks': {"single": False, "tracking": "exact"},
    "no filter": {"single": False, "tracking": None},
}
CONTROL_SHARE = 0.2
"""The rows without the default filter take this share of the episodes."""
NOTES = (
    "Half of the robots are points, and half arms. Half pass a ball, and half press towards a wall or a table.",
    f"Arrived: within {100 * NEAR:g} cm of the goal in {ARRIVING:g} s, with no contact. Contacts are MuJoCo's.",
    f"Rests near: within {100 * NEAR:g} cm of the surface for the last of {RESTING:g} s, with no contact.",
    "Killed: the policy dies at a random moment, and the robot is sent the rest of its last result and then the stop.",
)


def _row(name: str, results: list[dict[str, Any]], killed: bool) -> Row:
    row: dict[str, Any] = {"Filter": name, "Episodes": len(results), "Contacts": sum(own["touched"] for own in results)}
    if killed:
        return row
    passing, pressing = ([own for own in results if own["presses"] == presses] for presses in (False, True))
    gaps = [own["gap"] for own in pressing if not own["touched"]]
    return row | {
        "Arrived": share(own["seconds"] is not None and not own["touched"] for own in passing),
        "Rests near": share(not own["touched"] and own["gap"] <= NEAR for own in pressing),
        "Widest gap, mm": 1000 * max(gaps) if gaps else None,
    }


def run(options: Namespace) -> None:
    """Print the table."""
    runner, rows, episodes = Runner(options), [], []
    seeds = runner.seeds(options.episodes)
    for name, settings in ROWS.items():
        own = seeds[: max(round(CONTROL_SHARE * len(seeds)), 4)] if "tracking" in settings else seeds
        jobs = [{"kind": "arm" if seed % 4 > 1 else "point", "seed": seed, **settings} for seed in own]
        results = runner.map(episode, jobs)
        rows.append(_row(name, results, "killed" in settings))
        episodes += [{"filter": name} | {key: own[key] for key in own if key != "outcomes"} for own in results]
    runner.report("tracking", "Robots that lag, ring and sag", rows, NOTES, seeds, episodes)
