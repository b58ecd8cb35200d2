"""Random scenes and paths, and a slow judge of them in extended precision that shares no code with Handrail.

The judge only ever evaluates real points of the motion, so what it finds is never below the true clearance.
Run `python tests/oracle.py 100000` for a long soak. `arm_oracle.py` does the same for robots with joints.
"""

import sys

import numpy as np
from scipy.spatial.transform import Rotation

import handrail
from handrail.checking import Checker
from handrail.geometry.tables import EXACT, Settings

WIDE = np.longdouble
KINDS = ("ball", "box", "sheet", "halfspace", "limit", "grid", "squircle", "function", "turned", "plane", "cloud")
SPATIAL = ("cylinder", "capsule", "mesh")
DEFECTS = ("none", "inside out", "mixed", "open", "two-sided", "cracked")


def box_distance(offset, half):
    beyond = np.abs(offset) - half
    return np.sqrt((np.maximum(beyond, 0) ** 2).sum(-1)) + np.minimum(beyond.max(-1), 0)


def squircle_distance(offset, radius, power):
    """By zooming in on the nearest point of the outline."""
    offset = np.abs(offset).astype(float)
    best, width = np.full(offset.shape[:-1], np.pi / 4), np.pi / 4
    for count in (41, 9, 9, 9, 9, 9, 9):
        angles = np.clip(best[..., None] + np.linspace(-width, width, count), 0, np.pi / 2)
        cos, sin = np.cos(angles), np.sin(angles)
        reach = radius / (cos**power + sin**power) ** (1 / power)
        gaps = np.hypot(cos * reach - offset[..., :1], sin * reach - offset[..., 1:])
        best, width = np.take_along_axis(angles, gaps.argmin(-1)[..., None], -1)[..., 0], width * 2 / (count - 1)
    inside = ((offset / radius) ** power).sum(-1) < 1
    return np.where(inside, -1, 1) * gaps.min(-1)


def rod_distance(kind, local, radius, length):
    """To a cylinder or a capsule along z."""
    across = np.hypot(local[..., 0], local[..., 1])
    if kind == "capsule":
        return np.hypot(across, np.maximum(np.abs(local[..., 2]) - length / 2, 0)) - radius
    return box_distance(np.stack([across, local[..., 2]], -1), np.array([radius, length / 2]))


def voxel_mesh(filled, random=None, defect="none"):
    """The vertices and triangles of the surface of some unit cubes. No defect changes the solid that is meant."""
    filled, quads = np.pad(filled, 1), []
    for axis in range(3):
        u, v, w = np.roll(np.eye(3), -axis - 1, 0)
        for sign in (1, -1):
            for cell in np.argwhere(filled & ~np.roll(filled, -sign, axis)):
                quads.append(cell - 1 + (sign > 0) * w + np.array([0 * u, u, u + v, v])[::sign])
    if defect == "open":
        del quads[random.integers(len(quads))]
    triangles = np.array(quads)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3)
    if defect in ("inside out", "mixed"):
        turned = random.random(len(triangles)) < (0.4 if defect == "mixed" else 1)
        triangles[turned] = triangles[turned, ::-1]
    if defect == "two-sided":
        triangles = random.permutation(np.concatenate([triangles, triangles[:, ::-1]]))
    if defect == "cracked":
        triangles = triangles + random.uniform(-1e-13, 1e-13, triangles.shape)
    return triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3)


def terraces(random):
    """(3, 3, 3): a concave solid. Its columns stand on one floor, and none meets another along an edge alone."""
    heights = np.maximum(random.integers(1, 4, (3, 1)), random.integers(1, 4, (1, 3)))
    return np.arange(3) < heights[..., None]


def voxel_distance(local, filled):
    """The signed distance to some unit cubes, among a rim of empty ones."""
    wide = np.pad(filled, 1)
    to_filled, to_empty = (box_distance(local[..., None, :] - np.argwhere(own) + 0.5, 0.5) for own in (wide, ~wide))
    return np.where(to_filled.min(-1) > 0, to_filled.min(-1), -np.maximum(to_empty.min(-1), 0))


