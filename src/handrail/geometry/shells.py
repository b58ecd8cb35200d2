"""Makes the triangles of a mesh into closed shells, so that inside and outside are parted by triangles alone.

A *shell* is a set of triangles that hang together by their edges, or along seams.
Faces are (triangle, 3) indices of vertices.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from handrail.errors import InputError
from handrail.geometry.builder import Bound, Terms, WorldBuilder
from handrail.geometry.compiler import compiled, inlined
from handrail.geometry.forms import Elements
from handrail.geometry.margins import least_margins
from handrail.geometry.tables import MESH, Table

CRACK = 1e-4
"""A gap narrower than this share of the mesh's size is a seam, and not a hole."""
SEAM_CORNERS = 8
"""A vertex is welded to at most this many others, and through those to more."""
MAX_RIM = 50_000
"""The most edges that the holes of one mesh may have."""


def closed(vertices: Table, faces: Table) -> Table:
    """The corners (triangle, 3, 3) of a mesh, with its holes capped. Every shell faces outwards, but for cavities."""
    given, tolerance = vertices[faces], CRACK * float(np.ptp(vertices[faces], axis=(0, 1)).max())
    vertices, merged = np.unique(vertices + 0.0, axis=0, return_inverse=True)
    faces = _welded(vertices, merged.reshape(-1)[faces], tolerance)
    whole = (faces != np.roll(faces, 1, 1)).all(1)
    if not whole.any():
        return given
    slivers, given, faces = given[~whole], given[whole], faces[whole]  # a sliver encloses nothing, and is kept as it is
    shells = _shells(faces)
    single, two_sided = _one_side(faces, shells)
    given, faces, shells = given[single], faces[single], shells[single]
    flipped = _flipped(faces)
    given[flipped], faces[flipped] = given[flipped, ::-1], faces[flipped, ::-1]
    caps, owners = _caps(vertices, faces, shells, tolerance)
    triangles, shells = np.concatenate([given, vertices[caps]]), np.concatenate([shells, owners])
    return np.concatenate([_outwards(triangles, shells, two_sided), slivers])


def _components(count: int, one: Table, other: Table) -> Table:
    """(count,): the component of each node of a graph."""
    return connected_components(coo_array((np.ones(len(one), bool), (one, other)), (count, count)), directed=False)[1]


def _edges(faces: Table) -> tuple[Table, Table]:
    """The edges (3 * triangle, 2) in the faces' order, and for each a number that it shares with its copies."""
    edges = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    return edges, np.unique(edges.min(1) * (faces.max() + 1) + edges.max(1), return_inverse=True)[1]


def _loose(faces: Table) -> Table:
    """The edges (edge, 2) that belong to one face alone."""
    edges, numbers = _edges(faces)
    return edges[np.bincount(numbers)[numbers] == 1]


def _welded(vertices: Table, faces: Table, tolerance: float) -> Table:
    """The faces, with the vertices on either side of a seam made one."""
    edges, reach = _loose(faces), np.full(len(vertices), tolerance)
    lengths = np.linalg.norm(vertices[edges[:, 0]] - vertices[edges[:, 1]], axis=1, keepdims=True)
    np.minimum.at(reach, edges, lengths / 4)  # or the rim of a finely cut hole would be drawn into one point
    loose = np.unique(edges)
    distances, near = KDTree(vertices[loose]).query(vertices[loose], SEAM_CORNERS, distance_upper_bound=tolerance)
    one, rank = np.nonzero(distances <= reach[loose, None])
    groups = _components(len(vertices), loose[one], loose[near[one, rank]])
    return np.unique(groups, return_index=True)[1][groups][faces]


def _shells(faces: Table) -> Table:
    """(triangle,): the shell of each."""
    numbers, corners, count = _edges(faces)[1], faces.ravel(), len(faces)
    seams, owners = np.isin(corners, _loose(faces)), np.arange(3 * count) // 3
    joints = count + np.append(numbers, 3 * count + corners[seams])
    shells = _components(joints.max() + 1, np.append(owners, owners[seams]), joints)[:count]
    return np.unique(shells, return_inverse=True)[1]


def _one_side(faces: Table, shells: Table) -> tuple[Table, Table]:
    """Which faces to keep, and which shells had every triangle twice, as some exporters write a front and a back."""
    order = np.lexsort((corners := np.sort(faces, 1)).T)
    repeats = np.append(False, (np.diff(corners[order], axis=0) == 0).all(1))
    lone = ~(repeats | np.roll(repeats, -1))
    two_sided = np.bincount(shells[order], lone) == 0
    keep = np.ones(len(faces), bool)
    keep[order[repeats & two_sided[shells[order]]]] = False
    return keep, two_sided


