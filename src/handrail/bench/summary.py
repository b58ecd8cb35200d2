"""The columns that every comparison has, and what they say of the default."""

from collections.abc import Sequence

from handrail.bench.benchmark import Facts
from handrail.bench.entrants import DEFAULT, Entrant
from handrail.plugins import with_options
from handrail.results.figures import mean, median, share, sign_test
from handrail.results.table import Row
from handrail.results.tradeoff import METHOD, SECONDS, SUCCESS, VIOLATED

Results = dict[Entrant, list[Facts]]
"""Each row's episodes. All rows start with the same seeds."""


def counted(results: Sequence[Facts]) -> list[Facts]:
    """The episodes in which a job could be done."""
    return [facts for facts in results if facts["success"] is not None]


def row(entrant: Entrant, results: Sequence[Facts]) -> Row:
    """Shares of the episodes, the mean behaviour and the median time."""
    own = counted(results)
    cells: Row = {METHOD: entrant.label, "Settings": with_options("", entrant.tuned)[1:] or None, "Episodes": len(own)}
    cells |= {VIOLATED: share(facts["violated"] for facts in own), SUCCESS: share(facts["success"] for facts in own)}
    if kept := [facts["behaviour"] for facts in own if facts.get("behaviour") is not None]:
        cells["Behaviour"] = mean(kept, percent=True)
    return cells | {SECONDS: median(facts["seconds"] for facts in own)}


def standing(results: Results, rivals: Sequence[Entrant]) -> list[str]:
    """How the default's failures compare with those of the best of the `rivals`, in the same episodes."""
    if Entrant(DEFAULT) not in results or not rivals:
        return []
    best = max(rivals, key=lambda own: sum(facts["success"] for facts in counted(results[own])))
    theirs = [not facts["success"] for facts in counted(results[best])]
    ours = [not facts["success"] for facts in counted(results[Entrant(DEFAULT)])][: len(theirs)]
    if not any(ours + theirs):
        return [f"Neither {DEFAULT} nor the best rival, {best.label}, fails in these {len(ours)} episodes."]
    verdict = "at most" if 2 * sum(ours) <= sum(theirs) else "more than"
    return [
        f"{DEFAULT} fails {verdict} half as often as the best rival, {best.label}: in {sum(ours)} of {len(ours)} "
        f"episodes against {sum(theirs)} (sign test of a difference, p = {sign_test(ours, theirs)[2]:.2g})."
    ]


def seeds(results: Results) -> list[int]:
    """Those of the longest row."""
    return [facts["seed"] for facts in max(results.values(), key=len)]


def episodes(results: Results) -> list[Row]:
    """A row for each episode, with those of its facts that are single values."""
    return [
        {METHOD: entrant.label}
        | {key: _cell(value) for key, value in facts.items() if not isinstance(value, list | dict)}
        for entrant, own in results.items()
        for facts in own
    ]


def _cell(value: object) -> object:
    return int(value) if isinstance(value, bool) else value
