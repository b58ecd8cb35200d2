import json
import random
import tomllib

import jsonschema
import numpy as np
import pytest
import torch
from PIL import Image

from handrail import Ball, InputError, Scene, Trajectory, check
from handrail.io.maps import read_map
from handrail.io.scene import KEYS
from handrail.io.schema import FILE, schema
from handrail.io.trajectories import read_trajectory, write_trajectory

SCENE = Scene([Ball([0, 0], 1)])
XY = ["x", "y"]
TOML = """
task = "maze-large"
start = [0.95, 2.94]
goal = [7.0, 9.0]
[robot]
radius = 0.05
[[constraint]]
type = "ball"
center = [4.5, 5.3]
radius = 0.3
[[constraint]]
type = "limit"
on = ["vx"]
max = 4.0
"""
YAML = "image: floor.png\nresolution: 5e-1\norigin: [10, 20, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
MAP = "type octile\nheight 2\nwidth 3\nmap\n@..\n..T\n"


def write(folder, name, text):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n-3,4.25\n",
        "\ufeffX, Y\r\n1.5, 2\r\n\r\n-3, 4.25",
        "y;x\n2;1,5\n4,25;-3\n;\n",
        "My run, in x and y\n\nx\ty\n1.5\t2\n-3\t4.25\n",
        ",x,y\n0,1.5,2\n1,-3,4.25\n",
        "x,y\n0,1.5,2\n1,-3,4.25\n".replace("x,y", '"","x","y"'),
        "# x y\n1.5e+00 2.0e+00\n-3.0e+00 4.25e+00\n",
        'note,x,y,\n"a, b",1.5,2,\nc,"-3",4.25,\n,,,\n',
        "x, y of run 3\ny,x,time,z\n2,1.5,12:00,high\n4.25,-3,12:01,low\n",
        "sep=;\nx;y\n1.5;2\n\N{MINUS SIGN}3;4.25\n",
    ],
)
def test_a_trajectory_as_people_save_it(tmp_path, text):
    assert read_trajectory(write(tmp_path, "path.csv", text), XY).select("x", "y").tolist() == [[1.5, 2], [-3, 4.25]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "header"),
        ("1,2\n3,4\n", "header"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n3,\n", "line 3: y is empty"),
        ("x,y\n1,2\n3,abc\n", "line 3: y is 'abc'"),
        ("x,y\n1,5,2,5\n", "line 2 has 4 cells"),
        ("x;y\n1,234;5\n", "ambiguous"),
        ("x,X,x,y\n1,1,2,3\n", "2 times"),
        ("x,b\n1,2\n", "unknown channel 'y'"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_trajectory_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        check(SCENE, write(tmp_path, "path.csv", text))


def test_a_written_trajectory_keeps_every_digit_and_runs_no_formula(tmp_path):
    rows = torch.randn(5, 2, dtype=torch.float64)
    write_trajectory(tmp_path / "a.csv", Trajectory(rows, ["x", "=1+1"], torch.arange(5.0).double()), timed=True)
    assert (tmp_path / "a.csv").read_text().startswith("x,'=1+1,t\n")
    read = read_trajectory(tmp_path / "a.csv", ["x", "=1+1", "t"])
    assert read.select("x", "=1+1").tolist() == rows.tolist()
    assert read.times.tolist() == [0, 1, 2, 3, 4]


def test_a_scene_in_toml_and_in_json(tmp_path):
    for path in (
        write(tmp_path, "a.toml", "\ufeff" + TOML),
        write(tmp_path, "a.json", json.dumps(tomllib.loads(TOML))),
    ):
        scene = Scene.load(path)
        assert (scene.goal, scene.body.radius, len(scene.everything())) == ([7, 9], 0.05, 3)
        assert check(scene, [[4.8, 5.8, 3.5]], ["x", "y", "vx"]).clearance == pytest.approx(0.34**0.5 - 0.35)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("center", "centre", r"constraint 1 \(ball\): unknown key 'centre'. Did you mean 'center'"),
        ("goal", "gaol", "Did you mean 'goal'"),
        ('"ball"', '"bal"', "Did you mean 'ball'"),
        ("maze-large", "maze-larg", "Did you mean 'maze-large'"),
        ("radius = 0.3", "", "radius is missing"),
        ("radius = 0.3", "radius = nan", "finite"),
        ("radius = 0.3", 'radius = "0.3"', "finite number"),
        ("radius = 0.05", "radius = -1", "at least 0"),
        ("[7.0, 9.0]", "[7.0, 9.0", "a.toml"),
        ("goal = [7.0, 9.0]", 'walls = "no"', "true or false"),
        ("goal = [7.0, 9.0]", "format = 2", "format 2"),
    ],
)
def test_a_bad_scene_names_the_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        Scene.load(write(tmp_path, "a.toml", TOML.replace(old, new)))


