"""`handrail bench arm`: an arm among obstacles that only depth cameras see, judged by MuJoCo's contacts."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.bench.behaviour import overlap
from handrail.bench.benchmark import Choices, ClosedLoop, Facts, Settings
from handrail.bench.comparison import Comparison
from handrail.bench.summary import Results
from handrail.errors import unknown
from handrail.methods.base import Method
from handrail.results.figures import share, sign_test
from handrail.results.table import Row
from handrail.tasks.arm.cameras import EYES
from handrail.tasks.arm.episode import STEPS, attempt
from handrail.tasks.arm.geometry import tips
from handrail.tasks.arm.scenes import FAMILIES, STATIC, draw

ON_NOISE = ("apf-paper", "cg", "cg-eps", "ros", "res", "tvs", "finite-time")
"""These steer the noisy sample, which is still far from clean at the last of 10 steps. So they may take more."""
SIGNIFICANT = 0.05


class Arm(ClosedLoop):
    """The seeds take the `families` of scenes in turn. The setting `steps` is the denoising steps for a chunk."""

    settings: ClassVar[Mapping[str, Any]] = {**ClosedLoop.settings, "steps": STEPS}
    notes = (
        "Violated: MuJoCo found a contact. Success: the job was done in time, with none.",
        "Behaviour: the share of the tip's path that retraces, within 0.1 m, its path with no obstacles.",
        "Seconds: the whole episode, with its cameras and its simulation. A family's column is its success.",
    )

    def __init__(self, families: Sequence[str] = STATIC, cameras: int = len(EYES)) -> None:
        for family in set(families) - FAMILIES.keys():
            raise unknown("family", family, FAMILIES)
        self.families, self.title = families, f"The arm: {', '.join(families)}"
        self.cameras = validate.integer("cameras", cameras, 1, len(EYES))
        self.title += f"; cameras: {cameras}" * (cameras < len(EYES))

    def choices(self, name: str, usual: Choices) -> Choices:
        choices = super().choices(name, usual)
        if name in ON_NOISE:
            choices["steps"] = (10 * STEPS, 3 * STEPS, STEPS)
        if "last" in choices:  # before those steps the sample is too noisy to be an arm's pose
            choices["last"] = (3, 1, 10)
        if "lowered" in choices:  # a cloud's barrier is in metres
            choices["lowered"] = (0.01, 0.02, 0.04)
        return choices

    def episode(self, method: Method, settings: Settings, seed: int) -> Facts:
        number, index = divmod(seed, len(self.families))
        layout, unguarded = draw(family := self.families[index], number), method.idle and not settings["stop"]
        keep_unsafe = self.keeps_unsafe(method, settings)
        episode = attempt(
            layout, "none" if unguarded else method, number, self.network("arm"), keep_unsafe, camera_count=self.cameras
        )
        episode.steps = settings["steps"]
        hit, path = episode.run().simulator.hit, tips(np.array(episode.measured))
        return {
            "success": episode.succeeded,
            "violated": hit is not None,
            "behaviour": overlap(path, [_free_path(self.model, family, number)], self.length),
            "family": family,
            "hit while moving": hit is not None and hit.moving,
        }

    def columns(self, name: str, results: Sequence[Facts]) -> Row:
        families = self.families if len(self.families) > 1 else ()
        row = {own: share(facts["success"] for facts in results if facts["family"] == own) for own in families}
        if "moving" in self.families:
            row["Hit while moving"] = share(facts["hit while moving"] for facts in results)
        return row


def run(options: Namespace) -> None:
    """Print the table."""
    comparison = Comparison(options, Arm, families=options.families or STATIC, cameras=options.cameras)
    results = comparison.results("arm")
    comparison.report("arm", results, _gate(results))


@lru_cache(maxsize=1024)
def _free_path(model: str | None, family: str, number: int) -> Array:
    """The tip's path in the same scene without its obstacles."""
    return tips(np.array(attempt(replace(draw(family, number), obstacles=[]), "none", number, model).run().measured))


def _gate(results: Results) -> list[str]:
    """A sign test on the scenes that only one of `apf` and `apf-ungated` solves."""
    solved = {own.text: [facts["success"] for facts in rows] for own, rows in results.items() if not own.untrained}
    if not {"apf", "apf-ungated"} <= solved.keys():
        return []
    won, lost, chance = sign_test(solved["apf"], solved["apf-ungated"])
    verdict = "makes no measurable difference" if chance > SIGNIFICANT else "helps" if won > lost else "harms"
    return [f"The gate {verdict}: {won} scenes are solved only with it, and {lost} only without (p = {chance:.2g})."]
