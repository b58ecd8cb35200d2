"""Times the arm's kinematics beside MuJoCo's, and the guard's correction and verdict for each chunk."""

from collections.abc import Iterator

import numpy as np

from handrail.bench.timing import seconds
from handrail.errors import require
from handrail.results.table import Row
from handrail.tasks.arm.body import robot
from handrail.tasks.arm.episode import attempt
from handrail.tasks.arm.geometry import Array, bare
from handrail.tasks.arm.scenes import STATIC, draw


def rows(quick: bool) -> list[Row]:
    """`quick` leaves out the largest batch, and plays fewer scenes."""
    return [*_kinematics((16, 1024) if quick else (1, 16, 64, 1024, 16_384)), *_chunks(1 if quick else 4)]


def _kinematics(sizes: tuple[int, ...]) -> Iterator[Row]:
    for size in sizes:
        low, high = robot().limits.T.numpy()
        joints = np.random.default_rng(0).uniform(low, high, (size, len(low)))
        for job, own, slopes in (
            ("spheres", robot().centers, False),
            ("spheres and Jacobians", robot().linearize, True),
        ):
            ours, theirs = 1e3 * seconds(own, joints), 1e3 * seconds(_mujoco, joints, slopes)
            case = {"job": job, "size": f"{size:,} poses, {len(robot().radii)} spheres", "ms": ours}
            yield {**case, "peer": "MuJoCo", "peer ms": theirs, "ratio": theirs / ours}


def _mujoco(joints: Array, slopes: bool) -> tuple[Array, Array]:
    """The same spheres by MuJoCo's kinematics. It is asked for one Jacobian a link, and numpy does the rest at once."""
    mujoco, (model, data), arm = require("mujoco", "arm"), bare(), robot()
    links = [model.body(label).id for label in arm.labels]
    local = np.vstack([own[:, :3] for link, own in arm.spheres.items() if link in arm.labels])
    origins, turns = np.empty((len(joints), model.nbody, 3)), np.empty((len(joints), model.nbody, 9))
    twists = np.empty((len(joints) * slopes, model.nbody, 2, 3, model.nv))
    for i, row in enumerate(np.hstack([joints, joints[:, -1:]])):
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        origins[i], turns[i] = data.xpos, data.xmat
        if slopes:
            mujoco.mj_comPos(model, data)
            for link in set(links):
                mujoco.mj_jacBody(model, data, *twists[i, link], link)
    arms = np.einsum("psij,sj->psi", turns[:, links].reshape(len(joints), -1, 3, 3), local)
    if slopes:
        twists = twists[:, links, 0] + np.cross(twists[:, links, 1], arms[..., None], axis=2)
    return origins[:, links] + arms, twists


def _chunks(seeds: int) -> Iterator[Row]:
    """Every chunk of whole episodes, with three cameras of 640x480."""
    attempt(draw("post", 0), "path", 0).run()  # compiles and warms up
    times, passed = [], []
    for family in STATIC:
        for seed in range(seeds):
            episode = attempt(draw(family, seed), "path", seed, size=(640, 480))
            times += episode.run().seconds
            passed += [report.outcome == "passed" for report in episode.reports]
    every = 1e3 * np.array(times)
    for name, own in (("all", every), ("corrected", every[~np.array(passed)])):
        for share, label in ((50, "median"), (95, "p95"), (100, "slowest")):
            case = f"{label} of {len(own)} chunks, {name}"
            yield {"job": "correction and verdict", "size": case, "ms": float(np.percentile(own, share))}