def test_an_empty_scene_file_does_not_make_everything_safe(tmp_path):
    with pytest.raises(InputError, match="empty"):
        Scene.load(write(tmp_path, "a.toml", "# exported\n\n"))


def test_a_repeated_json_key_cannot_drop_constraints(tmp_path):
    with pytest.raises(InputError, match="twice"):
        Scene.load(write(tmp_path, "a.json", '{"constraint": [], "constraint": []}'))


def test_a_ros_map_has_its_top_row_last_and_its_unknown_cells_blocked(tmp_path):
    Image.fromarray(np.array([[0, 254, 254], [254, 254, 205]], dtype=np.uint8)).save(tmp_path / "floor.png")
    write(tmp_path, "floor.yaml", YAML)
    scene = Scene.load(write(tmp_path, "a.toml", '[[constraint]]\ntype = "map"\nfile = "floor.yaml"'))
    places = [(10.25, 20.75), (11.25, 20.25), (9, 20), (10.25, 20.25), (11.25, 20.75)]
    assert [check(scene, [place]).safe for place in places] == [False, False, False, True, True]
    turned = read_map(write(tmp_path, "turned.yaml", YAML.replace("20, 0]", f"20, {np.pi / 2}]")))
    assert [check(Scene([turned]), [place]).safe for place in [(9.25, 20.25), (9.75, 20.25)]] == [False, True]
    assert read_map(write(tmp_path, "negative.yaml", YAML.replace("negate: 0", "negate: 1"))).floor.blocked.sum() == 5


def test_a_moving_ai_map(tmp_path):
    assert read_map(write(tmp_path, "a.map", MAP)).floor.blocked.tolist() == [[0, 1], [0, 0], [1, 0]]
    with pytest.raises(InputError, match="width"):
        read_map(write(tmp_path, "a.map", MAP.replace("..T", "..")))


def test_real_maps(shared):
    depot, maze = (read_map(shared / "files/maps" / name).floor for name in ("depot.yaml", "maze-32-32-4.map"))
    assert (depot.blocked.shape, depot.resolution) == ((604, 307), 0.05)
    assert depot.blocked.sum() == (np.asarray(Image.open(shared / "files/maps/depot.pgm")) <= 205).sum()
    assert (maze.blocked.sum(), maze.blocked.size) == (234, 1024)


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("a.toml", TOML, Scene.load),
        ("a.csv", "t,x,y\n0,1.5,2\n1,-3,4.25\n", lambda path: check(SCENE, path)),
        ("a.map", MAP, read_map),
        ("a.yaml", YAML, read_map),
    ],
    ids=["scene", "csv", "map", "yaml"],
)
def test_damaged_files_are_read_or_refused_but_never_crash(tmp_path, name, text, read):
    Image.new("L", (3, 2), 254).save(tmp_path / "floor.png")
    pieces = [*'\n\r\t ,;"[]{}#=:-.0\0é', "nan", "1e999", "true", "[]", "x", "9" * 400, ""]
    refused, chance = 0, random.Random(0)
    for _ in range(500):
        damaged = text
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(damaged) + 1)
            damaged = damaged[:at] + chance.choice(pieces) + damaged[at + chance.choice([0, 1, 1, 3, 10]) :]
        try:
            read(write(tmp_path, name, damaged))
        except InputError:
            refused += 1
    assert 0 < refused < 500


def test_any_value_under_any_key_is_read_or_refused():
    tables = [
        {"type": "ball", "center": [0, 0], "radius": 1, "power": 2, "velocity": [1, 0], "name": "a", "keep": "in"},
        {
            "type": "box",
            "center": [0, 0],
            "size": [1, 1],
            "track": [[0, 0, 0], [1, 1, 1]],
            "margin": 0,
            "on": ["x", "y"],
        },
        {"type": "halfspace", "normal": [1, 0], "offset": 1},
        {"type": "limit", "on": "x", "min": 0, "max": [1]},
        {"type": "speed", "max": 1, "each": False},
        {"type": "grid", "blocked": [[0, 1]], "resolution": 1, "origin": [0, 0], "angle": 0},
        {"type": "map", "file": "absent.map"},
    ]
    values = [None, True, -1, 0, 1e300, 10**400, "", "x", [], [[]], [1], ["t"], [None], [[1, 2], [3]], {}, {"a": 1}]
    scenes = [{"constraint": [{**table, key: value}]} for table in tables for key in table for value in values]
    scenes += [{key: value} for key in ("task", "start", "robot", "constraint", "steps", "format") for value in values]
    refused = 0
    for keys in scenes:
        try:
            check(Scene.from_dict(keys), [[0, 0], [1, 1]], times=1)
        except InputError:
            refused += 1
    assert len(scenes) / 2 < refused < len(scenes)


