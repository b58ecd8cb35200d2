"""Random scenes and paths, and a slow judge of them in extended precision that shares no code with Handrail.

The judge only ever evaluates real points of the motion, so what it finds is never below the true clearance.
Run `python tests/oracle.py 100000` for a long soak.
"""

import sys

import numpy as np

import handrail

WIDE = np.longdouble
KINDS = ("ball", "box", "sheet", "halfspace", "limit", "grid", "squircle", "function")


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


def random_constraint(kind, random, origin, scale):
    """A function that makes the constraint from common arguments, and the true distance."""
    size = len(origin)
    center = origin + scale * random.uniform(-1, 1, size)
    sign = -1 if kind in ("ball", "box") and random.random() < 0.2 else 1
    keep = {"keep": "in"} if sign < 0 else {}
    radius = scale * (random.uniform(2, 4) if sign < 0 else 10 ** random.uniform(-3, -0.3))
    if kind == "ball":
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


def trial(seed):
    """Check one random case, half of them made to graze, and return the report. A wrong one raises."""
    random = np.random.default_rng(seed)
    plain = random.random() < 0.5
    scale = 1.0 if plain else 10 ** random.uniform(-6, 8)
    size = int(random.integers(2, 4))
    origin = np.zeros(size) if plain else scale * 10 ** random.uniform(0, 7) * random.normal(size=size)
    odds = np.array([4, 4, 3, 1, 1, 1.5 * (size == 2), 0.4 * (size == 2), 0.5])
    kinds = random.choice(KINDS, random.integers(1, 4), p=odds / odds.sum())
    rows = origin + scale * random.uniform(-1.4, 1.4, (random.integers(2, 6), size))
    if random.random() < 0.1:
        rows[1:, 0] = rows[0, 0]
    radius = scale * random.choice([0, 0.05])
    constraints, truth = [], np.inf
    for kind in kinds:
        make, distance = random_constraint(kind, random, origin, scale)
        clear = float(least(distance, rows)) - (0 if kind in ("limit", "function") else radius)
        graze = scale * random.choice([-1, 1]) * 10 ** random.uniform(-12, -2)
        margin = clear - graze if random.random() < 0.5 and clear > graze else 0.0
        constraints.append(make(margin=margin))
        truth = min(truth, clear - margin)
    report = handrail.check(handrail.Scene(constraints, handrail.Disc(radius)), rows)
    case = f"seed {seed}, {kinds}, scale {scale:g}: the judge finds {truth:g}, and the report is {report}"
    noise = 4e-16 * scale + 1e-18 * np.abs(origin).max()
    assert np.isfinite(report.clearance), case
    assert not (report.safe and truth < -noise), f"FALSE SAFE, {case}"
    assert not (report.safe and report.clearance > truth + noise), case
    if truth > 1e-4 * scale:
        assert report.safe, case
    if plain and "function" not in kinds and (truth > 0 or "grid" not in kinds):
        assert abs(report.clearance - truth) < 1e-4, case
    return report


if __name__ == "__main__":
    first, count = int(sys.argv[2]) if len(sys.argv) > 2 else 0, int(sys.argv[1])
    safe = sum(trial(seed).safe for seed in range(first, first + count))
    print(f"{count} cases, {safe} safe: no false safe, no NaN, no hang")
