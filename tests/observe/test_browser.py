"""What the 3-D view puts on a real browser's screen. One page serves every test: it reconnects to each new view."""

import io
import shutil
import time

import numpy as np
import pytest
from arms import write_arm
from PIL import Image
from scipy import ndimage

from handrail import Ball, Box, Cloud, Disc, HalfSpace, Limit, Robot, SafetyFilter, Scene, Trajectory
from handrail.plot.viewer import Viewer

FLAGS = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
FLAGS += ["--disable-sync", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
DESKTOP, PHONE = {"width": 800, "height": 400}, {"width": 360, "height": 640}
HUES = {"proposed": 35, "margin": 54, "second": 160, "first": 207, "forbidden": 262, "goal": 300, "fault": 350}
PATIENCE = 120


class Screen:
    def __init__(self, page):
        self.page, self.viewer, self.port, self.problems = page, None, 0, []
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", self.problems.append)
        page.route("**/*", lambda route: route.continue_() if self.viewer.url in route.request.url else route.abort())

    def show(self, scene, motions=None):
        self.close()
        self.viewer = Viewer(scene, motions, port=self.port)
        self.viewer.server.gui.add_html(mark := f"view {time.monotonic_ns()}")
        if self.port != self.viewer.server.get_port():
            self.port = self.viewer.server.get_port()
            self.page.goto(self.viewer.url)
            self.page.add_style_tag(content="[role=alert] {display: none}")  # the warning that WebGL is in software
        self.page.get_by_text(mark).wait_for()

    def close(self):
        if self.viewer:
            self.viewer.close()

    def click(self, text):
        self.page.get_by_role("button", name=text, exact=True).dispatch_event("click")

    def says(self, text):
        self.page.get_by_text(text).first.wait_for(state="attached")

    def sees(self, condition):
        """Wait until the patches of colour in the canvas meet a condition, and return them."""
        end = time.monotonic() + PATIENCE
        while not (met := condition(seen := self.patches())) and time.monotonic() < end:
            self.page.wait_for_timeout(200)
        assert met and not self.problems, {name: [own.box for own in some] for name, some in seen.items()}
        return seen

    def canvas(self):
        """The canvas's box. It has none while the page lays itself out, after a new view or a new window size."""
        measure = """() => {
            const {x, y, width, height} = document.querySelector("canvas")?.getBoundingClientRect() ?? {};
            return width >= 1 && height >= 1 && x < innerWidth && y < innerHeight && {x, y, width, height};
        }"""
        return self.page.wait_for_function(measure, polling=100).json_value()

    def patches(self):
        """For each kind of thing, its patches, the largest first. Lines and letters are too thin to be any."""
        shot = self.page.screenshot(clip=self.canvas())
        hue, saturation, value = np.array(Image.open(io.BytesIO(shot)).convert("HSV")).transpose(2, 0, 1) / 255
        masks = {
            name: (abs((360 * hue - own + 180) % 360 - 180) < 9) & (saturation > 0.1) for name, own in HUES.items()
        }
        masks["first"] &= saturation > 0.5
        masks |= {"obstacle": (saturation < 0.3) & (value > 0.25) & (value < 0.7), "start": value < 0.25}
        found = {}
        for name, mask in masks.items():
            labels, count = ndimage.label(ndimage.binary_opening(mask, np.ones((5, 5))))
            found[name] = sorted((Patch(labels == own + 1) for own in range(count)), key=lambda own: -own.area)
        return found


class Patch:
    def __init__(self, mask):
        rows, columns = np.nonzero(mask)
        self.area, self.x, self.y = len(rows), columns.mean(), rows.mean()
        self.width, self.height = np.ptp(columns) + 1, np.ptp(rows) + 1
        self.whole = not (mask[[0, -1]].any() or mask[:, [0, -1]].any())
        self.box = int(columns.min()), int(rows.min()), int(self.width), int(self.height)

    def holds(self, other):
        return abs(other.x - self.x) < self.width / 2 and abs(other.y - self.y) < self.height / 2


@pytest.fixture(scope="module")
def screen():
    playwright, chromium = pytest.importorskip("playwright.sync_api"), shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        own = Screen(driver.chromium.launch(executable_path=chromium, args=FLAGS).new_page(viewport=DESKTOP))
        yield own
        own.close()


def timed(rows, seconds):
    return Trajectory(np.array(rows, float), ["x", "y"], np.linspace(0, seconds, len(rows)))


def test_two_files_share_one_clock_with_an_obstacle_that_drives_in_from_afar(screen):
    cart = Ball([8, 0], 0.7, power=4, velocity=[-1.25, 0], name="<b>cart</b><img src=x onerror=fail()>")
    motions = {"<i>short</i>": timed([[0, 3], [1, 3]], 2), "long": timed([[0, -3], [0, 0.75]], 8)}
    screen.show(Scene([cart], Disc(0.3)), motions)
    seen = screen.sees(lambda seen: seen["obstacle"] and seen["first"] and seen["second"] and not seen["fault"])
    square, robot = seen["obstacle"][0], seen["second"][0]
    assert square.whole and (square.x - robot.x) / square.width == pytest.approx(8 / 1.4, rel=0.2)
    assert square.area > 0.85 * square.width * square.height, "a disc would fill 0.79 of its box"
    screen.page.get_by_role("combobox").dispatch_event("click")
    screen.page.get_by_role("option", name="6.40 s, long").dispatch_event("click")
    screen.says("long, row 0.80: <b>cart</b><img src=x onerror=fail()> is violated by 1")
    seen = screen.sees(lambda seen: seen["fault"] and seen["obstacle"] and seen["obstacle"][0].x < square.x - 100)
    assert np.hypot(seen["fault"][0].x - seen["obstacle"][0].x, seen["fault"][0].y - square.y) < square.width / 2
    screen.says("<i>short</i>, row 1.00: ended")
    screen.click("Play")
    screen.says("long, row 1.00")
    screen.sees(lambda seen: seen["second"] and seen["obstacle"] and seen["obstacle"][0].x < seen["second"][0].x)
    screen.click("Back")
    screen.says("long, row 0.25: clear")
    assert not screen.page.locator(".handrail b, .handrail img").count()


def test_the_whole_maze_is_round_a_short_plan_with_its_start_and_goal_and_nothing_goes_unlisted(screen):
    limits = [Limit("vx", max=9, name=f"limit number {number}") for number in range(300)]
    plan = Trajectory(np.array([[0.8, 1.8, 0], [0.8, 2.3, 0]]), ["x", "y", "vx"])
    screen.show(Scene(limits, task="maze-large", start=[0.8, 0.8], goal=[7, 9]), {"plan": plan})
    seen = screen.sees(lambda seen: seen["start"] and seen["goal"] and len(seen["obstacle"]) > 3)
    start, goal, walls = seen["start"][0], seen["goal"][0], seen["obstacle"][0]
    assert goal.x > start.x and goal.y < start.y and walls.holds(start) and walls.holds(goal)
    assert walls.height / (start.y - goal.y) == pytest.approx(12 / 8.2, rel=0.2)
    for text in (
        "Constraints that are not drawn (300)",
        "limit number 299 (on vx)",
        "goal (7, 9)",
        "The grid's squares are",
    ):
        screen.says(text)


def test_a_clouds_balls_have_their_own_sizes_and_a_margin_shows(screen):
    cloud = Cloud([[0.3, 0.43, 0], [-0.3, -0.43, 0]], [0.24, 0.08])
    screen.show(Scene([cloud, Box([0, 0, 0.7], [0.2, 0.2, 0.2], margin=0.1)]))
    seen = screen.sees(lambda seen: len(seen["obstacle"]) == 3 and seen["margin"])
    box, *balls = sorted(seen["obstacle"], key=lambda own: own.y)
    assert max(own.width for own in balls) / min(own.width for own in balls) == pytest.approx(3, rel=0.15)
    assert seen["margin"][0].holds(box) and 1.4 < seen["margin"][0].width / box.width < 2
    screen.page.get_by_role("checkbox").last.dispatch_event("click")
    screen.sees(lambda seen: not seen["margin"])


def test_an_arm_with_no_trajectory_stands_above_a_far_floor_and_beside_a_column(screen, tmp_path):
    robot = Robot.load(write_arm(tmp_path))
    screen.show(Scene([HalfSpace([0, 0, -1], 0.6), Ball([0.25, 0.3], 0.04)], robot))
    seen = screen.sees(lambda seen: seen["forbidden"] and seen["obstacle"] and seen["first"])
    arm, floor, column = seen["first"][0], seen["forbidden"][0], seen["obstacle"][0]
    assert arm.whole and arm.width > 40 and floor.y > arm.y + arm.height and column.height > 5 * column.width


def test_a_log_shows_proposed_beside_sent_and_the_link_at_fault_even_on_a_phone(screen, tmp_path):
    robot, path = Robot.load(write_arm(tmp_path)), np.outer(np.linspace(-1, 1, 41), np.eye(6)[0])
    guard = SafetyFilter(Scene([Limit("shoulder_pan", max=-0.9)], robot), robot.channels, 0.1, "exact", log=tmp_path)
    guard(path[1:], path[0])
    screen.show(Scene([Ball([0.36, 0, 0.22], 0.012)], robot), {"run": guard.log.path})
    screen.sees(lambda seen: seen["first"] and not seen["fault"] and not seen["second"])
    screen.viewer.show(2.0)
    screen.says("run proposed, row 20.00: ball 1 is violated")
    screen.says("by wrist_roll_link")
    seen = screen.sees(lambda seen: seen["fault"] and seen["proposed"] and seen["first"])
    assert seen["fault"][0].width < 0.6 * (seen["fault"][0].x - min(own.x for own in seen["first"])), "not the arm"
    screen.page.set_viewport_size(PHONE)
    try:
        panel = screen.page.locator(".mantine-Paper-root:has(.handrail)").first

        def stacked():
            canvas, below = screen.canvas(), panel.bounding_box()
            return below and PHONE["height"] / 2 < canvas["y"] + canvas["height"] <= below["y"] + 1

        screen.sees(lambda _: stacked())
        screen.sees(lambda seen: seen["fault"] and seen["first"] and all(own.whole for own in seen["first"]))
    finally:
        screen.page.set_viewport_size(DESKTOP)
