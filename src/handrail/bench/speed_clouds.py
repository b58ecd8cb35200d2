"""Times the camera's scene update, cloud queries beside scipy's cKDTree, and clouds of up to five million points."""

import multiprocessing
import re
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from handrail.bench.timing import once, seconds
from handrail.clouds import Camera, Cloud, LiveCloud
from handrail.constraints import Ball
from handrail.results.table import Row
from handrail.tasks.arm.body import robot
from handrail.tasks.arm.cameras import EYES, NOISE, DepthCamera
from handrail.tasks.arm.episode import BOUNDS
from handrail.tasks.arm.geometry import pose_over
from handrail.tasks.arm.scenes import draw
from handrail.tasks.arm.simulator import Simulator


def rows(quick: bool) -> list[Row]:
    """Median times. `quick` leaves out the largest clouds."""
    layout = draw("clutter", 2)
    spheres = robot().centers(np.linspace(layout.start, pose_over(layout.goal), 60))[..., None, :]
    sizes = (1_000, 10_000, 100_000) if quick else (1_000, 10_000, 100_000, 500_000, 1_000_000, 5_000_000)
    return [*_cameras(Simulator(layout), spheres, 5 if quick else 25), *_sizes(sizes, spheres)]


def _cameras(simulator: Simulator, spheres: np.ndarray, frames: int) -> Iterator[Row]:
    """Each frame has new noise, and goes through every filter. In the last case a wall fills the empty pixels."""
    random, target = np.random.default_rng(0), [Ball(simulator.layout.goal, 0.05)]
    for count, size, wall in ((3, (160, 120), False), (1, (640, 480), False), (1, (640, 480), True)):
        eyes = [DepthCamera(simulator, eye, *size) for eye in EYES[:count]]
        cameras = [Camera(eye.intrinsics, eye.pose, noise=NOISE) for eye in eyes]
        cloud, times = LiveCloud(cameras, robot(), bounds=None if wall else BOUNDS), []
        for _ in range(frames + 1):
            depths = [eye.read(random) for eye in eyes]
            for depth in depths if wall else ():
                depth[np.isinf(depth)] = random.normal(2.5, NOISE * 2.5**2, np.isinf(depth).sum())
            times.append(1e3 * once(cloud.update, depths, simulator.joints, ignore=target))
        case = f"{count} x {size[0]}x{size[1]}{', a wall behind' * wall}, {len(cloud.radii):,} voxels"
        yield {"job": "camera update", "size": case, "ms": statistics.median(times[1:])}
        if count == 1 and not wall:
            yield from (_query(cloud, part, f"{len(cloud.radii):,} voxels") for part in (spheres[:16], spheres))


def _query(cloud: Cloud, spheres: np.ndarray, size: str) -> Row:
    """The peer searches the same centres, and gives no gradient. It gets the better of its two ways to build."""
    flat, centers = spheres.reshape(-1, 3), cloud.centers
    trees = (cKDTree(centers, balanced_tree=way, compact_nodes=way) for way in (True, False))
    peer = min(1e3 * seconds(tree.query, flat) for tree in trees)
    own = 1e3 * seconds(cloud.linearize, spheres)
    case = f"{len(flat):,} on {size}"
    return {"job": "cloud query", "size": case, "ms": own, "peer": "cKDTree", "peer ms": peer, "ratio": peer / own}


def _sizes(sizes: tuple[int, ...], spheres: np.ndarray) -> Iterator[Row]:
    spent = {}
    for count in sizes:
        points = _room(count)
        cloud = Cloud(points)
        spent[count] = 1e3 * seconds(Cloud, points)
        row: Row = {"job": "cloud from points", "size": f"{count:,}", "ms": spent[count]}
        if count // 10 in spent:
            row["growth for 10x"] = spent[count] / spent[count // 10]
        if count >= 10**6:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                row["peak MB"] = pool.submit(_peak, count).result()
        yield row
        yield _query(cloud, spheres[:16], f"{count:,} points")


def _room(count: int) -> np.ndarray:
    """Points in random order on a table, a slanted wall and a post, with a millimetre of noise."""
    random = np.random.default_rng(0)
    points = random.random((count, 3))
    table, wall, post = np.split(points, [count // 2, count * 9 // 10])
    table[:] = table * (1.4, 1.8, 0) - (0.35, 0.9, 0)
    wall[:, 0], wall[:, 1] = 0.8 + 0.3 * wall[:, 1], 1.8 * wall[:, 1] - 0.9
    post[:, 0], post[:, 1] = 0.5 + 0.05 * np.cos(2 * np.pi * post[:, 0]), 0.05 * np.sin(2 * np.pi * post[:, 0])
    points += 1e-3 * random.standard_normal(points.shape, np.float32)
    return points.take(random.permutation(count), 0)


def _peak(count: int) -> float | None:
    """The most memory, in MB, of a new process that imports all this, and makes and queries a cloud. Linux only."""
    Cloud(_room(count)).measure(_room(1000).astype(float))
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else None