def _flipped(faces: Table) -> Table:
    """(triangle,): the fewest to turn over, so that two that share an edge run along it in opposite directions."""
    (edges, numbers), count = _edges(faces), len(faces)
    shared = np.flatnonzero(np.bincount(numbers)[numbers] == 2)
    one, other = shared[numbers[shared].argsort()].reshape(-1, 2).T
    clash = count * (edges[one, 0] == edges[other, 0])
    one, other = np.append(one // 3, one // 3 + count), np.append(other // 3 + clash, other // 3 + count - clash)
    sides = _components(2 * count, one, other)  # the fronts of the triangles, and then their backs
    front, back, votes = sides[:count], sides[count:], np.bincount(sides[:count], minlength=2 * count)
    return (votes[back] > votes[front]) | ((votes[back] == votes[front]) & (back < front))


def _unmatched(edges: Table) -> Table:
    """What is left of rows of a start, an end and a shell, when each cancels one that runs the other way."""
    rows, numbers = np.unique(np.column_stack([np.sort(edges[:, :2]), edges[:, 2]]), axis=0, return_inverse=True)
    excess = np.bincount(numbers.reshape(-1), np.sign(edges[:, 1] - edges[:, 0])).astype(int)
    return np.where(excess[:, None] > 0, rows, rows[:, [1, 0, 2]]).repeat(np.abs(excess), 0)


def _split_at_junctions(vertices: Table, rim: Table, tolerance: float) -> Table:
    """The same edges, each cut wherever a vertex of its own shell's rim lies on it."""
    corners, (starts, ends) = np.unique(rim[:, ::2], axis=0), vertices[rim[:, :2].T]
    lengths, pieces = np.linalg.norm(ends - starts, axis=1), []
    nearby = KDTree(vertices[corners[:, 0]]).query_ball_point((starts + ends) / 2, lengths / 2 * (1 - 1e-9))
    for (start, end, shell), length, near in zip(rim.tolist(), lengths, nearby, strict=True):
        chain = [start, end]
        if near:
            own = corners[near][corners[near, 1] == shell, 0]
            offsets, way = vertices[own] - vertices[start], (vertices[end] - vertices[start]) / length
            along = offsets @ way
            on_it = np.linalg.norm(offsets - along[:, None] * way, axis=1) <= tolerance
            chain[1:1] = own[on_it][along[on_it].argsort()].tolist()
        pieces += [(*piece, shell) for piece in pairwise(chain)]
    return np.array(pieces)


def _caps(vertices: Table, faces: Table, shells: Table, tolerance: float) -> tuple[Table, Table]:
    """Faces that close every hole, and the shell of each."""
    edges, numbers = _edges(faces)
    uneven = np.bincount(numbers, np.sign(edges[:, 1] - edges[:, 0]))[numbers] != 0
    if not uneven.any():
        return faces[:0], shells[:0]
    if len(rim := _unmatched(np.column_stack([edges, shells.repeat(3)])[uneven])) > MAX_RIM:
        raise InputError(f"its holes have over {MAX_RIM:,} edges, so it encloses nothing: give solid = false")
    following: dict[tuple[int, int], list[int]] = {}
    for start, end, shell in _unmatched(_split_at_junctions(vertices, rim, tolerance)).tolist():
        following.setdefault((end, shell), []).append(start)  # a cap runs against its rim
    caps, owners = [faces[:0]], []
    for (first, shell), waiting in following.items():
        walk = {first: 0}
        while waiting or len(walk) > 1:
            step = following[next(reversed(walk)), shell].pop()
            if step not in walk:
                walk[step] = len(walk)
                continue
            loop = np.array([*(walk.popitem()[0] for _ in range(len(walk) - walk[step] - 1)), step][::-1])
            caps.append(loop[_clip_ears(_in_its_plane(vertices[loop]))])
            owners += [shell] * len(caps[-1])
    return np.concatenate(caps), np.array(owners, int)


def _in_its_plane(loop: Table) -> Table:
    """(corner, 2): a loop (corner, 3) as seen along the axis from which it looks largest, and anticlockwise."""
    loop = loop - loop[0]
    areas = np.cross(loop[:-1], loop[1:]).sum(0)
    axis = int(np.abs(areas).argmax())
    across = [(axis + 1) % 3, (axis + 2) % 3]
    return np.ascontiguousarray(loop[:, across if areas[axis] > 0 else across[::-1]])


@inlined
def _turn(points: Table, a: int, b: int, c: int) -> float:
    """Twice the area of a triangle, which is positive if it runs anticlockwise."""
    x, y = points[a, 0], points[a, 1]
    return (points[b, 0] - x) * (points[c, 1] - y) - (points[b, 1] - y) * (points[c, 0] - x)


@compiled
def _clip_ears(points: Table) -> Table:
    """Faces (corner - 2, 3) that fill a polygon. One that crosses itself is still closed, by triangles that overlap."""
    count, after = len(points), np.empty(len(points), np.int64)
    faces, a, done, misses = np.empty((count - 2, 3), np.int64), count - 1, 0, 0
    for corner in range(count):
        after[corner] = (corner + 1) % count
    while done < count - 2:
        b, c = after[a], after[after[a]]
        is_ear, other = _turn(points, a, b, c) >= 0, after[c]
        while is_ear and other != a and _turn(points, a, b, c):
            is_ear = min(_turn(points, a, b, other), _turn(points, b, c, other), _turn(points, c, a, other)) < 0
            other = after[other]
        if is_ear or misses > count - done:
            faces[done, 0], faces[done, 1], faces[done, 2] = a, b, c
            after[a], a, done, misses = c, c, done + 1, 0 if is_ear else misses
        else:
            a, misses = b, misses + 1
    return faces


def _outwards(triangles: Table, shells: Table, two_sided: Table) -> Table:
    """The triangles with each shell turned to face outwards, unless it faces into a cavity within the others."""
    local = triangles - triangles[0, 0]
    volumes = np.bincount(shells, np.vecdot(local[:, 0], np.cross(local[:, 1], local[:, 2])))
    inward = volumes < 0
    hollow = (inward != inward[np.abs(volumes).argmax()]) & ~two_sided
    triangles = np.where(inward[shells, None, None], triangles[:, ::-1], triangles)
    if (doubtful := hollow[shells]).any():
        builder = WorldBuilder()
        others = Elements.of_facets(triangles[~doubtful], interior=MESH)
        builder.add_shape(others, Terms(0), (Bound(builder.add_point(range(3), 0.0)),))
        depths = least_margins(*builder.build(), triangles[doubtful].reshape(-1, 3), None, 1, cutoff=0.0)[0]
        hollow[shells[doubtful][(depths.reshape(-1, 3) > -CRACK * np.ptp(local)).any(1)]] = False
    return np.where(hollow[shells, None, None], triangles[:, ::-1], triangles)
