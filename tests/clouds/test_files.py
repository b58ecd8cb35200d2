import io

import numpy as np
import pytest
import torch
from PIL import Image

from handrail import InputError, Scene, check
from handrail.cli import main
from handrail.clouds import Camera, read_image, read_points
from handrail.clouds.files import read_cloud, read_depth

POINTS = np.array([[0.5, -1.25, 2.0], [1.5, 0.25, -3.0], [4.0, 5.5, 6.75]])
PCD = "VERSION 0.7\nFIELDS i z x y\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH 3\nHEIGHT 1\nPOINTS 3\nDATA {}\n"
PLY = "ply\nformat {} 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\nend_header\n"


def lines(pattern):
    return "".join(pattern.format(i=i, x=x, y=y, z=z) + "\n" for i, (x, y, z) in enumerate(POINTS))


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def compressed(buffer):
    from pypcd4 import Encoding, PointCloud

    PointCloud.from_xyz_points(np.vstack([POINTS, np.full((40, 3), np.nan)])).save(buffer, Encoding.BINARY_COMPRESSED)


FILES = {
    "plain.xyz": lines("{x} {y} {z}"),
    "WINDOWS.XYZ": "\ufeff" + lines("  {x}   {y} {z} 255 0 0\r") + "\r\n",
    "numpy.txt": "# a scan\n# z y x\n" + lines("{z:e} {y:e} {x:e}"),
    "labelled.txt": "# columns: t x y z\n" + lines("{i} {x} {y} {z}"),
    "prefixed.txt": "# t pz py px\n" + lines("{i} {z} {y} {x}"),
    "leica.pts": "3\n" + lines("{x} {y} {z} -1200"),
    "cloudcompare.asc": "//X,Y,Z,R\n3\n" + lines("{x},{y},{z},1"),
    "pandas.csv": ",Z,label,X,Y\n" + lines("{i},{z},wall,{x},{y}") + "3,,wall,,\n",
    "unnamed.csv": ",0,1,2\n" + lines("{i},{x},{y},{z}"),
    "excel.csv": "Scan of the cell;;\n;;\nx (m);y (m);z (m)\n" + lines("{x};{y};{z}").replace(".", ",") + ";;\n",
    "quoted.tsv": '"x"\t"y"\t"z"\n' + lines('"{x}"\t"{y}"\t"{z}"') + "nan\tnan\tnan\n",
    "ascii.pcd": PCD.format("ascii").replace("COUNT 1 1 1 1\n", "") + lines("{i}\t{z}  {x} {y} \r"),
    "binary.pcd": PCD.format("binary").encode() + POINTS[:, [0, 2, 0, 1]].astype("<f4").tobytes(),
    "compressed.pcd": saved(compressed),
    "ascii.ply": PLY.format("ascii") + lines("{x} {y} {z}"),
    "big.ply": PLY.format("binary_big_endian").encode() + POINTS.astype(">f4").tobytes(),
    "array.npy": saved(lambda buffer: np.save(buffer, POINTS[None].astype("f"))),
}


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(tmp_path, name):
    assert np.array_equal(read_points(write(tmp_path / name, FILES[name])), POINTS)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xyz", "", "no row of 3 numbers"),
        ("a.xyz", "1 2 3\n4 5\n", "line 2 has 2 cells"),
        ("a.xyz", "1 2 3\n4 five 6\n7 8 9\n", "line 2: column 2 is .five"),
        ("a.xyz", "1 two 3\n4 5 6\n7 8 9\n", "line 1: column 2 is .two"),
        ("a.csv", "x,y,z\n#DIV/0!,2,3\n4,5,6\n", "line 2: x is .#DIV"),
        ("a.csv", "x,y,z\n4,5,6\n#N/A,2,3\n", "line 3: x is .#N"),
        ("a.xyz", "nan nan nan\n", "not free space"),
        ("a.xyz", "1 2 3\n".encode("utf-16"), "UTF-8"),
        ("a.csv", "x (mm),y (mm),z (mm)\n1,2,3\n", "scale = 0.001"),
        ("a.csv", "x,y,height\n1,2,3\n", "must name x, y and z"),
        ("a.csv", "x,y,z\n1,5,2,5,3,5\n", "6 cells, and the header has 3"),
        ("a.csv", "x;y;z\n1,234;2.5;3\n", "ambiguous"),
        ("a.csv", "".join(f"{i},5,5,5\n" for i in range(5)), "counts the rows"),
        ("a.pcd", FILES["binary.pcd"][:-16], "promises 3 points"),
        ("a.pcd", PCD.format("ascii") + "0 1 2 3\n", "promises 3 points"),
        ("a.pcd", PCD.format("binary").replace(" 3\n", " 9000000000\n"), "at most"),
        ("a.pcd", PCD.format("binary").replace("COUNT 1", "COUNT 9000000000"), "more than"),
        ("a.pcd", PCD.format("ascii").replace(" z ", " w "), "x, y and z"),
        ("a.ply", PLY.format("ascii") + "1 2 3\n", "promises 3 points"),
        ("a.ply", PLY.format("ascii").replace("vertex 3", "vertex 9000000000"), "at most"),
        ("a.npy", saved(lambda buffer: np.save(buffer, np.array([{}]))), "damaged"),
        ("a.npy", saved(lambda buffer: np.save(buffer, np.ones((3, 50)))), "shape"),
        ("a.npy", saved(lambda buffer: np.save(buffer, np.ones((4, 500)))), "a row for each point"),
        ("a.npy", saved(lambda buffer: np.save(buffer, np.ones((64, 48)))), "a row for each point"),
        ("a.txt", saved(lambda buffer: np.savetxt(buffer, np.ones((3, 50)))), "a row for each point"),
        ("a.csv", "".join(f"{i * i},5,5,5\n" for i in range(2, 7)), "counts the rows"),
        ("a.csv", "x(in),y(in),z(in)\n1,2,3\n", "scale = 0.0254"),
        ("a.las", "LASF", "ends in .pcd"),
    ],
)
def test_bad_files_name_their_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_cloud(write(tmp_path / name, content))


