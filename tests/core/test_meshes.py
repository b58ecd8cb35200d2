"""Meshes as obstacles: their files, and what counts as inside."""

import numpy as np
import pytest
import trimesh
from oracle import DEFECTS, terraces, voxel_distance, voxel_mesh

from handrail import Disc, InputError, Mesh, Scene, check

CUBE = voxel_mesh(np.ones((1, 1, 1), bool))


def joined(*meshes):
    starts = np.cumsum([0, *(len(vertices) for vertices, _ in meshes)])
    faces = [own + start for (_, own), start in zip(meshes, starts, strict=False)]
    return np.vstack([vertices for vertices, _ in meshes]), np.vstack(faces)


def cube(corner, side, inwards=False):
    return CUBE[0] * side + corner, CUBE[1][:, ::-1] if inwards else CUBE[1]


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_concave_solid_has_its_true_distance_whatever_its_defect(defect):
    random = np.random.default_rng(0)
    for _ in range(5):
        filled, points = (
            terraces(random),
            np.vstack([random.uniform(-1, 4, (400, 3)), np.argwhere(np.ones((3, 3, 3))) + 0.5]),
        )
        mesh = Mesh(voxel_mesh(filled, random, defect), scale=[1, -1, 1])
        np.testing.assert_allclose(mesh.distance(points * [1, -1, 1]), voxel_distance(points, filled), atol=1e-9)


@pytest.mark.parametrize("suffix", ["stl", "ascii.stl", "obj", "ply", "dae", "STL"])
def test_a_ring_in_any_format_has_a_hole_and_an_inside(suffix, tmp_path):
    kind = "stl_ascii" if "ascii" in suffix else suffix.lower()
    content = trimesh.creation.torus(100, 30, 48, 24).export(file_type=kind)
    (tmp_path / f"ring.{suffix}").write_bytes(content.encode() if isinstance(content, str) else content)
    table = {"type": "mesh", "file": f"ring.{suffix}", "scale": 0.001, "center": [1, 0, 0], "rpy": [0, np.pi / 2, 0]}
    scene = Scene.from_dict({"constraint": [table], "robot": {"radius": 0.01}}, tmp_path)
    assert check(scene, [[0, 0, 0], [2, 0, 0]]).clearance == pytest.approx(0.06, abs=5e-4)
    assert check(scene, [[1, 0.1, 0], [1, 0.1, 0.001]]).clearance == pytest.approx(-0.04, abs=5e-4)


def test_a_hole_is_no_way_in_and_its_cap_keeps_to_the_outline():
    filled = np.ones((5, 5, 2), bool)
    filled[1:, 1:] = False
    vertices, faces = voxel_mesh(filled)
    faces = faces[(vertices[faces, 2] < 2).any(1)]
    solid, surface = (Scene([Mesh((vertices, faces), solid=flag)], Disc(0.1)) for flag in (True, False))
    dip = [[0.5, 0.5, 9], [0.5, 0.5, 1], [0.5, 0.5, 9]]
    assert not check(solid, dip).safe and check(surface, dip).safe
    assert check(solid, [[1.5, 1.5, -1], [1.5, 1.5, 5]]).clearance == pytest.approx(0.4, abs=1e-4)


def test_a_finely_cut_hole_in_a_large_mesh_is_capped():
    cup = trimesh.creation.cylinder(0.1, 0.2, sections=400)
    mesh = Mesh(joined((cup.vertices, cup.faces[cup.face_normals[:, 2] < 0.5]), cube(30, 1)))
    assert mesh.distance(np.array([[0.01, 0.02, 0.15]])) == pytest.approx(0.05)


def test_faces_that_meet_in_t_junctions_or_across_cracks_enclose_a_solid():
    random, sides = np.random.default_rng(0), []
    for side in range(6):
        vertices, faces = CUBE[0][6 * side : 6 * side + 6], CUBE[1][:2]
        for _ in range(side % 3):
            vertices, faces = trimesh.remesh.subdivide(vertices, faces)
        sides.append((vertices + random.uniform(-1e-6, 1e-6, 3), faces))
    points = random.uniform(-0.5, 1.5, (500, 3))
    truth = voxel_distance(points, np.ones((1, 1, 1), bool))
    np.testing.assert_allclose(Mesh(joined(*sides)).distance(points), truth, atol=1e-5)