def random_turned(kind, random, center, scale):
    """As `random_constraint`, for the shapes that may be turned."""
    size, inside = len(center), random.random() < 0.25
    rpy = random.uniform(-3, 3, 3) * [size == 3, size == 3, 1]
    turn, sign = Rotation.from_euler("xyz", rpy), -1 if inside else 1
    axes = turn.as_matrix()[:size, :size].astype(WIDE)
    given = {"rpy": rpy} if size == 2 or random.random() < 0.5 else {"xyzw": turn.as_quat()}
    given["keep"] = "in" if inside else "out"
    sides = scale * (random.uniform(3, 8, size) if inside else 10 ** random.uniform(-3, 0, size))
    if kind == "turned":
        return (
            lambda **k: handrail.Box(center, sides, **given, **k),
            lambda p: sign * box_distance((p - center) @ axes, sides / 2),
        )
    if kind == "mesh":
        filled, cell = terraces(random), scale * (3 if inside else random.uniform(0.1, 0.7))
        vertices, faces = voxel_mesh(filled, random, random.choice(DEFECTS[:-1]))
        return (
            lambda **k: handrail.Mesh((vertices - 1.5, faces), center, scale=cell, **given, **k),
            lambda p: sign * cell * voxel_distance((p - center) @ axes / cell + 1.5, filled),
        )
    return (
        lambda **k: getattr(handrail, kind.title())(center, sides[0] / 2, sides[1], **given, **k),
        lambda p: sign * rod_distance(kind, (p - center) @ axes, sides[0] / 2, sides[1]),
    )


def random_constraint(kind, random, origin, scale):
    """A function that makes the constraint from common arguments, and the true distance."""
    size = len(origin)
    center = origin + scale * random.uniform(-1, 1, size)
    if kind in ("turned", *SPATIAL):
        return random_turned(kind, random, center, scale)
    if kind == "cloud" and np.abs(center).max() < 1e11:  # it would drop points that are farther out
        points, radii = center + scale * random.uniform(-1, 1, (60, 3)), scale * random.uniform(0, 0.03, 60)
        return (
            lambda **k: handrail.Cloud(points, radii, **k),
            lambda p: (np.sqrt(((p[..., None, :] - points) ** 2).sum(-1)) - radii).min(-1),
        )
    sign = -1 if kind in ("ball", "box") and random.random() < 0.2 else 1
    keep = {"keep": "in"} if sign < 0 else {}
    radius = scale * (random.uniform(2, 4) if sign < 0 else 10 ** random.uniform(-3, -0.3))
    if kind in ("ball", "cloud"):
        return (
            lambda **k: handrail.Ball(center, radius, **keep, **k),
            lambda p: sign * (np.sqrt(((p - center) ** 2).sum(-1)) - radius),
        )
    if kind in ("box", "sheet"):
        half = radius * random.uniform(0.5, 1, size)
        if kind == "sheet":
            half = scale * random.uniform(0.1, 1, size)
            half[random.integers(size)] *= 10 ** random.uniform(-9, -2)
        return lambda **k: handrail.Box(center, 2 * half, **keep, **k), lambda p: sign * box_distance(p - center, half)
    if kind == "squircle":
        power = random.choice([1.0, 1.5, 3.0, 4.0, 10.0])
        return (
            lambda **k: handrail.Ball(center, radius, power, **k),
            lambda p: squircle_distance(p - center, radius, power),
        )
    if kind == "halfspace":
        normal = random.normal(size=size)
        offset = float(normal @ origin + 2 * scale * np.linalg.norm(normal))
        wide = normal.astype(WIDE)
        return lambda **k: handrail.HalfSpace(normal, offset, **k), lambda p: (offset - p @ wide) / np.sqrt(wide @ wide)
    if kind == "plane":
        normal = random.normal(size=size)
        offset, wide = float(normal @ origin), normal.astype(WIDE)
        return (
            lambda **k: handrail.Plane(normal, offset, 1.5 * scale, **k),
            lambda p: 1.5 * scale - np.abs(offset - p @ wide) / np.sqrt(wide @ wide),
        )
    if kind == "limit":
        low, high = origin[0] - 1.5 * scale, origin[0] + 1.5 * scale
        return lambda **k: handrail.Limit("x", low, high, **k), lambda p: np.minimum(p[..., 0] - low, high - p[..., 0])
    if kind == "function":
        import torch

        def ripple(x):
            return 2 * scale * (0.9 + torch.sin((x[..., 0] - center[0]) / scale * 1.5))

        return (
            lambda **k: handrail.Function(ripple, 3.0, False, **k),
            lambda p: 2 * scale * (0.9 + np.sin((p[..., 0] - center[0]) / scale * 1.5)),
        )
    blocked, cell, corner = random.random((12, 12)) < 0.04, scale / 2, origin - 3 * scale
    blocked[0, 0] = False
    cells = (np.argwhere(blocked) + 0.5) * WIDE(cell)

    def walls(p):
        inner = box_distance((p - corner)[..., None, :] - cells, cell / 2).min(-1, initial=np.inf)
        return np.minimum(inner, -box_distance(p - corner - 6 * WIDE(cell), 6 * WIDE(cell)))

    return lambda **k: handrail.Grid(blocked, cell, corner, **k), walls