@pytest.mark.parametrize("name", FILES)
def test_damaged_files_give_points_or_one_line(tmp_path, name):
    random, whole, refused = np.random.default_rng(0), write(tmp_path / name, FILES[name]).read_bytes(), 0
    for _ in range(120):
        at, size = random.integers(len(whole)), random.choice([0, 1, 4, 1000])
        filling = [b"", b"\n", b" ", b",", b"-1", b"99999999999", b"\0", random.bytes(2)][random.integers(8)]
        try:
            points = read_points(write(tmp_path / name, whole[:at] + filling + whole[at + size :]))
            assert points.shape[1:] == (3,) and np.isfinite(points).all()
        except InputError as error:
            refused += 1
            assert name in str(error) and "\n" not in str(error)
    assert 0 < refused < 120


@pytest.mark.parametrize(
    ("name", "count", "depths"),
    [
        ("table_scene_mug_stereo_textured.pcd", 209_280, (0.69, 2.59)),
        ("object_template_0.pcd", 1397, None),
        ("milk.pcd", 13_704, (0.71, 0.89)),
        ("colored_cloud.pcd", 1000, None),
        ("frame_1.ply", 120_111, (0.56, 0.94)),
        ("multisensor_lidar.xyz", 33_656, (-1.57, 23.08)),
    ],
)
def test_real_clouds(shared, name, count, depths):
    points = read_points(shared / "files/clouds" / name)
    assert len(points) == count
    assert depths is None or np.allclose(np.percentile(points[:, 2], [0, 100]), depths, atol=0.006)
    assert read_cloud(shared / "files/clouds" / name).distance(torch.tensor(points[::50])).max() < 0


def test_a_real_depth_image(shared):
    image, lens, pose = (
        shared / "files/depth" / n for n in ("input-0.depth.png", "camera-0.intrinsics.txt", "camera-0.pose.txt")
    )
    points = Camera(np.loadtxt(lens), np.loadtxt(pose), 1e-4).points(read_image(image))
    assert len(points) == 640 * 480 - 115_057
    assert np.allclose(np.median(points, 0), (0.968, 0.162, -0.251), atol=1e-3)
    assert (read_depth(image, lens, pose, 1e-4).distance(torch.tensor(points[::10])) < 0).double().mean() > 0.995


def test_a_scene_places_and_cleans_a_cloud(tmp_path, capsys):
    write(tmp_path / "scan.xyz", "1000 0 0\n0 1000 0\n0 0 1000\n0 0 9000\n")
    scene = """[robot]\nradius = 0.1\n[[constraint]]\ntype = "cloud"\nfile = "scan.xyz"\nscale = 0.001\nradius = 0.2
        pose = [[0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]\nbounds = [[0, -2, -2], [9, 2, 2]]
        joints = [4, 0, 0]\nignore = [{type = "ball", center = [5, 0, 1], radius = 0.1}]"""
    write(tmp_path / "scene.toml", scene)
    assert Scene.load(tmp_path / "scene.toml").constraints[0].centers.tolist() == [[5, 1, 0]]
    assert main(["check", str(tmp_path / "scene.toml"), str(write(tmp_path / "a.csv", "x,y,z\n0,0,0\n9,0,0\n"))]) == 0
    printed = capsys.readouterr().out
    assert "clearance 0.7 " in printed and "does not show is unchecked" in printed and "bounds" in printed