def test_shells_that_overlap_are_one_solid_and_a_cavity_is_free():
    middle = np.array([[1.5, 1.5, 1.5]])
    for flip in (False, True):
        assert Mesh(joined(cube(0, 2, flip), cube(1, 1.9, not flip))).distance(middle) < 0
        assert Mesh(joined(cube(0, 3, flip), cube(1, 1, flip))).distance(middle) < 0
        assert Mesh(joined(cube(0, 3, flip), cube(1, 1, not flip))).distance(middle) == pytest.approx(0.5)
    assert Mesh(joined(cube(1, 1), cube([2, 1, 1], 1), cube([0, 0, 1], 1))).distance(middle) == pytest.approx(-0.5)


def test_a_sheet_and_a_sliver_are_obstacles():
    for corners in ([[0, -1, -1], [0, 1, -1], [0, 0, 1]], [[0, -1, 0], [0, 1, 0], [0, 0, 1e-13]], [[0, 0, 0]] * 3):
        scene = Scene([Mesh((corners, [[0, 1, 2]]))], Disc(0.01))
        assert not check(scene, [[-1, 0, 0], [1.1, 0, 0]]).safe
        assert check(scene, [[-1, 0, 0], [-0.5, 0, 0]]).clearance == pytest.approx(0.49, abs=1e-4)


def test_a_real_scan_agrees_with_its_winding_number(shared):
    own = trimesh.load(shared / "problems/mbm/panda/meshes/collision/link5.obj", force="mesh")
    points = np.random.default_rng(0).uniform(*own.bounds, (300, 3))
    a, b, c = np.moveaxis(own.triangles - points[:, None, None], 2, 0)
    x, y, z = (np.linalg.norm(corner, axis=-1) for corner in (a, b, c))
    below = x * y * z + np.vecdot(a, b) * z + np.vecdot(b, c) * x + np.vecdot(c, a) * y
    inside = np.abs(np.arctan2(np.vecdot(a, np.cross(b, c)), below).sum(1)) > np.pi
    truth = trimesh.proximity.closest_point_naive(own, points)[1] * np.where(inside, -1, 1)
    np.testing.assert_allclose(Mesh((own.vertices, own.faces)).distance(points), truth, atol=1e-6)


def cut(kind, share):
    content = trimesh.creation.icosphere(1).export(file_type=kind)
    return (content.encode() if isinstance(content, str) else content)[: int(share * len(content))]


PLY = trimesh.creation.icosphere(1).export(file_type="ply", encoding="ascii")
TRIANGLE = b"v 0 0 0\nv 1 0 0\nv 0 1 0\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("empty.stl", b""),
        ("cut.stl", cut("stl", 0.6)),
        ("cut-text.stl", cut("stl_ascii", 0.6)),
        ("cut-second.stl", cut("stl_ascii", 1) + b"\n" + cut("stl_ascii", 0.6)),
        ("cut.ply", cut("ply", 0.8)),
        ("cut-text.ply", PLY[: PLY.index(b"\n", len(PLY) - 100) + 1]),
        ("cut.dae", cut("dae", 0.6)),
        ("points.obj", TRIANGLE),
        ("missing.obj", TRIANGLE + b"f 1 2 3\nf 1 2 9\n"),
        ("nan.obj", TRIANGLE + b"v nan 0 0\nf 1 2 3\nf 1 2 4\n"),
        ("commas.obj", b"v 0,5 0 0\nv 1,5 0 0\nv 0 1,5 0\nf 1 2 3\n"),
        ("pointer.stl", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"),
        ("huge.stl", bytes(80) + b"\xff\xff\xff\x7f" + bytes(50)),
        ("part.step", b"ISO-10303-21;"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_mesh_is_refused_by_name(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name) as error:
        Mesh(tmp_path / name)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("given", [None, 3, ([[0, 0]], [[0, 0, 0]]), (CUBE[0], [[0, 1, 99]]), ([[0], [0, 1]], [[0]])])
def test_what_is_no_mesh_is_refused(given):
    with pytest.raises(InputError, match="mesh"):
        Mesh(given)
