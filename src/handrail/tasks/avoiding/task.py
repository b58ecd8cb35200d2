"""D3IL's avoiding as a task."""

from argparse import Namespace

import numpy as np

from handrail.checking import check
from handrail.scene import Scene
from handrail.tasks.avoiding.demonstrations import CHANNELS, DT, read_episodes
from handrail.tasks.base import Outcome, Task
from handrail.trajectory import Trajectory

HORIZON, JITTER, STEPS = 32, 0.008, 8000
"""The rows that the policy predicts, the metres by which training displaces it, and the steps of that."""


class Avoiding(Task):
    """The constraints bind the rod's tip. It starts where D3IL's simulator puts it."""

    channels = CHANNELS
    model = "avoiding"

    def __init__(self, name: str) -> None:
        self.name = name

    def run(self, scene: Scene, model: str | None, method: str, seed: int, execute: bool) -> Outcome:
        from handrail.models.model import Model
        from handrail.tasks.avoiding.episode import ROWS, play
        from handrail.tasks.set_point_policy import SetPointPolicy

        episode = play(SetPointPolicy(Model.load(model or "avoiding"), scene, method, ROWS, seed))
        rows = np.array(episode.rows)
        sent, tip = (Trajectory(own, CHANNELS, DT * np.arange(len(rows))) for own in (rows[:, :2], rows[:, 2:]))
        report, details = check(scene, tip), {"reached_goal": episode.finished, "touched_pillar": episode.hit}
        return Outcome(report.status, sum(episode.seconds), report, sent, tip, report, details)

    def train(self, options: Namespace) -> None:
        from handrail.tasks.set_point_policy import train_policy

        episodes = [own[:, :2] for own in read_episodes(options.data)]
        train_policy(episodes, self.name, CHANNELS, HORIZON, DT, JITTER, STEPS, options)
