"""What the 3-D view is made of, without a browser."""

import json
import signal
import subprocess
import sys

import mujoco
import numpy as np
import oracle
import pytest
import trimesh
from scipy.spatial import cKDTree

from handrail import Ball, Cloud, Disc, Function, InputError, Limit, Robot, SafetyFilter, Scene, Speed, Trajectory
from handrail.plot.viewer import Viewer
from handrail.plot.viewer_meshes import FINE
from handrail.plot.viewer_robots import Body
from handrail.plot.viewer_shapes import figure, pieces
from handrail.tasks.arm.geometry import MJCF

BOX = np.array([[-9.0] * 3, [9.0] * 3])


@pytest.fixture
def serve():
    viewers = []
    yield lambda *given, **choice: viewers.append(Viewer(*given, port=0, **choice)) or viewers[-1]
    for viewer in viewers:
        viewer.close()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["ball", "box", "turned", "cylinder", "capsule", "squircle", "halfspace", "grid"])
def test_what_is_drawn_lies_on_the_true_boundary_and_on_the_margins(kind, seed):
    size = 2 if kind in ("squircle", "grid") else 3
    make, distance = oracle.random_constraint(kind, np.random.default_rng(seed), np.zeros(size), 1.0)
    drawn = figure(pieces(make(margin=0.05), False, size), BOX, FINE)
    for meshes, level in ((drawn.meshes, 0.0), (drawn.margins, 0.05)):
        values = np.concatenate([distance(own.vertices[:, :size].astype(oracle.WIDE)) for own in meshes]).astype(float)
        solid = kind in ("halfspace", "grid")  # its vertices are also inside what it forbids
        assert values.max() == pytest.approx(level, abs=1e-3) and (solid or values.min() > level - 1e-3)


def test_a_users_function_is_drawn_on_its_boundary():
    ring = Function(lambda points: 3 * (points.norm(dim=-1) - 2), 3.0, on=["x", "z"])
    points = figure(pieces(ring, False, 3), BOX, FINE).balls
    assert len(points) > 1000 and np.hypot(points[:, 0], points[:, 2]) == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("kind", ["urdf", "mjcf"])
def test_a_robots_own_meshes_are_where_mujoco_puts_them(tmp_path, kind):
    ring = trimesh.creation.torus(0.2, 0.05, 12, 6)
    ring.export(tmp_path / "ring.stl")
    (tmp_path / "mjcf").write_text(
        """<mujoco><compiler angle="radian"/><asset><mesh name="ring" file="ring.stl" scale="1 2 1"/></asset><worldbody>
        <body name="b" pos="0 1 0"><joint name="j" axis="1 0 0" range="-2 2"/>
        <geom type="mesh" mesh="ring" pos="0 0.3 0" euler="0 0.5 0"/></body></worldbody></mujoco>"""
    )
    part = '<origin xyz="0 0.3 0" rpy="0 0.5 0"/><geometry><mesh filename="ring.stl" scale="1 2 1"/></geometry>'
    (tmp_path / "urdf").write_text(
        f"""<robot name="r"><link name="a"/><link name="b"><visual>{part}</visual><collision>{part}</collision></link>
        <joint name="j" type="continuous"><parent link="a"/><child link="b"/><origin xyz="0 1 0"/></joint></robot>"""
    )
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_path(str(tmp_path / "mjcf")))
    data.qpos = 0.7
    mujoco.mj_kinematics(model, data)
    body = Body(Robot.load(tmp_path / kind, prefix="my "))
    drawn = body.visuals["my b"].placed(body.poses(np.array([0.7]))[0])
    expected = model.mesh_vert @ data.geom_xmat.reshape(3, 3).T + data.geom_xpos
    assert cKDTree(drawn.vertices).query(expected)[0].max() < 1e-5 and len(drawn.faces) == len(ring.faces)
    assert trimesh.Trimesh(*drawn).volume == pytest.approx(2 * ring.volume, rel=1e-4)