def least(distance, rows):
    """The least of `distance` on the lines between `rows`: dense samples, then a zoom on each line's best."""
    rows = rows.astype(WIDE)
    starts, chords = rows[:-1, None], np.diff(rows, axis=0)[:, None]
    best, width, found = np.full(len(starts), WIDE(0.5)), 0.5, np.inf
    for count in (129, *[17] * 13):
        shares = np.clip(best[:, None] + np.linspace(-width, width, count), 0, 1)
        values = distance(starts + shares[..., None] * chords)
        best, width = shares[np.arange(len(shares)), values.argmin(1)], width * 2 / (count - 1)
        found = min(found, values.min())
    return found


def corners(size):
    """(corner, size): those of the cube from -1 to 1."""
    return np.indices((2,) * size).reshape(size, -1).T * 2.0 - 1


def trial(seed):
    """Check one random case, half of them made to graze, and return the report. A wrong one raises."""
    random = np.random.default_rng(seed)
    plain = random.random() < 0.5
    scale = 1.0 if plain else 10 ** random.uniform(-6, 8)
    size = int(random.integers(2, 4))
    origin = np.zeros(size) if plain else scale * 10 ** random.uniform(0, 7) * random.normal(size=size)
    flat, spatial = size == 2, size == 3
    odds = np.array([3, 3, 2, 1, 1, 1.5 * flat, 0.4 * flat, 0.5, 3, 0.5, spatial, *[2 * spatial] * len(SPATIAL)])
    kinds = random.choice(KINDS + SPATIAL, random.integers(1, 4), p=odds / odds.sum())
    rows = origin + scale * random.uniform(-1.4, 1.4, (random.integers(2, 6), size))
    if random.random() < 0.1:
        rows[1:, 0] = rows[0, 0]
    radius = scale * random.choice([0, 0.05])
    constraints, truth, judges = [], np.inf, []
    for kind in kinds:
        make, distance = random_constraint(kind, random, origin, scale)
        clear = float(least(distance, rows)) - (0 if kind in ("limit", "function") else radius)
        graze = scale * random.choice([-1, 1]) * 10 ** random.uniform(-12, -2)
        margin = clear - graze if random.random() < 0.5 and clear > graze else 0.0
        constraints.append(make(margin=margin))
        truth = min(truth, clear - margin)
        judges.append((distance, margin + (0 if kind in ("limit", "function") else radius)))
    scene = handrail.Scene(constraints, handrail.Disc(radius))
    report, checker = handrail.check(scene, rows), Checker.of(scene, ["x", "y", "z"][:size])

    def judged(points):
        return min(float(distance(points.astype(WIDE)).min()) - padding for distance, padding in judges)

    before = min(int(report.row), len(rows) - 2)  # the judge's samples may have missed what the checker found
    start, end = rows[before : before + 2].astype(WIDE)
    truth = min(truth, judged(start[None] + (report.row - before) * (end - start)))
    case = f"seed {seed}, {kinds}, scale {scale:g}: the judge finds {truth:g}, and the report is {report}"
    noise = 4e-15 * scale + 1e-18 * np.abs(origin).max()
    assert np.isfinite(report.clearance), case
    assert not (report.safe and truth < -noise), f"FALSE SAFE, {case}"
    assert not (report.safe and report.clearance > truth + noise), case
    quick = checker(rows, exact=False)
    assert not (quick.safe and quick.clearance > truth + noise), f"FALSE SAFE, {case}"
    if truth > 1e-4 * scale:
        assert report.safe and quick.safe, case
    if plain and "function" not in kinds and (truth > 0 or "grid" not in kinds):
        assert abs(report.clearance - truth) < 1e-4, case
    if report.safe:
        widths = random.uniform(0, min(truth, scale), rows.shape) * random.uniform(0, 1, size)
        wide = checker.prove(np.pad(rows, ((0, 0), (0, 1))), Settings(EXACT), np.pad(widths, ((0, 0), (0, 1))))
        shares = np.linspace(0, len(rows) - 1, 16 * len(rows) - 15)
        middles, halves = (
            np.column_stack([np.interp(shares, range(len(rows)), c) for c in own.T]) for own in (rows, widths)
        )
        worst = judged(middles.astype(WIDE) + halves * corners(size)[:, None])
        assert not (wide.passed and wide.bound[0] > worst + noise + 2e-16 * np.abs(origin).max()), f"WIDTHS, {case}"
        assert wide.passed or truth < 3.1 * np.linalg.norm(widths, axis=1).max() + 1e-4 * scale, f"WIDTHS, {case}"
    return report


if __name__ == "__main__":
    first, count = int(sys.argv[2]) if len(sys.argv) > 2 else 0, int(sys.argv[1])
    safe = sum(trial(seed).safe for seed in range(first, first + count))
    print(f"{count} cases, {safe} safe: no false safe, no NaN, no hang")
