import io
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from handrail import Ball, Box, Cloud, Disc, HalfSpace, InputError, Robot, Scene, Trajectory
from handrail.plot.viewer import Viewer
from handrail.plot.viewer_geometry import Motion
from handrail.plot.viewer_shapes import surface
from handrail.tasks.arm.geometry import MJCF

FLAGS = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
FLAGS += ["--disable-sync", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]


def test_the_closest_approach_joins_the_robot_to_the_obstacle():
    scene = Scene([Ball([9, 9], 1), Ball([1, 1], 0.25)], Disc(0.1))
    assert np.allclose(Motion(scene, [[0, 0], [3, 0]]).closest(), [[1, 0.1, 0], [1, 0.75, 0]], atol=0.01)
    robot, joints = Robot.load(MJCF), [0, 0.3, 0, -2, 0, 2.3, 0, 0.02]
    motion = Motion(Scene([Cloud([[0.9, 0, 0.3]], 0.05)], robot), [[-1, *joints[1:]], [1, *joints[1:]]])
    on_robot, on_cloud = motion.closest()
    assert np.linalg.norm(on_cloud - [0.9, 0, 0.3]) == pytest.approx(0.05)
    assert np.linalg.norm(on_cloud - on_robot) == pytest.approx(motion.report.clearance, abs=1e-4)


def test_any_shape_is_drawn_on_its_boundary():
    points = surface(Ball([0, 0], 1, power=4), np.full(3, -2.0), np.full(3, 2.0))
    assert len(points) > 1000 and np.allclose((points**4).sum(1), 1, atol=0.01)


def test_obstacles_and_spheres_follow_the_slider():
    pytest.importorskip("viser")
    shapes = [Ball([0, 5, 0], 1, velocity=[2, 0, 0]), Box([0, -5, 0], [1, 1, 1]), HalfSpace([0, 0, -1], 1), Cloud([])]
    motion = Trajectory(torch.tensor([[0.0, 0, 0], [4, 0, 0]]), ["x", "y", "z"], torch.tensor([0.0, 3.0]))
    viewer = Viewer(Scene(shapes), {"plan": motion}, port=0)
    try:
        viewer.show(0.5)
        assert np.allclose(viewer.moving[0][1].position, [3, 0, 0])
        assert np.allclose(viewer.bodies[0].batched_positions + viewer.origin, [[2, 0, 0]])
    finally:
        viewer.close()
    with pytest.raises(InputError, match="cannot be drawn"):
        Viewer(Scene(shapes[1:]), {"plan": [[0, 0, np.nan]]})


def test_the_command_draws_in_a_real_browser(tmp_path):
    playwright, chromium = pytest.importorskip("playwright.sync_api"), shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    turn, height = np.random.default_rng(0).random((2, 3000))
    np.save(tmp_path / "post.npy", np.stack([0.1 * np.cos(7 * turn), 0.1 * np.sin(7 * turn), 0.4 * height], 1))
    scene = '[robot]\nradius = 0.08\n[[constraint]]\ntype = "cloud"\nfile = "post.npy"\nname = "<b>post</b>"'
    (tmp_path / "scene.toml").write_text(scene)
    (tmp_path / "before.csv").write_text("x,y,z\n-0.5,-0.5,0.2\n0.5,0.5,0.2\n")
    (tmp_path / "after.csv").write_text("x,y,z\n-0.5,-0.4,0.3\n0,0,0.75\n0.5,0.5,0.3\n")
    # A background job inherits an ignored SIGINT, which a terminal's foreground job does not.
    interruptible = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{interruptible}; import sys, handrail.cli; sys.exit(handrail.cli.main())"
    command = [sys.executable, "-c", code, "view", "scene.toml"]
    command += ["before.csv", "after.csv", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[1] for line in server.stdout if line.startswith("Open"))
            with playwright.sync_playwright() as driver:
                browser = driver.chromium.launch(executable_path=chromium, args=FLAGS)
                look(browser.new_page(viewport={"width": 800, "height": 400}), url)
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 1
        finally:
            server.kill()


def look(page, url):
    problems = []
    page.set_default_timeout(120_000)
    page.on("pageerror", problems.append)
    page.route("**/*", lambda route: route.continue_() if route.request.url.startswith(url) else route.abort())
    page.goto(url)
    page.get_by_text("does not show is unchecked").wait_for()
    text = page.inner_text("body")
    assert "unsafe: <b>post</b> is violated" in text and "safe: clearance" in text
    page.add_style_tag(content="[role=alert] {display: none}")  # the warning that WebGL runs in software

    def until(wanted):
        for _ in range(20):
            red, green, blue = np.moveaxis(np.array(Image.open(io.BytesIO(page.screenshot())), int)[:, :400, :3], 2, 0)
            seen = {
                "before": (red > green + 30) & (green > blue + 30),
                "after": (green > red + 50) & (green > blue),
                "cloud": (blue > green + 15) & (green >= red) & (green < red + 30),
                "closest": (red > green + 80) & (blue > green + 80),
            }
            if (found := {name for name, pixels in seen.items() if pixels.sum() > 15}) == wanted:
                break
            page.wait_for_timeout(300)
        assert found == wanted

    until({"before", "after", "cloud", "closest"})
    page.get_by_role("checkbox").first.dispatch_event("click")
    until({"after", "cloud", "closest"})
    page.get_by_text("Closest approach").first.dispatch_event("click")
    page.wait_for_function("document.querySelector('[role=slider]').getAttribute('aria-valuenow') > 0.3")
    assert not problems
