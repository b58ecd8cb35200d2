"""Xacro files expand as the library expands them, find their packages without ROS, and run no code."""

from xml.etree.ElementTree import canonicalize
from xml.sax.saxutils import quoteattr

import pytest
import xacro
import yaml
from robots.sketches import bar, gap, write

from handrail import InputError, Robot, Scene
from handrail.robots import expressions
from handrail.robots.packages import Packages
from handrail.robots.xacro import expand

NAMESPACE = 'xmlns:xacro="http://www.ros.org/wiki/xacro"'
MACROS = """<xacro:property name="thickness" value="${2 * 0.02}"/>
<xacro:macro name="segment" params="index parent length:=^|0.1 *origin">
  <link name="link${index}"><collision><origin xyz="${length / 2} 0 0"/>
    <geometry><box size="${length} ${thickness} ${thickness}"/></geometry></collision></link>
  <joint name="joint${index}" type="revolute"><parent link="${parent}"/><child link="link${index}"/>
    <xacro:insert_block name="origin"/><axis xyz="0 0 1"/>
    <limit lower="${-limits.turn}" upper="${limits['turn']}" velocity="${radians(90)}"/></joint>
  <xacro:if value="${index &lt; int(xacro.arg('count'))}">
    <xacro:segment index="${index + 1}" parent="link${index}"><origin xyz="${length} 0 0"/></xacro:segment>
  </xacro:if>
</xacro:macro>"""
ARM = """<xacro:arg name="count" default="2"/><xacro:arg name="tool" default="false"/>
<xacro:include filename="$(find parts)/macros.xacro"/><xacro:include filename="$(find lost)/a.xacro" optional="true"/>
<xacro:property name="limits" value="${xacro.load_yaml('$(find parts)/limits.yaml')}"/>
<xacro:property name="length" value="${limits.length}"/>
<link name="base"/><xacro:segment index="1" parent="base"><origin/></xacro:segment>
<xacro:if value="$(arg tool)"><link name="tool"><collision><geometry><mesh filename="file://$(find parts)/tool.obj"/>
  </geometry></collision></link><joint name="mount" type="fixed"><parent link="link$(arg count)"/><child link="tool"/>
  <origin xyz="${length} 0 0"/></joint></xacro:if>
<gazebo><plugin><parameters>$(find controllers)/gains.yaml</parameters></plugin></gazebo>"""


def valued(folder, text, more=""):
    return write(folder, f"{more}<link name={quoteattr(text)}/>", "r.xacro", NAMESPACE)


def test_an_arm_is_built_from_two_packages(tmp_path):
    write(tmp_path / "parts", MACROS, "macros.xacro", NAMESPACE)
    (tmp_path / "parts/limits.yaml").write_text("turn: !degrees 90\nlength: !millimeters 300\n")
    (tmp_path / "parts/tool.obj").write_text("v .1 0 0\nv 0 .01 0\nv 0 0 .01\nv 0 0 0\nf 1 2 3\nf 1 2 4\n")
    path = write(tmp_path / "arm/urdf", ARM, "arm.urdf.xacro", NAMESPACE)
    robot = Robot.load(path)
    assert robot.ranges.ravel().tolist() == pytest.approx([-1.5707963, 1.5707963] * 2)
    assert gap(robot, [2, 0, 0], [0, 0]) == pytest.approx(1.4, abs=1e-4)
    longer = Scene.from_dict({"robot": {"urdf": "arm.urdf.xacro", "args": {"count": 3, "tool": True}}}, path.parent)
    assert gap(longer.robot, [2, 0, 0], [0, 0, 0]) == pytest.approx(1.0, abs=1e-4)
    with pytest.raises(InputError, match=r"argument 'cuont'\. Did you mean 'count'"):
        Robot.load(path, args={"cuont": 3})
    assert "!degrees" not in yaml.SafeLoader.yaml_constructors
    assert xacro.safe_eval.__module__ == "xacro"


