"""Small robot files, written as a test needs them."""

from handrail import Ball, Robot, Scene, check

RANGE = '<limit lower="-3" upper="3" velocity="1"/>'
BAR = '<box size="1 0.04 0.04"/>'


def solid(shape, xyz="0 0 0", tag="collision"):
    return f'<{tag}><origin xyz="{xyz}"/><geometry>{shape}</geometry></{tag}>'


def sphere(radius, xyz="0 0 0", tag="collision"):
    return solid(f'<sphere radius="{radius}"/>', xyz, tag)


def link(name, inside=""):
    return f'<link name="{name}">{inside}</link>'


def joint(name, parent, child, kind="revolute", xyz="0 0 0", axis="0 0 1", inside=RANGE):
    ends = f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{xyz}"/><axis xyz="{axis}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}{inside}</joint>'


def bar(kind="revolute", inside=RANGE, shape=BAR, more=""):
    """A bar from 0 to 1 m along x, which the joint `j` turns about z."""
    return link("base") + link("bar", solid(shape, "0.5 0 0")) + joint("j", "base", "bar", kind, inside=inside) + more


def write(folder, body, name="r.urdf", attributes=""):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<robot name="r" {attributes}>{body}</robot>')
    return path


def load(folder, body, **options):
    return Robot.load(write(folder, body), **options)


def load_mjcf(folder, bodies, more="", **options):
    (path := folder / "r.xml").write_text(
        f'<mujoco><compiler angle="radian"/><worldbody>{bodies}</worldbody>{more}</mujoco>'
    )
    return Robot.load(path, **options)


def alone(robot, rows, times=None):
    """The report in an empty scene."""
    return check(Scene([], robot), rows, robot.channels, times)


def gap(robot, point, row=(0.0,)):
    """The distance from the robot to a point."""
    return check(Scene([Ball(point, 1e-3)], robot), [row], robot.channels).clearance + 1e-3