def test_the_closest_approach_joins_the_robot_to_the_obstacle(serve):
    viewer = serve(Scene([Ball([9, 9], 1), Ball([1, 1], 0.25)], Disc(0.1)), {"plan": [[0, 0], [3, 0]]})
    assert np.allclose(viewer.picture.approach(0), [[1, 0.1, 0], [1, 0.75, 0]], atol=0.01)
    joints, scene = [0.3, 0, -2, 0, 2.3, 0, 0.02], Scene([Cloud([[0.9, 0, 0.3]], 0.05)], Robot.load(MJCF))
    viewer = serve(scene, {"plan": [[-1, *joints], [1, *joints]]})
    on_robot, on_cloud = viewer.picture.approach(0)
    assert np.linalg.norm(on_cloud - [0.9, 0, 0.3]) == pytest.approx(0.05)
    assert np.linalg.norm(on_cloud - on_robot) == pytest.approx(viewer.motions[0].closest.clearance, abs=1e-3)


def test_a_motion_is_drawn_along_axes_that_no_constraint_reads(serve, tmp_path):
    (tmp_path / "run.csv").write_text("z,y,x\n0,2,3\n0.5,4,5\n")
    (motion,) = serve(Scene([Limit("z", max=1)]), {"run": tmp_path / "run.csv"}).motions
    assert motion.configurations(np.array([0.5])).tolist() == [[4, 3, 0.25]]


def test_a_log_says_what_the_guard_did_at_each_time(serve, tmp_path):
    guard = SafetyFilter(
        scene := Scene([Ball([1, 0.02], 0.2, name="cup")]), ["x", "y"], 0.1, "exact", log=tmp_path / "a.log"
    )
    for height in (3.0, 0.0):
        guard.reset()
        line, position = np.column_stack([np.arange(41) / 20, np.full(41, height)]), [0, height]
        for first in range(1, 41, 10):
            position = guard(line[first : first + 10], position).actions[-1]
    assert not any(own.violations for own in serve(scene, {"a": tmp_path / "a.log"}).motions)
    viewer = serve(scene, {"a": tmp_path / "a.log"}, episode=1)
    assert "a sent, row 5.00: clear; passed" in viewer.picture.show(0.5)
    lines = viewer.picture.show(2.0)
    assert "a proposed, row 20.00: cup is violated by 0.18" in lines and "clear; corrected: cup" in lines[0]


def test_steps_go_to_every_row_and_a_rate_is_a_fault_while_it_lasts(serve):
    motions = {
        name: Trajectory(np.array([[0, 0], [1, 0], [4.0, 0]]), ["x", "y"], np.array(times))
        for name, times in (("a", [0, 1, 2.0]), ("b", [0, 1.5, 8]))
    }
    viewer, seen = serve(Scene([Speed(2, on=["x", "y"])]), motions), []
    for _ in range(5):
        viewer.step()
        seen.append(viewer.time)
    viewer.step(forward=False)
    assert [*seen, viewer.time] == [1, 1.5, 2, 8, 8, 2]
    assert ["violated" in viewer.picture.show(time)[0] for time in (0.5, 1.5, 3)] == [False, True, False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("x,y\n0,0\nnan,0\n", "row 1 is not finite"), ("a,b\n0,0\n", "its header"), ("x\n0\n", "unknown channel 'y'")],
)
def test_an_error_names_its_file(tmp_path, content, cause):
    (tmp_path / "good.csv").write_text("x,y\n0,0\n")
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(InputError, match=f"bad.csv: .*{cause}"):
        Viewer(Scene([Ball([0, 0], 1)]), {"one": tmp_path / "good.csv", "two": tmp_path / "bad.csv"})


def test_the_command_serves_until_it_is_interrupted(tmp_path):
    (tmp_path / "scene.json").write_text(json.dumps({"constraint": [{"type": "ball", "center": [0, 0], "radius": 1}]}))
    (tmp_path / "run.csv").write_text("x,y\n-2,0\n2,0\n")
    # A background job inherits an ignored SIGINT, which a terminal's foreground job does not.
    interruptible = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{interruptible}; import sys, handrail.cli; sys.exit(handrail.cli.main())"
    command = [sys.executable, "-c", code, "view", "scene.json", "run.csv", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline().startswith("run.csv: unsafe, with 1 violation: ball 1 is violated by 1")
            assert server.stdout.readline().startswith("Open http://127.0.0.1:")
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 1
        finally:
            server.kill()
