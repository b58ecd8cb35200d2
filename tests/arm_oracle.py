"""Random robots, constraints and paths, judged by coal's distances and by kinematics that share no code with Handrail.

Run `python tests/arm_oracle.py 20000` for a long soak.
"""

import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import coal
import numpy as np
import trimesh
from oracle import DEFECTS, box_distance, corners, rod_distance, terraces, voxel_distance, voxel_mesh
from scipy.spatial.transform import Rotation

import handrail
from handrail.checking import Checker
from handrail.geometry.tables import DEEPEST, EXACT, RATCHET, VERDICT, Settings
from handrail.robots.self_collision import SelfCollision

OBSTACLES = ("ball", "box", "cylinder", "capsule", "mesh", "cloud", "pillar", "diamond", "grid", "room")
REGIONS = ("halfspace", "in ball", "in box", "in cylinder", "in capsule")
KINDS = (*OBSTACLES, *REGIONS, "self", "origin", "in origin", "plane", "orientation", "speed", "function")
FLAT = ("pillar", "grid")
UPRIGHT = (*FLAT, "diamond")
NOISE = 2e-6
"""Of coal's distances, in metres."""
ROBOTS = 40


def pose(position, rpy=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", rpy).as_matrix(), position
    return matrix


def words(numbers):
    return " ".join(map(repr, np.ravel(numbers).tolist()))


class Link(NamedTuple):
    parent: int
    origin: np.ndarray
    axis: np.ndarray
    turns: bool
    drive: tuple[int, float, float]
    """Its channel, and the multiplier and offset of that."""
    mount: np.ndarray
    shape: coal.CollisionGeometry
    points: np.ndarray
    """Their hull, grown by `radius`, is its shape."""
    radius: float


def random_solid(random, file):
    """Its URDF tag, its shape in coal, and the points and radius that it is the hull of."""
    kind, size = random.choice(["sphere", "box", "cylinder", "mesh"]), random.uniform(0.01, [0.08, 0.1, 0.4])
    if kind == "sphere":
        return f'<sphere radius="{size[0]}"/>', coal.Sphere(size[0]), np.zeros((1, 3)), size[0]
    if kind == "box":
        return f'<box size="{words(size)}"/>', coal.Box(*size), corners(3) * size / 2, 0.0
    if kind == "cylinder":
        angles = np.linspace(0, 2 * np.pi, 400)
        rim = np.column_stack([np.cos(angles), np.sin(angles), np.ones(400)]) * [size[0], size[0], size[2]] / 2
        tag = f'<cylinder radius="{size[0] / 2}" length="{size[2]}"/>'
        return tag, coal.Cylinder(size[0] / 2, size[2]), np.vstack([rim, -rim]), 0.0
    points = (random.normal(size=(random.choice([6, 300]), 3)) * size / 4).astype(np.float32).astype(float)
    hull, vertices = trimesh.convex.convex_hull(points), coal.StdVec_Vec3s()
    hull.export(file)
    vertices.extend(np.array(hull.vertices))
    return (
        f'<mesh filename="{file.name}"/>',
        coal.Convex.convexHull(vertices, False, None),
        np.array(hull.vertices),
        0.0,
    )


class Arm:
    """A tree of two to five joints: hinges, slides, and some that mimic the first."""

    def __init__(self, seed):
        random, self.links, self.channels, text = np.random.default_rng([1, seed]), [], [], '<link name="link-1"/>'
        with tempfile.TemporaryDirectory() as folder:
            for index in range(random.integers(2, 6)):
                parent = index - 1 - (index > 1 and random.random() < 0.2)
                origin, mount = ((random.uniform(-far, far, 3), random.uniform(-3, 3, 3)) for far in (0.25, 0.15))
                axis, turns, mimic = Rotation.random(rng=random).as_matrix()[0], random.random() < 0.8, ""
                if index > 1 and random.random() < 0.25:
                    drive = 0, random.uniform(-2, 2), random.uniform(-0.3, 0.3)
                    mimic = f'<mimic joint="joint0" multiplier="{drive[1]}" offset="{drive[2]}"/>'
                else:
                    drive = len(self.channels), 1.0, 0.0
                    self.channels.append(f"joint{index}")
                tag, *solid = random_solid(random, Path(folder, f"{index}.stl"))
                self.links.append(Link(parent, pose(*origin), axis, turns, drive, pose(*mount), *solid))
                origin, mount = (f'<origin xyz="{words(own[0])}" rpy="{words(own[1])}"/>' for own in (origin, mount))
                limit = "" if turns else '<limit lower="-9" upper="9" velocity="1e6" effort="1"/>'
                text += f"""<link name="link{index}"><collision>{mount}<geometry>{tag}</geometry></collision></link>
                    <joint name="joint{index}" type="{"continuous" if turns else "prismatic"}">{origin}{limit}{mimic}
                    <parent link="link{parent}"/><child link="link{index}"/><axis xyz="{words(axis)}"/></joint>"""
            Path(folder, "arm.urdf").write_text(f'<robot name="arm">{text}</robot>')
            self.robot = handrail.Robot.load(Path(folder, "arm.urdf"), self_collision=False)

    def frames(self, joints):
        """(pose, link, 4, 4) at `joints` (pose, channel)."""
        frames = []
        for link in self.links:
            values = (joints[:, link.drive[0]] * link.drive[1] + link.drive[2])[:, None] * link.axis
            motion = np.tile(np.eye(4), (len(joints), 1, 1))
            if link.turns:
                motion[:, :3, :3] = Rotation.from_rotvec(values).as_matrix()
            else:
                motion[:, :3, 3] = values
            frames.append((frames[link.parent] if link.parent >= 0 else np.eye(4)) @ link.origin @ motion)
        return np.stack(frames, 1)

    def apart(self, frames, index, shape, places):
        """(pose,): the signed distance between a link and a shape of coal's that is at `places` (pose, 4, 4)."""
        link, request = self.links[index], coal.DistanceRequest()
        request.gjk_tolerance = request.epa_tolerance = 1e-9
        placed = (
            [coal.Transform3s(m[:3, :3], m[:3, 3]) for m in own] for own in (frames[:, index] @ link.mount, places)
        )
        return np.array(
            [
                coal.distance(link.shape, a, shape, b, request, coal.DistanceResult())
                for a, b in zip(*placed, strict=True)
            ]
        )

    def lowest(self, frames, index, function, places):
        """(pose,): the least over a link of a concave function of points in the frames `places`."""
        link = self.links[index]
        relative = np.linalg.inv(places) @ frames[:, index] @ link.mount
        return function(link.points @ relative[:, :3, :3].mT + relative[:, None, :3, 3]).min(1) - link.radius


arm = cache(Arm)


def obstacle(kind, random, center, rpy):
    """A function that makes it from common arguments, and its convex parts in coal, each with its own place."""
    size, here = 10 ** random.uniform(-2.5, -0.3, 3), np.eye(4)
    if kind == "ball":
        return lambda **k: handrail.Ball(center, size[0], **k), [(coal.Sphere(size[0]), here)]
    if kind == "box":
        return lambda **k: handrail.Box(center, size, rpy, **k), [(coal.Box(*size), here)]
    if kind == "pillar":
        return lambda **k: handrail.Box(center[:2], size[:2], rpy, **k), [(coal.Box(*size[:2], 12), here)]
    if kind == "diamond":
        vertices = coal.StdVec_Vec3s()
        vertices.extend(np.vstack([np.eye(3), -np.eye(3)]) * size[0])
        parts = [(coal.Convex.convexHull(vertices, False, None), pose((0, 0, 0), -rpy))]
        return lambda **k: handrail.Ball(center, size[0], 1, **k), parts
    if kind == "grid":
        blocked, corner = np.zeros((61, 61), bool), center - Rotation.from_euler("xyz", rpy).apply([9.15, 9.15, 0])
        blocked[30, 30:32] = blocked[31, 30] = True
        parts = [(coal.Box(0.3, 0.3, 12), pose([*(cell - 30) * 0.3, 0])) for cell in np.argwhere(blocked)]
        return lambda **k: handrail.Grid(blocked, 0.3, corner[:2], rpy[2], **k), parts
    if kind == "room":  # a region with one corner that juts in, and whose other walls are far away
        vertices, faces = voxel_mesh(np.arange(8).reshape(2, 2, 2) < 7)
        parts = [(coal.Box(9, 9, 9), pose([4.5] * 3))]
        return lambda **k: handrail.Mesh((vertices - 1, faces), center, rpy, scale=9, keep="in", **k), parts
    if kind == "cloud":
        points, radii = random.normal(0, 0.1, (5, 3)), random.uniform(1e-4, 0.02, 5)
        parts = [(coal.Sphere(radius), pose(point)) for point, radius in zip(points, radii, strict=True)]
        placed = (center + Rotation.from_euler("xyz", rpy).apply(points)).repeat(9, 0)  # enough for a tree
        return lambda **k: handrail.Cloud(placed, radii.repeat(9), **k), parts
    if kind == "mesh":
        filled, cell = terraces(random), random.uniform(0.03, 0.3)
        mesh, heights = voxel_mesh(filled, random, random.choice(DEFECTS)), np.ndenumerate(filled.sum(2))
        parts = [
            (coal.Box(cell, cell, cell * h), pose(cell * np.array([i + 0.5, j + 0.5, h / 2]))) for (i, j), h in heights
        ]
        return lambda **k: handrail.Mesh(mesh, center, rpy, scale=cell, **k), parts
    shape = getattr(coal, kind.title())(size[0] / 2, size[1])
    return lambda **k: getattr(handrail, kind.title())(center, size[0] / 2, size[1], rpy, **k), [(shape, here)]


def region(kind, random, center, rpy):
    """A function that makes it, and the depth of points (..., 3) in it, in its own frame."""
    size, normal = random.uniform(1.5, 3.5, 3), Rotation.from_euler("xyz", rpy).apply([0, 0, 1])
    if kind == "halfspace":
        return lambda **k: handrail.HalfSpace(normal, normal @ center + 0.7, **k), lambda p: 0.7 - p[..., 2]
    if kind == "plane":
        return lambda **k: handrail.Plane(normal, normal @ center, 0.8, **k), lambda p: 0.8 - np.abs(p[..., 2])
    if kind == "in ball":
        radius = size[0] / 2
        return lambda **k: handrail.Ball(center, radius, keep="in", **k), lambda p: radius - np.linalg.norm(p, axis=-1)
    if kind == "in box":
        return lambda **k: handrail.Box(center, size, rpy, keep="in", **k), lambda p: -box_distance(p, size / 2)
    if kind == "in mesh":
        filled = terraces(random)
        vertices, faces = voxel_mesh(filled)
        return (
            lambda **k: handrail.Mesh((vertices - 1.2, faces), center, rpy, keep="in", **k),
            lambda p: -voxel_distance(p + 1.2, filled),
        )
    return (
        lambda **k: getattr(handrail, kind[3:].title())(center, size[0] / 2, size[1], rpy, keep="in", **k),
        lambda p: -rod_distance(kind[3:], p, size[0] / 2, size[1]),
    )


def random_shape(kind, own, random):
    """A function that makes it from a margin, and the true clearances (pose, part) at rows of joints and a time."""
    center, rpy = random.uniform(-0.5, 0.5, 3), random.uniform(-3, 3, 3) * ([0, 0, 1] if kind in UPRIGHT else 1)
    common, chosen, knots, offsets = {}, range(len(own.links)), [0, 1], np.zeros((2, 3))
    if random.random() < 0.25:
        knots, offsets = np.sort(random.uniform(-0.5, 3, 4)), random.normal(0, 0.2, (4, 3))
        shifted = kind in ("cloud", "halfspace", "plane", "grid")
        common["track"] = np.column_stack([knots, offsets + (0 if shifted else center)])[:, : 3 if kind in FLAT else 4]
    if kind in ("origin", "in origin", "plane"):
        chosen = [random.integers(len(own.links))]
        common["link"] = f"link{chosen[0]}"
    elif random.random() < 0.4:
        named, key = random.permutation(chosen)[: len(chosen) // 2], random.choice(["links", "allow"])
        common[str(key)] = [f"link{index}" for index in named]
        chosen = [index for index in chosen if (index in named) == (key == "links")]
    kind = {"origin": random.choice(OBSTACLES[:4]), "in origin": random.choice([*REGIONS[1:], "in mesh"])}.get(
        kind, kind
    )
    make, truth = (obstacle if kind in OBSTACLES else region)(kind, random, center, rpy)

    def clearances(rows):
        frames, places = own.frames(rows), np.tile(pose(center, rpy), (len(rows), 1, 1))
        places[:, :3, 3] += np.column_stack([np.interp(rows[:, -1], knots, axis) for axis in offsets.T])
        body = own
        if "link" in common:
            point = {"mount": np.eye(4), "shape": coal.Sphere(0.0), "points": np.zeros((1, 3)), "radius": 0.0}
            body = object.__new__(Arm)
            body.links = [link._replace(**point) for link in own.links]
        if kind not in OBSTACLES:
            return np.column_stack([body.lowest(frames, index, truth, places) for index in chosen])
        return np.column_stack([body.apart(frames, i, shape, places @ at) for i in chosen for shape, at in truth])

    return lambda margin: make(margin=margin, **common), clearances


def random_constraint(kind, own, random):
    """As `random_shape`, for every kind."""
    index, (axis, direction) = random.integers(len(own.links)), Rotation.random(2, rng=random).as_matrix()[:, 0]
    if kind == "self":
        one, other = random.permutation(len(own.links))[:2]
        shape, mount = own.links[other].shape, own.links[other].mount
        return (
            lambda margin: SelfCollision([(f"link{one}", f"link{other}")], margin=margin),
            lambda rows: own.apart(frames := own.frames(rows), one, shape, frames[:, other] @ mount)[:, None],
        )
    if kind == "orientation":
        sign, keep = (1, "in") if random.random() < 0.7 else (-1, "out")
        most = random.uniform(1.5, 3) if sign > 0 else random.uniform(0.1, 1)
        return (
            lambda margin: handrail.Orientation(f"link{index}", 2 * axis, direction, most, keep=keep, margin=margin),
            lambda rows: sign * (most - np.arccos(own.frames(rows)[:, [index], :3, :3] @ axis @ direction)),
        )
    if kind == "function":
        return (
            lambda margin: handrail.Function(lambda p: 1.6 - 2 * p @ p.new_tensor(direction), 2.0, margin=margin),
            lambda rows: np.column_stack(
                [
                    2 * own.lowest(own.frames(rows), link, lambda p: 0.8 - p @ direction, np.eye(4))
                    for link in range(len(own.links))
                ]
            ),
        )
    return random_shape(kind, own, random)


def at(path, rows):
    """A path at fractional rows."""
    return np.column_stack([np.interp(rows, range(len(path)), column) for column in path.T])


def least(clearances, path):
    """The least clearance and its row: dense samples, and then a zoom on the best."""
    rows, width = np.linspace(0, len(path) - 1, 12 * len(path) - 11), 1 / 12
    for _ in range(6):
        values = clearances(at(path, rows)).min(1)
        best = rows[values.argmin()]
        rows, width = np.clip(best + np.linspace(-width, width, 7), 0, len(path) - 1), width / 3
    return values.min(), best


def random_case(seed, kinds=KINDS):
    """A generator, a kind of constraint, an arm, and a path (row, channel + 1) with uneven times."""
    random = np.random.default_rng(seed)
    own, rows = arm(random.integers(ROBOTS)), random.choice([2, 2, 3, 6])
    slides = np.isin(range(len(own.channels)), [link.drive[0] for link in own.links if not link.turns])
    steps = random.normal(0, 10 ** random.uniform(-1.5, 0.3), (rows, len(own.channels))).clip(-3, 3)
    steps[0] = random.uniform(-2, 2, len(own.channels))
    steps *= np.where(slides, 0.15, 1) * (random.random(len(own.channels)) < 0.85)
    return random, kinds[seed % len(kinds)], own, np.column_stack([steps, random.uniform(0.1, 1, rows)]).cumsum(0)


def checker_of(constraint, own):
    return Checker.of(handrail.Scene([constraint], own.robot), own.channels, True)


def speed_trial(random, own, path, case):
    index, widths = (
        random.integers(len(own.links)),
        random.uniform(0, 0.03, path.shape) * (np.arange(path.shape[1]) < len(own.channels)),
    )

    def top(path):
        rows = np.linspace(0, len(path) - 1, 400 * len(path) - 399)
        places = own.frames(samples := at(path, rows))[:, index, :3, 3]
        return (np.linalg.norm(np.diff(places, axis=0), axis=1) / np.diff(samples[:, -1])).max()

    fastest, wider = top(path), max(top(path + widths * random.choice([-1, 1], path.shape)) for _ in range(6))
    for limit in (fastest * 1.02 + 1e-6, fastest * (1 - 1e-6) - 1e-9):
        if limit > 0:
            report = checker_of(handrail.Speed(limit, link=f"link{index}"), own)(path[:, :-1], path[:, -1])
            assert report.safe == (limit > fastest), f"{case}: {fastest:g} against {limit:g}, {report}"
    checker = checker_of(handrail.Speed(wider * (1 - 1e-6), link=f"link{index}"), own)
    assert wider < 1e-6 or not checker.prove(path, Settings(), widths).passed, f"WIDTHS, {case}"
    return True


def trial(seed):
    """Check one random case, most of them made to graze, and return whether it is safe. A wrong verdict raises."""
    random, kind, own, path = random_case(seed)
    case = f"seed {seed}, {kind}"
    if kind == "speed":
        return speed_trial(random, own, path, case)
    make, clearances = random_constraint(kind, own, random)
    truth, row = least(clearances, path)
    graze = random.choice([-1, 1]) * 10 ** random.uniform(-5, -1.5)
    margin = truth - graze if random.random() < 0.7 and truth > graze else 0.0
    checker = checker_of(make(margin), own)
    report, quick = (checker(path[:, :-1], path[:, -1], exact) for exact in (True, False))
    truth = min(truth, clearances(at(path, [report.row or 0])).min()) - margin
    case += f": the judge finds {truth:g}, and the report is {report}"
    slack = 0.1 if kind == "function" else 1e-3 if kind == "orientation" else 1e-4  # a function sees spheres
    for verdict in (report, quick):
        assert not (verdict.safe and verdict.clearance > truth + NOISE) or kind == "self", f"FALSE SAFE, {case}"
        assert not (verdict.safe and truth < -NOISE), f"FALSE SAFE, {case}"
        assert verdict.safe or truth < slack, f"NEEDLESSLY UNSAFE, {case}"
    assert not report.safe or kind == "self" or report.clearance > truth - slack, case
    if report.safe:
        widths = random.uniform(0.3, 1, path.shape) * random.random(path.shape[1]) * 10 ** random.uniform(-3, -0.7)
        widths[:, -1] = 0
        rows, signs = [row, *random.uniform(0, len(path) - 1, 2)], np.pad(corners(len(own.channels)), ((0, 0), (0, 1)))
        worst = clearances((at(path, rows) + at(widths, rows) * signs[:, None]).reshape(-1, path.shape[1])).min()
        beyond = checker_of(make(max(worst + 10 * NOISE, 0)), own)
        assert not any(beyond.prove(path, Settings(goal), widths).passed for goal in (EXACT, VERDICT)), (
            f"WIDTHS, {case}"
        )
        assert checker.prove(path, Settings(), widths).passed or truth < slack + 12 * widths.max(), f"WIDTHS, {case}"
        for goal in (EXACT, VERDICT):  # nothing is left open unless it is too close to call
            verdict = checker.prove(path, Settings(goal, budget=2**14), widths)
            assert verdict.passed or verdict.least[0] < slack, f"UNPROVED, {case}"
    return report.safe


def easing_trial(seed):
    """From inside a violation, nothing that is passed may go deeper, and what plainly gets out must pass."""
    kinds = ("ball", "box", "cylinder", "capsule", "cloud", "pillar", *REGIONS[:2], "self", "orientation")
    random, kind, own, path = random_case(seed, kinds)
    make, clearances = random_constraint(kind, own, random)
    rows = np.linspace(0, len(path) - 1, 16 * len(path) - 15)
    path = path[0] + (path - path[0]) * np.append(np.full(len(own.channels), random.choice([0.03, 0.3])), 1)
    tries = np.array([clearances(at(path, rows) + nudge) for nudge in (0, 1e-4, -1e-4, 3e-4, -3e-4)])
    retried = np.where(tries < 9, tries, -9).max(0).clip(-9)  # now and then, coal overstates a depth or gives up
    retried[1:-1] = np.maximum(retried[1:-1], np.minimum(retried[:-2], retried[2:]))
    values = np.where((tries[0] > 0) & (tries[0] < 9), tries[0], retried)
    margin = max(values[0].min() + 10 ** random.uniform(-3, -1), 0)
    values, checker, case = values - margin, checker_of(make(margin), own), f"seed {seed}, {kind}"
    if kind == "orientation" and margin > 1.4:  # it leaves nothing that is allowed
        return False
    references = np.stack([path[[0, -1]], 0 * path[:2]])
    levels = np.maximum.accumulate(values[::16]).clip(max=0)[np.maximum(np.ceil(rows).astype(int) - 1, 0)]
    overlaps = values[0].min() + margin < 0
    for easing, floor in ((DEEPEST, np.minimum(values[0], values[-1]).clip(max=0)), (RATCHET, levels)):
        verdict = checker.prove(path, Settings(easing=easing, transient=len(path)), references=references)
        slack = 1e-3 if overlaps or values[-1].min() + margin < 0 else 1e-4
        assert not verdict.passed or (values - floor).min() > -slack, f"DEEPER by {(floor - values).max():g}, {case}"
        assert verdict.eased, case
    inside, slopes = values[0] < 1e-3, np.diff(values, axis=0) * 16
    if (
        not (overlaps or checker.binding.moving)
        and (slopes[:, inside] > 2e-3 + slopes[:, inside].max(0) / 2).all()
        and (values[:, ~inside] > 1e-3).all()
    ):
        assert verdict.passed, f"NEEDLESSLY HELD, {case}"
    return verdict.passed


if __name__ == "__main__":
    first, count = int(sys.argv[2]) if len(sys.argv) > 2 else 0, int(sys.argv[1])
    for run in (trial, easing_trial):
        passed = sum(map(run, range(first, first + count)))
        print(f"{run.__name__}: {count} cases, {passed} passed, and no verdict was wrong")