def test_the_shipped_schema_is_current_and_agrees_with_the_reader():
    stored = json.loads(FILE.read_text())
    assert stored == schema(), "run python -m handrail.io.schema"
    assert tuple(stored["properties"]) == ("$schema", *KEYS)
    validator = jsonschema.Draft202012Validator(stored)
    assert validator.is_valid(tomllib.loads(TOML))
    assert not any(
        validator.is_valid(tomllib.loads(TOML.replace(*edit))) for edit in [("center", "centre"), ("0.3", "'a'")]
    )


def test_an_open_quote_in_a_column_of_text_loses_no_row(tmp_path):
    (tmp_path / "a.csv").write_text('x,y,note\n0,0,"start\n1,1,near\n2,2,end\n')
    assert read_trajectory(tmp_path / "a.csv", XY).rows.tolist() == [[0, 0], [1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,phase\n-1,0,reach\n1,0,reach\nx,y,phase\n1,0,lift\n", "line 4: x is 'x'"),
        ("x,y\n1,1\n#N/A,#N/A\n2,1\n", "line 3"),
        ("x,y\n1,1\n#####,#N/D\n2,1\n", "line 3"),
        ("x,y\n#y,x\n-1,2\n1,2\n", "line 2 is a second header"),
        ("# x y\n-1 2\n# y x\n2 1\n", "line 3 is a second header"),
        ("x (mm),y (mm)\n1,1\n", "another unit"),
    ],
)
def test_no_row_or_unit_is_passed_over(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_trajectory(write(tmp_path, "a.csv", text), XY)


def test_a_column_may_name_its_unit(tmp_path):
    read = read_trajectory(write(tmp_path, "a.csv", "Time [s],x,y,Z (m)\n0,1,2,3\n"), [*"xyzt"])
    assert read.select("t", "x", "y", "z").tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    "above",
    ["# x (forward), y (left), in metres", "Time (UTC),2026-01-01 12:00", "Start time\nRun 12", "10 x 10\na 2 3"],
)
def test_titles_that_mention_a_channel_are_still_titles(above, tmp_path):
    text = f"{above}\nt,X,Y,X (cmd),time (ms)\n0,1,2,3,4\n#STOP!\n"
    read = read_trajectory(write(tmp_path, "a.csv", text), [*"xyzt"])
    assert read.select("t", "x", "y").tolist() == [[0, 1, 2]]


def test_a_json_scene_may_name_its_schema():
    assert Scene.from_dict({"$schema": "scene.schema.json", "steps": 3}).steps == 3


@pytest.mark.parametrize("block", [1, 7, 2**20])
def test_blocks_and_comments_change_neither_rows_nor_line_numbers(block, tmp_path, monkeypatch):
    monkeypatch.setattr("handrail.io.lines.BLOCK", block)
    text = "\nx;y\n# x and y in metres\n" + "".join(f"{i},5;1,250\n\n" for i in range(9)) + "# end"
    assert read_trajectory(write(tmp_path, "a.csv", text), XY).rows.tolist() == [[i + 0.5, 1.25] for i in range(9)]
    with pytest.raises(InputError, match="line 23: y is empty"):
        read_trajectory(write(tmp_path, "a.csv", text + "\n1;"), XY)


@pytest.mark.parametrize("mode", ["trinary", "scale"])
@pytest.mark.parametrize("negate", [0, 1])
@pytest.mark.parametrize("kind", ["L.pgm", "RGB.bmp", "RGBA.png", "I;16.png"])
def test_the_savers_grey_is_a_wall_under_any_threshold(mode, negate, kind, tmp_path):
    shades = np.abs(255 * negate - np.array([[254, 205, 220, 200, 0]]))
    depth, suffix = kind.split(".")
    wide = depth == "I;16"
    image = (
        Image.fromarray((257 * shades).astype(np.uint16))
        if wide
        else Image.fromarray(shades.astype("B")).convert(depth)
    )
    image.save(tmp_path / f"floor.{suffix}")
    text = YAML.replace("0.196", f"0.25\nmode: {mode}").replace("png", suffix).replace("negate: 0", f"negate: {negate}")
    assert read_map(write(tmp_path, "a.yaml", text)).floor.blocked[:, 0].tolist() == [0, 1, 0, 0, 1]