@pytest.mark.parametrize(
    "text",
    [
        "${-pi / 2} ${math.atan2(1, 2) ** 2} ${2 ** 3 % 5 // 1} ${(-1) ** 3} ${python.abs(-2)} ${0 ** 0}",
        "${'a_b'.split('_')[1].upper() + 'c' * 2} ${'%.2f' % side}",
        "${' '.join([str(side * float(x)) for x in '1 2'.split() if x])}",
        "${list(map(lambda x: x + 1, python.range(3)))[::-1]} ${max(*[1, 2], 0)}",
        "${dict(a=1, items=2).get('b', 3)} ${'x' if side > 1 and not False else unused} ${None is None}",
        "${python.isinstance(side, float)} ${python.type(side) == python.float} ${xacro.tokenize('a,b')}",
        "${xacro.dotify(dict(a=dict(b=4))).a.b} $(optenv HANDRAIL_UNSET two words) $${kept} $(eval 1 + 2)",
    ],
)
def test_expressions_give_what_the_library_gives(tmp_path, text):
    properties = '<xacro:property name="side" value="1.5"/><xacro:property name="unused" value="${undefined}"/>'
    path = valued(tmp_path, text, properties)
    ours = expand(path, Packages(path), {})[0].decode()
    assert canonicalize(ours) == canonicalize(xacro.process_file(str(path)).documentElement.toxml())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("${''.__class__}", "__class__"),
        ("${(lambda: ().__class__)()}", "__class__"),
        ("${[x.__class__ for x in [1]]}", "__class__"),
        ("${(x for x in [1]).gi_frame}", "gi_frame"),
        ("${xacro.load_yaml.__globals__}", "__globals__"),
        ("${python.vars(xacro.load_yaml)}", "vars"),
        ("${python.type('a', (), dict())}", "argument"),
        ("${str.format}", "format"),
        ("${python.parent}", "parent"),
        ("${__builtins__}", "__builtins__"),
        ("${(x := 1)}", "NamedExpr"),
        ("${open('MARK', 'w')}", "open"),
        ("$(eval open)", "open"),
        ("${xacro.load_yaml('code.yaml')}", "python/object"),
        ("${xacro.load_yaml('unit.yaml')}", "__class__"),
        ("${xacro.load_yaml('.')}", "not a file"),
        ("${9 ** 9 ** 9}", "range"),
        ("${'a' * 10 ** 10}", "items"),
        ("${[0 for a in python.range(999) for b in python.range(999)]}", "steps"),
        ("$(arg model)", "model has no value: give it in args"),
        ("$(env HANDRAIL_UNSET)", "HANDRAIL_UNSET is not set"),
        ("${xacro.fatal('no such model')}", "no such model"),
    ],
)
def test_an_expression_reaches_nothing_but_values(tmp_path, text, cause):
    (tmp_path / "code.yaml").write_text(f"!!python/object/apply:os.mkdir ['{tmp_path}/mark']")
    (tmp_path / "unit.yaml").write_text("!degrees (lambda:().__class__)()")
    with pytest.raises(InputError, match=cause) as raised:
        Robot.load(valued(tmp_path, text.replace("MARK", str(tmp_path / "mark"))))
    assert "\n" not in str(raised.value)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ('<xacro:include filename="$(find hand)/hand.xacro"/>', "package://hand/hand.xacro is missing: set packages"),
        ('<xacro:include filename="hands/*.xacro"/>', "matched no files"),
        ('<xacro:include filename="r.xacro"/>', "never end"),
        ("<xacro:hand/>", "unknown macro name: xacro:hand"),
        ('<xacro:macro name="m" params="n"><xacro:if value="${n}"><xacro:m n="${n-1}"/><xacro:m n="${n-1}"/></xacro:if>'
         '</xacro:macro><xacro:m n="40"/>', "steps"),
    ],
)  # fmt: skip
def test_a_part_that_cannot_be_expanded_is_refused(tmp_path, tags, cause, monkeypatch):
    monkeypatch.setattr(expressions, "MAX_STEPS", 10_000)
    with pytest.raises(InputError, match=cause):
        Robot.load(write(tmp_path, bar(more=tags), "r.xacro", NAMESPACE))
