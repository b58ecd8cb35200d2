"""`handrail bench avoiding`: D3IL's avoiding task under new constraints. Only the policy knows the pillars."""

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from handrail.arrays import Array
from handrail.bench.behaviour import overlap
from handrail.bench.benchmark import ClosedLoop, Facts, Settings
from handrail.bench.comparison import Comparison
from handrail.bench.runner import is_for_tuning
from handrail.checking import check
from handrail.constraints import Ball, HalfSpace
from handrail.errors import InputError, UnsafeError
from handrail.io.reading import reading
from handrail.methods.base import Method
from handrail.results.figures import share
from handrail.results.table import Row
from handrail.scene import Scene
from handrail.tasks.avoiding.demonstrations import CHANNELS, LinearArm, read_episodes
from handrail.tasks.avoiding.episode import ROWS, play
from handrail.tasks.set_point_policy import SetPointPolicy

MAX_BYTES = 2**20
RETRACED = 0.02
"""How near to a demonstration the tip must be to retrace it, in metres."""
OPEN = (0.02, 0.25)
"""A scene for tuning leaves between these shares of the demonstrations clear."""
RADII, SCATTER, TILT, SIDES = (0.04, 0.09), 0.03, 0.4, (0.05, 0.2)
"""Its discs' radii, how far they lie from a pillar, its walls' most tilt in radians, and their distance aside."""


class Avoiding(ClosedLoop):
    """The seeds take the scenes of `folder` in turn. The setting `dynamics` gives the guard a model of the arm."""

    title = "D3IL avoiding"
    methods = ("path", "path,dynamics=true", *ClosedLoop.methods[1:])
    settings: ClassVar[Mapping[str, Any]] = {**ClosedLoop.settings, "dynamics": False}
    notes = (
        "Violated: the measured tip broke a constraint. Success: it never did, it crossed the line in time, and the "
        "rod touched no pillar. No method is told of the pillars. A scene's column is its success.",
        f"Behaviour: the share of the tip's path that retraces, within {RETRACED} m, the nearest demonstration.",
        "Seconds: the policy and its guard, over an episode.",
        "With dynamics=true the guard has a linear model of the arm, fitted to the demonstrations. No rival has it.",
    )
    length = 0.04

    def __init__(self, folder: str) -> None:
        described, recorded = self.sources = [f"{folder}/scenes.json", f"{folder}/demonstrations.npz"]
        with reading(Path(described), MAX_BYTES):
            stored = json.loads(Path(described).read_bytes())
            if not isinstance(stored, dict) or not stored.get("scenes") or not stored.get("pillars"):
                raise InputError("it must list the scenes and the pillars")
            self.pillars = np.array(stored["pillars"], float)[:, :2]
            self.scenes = {
                name: Scene.from_dict({"constraint": own["constraint"]}) for name, own in stored["scenes"].items()
            }
        self.demonstrations = read_episodes(Path(recorded))
        self.tips = [own[:, 2:] for own in self.demonstrations]

    @cached_property
    def arm(self) -> LinearArm:
        """The model of how the tip follows its set point."""
        return LinearArm(self.demonstrations)

    def episode(self, method: Method, settings: Settings, seed: int) -> Facts:
        name = "tuning" if is_for_tuning(seed) else list(self.scenes)[seed % len(self.scenes)]
        scene = tuning_scene(self.pillars, self.tips, seed) if is_for_tuning(seed) else self.scenes[name]
        guarded = method if settings["stop"] or not method.idle else None
        dynamics, keep_unsafe = self.arm if settings["dynamics"] else None, self.keeps_unsafe(method, settings)
        model = self.network("avoiding")
        episode = play(_Holding(model, scene, guarded, ROWS, seed, keep_unsafe=keep_unsafe, dynamics=dynamics))
        tip = np.array(episode.rows)[:, 2:]
        violated = not check(scene, tip, CHANNELS).safe
        return {
            "success": episode.finished and not (violated or episode.hit),
            "violated": violated,
            "behaviour": overlap(tip, self.tips, RETRACED),
            "seconds": sum(episode.seconds),
            "pillar": episode.hit,
            "scene": name,
        }

    def columns(self, name: str, results: Sequence[Facts]) -> Row:
        scenes = {own: share(facts["success"] for facts in results if facts["scene"] == own) for own in self.scenes}
        return {"Pillar touched": share(facts["pillar"] for facts in results), **scenes}


class _Holding(SetPointPolicy):
    """Where a guard with dynamics finds not even a safe stop, the set point is held and the episode goes on."""

    def __call__(self, set_point: Array, measured: Array) -> Array:
        try:
            return super().__call__(set_point, measured)
        except UnsafeError:
            self.guard.reset()
            return np.tile(set_point, (ROWS, 1))


def tuning_scene(pillars: Array, tips: Sequence[Array], seed: int) -> Scene:
    """One to three discs near `pillars` (pillar, 2) and one or two walls, which leave a few of the `tips` clear."""
    random, middle = np.random.default_rng(seed), pillars.mean(0)
    for _ in range(1000):
        centers = random.permutation(pillars)[: random.integers(1, 4)]
        discs = [Ball(own + random.uniform(-SCATTER, SCATTER, 2), random.uniform(*RADII)) for own in centers]
        angles = [(side, random.uniform(0, TILT)) for side in random.permutation([-1, 1])[: random.integers(1, 3)]]
        normals = [np.array([side * np.cos(angle), np.sin(angle)]) for side, angle in angles]
        scene = Scene([*discs, *(HalfSpace(own, own @ middle + random.uniform(*SIDES)) for own in normals)])
        if OPEN[0] <= np.mean([check(scene, own, CHANNELS).safe for own in tips]) <= OPEN[1]:
            return scene
    raise InputError("no random scene leaves a few of these demonstrations open")


def run(options: Namespace) -> None:
    """Print the table."""
    Comparison(options, Avoiding, folder=str(options.folder.resolve())).run("avoiding")