def test_a_scene_reads_a_depth_image(tmp_path):
    Image.fromarray(np.full((48, 64), 1500, np.uint16)).save(tmp_path / "depth.png")
    Image.new("RGB", (64, 48)).save(tmp_path / "colour.png")
    Image.new("I;16", (64, 48)).save(tmp_path / "blank.png")
    write(tmp_path / "lens.txt", "60 0 31.5\n0 60 23.5\n0 0 1\n")

    def scene(**keys):
        table = {"type": "depth", "file": "depth.png", "intrinsics": "lens.txt", "scale": 0.001, **keys}
        return Scene.from_dict({"constraint": [table]}, tmp_path)

    assert 0.47 < check(scene(), [[0, 0, 0], [0, 0, 1]]).clearance < 0.5
    assert not check(scene(intrinsics=[60, 60, 31.5, 23.5]), [[0, 0, 0], [0, 0, 2]]).safe
    for file, cause in (("colour.png", "does not hold depth"), ("blank.png", "not free space"), ("no.png", "No such")):
        with pytest.raises(InputError, match=cause):
            scene(file=file)


def test_a_mesh_counts_with_its_faces(tmp_path):
    import trimesh

    trimesh.creation.cylinder(0.1, 2).export(tmp_path / "pipe.ply")
    cloud, turns = read_cloud(tmp_path / "pipe.ply"), np.linspace(0, 40, 500)
    on_it = np.column_stack([0.0997 * np.cos(turns), 0.0997 * np.sin(turns), turns / 21 - 0.95])
    assert cloud.distance(on_it).max() < 0 < cloud.distance(on_it * (1.5, 1.5, 1)).min()


@pytest.mark.parametrize("lost", [3, 8, 45])
def test_a_mesh_that_is_cut_short_is_an_error(lost, tmp_path):
    import trimesh

    whole = trimesh.creation.box([2, 2, 2]).export(file_type="ply", encoding="ascii")
    assert len(read_points(write(tmp_path / "a.ply", whole))) > 8
    with pytest.raises(InputError, match="cut short"):
        read_points(write(tmp_path / "a.ply", whole[:-lost]))


@pytest.mark.parametrize("padding", ["", "0 0 "])
def test_padding_and_odd_fields_in_a_pcd(padding, tmp_path):
    header = "FIELDS x _ y a:b _ z\nSIZE 4 1 4 2 1 4\nTYPE F U F U U F\nCOUNT 1 2 1 1 0 1\nWIDTH 3\nPOINTS 3\nDATA "
    rows = np.zeros(3, "<f4, 2u1, <f4, <u2, <f4")
    rows["f0"], rows["f2"], rows["f4"] = POINTS.T
    for content in (
        f"{header}binary\n".encode() + rows.tobytes(),
        f"{header}ascii\n" + lines("{x} " + padding + "{y} 7 {z}"),
    ):
        assert np.array_equal(read_points(write(tmp_path / "a.pcd", content)), POINTS)


@pytest.mark.parametrize("largest", [4095, 10_000, 65_535])
def test_a_pgm_has_its_numbers_as_stored(largest, tmp_path):
    samples = np.array([[0, 1, 1000], [2573, 4095, 10]])
    plain = f"P2\n# depth\n3 2\n{largest}\n0 1 1000 # a row\n2573 4095\n10\n"
    for content in (plain, f"P5 3 2 {largest}\n".encode() + samples.astype(">u2").tobytes()):
        assert np.array_equal(read_image(write(tmp_path / "a.pgm", content)), samples)
        with pytest.raises(InputError, match="promises 6 pixels"):
            read_image(write(tmp_path / "a.pgm", content[:-3]))


def test_a_quoted_line_break_in_a_cloud(tmp_path):
    text = "x,note,y,z\n" + lines('{x},"a\n1,2,3,4",{y},{z}')
    assert np.array_equal(read_points(write(tmp_path / "a.csv", text)), POINTS)


def test_no_ball_of_a_real_lidar_scan_is_metres_wide(shared):
    assert read_cloud(shared / "files/clouds/multisensor_lidar.xyz").radii.max() < 0.65
